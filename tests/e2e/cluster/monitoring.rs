//! Probes, metrics and logs.

use serde_json::Value;

use crate::harness::*;

#[test]
fn probes_and_metrics_follow_the_quorum_and_json_logs_name_task_and_attempt() {
    let (mut cluster, http) = (Cluster::prepare(2, LEASE * 100), Port::claim());
    let code = |path| get(&http.address, path).map(|(code, _)| code);
    let shows = |line: &str| {
        get(&http.address, "/metrics")
            .unwrap()
            .1
            .lines()
            .any(|own| own == format!("gateraft_{line}"))
    };
    cluster.start_replica_with("n1", &["--http", &http.address, "--log-format", "json"]);
    until("it to be healthy", || code("/healthz") == Some(200));
    assert!(code("/readyz") == Some(503) && shows("has_leader 0"));

    cluster.start_replica("n2");
    until("it to be ready", || code("/readyz") == Some(200));
    cluster.run(&["cluster", "transfer-leader", "n1"]).ok();
    cluster.apply_shop("true", "true", "true");
    cluster.submit("t1", &["--branch", "main"]);
    let waiting = [
        r#"gate_states{step="dispatch_pending"} 1"#,
        "workers_connected 0",
        r#"replica_lag_entries{replica="n2"} 0"#,
    ];
    until("the metrics to show the wait", || waiting.iter().all(|line| shows(line)));
    cluster.spawn_worker("w1", &["--log-format", "json"], &[]);
    cluster.settles_at("t1", "awaiting_user");
    until("the metrics to show the task", || shows(r#"tasks{status="awaiting_user"} 1"#));
    let token = cluster.run(&["token", "create", "prometheus", "--role", "viewer"]).ok();
    let scrape = |token: &str| {
        get_with(&http.address, "/metrics", &format!("Authorization: Bearer {token}\r\n")).unwrap()
    };
    let (public, full) = (get(&http.address, "/metrics").unwrap().1, scrape(token.trim()).1);
    assert!(!public.contains("shop") && !public.contains("spent"), "{public}");
    assert!(full.contains(r#"tasks{project="shop",status="awaiting_user"} 1"#), "{full}");
    assert!(full.contains(r#"spent_today_micros{project="shop"} 0"#) && scrape("a-guess").0 == 401);
    cluster.kill("n2");
    until("it to be unready", || code("/readyz") == Some(503) && shows("is_leader 0"));

    for name in ["n1", "w1"] {
        let lines: Vec<Value> = cluster.processes[name]
            .log()
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect();
        assert!(
            lines
                .iter()
                .any(|line| line["span"]["task"] == "shop/t1" && line["span"]["attempt"] == 1)
        );
    }
}

#[test]
fn metrics_show_the_merge_line_and_what_its_candidate_waits_for() {
    let (mut cluster, http) = (Cluster::prepare(1, LEASE * 100), Port::claim());
    let shows = |lines: &[&str]| {
        let page = get(&http.address, "/metrics").unwrap().1;
        lines.iter().all(|line| page.contains(&format!("\ngateraft_{line}\n")))
    };
    cluster.start_replica_with("n1", &["--http", &http.address]);
    cluster.await_newest_format();
    cluster.start_worker("w1", 2);
    cluster.apply_check("", "run = '! [ -e a -a -e b ] || hold both'");
    for id in ["a", "b"] {
        cluster.approves(id, &[(id, "")]);
    }
    push_to_main(&cluster, &[("other", "")]);

    cluster.run(&["task", "merge", "shop", "--all"]).ok();

    let gating = [
        "merge_line_tasks 2",
        r#"merge_candidates{stage="gating"} 1"#,
        r#"merge_candidate_waits{waits_for="run"} 1"#,
    ];
    until("the metrics to show the candidate", || shows(&gating));
    cluster.release("both");
    until("the line to be empty", || shows(&["merge_line_tasks 0", "doubtful_pushes 0"]));
}
