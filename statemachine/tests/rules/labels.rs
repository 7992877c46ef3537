//! Which workers a step may go to, by their labels.

use gateraft_statemachine::*;

use crate::story::*;

/// The tasks that a worker without labels could be given.
fn ready_without_labels(story: &Story) -> Vec<TaskId> {
    let needs_none = |task: &Task| story.state.needs_of_step(task).labels.is_empty();
    story.state.ready_tasks(&id("shop"), 9, needs_none)
}

#[test]
fn a_step_needs_the_labels_of_its_project_and_its_gate_and_says_when_no_worker_has_them() {
    let (mut story, mut config) = (Story::new(), config(&["qa", "secops"]));
    config.gates[0].labels = labels(&["gpu"]);
    story.apply(ProjectConfig { labels: labels(&["linux"]), ..config });
    let mut restart = 1;
    let mut relabel = |story: &mut Story, names| {
        let (replaces, labels) = (Some(Incarnation(restart)), labels(names));
        restart += 1;
        let worker = worker("w1", restart);
        story.run(Command::RegisterWorker { worker, slots: 1, labels, replaces }).unwrap();
    };
    story.submit("t1", spec()).unwrap();
    assert!(story.try_assign("t1").is_err());

    relabel(&mut story, &["linux"]);
    story.write("t1");
    assert!(story.try_assign("t1").is_err());
    assert!(
        story.waiting("t1").contains("`--label gpu --label linux`, for the gate qa: there is none")
    );

    relabel(&mut story, &["gpu", "linux", "large"]);
    assert!(story.waiting("t1").starts_with("a worker with a free slot"));
    story.approve("t1");
}

#[test]
fn a_task_that_has_not_started_follows_a_change_of_labels() {
    let mut story = Story::new();
    story.apply(ProjectConfig { labels: labels(&["linxu"]), ..config(&["qa"]) });
    story.submit("t1", spec()).unwrap();
    assert!(ready_without_labels(&story).is_empty());

    story.apply(config(&["qa"]));
    assert_eq!(ready_without_labels(&story), [id("t1")]);
    story.write("t1");
}
