use gateraft_statemachine::*;

use crate::story::*;

fn deeds(story: &Story, after: NoticeId) -> Vec<String> {
    let words = |notice: &Notice| {
        format!("{} {}", notice.what.kind().1, notice.by.as_ref().map_or("-", Actor::as_str))
    };
    story.state.journal().after(after.number).map(words).collect()
}

#[test]
fn events_name_who_acted() {
    let mut story = Story::new();
    let start = story.state.journal().end();

    story.submit("t1", spec()).unwrap();
    story.write("t1");
    story.request(Request::Cancel { task: key("t1") }).unwrap();

    assert_eq!(
        deeds(&story, start),
        ["submitted ada", "claimed -", "assigned -", "revised w1", "cancelled ada"]
    );
    assert_eq!(story.task("t1").events[3].by, Some(id("w1")));
}

#[test]
fn a_full_journal_drops_its_oldest_and_counts_what_a_webhook_has_missed() {
    let mut story = Story::new();
    story.request(set_webhook(WebhookFormat::Json)).unwrap();
    let cursor = story.state.journal().end();
    let order = |n| Command::Client {
        id: id(&format!("o{n}")),
        by: None,
        request: Request::Order(Order::Backup),
    };
    let mut fill = |numbers: std::ops::Range<usize>| {
        story.state.apply(
            TERM,
            Entry { version: 1, at: Timestamp(0), commands: numbers.map(order).collect() },
        );
        (story.state.journal().reaches(cursor), story.state.webhooks().next().unwrap().1.missed)
    };

    assert_eq!(fill(0..limits::NOTICES), (true, 1));
    assert_eq!(fill(limits::NOTICES..limits::NOTICES + 2), (false, 3));
}

#[test]
fn a_restore_revives_no_attempt_and_no_later_cursor_and_starts_nothing() {
    let (mut story, old) = Story::at_qa();
    let (mut backup, before) = (story.state.clone(), story.state.journal().end());
    story.request(Request::Order(Order::Backup)).unwrap();
    let after = story.state.journal().end();

    backup.restore(Incarnation(1), Timestamp(5));
    story.state = backup;

    assert_eq!([before, after].map(|cursor| story.state.journal().reaches(cursor)), [true, false]);
    assert!(matches!(
        story.judge("t1", old, "qa", Decision::Approved),
        Err(Rejection::StaleToken { .. })
    ));
    story.register(worker("w1", 2), None).unwrap();
    assert!(story.try_assign("t1").is_err() && story.waiting("t1").contains("cluster resume"));
    story.request(Request::SetClusterPaused { paused: false }).unwrap();
    let new = story.assign("t1");
    assert!(new > old && new.cluster != old.cluster);
}

#[test]
fn after_a_restore_a_task_that_was_merged_since_can_be_closed_in_any_step() {
    let (mut story, _) = Story::at_qa();
    story.submit("t2", TaskSpec { after: vec![id("t1")], ..spec() }).unwrap();
    assert!(story.request(Request::MarkDone { task: key("t1") }).is_err());

    story.state.restore(Incarnation(1), Timestamp(5));
    story.request(Request::MarkDone { task: key("t1") }).unwrap();

    assert!(story.status("t1") == "done" && story.task("t2").step().is_some());
}
