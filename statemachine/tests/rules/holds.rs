//! Pauses, budgets, drains and retries.

use gateraft_statemachine::Decision::{Approved, ChangesRequested};
use gateraft_statemachine::*;

use crate::story::*;

fn ready(story: &Story) -> Vec<TaskId> {
    story.state.ready_tasks(&id("shop"), 9, |_| true)
}

#[test]
fn a_paused_project_takes_results_and_starts_nothing() {
    let (mut story, attempt_id) = Story::at_qa();
    let pause = |paused| ClientCommand::SetPaused { project: id("shop"), paused };
    story.request(pause(true)).unwrap();
    story.apply(config(&["qa"]));
    story.judge("t1", attempt_id, "qa", Approved).unwrap();
    assert!(ready(&story).is_empty() && story.try_assign("t1").is_err());
    assert!(story.waiting("t1").contains("project resume shop"));

    story.request(pause(false)).unwrap();
    assert_eq!(ready(&story), [id("t1")]);
}

#[test]
fn a_spent_day_holds_agents_and_not_gates_and_a_clock_that_goes_back_gets_no_second_budget() {
    let mut story = Story::new();
    story.apply(ProjectConfig { daily_budget: Some(usd(3)), ..config(&["qa", "secops"]) });
    story.submit("t1", spec()).unwrap();
    let attempt_id = story.write("t1");
    for total in [1, 2, 2, 1] {
        story
            .run(Command::RecordSpend {
                task: key("t1"),
                attempt_id,
                total: usd(total),
                partial: false,
            })
            .unwrap();
    }
    assert_eq!(story.project().spent_on(Timestamp(0)), usd(2));
    story
        .run(Command::RecordSpend { task: key("t1"), attempt_id, total: usd(3), partial: false })
        .unwrap();

    story.gate("t1", "qa", ChangesRequested);
    assert!(ready(&story).is_empty() && story.try_assign("t1").is_err());
    assert!(story.waiting("t1").ends_with("has spent $3.00 today"));
    assert!(
        !story.state.awaits_tick(Timestamp(DAY_MS - 1))
            && story.state.awaits_tick(Timestamp(DAY_MS))
    );

    story.day = 1;
    story.run(Command::Tick).unwrap();
    assert_eq!(ready(&story), [id("t1")]);
    story.day = 0;
    assert!(story.try_assign("t1").is_err());
}

#[test]
fn a_draining_worker_gets_no_step_and_its_next_process_does() {
    let (mut story, attempt_id) = Story::at_qa();
    assert_eq!(story.request(ClientCommand::Drain { worker: id("w1") }), Ok(Reply::Count(1)));
    story.judge("t1", attempt_id, "qa", Approved).unwrap();
    assert!(story.try_assign("t1").is_err());

    story.register(worker("w1", 2), Some(1)).unwrap();
    story.assign("t1");
}

#[test]
fn unblock_can_raise_the_cap_and_leave_a_note() {
    let mut story = Story::new();
    story.submit("t1", spec()).unwrap();
    story.fail_run("t1", Failure::AgentFailed);
    let (max_gate_corrections, note) = (Some(9), Some("use make".into()));
    story
        .request(ClientCommand::Unblock {
            task: key("t1"),
            budget: None,
            max_gate_corrections,
            note,
            fresh: false,
        })
        .unwrap();

    let task = story.task("t1");
    assert_eq!(
        task.ceilings,
        Some(Ceilings { budget: Budget::Limited(usd(5)), max_gate_corrections: 9 })
    );
    assert_eq!(task.notes, ["use make".into()]);
}

#[test]
fn a_retry_takes_the_new_base_and_config_and_gives_back_a_correction_that_has_not_run() {
    let (mut story, attempt_id) = Story::at_qa();
    story.judge("t1", attempt_id, "qa", ChangesRequested).unwrap();
    story.apply(config(&["lint"]));

    story.request(ClientCommand::Retry { task: key("t1"), fresh: false }).unwrap();
    story.end_merge("t1", rebased);

    assert_eq!(story.status("t1"), "awaiting_lint");
    assert_eq!(story.task("t1").corrections[&id("qa")], 0);
}

#[test]
fn retrying_the_blocked_grants_no_corrections_and_leaves_a_running_agent_alone() {
    let mut story = Story::new();
    story.submit("t1", spec()).unwrap();
    for _ in 0..3 {
        story.write("t1");
        story.gate("t1", "qa", ChangesRequested);
    }
    story.submit("t2", spec()).unwrap();
    let running = story.assign("t2");
    assert!(story.request(ClientCommand::Retry { task: key("t2"), fresh: false }).is_err());

    assert_eq!(
        story.request(ClientCommand::RetryBlocked { project: id("shop") }),
        Ok(Reply::Count(1))
    );
    story.end_merge("t1", rebased);
    story.gate("t1", "qa", ChangesRequested);

    assert!(story.origin("t1") == BlockOrigin::Gate && !story.state.is_revoked(running));
}

#[test]
fn retries_of_a_task_without_money_never_use_up_its_corrections() {
    let (mut story, attempt_id) = Story::at_qa();
    story
        .run(Command::RecordSpend { task: key("t1"), attempt_id, total: usd(5), partial: false })
        .unwrap();
    story.judge("t1", attempt_id, "qa", ChangesRequested).unwrap();
    for _ in 0..4 {
        story.request(ClientCommand::Retry { task: key("t1"), fresh: false }).unwrap();
        story.end_merge("t1", rebased);
        story.gate("t1", "qa", ChangesRequested);
    }
    assert_eq!(story.origin("t1"), BlockOrigin::Budget);
}

#[test]
fn a_new_day_is_noted_even_if_the_only_step_that_it_frees_is_with_a_lost_worker() {
    let mut story = Story::new();
    story.apply(ProjectConfig { daily_budget: Some(usd(3)), ..config(&["qa"]) });
    story.submit("t1", spec()).unwrap();
    let attempt_id = story.assign("t1");
    story
        .run(Command::RecordSpend { task: key("t1"), attempt_id, total: usd(3), partial: false })
        .unwrap();
    assert!(
        story.state.held_back_by(&story.task("t1")).is_some()
            && story.state.awaits_tick(Timestamp(DAY_MS))
    );
}

#[test]
fn a_pause_says_whether_it_has_changed_anything() {
    let mut story = Story::new();
    for changed in [true, false] {
        let cluster = story.request(ClientCommand::SetClusterPaused { paused: true });
        let project = story.request(ClientCommand::SetPaused { project: id("shop"), paused: true });

        assert_eq!(cluster, Ok(Reply::Count(changed.into())));
        assert_eq!(project, Ok(Reply::Project { version: 1, changed }));
    }
}
