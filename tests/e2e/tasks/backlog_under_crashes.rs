//! A whole backlog, from its import to the base branch, through crashes.

use std::fs;

use crate::harness::*;

/// Each task, and those that it comes after.
const GRAPH: [(&str, &[&str]); 12] = [
    ("release", &["docs", "search", "refunds"]),
    ("docs", &["checkout"]),
    ("refunds", &["payments"]),
    ("checkout", &["cart", "payments", "login"]),
    ("search", &["catalogue"]),
    ("payments", &["money"]),
    ("cart", &["money", "catalogue"]),
    ("login", &["users"]),
    ("money", &[]),
    ("catalogue", &[]),
    ("users", &[]),
    ("logging", &[]),
];

/// The base's tests. A part must list the parts that it needs, and say that it is finished.
const BASE_TESTS: &str = r#"for part in parts/*; do
    grep -qx finished "$part" || { echo "$part is a draft"; exit 1; }
    for needed in $(sed -n 's/^needs //p' "$part"); do test -f "parts/$needed" || exit 1; done
done"#;

/// An agent that gives up if its base lacks a dependency. Its first draft of `cart` fails the
/// tests.
const AGENT: &str = r#"set -e; note "$GATERAFT_TASK $GATERAFT_WORKER"; hold first-four
    part=parts/$GATERAFT_TASK
    if [ -e "$part" ]; then echo finished >> "$part"; exit; fi
    grep '^needs' "$GATERAFT_PROMPT_FILE" > "$part"
    for needed in $(sed -n 's/^needs //p' "$part"); do test -f "parts/$needed"; done
    [ "$GATERAFT_TASK" = cart ] || echo finished >> "$part""#;

fn backlog() -> String {
    let task = |(id, after): &(&str, &[&str])| {
        let needs = after.join(" ");
        format!(
            "[[task]]\nid = '{id}'\ntitle = 'Add {id}'\nprompt = 'needs {needs}'\nafter = {after:?}\n"
        )
    };
    format!("project = 'shop'\n{}", GRAPH.iter().map(task).collect::<String>())
}

#[test]
fn twelve_tasks_reach_the_base_through_four_agents_while_a_worker_and_the_leader_are_killed() {
    let mut cluster = Cluster::with_lease(3, LEASE);
    fs::create_dir(cluster.repo.checkout.join("parts")).unwrap();
    cluster.repo.push("main", &[("test.sh", BASE_TESTS), ("parts/core", "finished\n")]);
    let gates = "gate = [{ name = 'qa', check = [{ name = 'tests', run = 'sh test.sh' }] },\
        { name = 'secops', check = [{ name = 'secrets', builtin = 'secrets' }] }]";
    cluster.apply(
        "shop",
        &format!("merge.batch = 1\nagent.parallel = 4\nagent.run = '''{AGENT}'''\n{gates}"),
    );
    cluster.start_worker("w1", 2);
    cluster.start_worker("w2", 2);
    fs::write(cluster.path("backlog.toml"), backlog().replace("\"users\"]", "\"usrs\"]")).unwrap();
    cluster.run(&["task", "import", "backlog.toml"]).refused_with("has no task \"usrs\"");
    fs::write(cluster.path("backlog.toml"), backlog()).unwrap();
    assert_eq!(cluster.json(&["task", "import", "backlog.toml"])["added"], 12);

    // All four agents are at work, so two of them are on the worker that dies.
    cluster.await_notes(4);
    cluster.kill("w1");
    cluster.release("first-four");
    let mut dead_leader = None;
    for done in 1..=12 {
        until("another task to be done", || {
            let tasks = cluster.json(&["task", "list", "shop"]);
            let with = |status| items(&tasks).filter(move |t| t["status"] == status);
            assert_eq!(with("blocked").count(), 0, "{tasks:#}");
            for task in with("awaiting_user") {
                cluster.run(&["task", "merge", "shop", task["id"].as_str().unwrap()]).ok();
            }
            with("done").count() >= done
        });
        match done {
            4 => cluster.start_worker("w1", 2),
            5 => dead_leader = Some(cluster.kill_leader()),
            9 => cluster.start_replica(&dead_leader.take().unwrap()),
            _ => {}
        }
    }

    git(&cluster.repo.checkout, &["fetch", cluster.repo.remote.to_str().unwrap(), "main"]);
    let landed = git(&cluster.repo.checkout, &["rev-list", "HEAD..FETCH_HEAD"]);
    assert_eq!(landed.lines().count(), 12);
    for commit in landed.lines() {
        git(&cluster.repo.checkout, &["checkout", "--detach", commit]);
        Output::of(
            std::process::Command::new("sh").arg("test.sh").current_dir(&cluster.repo.checkout),
        )
        .ok();
    }
    let tasks = GRAPH.map(|(id, _)| cluster.task(id));
    for task in &tasks {
        let mut last_two = items(&task["verdicts"]).rev().take(2);
        let passed_alone =
            last_two.all(|v| v["verdict"] == "approved" && v["commit"] == task["merged_as"]);
        let mut events = items(&task["events"]).map(|it| it.to_string());
        let commit = &text(&task["merged_as"])[..7];
        assert!(
            passed_alone || events.any(|it| it.contains(commit) && it.contains("passed secops"))
        );
        assert!(landed.contains(task["merged_as"].as_str().unwrap()));
    }
    let history = serde_json::to_string(&tasks).unwrap();
    for event in [
        "dev-main-4 took the task",
        "rescued from w1",
        "parts/cart is a draft",
        "every gate has passed",
    ] {
        assert!(history.contains(event), "{event}");
    }
    until("the sweep", || cluster.repo.git(&["for-each-ref", "refs/gateraft"]).is_empty());
}
