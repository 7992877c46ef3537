//! Starting a cancelled task again.

use gateraft_statemachine::*;

use crate::story::*;

fn reopen(story: &mut Story, task: &str) -> Outcome {
    story.request(ClientCommand::Reopen { task: key(task) })
}

#[test]
fn a_reopened_task_keeps_its_commit_and_its_counts_and_frees_those_after_it() {
    let mut story = Story::new();
    story.submit("t1", TaskSpec { options: MERGES, ..spec() }).unwrap();
    story.submit("t2", TaskSpec { after: vec![id("t1")], ..spec() }).unwrap();
    let first = story.write("t1");
    story.gate("t1", "qa", Decision::ChangesRequested);
    let second = story.write("t1");
    assert!(reopen(&mut story, "t1").is_err());
    story.cancel("t1");
    assert!(story.waiting("t2").contains("`gateraft task reopen shop t1`"));

    reopen(&mut story, "t1").unwrap();

    let is_released = [first, second].map(|it| story.state.is_released(&it.git_ref(&key("t1"))));
    assert_eq!(is_released, [true, false]);
    assert_eq!(story.task("t1").corrections[&id::<GateName>("qa")], 1);
    story.approve("t1");
    assert_eq!(story.task("t1").commit(), Some(&commit(second.sequence)));
    assert_eq!(story.waiting("t2"), "task t1 to be done; it is awaiting_user");
}

#[test]
fn approved_work_keeps_its_ref_since_a_person_may_delete_its_branch() {
    let mut story = Story::new();
    story.finish("t1");
    let approved = story.task("t1").revision.clone().unwrap();
    story.cancel("t1");
    assert!(!story.state.is_released(&approved.attempt_id.git_ref(&key("t1"))));

    reopen(&mut story, "t1").unwrap();

    assert_eq!(story.task("t1").revision, Some(approved));
}

#[test]
fn a_task_that_was_blocked_is_blocked_again() {
    let mut story = Story::new();
    story.add_drafting_worker("w1");
    story.submit("t1", spec()).unwrap();
    story.fail_run("t1", Failure::Question);
    let asked = story.task("t1").phase.clone();
    story.cancel("t1");
    story.edit("t1", TaskEdit { prompt: Some("In euros.".into()), ..Default::default() }).unwrap();

    reopen(&mut story, "t1").unwrap();

    assert_eq!(story.task("t1").phase, asked);
    story.request(ClientCommand::Answer { task: key("t1"), text: "In euros.".into() }).unwrap();
    assert_eq!(story.step_of("t1"), "write");
}

#[test]
fn a_correction_that_was_cancelled_before_it_ran_is_not_counted() {
    let mut story = Story::new();
    story.submit("t1", spec()).unwrap();
    story.write("t1");
    story.gate("t1", "qa", Decision::ChangesRequested);
    story.cancel("t1");

    reopen(&mut story, "t1").unwrap();
    story.gate("t1", "qa", Decision::ChangesRequested);

    assert_eq!(story.task("t1").corrections[&id::<GateName>("qa")], 1);
}

#[test]
fn a_run_that_a_cancel_overtook_is_looked_for_after_the_reopening() {
    let mut story = Story::new();
    story.submit("t1", spec()).unwrap();
    let run = story.assign("t1");
    story.cancel("t1");

    reopen(&mut story, "t1").unwrap();

    assert_eq!(story.task("t1").unheard_attempts(), [run]);
    assert!(!story.state.is_released(&run.git_ref(&key("t1"))));
}

#[test]
fn work_that_was_cancelled_in_format_1_is_taken_from_the_tasks_branch_since_its_ref_may_be_gone() {
    let mut story = Story::in_format(1);
    story.finish("t1");
    story.cancel("t1");
    story.upgrade();

    reopen(&mut story, "t1").unwrap();

    let task = story.task("t1");
    assert_eq!((task.commit(), &task.source_branch), (None, &Some(id("gateraft/t1"))));
    assert_eq!(story.step_of("t1"), "run_qa");
}

#[test]
fn a_cancelled_task_keeps_what_its_draft_needs_and_goes_on_with_its_correction() {
    let mut story = Story::new();
    story.add_drafting_worker("w1");
    story.finish("t1");
    let approved = story.task("t1").revision.clone().unwrap().attempt_id;
    story
        .request(ClientCommand::RequestChanges { task: key("t1"), comment: "Again.".into() })
        .unwrap();
    let run = story.assign("t1");
    story.save("t1", run, 1, pushed(run, 70)).unwrap();
    story.cancel("t1");
    assert!(!story.state.is_released(&approved.git_ref(&key("t1"))));

    reopen(&mut story, "t1").unwrap();

    assert_eq!((story.step_of("t1"), story.draft("t1")), ("correct".into(), Some(commit(70))));
}

#[test]
fn a_task_is_reopened_only_once_its_pull_request_is_closed_and_then_needs_a_new_one() {
    let mut story = Story::new();
    story.add_forge();
    story.finish("t1");
    story.publish("t1");
    story.cancel("t1");
    assert!(matches!(
        reopen(&mut story, "t1"),
        Err(Rejection::WrongStatus { wanted: Wanted::ReopenBeforePoll, .. })
    ));
    let task = story.task("t1");
    let observed = Some(observed(task.commit().unwrap().clone(), PullRequestState::Closed).into());
    story
        .run(Command::NotePullRequest {
            task: key("t1"),
            as_of: task.last_event_number(),
            observed,
        })
        .unwrap();

    reopen(&mut story, "t1").unwrap();

    let task = story.task("t1");
    assert_eq!((task.pull_request(), task.closed_pull_request()), (None, Some(1)));
}
