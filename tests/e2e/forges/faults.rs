//! GitHub and the workers fail, and nothing happens twice.

use std::ffi::OsStr;

use gateraft_test_forges::Fault::*;
use gateraft_test_forges::github::TOKEN;

use super::shop::*;

#[test]
fn three_dependent_tasks_land_through_lost_replies_an_outage_a_rate_limit_and_killed_processes() {
    let mut shop = Shop::on(Cluster::start(3));
    let flawed = "[ -e c ] || [ $GATERAFT_TASK != c ] || echo 'cc @ada, fixes #7' > bug";
    shop.apply(&AGENT.replace("rm -f bug", &format!("rm -f bug; {flawed}")), "");
    shop.start_worker("w1", TOKEN);
    let plan = |shop: &Shop, faults: &[_]| {
        faults.iter().for_each(|&(method, part, fault)| shop.api().inject(method, part, fault));
    };
    let restart_when_struck = |shop: &mut Shop| {
        shop.api().await_faults();
        shop.cluster.kill("w1");
        shop.start_worker("w1", TOKEN);
    };
    plan(&shop, &[("POST", "pulls", LostReply), ("POST", "statuses", LostReply)]);
    plan(&shop, &[("PUT", "merge", BadGateway), ("PUT", "merge", LostReply)]);
    shop.cluster.submit("a", &[]);
    shop.cluster.submit("b", &["--after", "a"]);
    shop.cluster.submit("c", &["--after", "b", "--prompt", "Add c, please"]);

    shop.cluster.settles_at("a", "awaiting_user");
    plan(&shop, &[("POST", "pulls", Hang)]);
    shop.cluster.merge("a", "done");

    restart_when_struck(&mut shop);
    assert_eq!(events(&shop.cluster.settles_at("b", "awaiting_user"), "rescued").len(), 1);
    plan(&shop, &[("POST", "pulls", RateLimit)]);
    shop.cluster.kill_leader();
    shop.forge.merge(2, MergeMethod::Merge);

    let waited = events(&shop.await_status("c", "awaiting_user", 3), "postponed");
    assert!(waited[0].contains("put off for 2 s: GitHub's rate limit is reached"), "{waited:?}");
    plan(&shop, &[("PUT", "merge", Hang)]);
    shop.cluster.run(&["task", "merge", "shop", "c"]).ok();
    restart_when_struck(&mut shop);
    shop.cluster.settles_at("c", "done");

    for (number, id) in [(1, "a"), (2, "b"), (3, "c")] {
        let (task, pull) = (shop.cluster.task(id), shop.pull(number));
        assert_eq!(pull.branch, format!("gateraft/{id}"));
        assert_eq!(task["commit"], pull.head);
        assert_eq!(pull.state, PullState::Merged(text(&task["merged_as"]).into()));
        assert_eq!(task["pull_request"]["state"], "merged");
        assert_eq!(
            shop.statuses_of(&pull.head),
            ["gateraft/qa success", "gateraft/secops success"]
        );
        assert!(events(&task, "merged_ungated").is_empty());
    }
    let history = shop.forge.git(&["log", "--first-parent", "--format=%s", "main"]);
    assert_eq!(
        history,
        "Add a thing (#3)\nMerge pull request #2 from acme/gateraft/b\nAdd a thing (#1)\nChange"
    );
    assert_eq!((shop.api().count("POST pulls 201"), shop.forge.early_calls()), (3, 0));
    assert_eq!(shop.cluster.notes(), ["agent a", "agent b", "agent c", "agent c"]);
    let body = shop.pull(3).body;
    for part in ["Add c, please", "| `secops` | Approved |", "qa asked for changes", "$0.50"] {
        assert!(body.contains(part), "{part}: {body}");
    }
    assert!(!body.contains("ada"), "a check's output is in the body: {body}");
    // The branch is deleted, and this worker has never had the commit.
    shop.cluster.kill("w1");
    shop.cluster.start_worker("w2", 1);
    assert!(shop.cluster.run(&["task", "diff", "shop", "a"]).ok().contains("+draft"));
}

#[test]
fn an_outage_is_shown_and_holds_no_slot_and_no_agent() {
    let shop = Shop::start();
    shop.publish("old");
    shop.api().set_down(true);
    let more_than_the_slots = ["t1", "t2", "t3", "t4", "t5"];

    more_than_the_slots.iter().for_each(|id| shop.cluster.submit(id, &[]));

    for id in more_than_the_slots {
        until("the wait to show", || {
            let task = shop.cluster.task(id);
            task["status"] == "publishing" && text(&task["waiting_for"]).ends_with("with 502")
        });
    }
    let shown = || shop.cluster.run(&["task", "show", "shop", "old"]).ok();
    until("the poll's problem", || shown().contains("GET /repos/acme/shop/pulls/1 with 502"));
    shop.api().set_down(false);
    more_than_the_slots.iter().for_each(|id| drop(shop.cluster.settles_at(id, "awaiting_user")));
    until("the problem to go", || !shown().contains("Not polled"));
}

#[test]
fn a_poll_that_finds_no_change_writes_nothing_and_is_answered_from_the_cache() {
    let shop = Shop::start();
    shop.publish("t1");
    shop.forge.review("eve", 1, Review::request_changes("No."));
    shop.await_poll(1);
    let applied = || shop.cluster.json(&["cluster", "status"])["members"][0]["applied"].take();
    let before = applied();
    shop.api().forget_calls();

    shop.await_poll(1);

    assert_eq!(applied(), before);
    let calls = shop.api().calls().lines();
    assert!(calls.iter().all(|call| call.ends_with(" 304")), "{calls:?}");
}

#[test]
fn a_task_that_is_cancelled_after_a_lost_reply_leaves_no_pull_request_open() {
    let shop = Shop::start();
    shop.api().inject("POST", "pulls", Hang);
    shop.cluster.submit("t1", &[]);
    shop.api().await_faults();

    shop.cluster.run(&["task", "cancel", "shop", "t1"]).ok();

    until("the close", || shop.cluster.task("t1")["pull_request"]["state"] == "closed");
    assert_eq!(shop.pull(1).state, PullState::Closed);
}

#[test]
fn a_pull_request_that_is_changed_and_merged_before_its_number_is_known_is_the_only_one() {
    let mut shop = Shop::start();
    shop.api().inject("POST", "pulls", Hang);
    shop.cluster.submit("t1", &[]);
    shop.api().await_faults();

    shop.push_onto("gateraft/t1", ("more", ""));
    let commit = shop.forge.merge(1, MergeMethod::Squash);
    shop.cluster.kill("w1");
    shop.start_worker("w1", TOKEN);

    assert_eq!(shop.await_status("t1", "done", 2)["merged_as"], commit);
    assert_eq!(shop.opening_calls(), 1);
}

#[test]
fn a_head_that_github_is_slow_to_update_is_not_taken_for_a_push() {
    let shop = Shop::start();
    shop.publish("t1");
    shop.forge.set(|it| it.lags = true);

    shop.cluster.run(&["task", "request-changes", "shop", "t1", "--comment", "More."]).ok();
    until("the wait", || !events(&shop.cluster.task("t1"), "postponed").is_empty());
    shop.forge.set(|it| it.lags = false);

    let task = shop.cluster.settles_at("t1", "awaiting_user");
    assert!(events(&task, "pushed").is_empty() && task["commit"] == shop.pull(1).head);
}

#[test]
fn the_token_is_in_no_log_message_or_environment_and_a_wrong_one_blocks_with_the_cause() {
    let mut shop = Shop::on(Cluster::start(1));
    shop.apply(AGENT, "");
    let wrong = format!("{TOKEN}-expired");
    shop.start_worker("w1", &wrong);
    shop.cluster.submit("t1", &[]);
    let blocked = shop.cluster.settles_at("t1", "blocked");
    let reason = text(&blocked["blocked"]["reason"]);
    assert!(reason.contains("Bearer [secret]; the worker's token is wrong"), "{reason}");

    // This worker has no token, and only the other one has the label.
    shop.cluster.kill("w1");
    shop.cluster.start_worker("w1", 4);
    shop.cluster.spawn_worker("w2", &["--label", "hub"], &[(TOKEN_ENV, OsStr::new(TOKEN))]);
    shop.apply(AGENT, "labels = ['hub']");
    shop.cluster.run(&["task", "unblock", "shop", "t1"]).ok();
    shop.cluster.settles_at("t1", "awaiting_user");
    shop.cluster.merge("t1", "done");

    let log = shop.cluster.log_of("t1");
    assert!(log.contains("SHOP_NAME=x") && !log.contains("SHOP_HUB"), "{log}");
    for file in walkdir::WalkDir::new(shop.cluster.path("")).into_iter().flatten() {
        let content = std::fs::read(file.path()).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&content).contains(TOKEN), "{file:?}");
    }
}
