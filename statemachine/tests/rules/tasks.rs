//! Submitting and cancelling tasks, and retries of a client's request.

use gateraft_statemachine::Decision::Approved;
use gateraft_statemachine::*;

use crate::story::*;

#[test]
fn the_same_submission_changes_nothing_and_another_is_refused() {
    let (mut story, _) = Story::at_qa();
    let status = Status::Awaiting(id("qa"));
    assert_eq!(story.submit("t1", spec()), Ok(Reply::Task { status, changed: false }));
    let other = TaskSpec { title: "Other".into(), ..spec() };
    assert_eq!(story.submit("t1", other), Err(Rejection::TaskExists(key("t1"))));
}

#[test]
fn a_retried_request_takes_effect_once() {
    let (mut story, _) = Story::at_qa();
    let client = |request| Command::Client { by: None, id: id("once"), request };
    let update = client(ClientCommand::Update { task: key("t1"), branch: id("fix") });
    let first = story.run(update.clone());
    let attempt_id = story.assign("t1");

    assert_eq!(story.run(update), first);
    assert!(!story.state.is_revoked(attempt_id));
    let reused = story.run(client(ClientCommand::Cancel { task: key("t1") }));
    assert_eq!(reused, Err(Rejection::RequestIdReused(id("once"))));
}

#[test]
fn the_request_window_forgets_the_oldest_first() {
    let mut story = Story::new();
    let cancel = |n: usize, task| Command::Client {
        by: None,
        id: id(&format!("c{n}")),
        request: ClientCommand::Cancel { task: key(task) },
    };
    let commands = (0..=limits::REQUEST_WINDOW).map(|n| cancel(n, "a")).collect();
    story.run_all(commands);

    assert!(matches!(story.run(cancel(1, "b")), Err(Rejection::RequestIdReused(_))));
    assert!(matches!(story.run(cancel(0, "b")), Err(Rejection::UnknownTask(_))));
}

#[test]
fn cancel_revokes_the_running_step() {
    let (mut story, attempt_id) = Story::at_qa();
    story.request(ClientCommand::Cancel { task: key("t1") }).unwrap();
    assert!(story.state.is_revoked(attempt_id));
    assert_eq!((story.status("t1"), story.row("t1")), ("cancelled".into(), "none".into()));
    assert!(story.judge("t1", attempt_id, "qa", Approved).is_err());
}

#[test]
fn a_task_keeps_its_config_until_unblock_and_its_ceilings_after() {
    let (mut story, attempt_id) = Story::at_qa();
    let ceilings = Ceilings { budget: Budget::Unlimited, max_gate_corrections: 9 };
    story.apply(ProjectConfig { ceilings, ..config(&["lint"]) });
    story.judge("t1", attempt_id, "qa", Decision::ChangesRequested).unwrap();
    let attempt_id = story.assign("t1");
    story.fail("t1", attempt_id, Failure::AgentFailed).unwrap();
    assert_eq!(story.origin("t1"), BlockOrigin::Agent);

    story.unblock("t1", None).unwrap();

    assert_eq!(story.status("t1"), "awaiting_lint");
    assert_eq!(story.task("t1").ceilings, Some(config(&[]).ceilings));
}

#[test]
fn projects_on_one_repository_cannot_share_a_task_id() {
    let (mut story, _) = Story::at_qa();
    let apply = |story: &mut Story, repo: &str| {
        story.apply_to("admin", ProjectConfig { repo: repo.into(), ..config(&["qa"]) })
    };
    let submit = ClientCommand::Submit {
        task: TaskKey { project: id("admin"), ..key("t1") },
        spec: spec().into(),
    };
    let taken = Err(Rejection::BranchTaken { task: id("t1"), other: id("shop") });

    apply(&mut story, "/srv/git/shop/").unwrap();
    assert_eq!(story.request(submit.clone()), taken);
    apply(&mut story, "/srv/git/admin.git").unwrap();
    story.request(submit).unwrap();
    assert_eq!(apply(&mut story, "/srv/git/shop.git"), taken);
}

#[test]
fn a_config_without_a_gate_is_refused() {
    assert_eq!(Story::new().apply_to("shop", config(&[])), Err(Rejection::NoGates(id("shop"))));
}

#[test]
fn a_task_cannot_outgrow_its_limit_of_attempts() {
    let (mut story, _) = Story::at_qa();
    while story.status("t1") != "blocked" {
        story.request(ClientCommand::Update { task: key("t1"), branch: id("fix") }).unwrap();
        story.try_assign("t1").ok();
    }
    assert_eq!(story.task("t1").attempts.len(), limits::ATTEMPTS_PER_TASK);
    assert!(matches!(story.unblock("t1", None), Err(Rejection::LimitReached { .. })));
}

#[test]
fn a_finished_task_stays_as_it_is() {
    let mut done = Story::new();
    done.finish("t1");
    let mut cancelled = done.fork();
    let task = || key("t1");
    let cancel = || ClientCommand::Cancel { task: task() };
    let mark_done = || ClientCommand::MarkDone { task: task() };
    let retry = || ClientCommand::Retry { task: task(), fresh: false };
    done.request(mark_done()).unwrap();
    cancelled.request(cancel()).unwrap();

    for (mut story, again, other) in
        [(done, mark_done(), cancel()), (cancelled, cancel(), mark_done())]
    {
        assert!(matches!(story.request(again), Ok(Reply::Task { changed: false, .. })));
        assert!(story.request(other).is_err() && story.request(retry()).is_err());
    }
}

#[test]
fn a_task_that_merges_or_waits_for_another_is_not_retried_and_a_new_one_is_not_rebased() {
    let mut story = Story::new();
    story.finish("t1");
    story.merge("t1").unwrap();
    story.submit("t2", TaskSpec { after: vec![id("t1")], ..spec() }).unwrap();
    story.submit("t3", TaskSpec { branch: Some(id("fix")), ..spec() }).unwrap();

    let retried = ["t1", "t2", "t3"]
        .map(|task| story.request(ClientCommand::Retry { task: key(task), fresh: false }).is_ok());

    assert_eq!(
        (retried, story.row("t3")),
        ([false, false, true], "qa dispatch_pending run_qa".into())
    );
}

#[test]
fn a_task_keeps_its_module_under_a_new_config_unless_that_lacks_it() {
    let (mut story, mut config) = (Story::new(), config(&["qa"]));
    story.submit("t1", TaskSpec { module: Some(id("docs")), ..spec() }).unwrap();
    let mut module_after_retry = |config: &ProjectConfig| {
        story.apply(config.clone());
        story.request(ClientCommand::Retry { task: key("t1"), fresh: false }).unwrap();
        story.task("t1").module.to_string()
    };

    assert_eq!(module_after_retry(&config), "docs");
    config.agent.as_mut().unwrap().modules.pop();
    assert_eq!(module_after_retry(&config), "main");
}
