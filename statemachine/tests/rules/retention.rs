//! Expiry and the quota.

use gateraft_statemachine::*;

use crate::story::*;

const HOUR_MS: u64 = limits::AGE_STEP_MS;

fn configure(story: &mut Story, retention_ms: Option<u64>, quota_bytes: Option<u64>) {
    story.request(ClientCommand::Configure { retention_ms, quota_bytes }).unwrap();
}

/// Moves the clock on by a year, runs `Expire`, and returns the tasks that are left.
fn jump(story: &mut Story) -> Vec<String> {
    story.day += 365;
    story.run(Command::Expire).unwrap();
    story.state.all_tasks().map(|task| task.key.task.to_string()).collect()
}

#[test]
fn a_finished_task_expires_by_time_that_has_really_passed_unless_another_needs_it() {
    let mut story = Story::new();
    configure(&mut story, Some(2 * HOUR_MS), None);
    story.submit("t1", spec()).unwrap();
    let work = story.write("t1").git_ref(&key("t1"));
    story.submit("t2", spec()).unwrap();
    story.submit("t3", TaskSpec { after: vec![id("t2")], ..spec() }).unwrap();
    for task in ["t1", "t2"] {
        story.request(ClientCommand::Cancel { task: key(task) }).unwrap();
    }

    assert_eq!(jump(&mut story), ["t1", "t2", "t3"]);
    assert!(!story.state.is_released(&work));
    assert_eq!(jump(&mut story), ["t2", "t3"]);
    assert!(story.state.is_released(&work) && story.state.journal().after(0).next().is_none());
    story.request(ClientCommand::Cancel { task: key("t3") }).unwrap();
    assert_eq!(jump(&mut story), ["t3"]);
}

#[test]
fn an_event_that_a_webhook_is_owed_does_not_expire() {
    let mut story = Story::new();
    configure(&mut story, Some(HOUR_MS), None);
    story.request(set_webhook(WebhookFormat::Json)).unwrap();
    let kept = |story: &mut Story| {
        jump(story);
        story.state.journal().after(0).count()
    };

    assert_eq!(kept(&mut story), 1);
    story.run(Command::NoteDelivery { webhook: id("hook"), up_to: u64::MAX }).unwrap();
    assert_eq!(kept(&mut story), 0);
}

#[test]
fn a_full_quota_refuses_new_tasks_and_lets_running_ones_finish() {
    let (mut story, attempt_id) = Story::at_qa();
    let used = story.state.task_bytes();
    configure(&mut story, None, Some(used));

    assert_eq!(story.submit("t2", spec()), Err(Rejection::OverQuota(used)));
    story.submit("t1", spec()).unwrap();
    story.judge("t1", attempt_id, "qa", Decision::Approved).unwrap();
    story.gate("t1", "secops", Decision::Approved);

    assert_eq!(story.status("t1"), "awaiting_user");
}

#[test]
fn the_quota_counts_about_what_a_task_takes_unpacked() {
    let mut story = Story::new();
    story.finish("t1");

    let stored = rmp_serde::to_vec_named(&story.task("t1")).unwrap().len() as f64;

    assert!(
        (0.8..1.25).contains(&(story.state.task_bytes() as f64 / stored)),
        "{stored}, {}",
        story.state.task_bytes()
    );
}

#[test]
fn an_import_leaves_out_what_has_landed_and_expired_unless_it_asks_for_something_else() {
    let mut story = Story::new();
    configure(&mut story, Some(HOUR_MS), None);
    for task in ["same", "reworded", "cancelled"] {
        story.finish(task);
    }
    story.submit("edited", spec()).unwrap();
    let mended = TaskEdit { prompt: Some("Mended.".into()), ..TaskEdit::default() };
    story.edit("edited", mended).unwrap();
    story.write("edited");
    story.approve("edited");
    for task in ["same", "reworded", "edited"] {
        story.merge(task).unwrap();
        story.end_merge(task, landed);
    }
    story.request(ClientCommand::Cancel { task: key("cancelled") }).unwrap();
    assert!(jump(&mut story).is_empty());
    story.reopen();

    let tasks = [
        ("same", spec()),
        ("edited", spec()),
        ("reworded", TaskSpec { prompt: "Twice.".into(), ..spec() }),
        ("cancelled", spec()),
        ("next", TaskSpec { after: vec![id("same")], ..spec() }),
    ];
    let tasks = tasks.map(|(task, spec)| (id(task), spec.into())).into();
    let added =
        story.request(ClientCommand::Import { project: id("shop"), tasks, mode: ImportMode::Add });

    assert_eq!(added, Ok(Reply::Count(3)));
    assert!(story.state.task(&key("same")).is_err() && story.task("next").step().is_some());
}

#[test]
fn an_expired_task_lets_go_of_the_refs_of_its_work_and_its_draft() {
    let (mut story, attempt_id) = Story::at_qa();
    configure(&mut story, Some(HOUR_MS), None);
    story.add_drafting_worker("w1");
    story.judge("t1", attempt_id, "qa", Decision::ChangesRequested).unwrap();
    let attempt_id = story.assign("t1");
    story.save("t1", attempt_id, 1, pushed(attempt_id, 70)).unwrap();
    story.request(ClientCommand::Cancel { task: key("t1") }).unwrap();
    let before = story.project().releases();

    assert!(jump(&mut story).is_empty());
    // The third is the ref at which the cancelled run may have left finished work.
    assert_eq!(story.project().releases(), before + 3);
}

#[test]
fn a_task_that_takes_the_id_of_an_expired_one_is_below_no_older_task() {
    let mut story = Story::with_queue(|config| config.stack = true);
    configure(&mut story, Some(HOUR_MS), None);
    story.finish("a");
    story.request(ClientCommand::MarkDone { task: key("a") }).unwrap();
    assert!(jump(&mut story).is_empty());
    story.finish_after("x", &["a"]);
    story.finish_after("a", &["x"]);

    let tasks = [id("a"), id("x")].into();
    story
        .request(ClientCommand::MergeNamed { project: id("shop"), tasks, seen: [].into() })
        .unwrap();

    assert_eq!(story.statuses(), ["merging", "merging"]);
}
