//! Checks, diffs and leftovers that would use up a worker.

use std::fs;

use crate::harness::*;

#[test]
fn a_worker_that_digests_huge_reports_keeps_its_steps() {
    let mut cluster = Cluster::with_lease(1, LEASE);
    let result = r#"{"ruleId":"r","level":"note","message":{"text":"found"},"locations":[{"physicalLocation":{"artifactLocation":{"uri":"new"},"region":{"startLine":1}}}]}"#;
    let results = vec![result; 400_000].join(",");
    let report = format!(
        r#"{{"version":"2.1.0","runs":[{{"tool":{{"driver":{{"name":"s"}}}},"results":[{results}]}}]}}"#
    );
    fs::write(cluster.path("report"), report).unwrap();
    let scan = "note $GATERAFT_WORKER; hold scan; cp \"$TEST_FOLDER/report\" \"$GATERAFT_REPORT\"";
    cluster.apply_check("", &format!("run = '{scan}'\nformat = 'sarif'\ncount = 'all'"));
    // With one thread for all, a single step that kept it busy would silence the worker.
    cluster.spawn_worker_with("w1", &[("TOKIO_WORKER_THREADS", "1".as_ref())]);
    cluster.submit_change("t1", &[("new", "line\n")]);
    cluster.await_notes(1);
    cluster.start_worker("w2", 1);

    cluster.release("scan");

    let task = cluster.settles_at("t1", "awaiting_user");
    assert_eq!(cluster.notes(), ["w1"], "{task:#}");
}

#[test]
fn a_diff_over_the_limit_is_refused_and_holds_up_no_other() {
    let cluster = Cluster::small();
    cluster.apply_check("", "run = 'true'");
    cluster.approves("huge", &[("data", &"A line of the data.\n".repeat(3_600_000))]);
    cluster.approves("small", &[("new", "text\n")]);

    std::thread::scope(|scope| {
        let huge = scope.spawn(|| cluster.run(&["task", "diff", "shop", "huge"]));
        assert!(cluster.run(&["task", "diff", "shop", "small"]).ok().contains("+text"));
        huge.join().unwrap().refused_with("more than the limit of 64 MiB");
    });
}

#[test]
fn checks_that_leave_15000_nested_folders_harm_no_step_and_leave_nothing() {
    let mut cluster = Cluster::start(1);
    cluster.start_worker("w1", 1);
    cluster.repo.push("main", &[(".gitignore", "ignored\n")]);
    // Each round moves the nest below 500 new levels, so that no path that is used is long.
    let nest = format!("{}d", "d/".repeat(499));
    let script = format!(
        "for top in untracked ignored \"$GATERAFT_CACHE_DIR/deep\"; do mkdir -p \"$top\"; \
         for round in $(seq 30); do mkdir -p \"$top.new/{nest}\"; mv \"$top\" \"$top.new/{nest}/x\"; \
         mv \"$top.new\" \"$top\"; done; done"
    );
    cluster.apply_check(
        "",
        &format!("run = 'set -e; {script}'\n[[gate.check]]\nname = 'next'\nrun = 'true'"),
    );
    // A disk that discards each block as it is freed may take milliseconds for each of 45,000 folders.
    let deadline = DEADLINE * 10;
    let approves = |id| {
        cluster.submit_change(id, &[("a", id)]);
        let timeout = format!("{}s", deadline.as_secs());
        cluster.run(&["task", "wait", "shop", id, "--timeout", &timeout]);
        cluster.settles_at(id, "awaiting_user")
    };
    approves("t1");

    cluster.apply_check("", "run = 'test ! -e ignored && test ! -e untracked'");

    assert_eq!(items(&approves("t2")["attempts"]).len(), 1);
    within(deadline, "the folders to be removed", || {
        let find = "find . -mindepth 40 -print -quit 2> /dev/null || echo changed";
        shell(&cluster.path("w1"), find).is_empty().then_some(())
    });
}

#[test]
fn a_workers_clone_keeps_no_ref_of_a_merged_task() {
    let cluster = Cluster::small();
    cluster.apply_shop("date > $GATERAFT_TASK", "true", "true");
    for id in ["t1", "t2", "t3"] {
        if id == "t1" {
            cluster.submit_change(id, &[("own", "1")])
        } else {
            cluster.submit(id, &[])
        }
        cluster.settles_at(id, "awaiting_user");
        cluster.merge(id, "done");
    }

    let refs =
        || git(&cluster.path("w1/clones/shop.git"), &["for-each-ref", "--format=%(refname)"]);
    until("the refs to go", || refs() == "refs/fetched/main\nrefs/last-forgotten");
    assert!(cluster.run(&["task", "diff", "shop", "t1"]).ok().contains("+++ b/own"));
}
