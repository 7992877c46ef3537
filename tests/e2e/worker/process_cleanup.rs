//! What commands may do to a worker: leave processes behind, and print anything.

use crate::harness::*;

/// A script that starts a child, one that ignores SIGTERM, and on Linux one that leaves the session
/// and is orphaned. It notes their ids and its own.
const SPAWNER: &str = r#"
    sleep 300 & a=$!
    (trap '' TERM; exec sleep 300) & b=$!
    command -v setsid && c=$(setsid sh -c 'sleep 300 > /dev/null 2>&1 & echo $!')
    note "$$ $a $b $c"
"#;

/// Returns with qa running its spawner, and the ids of all that it started.
fn spawning(then: &str, timeout: &str) -> (Cluster, Vec<String>) {
    let mut cluster = Cluster::start(1);
    cluster.start_worker("w1", 1);
    let check = format!("name = 'spawner'\ntimeout = '{timeout}'\nrun = '''{SPAWNER}{then}'''");
    cluster.apply("shop", &format!("[[gate]]\nname = 'qa'\n[[gate.check]]\n{check}"));
    cluster.submit("t1", &["--branch", "main"]);
    let ids = cluster.await_notes(1)[0].split_whitespace().map(Into::into).collect();
    (cluster, ids)
}

#[track_caller]
fn ends_all(then: &str, act: impl FnOnce(&mut Cluster)) {
    let (mut cluster, ids) = spawning(then, "1h");
    assert!(ids.iter().all(|id| is_alive(id)));
    act(&mut cluster);
    until("all that the check started to end", || !ids.iter().any(|id| is_alive(id)));
}

#[test]
fn cancel_ends_everything_that_a_check_started() {
    ends_all("wait", |cluster| drop(cluster.run(&["task", "cancel", "shop", "t1"]).ok()));
}

#[test]
fn a_revoked_token_ends_everything_that_a_check_started() {
    ends_all("wait", |cluster| {
        drop(cluster.run(&["task", "update", "shop", "t1", "--branch", "main"]).ok())
    });
}

#[test]
fn sigkill_of_the_worker_ends_everything_that_a_check_started() {
    ends_all("wait", |cluster| cluster.kill("w1"));
}

#[test]
fn a_check_that_passes_leaves_nothing_behind() {
    ends_all("hold qa", |cluster| {
        cluster.release("qa");
        cluster.settles_at("t1", "awaiting_user");
    });
}

#[test]
fn a_time_out_ends_everything_and_is_no_verdict_even_if_the_check_then_exits_0() {
    let (cluster, ids) = spawning("trap 'exit 0' TERM; wait", "3s");
    until("the failure", || {
        cluster.task("t1")["events"].to_string().contains("timed out after 3s")
    });
    assert!(!ids.iter().any(|id| is_alive(id)));
    assert!(verdicts(&cluster.task("t1")).is_empty());
}

#[test]
fn huge_and_hostile_output_is_safe_and_the_agent_gets_its_useful_part() {
    let mut cluster = Cluster::start(1);
    cluster.start_worker("w1", 1);
    cluster.apply_shop(
        r#"cp "$GATERAFT_PROMPT_FILE" "$TEST_FOLDER/prompt"; echo try >> work"#,
        r#"test $(wc -l < work) = 2 && exit
        printf '\033]0;title\007\033[31mred\033[0m \377\376 \0 caf\303\251\n'
        yes 'test passes' | head -n 800000
        echo 'FAILED test_total: expected 4'
        head -c 10000000 /dev/zero | tr '\0' x
        printf '\nthe last line'
        exit 1"#,
        "true",
    );
    let title = "\u{1b}[2J$(touch pwned) `x`\n--force";
    cluster.run(&["task", "submit", "shop", "--id", "t1", "--title", title]).ok();
    cluster.settles_at("t1", "awaiting_user");

    let prompt = std::fs::read_to_string(cluster.path("prompt")).unwrap();
    let logs = cluster.run(&["task", "logs", "shop", "t1"]).ok();
    for useful in ["red \u{fffd}\u{fffd}  café", "FAILED test_total: expected 4", "the last line"]
    {
        assert!(prompt.contains(useful) && logs.contains(useful), "{useful} is lost from {prompt}");
    }
    assert!(prompt.len() < 10_000 && logs.len() < 17 << 20);
    let shown = cluster.run(&["task", "show", "shop", "t1"]).ok()
        + &cluster.run(&["task", "list", "shop"]).ok();
    assert!(!shown.contains('\u{1b}') && !logs.contains('\u{1b}'));
    assert!(
        cluster
            .repo
            .git(&["log", "-1", "--format=%s", "gateraft/t1"])
            .ends_with("$(touch pwned) `x` --force")
    );
}

#[test]
fn logs_can_be_followed_through_a_change_of_leader() {
    let mut cluster = Cluster::start(3);
    cluster.start_worker("w1", 1);
    cluster.apply_shop("touch work", "echo one$((1)); hold qa; echo two$((2))", "echo three$((3))");
    cluster.submit("t1", &[]);
    cluster.spawn("follower", &["task", "logs", "shop", "t1", "--follow"]);
    until("live output", || cluster.processes["follower"].log().contains("one1"));
    assert_eq!(cluster.run(&["task", "wait", "shop", "t1", "--timeout", "1s"]).code, 4);

    cluster.kill_leader();
    cluster.release("qa");

    let follower = cluster.processes.get_mut("follower").unwrap();
    assert_eq!(follower.exit_code(), Some(0));
    assert_eq!(
        ["one1", "two2", "three3"].map(|line| follower.log().matches(line).count()),
        [1, 1, 1]
    );
}
