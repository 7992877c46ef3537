//! Only a failure of the change's own costs a correction.

use super::*;

/// An agent that notes each run, adds a file, and then does this.
fn agent(script: &str, parallel: u32) -> String {
    let run = format!(
        "note agent $GATERAFT_TASK; echo $GATERAFT_ATTEMPT > $GATERAFT_TASK.txt; {script}\n\
                       echo '{{\"cost_usd\": 0}}' > \"$GATERAFT_REPORT\""
    );
    format!("agent.parallel = {parallel}\nagent.run = '''{run}'''")
}

#[test]
fn on_a_red_base_only_the_oldest_task_pays_and_the_others_go_on_once_a_task_has_mended_it() {
    let cluster = cluster_with_tests();
    push_to_main(&cluster, &[("shop.sh", WRONG_SHOP)]);
    // Its first try does not mend it.
    let mend = "[ $GATERAFT_TASK != mend ] || ! grep -q 'not ok' \"$GATERAFT_PROMPT_FILE\" || sed -i s/110/120/ shop.sh";
    cluster.apply_check(&agent(mend, 4), &format!("{TESTS}{}", reviewer("")));
    let others = ["t2", "t3", "t4", "t5", "t6"];
    ["t1"].iter().chain(&others).for_each(|id| cluster.submit(id, &[]));

    cluster.settles_at("t1", "blocked");
    for id in others {
        let waits = || text(&cluster.task(id)["waiting_for"]).to_owned();
        until("the task to wait for the base", || {
            waits().contains("main itself fails check; task t1")
        });
        assert_eq!(checks(&cluster.task(id)), ["check fails_on_base", "review not_run"]);
    }
    assert_eq!(["agent t1", "agent", "review", "base"].map(|it| count(&cluster, it)), [4, 9, 0, 1]);

    cluster
        .run(&["task", "submit", "shop", "--id", "mend", "--title", "Fix the failing test"])
        .ok();
    cluster.settles_at("mend", "awaiting_user");
    assert!(text(&cluster.task("t2")["waiting_for"]).contains("task mend mends it"));
    cluster.run(&["task", "merge", "shop", "mend"]).ok();

    others.iter().for_each(|id| drop(cluster.settles_at(id, "awaiting_user")));
    assert_eq!(["agent", "review"].map(|it| count(&cluster, it)), [11, 6]);
}

#[test]
fn a_failure_of_its_own_costs_a_correction_even_on_a_red_base() {
    let cluster = cluster_with_tests();
    push_to_main(&cluster, &[("shop.sh", WRONG_SHOP)]);
    let own = "[ $GATERAFT_TASK = t1 ] || if [ -e tests/own.sh ]; then rm tests/own.sh; else echo false > tests/own.sh; fi";
    cluster.apply_check(&agent(own, 2), TESTS);
    ["t1", "t2"].iter().for_each(|id| cluster.submit(id, &[]));

    until("t2 to wait for the base", || {
        cluster.task("t2")["waiting_for"].to_string().contains("itself fails")
    });
    assert_eq!(count(&cluster, "agent t2"), 2);
    push_to_main(&cluster, &[("shop.sh", SHOP)]);
    cluster.settles_at("t2", "awaiting_user");
}

#[test]
fn a_failure_beside_another_run_counts_only_if_it_comes_again_alone() {
    let cluster = Cluster::small();
    let port = "note run; hold both; mkdir \"$TEST_FOLDER\"/port || { touch \"$TEST_FOLDER\"/released-clash; exit 1; }
        hold clash; rmdir \"$TEST_FOLDER\"/port";
    cluster.apply_check(&agent("", 2), &format!("run = '''{port}'''"));
    ["t1", "t2"].iter().for_each(|id| cluster.submit(id, &[]));
    until("both checks to start", || count(&cluster, "run") == 2);
    cluster.release("both");

    for id in ["t1", "t2"] {
        assert_eq!(checks(&cluster.settles_at(id, "awaiting_user")), ["check passed"]);
    }
    assert_eq!([count(&cluster, "agent"), count(&cluster, "run")], [2, 3]);
    assert_eq!(cluster.json(&["project", "show", "shop"])["flaky_tests"], serde_json::json!([]));
}

#[test]
fn a_flaky_test_is_recorded_and_costs_nothing_unless_the_change_brings_it_in() {
    let every_other_run = |name: &str| {
        format!("rmdir \"$TEST_FOLDER\"/{name} 2> /dev/null || ! mkdir \"$TEST_FOLDER\"/{name}\n")
    };
    let cluster = cluster_with_tests();
    cluster.apply_check("", TESTS);

    cluster.sends_back("adds", &[("tests/test_new.sh", &every_other_run("new"))]);
    assert!(
        cluster.task("adds")["verdicts"][0]["findings"].to_string().contains("has brought it in")
    );
    let racy = format!("{{ {} }} || exit 1\n{SHOP}", every_other_run("racy"));
    assert_eq!(
        cluster.approves("racy", &[("shop.sh", &racy)])["concerns"][0]["kind"],
        "flaky_test"
    );

    push_to_main(&cluster, &[("tests/test_old.sh", &every_other_run("old"))]);
    let task = cluster.approves("innocent", &[("notes.txt", "Hello")]);
    assert_eq!(
        (checks(&task), &task["concerns"]),
        (vec!["check flaky".into()], &serde_json::json!([]))
    );
    let flaky = &cluster.json(&["project", "show", "shop"])["flaky_tests"];
    assert!(items(flaky).len() == 1 && flaky[0]["test"] == "tests/test_old.sh", "{flaky}");
}

#[test]
fn a_change_that_breaks_setup_goes_back_to_its_agent_and_a_broken_base_does_not() {
    let cluster = Cluster::small();
    cluster.repo.push("main", &[("install.sh", "true\n")]);
    let script = "if grep -q 'no such package' \"$GATERAFT_PROMPT_FILE\"; then echo true; else echo 'echo no such package; false'; fi > install.sh";
    cluster.apply_check(&format!("setup = 'sh install.sh'\n{}", agent(script, 1)), "run = 'true'");
    cluster.submit("t1", &[]);
    let task = cluster.settles_at("t1", "awaiting_user");
    assert_eq!(verdicts(&task), ["qa changes_requested", "qa approved"]);
    assert_eq!(task["verdicts"][0]["findings"][0]["check"], "setup");

    push_to_main(&cluster, &[("install.sh", "false\n")]);
    cluster.submit_change("t2", &[("notes.txt", "Hello")]);
    cluster.blocks("t2", "infra", "exited with status 1");
}

#[test]
fn a_task_that_is_to_mend_the_bases_setup_gets_its_agent_and_a_concern_for_the_tests_not_compared()
{
    let cluster = cluster_with_tests();
    push_to_main(&cluster, &[("install.sh", "echo no such package; false\n")]);
    let script =
        "grep -q 'no such package' \"$GATERAFT_PROMPT_FILE\" && echo 'false || true' > install.sh";
    cluster.apply_check(&format!("setup = 'sh install.sh'\n{}", agent(script, 1)), TESTS);
    cluster.run(&["task", "submit", "shop", "--id", "mend", "--title", "Fix the setup"]).ok();
    let concerns = cluster.settles_at("mend", "awaiting_user")["concerns"].to_string();
    assert!(concerns.contains("not_compared"), "{concerns}");
}

#[test]
fn a_script_that_asks_something_of_every_change_is_not_taken_for_a_red_base() {
    let cluster = Cluster::small();
    let script = "git diff --name-only $GATERAFT_BASE_COMMIT HEAD | grep -q NEWS\n";
    cluster.repo.push("main", &[("has-news.sh", script)]);
    cluster.apply_check("", "run = 'sh ./has-news.sh'");
    cluster.sends_back("t1", &[("notes.txt", "Hello")]);
    assert_eq!(checks(&cluster.task("t1")), ["check failed"]);
}
