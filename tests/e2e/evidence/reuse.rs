//! One result for each check, which is reused while its key is the same.

use super::*;

#[test]
fn each_check_shows_its_result_time_tests_and_cost_and_no_reviewer_reads_what_has_failed() {
    let cluster = cluster_with_tests();
    let review = reviewer("").replace("[[gate.check]]\nname = 'review'", "");
    cluster.apply_check("", &format!("{review}[[gate.check]]\nname = 'tests'\n{TESTS}"));

    let task = cluster.approves("good", &[("notes.txt", "Hello")]);
    let [review, tests] = [0, 1].map(|index| &task["verdicts"][0]["checks"][index]);
    assert_eq!((&review["cost_micros"], &tests["tests"]["passed"]), (&250_000.into(), &1.into()));
    assert!(tests["duration_ms"].as_u64().unwrap() > 0);
    let shown = cluster.run(&["task", "show", "shop", "good"]).ok();
    assert!(shown.contains(" s; tests: 1 passed") && shown.contains(" s; $0.25)"), "{shown}");

    cluster.sends_back("bad", &[("shop.sh", WRONG_SHOP)]);
    assert_eq!(checks(&cluster.task("bad")), ["check not_run", "tests failed"]);
    assert_eq!(count(&cluster, "review"), 1);
}

#[test]
fn a_moved_base_runs_the_tests_again_and_pays_no_reviewer_but_a_retry_runs_everything() {
    let cluster = cluster_with_tests();
    let lines = |first: &str, last: &str| format!("{first}{}{last}", " a line\n".repeat(20));
    push_to_main(&cluster, &[("list.txt", &lines("", ""))]);
    cluster.apply_check("", &format!("{TESTS}{}", reviewer("")));
    cluster.approves("t1", &[("list.txt", &lines("", "Last\n"))]);

    let same = cluster.approves("same", &[("list.txt", &lines("", "Last\n"))]);
    assert_eq!(checks(&same), ["check passed reused", "review passed reused"]);
    assert_eq!(same["spent_micros"], 0);

    cluster.run(&["task", "retry", "shop", "same"]).ok();
    assert_eq!(
        checks(&cluster.settles_at("same", "awaiting_user")),
        ["check passed", "review passed"]
    );

    push_to_main(&cluster, &[("list.txt", &lines(" First\n", ""))]);
    let test_runs = count(&cluster, "change");
    cluster.merge("t1", "done");
    assert_eq!([count(&cluster, "change"), count(&cluster, "review")], [test_runs + 1, 2]);
}

#[test]
fn a_rescue_goes_on_from_the_finished_checks_and_repeats_only_one_whose_files_it_needs() {
    let mut cluster = Cluster::with_lease(1, LEASE);
    cluster.start_worker("w1", 1);
    cluster.repo.push("main", &[(".gitignore", "built\n")]);
    let on_change = |script: &str| format!("'[ ! -e new ] || {{ {script}; }}'");
    let more =
        |name, script| format!("\n[[gate.check]]\nname = '{name}'\nrun = {}", on_change(script));
    let build = more("build", "note build; cp new built");
    let last = more("last", "note last; hold last; cmp new built");
    cluster
        .apply_check("", &format!("run = {}{build}{last}{}", on_change("note lint"), reviewer("")));
    cluster.submit_change("t1", &[("new", "1")]);
    cluster.await_notes(3);

    cluster.kill("w1");
    cluster.release("last");
    cluster.start_worker("w2", 1);

    let task = cluster.settles_at("t1", "awaiting_user");
    assert_eq!(
        checks(&task),
        ["check passed reused", "build passed reused", "last passed", "review passed"]
    );
    assert_eq!(cluster.notes(), ["lint", "build", "last", "build", "last", "review"]);
}

#[test]
fn a_command_that_reads_the_commits_message_or_the_tasks_id_is_not_reused_for_another() {
    let cluster = Cluster::small();
    let by_message = "git log -1 | grep -v ^Date | grep good";
    cluster
        .repo
        .push("main", &[("message.sh", by_message), ("id.sh", "test $GATERAFT_TASK = good3")]);
    let commands = ["test $GATERAFT_TASK = good0", by_message, "sh message.sh", "sh ./id.sh"];
    for (round, command) in commands.iter().enumerate() {
        cluster.apply_check("", &format!("run = '{command}'"));
        for (name, status) in [("good", "awaiting_user"), ("bad", "changes_requested")] {
            let (id, Repo { checkout, remote }) = (format!("{name}{round}"), &cluster.repo);
            git(checkout, &["reset", "--hard", &cluster.repo.tip("main")]);
            cluster.repo.push(&id, &[("a", "The same files")]);
            git(checkout, &["reset", "--soft", &cluster.repo.tip("main")]);
            git(checkout, &["commit", "--message", name]);
            git(checkout, &["push", "--force", remote.to_str().unwrap(), &format!("HEAD:{id}")]);
            cluster.submit(&id, &["--branch", &id]);
            cluster.settles_at(&id, status);
        }
    }
}
