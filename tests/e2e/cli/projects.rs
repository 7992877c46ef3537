//! Seeing projects, removing one, and leaving its name out.

use std::fs;

use serde_json::json;

use crate::harness::*;

#[test]
fn the_report_adds_up_first_tries_costs_times_and_failing_checks() {
    let cluster = Cluster::small();
    let agent = r#"echo x >> $GATERAFT_TASK; echo '{"cost_usd": 0.5}' > "$GATERAFT_REPORT""#;
    cluster.apply_shop(agent, "test ! -e twice || test $(wc -l < twice) = 2", "true");
    ["once", "twice", "dropped"].iter().for_each(|id| cluster.submit(id, &[]));
    cluster.run(&["task", "wait", "shop", "--timeout", "90s"]).ok();
    cluster.run(&["task", "cancel", "shop", "dropped"]).ok();
    cluster.merge("once", "done");

    let report = cluster.json(&["project", "report"]);

    assert_eq!([&report["tasks"], &report["done"], &report["cancelled"]], [3, 1, 1]);
    let gate = |name, passed, sent_back| json!({"gate": name, "tasks": 3, "passed_first_try": passed, "sent_back": sent_back});
    assert_eq!(report["gates"], json!([gate("qa", 2, 1), gate("secops", 3, 0)]));
    let cost = ["total", "writing", "correcting", "median"]
        .map(|it| &report["cost"][format!("{it}_micros")]);
    assert_eq!(cost, [2_000_000, 1_500_000, 500_000, 500_000]);
    assert_eq!(report["cost"]["costliest"][0]["id"], "twice");
    let worst = &report["checks"][0];
    assert_eq!(
        json!([worst["check"], worst["failures"], worst["runs"]]),
        json!(["qa-check", 1, 4])
    );
    let stages = items(&report["time"]);
    let stages = Vec::from_iter(stages.map(|it| it["gate"].as_str().unwrap_or(text(&it["stage"]))));
    assert!(stages.ends_with(&["agent", "qa", "secops", "merge", "person"]), "{stages:?}");
    let days = report["by_day"].as_array().unwrap();
    let sum = |key: &str| days.iter().map(|day| day[key].as_u64().unwrap()).sum::<u64>();
    assert_eq!([sum("landed"), sum("spent_micros")], [1, 2_000_000]);
    let shown = cluster.run(&["project", "report", "shop"]).ok();
    assert!(
        shown.contains("2 of 3") && shown.contains(" 67% ") && shown.contains("$2.00"),
        "{shown}"
    );
    cluster.run(&["project", "report", "--days", "0"]).refused_with("days");
}

#[test]
fn a_removed_project_takes_its_tasks_and_its_refs_with_it_and_leaves_its_branches() {
    let cluster = Cluster::small();
    cluster.apply_shop("touch $GATERAFT_TASK", "true", "true");
    cluster.submit("t1", &[]);
    cluster.settles_at("t1", "awaiting_user");
    assert_eq!(cluster.json(&["project", "list"])[0]["tasks"], json!({"awaiting_user": 1}));
    let refs = || cluster.repo.git(&["for-each-ref", "refs/gateraft"]);
    assert_ne!(refs(), "");

    cluster.run(&["project", "remove", "shop"]).refused_with("--force");
    cluster.run(&["project", "remove", "shop", "--force"]).ok();

    assert_eq!(cluster.json(&["project", "list"]), json!([]));
    until("its refs to go", || refs().is_empty());
    assert_eq!(cluster.files_changed("t1"), "t1");
}

#[test]
fn a_word_that_could_be_a_project_or_a_task_is_never_guessed_at() {
    let cluster = Cluster::start(1);
    let config =
        "agent.run = 'true'\n[[gate]]\nname = 'qa'\ncheck = [{ name = 'qa', run = 'true' }]";
    git(&cluster.path(""), &["init", "--bare", "admin.git"]);
    cluster.apply("admin", &format!("repo = 'admin.git'\n{config}"));
    cluster.apply("shop", config);
    cluster.submit_to("admin", "t1");
    cluster.submit("t1", &["--prompt", "Ours."]);
    let waited_for =
        |words: &[&str]| cluster.run(&[&["task", "wait", "--timeout", "0s"], words].concat());

    assert_eq!(cluster.json(&["task", "show", "t1"])["prompt"], "Ours.");
    assert!(waited_for(&["t1"]).stdout.contains("Task shop/t1"));
    assert!(waited_for(&["admin", "t1"]).stdout.contains("Task admin/t1"));
    cluster.submit("admin", &[]);
    cluster.run(&["task", "merge", "admin", "t1"]).refused_with("both a project and a task");
    assert!(waited_for(&["shop", "admin"]).stdout.contains("Task shop/admin"));

    fs::remove_file(cluster.path("gateraft.toml")).unwrap();
    cluster.run(&["task", "list"]).refused_with("gateraft project list");
}
