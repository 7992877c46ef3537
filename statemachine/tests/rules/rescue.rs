//! Taking a step back from a worker that is gone.

use gateraft_statemachine::Decision::{Approved, ChangesRequested};
use gateraft_statemachine::*;

use crate::story::*;

#[test]
fn a_rescued_gate_restarts_whole_and_its_old_verdict_is_refused() {
    let (mut story, old) = Story::at_qa();
    story.run(silent(old)).unwrap();
    assert_eq!(story.row("t1"), "qa dispatch_pending run_qa");
    let new = story.assign("t1");

    assert!(story.state.is_revoked(old) && !story.state.is_revoked(new));
    assert!(!story.state.is_revoked(AttemptId { sequence: new.sequence + 1, ..new }));
    assert!(matches!(story.judge("t1", old, "qa", Approved), Err(Rejection::StaleAttempt { .. })));
    assert!(story.run(silent(old)).is_err(), "a repeated rescue must not take the new attempt");
    story.judge("t1", new, "qa", Approved).unwrap();
}

#[test]
fn a_rescued_correction_keeps_its_findings() {
    let (mut story, attempt_id) = Story::at_qa();
    story.judge("t1", attempt_id, "qa", ChangesRequested).unwrap();
    let old = story.assign("t1");
    let action = story.state.running(old).unwrap().action.clone();

    story.run(silent(old)).unwrap();
    let new = story.assign("t1");

    assert_eq!(story.state.running(new).unwrap().action, action);
}

#[test]
fn a_rescue_from_another_term_is_refused() {
    let (mut story, attempt_id) = Story::at_qa();
    let rescue = Command::Rescue { attempt_id, cause: RescueCause::Silent, term: TERM - 1 };
    assert!(story.run(rescue).is_err());
    assert_eq!(story.row("t1"), "qa in_progress");
}

#[test]
fn the_fifth_rescue_blocks_and_hand_backs_do_not_count() {
    let (mut story, mut attempt_id) = Story::at_qa();
    for _ in 0..4 {
        story.run(silent(attempt_id)).unwrap();
        story.assign("t1");
        story.run(Command::SignOff { worker: worker("w1", 1) }).unwrap();
        story.register(worker("w1", 1), None).unwrap();
        attempt_id = story.assign("t1");
    }
    story.run(silent(attempt_id)).unwrap();
    assert_eq!(story.origin("t1"), BlockOrigin::Infra);
}

#[test]
fn a_late_registration_cannot_replace_a_newer_process() {
    let (mut story, attempt_id) = Story::at_qa();
    let replaced = Command::Rescue { attempt_id, cause: RescueCause::Replaced, term: TERM };
    assert!(story.run(replaced.clone()).is_err());

    let holder = Ok(Reply::Holder(Incarnation(2)));
    assert_eq!(story.register(worker("w1", 2), Some(1)), holder);
    assert_eq!(story.register(worker("w1", 3), Some(1)), holder);
    assert_eq!(story.register(worker("w1", 1), None), holder);
    story.run(replaced).unwrap();
}

#[test]
fn a_superseded_attempt_still_spends_and_can_stop_the_next() {
    let mut story = Story::new();
    story.submit("t1", spec()).unwrap();
    let attempt_id = story.assign("t1");
    story.run(silent(attempt_id)).unwrap();
    assert!(story.task("t1").spent_unknown());

    for total in [usd(5), usd(5), usd(1)] {
        story
            .run(Command::RecordSpend { task: key("t1"), attempt_id, total, partial: false })
            .unwrap();
    }

    assert_eq!((story.task("t1").spent(), story.task("t1").spent_unknown()), (usd(5), false));
    assert_eq!(story.origin("t1"), BlockOrigin::Budget);
    assert!(matches!(story.unblock("t1", None), Err(Rejection::BudgetSpent { .. })));
    story.unblock("t1", Some(Budget::Limited(usd(6)))).unwrap();
    assert_eq!((story.status("t1"), story.task("t1").spent()), ("todo".into(), usd(5)));
}
