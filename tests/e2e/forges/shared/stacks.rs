//! Tasks that start on each other's approved work, as pull requests.

use super::*;

/// The pull requests 1, 2 and 3, of the tasks `a`, `b` and `c`, each after the one before.
fn stack() -> Shop {
    let shop = Shop::start();
    shop.apply_with_keys("stack = true", &format!("{AGENT}; echo $GATERAFT_TASK >> log"), "");
    shop.publish("a");
    shop.forge.push_to_main(&[("news", "")]);
    for (id, below) in [("b", "a"), ("c", "b")] {
        shop.cluster.submit(id, &["--after", below]);
        shop.cluster.settles_at(id, "awaiting_user");
    }
    shop
}

/// The files that a pull request shows as changed.
fn shown_by(shop: &Shop, number: u64) -> String {
    let PullRequest { base, head, .. } = shop.pull(number);
    shop.forge.git(&["diff", "--name-only", &format!("{base}...{head}")]).replace('\n', " ")
}

#[test]
fn each_pull_request_of_a_stack_shows_its_own_change_and_all_land_on_one_command() {
    let shop = stack();
    assert_eq!([1, 2, 3].map(|it| shop.pull(it).base), ["main", "gateraft/a", "gateraft/b"]);
    assert_eq!([1, 2, 3].map(|it| shown_by(&shop, it)), ["a log", "b log", "c log"]);
    assert_eq!(shop.statuses_of(&shop.pull(2).head).pop().unwrap(), "gateraft/secops pending");
    let start = shop.forge.tip("main");

    shop.cluster.run(&["task", "merge", "shop", "--all", "--wait", "--timeout", "180s"]).ok();

    assert_eq!(shop.forge.git(&["show", "main:log"]), "a\nb\nc");
    shop.assert_gated_since(&start);
    for pull in [1, 2, 3].map(|it| shop.pull(it)) {
        assert!(pull.base == "main" && matches!(pull.state, PullState::Merged(_)), "{pull:?}");
    }
    assert_eq!(shop.cluster.notes().len(), 3);
}

#[test]
fn when_the_lowest_lands_the_others_follow_it_and_can_be_merged_at_once() {
    let shop = stack();

    shop.forge.merge(1, MergeMethod::Squash);

    shop.await_status("b", "awaiting_user", 4);
    shop.await_status("c", "awaiting_user", 4);
    assert_eq!([2, 3].map(|it| shop.pull(it).base), ["main", "gateraft/b"]);
    assert_eq!([2, 3].map(|it| shown_by(&shop, it)), ["b log", "c log"]);
    assert_eq!(shop.statuses_of(&shop.pull(2).head).pop().unwrap(), "gateraft/secops success");
    // The second command comes while c is being brought up to date.
    for id in ["b", "c"] {
        shop.cluster.run(&["task", "merge", "shop", id, "--wait", "--timeout", "90s"]).ok();
    }
    assert_eq!(shop.forge.git(&["show", "main:log"]), "a\nb\nc");
    assert_eq!((shop.cluster.notes().len(), shop.forge.pull_count()), (3, 3));
}
