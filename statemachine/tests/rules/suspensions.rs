//! Waits for a person's permission and for rate limits.

use gateraft_statemachine::*;

use crate::story::*;

fn ask(story: &mut Story, attempt_id: AttemptId, number: u32) -> Outcome {
    let (check, cause) = (Some(id("review")), SuspensionCause::Permission("execute(make)".into()));
    story.run(Command::Suspend { task: key("t1"), attempt_id, number, check, cause })
}

fn answer(story: &mut Story, attempt_id: AttemptId, number: u32, allowed: bool) -> Outcome {
    let id = PermissionId { attempt: attempt_id.sequence, number };
    story.request(ClientCommand::AnswerApproval { id, allowed })
}

fn stage(story: &Story, attempt_id: AttemptId) -> &SuspensionStage {
    &story.state.last_suspension(&key("t1"), attempt_id).unwrap().stage
}

#[test]
fn a_request_names_its_check_takes_one_answer_and_keeps_the_attempt() {
    for allowed in [true, false] {
        let (mut story, attempt_id) = Story::at_qa();
        ask(&mut story, attempt_id, 1).unwrap();
        let row = &story.state.gate_state(&key("t1")).unwrap().step;
        assert_eq!(*row, GateStep::InProgress { attempt_id, subagent: Some(id("review")) });
        assert!(story.waiting("t1").contains("approval allow 2-1"));

        answer(&mut story, attempt_id, 1, allowed).unwrap();
        assert!(matches!(
            answer(&mut story, attempt_id, 1, !allowed),
            Err(Rejection::NoSuchPermission(_))
        ));
        // The worker has missed the answer, and asks again.
        ask(&mut story, attempt_id, 1).unwrap();

        assert_eq!(*stage(&story, attempt_id), SuspensionStage::Answered { allowed });
        assert_eq!(story.state.permission_requests().count(), 0);
        story.judge("t1", attempt_id, "qa", Decision::Approved).unwrap();
    }
}

#[test]
fn an_answer_to_one_request_never_covers_the_next() {
    let (mut story, attempt_id) = Story::at_qa();
    ask(&mut story, attempt_id, 1).unwrap();
    story.run(Command::EndWait { task: key("t1"), attempt_id, number: 1 }).unwrap();
    ask(&mut story, attempt_id, 2).unwrap();

    assert!(answer(&mut story, attempt_id, 1, true).is_err());
    story.run(Command::EndWait { task: key("t1"), attempt_id, number: 1 }).unwrap();
    assert!(matches!(stage(&story, attempt_id), SuspensionStage::Open(_)));
}

#[test]
fn a_request_is_void_once_its_worker_has_gone() {
    let (mut story, attempt_id) = Story::at_qa();
    ask(&mut story, attempt_id, 1).unwrap();
    story.register(worker("w1", 2), Some(1)).unwrap();
    story.run(Command::Rescue { attempt_id, cause: RescueCause::Replaced, term: TERM }).unwrap();
    let again = story.assign("t1");

    assert_eq!(story.state.permission_requests().count(), 0);
    assert!(answer(&mut story, attempt_id, 1, true).is_err());
    assert!(matches!(ask(&mut story, attempt_id, 2), Err(Rejection::StaleAttempt { .. })));
    assert_eq!(*stage(&story, again), SuspensionStage::Over);
}

#[test]
fn a_rate_limit_shows_and_is_not_for_a_person_to_answer() {
    let (mut story, attempt_id) = Story::at_qa();
    let cause = SuspensionCause::RateLimit { reason: "429".into(), wait_ms: 5000 };
    story
        .run(Command::Suspend { task: key("t1"), attempt_id, number: 1, check: None, cause })
        .unwrap();
    assert_eq!(story.waiting("t1"), "the model's rate limit; the gate qa goes on after 5 s");
    assert!(
        story.state.permission_requests().next().is_none()
            && answer(&mut story, attempt_id, 1, true).is_err()
    );

    story.run(Command::EndWait { task: key("t1"), attempt_id, number: 1 }).unwrap();
    assert!(story.state.suspension(&story.task("t1")).is_none());
}
