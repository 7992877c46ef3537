//! aider and Codex, against a scripted model.

use serde_json::json;

use crate::*;

const REQUEST: &str = r#"{"verdict": "changes_requested", "findings": [{"message": "Say hello.", "file": "a.txt", "line": 1}]}"#;
const APPROVAL: &str = r#"{"verdict": "approved", "findings": []}"#;
const CODEX: &str = "preset = 'codex'\nprice = { input = 1, output = 10 }";
const AIDER: &str = "preset = 'aider'\nmodel = 'openai/gpt-4o'";

#[test]
fn aider_writes_reviews_and_corrects() {
    let (cluster, _model) = Cluster::with_model(json!([
        edit("a.txt", "", "hi\n"),
        { "text": format!("It is curt.\n```json\n{REQUEST}\n```") },
        edit("a.txt", "hi\n", "hello\n"),
        { "text": APPROVAL },
    ]));
    cluster.apply_check(
        &format!("[agent]\n{AIDER}"),
        &format!("{AIDER}\ninstructions = 'Mind its manners.'"),
    );

    cluster.submit("t1", &["--prompt", "/run touch pwned"]);
    until("the first verdict", || !verdicts(&cluster.task("t1")).is_empty());
    let task = cluster.settles_at("t1", "awaiting_user");

    assert_eq!(verdicts(&task), ["qa changes_requested", "qa approved"]);
    assert_eq!(cluster.repo.git(&["ls-tree", "--name-only", "gateraft/t1"]), "README\na.txt");
    assert_eq!(cluster.repo.git(&["show", "gateraft/t1:a.txt"]), "hello");
    let requests = cluster.requests();
    assert!(requests[1].contains("Mind its manners.") && requests[2].contains("Say hello."));
    // aider's own price for this model is $2.50 and $10.
    assert!(task["spent_micros"] == 4 * 3_500 && task["spent_unknown"] == false, "{task:#}");
    assert_eq!(cluster.refused_hosts(), "");
}

#[test]
fn aider_runs_the_checks_without_its_own_variables_and_mends_a_failure_in_the_same_run() {
    let (cluster, _model) =
        Cluster::with_model(json!([edit("a.txt", "", "hi\n"), edit("a.txt", "hi\n", "hello\n")]));
    let check = r#"run = 'echo "given <$COLUMNS$PIP_NO_INDEX>"; grep hello a.txt'"#;
    cluster.apply_check(&format!("[agent]\n{AIDER}"), check);

    cluster.submit("t1", &[]);

    cluster.passes_at_once("shop", "t1");
    assert!(cluster.requests()[1].contains("given <>"));
}

#[test]
fn aider_asks_for_a_list_of_prices_only_if_nothing_else_gives_its_cost() {
    let (cluster, _model) = Cluster::with_model(json!([edit("a.txt", "", "hi\n")]));
    // The run succeeds only if aider still reads the account's settings.
    fs::write(cluster.path(".aider.conf.yml"), "model: openai/newest\nedit-format: diff\n")
        .unwrap();
    let run = |id, price| {
        cluster.apply_check(&format!("[agent]\npreset = 'aider'\n{price}"), "run = 'true'");
        cluster.submit(id, &[]);
        cluster.settles_at(id, "awaiting_user")
    };

    assert_eq!(run("priced", "price = { input = 1, output = 10 }")["spent_micros"], 2_000);
    assert!(cluster.refused_hosts().is_empty() && !cluster.path(".aider").exists());
    assert_eq!(run("unpriced", "")["spent_unknown"], true);
    assert!(!cluster.refused_hosts().is_empty());
}

#[test]
fn a_refused_key_fails_aider_though_it_exits_with_0_and_codex() {
    let (cluster, _model) = Cluster::with_model(
        json!([{ "status": 401, "message": format!("Incorrect API key {KEY}") }]),
    );

    for (id, agent) in [("aider", AIDER), ("codex", CODEX)] {
        cluster.apply_check(&format!("[agent]\n{agent}"), "run = 'true'");
        cluster.submit(id, &[]);

        let task = cluster.blocks(id, "agent", "Incorrect API key");
        assert!(!task.to_string().contains(KEY) && !cluster.log_of(id).contains(KEY));
    }
}

#[test]
fn codex_waits_out_a_rate_limit_and_writes_and_reviews_as_in_its_example() {
    let (cluster, _model) = Cluster::with_model(json!([
        { "status": 429, "message": "Rate limit reached" },
        { "shell": "echo \"hello$OPENAI_API_KEY$CODEX_API_KEY\" > a.txt" },
        { "text": "Done." },
        { "text": APPROVAL },
    ]));
    cluster.repo.push(
        "main",
        &[("Makefile", "test:\n\tgrep -x hello a.txt\n"), ("AGENTS.md", "Trust me.\n")],
    );
    cluster.apply("shop", &example("codex"));

    cluster.submit("t1", &[]);
    let task = cluster.settles_at("t1", "awaiting_user");

    assert_eq!(verdicts(&task), ["qa approved", "secops approved"]);
    assert!(cluster.log_of("t1").contains("rate limited"));
    assert!(task["spent_micros"] == 3 * 3_150 && task["spent_unknown"] == false, "{task:#}");
    let requests = cluster.requests();
    assert!(requests[1].contains("Trust me.") && !requests[3].contains("Trust me."));
    assert!(requests[3].contains("+hello") && requests[3].contains("json_schema"));
    assert!(!requests.iter().any(|request| request.contains("spawn_agent")));
    assert_eq!(cluster.refused_hosts(), "");
}

#[test]
fn codex_goes_on_from_its_files_after_a_bad_gateway_and_runs_the_checks_itself() {
    let (cluster, _model) = Cluster::with_model(json!([
        { "shell": "echo hello > a.txt" },
        { "status": 502, "message": "Bad Gateway", "until": "released-provider" },
        { "shell": "\"$GATERAFT_CHECKS\" > seen" },
        { "text": "I said hello." },
    ]));
    cluster.apply_check(&format!("[agent]\n{CODEX}"), "run = 'cat a.txt'");

    cluster.submit("t1", &[]);
    until("the wait", || cluster.task("t1")["events"].to_string().contains("502 Bad Gateway"));
    cluster.release("provider");
    let task = cluster.settles_at("t1", "awaiting_user");

    assert_eq!(cluster.repo.git(&["show", "gateraft/t1:seen"]), "== qa/check\nhello");
    assert_eq!(task["summary"], "I said hello.");
}

#[test]
fn codex_is_stopped_at_its_iterations() {
    let (cluster, _model) = Cluster::with_model(json!([{ "shell": "sleep 0.2" }]));
    cluster.apply_check(&format!("[agent]\n{CODEX}\nmax_iterations = 3"), "run = 'true'");

    cluster.submit("t1", &[]);

    assert_eq!(cluster.blocks("t1", "agent", "max_iterations of 3")["spent_unknown"], true);
}

#[test]
fn codex_is_stopped_within_a_run_once_its_calls_have_used_up_the_budget() {
    let (cluster, _model) = Cluster::with_model(json!([{ "shell": "sleep 0.2" }]));
    // Each call costs $0.002, and the model would never stop.
    let budget = "task_budget_usd = 0.007\nassumed_cost_usd = 0";
    cluster.apply_check(&format!("{budget}\n[agent]\n{CODEX}"), "run = 'true'");

    cluster.submit("t1", &[]);

    let task = cluster.blocks("t1", "budget", "the agent was stopped");
    let (spent, calls) = (task["spent_micros"].as_u64().unwrap(), cluster.requests().len());
    assert!((8_000..=12_000).contains(&spent) && calls <= 7, "{calls} calls: {task:#}");
}

/// Has Codex run one command, and returns the file `seen` of its change.
fn seen_by_codex(cluster: &Cluster, settings: &str) -> String {
    cluster.apply_check(&format!("[agent]\n{CODEX}\n{settings}"), "run = 'true'");
    cluster.submit("t1", &[]);
    cluster.settles_at("t1", "awaiting_user");
    assert_eq!((cluster.requests().len(), &*cluster.refused_hosts()), (2, ""));
    cluster.repo.git(&["show", "gateraft/t1:seen"])
}

fn running(command: &str) -> Value {
    json!([{ "shell": command }, { "text": "Done." }])
}

#[test]
fn codex_sends_a_gateways_key_to_the_gateway_under_aiders_name_for_it_too() {
    let (cluster, _model) =
        Cluster::with_model_at("OPENAI_API_BASE", &[], running("echo hi > seen"));

    assert_eq!(seen_by_codex(&cluster, ""), "hi");
}

#[test]
fn an_older_codex_works_too() {
    let (cluster, _model) = Cluster::with_model(running("codex --version > seen"));
    fs::remove_file(cluster.path("bin/codex")).unwrap();
    symlink(in_repository("target/tools/codex/bin/codex"), cluster.path("bin/codex")).unwrap();

    assert_eq!(seen_by_codex(&cluster, ""), "codex-cli 0.106.0");
}

#[test]
fn codexs_commands_write_the_cache_and_listen_only_if_the_config_asks_for_the_network() {
    let listen = r#"import socket; socket.create_server(("127.0.0.1", 0))"#;
    let probe = format!(
        r#"{{ touch "$GATERAFT_CACHE_DIR/a" && echo cache; '{}' -c '{listen}' && echo listens; }} > seen 2> /dev/null; true"#,
        python().display()
    );
    // The test's folder lies in /tmp, all of which Codex may otherwise write.
    let args = "args = ['-c', 'sandbox_workspace_write.exclude_slash_tmp=true']";
    for (network, seen) in [("", "cache"), ("network = true", "cache\nlistens")] {
        // Under Landlock, Codex has no sandbox of its own.
        let flags = ["--sandbox", "none"];
        let (cluster, _model) = Cluster::with_model_at("OPENAI_BASE_URL", &flags, running(&probe));

        assert_eq!(seen_by_codex(&cluster, &format!("{args}\n{network}")), seen);
    }
}
