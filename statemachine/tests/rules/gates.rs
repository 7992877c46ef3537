//! Verdicts, and the steps that follow them.

use gateraft_statemachine::Decision::{Approved, ChangesRequested};
use gateraft_statemachine::*;

use crate::story::*;

#[test]
fn a_verdict_writes_its_next_step_in_the_same_command() {
    let (mut story, attempt_id) = Story::at_qa();
    assert_eq!(story.row("t1"), "qa in_progress");

    let answer = story.judge("t1", attempt_id, "qa", Approved);

    let status = Status::Awaiting(id("secops"));
    let next_action = Some(StepKind::Gate(id("secops")));
    assert_eq!(answer, Ok(Reply::Answer(Answer { status, next_action })));
    assert_eq!(story.row("t1"), "qa dispatch_pending run_secops");
    assert_eq!(story.state.registry().count(), 0);

    story.gate("t1", "secops", Approved);
    assert_eq!((story.status("t1"), story.row("t1")), ("awaiting_user".into(), "none".into()));
}

#[test]
fn a_correction_carries_its_findings_and_is_dispatched_once() {
    let (mut story, attempt_id) = Story::at_qa();
    story.judge("t1", attempt_id, "qa", ChangesRequested).unwrap();
    assert_eq!(story.row("t1"), "qa dispatch_pending correct");

    let correcting = story.assign("t1");

    let Action::Correct(correction) = &story.state.running(correcting).unwrap().action else {
        panic!("the step is no correction")
    };
    assert_eq!(correction.reason.to_string(), "qa asked for changes to 0000000000 (tests)");
    assert_eq!(correction.diagnosis.to_string(), "[tests] a.rs:3: (sum) 2 + 2 is 5");
    assert!(matches!(story.try_assign("t1"), Err(Rejection::Outdated(_))));
}

#[test]
fn a_retry_however_late_gets_the_first_answer() {
    let (mut story, attempt_id) = Story::at_qa();
    let first = story.judge("t1", attempt_id, "qa", ChangesRequested);
    story.write("t1");
    story.gate("t1", "qa", Approved);
    story.request(ClientCommand::Cancel { task: key("t1") }).unwrap();

    assert_eq!(story.judge("t1", attempt_id, "qa", ChangesRequested), first);
    assert_eq!(story.judge("t1", attempt_id, "qa", Approved), first);
    assert_eq!(story.task("t1").verdicts.len(), 2);
}

#[test]
fn a_verdict_for_the_wrong_gate_commit_or_cluster_is_refused() {
    let (mut story, attempt_id) = Story::at_qa();
    let wrong_gate = story.judge("t1", attempt_id, "secops", Approved);
    assert!(matches!(wrong_gate, Err(Rejection::WrongStep { .. })));

    let verdict = verdict(attempt_id, "qa", commit(99), Approved);
    let wrong_commit = story.run(Command::RecordGateVerdict { task: key("t1"), verdict });
    assert!(matches!(wrong_commit, Err(Rejection::WrongCommit { .. })));

    let foreign = AttemptId { cluster: Incarnation(0xc2), ..attempt_id };
    assert!(matches!(
        story.judge("t1", foreign, "qa", Approved),
        Err(Rejection::StaleAttempt { .. })
    ));
    assert_eq!(story.row("t1"), "qa in_progress");
}

#[test]
fn each_gate_counts_its_own_corrections_and_approval_resets_none() {
    let (mut story, attempt_id) = Story::at_qa();
    story.judge("t1", attempt_id, "qa", ChangesRequested).unwrap();
    for _ in 0..2 {
        story.write("t1");
        assert_eq!(story.status("t1"), "awaiting_qa");
        story.gate("t1", "qa", Approved);
        story.gate("t1", "secops", ChangesRequested);
    }
    story.write("t1");
    story.gate("t1", "qa", ChangesRequested);
    assert_eq!(story.status("t1"), "working");

    story.write("t1");
    story.gate("t1", "qa", ChangesRequested);
    assert_eq!((story.origin("t1"), story.row("t1")), (BlockOrigin::Gate, "none".into()));

    story.unblock("t1", Some(Budget::Unlimited)).unwrap();
    story.gate("t1", "qa", ChangesRequested);
    assert_eq!(story.row("t1"), "qa dispatch_pending correct");
}

#[test]
fn a_gate_without_a_verdict_is_tried_three_times_and_spends_no_correction() {
    let (mut story, mut attempt_id) = Story::at_qa();
    for _ in 0..2 {
        story.fail("t1", attempt_id, Failure::Infra).unwrap();
        assert!(story.try_assign("t1").is_err(), "the delay has not ended");
        story.run(Command::EndDelay { task: key("t1"), failed: attempt_id }).unwrap();
        attempt_id = story.assign("t1");
    }
    story.fail("t1", attempt_id, Failure::Infra).unwrap();

    assert_eq!(story.origin("t1"), BlockOrigin::Infra);
    assert!(story.task("t1").verdicts.is_empty() && story.task("t1").corrections.is_empty());
}

#[test]
fn without_an_agent_a_person_corrects_the_pinned_branch() {
    let mut story = Story::new();
    story.apply(ProjectConfig { agent: None, ..config(&["qa"]) });
    assert!(matches!(story.submit("t1", spec()), Err(Rejection::NoAgent(_))));
    story.submit("t1", TaskSpec { branch: Some(id("fix")), ..spec() }).unwrap();

    for (decision, status) in [(ChangesRequested, "changes_requested"), (Approved, "awaiting_user")]
    {
        let attempt_id = story.assign("t1");
        let pin = |revision| Command::PinRevision { task: key("t1"), revision };
        story.run(pin(revision(attempt_id))).unwrap();
        assert!(story.run(pin(Revision { commit: commit(99), ..revision(attempt_id) })).is_err());
        story.judge("t1", attempt_id, "qa", decision).unwrap();
        assert_eq!(story.status("t1"), status);

        story.request(ClientCommand::Update { task: key("t1"), branch: id("fix") }).unwrap();
        assert_eq!(story.row("t1"), "qa dispatch_pending run_qa");
    }
}

#[test]
fn a_running_gate_says_which_check_it_is_in() {
    let (mut story, attempt_id) = Story::at_qa();

    story.run(Command::NoteCheck { attempt_id, check: id("tests") }).unwrap();

    assert!(story.waiting("t1").ends_with("in the check tests"));
}
