//! An agent's preset, with a script in the place of Claude Code that prints its documented output.

use std::ffi::OsStr;
use std::fs;

use crate::harness::*;

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../worker/tests/fixtures");
const KEY: &str = "a-key-for-this-test";
const PRICE: &str = "price = { input = 1000, cached_input = 100, output = 1000 }";

/// A cluster whose `claude` is this script. It can call `say NAME`, which prints a sample, and
/// `turn`, which prints a call of the model.
fn with_claude(script: &str) -> Cluster {
    with_claude_and(&[], script)
}

fn with_claude_and(variables: &[(&str, &str)], script: &str) -> Cluster {
    let mut cluster = Cluster::start(1);
    let tools = format!(
        r#"say() {{ cat '{SAMPLES}'/claude-$1.jsonl; }}
        turn() {{ echo '{{"type":"assistant","message":{{"id":"'$1'","usage":{{"input_tokens":1000}}}}}}'; }}
        hold() {{ while [ -d "$TEST_FOLDER" ] && [ ! -e "$TEST_FOLDER/released-$1" ]; do sleep 0.05; done; }}"#
    );
    install(&cluster.path("bin/claude"), &format!("{tools}\n{script}"));
    let variables = variables.iter().chain(&[("ANTHROPIC_API_KEY", KEY)]);
    let variables: Vec<_> = variables.map(|(name, value)| (*name, OsStr::new(value))).collect();
    cluster.spawn_worker_with("w1", &variables);
    cluster
}

fn submit_to_claude(cluster: &Cluster, project: &str, agent: &str) {
    let check = r#"run = 'test -z "$ANTHROPIC_API_KEY"'"#;
    cluster.apply_check(&format!("{project}\n[agent]\npreset = 'claude'\n{agent}"), check);
    cluster.submit("t1", &["--prompt", "--help $(touch pwned)"]);
}

#[test]
fn it_gets_its_key_its_settings_and_the_prompt_on_standard_input() {
    let cluster = with_claude(
        r#"cat > prompt; printf '%s\n' "$@" > args; env | grep ^CLAUDE_ > switches
        echo "key $ANTHROPIC_API_KEY" >&2; say success"#,
    );
    let settings = "model = 'opus'\nargs = ['--x', 'a b']\nallowed_tools = ['Bash(make *)']\nmax_iterations = 9";

    submit_to_claude(&cluster, "", settings);
    let task = cluster.settles_at("t1", "awaiting_user");

    let [prompt, args, switches] = ["prompt", "args", "switches"]
        .map(|f| cluster.repo.git(&["show", &format!("gateraft/t1:{f}")]));
    assert!(prompt.contains("--help $(touch pwned)") && !args.contains("pwned"));
    for pair in [
        "--model\nopus",
        "--max-turns\n9",
        "--max-budget-usd\n5",
        "Bash(make *)",
        "--x\na b",
        "acceptEdits",
        "--setting-sources\nuser",
        "--add-dir",
    ] {
        assert!(args.contains(pair), "{pair}: {args}");
    }
    for switch in ["DISABLE_BACKGROUND_TASKS=1", "WAIT_CEILING_MS=0", "DIRECTORIES_CLAUDE_MD=1"] {
        assert!(switches.contains(switch), "{switch}: {switches}");
    }
    assert!(task["spent_micros"] == 18_795 && task["spent_unknown"] == false, "{task:#}");
    let log = cluster.log_of("t1");
    assert!(
        log.contains("key [secret]")
            && log.contains("I will write the file.")
            && !log.contains(KEY),
        "{log}"
    );
}

#[test]
fn a_failure_of_the_api_behind_exit_0_is_a_failure() {
    let cluster = with_claude("echo half > work; say 401");

    submit_to_claude(&cluster, "", "");

    cluster.blocks("t1", "agent", "401");
}

#[test]
fn a_rate_limit_waits_in_view_and_spends_no_correction() {
    let cluster = with_claude("if [ -e first ]; then say success; else touch first; say 429; fi");

    submit_to_claude(&cluster, "max_gate_corrections = 0", "timeout = '1h'");
    let task = cluster.settles_at("t1", "awaiting_user");

    assert_eq!(items(&task["attempts"]).len(), 2);
    let shown = cluster.run(&["task", "show", "shop", "t1"]).ok();
    assert!(shown.contains("rate limit") && shown.contains("429"), "{shown}");
}

#[test]
fn spend_shows_as_it_happens_and_the_agent_is_stopped_at_its_budget() {
    let cluster = with_claude("turn 1; hold more; turn 2; turn 3; hold never");
    submit_to_claude(&cluster, "task_budget_usd = 1.5", PRICE);

    until("the spend to show", || cluster.task("t1")["spent_micros"] == 1_000_000);
    cluster.release("more");

    let spent = cluster.blocks("t1", "budget", "stopped")["spent_micros"].as_u64().unwrap();
    assert!((2_000_000..=3_000_000).contains(&spent), "{spent}");
}

#[test]
fn what_an_agent_had_spent_counts_when_its_worker_is_killed() {
    let mut cluster = with_claude("turn 1; hold never");
    submit_to_claude(&cluster, "task_budget_usd = 1.5", PRICE);
    until("the spend to show", || cluster.task("t1")["spent_micros"] == 1_000_000);

    cluster.kill("w1");
    cluster.start_worker("w1", 1);

    let task = cluster.blocks("t1", "budget", "stopped");
    assert!(task["spent_micros"] == 2_000_000 && task["spent_unknown"] == true, "{task:#}");
}

#[test]
fn as_a_reviewer_it_starts_outside_the_change_and_has_60_iterations() {
    let cluster = with_claude(
        r#"echo "$(ls -A)$*" > "$TEST_FOLDER/seen"
        if grep -q '^+endless'; then for n in $(seq 61); do turn $n; done; hold never; fi
        say structured-output | sed 's/"approve"/"approved","findings":[]/'"#,
    );
    cluster.apply_check("", "preset = 'claude'\ninstructions = 'Review it.'");

    let task = cluster.approves("t1", &[("a.py", "1\n")]);
    let seen = fs::read_to_string(cluster.path("seen")).unwrap();
    cluster.submit_change("t2", &[("a.py", "endless\n")]);

    assert!(seen.starts_with("-p ") && seen.contains("--tools Read,Grep,Glob"), "{seen}");
    assert_eq!(task["spent_micros"], 15_630);
    cluster.blocks("t2", "infra", "max_iterations of 60");
}

#[test]
fn iterations_are_counted_across_a_rate_limit() {
    let cluster =
        with_claude("turn 1; turn 2; if [ -e first ]; then hold never; fi; touch first; say 429");

    submit_to_claude(&cluster, "", "max_iterations = 3");

    cluster.blocks("t1", "agent", "max_iterations of 3");
}

#[test]
fn every_command_gets_the_proxy_and_the_authorities_and_no_log_gets_the_password() {
    let variables = [
        ("HTTPS_PROXY", "http://ada:open%20sesame@127.0.0.1:1"),
        ("http_proxy", "ada:letmein@127.0.0.1:1"),
        ("no_proxy", "127.0.0.1"),
        ("NODE_EXTRA_CA_CERTS", "/company/node.pem"),
        ("REQUESTS_CA_BUNDLE", "/company/python.pem"),
    ];
    let values = variables.map(|(name, _)| format!("${name}")).join(" ");
    let show = format!(r#"echo "{values}" | tee -a "$TEST_FOLDER/notes" >&2"#);
    let cluster = with_claude_and(&variables, &format!("{show}; touch a; say success"));
    let verdict = r#"echo '{"verdict": "approved", "findings": []}' > "$GATERAFT_REPORT""#;
    cluster.apply_check(
        &format!("setup = '{show}'\nagent.preset = 'claude'"),
        &format!(
            "run = '{show}'\n[[gate.check]]\nname = 'review'\ninstructions = 'Review it.'\n\
             run = '''{show}; {verdict}'''"
        ),
    );

    cluster.submit("t1", &[]);
    cluster.settles_at("t1", "awaiting_user");

    // `setup` runs before the agent, and again before the gate.
    assert_eq!(cluster.notes(), vec![variables.map(|(_, value)| value).join(" "); 5]);
    let log = cluster.log_of("t1");
    let shown =
        "http://ada:[secret]@127.0.0.1:1 ada:[secret]@127.0.0.1:1 127.0.0.1 /company/node.pem";
    assert!(log.contains(shown) && !log.contains("sesame") && !log.contains("letmein"), "{log}");
}

const SUBAGENT: &str =
    r#"echo '{"type":"system","subtype":"task_started","task_id":"1","task_type":"local_agent"}'"#;

/// The second task's agent stays running after its result, and starts to do so later than the
/// first. So its end shows that the worker has had time to end the first too.
#[test]
fn a_subagent_is_waited_for_and_an_agent_that_only_lingers_is_ended() {
    let cluster = with_claude(&format!(
        r#"touch first
        if [ "$GATERAFT_TASK" = t2 ]; then say success; hold never; fi
        {SUBAGENT}; say success; hold subagent; touch second
        echo '{{"type":"system","subtype":"task_notification","task_id":"1","status":"completed"}}'
        say success | sed 's/0.018795/0.25/g'"#
    ));
    submit_to_claude(&cluster, "", "parallel = 2");
    until("the first result", || cluster.task("t1")["spent_micros"] == 18_795);

    cluster.submit("t2", &[]);
    let lingerer = cluster.settles_at("t2", "awaiting_user");
    cluster.release("subagent");
    let task = cluster.settles_at("t1", "awaiting_user");

    assert_eq!(
        cluster.repo.git(&["ls-tree", "--name-only", "gateraft/t1"]),
        "README\nfirst\nsecond"
    );
    assert!(task["spent_micros"] == 250_000 && task["spent_unknown"] == false, "{task:#}");
    assert!(lingerer["spent_unknown"] == false && cluster.log_of("t2").contains("has not exited"));
}

#[test]
fn a_child_that_the_agent_leaves_running_is_ended_with_it() {
    let cluster =
        with_claude(r#"touch a; hold never & echo $! >> "$TEST_FOLDER/notes"; say success"#);

    submit_to_claude(&cluster, "", "");
    cluster.settles_at("t1", "awaiting_user");

    assert!(!is_alive(&cluster.notes()[0]) && !cluster.log_of("t1").contains("has not exited"));
}

#[test]
fn half_a_change_is_not_gated_when_the_agent_dies_after_its_first_result() {
    let cluster = with_claude(&format!("touch half; {SUBAGENT}; say success; exit 1"));

    submit_to_claude(&cluster, "", "");

    assert_eq!(cluster.blocks("t1", "agent", "exited with status 1")["spent_unknown"], true);
}

#[test]
fn finished_work_is_kept_though_its_last_call_used_up_the_budget_and_the_agent_lingers() {
    let cluster = with_claude("touch a; say success; hold never");

    submit_to_claude(&cluster, "task_budget_usd = 0.01", "");

    assert_eq!(cluster.settles_at("t1", "awaiting_user")["spent_micros"], 18_795);
}

#[test]
fn a_clouds_credentials_reach_the_preset_only_if_it_is_selected_and_never_a_check() {
    let show = r#"echo $CLAUDE_CODE_USE_BEDROCK $CLAUDE_CODE_USE_VERTEX $AWS_REGION $AWS_SECRET_ACCESS_KEY \
        $CLOUD_ML_REGION $CLAUDE_CODE_SKIP_VERTEX_AUTH . | tee -a "$TEST_FOLDER/notes" >&2"#;
    for (switch, given, logged) in [
        ("CLAUDE_CODE_USE_BEDROCK", "1 eu-west-1 hush-hush true .", "1 eu-west-1 [secret] true ."),
        ("CLAUDE_CODE_USE_VERTEX", "1 us-east5 true .", "1 us-east5 true ."),
    ] {
        let variables = [
            (switch, "1"),
            ("AWS_REGION", "eu-west-1"),
            ("AWS_SECRET_ACCESS_KEY", "hush-hush"),
            ("CLOUD_ML_REGION", "us-east5"),
            ("CLAUDE_CODE_SKIP_VERTEX_AUTH", "true"),
        ];
        let cluster = with_claude_and(&variables, &format!("{show}; touch a; say success"));
        let project = format!("setup = '''{show}'''\nagent.preset = 'claude'");
        cluster.apply_check(&project, &format!("run = '''{show}'''"));

        cluster.submit("t1", &[]);
        cluster.settles_at("t1", "awaiting_user");

        assert_eq!(cluster.notes(), [".", given, ".", "."]);
        assert!(cluster.log_of("t1").contains(logged), "{switch}");
    }
}
