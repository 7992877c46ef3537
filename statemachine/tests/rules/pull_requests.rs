//! Publishing a pull request, and following what people do there.

use gateraft_statemachine::*;

use crate::story::*;

/// A cluster in which `t1` has pull request 1, and waits for a person.
pub fn published() -> Story {
    let mut story = Story::new();
    story.add_forge();
    story.finish("t1");
    story.publish("t1");
    story
}

/// Reports a poll of `t1` that began after its last event.
pub fn poll(story: &mut Story, observed: ObservedPullRequest) -> Outcome {
    story.poll("t1", observed)
}

/// The open pull request, with a review that asks for changes.
fn reviewed(head: CommitId) -> ObservedPullRequest {
    ObservedPullRequest {
        reviews: vec![7],
        review_text: "Round it.".into(),
        ..observed(head, PullRequestState::Open)
    }
}

#[test]
fn no_outage_blocks_a_task_or_uses_up_its_attempts() {
    let mut story = Story::new();
    story.add_forge();
    story.finish("t1");
    let mut waits = Vec::new();
    for retry_after_ms in [0, 0, 90_000].into_iter().chain([0; limits::ATTEMPTS_PER_TASK]) {
        let failed = story.assign("t1");
        story.fail("t1", failed, Failure::Postponed { retry_after_ms }).unwrap();
        assert_eq!(story.waiting("t1"), "the forge, to publish: no make");
        waits.extend(story.state.delayed().map(|(.., delay_ms)| delay_ms / 1000));
        story.run(Command::EndDelay { task: key("t1"), failed }).unwrap();
    }

    assert_eq!((&waits[..4], waits.last()), (&[1, 2, 90, 8][..], Some(&300)));
    assert_eq!(story.agents(), ["dev-main idle -"]);
    story.publish("t1");
    assert_eq!(story.status("t1"), "awaiting_user");
}

#[test]
fn a_head_that_gateraft_has_replaced_is_a_push_only_if_the_poll_began_later() {
    let mut story = published();
    let (as_of, old) = (story.task("t1").last_event_number(), commit(1));
    poll(&mut story, reviewed(old.clone())).unwrap();
    story.write("t1");
    story.approve("t1");
    story.publish("t1");

    let late = Some(reviewed(old.clone()).into());
    story.run(Command::NotePullRequest { task: key("t1"), as_of, observed: late }).unwrap_err();
    poll(&mut story, reviewed(old)).unwrap();

    assert_eq!((story.status("t1"), story.task("t1").commit()), ("awaiting_qa".into(), None));
}

#[test]
fn a_push_keeps_the_request_for_changes_and_the_correction_that_was_paid_for() {
    for is_review in [true, false] {
        let mut story = published();
        story.add_drafting_worker("w1");
        let open =
            |head| if is_review { reviewed(head) } else { observed(head, PullRequestState::Open) };
        match is_review {
            true => poll(&mut story, open(commit(1))),
            false => story.request(ClientCommand::RequestChanges {
                task: key("t1"),
                comment: "Round it.".into(),
            }),
        }
        .unwrap();
        let paid = story.assign("t1");
        poll(&mut story, open(commit(99))).unwrap_err();
        story
            .run(Command::RecordRevision {
                task: key("t1"),
                revision: revision(paid),
                summary: None,
            })
            .unwrap();

        poll(&mut story, open(commit(99))).unwrap();
        story.end_merge("t1", |it| {
            MergeResult::Rebased(Revision { commit: commit(99), ..revision(it) })
        });

        assert_eq!(story.row("t1"), "user dispatch_pending correct");
        assert_eq!(story.draft("t1"), Some(commit(paid.sequence)));
        assert!(!story.state.is_released(&paid.git_ref(&key("t1"))));
        let answer = commit(story.write("t1").sequence);
        story.approve("t1");
        story.publish("t1");
        poll(&mut story, open(answer)).unwrap_err();
        assert_eq!(story.task("t1").kept().unwrap().commit, commit(99));

        // The request is answered, so the next push is only gated.
        poll(&mut story, open(commit(98))).unwrap();
        assert_eq!((story.status("t1"), story.draft("t1")), ("awaiting_qa".into(), None));
    }
}

#[test]
fn a_merge_on_github_overrides_a_cancel_and_starts_what_comes_after() {
    let mut story = published();
    story.submit("t2", TaskSpec { after: vec![id("t1")], ..spec() }).unwrap();
    story.request(ClientCommand::Cancel { task: key("t1") }).unwrap();

    poll(&mut story, observed(commit(1), PullRequestState::Merged(None))).unwrap();

    assert_eq!(story.status("t1"), "done");
    assert!(story.task("t2").step().is_some() && !story.state.is_watched(&key("t1")));
}

#[test]
fn approved_work_that_never_reached_the_pull_request_keeps_its_ref() {
    let mut story = published();
    poll(&mut story, reviewed(commit(1))).unwrap();
    let correction = story.write("t1");
    story.approve("t1");

    poll(&mut story, observed(commit(1), PullRequestState::Closed)).unwrap();

    assert_eq!(story.status("t1"), "cancelled");
    assert!(!story.state.is_released(&correction.git_ref(&key("t1"))));
}

#[test]
fn a_person_who_has_pushed_what_they_asked_for_is_told_how_to_say_so() {
    let mut story = published();
    poll(&mut story, reviewed(commit(1))).unwrap();
    story.fail_run("t1", Failure::AgentFailed);
    assert!(story.waiting("t1").ends_with("`gateraft task update shop t1 --branch fix`"));

    story.request(ClientCommand::Update { task: key("t1"), branch: id("fix") }).unwrap();

    assert_eq!(story.status("t1"), "awaiting_qa");
}

/// A cluster in which `t1` has passed the gates, and the attempt that is to open its pull request.
fn publishing() -> (Story, AttemptId) {
    let mut story = Story::new();
    story.add_forge();
    story.finish("t1");
    let attempt_id = story.assign("t1");
    (story, attempt_id)
}

pub fn report(
    story: &mut Story,
    task: &str,
    attempt_id: AttemptId,
    seen: ObservedPullRequest,
) -> Outcome {
    story.run(Command::RecordPullRequest { task: key(task), attempt_id, observed: seen.into() })
}

pub fn head(story: &Story) -> CommitId {
    story.task("t1").commit().unwrap().clone()
}

#[test]
fn a_pull_request_is_watched_from_its_first_step_and_counts_only_at_the_gated_commit() {
    let (mut story, attempt_id) = publishing();
    assert!(story.state.is_watched(&key("t1")));

    report(&mut story, "t1", attempt_id, observed(commit(70), PullRequestState::Open)).unwrap();

    assert_eq!(story.status("t1"), "awaiting_qa");
}

#[test]
fn a_merge_reports_neither_another_pull_request_nor_its_own_unchanged() {
    let mut story = published();
    story.merge("t1").unwrap();
    let (attempt_id, unchanged) =
        (story.assign("t1"), observed(head(&story), PullRequestState::Open));
    let mut other = observed(commit(70), PullRequestState::Open);
    other.pull_request.number = 2;

    for seen in [other, unchanged] {
        let refusal = report(&mut story, "t1", attempt_id, seen);
        assert!(matches!(refusal, Err(Rejection::WrongStep { .. })), "{refusal:?}");
    }
}

#[test]
fn a_merge_on_the_forge_is_called_ungated_unless_the_last_gate_approved_that_commit() {
    let is_ungated = |mut story: Story, head| {
        poll(&mut story, observed(head, PullRequestState::Merged(Some(commit(80))))).unwrap();
        story.has_event("t1", |it| matches!(it, TaskEventKind::MergedUngated { .. }))
    };
    let pushed_and_judged = |decisions: &[(&str, Decision)]| {
        let mut story = published();
        poll(&mut story, observed(commit(70), PullRequestState::Open)).unwrap();
        for (gate, decision) in decisions {
            let attempt_id = story.assign("t1");
            let revision = Revision { commit: commit(70), ..revision(attempt_id) };
            story.run(Command::PinRevision { task: key("t1"), revision }).ok();
            story.judge("t1", attempt_id, gate, *decision).unwrap();
        }
        story
    };
    let (qa, secops) = (("qa", Decision::Approved), ("secops", Decision::ChangesRequested));

    assert!(!is_ungated(published(), head(&published())));
    for decisions in [&[][..], &[qa], &[qa, secops]] {
        assert!(is_ungated(pushed_and_judged(decisions), commit(70)), "{decisions:?}");
    }
}

#[test]
fn a_finished_task_keeps_the_head_that_it_knew_and_is_merged_once() {
    let (mut cancelled, gated) = (published(), head(&published()));
    let mut done = cancelled.fork();
    cancelled.request(ClientCommand::Cancel { task: key("t1") }).unwrap();
    done.request(ClientCommand::MarkDone { task: key("t1") }).unwrap();
    let mut left_open = cancelled.fork();

    poll(&mut cancelled, observed(commit(70), PullRequestState::Closed)).unwrap();
    poll(&mut done, observed(gated.clone(), PullRequestState::Merged(None))).unwrap();
    poll(&mut left_open, observed(gated.clone(), PullRequestState::Open)).unwrap();

    assert_eq!(cancelled.task("t1").pull_request().unwrap().head, gated);
    assert!(!done.has_event("t1", |it| matches!(it, TaskEventKind::Merged { .. })));
    assert!(!left_open.state.is_watched(&key("t1")));
}

#[test]
fn a_submitted_pull_request_is_gated_unless_another_task_has_it_or_it_is_an_unwanted_fork() {
    let after_reading = |number, branch: Option<&str>, allows_fork| {
        let mut story = published();
        let pull_request = Some(SubmittedPullRequest { number, allows_fork });
        story.submit("t2", TaskSpec { pull_request, ..spec() }).unwrap();
        let (attempt_id, mut seen) =
            (story.assign("t2"), observed(commit(70), PullRequestState::Open));
        (seen.pull_request.number, seen.pull_request.branch) = (number, branch.map(id));
        report(&mut story, "t2", attempt_id, seen).unwrap();
        story.task("t2").step().map(|step| step.kind.to_string())
    };
    let gated = Some("run_qa".into());

    assert_eq!(after_reading(2, Some("other"), false), gated);
    assert_eq!(after_reading(2, None, true), gated);
    assert_eq!(
        [after_reading(1, Some("other"), false), after_reading(2, None, false)],
        [None, None]
    );
}

#[test]
fn only_the_pull_requests_own_branch_replaces_work_that_a_person_has_pushed_there() {
    let is_taken = |story: &Story, branch| {
        story.fork().request(ClientCommand::Update { task: key("t1"), branch: id(branch) }).is_ok()
    };
    let mut story = published();
    assert!(is_taken(&story, "other"));

    poll(&mut story, observed(commit(70), PullRequestState::Open)).unwrap();

    assert!(is_taken(&story, "fix") && !is_taken(&story, "other"));
}

#[test]
fn while_the_forge_is_away_a_task_with_work_can_be_marked_done_and_its_oldest_tries_are_kept() {
    let away = Failure::Postponed { retry_after_ms: 0 };
    let (mut story, attempt_id) = publishing();
    story.fail("t1", attempt_id, away).unwrap();
    story.run(Command::EndDelay { task: key("t1"), failed: attempt_id }).unwrap();
    (0..limits::KEPT_POSTPONEMENTS).for_each(|_| story.fail_run("t1", away));
    let pull_request = Some(SubmittedPullRequest { number: 2, allows_fork: false });
    story.submit("t2", TaskSpec { pull_request, ..spec() }).unwrap();
    story.fail_run("t2", away);

    let tries =
        story.task("t1").attempts.iter().map(|it| it.attempt_id.sequence).collect::<Vec<_>>();
    assert_eq!(tries, Vec::from_iter((1..15).chain([16])));
    let done = ["t1", "t2"].map(|task| story.request(ClientCommand::MarkDone { task: key(task) }));
    assert!(matches!(done, [Ok(_), Err(_)]), "{done:?}");
}

#[test]
fn a_late_poll_of_a_done_task_does_not_start_the_next_one_again() {
    let mut story = published();
    story.submit("t2", TaskSpec { after: vec![id("t1")], ..spec() }).unwrap();
    story.request(ClientCommand::MarkDone { task: key("t1") }).unwrap();
    let (attempt_id, merged) = (story.assign("t2"), PullRequestState::Merged(None));

    poll(&mut story, observed(head(&published()), merged)).unwrap();

    assert_eq!(story.task("t2").running(), Some(attempt_id));
}

#[test]
fn a_task_forgets_its_pull_request_only_when_the_project_names_another_repository() {
    let is_known_with = |repository: &str| {
        let (mut story, github) =
            (published(), ForgeConfig { repository: repository.into(), ..github() });
        story.apply(ProjectConfig { forge: Some(github), ..config(&["qa"]) });
        story.request(ClientCommand::Retry { task: key("t1"), fresh: false }).unwrap();
        story.task("t1").pull_request().is_some()
    };

    assert_eq!(["acme/shop", "acme/other"].map(is_known_with), [true, false]);
}

#[test]
fn a_fork_runs_only_the_commit_that_a_person_has_allowed() {
    let mut story = published();
    let from_fork = |head| {
        let mut seen = observed(commit(head), PullRequestState::Open);
        (seen.pull_request.number, seen.pull_request.branch) = (2, None);
        seen
    };
    let pull_request = Some(SubmittedPullRequest { number: 2, allows_fork: true });
    story.submit("t2", TaskSpec { pull_request, ..spec() }).unwrap();
    let attempt_id = story.assign("t2");
    report(&mut story, "t2", attempt_id, from_fork(70)).unwrap();

    story.poll("t2", from_fork(71)).unwrap();
    story.poll("t2", from_fork(72)).unwrap_err();

    story.request(ClientCommand::RetryBlocked { project: id("shop") }).unwrap();
    assert!(story.waiting("t2").starts_with("a person to read that commit"));
    story.request(ClientCommand::Retry { task: key("t2"), fresh: false }).unwrap();
    let attempt_id = story.assign("t2");
    let mut pin = |head| {
        let revision = Revision { commit: commit(head), ..revision(attempt_id) };
        story.run(Command::PinRevision { task: key("t2"), revision }).is_ok()
    };
    assert_eq!([pin(72), pin(71)], [false, true]);
}

#[test]
fn a_forks_task_that_is_reopened_waits_for_a_person_to_allow_its_commit() {
    let mut story = published();
    let from_fork = |head, state| {
        let mut seen = observed(commit(head), state);
        (seen.pull_request.number, seen.pull_request.branch) = (2, None);
        seen
    };
    let pull_request = Some(SubmittedPullRequest { number: 2, allows_fork: true });
    story.submit("t2", TaskSpec { pull_request, ..spec() }).unwrap();
    let attempt_id = story.assign("t2");
    report(&mut story, "t2", attempt_id, from_fork(70, PullRequestState::Open)).unwrap();
    story.poll("t2", from_fork(70, PullRequestState::Closed)).unwrap();

    story.request(ClientCommand::Reopen { task: key("t2") }).unwrap();
    let attempt_id = story.assign("t2");
    report(&mut story, "t2", attempt_id, from_fork(71, PullRequestState::Open)).unwrap();

    assert!(story.waiting("t2").starts_with("a person to read that commit"));
    story.request(ClientCommand::Retry { task: key("t2"), fresh: false }).unwrap();
    assert_eq!(story.step_of("t2"), "run_qa");
}

#[test]
fn a_task_that_blocks_before_it_knows_its_pull_request_finds_it_by_a_poll() {
    let mut story = Story::new();
    story.add_forge();
    story.finish("t1");
    assert!(!story.state.can_be_polled(&story.task("t1")));
    (0..3).for_each(|_| story.fail_run("t1", Failure::Infra));
    assert!(story.state.can_be_polled(&story.task("t1")));
    let gated = head(&story);

    poll(&mut story, observed(gated.clone(), PullRequestState::Open)).unwrap();

    assert!(story.status("t1") == "blocked" && story.task("t1").pull_request().is_some());
    poll(&mut story, observed(gated, PullRequestState::Merged(None))).unwrap();
    assert_eq!(story.status("t1"), "done");
}

#[test]
fn a_review_that_has_been_acted_on_is_no_news() {
    let mut story = published();
    poll(&mut story, reviewed(commit(1))).unwrap();
    story.write("t1");
    story.approve("t1");
    story.publish("t1");

    let again = reviewed(head(&story));

    poll(&mut story, again).unwrap_err();
}
