//! A remote that refuses or is away, and a provider that is out.

use super::*;

#[test]
fn work_whose_push_is_refused_is_kept_and_an_unblock_only_pushes_it() {
    let mut cluster = Cluster::small();
    refuse_pushes(&cluster, "refs/gateraft/");
    apply_agent(&cluster, r#"add all; report 5 '"summary": "I added all."'"#);
    cluster.submit("t1", &[]);
    cluster.blocks("t1", "infra", "the disk quota is used up");
    assert!(cluster.run(&["task", "diff", "shop", "t1"]).ok().ends_with("+all\n"));
    unblock(&cluster, "t1", &[]);
    cluster.blocks("t1", "infra", "the disk quota is used up");

    cluster.kill("w1");
    cluster.start_worker("w2", 1);
    cluster.start_worker("w1", 1);
    cluster.release("pushes");
    unblock(&cluster, "t1", &[]);

    let task = cluster.settles_at("t1", "awaiting_user");
    assert!(task["summary"] == "I added all." && task["spent_micros"] == 5_000_000, "{task:#}");
    assert_eq!((cluster.notes(), file_of(&cluster, "t1", "t1")), (vec!["t1".into()], "all".into()));
}

#[test]
fn a_step_that_was_only_to_push_pays_no_agent_when_the_work_is_gone() {
    let mut cluster = Cluster::small();
    refuse_pushes(&cluster, "refs/gateraft/");
    apply_agent(&cluster, "add all; report 5 ''");
    cluster.submit("t1", &[]);
    cluster.blocks("t1", "infra", "the disk quota is used up");
    cluster.kill("w1");
    std::fs::rename(cluster.path("w1"), cluster.path("lost")).unwrap();
    cluster.start_worker("w1", 1);
    cluster.release("pushes");

    unblock(&cluster, "t1", &[]);

    let events = cluster.blocks("t1", "budget", "")["events"].to_string();
    assert!(events.contains("no longer has the work") && cluster.notes() == ["t1"], "{events}");
}

#[test]
fn work_that_is_refused_for_a_file_goes_back_to_the_agent_with_a_note() {
    let cluster = Cluster::small();
    let hook = "read -r _ new _; ! git rev-list --objects $new | grep big";
    install(&cluster.repo.remote.join("hooks/pre-receive"), hook);
    apply_agent(
        &cluster,
        r#"grep -q 'Remove big' "$GATERAFT_PROMPT_FILE" && rm big || { add all; touch big; }"#,
    );
    cluster.submit("t1", &[]);
    assert!(text(&cluster.blocks("t1", "infra", "big")["waiting_for"]).contains("--note"));

    unblock(&cluster, "t1", &["--note", "Remove big."]);

    cluster.settles_at("t1", "awaiting_user");
    assert_eq!((cluster.notes()[1].as_str(), &*cluster.files_changed("t1")), ("t1 all", "t1"));
}

#[test]
fn a_remote_that_serves_reads_and_fails_pushes_is_waited_for() {
    let cluster = Cluster::small();
    let hook = "[ -e ../released-pushes ] || { echo '(Internal Server Error)'; exit 1; }";
    install(&cluster.repo.remote.join("hooks/pre-receive"), hook);
    apply_agent(&cluster, "add all");
    cluster.submit("t1", &[]);

    until("a second wait", || events(&cluster.task("t1"), "postponed").len() >= 2);
    cluster.release("pushes");

    cluster.settles_at("t1", "awaiting_user");
    assert_eq!(cluster.notes(), ["t1"]);
}

#[test]
fn a_remote_that_is_away_blocks_no_task_and_the_project_shows_one_cause() {
    let cluster = Cluster::small();
    apply_agent(&cluster, "add all; hold agent");
    cluster.submit("running", &[]);
    cluster.await_notes(1);
    fs::rename(&cluster.repo.remote, cluster.path("away")).unwrap();
    cluster.release("agent");
    cluster.submit("queued", &[]);

    until("more failures than a step has tries", || {
        events(&cluster.task("running"), "postponed").len() >= 2
            && ["running", "queued"]
                .map(|id| events(&cluster.task(id), "postponed").len())
                .iter()
                .sum::<usize>()
                > 3
    });
    await_wait(&cluster, "queued", "the git remote, which is out");
    until("the project's cause", || {
        cluster.run(&["agent", "list", "shop"]).ok().matches("the git remote").count() == 1
    });
    fs::rename(cluster.path("away"), &cluster.repo.remote).unwrap();

    for id in ["running", "queued"] {
        cluster.settles_at(id, "awaiting_user");
    }
    assert_eq!(cluster.notes(), ["running", "queued"]);
}

#[test]
fn a_limit_with_a_named_end_frees_the_slot_and_lets_no_other_run_start() {
    let mut cluster = Cluster::start(1);
    cluster.start_worker("w1", 1);
    let script = r#"
        [ -e "$TEST_FOLDER/released-limit" ] && { add rest; exit; }
        add first; echo '{"outage": "usage limit", "retry_after_seconds": 3600}' > "$GATERAFT_REPORT""#;
    apply_agent(&cluster, script);
    cluster.submit("t1", &[]);
    let waiting = await_wait(&cluster, "t1", "the agent's provider, which is out");
    assert_eq!(waiting["spent_micros"], 0);
    cluster.submit("t2", &[]);

    cluster.approves("branch", &[("other", "")]);

    await_wait(&cluster, "t2", "usage limit");
    assert_eq!(cluster.notes(), ["t1"]);
    cluster.release("limit");
    cluster.run(&["project", "resume", "shop"]).ok();
    cluster.settles_at("t2", "awaiting_user");
    assert_eq!(cluster.notes(), ["t1", "t1 first", "t2"]);
}

#[test]
fn the_fallback_takes_over_from_the_draft_within_the_same_budget() {
    let cluster = Cluster::small();
    let first =
        agent(r#"add first; report 2 '"outage": "usage limit", "retry_after_seconds": 3600'"#);
    let second = agent(r#"add "second with $GATERAFT_BUDGET_USD"; report 1"#)
        .replace("[agent]", "[agent.fallback]");
    cluster.apply_check(&(first + &second), "run = 'true'");
    cluster.submit("t1", &[]);

    let task = cluster.settles_at("t1", "awaiting_user");

    assert!(file_of(&cluster, "t1", "t1").starts_with("first\nsecond with 3"));
    let by_fallback = items(&task["attempts"]).map(|it| &it["by_fallback"]);
    assert!(by_fallback.eq(&[false, true, false]) && task["spent_micros"] == 3_000_000, "{task:#}");
    let commit = cluster.repo.git(&["log", "-1", "--format=%an%n%(trailers)", "gateraft/t1"]);
    assert!(
        commit.starts_with("dev-main-fallback[bot]\nCo-authored-by: dev-main[bot]"),
        "{commit}"
    );
}

#[test]
fn the_fallback_makes_the_last_correction() {
    let cluster = Cluster::small();
    let second = agent("add mended").replace("[agent]", "[agent.fallback]");
    cluster.apply_check(&(agent("add tried") + &second), "run = 'grep mended t1'");
    cluster.submit("t1", &[]);

    let task = cluster.settles_at("t1", "awaiting_user");

    assert_eq!(file_of(&cluster, "t1", "t1"), "tried\ntried\ntried\nmended");
    assert_eq!(events(&task, "fallback").len(), 1);
    assert!(cluster.run(&["task", "show", "shop", "t1"]).ok().contains("by the fallback agent"));
}
