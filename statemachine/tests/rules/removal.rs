//! Removing a project.

use gateraft_statemachine::*;

use crate::story::*;

fn remove(story: &mut Story, force: bool) -> Outcome {
    story.request(ClientCommand::RemoveProject { project: id("shop"), force })
}

#[test]
fn a_project_with_unfinished_tasks_goes_only_by_force_and_leaves_nothing_behind() {
    let (mut story, running) = Story::at_qa();
    story.apply_to("other", config(&["qa"])).unwrap();
    story.submit("t2", TaskSpec { after: vec![id("t1")], ..spec() }).unwrap();
    let git_ref = story.task("t1").revision.clone().unwrap().attempt_id.git_ref(&key("t1"));
    assert_eq!(
        remove(&mut story, false),
        Err(Rejection::ProjectBusy { project: id("shop"), tasks: 2 })
    );

    assert_eq!(remove(&mut story, true), Ok(Reply::Count(2)));

    assert!(story.state.projects().map(|(id, _)| id.as_str()).eq(["other"]));
    assert!(story.state.is_revoked(running) && story.state.is_released(&git_ref));
    assert_eq!(story.state.task_bytes(), 0);
    story.reopen();
    story.apply(config(&["qa", "secops"]));
    story.finish("t1");
}

#[test]
fn a_project_stays_while_one_of_its_commits_may_be_landing() {
    let mut story = Story::new();
    story.finish("t1");
    story.merge("t1").unwrap();
    let attempt_id = story.assign("t1");
    story.run(Command::RecordLanding { task: key("t1"), landing: revision(attempt_id) }).unwrap();

    assert!(matches!(remove(&mut story, true), Err(Rejection::Landing { .. })));
}
