//! Project configs for the tests. Each is written as format 1 stores it, so both formats can hold it.

use gateraft_statemachine::*;
use serde_json::{Value, json};

/// A config with an agent and with these gates, each of which runs one command.
pub fn config(gates: &[&str]) -> ProjectConfig {
    config_with(gates, |_| {})
}

/// The same config, after `edit` has changed the JSON of its format 1 form.
pub fn config_with(gates: &[&str], edit: impl FnOnce(&mut Value)) -> ProjectConfig {
    let tests = check("tests", json!({ "Run": "true" }));
    let gates = gates.iter().map(|name| json!({ "name": name, "checks": [tests], "labels": [] }));
    let mut stored = json!({
        "repo": "/srv/git/shop.git",
        "base": "main",
        "ceilings": { "budget": { "Limited": 5_000_000 }, "max_gate_corrections": 2 },
        "setup_timeout_ms": 1000,
        "access": { "pass_env": [] },
        "protected_paths": [],
        "labels": [],
        "agent": {
            "tool": tool(json!({ "Run": "./agent" })),
            "access": { "pass_env": [] },
            "labels": [],
            "timeout_ms": 1000,
            "modules": ["main", "docs"],
            "parallel": 1,
        },
        "gates": Vec::from_iter(gates),
    });
    edit(&mut stored);
    StoredConfig::Format1(serde_json::from_value(stored).unwrap()).get().clone()
}

/// A `[github]` table for the repository `acme/shop`.
pub fn github() -> ForgeConfig {
    let table = json!({
        "repository": "acme/shop",
        "api_url": "https://git.example",
        "token_env": "GITHUB_TOKEN",
        "merge_method": "Squash",
        "poll_interval_ms": 1000,
        "labels": [],
    });
    config_with(&[], |stored| stored["github"] = table).forge.unwrap()
}

/// A gate whose only check is a reviewer.
pub fn gate_with_reviewer(name: &str) -> GateConfig {
    gate(name, vec![check("review", review(json!({ "Run": "./review" })))])
}

/// A gate with every kind of check, every scanner and every agent program of format 1.
pub fn gate_with_every_check(name: &str) -> GateConfig {
    let scanners = [json!("Semgrep"), json!("Gitleaks"), json!({ "Run": "./scan" })];
    let scans = scanners.into_iter().zip(["Note", "Warning", "Error"]).map(|(scanner, severity)| {
        let rules = Vec::from_iter((scanner == "Semgrep").then_some("rules.yml"));
        json!({ "Scan": {
            "scanner": scanner, "args": [], "rules": rules, "severity": severity, "counts_all": true,
        } })
    });
    let programs = [json!("Claude"), json!("Codex"), json!("Aider"), json!({ "Acp": "./acp" })];
    let reviews = programs.map(|program| {
        let mut kind = review(program);
        kind["Review"]["agent"]["price"] = json!({ "input": 3, "cached_input": 0, "output": 15 });
        kind
    });
    let kinds =
        scans.chain(reviews).chain([json!({ "Tests": "./test" }), json!({ "Run": "true" })]);
    let checks = kinds.enumerate().map(|(number, kind)| check(&format!("c{number}"), kind));
    let mut secrets = check("secrets", json!("Secrets"));
    secrets["ignore"] = json!([{ "path": "fixtures/" }]);
    gate(name, checks.chain([secrets]).collect())
}

fn gate(name: &str, checks: Vec<Value>) -> GateConfig {
    config_with(&[name], |stored| stored["gates"][0]["checks"] = checks.into()).gates.remove(0)
}

fn check(name: &str, kind: Value) -> Value {
    json!({
        "name": name,
        "kind": kind,
        "timeout_ms": 1000,
        "retries": 0,
        "paths": [],
        "optional": false,
        "ignore": [],
        "access": { "pass_env": [] },
    })
}

fn review(program: Value) -> Value {
    json!({ "Review": { "agent": tool(program), "instructions": "Be strict." } })
}

fn tool(program: Value) -> Value {
    json!({ "program": program, "args": [], "allowed_tools": [] })
}
