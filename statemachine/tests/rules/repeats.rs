//! Commands that come twice, late, or from an attempt that has lost its step.

use gateraft_statemachine::*;

use crate::story::*;

/// Makes a command about an attempt.
type About = fn(AttemptId) -> Command;

/// Each kind of result: a cluster whose task waits for the step, and the report of an attempt.
fn results() -> [(Story, About); 5] {
    let submitted = |spec| {
        let mut story = Story::new();
        story.submit("t1", spec).unwrap();
        story
    };
    let mut merging = Story::new();
    merging.finish("t1");
    merging.merge("t1").unwrap();
    [
        (submitted(spec()), |it| Command::RecordRevision {
            task: key("t1"),
            revision: revision(it),
            summary: None,
        }),
        (submitted(spec()), |attempt_id| Command::RecordFailure {
            task: key("t1"),
            attempt_id,
            failure: Failure::Infra,
            reason: "no make".into(),
        }),
        (submitted(TaskSpec { branch: Some(id("fix")), ..spec() }), |it| Command::PinRevision {
            task: key("t1"),
            revision: revision(it),
        }),
        (merging.fork(), |it| Command::RecordLanding { task: key("t1"), landing: revision(it) }),
        (merging, |it| Command::RecordMerge {
            task: key("t1"),
            attempt_id: it,
            result: rebased(it),
        }),
    ]
}

#[test]
fn a_result_that_comes_again_gets_its_first_answer_and_changes_nothing() {
    for (mut story, report) in results() {
        let attempt_id = story.assign("t1");
        let (first, task) = (story.run(report(attempt_id)).unwrap(), story.task("t1"));

        assert_eq!((story.run(report(attempt_id)), story.task("t1")), (Ok(first), task));
    }
}

#[test]
fn no_result_is_taken_from_an_attempt_that_has_lost_its_step() {
    for (mut story, report) in results() {
        let attempt_id = story.assign("t1");
        story.run(silent(attempt_id)).unwrap();
        story.assign("t1");

        let refusal = Rejection::StaleAttempt { task: key("t1"), attempt_id };
        assert_eq!(story.run(report(attempt_id)), Err(refusal));
    }
}

#[test]
fn the_end_of_an_earlier_delay_or_wait_does_not_end_the_present_one() {
    let ends: [(_, About); 2] = [
        (Failure::Infra, |failed| Command::EndDelay { task: key("t1"), failed }),
        (Failure::RemoteOutage, |failed| Command::EndOutageWait {
            project: id("shop"),
            service: Service::Remote,
            failed,
        }),
    ];
    for (failure, end) in ends {
        let (mut story, first) = Story::at_qa();
        story.fail("t1", first, failure).unwrap();
        story.run(end(first)).unwrap();
        let second = story.assign("t1");
        story.fail("t1", second, failure).unwrap();

        assert!(story.run(end(first)).is_err() && story.try_assign("t1").is_err());
        assert!(story.run(end(second)).is_ok() && story.try_assign("t1").is_ok());
    }
}

#[test]
fn a_worker_that_has_got_a_step_meanwhile_is_not_forgotten() {
    let (mut story, _) = Story::at_qa();

    assert!(story.run(Command::ForgetWorker { worker: worker("w1", 1) }).is_err());
}
