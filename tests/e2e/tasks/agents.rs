//! Dev agents: their rows, their crashes, and the workers that run them.

use rustix::process::Signal;
use serde_json::json;

use crate::harness::*;

const GATE: &str = "gate = [{ name = 'qa', check = [{ name = 'x', run = 'note qa; hold qa' }] }]";

fn apply(cluster: &Cluster, more: &str, agent: &str) {
    cluster.apply("shop", &format!("{more}\nagent.run = '''{agent}'''\n{GATE}"));
}

/// The rows of `agent list`, as in `["dev-main working t1"]`.
fn rows(cluster: &Cluster) -> Vec<String> {
    let words = |row: &serde_json::Value| {
        ["id", "status", "task"].map(|key| row[key].as_str().unwrap_or("-")).join(" ")
    };
    items(&cluster.json(&["agent", "list", "shop"])).map(words).collect()
}

#[test]
fn rows_follow_their_tasks_and_the_suggestion_follows_the_graph() {
    let mut cluster = Cluster::start(1);
    apply(
        &cluster,
        "task_budget_usd = 2.5\nmax_gate_corrections = 1",
        "note agent; hold agent; touch work",
    );
    cluster.submit("a", &[]);
    cluster.submit("b", &["--after", "a"]);
    cluster.submit("c", &["--after", "b"]);
    let list = |cluster: &Cluster| cluster.run(&["agent", "list", "shop"]).ok();
    assert!(!list(&cluster).contains("parallelize"));
    cluster.submit("d", &[]);
    assert!(list(&cluster).contains("1 task of the module main is ready"));

    let events = |cluster: &Cluster| cluster.json(&["agent", "list", "shop", "--events"]);
    let before = events(&cluster);
    cluster.run(&["agent", "parallelize", "shop", "api"]).refused_with("no base agent dev-api");
    assert_eq!(events(&cluster), before);
    cluster.run(&["agent", "parallelize", "shop", "main"]).ok();
    cluster.start_worker("w1", 4);
    cluster.await_notes(2);

    cluster.kill("n1");
    cluster.start_replica("n1");
    cluster.leader();
    assert_eq!(
        cluster.json(&["agent", "list", "shop"])[1],
        json!({"id": "dev-main-2", "module": "main", "status": "working", "task": "d",
            "branch": "gateraft/d", "task_budget_micros": 2_500_000, "max_gate_corrections": 1,
            "retiring": false})
    );
    cluster.release("agent");
    cluster.await_notes(4);
    assert_eq!(rows(&cluster), ["dev-main awaiting_gate a", "dev-main-2 awaiting_gate d"]);
    cluster.run(&["agent", "retire", "shop", "dev-main-2"]).ok();
    cluster.release("qa");
    cluster.settles_at("a", "awaiting_user");
    cluster.settles_at("d", "awaiting_user");
    assert_eq!(rows(&cluster), ["dev-main idle -"]);
}

#[test]
fn an_agent_halts_after_three_blocked_tasks_and_a_note_reaches_it_after_rearm() {
    let mut cluster = Cluster::start(1);
    cluster.start_worker("w1", 1);
    cluster.release("qa");
    let agent = r#"grep -q 'say -please' "$GATERAFT_PROMPT_FILE" && exec touch work
        case $GATERAFT_TASK in a) echo 'no idea'; exit 255 ;; b) exit 1 ;; esac"#;
    apply(&cluster, "", agent);
    for (id, reason) in [("a", "status 255\nno idea"), ("b", "status 1"), ("c", "changed nothing")]
    {
        cluster.submit(id, &[]);
        let block = cluster.settles_at(id, "blocked")["blocked"].take();
        assert!(block["origin"] == "agent" && block["reason"].as_str().unwrap().ends_with(reason));
    }
    assert_eq!(rows(&cluster), ["dev-main halted -"]);

    let unblocked = cluster.run(&["task", "unblock", "shop", "a", "--note", "say -please"]);
    assert!(unblocked.stderr.contains("gateraft agent rearm shop dev-main"), "{unblocked:?}");
    let waited = cluster.run(&["task", "wait", "shop", "--all", "--timeout", "90s"]);
    assert!(waited.code == 3 && waited.stdout.contains("until you rearm one (1): a"), "{waited:?}");
    cluster.run(&["agent", "rearm", "shop", "dev-main"]).ok();

    assert_eq!(cluster.settles_at("a", "awaiting_user")["spent_unknown"], true);
}

#[test]
fn a_crashing_agent_is_replaced_twice_and_no_restart_revives_it() {
    let mut cluster = Cluster::start(1);
    cluster.start_worker("w1", 1);
    cluster.release("qa");
    apply(&cluster, "", "note run; kill -KILL $$");
    cluster.submit("t1", &[]);
    until("the agents to stop", || rows(&cluster).is_empty());
    until("the worktree to go", || cluster.path("w1/steps").read_dir().unwrap().count() == 0);

    for name in ["w1", "n1"] {
        cluster.kill(name);
    }
    cluster.start_replica("n1");
    cluster.leader();
    cluster.start_worker("w1", 1);
    apply(&cluster, "", "touch work");
    let list = cluster.run(&["agent", "list", "shop"]).ok();
    assert!(list.contains("crashed 3 times in a row (the agent was killed by signal 9)"), "{list}");
    assert!(rows(&cluster).is_empty() && cluster.task("t1")["status"] == "todo");

    cluster.run(&["agent", "rearm", "shop"]).ok();
    cluster.settles_at("t1", "awaiting_user");
    assert_eq!(cluster.notes(), ["run", "run", "run", "qa"]);
}

#[test]
fn a_stopped_workers_agent_resumes_on_another_and_a_drained_one_finishes_first() {
    let mut cluster = Cluster::start(1);
    cluster.start_worker("w1", 2);
    cluster.release("qa");
    let agent = r#"echo '{"cost_usd": 1}' > "$GATERAFT_REPORT"
        note "$GATERAFT_WORKER $GATERAFT_BUDGET_USD"; hold agent; touch work"#;
    apply(&cluster, "task_budget_usd = 3", agent);
    cluster.submit("t1", &[]);
    cluster.await_notes(1);

    cluster.processes["w1"].signal(Signal::TERM);
    assert_eq!(cluster.processes.get_mut("w1").unwrap().exit_code(), Some(0));
    assert_eq!(rows(&cluster), ["dev-main working t1"]);
    cluster.start_worker("w2", 2);
    assert_eq!(cluster.await_notes(2), ["w1 3", "w2 2"]);

    cluster.run(&["worker", "drain", "w3"]).refused_with("no worker \"w3\"");
    assert_eq!(cluster.json(&["worker", "drain", "w2"])["running"], 1);
    cluster.release("agent");
    assert_eq!(cluster.processes.get_mut("w2").unwrap().exit_code(), Some(0));
    assert_eq!(cluster.task("t1")["waiting_for"], "a worker with a free slot, for the gate qa");
    assert_eq!(items(&cluster.json(&["agent", "list", "shop", "--events"])).len(), 1);
}

#[test]
fn a_crash_and_a_result_that_cannot_be_reported_are_both_held_until_they_can() {
    let mut cluster = Cluster::start(1);
    cluster.start_worker("w1", 2);
    cluster.release("qa");
    let agent = r#"note start; hold agent; touch work
        if [ "$GATERAFT_ATTEMPT" = 1 ]; then kill -KILL $$; fi"#;
    apply(&cluster, "agent.parallel = 2", agent);
    cluster.submit("t1", &[]);
    cluster.submit("t2", &[]);
    cluster.await_notes(2);

    cluster.kill("n1");
    cluster.release("agent");
    until("both agents to end", || {
        let logs = shell(&cluster.path("w1/logs"), "cat *");
        logs.contains("killed by signal 9")
            && !cluster.repo.git(&["for-each-ref", "refs/gateraft"]).is_empty()
    });
    cluster.start_replica("n1");
    cluster.leader();

    let attempts = |id| items(&cluster.settles_at(id, "awaiting_user")["attempts"]).len();
    assert_eq!([attempts("t1"), attempts("t2")], [3, 2]);
}

#[test]
fn a_run_that_ends_as_if_it_could_not_start_is_free_only_if_it_did_not() {
    let cluster = Cluster::small();
    install(&cluster.path("bin/wrapper"), "no-such-tool");
    install(&cluster.path("bin/speaker"), "echo working; exit 127");
    for (project, agent, cost) in [
        ("missing", "run = 'MODEL=big no-such-agent --yes'", 0),
        ("missing-acp", "acp = 'no-such-agent'", 0),
        ("wrapped", "run = 'wrapper'", 1_000_000),
        ("chained", "run = 'true; no-such-tool'", 1_000_000),
        ("spoke", "acp = 'speaker'", 1_000_000),
    ] {
        // `Cluster::apply` would put the tests' own tools before the command.
        let config = format!("project = '{project}'\nrepo = 'shop.git'\nagent.{agent}\n{GATE}");
        std::fs::write(cluster.path("gateraft.toml"), config).unwrap();
        cluster.run(&["project", "apply", "gateraft.toml"]).ok();

        cluster.submit_to(project, project);

        let first = || cluster.json(&["task", "show", project, project])["attempts"][0].clone();
        until("the first crash", || first()["outcome"] == "failed");
        assert_eq!(first()["cost_micros"], cost, "{project}");
    }
}
