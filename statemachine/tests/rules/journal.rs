//! The journal of events, and restoring from a backup.

use gateraft_statemachine::*;

use crate::story::*;

/// The kind and the actor of each event after the cursor.
fn event_lines(story: &Story, after: ClusterEventId) -> Vec<String> {
    let words = |event: &ClusterEvent| {
        format!("{} {}", event.what.kind().1, event.by.as_ref().map_or("-", Actor::as_str))
    };
    story.state.journal().after(after.number).map(words).collect()
}

#[test]
fn events_name_who_acted() {
    let mut story = Story::new();
    let start = story.state.journal().end();

    story.submit("t1", spec()).unwrap();
    story.write("t1");
    story.request(ClientCommand::Cancel { task: key("t1") }).unwrap();

    assert_eq!(
        event_lines(&story, start),
        ["submitted ada", "claimed -", "assigned -", "revised w1", "cancelled ada"]
    );
    assert_eq!(story.task("t1").events[3].by, Some(id("w1")));
}

#[test]
fn a_full_history_drops_its_oldest_events_and_an_earlier_copy_of_the_state_keeps_its_own() {
    let (mut story, mut attempt_id) = Story::at_qa();
    for _ in 1..limits::RESCUES_PER_STEP {
        story.run(silent(attempt_id)).unwrap();
        attempt_id = story.assign("t1");
    }
    let (earlier, first) = (story.state.clone(), story.task("t1").last_event_number());
    let kept = limits::EVENTS_PER_TASK as u64;
    let cause = SuspensionCause::Permission("execute(make)".into());
    let ask = |number| Command::Suspend {
        task: key("t1"),
        attempt_id,
        number,
        check: None,
        cause: cause.clone(),
    };

    story.run_all((1..=kept as u32).map(ask).collect());
    // The last rescue records two events at once, since it also blocks the task.
    story.run(silent(attempt_id)).unwrap();

    assert!(numbers(&story.task("t1")).eq(first + 3..=first + kept + 2));
    assert!(numbers(&earlier.task(&key("t1")).unwrap()).eq(1..=first));
}

fn numbers(task: &Task) -> impl Iterator<Item = u64> {
    task.events.iter().map(|event| event.number)
}

#[test]
fn a_full_journal_drops_its_oldest_and_counts_what_a_webhook_has_missed() {
    let mut story = Story::new();
    story.request(set_webhook(WebhookFormat::Json)).unwrap();
    let cursor = story.state.journal().end();
    let backup = |n| Command::Client {
        id: id(&format!("o{n}")),
        by: None,
        request: ClientCommand::OperatorAction(OperatorAction::Backup),
    };
    let mut fill = |numbers: std::ops::Range<usize>| {
        story.run_all(numbers.map(backup).collect());
        (story.state.journal().reaches(cursor), story.state.webhooks().next().unwrap().1.missed)
    };

    assert_eq!(fill(0..limits::CLUSTER_EVENTS), (true, 1));
    assert_eq!(fill(limits::CLUSTER_EVENTS..limits::CLUSTER_EVENTS + 2), (false, 3));
}

#[test]
fn a_restore_revives_no_attempt_and_no_later_cursor_and_starts_nothing() {
    let (mut story, old) = Story::at_qa();
    let (mut backup, before) = (story.state.clone(), story.state.journal().end());
    story.request(ClientCommand::OperatorAction(OperatorAction::Backup)).unwrap();
    let after = story.state.journal().end();

    backup.restore(Incarnation(1), Timestamp(5));
    story.state = backup;

    assert_eq!([before, after].map(|cursor| story.state.journal().reaches(cursor)), [true, false]);
    assert!(matches!(
        story.judge("t1", old, "qa", Decision::Approved),
        Err(Rejection::StaleAttempt { .. })
    ));
    story.register(worker("w1", 2), None).unwrap();
    assert!(story.try_assign("t1").is_err() && story.waiting("t1").contains("cluster resume"));
    story.request(ClientCommand::SetClusterPaused { paused: false }).unwrap();
    let new = story.assign("t1");
    assert!(new > old && new.cluster != old.cluster);
}

#[test]
fn after_a_restore_a_task_that_was_merged_since_can_be_closed_in_any_step() {
    let (mut story, _) = Story::at_qa();
    story.submit("t2", TaskSpec { after: vec![id("t1")], ..spec() }).unwrap();
    assert!(story.request(ClientCommand::MarkDone { task: key("t1") }).is_err());

    story.state.restore(Incarnation(1), Timestamp(5));
    story.request(ClientCommand::MarkDone { task: key("t1") }).unwrap();

    assert!(story.status("t1") == "done" && story.task("t2").step().is_some());
}
