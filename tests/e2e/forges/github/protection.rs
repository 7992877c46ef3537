//! Merging under each kind of protection that GitHub has.

use super::*;

fn loose() -> Option<Protection> {
    Some(Protection { must_be_up_to_date: false, ..Protection::default() })
}

#[test]
fn a_base_that_takes_a_push_gets_a_batch_with_one_run_and_shows_each_pull_request_as_merged() {
    let shop = Shop::start();
    shop.forge.protect(None);
    shop.apply_with_keys("stack = true", AGENT, "");
    ["a", "b", "c"].iter().for_each(|id| drop(shop.publish(id)));
    shop.cluster.submit("d", &["--after", "c"]);
    shop.cluster.settles_at("d", "awaiting_user");
    let runs = shop.gated().len();

    shop.cluster.run(&["task", "merge", "shop", "--all", "--wait", "--timeout", "90s"]).ok();

    assert_eq!(shop.gated()[runs..], [shop.files_of("main")]);
    for (id, number) in ["a", "b", "c", "d"].iter().zip(1..) {
        until("the last poll", || shop.cluster.task(id)["pull_request"]["state"] == "merged");
        let (task, pull) = (shop.cluster.task(id), shop.pull(number));
        assert!(pull.base == "main" && shop.forge.contains("main", &pull.head), "{pull:?}");
        assert!(events(&task, "merged_ungated").is_empty() && events(&task, "pushed").is_empty());
    }
    assert_eq!(shop.merge_calls(), 0);
}

#[test]
fn a_batch_that_the_base_has_overtaken_takes_its_own_commits_for_no_persons_push() {
    let shop = Shop::start();
    shop.forge.protect(None);
    shop.apply_with_keys("stack = true", AGENT, "");
    ["a", "b"].iter().for_each(|id| drop(shop.publish(id)));
    shop.cluster.submit("c", &["--after", "b"]);
    shop.cluster.settles_at("c", "awaiting_user");
    // By then the branch of b has its commit of the candidate.
    let retarget = shop.api().hold("PATCH", "pulls/3");

    shop.cluster.run(&["task", "merge", "shop", "--all"]).ok();
    retarget.then(|| shop.forge.push_to_main(&[("news", "")]));

    let task = shop.cluster.settles_at("c", "done");
    assert_eq!(events(&task, "base_moved").len(), 1);
    assert!(events(&shop.cluster.task("b"), "pushed").is_empty());
    assert_eq!(shop.gated().pop().unwrap(), shop.files_of("main"));
}

#[test]
fn a_base_that_takes_no_push_and_merges_outdated_branches_is_refused_with_the_cure() {
    let shop = Shop::start();
    shop.forge.protect(loose());
    shop.publish("t1");

    let refused = shop.cluster.merge("t1", "blocked");

    assert!(text(&refused["blocked"]["reason"]).ends_with("require that branches be up to date"));
    assert!(shop.cluster.run(&["doctor"]).stdout.contains("`task merge` is refused"));
    assert_eq!(shop.merge_calls(), 0);
    shop.forge.protect(Some(Protection::default()));
    shop.cluster.merge("t1", "done");
}

#[test]
fn under_a_rule_that_cannot_be_read_a_tree_that_lands_ungated_is_told() {
    let shop = Shop::start();
    shop.forge.set(|it| it.rules = Rules::Classic);
    shop.forge.protect(loose());
    shop.publish("t1");
    assert!(shop.cluster.run(&["doctor"]).stdout.contains("the token may not read whether main"));
    let merge = shop.api().hold("PUT", "merge");

    shop.cluster.run(&["task", "merge", "shop", "t1"]).ok();
    merge.then(|| shop.forge.push_to_main(&[("news", "")]));

    assert_eq!(events(&shop.cluster.settles_at("t1", "done"), "merged_ungated").len(), 1);
}
