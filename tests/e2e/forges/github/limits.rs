//! GitHub's limits on calls.

use std::time::Duration;

use super::*;

#[test]
fn calls_go_one_at_a_time_and_writes_a_second_apart() {
    let shop = Shop::start();
    shop.api().set_delay(Duration::from_millis(20));

    let ids = ["t1", "t2", "t3"];
    ids.iter().for_each(|id| shop.cluster.submit(id, &[]));
    ids.iter().for_each(|id| drop(shop.cluster.settles_at(id, "awaiting_user")));

    let calls = shop.api().calls();
    let gaps = calls.gaps_between_writes();
    assert!(gaps.len() >= 8 && gaps.iter().all(|gap| *gap >= Duration::from_secs(1)), "{gaps:?}");
    assert_eq!(calls.most_at_once(), 1);
}

#[test]
fn a_write_that_came_too_quickly_is_a_rate_limit_and_blocks_nothing() {
    let shop = Shop::start();
    shop.api().inject("POST", "pulls", Fault::TooQuickly);

    shop.cluster.submit("t1", &[]);

    let waited = eventually("the wait", || events(&shop.cluster.task("t1"), "postponed").pop());
    assert!(waited.contains("put off for 60 s: GitHub's rate limit is reached"), "{waited}");
}

#[test]
fn a_thousand_open_issues_cost_nothing_while_they_stand_still_and_are_taken_at_a_bounded_rate() {
    let shop = Shop::start();
    shop.forge.set(|it| it.page_size = 100);
    shop.forge.create_label("gateraft");
    let issues = Vec::from_iter((0..1_000).map(|_| shop.forge.open_issue("ada", "Add", "")));
    shop.apply(&format!("hold agent; {AGENT}"), INTAKE);
    shop.await_intake();
    let before = shop.forge.counted_calls();
    shop.await_intake();
    assert_eq!(shop.forge.counted_calls(), before);

    shop.between_polls(|| issues.iter().for_each(|it| shop.forge.label("ada", *it, "gateraft")));
    shop.api().forget_calls();
    shop.await_comment(9, "gateraft has this issue");

    // Between two lists come at most 8 visits, and all else that counts is the pages that have changed.
    let calls = shop.api().calls().0;
    let rounds = calls.split(|it| it.path == "issues" && it.query.ends_with("page=1"));
    for round in rounds {
        let counted = round.iter().filter(|it| it.status != Some(304) && it.path != "/api/graphql");
        assert!(counted.count() <= 10 + 8 * 4, "{round:?}");
    }
}
