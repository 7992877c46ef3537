//! A task's way through the gates.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::harness::*;

const SECRET_HALF: &str = "Zq8x2Lw9Kd4Rt7Vb1N";

fn some_file_holds(folder: &Path, text: &str) -> bool {
    // A worker may still be removing its last worktree.
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).any(|path| {
        match path.is_dir() {
            true => some_file_holds(&path, text),
            false => {
                fs::read(&path).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(text))
            }
        }
    })
}

#[test]
fn a_secret_is_corrected_before_the_push_and_a_failing_test_after_it() {
    let mut cluster = Cluster::start(3);
    cluster.start_worker("w1", 1);
    cluster.start_worker("w2", 1);
    cluster.apply(
        "shop",
        &format!(
            r#"
            [agent]
            run = '''
                cp "$GATERAFT_PROMPT_FILE" "$TEST_FOLDER/prompt-$GATERAFT_BUDGET_USD"
                if grep -q 'settings:2' "$GATERAFT_PROMPT_FILE"; then echo debug=0 > settings
                elif grep -q 'expected 4, got 5' "$GATERAFT_PROMPT_FILE"; then echo 4 > sum
                else
                    echo 5 > sum
                    printf 'debug=0\ntoken=ghp_%s%s\n' {SECRET_HALF} {SECRET_HALF} > settings
                    cat settings
                    git add settings && git commit --quiet --message 'The agent commits by itself'
                fi
                echo '{{"cost_usd": 0.25}}' > "$GATERAFT_REPORT"'''
            [[gate]]
            name = "qa"
            [[gate.check]]
            name = "tests"
            run = 'cat settings; grep -qx 4 sum || {{ echo "expected 4, got $(cat sum)"; exit 1; }}'
            [[gate]]
            name = "secops"
            check = [{{ name = "secrets", builtin = "secrets" }}]
            "#
        ),
    );
    let base = cluster.repo.tip("main");

    cluster.submit("t1", &["--prompt", "Add 2 and 2."]);
    let task = cluster.settles_at("t1", "awaiting_user");

    assert_eq!(verdicts(&task), ["qa changes_requested", "qa approved", "secops approved"]);
    let commit = task["commit"].as_str().unwrap();
    assert_eq!([&task["verdicts"][1]["commit"], &task["verdicts"][2]["commit"]], [commit, commit]);
    assert!(
        fs::read_to_string(cluster.path("prompt-4.75")).unwrap().contains("[secrets] settings:2")
    );
    assert_eq!((&task["spent_micros"], &task["spent_unknown"]), (&json!(750_000), &json!(false)));
    assert!(fs::read_to_string(cluster.path("prompt-4.5")).unwrap().contains("Add 2 and 2."));

    assert_eq!(
        (cluster.repo.tip("gateraft/t1"), cluster.repo.tip("main")),
        (commit.into(), base.clone())
    );
    assert_eq!(
        cluster.repo.git(&["log", "--format=%an %P %s", "main..gateraft/t1"]),
        format!("dev-main[bot] {base} Add a thing")
    );
    assert_eq!(cluster.json(&["gate", "list", "shop"]), json!([]));

    let secret = SECRET_HALF.repeat(2);
    let logs = cluster.run(&["task", "logs", "shop", "t1"]).ok();
    assert!(logs.contains("token=[secret]") && logs.contains("expected 4, got 5"), "{logs}");
    assert!(
        !some_file_holds(&cluster.path(""), &secret),
        "a log, a prompt or a replica holds the secret"
    );
    assert!(!cluster.repo.git(&["log", "--patch", "--branches"]).contains(&secret));
    let diff = cluster.run(&["task", "diff", "shop", "t1"]).ok();
    assert_eq!(diff.trim_end(), cluster.repo.git(&["diff-tree", "--patch", &base, commit]));
}

#[test]
fn a_persons_branch_is_pinned_and_judged_by_every_check() {
    let mut cluster = Cluster::start(1);
    cluster.start_worker("w1", 1);
    git(&cluster.path(""), &["init", "--bare", "private.git"]);
    cluster.apply(
        "shop",
        r#"
        handoff_repo = "private.git"
        [[gate]]
        name = "qa"
        check = [
            { name = "first", run = 'note "$GATERAFT_COMMIT $GATERAFT_BASE_COMMIT"; hold qa; test -e one' },
            { name = "fine", run = 'test "$GATERAFT_PROJECT $GATERAFT_TASK $GATERAFT_GATE" = "shop t1 qa"' },
            { name = "last", run = "test -e two" },
        ]
        "#,
    );
    let (branch, base) = ("fix/#7-café", cluster.repo.tip("main"));
    let pinned = cluster.repo.push(branch, &[("zero", "")]);

    cluster.submit("t1", &["--branch", branch]);
    assert_eq!(cluster.await_notes(1), [format!("{pinned} {base}")]);
    let mended = cluster.repo.push(branch, &[("one", ""), ("two", "")]);
    cluster.release("qa");

    let verdict = &cluster.settles_at("t1", "changes_requested")["verdicts"][0];
    let mut checks: Vec<_> = items(&verdict["findings"]).map(|f| &f["check"]).collect();
    checks.dedup();
    assert_eq!(
        (checks, &verdict["commit"]),
        (vec![&json!("first"), &json!("last")], &json!(pinned))
    );

    cluster.run(&["task", "update", "shop", "t1", "--branch", branch]).ok();
    assert_eq!(cluster.settles_at("t1", "awaiting_user")["commit"], mended);
    assert_eq!([cluster.repo.tip("gateraft/t1"), cluster.repo.tip(branch)], [&*mended, &*mended]);
    assert_eq!(cluster.repo.git(&["for-each-ref", "refs/gateraft"]), "");
}

#[test]
fn the_cap_and_the_budget_each_block_until_a_person_unblocks() {
    let mut cluster = Cluster::start(1);
    cluster.start_worker("w1", 1);
    cluster.apply(
        "shop",
        r#"
        max_gate_corrections = 1
        task_budget_usd = 3
        agent.run = '''echo try >> work; echo '{"cost_usd": 1}' > "$GATERAFT_REPORT"'''
        gate = [{ name = "qa", check = [{ name = "tries", run = 'test $(wc -l < work) -ge 4' }] }]
        "#,
    );
    cluster.submit("t1", &[]);
    let task = cluster.settles_at("t1", "blocked");
    assert_eq!((&task["blocked"]["origin"], verdicts(&task).len()), (&json!("gate"), 2));

    cluster.run(&["task", "unblock", "shop", "t1"]).ok();
    assert_eq!(cluster.settles_at("t1", "blocked")["spent_micros"], 3_000_000);
    cluster.run(&["task", "unblock", "shop", "t1"]).ok();
    assert_eq!(cluster.settles_at("t1", "blocked")["blocked"]["origin"], "budget");

    cluster.run(&["task", "unblock", "shop", "t1"]).refused_with("--budget-usd");
    cluster.run(&["task", "unblock", "shop", "t1", "--budget-usd", "4"]).ok();
    assert_eq!(cluster.settles_at("t1", "awaiting_user")["spent_micros"], 4_000_000);
}

#[test]
fn a_missing_tool_gives_no_verdict_and_unblock_takes_the_mended_config() {
    let mut cluster = Cluster::start(1);
    cluster.start_worker("w1", 1);
    cluster.apply_shop("touch work", "note qa; no-such-tool", "true");
    cluster.submit("t1", &[]);

    let task = cluster.settles_at("t1", "blocked");
    assert_eq!((&task["blocked"]["origin"], &task["verdicts"]), (&json!("infra"), &json!([])));
    assert!(task["blocked"]["reason"].as_str().unwrap().contains("command not found"));
    assert_eq!((cluster.notes().len(), &task["spent_unknown"]), (3, &json!(true)));

    cluster.apply_shop("false", "true", "true");
    cluster.run(&["task", "unblock", "shop", "t1"]).ok();
    assert_eq!(cluster.settles_at("t1", "awaiting_user")["commit"], task["commit"]);
}

#[test]
fn what_setup_makes_is_not_the_agents_work() {
    let mut cluster = Cluster::start(1);
    cluster.start_worker("w1", 1);
    cluster.repo.push("main", &[("old", "x")]);
    cluster.apply(
        "shop",
        r#"
        setup = "echo made > deps; echo touched >> README"
        agent.run = 'test "$GATERAFT_TASK" = idle || { cp deps "new é"; rm old; }'
        gate = [{ name = "qa", check = [{ name = "deps", run = "test -e deps" }] }]
        "#,
    );
    cluster.submit("busy", &[]);
    cluster.submit("idle", &["--after", "busy"]);

    cluster.settles_at("busy", "awaiting_user");
    let changed = cluster.repo.git(&[
        "-c",
        "core.quotePath=false",
        "diff",
        "--name-status",
        "main",
        "gateraft/busy",
    ]);
    assert_eq!(changed, "A\tnew é\nD\told");

    assert_eq!(cluster.task("idle")["waiting_for"], "task busy to be done; it is awaiting_user");
    cluster.run(&["task", "done", "shop", "busy"]).ok();
    let blocked = &cluster.settles_at("idle", "blocked")["blocked"];
    assert_eq!(*blocked, json!({"origin": "agent", "reason": "the agent changed nothing"}));
}

#[test]
fn a_branch_that_someone_else_made_is_never_overwritten() {
    let mut cluster = Cluster::start(1);
    cluster.start_worker("w1", 1);
    let theirs = cluster.repo.push("gateraft/t1", &[("theirs", "")]);
    cluster.apply_shop("touch work", "true", "true");
    cluster.submit("t1", &[]);

    let task = cluster.settles_at("t1", "blocked");

    assert!(task["blocked"]["reason"].as_str().unwrap().contains("gateraft did not put there"));
    assert_eq!(
        (cluster.repo.tip("gateraft/t1"), verdicts(&task)),
        (theirs, vec!["qa approved".into()])
    );
}
