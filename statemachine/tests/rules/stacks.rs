//! Tasks that start on the approved work of others.

use gateraft_statemachine::Decision::{Approved, ChangesRequested};
use gateraft_statemachine::*;

use crate::story::*;

/// A cluster in which `t1`, `t2` and `t3` are approved, each on the one before.
fn chain() -> Story {
    let mut story = Story::with_queue(|config| {
        (config.stack, config.agent.as_mut().unwrap().parallel) = (true, 2);
    });
    story.finish("t1");
    story.finish_after("t2", &["t1"]);
    story.finish_after("t3", &["t2"]);
    story
}

fn send_back(story: &mut Story, task: &str) {
    story
        .request(ClientCommand::RequestChanges { task: key(task), comment: "Round it.".into() })
        .unwrap();
}

fn after(task: &str) -> TaskSpec {
    TaskSpec { after: vec![id(task)], ..spec() }
}

fn agent_runs(story: &Story, task: &str) -> usize {
    story.task(task).attempts.iter().filter(|attempt| attempt.step.is_dev()).count()
}

#[test]
fn a_task_starts_once_the_one_below_is_approved_and_only_with_the_setting() {
    let mut story = Story::with_queue(|_| {});
    story.finish("t1");
    story.submit("t2", after("t1")).unwrap();
    story.submit("t3", after("t2")).unwrap();
    assert_eq!(story.waiting("t2"), "task t1 to be done; it is awaiting_user");

    story.apply(ProjectConfig { stack: true, ..config(&["qa", "secops"]) });

    story.write("t2");
    assert_eq!(story.waiting("t3"), "task t2 to be approved; it is awaiting_qa");
    story.approve("t2");
    let below = story.state.tasks_below(&story.task("t3"));
    assert_eq!(Vec::from_iter(below.iter().map(|task| task.key.task.as_str())), ["t1", "t2"]);
    story.write("t3");
}

#[test]
fn a_stack_joins_the_line_from_its_bottom_in_whatever_order_it_is_named() {
    let mut story = chain();
    assert!(matches!(story.merge("t2"), Err(Rejection::MergeBelowFirst { .. })));

    let tasks = ["t3", "t1", "t2"].map(id).into();
    story
        .request(ClientCommand::MergeNamed { project: id("shop"), tasks, seen: [].into() })
        .unwrap();
    story.build_with(|built| built.iter_mut().for_each(|it| it.has_approved_tree = true));

    assert_eq!(
        Vec::from_iter(story.line().links.iter().map(|it| it.task.task.as_str())),
        ["t1", "t2", "t3"]
    );
    story.end_merge("t3", landed);
    assert_eq!(story.statuses(), ["done"; 3]);
}

#[test]
fn tasks_above_one_that_is_sent_back_wait_and_are_then_moved_with_no_agent() {
    let mut story = chain();
    send_back(&mut story, "t1");
    assert_eq!(story.statuses(), ["working", "todo", "todo"]);
    assert_eq!(story.merge_all(), [Vec::<String>::new(), Vec::new()]);

    story.write("t1");
    story.approve("t1");
    for task in ["t2", "t3"] {
        story.end_merge(task, rebased);
        story.approve(task);
    }

    assert_eq!(story.statuses(), ["awaiting_user"; 3]);
    assert_eq!(["t2", "t3"].map(|task| agent_runs(&story, task)), [1, 1]);
}

#[test]
fn an_agent_that_is_at_work_finishes_and_its_work_is_moved_afterwards() {
    let mut story = chain();
    story.submit("t4", after("t3")).unwrap();
    let attempt_id = story.assign("t4");
    send_back(&mut story, "t3");
    story.write("t3");
    story.approve("t3");

    story
        .run(Command::RecordRevision {
            task: key("t4"),
            revision: revision(attempt_id),
            summary: None,
        })
        .unwrap();

    assert_eq!(story.task("t4").step().unwrap().kind, StepKind::Rebase);
}

#[test]
fn a_task_that_is_updated_while_the_work_below_is_gone_waits_and_frees_its_agent() {
    let mut story = chain();
    story.submit("t4", after("t3")).unwrap();
    story.assign("t4");
    send_back(&mut story, "t3");

    story.request(ClientCommand::Update { task: key("t4"), branch: id("fix") }).unwrap();

    assert_eq!(story.waiting("t4"), "task t3 to be approved; it is working");
    story.submit("t5", spec()).unwrap();
    story.write("t5");
}

#[test]
fn a_correction_that_has_not_run_is_not_charged_when_the_work_below_goes() {
    let mut story = chain();
    story.submit("t4", after("t3")).unwrap();
    story.write("t4");
    story.gate("t4", "qa", ChangesRequested);

    story.request(ClientCommand::Cancel { task: key("t2") }).unwrap();

    assert_eq!(story.statuses(), ["awaiting_user", "cancelled", "todo", "todo"]);
    assert!(story.waiting("t4").starts_with("task t2, which was cancelled"));
    assert_eq!(story.task("t4").corrections[&id::<GateName>("qa")], 0);
}

#[test]
fn tasks_in_line_wait_for_a_suspect_below_them_and_leave_with_it() {
    let mut story = chain();
    story.finish("t4");
    story.merge_all();
    story.build();
    story.gate_candidate("t4", false);
    story.gate_candidate("t1", false);
    assert_eq!(story.ready_in_line(), ["t1 rebase", "t4 build_candidate"]);

    story.end_merge("t1", |_| MergeResult::Conflict("in a.rs".into()));

    assert_eq!(story.statuses(), ["working", "todo", "todo", "merging"]);
}

#[test]
fn a_task_whose_lower_work_does_not_go_together_starts_once_that_has_landed() {
    let mut story = chain();
    story.submit("t4", after("t1")).unwrap();
    story.fail_run("t4", Failure::CannotStack);
    assert_eq!(story.waiting("t4"), "task t1 to be done; it is awaiting_user");

    story.request(ClientCommand::MarkDone { task: key("t1") }).unwrap();

    story.write("t4");
}

#[test]
fn finished_work_that_a_worker_holds_does_not_keep_such_a_task_in_the_backlog() {
    let mut story = chain();
    story.submit("t4", after("t1")).unwrap();
    let attempt_id = story.assign("t4");
    let held = SavedWork::Held { revision: revision(attempt_id), is_finished: true };
    story.save("t4", attempt_id, 1, held).unwrap();
    story.fail("t4", attempt_id, Failure::CannotStack).unwrap();

    story.request(ClientCommand::MarkDone { task: key("t1") }).unwrap();

    assert!(story.task("t4").step().is_some());
}

#[test]
fn a_command_that_is_given_ahead_of_time_waits_for_the_task_below() {
    let mut story = chain();
    story.submit("t4", TaskSpec { options: MERGES, ..after("t1") }).unwrap();
    story.write("t4");
    ["qa", "secops"].into_iter().for_each(|gate| story.gate("t4", gate, Approved));
    assert_eq!(
        story.waiting("t4"),
        "a person to merge task t1, which it stands on; it then follows"
    );
    assert!(story.waiting("t3").contains("with or after task t2, which it stands on"));

    story.merge("t1").unwrap();

    assert_eq!(story.statuses(), ["merging", "awaiting_user", "awaiting_user", "merging"]);
}

#[test]
fn a_task_joins_no_candidate_without_the_one_below_it() {
    let mut story = Story::with_queue(|config| config.stack = true);
    let first = story.project().current().clone();
    story.finish("t1");
    // The lower task of the stack is under other gates than those before and after it.
    story.apply(ProjectConfig { stack: true, ..config(&["qa"]) });
    story.submit("t2", spec()).unwrap();
    story.write("t2");
    story.gate("t2", "qa", Approved);
    story.apply(first);
    story.finish_after("t3", &["t2"]);

    story.merge_all();

    assert_eq!(story.line().build.as_ref().unwrap().tasks, [key("t1")]);
}

#[test]
fn the_branch_of_a_stacked_task_is_cut_where_its_own_change_starts() {
    let mut story = chain();
    let start = story.task("t3").revision.clone().unwrap().base_commit;

    story.submit("again", TaskSpec { branch: Some(id("gateraft/t3")), ..spec() }).unwrap();

    assert_eq!(story.task("again").step().unwrap().kind, StepKind::Rebase);
    assert_eq!(story.state.commits_below(&story.task("again")), [start]);
}
