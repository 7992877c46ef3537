//! From issues to merged pull requests, with no command after `project apply`.

use super::*;

#[test]
fn three_issues_are_merged_and_closed_through_a_review_a_failed_check_and_a_killed_leader() {
    let mut shop = Shop::on(Cluster::start(3));
    shop.forge.protect(Some(Protection::default().requiring("ci")));
    shop.start_worker("w1", &shop.forge.token());
    shop.cluster.await_newest_format();
    shop.apply(AGENT, INTAKE);
    let issues =
        ["One", "Two", "Three"].map(|title| shop.forge.open_issue("ada", title, "Please."));
    issues.iter().for_each(|it| shop.forge.label("ada", *it, "gateraft"));
    let pulls = [4, 5, 6];
    let await_green_gates = |shop: &Shop, number, replaced: &str| {
        eventually("the statuses", || {
            let head = Some(shop.pull(number).head).filter(|head| head != replaced)?;
            shop.statuses_of(&head).contains(&"gateraft/secops success".into()).then_some(head)
        })
    };

    until("the pull requests", || shop.forge.pull_count() == 3);
    let heads = pulls.map(|number| await_green_gates(&shop, number, ""));
    shop.forge.review("ada", pulls[0], Review::request_changes("In cents."));
    shop.forge.set_status(&heads[1], "ci", "failure", "It is too slow.");
    shop.cluster.kill_leader();
    await_green_gates(&shop, pulls[0], &heads[0]);
    await_green_gates(&shop, pulls[1], &heads[1]);
    let start = shop.forge.tip("main");
    for number in pulls {
        if !shop.forge.contains(&shop.pull(number).head, &shop.forge.tip("main")) {
            let old = shop.pull(number).head;
            shop.forge.update_branch(number);
            await_green_gates(&shop, number, &old);
        }
        shop.forge.set_status(&shop.pull(number).head, "ci", "success", "");
        shop.forge.merge(number, MergeMethod::Squash);
    }

    for issue in issues {
        until("the close", || !shop.forge.issue(issue).is_open);
        assert!(matches!(&shop.own_comments(issue)[..], [only] if only.contains("`done`")));
    }
    shop.assert_gated_since(&start);
    assert_eq!((shop.forge.pull_count(), shop.cluster.notes().len()), (3, 5));
}
