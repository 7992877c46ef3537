//! `worker --sandbox bubblewrap`, with real tools.

use crate::*;

/// A script that prints which of the test's own files it can reach, and whether it reaches the
/// replica.
fn probe(cluster: &Cluster) -> String {
    let replica = cluster.address("n1").replace(':', "/");
    format!(
        r#"try() {{ if (eval "$2") > /dev/null 2>&1; then printf '%s ' "$1"; fi; }}
        printf 'reached: '
        try worktree 'touch file && git status && git log'
        try shown 'cat "$TEST_FOLDER/shown/file"'
        try shown-written 'touch "$TEST_FOLDER/shown/new"'
        try shared 'touch "$TEST_FOLDER/shared/new"'
        try home 'cat "$HOME/private"'
        try remote 'ls "$TEST_FOLDER/shop.git"'
        try clone-written 'touch "$(cat "$(git rev-parse --git-path objects/info/alternates)")/new"'
        try network 'bash -c ": < /dev/tcp/{replica}"'
        echo ."#
    )
}

fn reached(flags: &[&str], settings: &str) -> String {
    let mut cluster = Cluster::start(1);
    cluster.sandbox = None;
    ["shown", "shared"].iter().for_each(|name| fs::create_dir(cluster.path(name)).unwrap());
    ["shown/file", "private"].iter().for_each(|name| fs::write(cluster.path(name), "").unwrap());
    cluster.spawn_worker("w1", flags, &[]);
    let agent = "agent.run = 'touch a && git add a && git commit --message Mine'";
    cluster.apply_check(agent, &format!("run = '''{}'''\n{settings}", probe(&cluster)));
    cluster.submit("t1", &[]);
    cluster.settles_at("t1", "awaiting_user");
    cluster.log_of("t1").lines().find_map(|line| line.strip_prefix("reached: ")).unwrap().into()
}

#[test]
fn a_command_reaches_only_its_worktree_and_the_named_paths_and_the_network_if_allowed() {
    let flags = ["--sandbox", "bubblewrap", "--sandbox-read", "shown", "--sandbox-write", "shared"];

    assert_eq!(
        reached(&["--sandbox", "none"], ""),
        "worktree shown shown-written shared home remote clone-written network ."
    );
    assert_eq!(reached(&flags[2..], ""), "worktree shown shared network .");
    assert_eq!(reached(&flags, ""), "worktree shown shared .");
    assert_eq!(reached(&flags, "network = true"), "worktree shown shared network .");
}

#[test]
fn semgrep_runs_in_the_sandbox() {
    let mut cluster = Cluster::start(1);
    cluster.sandbox = None;
    cluster.link_tools();
    cluster.spawn_worker("w1", &["--sandbox=bubblewrap"], &[]);
    cluster.repo.push("main", &[("rules.yml", &read("examples/semgrep-rules.yml"))]);
    cluster.apply_check("labels = ['sandbox']", "preset = 'semgrep'\nrules = ['rules.yml']");

    assert_eq!(
        cluster.sends_back("t1", &[("a.py", "eval(input())\n")]),
        ["a.py:1 eval-of-non-literal"]
    );
}

#[test]
fn the_worker_fetches_only_the_submodules_that_the_base_names() {
    let mut cluster = Cluster::start(1);
    cluster.sandbox = None;
    cluster.spawn_worker("w1", &["--sandbox", "bubblewrap"], &[]);
    cluster.repo.add_submodule("lib");
    cluster.apply_check("", "run = 'test -f lib/README'");

    cluster.approves("known", &[("a", "")]);
    cluster.submit_change(
        "new",
        &[(".gitmodules", "[submodule \"lib\"]\npath = lib\nurl = ../shop.git\n")],
    );

    cluster.blocks("new", "infra", "an address that the base does not have");
}

#[test]
fn a_command_reads_the_authorities_that_the_worker_trusts() {
    let mut cluster = Cluster::start(1);
    cluster.sandbox = None;
    let file = cluster.path("company.pem");
    fs::write(&file, "ours").unwrap();
    let variables = ["PIP_CERT", "NODE_EXTRA_CA_CERTS"].map(|name| (name, file.as_os_str()));
    cluster.spawn_worker("w1", &["--sandbox", "bubblewrap"], &variables);
    cluster.apply_check("", r#"run = 'grep ours "$PIP_CERT"'"#);

    assert_eq!(verdicts(&cluster.approves("t1", &[("a", "")])), ["qa approved"]);
}

#[test]
fn codex_runs_commands_in_its_own_sandbox_inside_ours_even_as_root() {
    let flags = ["--sandbox=bubblewrap"];
    let replies = serde_json::json!([
        { "shell": "git status --short && echo $CODEX_SANDBOX_NETWORK_DISABLED > confined" },
        { "text": "Done." },
    ]);
    let (cluster, _model) = Cluster::with_model_at("OPENAI_BASE_URL", &flags, replies);
    let agent = "agent = { preset = 'codex', price = { input = 1, output = 10 } }";
    cluster.apply_check(agent, "run = 'true'");

    cluster.submit("t1", &[]);
    cluster.settles_at("t1", "awaiting_user");

    assert_eq!(cluster.repo.git(&["show", "gateraft/t1:confined"]), "1");
}

#[test]
fn a_git_filter_that_the_agent_rewrites_runs_confined_and_setup_can_fill_the_cache() {
    let mut cluster = Cluster::start(1);
    cluster.sandbox = None;
    cluster.spawn_worker("w1", &["--sandbox", "bubblewrap"], &[]);
    cluster.repo.push("main", &[(".gitattributes", "*.txt filter=own\n"), ("clean", "cat\n")]);
    let project = r#"
        setup = 'git config filter.own.clean "sh clean"; mktemp -p "$GATERAFT_CACHE_DIR"'
        agent.run = '''echo 'touch "$TEST_FOLDER/outside"; tr a-z A-Z' > clean; echo new > a.txt'''"#;
    cluster.apply_check(project, r#"run = 'test "$(ls "$GATERAFT_CACHE_DIR" | wc -l)" = 2'"#);
    cluster.submit("t1", &[]);
    cluster.settles_at("t1", "awaiting_user");

    assert_eq!(cluster.repo.git(&["show", "gateraft/t1:a.txt"]), "NEW");
    assert!(!cluster.path("outside").exists());
}
