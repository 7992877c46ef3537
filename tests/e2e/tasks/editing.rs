//! Mending a backlog: edits, a changed file, a reopening, priorities and budgets.

use std::fs;

use gateraft_proto::v1::{ReadDiffRequest, TaskRef};
use serde_json::json;

use super::files_on_main;
use crate::harness::*;

/// An agent that notes its run, and adds the word of its prompt that starts with `word-` to its file.
const AGENT: &str = r#"stack = true
agent.run = '''word=$(grep -o 'word-[a-z]*' "$GATERAFT_PROMPT_FILE" | head -n 1); note $GATERAFT_TASK $word
test "$word" != word-slow || hold slow; echo $word >> $GATERAFT_TASK; echo '{"cost_usd": 1}' > "$GATERAFT_REPORT"'''"#;

fn shop() -> Cluster {
    let cluster = Cluster::small();
    cluster.apply_check(AGENT, "run = 'true'");
    cluster
}

#[test]
fn a_changed_file_updates_what_has_not_started_and_the_whole_backlog_lands() {
    let cluster = shop();
    let write = |first: &str, typo: &str, more: &str| {
        let task = |id, prompt, rest| {
            format!("[[task]]\nid = '{id}'\ntitle = 'T'\nprompt = '{prompt}'\n{rest}\n")
        };
        let tasks =
            [task("first", first, ""), task("typo", typo, ""), task("urgent", "word-u", more)];
        fs::write(cluster.path("backlog.toml"), tasks.concat()).unwrap();
    };
    write("word-slow", "word-teh", "");
    cluster.run(&["task", "import", "backlog.toml"]).ok();
    cluster.await_notes(1);
    write("word-other", "word-the", "priority = 1\nbudget_usd = 2");

    let dry = cluster.run(&["task", "import", "backlog.toml", "--dry-run"]).ok();
    assert!(
        dry.contains("to update: typo (prompt)\n  to update: urgent (priority, budget_usd)"),
        "{dry}"
    );
    assert!(dry.contains("left alone: first, which is working and differs in prompt"), "{dry}");
    assert_eq!(cluster.task("typo")["prompt"], "word-teh");
    let done = cluster.json(&["task", "import", "backlog.toml"]);
    assert_eq!([&done["added"], &done["updated"], &done["left_alone"]], [0, 2, 1]);
    assert_eq!(cluster.task("urgent")["task_budget_micros"], 2_000_000);
    assert_eq!(cluster.run(&["task", "wait", "--timeout", "0s"]).code, 4);
    cluster.release("slow");

    assert!(cluster.run(&["task", "wait", "--timeout", "90s"]).ok().contains("Ready to merge (3)"));
    assert_eq!(cluster.notes(), ["first word-slow", "urgent word-u", "typo word-the"]);
    cluster.run(&["task", "merge", "--all", "--wait", "--timeout", "90s"]).ok();
    assert_eq!(files_on_main(&cluster), "README first typo urgent");
}

#[test]
fn a_running_agent_is_started_again_on_a_new_prompt_and_approved_work_is_corrected_for_one() {
    let cluster = shop();
    cluster.submit("t1", &["--prompt", "word-slow"]);
    cluster.await_notes(1);

    cluster.run(&["task", "edit", "t1", "--prompt", "word-a"]).refused_with("--restart");
    cluster.run(&["task", "edit", "t1", "--prompt", "word-a", "--restart"]).ok();
    let first = cluster.settles_at("t1", "awaiting_user")["commit"].take();
    cluster.repo.push("main", &[("other", "")]);
    cluster.run(&["task", "edit", "t1", "--prompt", "word-b", "--restart"]).ok();
    cluster.settles_at("t1", "awaiting_user");
    cluster.run(&["task", "retry", "t1"]).ok();

    let commit = text(&cluster.settles_at("t1", "awaiting_user")["commit"]).into();
    assert_eq!(cluster.notes(), ["t1 word-slow", "t1 word-a", "t1 word-b"]);
    let task = Some(TaskRef { project: "shop".into(), id: "t1".into() });
    let request = ReadDiffRequest { task, commit, offset: 0, since: Some(text(&first).into()) };
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let since = runtime.block_on(async { cluster.client_of("n1").diff(request, usize::MAX).await });
    let since = String::from_utf8(since.unwrap()).unwrap();
    assert!(since.ends_with(" word-a\n+word-b\n") && !since.contains("other"), "{since}");
}

#[test]
fn a_stack_goes_on_when_its_cancelled_task_is_reopened_or_dropped_and_no_agent_is_paid_again() {
    let cluster = shop();
    cluster.submit("lower", &[]);
    cluster.submit("upper", &["--after", "lower"]);
    cluster.settles_at("upper", "awaiting_user");
    let cancel_lower = || {
        cluster.run(&["task", "cancel", "lower"]).ok();
        cluster.repo.git(&["update-ref", "-d", "refs/heads/gateraft/lower"]);
    };
    cancel_lower();
    let waited = cluster.run(&["task", "wait", "shop"]);
    assert!(waited.code == 3 && waited.stdout.contains("cancelled task (1): upper"), "{waited:?}");

    cluster.run(&["task", "reopen", "lower"]).ok();
    cluster.run(&["task", "wait", "lower", "upper", "--timeout", "90s"]).ok();
    assert_eq!(cluster.files_changed("upper"), "lower\nupper");

    cancel_lower();
    cluster.run(&["task", "edit", "upper", "--no-after"]).ok();
    assert_eq!(cluster.settles_at("upper", "awaiting_user")["after"], json!([]));
    cluster.merge("upper", "done");
    assert_eq!(files_on_main(&cluster), "README upper");
    assert_eq!(cluster.notes(), ["lower", "upper"]);
}

#[test]
fn an_agent_that_is_stopped_by_an_edit_or_a_cancel_leaves_its_files_to_the_next_run() {
    let cluster = Cluster::small();
    let agent =
        "agent.run = 'echo run >> runs; n=$(wc -l < runs); note $n; test $n = 3 || hold never'";
    cluster.apply_check(agent, "run = 'true'");
    cluster.submit("t1", &[]);
    cluster.await_notes(1);

    cluster.run(&["task", "edit", "t1", "--prompt", "Otherwise.", "--restart"]).ok();
    cluster.await_notes(2);
    cluster.run(&["task", "cancel", "t1"]).ok();
    cluster.run(&["task", "reopen", "t1"]).ok();

    cluster.await_notes(3);
    assert_eq!(cluster.notes(), ["1", "2", "3"]);
}

#[test]
fn a_running_agent_goes_on_under_a_raised_budget_and_stops_at_a_lowered_one() {
    let cluster = Cluster::small();
    let agent = r#"agent.run = '''note $GATERAFT_TASK; hold $GATERAFT_TASK; touch work
for cents in $(seq 10 59); do echo "{\"cost_usd\": 1.$cents}" > "$GATERAFT_REPORT"
test $GATERAFT_TASK = raised && test $cents = 12 && break; sleep 0.3; done'''"#;
    cluster.apply_check(agent, "run = 'true'");

    for (id, from, to, status) in
        [("lowered", "9", "1", "blocked"), ("raised", "1", "9", "awaiting_user")]
    {
        cluster.submit(id, &["--budget-usd", from]);
        until("its agent to start", || cluster.notes().contains(&id.into()));
        cluster.run(&["task", "edit", id, "--budget-usd", to]).ok();
        cluster.release(id);
        cluster.settles_at(id, status);
    }

    assert_eq!(cluster.task("lowered")["blocked"]["origin"], "budget");
    let edited = cluster.run(&["task", "edit", "shop/lowered", "--budget-usd", "9"]).ok();
    assert!(edited.contains("gateraft task unblock shop lowered"), "{edited}");
    assert!(!text(&cluster.task("lowered")["waiting_for"]).contains("--budget-usd"));
}
