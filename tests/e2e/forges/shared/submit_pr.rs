//! `task submit --pr`.

use super::*;

fn submit(shop: &Shop, id: &str, flags: &[&str]) {
    shop.cluster.run(&[&["task", "submit", "shop", "--id", id], flags].concat()).ok();
}

#[test]
fn a_persons_pull_request_is_corrected_on_top_and_stays_open_after_a_cancel() {
    let shop = Shop::start();
    let theirs = shop.forge.push("main", "fix", &[("bug", "It is broken.")]);
    shop.forge.open_pull("fix", "A fix", "Mine. Fixes #7");
    shop.forge.review("bo", 1, Review::request_changes("Long since done."));

    submit(&shop, "t1", &["--pr", "1"]);

    let task = shop.cluster.settles_at("t1", "awaiting_user");
    assert_eq!(verdicts(&task), ["qa changes_requested", "qa approved", "secops approved"]);
    assert!(task["commit"] == shop.forge.tip("fix") && shop.forge.contains("fix", &theirs));
    assert!(shop.pull(1).body.starts_with("Mine. Fixes #7\n\n<!-- gateraft"));
    assert_eq!((shop.opening_calls(), shop.forge.tip("gateraft/t1")), (0, "".into()));
    submit(&shop, "twin", &["--pr", "1"]);
    shop.cluster.blocks("twin", "operator", "pull request #1 belongs to task t1");

    shop.cluster.run(&["task", "cancel", "shop", "t1"]).ok();
    until("the last word", || shop.pull(1).body.contains("The task is `cancelled`"));
    assert_eq!(shop.pull(1).state, PullState::Open);
    submit(&shop, "typo", &["--pr", "99"]);
    shop.cluster.blocks("typo", "infra", "pulls/99 with 404");
}

#[test]
fn a_fork_runs_only_with_the_flag_and_its_author_makes_the_corrections() {
    let shop = Shop::start();
    let push_to_fork = |file| shop.forge.push_to_fork("main", &[file]);
    let flawed = push_to_fork(("bug", "It is broken."));
    shop.forge.open_pull_from_fork("A gift", "");

    submit(&shop, "unasked", &["--pr", "1"]);
    let refused = shop.cluster.blocks("unasked", "operator", "--allow-fork");
    assert!(refused["commit"].is_null() && shop.pull(1).body.is_empty());

    submit(&shop, "t1", &["--pr", "1", "--allow-fork"]);
    shop.cluster.settles_at("t1", "changes_requested");
    until("the correction", || shop.pull(1).body.contains("qa asked for changes"));
    assert!(!shop.pull(1).body.contains("It is broken."), "a command's output is in the body");
    assert!(shop.statuses_of(&flawed).contains(&"gateraft/qa failure".into()));

    let push_and_allow = |file| {
        let (pushed, runs) = (push_to_fork(file), shop.gated().len());
        shop.await_block("t1", &pushed[..10]);
        assert_eq!(shop.gated().len(), runs);
        shop.cluster.run(&["task", "unblock", "shop", "t1"]).ok();
        pushed
    };
    let mended = push_and_allow(("fix", ""));
    assert_eq!(shop.await_status("t1", "awaiting_user", 3)["commit"], mended);

    shop.forge.review("ada", 1, Review::request_changes("Name it better."));
    shop.await_status("t1", "changes_requested", 3);
    // The answer fails QA, and the push that mends it does not bring the review back.
    push_and_allow(("bug", "Again."));
    shop.await_status("t1", "changes_requested", 4);
    push_and_allow(("better", ""));
    shop.await_status("t1", "awaiting_user", 6);
    shop.cluster.merge("t1", "done");
    assert!(shop.cluster.notes().is_empty());
}

#[test]
fn consent_to_a_forks_commit_covers_no_later_one_and_a_fork_that_is_behind_is_not_merged() {
    let shop = Shop::start();
    shop.forge.push_to_fork("main", &[("gift", "")]);
    shop.forge.open_pull_from_fork("A gift", "");
    submit(&shop, "t1", &["--pr", "1", "--allow-fork"]);
    shop.cluster.settles_at("t1", "awaiting_user");
    shop.await_block("t1", &shop.forge.push_to_fork("main", &[("read", "")])[..10]);

    let unread = shop.forge.push_to_fork("main", &[("unread", "")]);
    shop.await_poll(1);
    shop.cluster.run(&["task", "unblock", "shop", "t1"]).ok();

    shop.await_block("t1", &unread[..10]);
    assert!(shop.gated().iter().all(|files| !files.contains("unread")), "{:?}", shop.gated());
    shop.cluster.run(&["task", "unblock", "shop", "t1"]).ok();
    shop.cluster.settles_at("t1", "awaiting_user");
    shop.forge.push_to_main(&[("news", "")]);
    let refused = shop.cluster.merge("t1", "blocked");
    assert!(
        text(&refused["blocked"]["reason"]).starts_with("the fork is behind main"),
        "{refused:#}"
    );
}
