//! Waiting out a remote or a provider, and the fallback agent.

use gateraft_statemachine::*;

use crate::story::*;

const HOUR_MS: u64 = 3_600_000;

fn provider(retry_after_ms: u64) -> Failure {
    Failure::ProviderOutage { retry_after_ms }
}

/// Ends the one wait that there is, and returns its length in seconds.
fn end_wait(story: &mut Story) -> u64 {
    let [(_, service, _, wait)] = Vec::from_iter(story.state.outage_waits())[..] else {
        panic!("there is not exactly one wait");
    };
    let service = service.clone();
    story
        .run(Command::EndOutageWait { project: id("shop"), service, failed: wait.failed })
        .unwrap();
    wait.length_ms / 1000
}

fn with_fallback() -> Story {
    let (mut story, mut config) = (Story::new(), config(&["qa"]));
    let agent = config.agent.as_mut().unwrap();
    let capabilities = agent.capabilities.clone();
    agent.fallback = Some(FallbackConfig { labels: labels(&[]), capabilities });
    story.apply(config);
    story.submit("t1", spec()).unwrap();
    story
}

#[test]
fn no_outage_blocks_a_task_or_uses_up_its_attempts() {
    for (failure, first, last) in [(Failure::RemoteOutage, 1, 30), (provider(0), 5, 600)] {
        let mut story = Story::new();
        story.submit("t1", spec()).unwrap();
        let mut waits = Vec::new();
        for _ in 0..limits::ATTEMPTS_PER_TASK + 1 {
            let attempt_id = story.assign("t1");
            let spend =
                Command::RecordSpend { task: key("t1"), attempt_id, total: usd(0), partial: false };
            story.run(spend).unwrap();
            story.fail("t1", attempt_id, failure).unwrap();
            waits.push(end_wait(&mut story));
        }
        assert_eq!((&waits[..3], waits.last()), (&[first, first * 2, first * 4][..], Some(&last)));

        story.write("t1");
        story.fail_run("t1", Failure::RemoteOutage);
        assert_eq!(end_wait(&mut story), 1, "a step got through, so this outage is a new one");
    }
}

#[test]
fn a_step_that_tries_the_remote_again_names_the_outage_until_one_gets_through() {
    let mut story = Story::new();
    story.submit("t1", spec()).unwrap();
    story.fail_run("t1", Failure::RemoteOutage);
    end_wait(&mut story);

    let attempt_id = story.assign("t1");

    let waiting = story.waiting("t1");
    assert!(waiting.starts_with("the agent, running on w1; the git remote was out"), "{waiting}");
    story.fail("t1", attempt_id, Failure::RemoteOutage).unwrap();
    end_wait(&mut story);
    story.write("t1");
    story.assign("t1");
    assert_eq!(story.waiting("t1"), "the gate qa, running on w1");
}

#[test]
fn a_remote_that_is_away_holds_back_its_project_alone_with_one_cause() {
    let mut story = Story::new();
    story.apply_to("mall", config(&["qa"])).unwrap();
    let other = TaskKey { project: id("mall"), task: id("m1") };
    story.request(ClientCommand::Submit { task: other.clone(), spec: spec().into() }).unwrap();
    story.submit("t1", spec()).unwrap();
    story.write("t1");
    story.submit("t2", TaskSpec { module: Some(id("docs")), ..spec() }).unwrap();

    story.fail_run("t1", Failure::RemoteOutage);
    story.reopen();

    assert!(story.waiting("t1").starts_with("the git remote, which is out"));
    assert_eq!(story.waiting("t1"), story.waiting("t2"));
    assert!(story.try_assign("t2").is_err());
    story.request(ClientCommand::MarkDone { task: key("t1") }).unwrap_err();
    assert!(story.state.ready_tasks(&id("shop"), 9, |_| true).is_empty());
    story.run(Command::Assign { task: other, worker: worker("w1", 1) }).unwrap();
    end_wait(&mut story);
    assert_eq!(story.state.ready_tasks(&id("shop"), 9, |_| true), [id("t1"), id("t2")]);
}

#[test]
fn a_named_end_holds_back_every_run_of_the_agent_but_no_gate_and_no_slot() {
    let (mut story, gate) = Story::at_qa();
    story.judge("t1", gate, "qa", Decision::Approved).unwrap();
    for task in ["t2", "t3"] {
        story.submit(task, TaskSpec { module: Some(id("docs")), ..spec() }).unwrap();
    }

    story.fail_run("t2", provider(2 * HOUR_MS));

    assert!(story.try_assign("t2").is_err() && story.try_assign("t3").is_err());
    assert_eq!(story.state.registry().count(), 0);
    story.gate("t1", "secops", Decision::Approved);
    assert_eq!(end_wait(&mut story), 7200);
    story.write("t2");
}

#[test]
fn a_person_who_resumes_the_project_ends_its_waits() {
    let mut story = Story::new();
    story.submit("t1", spec()).unwrap();
    story.fail_run("t1", provider(HOUR_MS));

    story.request(ClientCommand::SetPaused { project: id("shop"), paused: false }).unwrap();

    story.write("t1");
}

#[test]
fn the_fallback_takes_over_only_while_the_first_provider_is_out_for_long() {
    let mut story = with_fallback();
    story.fail_run("t1", provider(60_000));
    assert!(story.try_assign("t1").is_err());
    end_wait(&mut story);

    story.fail_run("t1", provider(HOUR_MS));
    let second = story.write("t1");
    story.gate("t1", "qa", Decision::ChangesRequested);
    end_wait(&mut story);
    let first = story.write("t1");

    assert!(story.task("t1").is_by_fallback(second) && !story.task("t1").is_by_fallback(first));
}

#[test]
fn the_fallback_makes_the_last_correction_unless_its_own_provider_is_out() {
    for is_out in [false, true] {
        let (mut story, mut writers) = (with_fallback(), Vec::new());
        for round in 0..3 {
            if is_out && round == 2 {
                story.fail_run("t1", provider(HOUR_MS));
            }
            let attempt_id = story.write("t1");
            writers.push(story.task("t1").is_by_fallback(attempt_id));
            story.gate("t1", "qa", Decision::ChangesRequested);
        }
        assert_eq!(writers, [false, false, !is_out]);
        assert_eq!(story.origin("t1"), BlockOrigin::Gate);
    }
}

#[test]
fn the_fallbacks_refused_work_needs_only_the_fallbacks_labels() {
    let mut story = with_fallback();
    story.add_drafting_worker("w1");
    story.fail_run("t1", provider(HOUR_MS));
    let attempt_id = story.assign("t1");
    let held = SavedWork::Held { revision: revision(attempt_id), is_finished: true };
    story.save("t1", attempt_id, 1, held).unwrap();
    story.fail("t1", attempt_id, Failure::PushRefused).unwrap();
    let mut config = story.project().current().clone();
    config.agent.as_mut().unwrap().labels = labels(&["first"]);
    story.apply(config);

    story.unblock("t1", None).unwrap();

    let pushed = story.write("t1");
    assert!(story.task("t1").is_by_fallback(pushed));
}

#[test]
fn a_wait_is_replaced_only_by_a_later_end_that_the_provider_has_named() {
    let length_after = |first_ms, second_ms| {
        let mut story = Story::new();
        story
            .request(ClientCommand::Parallelize { project: id("shop"), module: id("main") })
            .unwrap();
        let attempts = ["t1", "t2"].map(|task| {
            story.submit(task, spec()).unwrap();
            story.assign(task)
        });
        story.fail("t1", attempts[0], provider(first_ms)).unwrap();
        story.fail("t2", attempts[1], provider(second_ms)).unwrap();
        let (.., wait) = story.state.outage_waits().next().unwrap();
        (wait.length_ms, wait.failed == attempts[1])
    };

    assert_eq!(length_after(0, HOUR_MS), (HOUR_MS, true));
    assert_eq!(length_after(2 * HOUR_MS, HOUR_MS), (2 * HOUR_MS, false));
    // Each entry is a millisecond later than the last.
    assert_eq!(length_after(HOUR_MS, HOUR_MS - 1), (HOUR_MS, false));
    assert_eq!(length_after(0, 0), (5_000, false));
}

#[test]
fn a_draft_shows_that_the_provider_is_back_only_after_five_minutes() {
    let next_wait_after = |run_ms: u64| {
        let mut story = Story::new();
        story.add_drafting_worker("w1");
        story.submit("t1", spec()).unwrap();
        story.fail_run("t1", provider(0));
        end_wait(&mut story);
        let attempt_id = story.assign("t1");
        story.extra_ms = run_ms - 1;
        story.save("t1", attempt_id, 1, pushed(attempt_id, 70)).unwrap();
        story.fail("t1", attempt_id, provider(0)).unwrap();
        end_wait(&mut story)
    };

    assert_eq!([299_999, 300_000].map(next_wait_after), [10, 5]);
}

#[test]
fn a_long_outage_forgets_only_the_failed_attempts_that_cost_nothing_and_left_nothing() {
    let mut story = Story::new();
    story.add_drafting_worker("w1");
    story.submit("t1", spec()).unwrap();
    let mut kept = Vec::new();
    for number in 0..limits::KEPT_POSTPONEMENTS + 8 {
        let attempt_id = story.assign("t1");
        let past = number.checked_sub(limits::KEPT_POSTPONEMENTS - 1);
        let total = usd((past == Some(1)).into());
        story
            .run(Command::RecordSpend { task: key("t1"), attempt_id, total, partial: false })
            .unwrap();
        if past == Some(3) {
            story.save("t1", attempt_id, 1, pushed(attempt_id, 70)).unwrap();
        }
        if past == Some(5) {
            story.run(silent(attempt_id)).unwrap();
        } else {
            story.fail("t1", attempt_id, provider(0)).unwrap();
            end_wait(&mut story);
        }
        // Only a failure forgets the attempt before it, so the one before the rescued one stays too.
        kept.extend(matches!(past, None | Some(1 | 3..=5 | 8)).then_some(attempt_id));
    }

    assert_eq!(Vec::from_iter(story.task("t1").attempts.iter().map(|it| it.attempt_id)), kept);
}

#[test]
fn the_fallbacks_runs_stay_its_own_when_a_long_outage_forgets_some() {
    let mut story = with_fallback();
    story.fail_run("t1", provider(HOUR_MS));

    for _ in 0..limits::KEPT_POSTPONEMENTS + 2 {
        let attempt_id = story.assign("t1");
        let spend =
            Command::RecordSpend { task: key("t1"), attempt_id, total: usd(0), partial: false };
        story.run(spend).unwrap();
        story.fail("t1", attempt_id, provider(0)).unwrap();
        let (project, service) = (id("shop"), Service::Fallback);
        story.run(Command::EndOutageWait { project, service, failed: attempt_id }).unwrap();
    }

    let task = story.task("t1");
    assert!(task.attempts[1..].iter().all(|it| task.is_by_fallback(it.attempt_id)));
}
