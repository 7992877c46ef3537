//! `gateraft doctor`, on clusters that are set up wrongly.

use serde_json::Value;

use crate::harness::*;

/// Runs `doctor`. Returns what is not ok, each as `result where check`, and the whole report.
fn run_doctor(cluster: &Cluster) -> (Vec<String>, Value) {
    let output = cluster.command(&["doctor", "--json"]).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let not_ok = items(&report).filter(|seen| seen["result"] != "ok");
    let describe = |seen: &Value| {
        assert!(!text(&seen["cure"]).is_empty());
        ["result", "where", "check"].map(|field| text(&seen[field])).join(" ")
    };
    let not_ok: Vec<_> = not_ok.map(describe).collect();
    let has_problem = not_ok.iter().any(|trouble| trouble.starts_with("problem"));
    assert_eq!(output.status.code(), Some(has_problem.into()), "{report:#}");
    (not_ok, report)
}

#[test]
fn each_fault_is_named_until_it_is_cured() {
    let mut cluster = Cluster::start(3);
    assert_eq!(run_doctor(&cluster).0, ["problem cluster workers", "problem cluster projects"]);

    cluster.start_worker("w1", 1);
    let config = "project = 'shop'\nrepo = 'shop.git'\n\
                  pass_env = ['NOT_SET_ANYWHERE']\nagent.run = 'no-such-agent --yes'\n\
                  [[gate]]\nname = 'qa'\ncheck = [{ name = 'tests', run = 'touch $TEST_FOLDER/ran' }, \
                  { name = 'lint', run = 'no-such-linter', optional = true }]\n\
                  [[gate]]\nname = 'secops'\nlabels = ['gpu']\n\
                  check = [{ name = 'scan', run = 'no-such-scanner' }]";
    std::fs::write(cluster.path("gateraft.toml"), config).unwrap();
    cluster.run(&["project", "apply", "gateraft.toml"]).ok();
    let hook = cluster.repo.remote.join("hooks/pre-receive");
    install(&hook, "echo 'this key may only read'; exit 1");
    let follower = cluster.follower();
    cluster.kill(&follower);
    until("the worker", || cluster.json(&["cluster", "status"])["workers"][0]["connected"] == true);

    let (not_ok, report) = run_doctor(&cluster);
    let expected = [
        &format!("problem cluster replica {follower}"),
        "problem shop on w1 push to repo",
        "problem shop on w1 the agent",
        "warning shop on w1 qa/lint",
        "warning shop on w1 pass_env",
        "problem shop labels",
    ];
    assert_eq!(not_ok, expected);
    assert!(report.to_string().contains("this key may only read") && !cluster.path("ran").exists());
    let needs = "secops, which needs the label gpu and the capabilities check.run, step.gate";
    assert!(report.to_string().contains(needs), "{report:#}");

    std::fs::remove_file(hook).unwrap();
    cluster.start_replica(&follower);
    cluster.await_voters(&["n1", "n2", "n3"]);
    cluster.apply_shop("true", "true", "true");
    until("a clean report", || run_doctor(&cluster).0.is_empty());
    assert_eq!(cluster.repo.git(&["for-each-ref", "refs/gateraft"]), "");
}

#[test]
fn a_remote_that_cannot_be_fetched_is_named_without_its_password() {
    let cluster = Cluster::small();
    let closed = Port::claim();
    let remote = format!("http://ada:open-sesame@{}/shop.git", closed.address);
    cluster.apply_remote("shop", &remote, "", "true", "run = 'true'");

    let (not_ok, report) = run_doctor(&cluster);

    assert_eq!(not_ok, ["problem shop on w1 fetch"]);
    assert!(!report.to_string().contains("open-sesame"), "{report:#}");
}

#[test]
fn a_command_that_cannot_start_and_a_pause_are_named_and_a_builtin_proves_nothing() {
    let cluster = Cluster::small();
    let config = "project = 'shop'\nrepo = 'shop.git'\nagent.run = '/dev/null'\n\
                  [[gate]]\nname = 'qa'\ncheck = [{ name = 'web', run = 'cd web && no-such-tool' }]";
    std::fs::write(cluster.path("gateraft.toml"), config).unwrap();
    cluster.run(&["project", "apply", "gateraft.toml"]).ok();
    cluster.run(&["project", "pause", "shop"]).ok();

    let (not_ok, report) = run_doctor(&cluster);

    assert_eq!(not_ok, ["problem shop on w1 the agent", "warning shop hold"]);
    for words in ["chmod +x", "only a run can tell", "project resume shop"] {
        assert!(report.to_string().contains(words), "{words}: {report:#}");
    }
}
