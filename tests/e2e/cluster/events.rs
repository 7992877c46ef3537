//! `gateraft watch` and webhooks.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::Value;

use crate::harness::*;

fn watched(cluster: &Cluster, name: &str) -> Vec<Value> {
    cluster.processes[name]
        .log()
        .lines()
        .map_while(|line| serde_json::from_str(line).ok())
        .collect()
}

fn kinds_of(events: &[Value], task: &str) -> Vec<String> {
    events.iter().filter(|e| e["data"]["task"] == task).map(|e| text(&e["type"]).into()).collect()
}

fn history(task: &Value) -> Vec<String> {
    items(&task["events"]).map(|e| format!("task.{}", text(&e["kind"]))).collect()
}

#[test]
fn a_watch_misses_and_repeats_nothing_across_a_leader_and_says_when_its_cursor_has_expired() {
    let mut cluster = Cluster::start(3);
    cluster.start_worker("w1", 1);
    cluster.apply_shop("touch a", "note qa; hold qa", "true");
    cluster.spawn("all", &["watch", "shop", "--json", "--cursor", "oldest"]);
    cluster.submit("t1", &[]);
    cluster.await_notes(1);
    until("the watch to start", || !watched(&cluster, "all").is_empty());

    cluster.kill_leader();
    cluster.release("qa");
    let expected = history(&cluster.settles_at("t1", "awaiting_user"));

    until("the watch to catch up", || kinds_of(&watched(&cluster, "all"), "t1") == expected);
    let all = watched(&cluster, "all");
    let cursor = text(&all[4]["data"]["id"]);
    cluster.spawn("rest", &["watch", "shop", "--json", "--cursor", cursor]);
    until("the rest", || watched(&cluster, "rest") == all[5..]);
    cluster.run(&["cluster", "set", "--retention", "1s"]).ok();
    until("the cursor to expire", || {
        cluster.spawn("late", &["watch", "--cursor", cursor]);
        let said = eventually("an answer", || {
            Some(cluster.processes["late"].log()).filter(|log| !log.is_empty())
        });
        cluster.kill("late");
        std::fs::remove_file(cluster.path("late.log")).unwrap();
        said.contains("has expired")
    });
}

#[test]
fn a_dead_receiver_holds_up_no_gate_and_gets_everything_in_order_from_the_next_leader() {
    let (mut cluster, receiver) = (Cluster::start(3), Receiver::start());
    cluster.start_worker("w1", 2);
    cluster.apply_shop("touch a", "true", "true");
    receiver.is_down.store(true, SeqCst);
    cluster.run(&["webhook", "set", "tracker", &receiver.url]).ok();

    ["t1", "t2"].iter().for_each(|id| cluster.submit(id, &[]));
    let tasks = ["t1", "t2"].map(|id| cluster.settles_at(id, "awaiting_user"));
    let listed = || cluster.json(&["webhook", "list"])[0].clone();
    until("the failure to show", || {
        listed()["problem"].as_str().is_some_and(|cause| cause.contains("503"))
    });
    assert!(
        listed()["pending"].as_u64() > Some(16) && !listed().to_string().contains("secret-path")
    );
    cluster.kill_leader();
    receiver.is_down.store(false, SeqCst);

    until("every event to arrive", || cluster.json(&["webhook", "list"])[0]["pending"] == 0);
    let (mut events, mut ids) = (receiver.bodies(), BTreeSet::new());
    events.retain(|event| ids.insert(text(&event["data"]["id"]).to_owned()));
    for task in &tasks {
        assert_eq!(kinds_of(&events, text(&task["id"])), history(task));
    }
    assert!(
        receiver
            .requests()
            .iter()
            .zip(receiver.bodies())
            .all(|(r, body)| r["headers"]["webhook-id"] == body["data"]["id"])
    );
}

#[test]
fn slack_hears_only_what_needs_a_person_and_a_title_mentions_nobody() {
    let (cluster, slack) = (Cluster::small(), Receiver::start());
    cluster.apply_shop("touch a; test $GATERAFT_TASK = good", "true", "true");
    cluster.run(&["webhook", "set", "team", &slack.url, "--format", "slack"]).ok();

    for (id, status) in [("good", "awaiting_user"), ("bad", "blocked")] {
        cluster.run(&["task", "submit", "shop", "--id", id, "--title", "```<!channel> & co"]).ok();
        cluster.settles_at(id, status);
    }

    until("both messages", || cluster.json(&["webhook", "list"])[0]["pending"] == 0);
    let mut messages: Vec<String> =
        slack.bodies().iter().map(|body| text(&body["text"]).into()).collect();
    messages.sort();
    let [bad, good] = &messages[..] else { panic!("{messages:?}") };
    assert!(
        bad.starts_with("*shop/bad* is blocked")
            && good.contains("`gateraft task merge shop good`")
    );
    assert!(good.contains("```'''&lt;!channel&gt; &amp; co\n"), "{good}");
}
