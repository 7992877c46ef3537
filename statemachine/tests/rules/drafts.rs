//! Drafts, work that a worker holds, and an agent's questions.

use gateraft_statemachine::*;

use crate::story::*;

/// A cluster in which the agent is writing `t1`, and its attempt.
fn writing() -> (Story, AttemptId) {
    let mut story = Story::new();
    story.add_drafting_worker("w1");
    story.submit("t1", spec()).unwrap();
    let attempt_id = story.assign("t1");
    (story, attempt_id)
}

/// A cluster in which `w1` holds the finished work of `t1`, whose push was refused.
fn refused() -> Story {
    let (mut story, attempt_id) = writing();
    let held = SavedWork::Held { revision: revision(attempt_id), is_finished: true };
    story.save("t1", attempt_id, 1, held).unwrap();
    story.fail("t1", attempt_id, Failure::PushRefused).unwrap();
    story
}

fn step(story: &Story) -> String {
    story.task("t1").step().unwrap().kind.to_string()
}

#[test]
fn a_draft_and_its_ref_outlive_every_ending_but_a_revision() {
    let endings =
        [Failure::Infra, Failure::AgentCrashed, Failure::AgentFailed, Failure::OverBudget];
    for failure in endings.map(Some).into_iter().chain([None]) {
        let (mut story, attempt_id) = writing();
        let draft_ref = attempt_id.draft_ref(&key("t1"));
        story.save("t1", attempt_id, 1, pushed(attempt_id, 70)).unwrap();
        match failure {
            Some(failure) => story.fail("t1", attempt_id, failure).unwrap(),
            None => story.run(silent(attempt_id)).unwrap(),
        };
        story.run(Command::EndDelay { task: key("t1"), failed: attempt_id }).ok();
        story.unblock("t1", None).ok();
        story.reopen();
        assert_eq!(story.draft("t1"), Some(commit(70)), "{failure:?}");
        assert!(!story.state.is_released(&draft_ref) && story.task("t1").commit().is_none());

        story.write("t1");
        assert!(story.draft("t1").is_none() && story.state.is_released(&draft_ref));
    }
}

#[test]
fn a_late_draft_and_that_of_a_rescued_attempt_replace_nothing() {
    let (mut story, attempt_id) = writing();
    story.save("t1", attempt_id, 2, pushed(attempt_id, 72)).unwrap();
    story.save("t1", attempt_id, 1, pushed(attempt_id, 71)).unwrap();
    story.run(silent(attempt_id)).unwrap();

    let stale = story.save("t1", attempt_id, 3, pushed(attempt_id, 73));

    assert_eq!(stale, Err(Rejection::StaleAttempt { task: key("t1"), attempt_id }));
    assert_eq!(story.draft("t1"), Some(commit(72)));
}

#[test]
fn the_ref_of_a_rescued_attempt_is_kept_since_it_may_hold_finished_work() {
    let (mut story, attempt_id) = writing();
    let work = attempt_id.git_ref(&key("t1"));
    story.run(silent(attempt_id)).unwrap();
    assert!(story.task("t1").unheard_attempts() == [attempt_id] && !story.state.is_released(&work));

    story.write("t1");
    assert!(story.state.is_released(&work));
}

#[test]
fn a_draft_waits_for_a_worker_that_would_start_from_it_unless_a_person_drops_it() {
    let (mut story, attempt_id) = writing();
    story.save("t1", attempt_id, 1, pushed(attempt_id, 70)).unwrap();
    story.register(worker("w1", 2), Some(1)).unwrap();
    story.run(silent(attempt_id)).unwrap();
    assert!(story.try_assign("t1").is_err() && story.waiting("t1").contains("capability drafts"));

    story.request(ClientCommand::Retry { task: key("t1"), fresh: true }).unwrap();

    assert!(story.draft("t1").is_none() && story.task("t1").unheard_attempts().is_empty());
    story.write("t1");
}

#[test]
fn refused_work_is_pushed_by_its_worker_even_when_the_budget_is_spent() {
    let mut story = refused();
    let attempt_id = story.task("t1").attempts[0].attempt_id;
    story
        .run(Command::RecordSpend { task: key("t1"), attempt_id, total: usd(9), partial: false })
        .unwrap();
    story.add_drafting_worker("w2");

    story.unblock("t1", None).unwrap();

    assert!(!story.task("t1").step().unwrap().is_paid);
    story.run(Command::Assign { task: key("t1"), worker: worker("w2", 1) }).unwrap_err();
    story.write("t1");
    assert_eq!(story.status("t1"), "awaiting_qa");
}

#[test]
fn finished_work_on_a_worker_that_is_gone_is_given_up_only_by_a_retry() {
    let mut story = refused();
    story.add_drafting_worker("w2");
    story.run(Command::SignOff { worker: worker("w1", 1) }).unwrap();
    let assign = Command::Assign { task: key("t1"), worker: worker("w2", 1) };

    story.unblock("t1", None).unwrap();
    story.run(assign.clone()).unwrap_err();
    assert!(story.waiting("t1").contains("worker w1, which has the only copy"));

    story.request(ClientCommand::Retry { task: key("t1"), fresh: false }).unwrap();
    assert!(story.task("t1").step().unwrap().is_paid);
    story.run(assign).unwrap();
}

#[test]
fn an_unblocked_correction_goes_on_from_its_draft_without_running_the_gates_first() {
    let (mut story, attempt_id) = Story::at_qa();
    story.add_drafting_worker("w1");
    story.judge("t1", attempt_id, "qa", Decision::ChangesRequested).unwrap();
    let attempt_id = story.assign("t1");
    story.save("t1", attempt_id, 1, pushed(attempt_id, 70)).unwrap();
    story.fail("t1", attempt_id, Failure::AgentFailed).unwrap();

    let mut afresh = story.fork();
    story.unblock("t1", None).unwrap();
    afresh.request(ClientCommand::Retry { task: key("t1"), fresh: true }).unwrap();

    assert_eq!((step(&story), story.draft("t1")), ("correct".into(), Some(commit(70))));
    assert_eq!((step(&afresh), afresh.draft("t1")), ("rebase".into(), None));
}

#[test]
fn questions_halt_no_agent_and_only_an_answer_or_a_person_naming_the_task_ends_them() {
    let mut story = Story::new();
    for task in ["t1", "t2", "t3", "t4"] {
        story.submit(task, spec()).unwrap();
        story.fail_run(task, Failure::Question);
    }
    assert_eq!(story.agents(), ["dev-main idle -"]);
    assert_eq!(story.origin("t1"), BlockOrigin::Question);
    assert!(
        story.waiting("t1").contains("gateraft task answer shop t1"),
        "{}",
        story.waiting("t1")
    );
    let retried = story.request(ClientCommand::RetryBlocked { project: id("shop") });
    assert_eq!(retried, Ok(Reply::Count(0)));

    let answer = ClientCommand::Answer { task: key("t1"), text: "Use just.".into() };
    story.request(answer.clone()).unwrap();

    assert_eq!(&*story.task("t1").notes[0], "Question: no make\nAnswer: Use just.");
    assert_eq!(step(&story), "write");
    story.request(answer).unwrap_err();
}

#[test]
fn each_revision_keeps_its_summary_also_when_the_task_is_packed() {
    let (mut story, first) = writing();
    let record = |story: &mut Story, attempt_id, summary: &str| {
        let (revision, summary) = (revision(attempt_id), Some(summary.into()));
        story.run(Command::RecordRevision { task: key("t1"), revision, summary }).unwrap();
    };
    record(&mut story, first, "Added it.");
    story.gate("t1", "qa", Decision::ChangesRequested);
    let second = story.assign("t1");
    record(&mut story, second, "Rounded it.");
    story.request(ClientCommand::Cancel { task: key("t1") }).unwrap();
    story.reopen();

    let task = story.task("t1");
    assert_eq!((task.summary_of(first), task.summary()), (Some("Added it."), Some("Rounded it.")));
}

#[test]
fn a_lost_run_is_looked_for_until_a_later_one_saves_work_and_a_lost_gate_never() {
    let (mut story, lost) = writing();
    story.run(silent(lost)).unwrap();
    let next = story.assign("t1");

    story.save("t1", next, 1, SavedWork::Gone).unwrap();
    assert_eq!(story.task("t1").unheard_attempts(), [lost]);
    // A draft belongs to the attempt that reports it, whatever it says.
    story.save("t1", next, 2, pushed(lost, 70)).unwrap();
    assert!(story.task("t1").unheard_attempts().is_empty());
    assert_eq!(story.task("t1").draft().unwrap().revision.attempt_id, next);

    let (mut story, gate) = Story::at_qa();
    story.run(silent(gate)).unwrap();
    assert!(story.task("t1").unheard_attempts().is_empty());
}

/// A cluster in which an attempt is correcting `t1` for qa.
fn correcting() -> (Story, AttemptId) {
    let (mut story, attempt_id) = Story::at_qa();
    story.add_drafting_worker("w1");
    story.judge("t1", attempt_id, "qa", Decision::ChangesRequested).unwrap();
    let attempt_id = story.assign("t1");
    (story, attempt_id)
}

#[test]
fn the_gates_run_before_a_correction_that_has_no_work_or_whose_gates_have_changed() {
    let after_block = |save: Option<SavedWork>, failure, gates: &[&str]| {
        let (mut story, attempt_id) = correcting();
        save.map(|saved| story.save("t1", attempt_id, 1, saved).unwrap());
        story.fail("t1", attempt_id, failure).unwrap();
        story.apply(config(gates));
        story.unblock("t1", None).unwrap();
        step(&story)
    };
    let (same, other, attempt_id) = (&["qa", "secops"][..], &["qa"][..], correcting().1);
    let finished = SavedWork::Held { revision: revision(attempt_id), is_finished: true };

    assert_eq!(after_block(None, Failure::AgentFailed, same), "run_qa");
    assert_eq!(after_block(Some(pushed(attempt_id, 70)), Failure::AgentFailed, other), "run_qa");
    assert_eq!(after_block(None, Failure::Question, other), "correct");
    assert_eq!(after_block(Some(finished), Failure::PushRefused, other), "correct");
}

#[test]
fn a_retry_drops_a_gates_correction_and_keeps_a_persons() {
    let after_retry = |mut story: Story| {
        story.request(ClientCommand::Retry { task: key("t1"), fresh: false }).unwrap();
        story.end_merge("t1", rebased);
        step(&story)
    };
    let mut approved = Story::new();
    approved.finish("t1");
    let (mut conflicting, mut sent_back) = (approved.fork(), approved);
    conflicting.merge("t1").unwrap();
    conflicting.end_merge("t1", |_| MergeResult::Conflict("a.rs".into()));
    let comment = ClientCommand::RequestChanges { task: key("t1"), comment: "Round it.".into() };
    sent_back.request(comment).unwrap();

    assert_eq!([after_retry(conflicting), after_retry(sent_back)], ["run_qa", "correct"]);
}

#[test]
fn finished_work_that_waits_for_the_remote_needs_no_more_money() {
    let (mut story, attempt_id) = writing();
    let held = SavedWork::Held { revision: revision(attempt_id), is_finished: true };
    story.save("t1", attempt_id, 1, held).unwrap();
    story
        .run(Command::RecordSpend { task: key("t1"), attempt_id, total: usd(5), partial: false })
        .unwrap();

    story.fail("t1", attempt_id, Failure::RemoteOutage).unwrap();

    assert!(story.task("t1").step().is_some_and(|step| !step.is_paid));
}
