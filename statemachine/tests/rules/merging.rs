//! Merging alone, which is all that the worker of these stories can do, and the release of git refs.

use gateraft_statemachine::Decision::ChangesRequested;
use gateraft_statemachine::*;

use crate::story::*;

/// A cluster in which these tasks are approved, and wait to merge in this order.
fn merging(tasks: &[&str]) -> Story {
    let mut story = Story::new();
    tasks.iter().for_each(|task| story.finish(task));
    tasks.iter().for_each(|task| drop(story.merge(task).unwrap()));
    story
}

fn record_landing(story: &mut Story, attempt_id: AttemptId) -> Outcome {
    story.run(Command::RecordLanding { task: key("t1"), landing: revision(attempt_id) })
}

#[test]
fn only_an_approved_task_merges_and_only_at_the_commit_that_the_person_saw() {
    let (mut story, attempt_id) = Story::at_qa();
    assert!(matches!(story.merge("t1"), Err(Rejection::WrongStatus { .. })));
    story.judge("t1", attempt_id, "qa", Decision::Approved).unwrap();
    story.gate("t1", "secops", Decision::Approved);
    let at = |number| ClientCommand::Merge {
        task: key("t1"),
        commit: Some(commit(number).to_string()),
        accepts_concerns: false,
    };

    assert!(matches!(story.request(at(9)), Err(Rejection::MovedOn { .. })));
    assert_eq!(story.request(at(1)), Ok(Reply::Task { status: Status::Merging, changed: true }));
    story.end_merge("t1", rebased);
    assert!(matches!(story.request(at(1)), Ok(Reply::Task { changed: false, .. })));
}

#[test]
fn the_first_in_line_keeps_its_turn_while_it_is_gated_again() {
    let mut story = merging(&["t1", "t2"]);
    assert_eq!(story.ready_in_line(), ["t1 merge"]);
    story.end_merge("t1", rebased);
    assert!(story.try_assign("t2").is_err());
    assert!(story.waiting("t2").ends_with("shop/t1 is first in line, and is awaiting_qa"));

    story.approve("t1");
    assert_eq!(story.status("t1"), "merging");
    story.end_merge("t1", landed);

    assert_eq!(story.ready_in_line(), ["t2 merge"]);
}

#[test]
fn a_base_that_never_stands_still_blocks_the_merge_at_an_approved_commit() {
    let mut story = merging(&["t1"]);
    for _ in 0..limits::UPDATES_PER_MERGE {
        story.end_merge("t1", rebased);
        story.approve("t1");
    }
    story.end_merge("t1", rebased);
    assert_eq!(story.origin("t1"), BlockOrigin::Infra);

    story.merge("t1").unwrap();
    story.end_merge("t1", landed);
}

#[test]
fn what_an_agent_changes_for_a_conflict_or_a_gate_waits_for_a_person_again() {
    let mut story = merging(&["t1", "t2"]);
    story.end_merge("t1", |_| MergeResult::Conflict("in a.rs".into()));
    assert_eq!(story.row("t1"), "merge dispatch_pending correct");
    story.end_merge("t2", rebased);
    story.gate("t2", "qa", ChangesRequested);

    for task in ["t1", "t2"] {
        story.write(task);
        story.approve(task);
        assert_eq!(story.status(task), "awaiting_user");
    }
    assert!(story.task("t1").corrections.is_empty());
}

#[test]
fn a_recorded_landing_outlasts_its_attempt_and_freezes_the_task_until_its_outcome_is_known() {
    let mut story = merging(&["t1"]);
    let first = story.assign("t1");
    record_landing(&mut story, first).unwrap();
    let mut attempt_id = first;
    for _ in 0..2 {
        story.fail("t1", attempt_id, Failure::Infra).unwrap();
        story.run(Command::EndDelay { task: key("t1"), failed: attempt_id }).unwrap();
        attempt_id = story.assign("t1");
        assert!(matches!(
            record_landing(&mut story, attempt_id),
            Err(Rejection::WrongCommit { .. })
        ));
    }
    story.fail("t1", attempt_id, Failure::Infra).unwrap();

    for change in [
        ClientCommand::Cancel { task: key("t1") },
        ClientCommand::Update { task: key("t1"), branch: id("fix") },
        ClientCommand::RequestChanges { task: key("t1"), comment: "no".into() },
    ] {
        assert!(matches!(story.request(change), Err(Rejection::Landing { .. })));
    }
    assert!(!story.state.is_released(&first.git_ref(&key("t1"))));
    story.unblock("t1", None).unwrap();
    story.end_merge("t1", landed);

    assert_eq!(story.task("t1").merged_as, Some(commit(first.sequence)));
}

#[test]
fn a_merge_that_is_cancelled_in_time_can_record_no_landing() {
    let mut story = merging(&["t1"]);
    let attempt_id = story.assign("t1");
    story.request(ClientCommand::Cancel { task: key("t1") }).unwrap();
    assert!(matches!(record_landing(&mut story, attempt_id), Err(Rejection::StaleAttempt { .. })));
}

#[test]
fn a_refused_push_frees_the_line_and_names_both_ways_on() {
    let mut story = merging(&["t1", "t2"]);
    story.end_merge("t1", |_| MergeResult::Refused("protected".into()));
    let wait_reason = story.waiting("t1");
    assert!(
        wait_reason.contains("task done shop t1") && wait_reason.contains("task merge shop t1")
    );

    story.assign("t2");
    story.request(ClientCommand::MarkDone { task: key("t1") }).unwrap();
}

#[test]
fn a_persons_request_for_changes_outlasts_a_block() {
    let mut story = Story::new();
    story.finish("t1");
    story
        .request(ClientCommand::RequestChanges { task: key("t1"), comment: "rename it".into() })
        .unwrap();
    story.fail_run("t1", Failure::AgentFailed);
    assert!(story.merge("t1").is_err());

    story.unblock("t1", None).unwrap();

    let attempt_id = story.assign("t1");
    let action = &story.state.running(attempt_id).unwrap().action;
    let comment = Reason::Text("rename it".into());
    assert!(matches!(action, Action::Correct(correction) if correction.diagnosis == comment));
}

#[test]
fn a_ref_is_released_when_nothing_needs_it_and_work_that_is_on_no_branch_never_is() {
    let mut story = Story::new();
    story.submit("t1", spec()).unwrap();
    let released = |story: &Story, task: &str| -> Vec<bool> {
        let refs = story
            .task(task)
            .attempts
            .clone()
            .into_iter()
            .map(|attempt| attempt.attempt_id.git_ref(&key(task)));
        refs.map(|git_ref| story.state.is_released(&git_ref)).collect()
    };
    story.fail_run("t1", Failure::Infra);
    story.write("t1");
    story.gate("t1", "qa", ChangesRequested);
    story.write("t1");
    story.assign("t1");
    assert_eq!(released(&story, "t1"), [true, false, true, false, false]);
    story.request(ClientCommand::Cancel { task: key("t1") }).unwrap();
    assert_eq!(released(&story, "t1"), [true, true, true, false, true]);

    story.finish("t2");
    story.merge("t2").unwrap();
    story.end_merge("t2", landed);
    assert_eq!(released(&story, "t2"), [true; 4]);
    let own = story.task("t2").attempts[0].attempt_id.git_ref(&key("t2"));
    for other in [own.replace("c1/", "c2/"), own.replace("t2/", "t2/0"), "refs/heads/main".into()] {
        assert!(!story.state.is_released(&other), "{other}");
    }
}

#[test]
fn a_refusal_right_after_a_lost_attempt_leaves_the_landing_in_doubt_until_the_next() {
    let mut story = merging(&["t1"]);
    let attempt_id = story.assign("t1");
    record_landing(&mut story, attempt_id).unwrap();
    story.run(Command::Rescue { attempt_id, cause: RescueCause::Silent, term: TERM }).unwrap();
    story.end_merge("t1", |_| MergeResult::Refused("protected".into()));
    assert!(story.request(ClientCommand::Cancel { task: key("t1") }).is_err());

    story.apply(ProjectConfig { repo: "/srv/git/moved.git".into(), ..config(&["qa", "secops"]) });
    story.merge("t1").unwrap();
    assert_eq!(story.state.config_of(&story.task("t1")).repo, "/srv/git/moved.git");
    story.end_merge("t1", |_| MergeResult::Refused("protected".into()));

    story.request(ClientCommand::Cancel { task: key("t1") }).unwrap();
}

#[test]
fn merges_go_in_the_order_of_the_commands_and_not_of_the_names() {
    let mut story = Story::new();
    story.finish("t1");
    story.finish("t2");

    story.merge("t2").unwrap();
    story.merge("t1").unwrap();

    assert!(story.try_assign("t1").is_err() && story.try_assign("t2").is_ok());
}

#[test]
fn a_rebase_cannot_land_or_report_another_attempts_commit_and_says_whether_it_moved_anything() {
    let mut story = Story::new();
    story.finish("t1");
    story.request(ClientCommand::Retry { task: key("t1"), fresh: false }).unwrap();
    let (earlier, attempt_id) = (story.task("t1").revision.clone().unwrap(), story.assign("t1"));
    let after = |result| {
        let mut story = story.fork();
        story.run(Command::RecordMerge { task: key("t1"), attempt_id, result }).map(|_| story)
    };

    assert!(after(landed(attempt_id)).is_err() && after(rebased(earlier.attempt_id)).is_err());
    let unmoved = after(MergeResult::Rebased(Revision { attempt_id, ..earlier })).unwrap();
    let moved = after(rebased(attempt_id)).unwrap();
    let is_up_to_date = |story: Story| story.has_event("t1", |it| *it == TaskEventKind::UpToDate);
    assert!(is_up_to_date(unmoved) && !is_up_to_date(moved));
}
