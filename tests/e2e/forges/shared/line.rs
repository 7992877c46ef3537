//! The base moves only to a tree that the gates have passed, however many pull requests are in line.

use super::*;

#[test]
fn a_push_to_the_base_just_before_the_forges_merge_lands_no_ungated_tree() {
    let shop = Shop::start();
    if shop.forge.name() == "Gitea" {
        // It needs no rule there, and the rule would be too slow.
        shop.forge.protect(Some(Protection { must_be_up_to_date: false, ..Protection::default() }));
    }
    for method in MergeMethod::ALL {
        shop.apply(AGENT, &format!("merge_method = '{}'", method.name()));
        shop.publish(method.name());
        let merge = shop.api().hold("*", "merge");

        shop.cluster.run(&["task", "merge", "shop", method.name()]).ok();
        let pushed =
            merge.then(|| shop.forge.push_to_main(&[(&format!("news-{}", method.name()), "")]));

        let task = shop.cluster.settles_at(method.name(), "done");
        assert!(shop.forge.tip("main") != pushed && events(&task, "merged_ungated").is_empty());
        shop.assert_gated_since(&pushed);
    }
}

#[test]
fn all_that_is_approved_lands_on_one_command_and_each_tree_is_gated_once() {
    let shop = Shop::start();
    let (ids, start) = (["a", "b", "c", "d"], shop.forge.tip("main"));
    ids.iter().for_each(|id| drop(shop.publish(id)));
    let runs = shop.gated().len();

    shop.cluster.run(&["task", "merge", "shop", "--all", "--wait", "--timeout", "180s"]).ok();

    shop.assert_gated_since(&start);
    assert_eq!(shop.gated().len() - runs, ids.len() - 1, "{:?}", shop.gated());
    for (id, number) in ids.iter().zip(1..) {
        let task = shop.cluster.task(id);
        assert_eq!(shop.pull(number).state, PullState::Merged(text(&task["merged_as"]).into()));
    }
    assert_eq!(shop.cluster.notes().len(), ids.len());
    let candidates = |id| events(&shop.cluster.task(id), "candidate_passed").len();
    assert_eq!(ids.map(candidates), [0, 2, 2, 2]);
}

#[test]
fn of_two_that_clash_the_later_goes_back_to_its_agent_and_the_rest_land() {
    let shop = Shop::start();
    shop.apply(&AGENT.replace("rm -f bug", "[ ! -e right ] || { mv right other; exit; }"), "");
    let start = shop.forge.tip("main");
    ["left", "right", "third"].iter().for_each(|id| drop(shop.publish(id)));

    shop.cluster.run(&["task", "merge", "shop", "--all"]).ok();

    shop.cluster.settles_at("third", "done");
    until("the correction", || shop.cluster.notes().len() == 4);
    shop.cluster.settles_at("right", "awaiting_user");
    assert!(shop.last_prompt().contains("of task left"), "{}", shop.last_prompt());
    shop.assert_gated_since(&start);
}

#[test]
fn a_base_with_no_protection_takes_each_method_and_a_persons_commits() {
    let shop = Shop::start();
    shop.forge.protect(None);
    let start = shop.forge.tip("main");
    for (method, number) in MergeMethod::ALL.into_iter().zip(1..) {
        shop.apply(AGENT, &format!("merge_method = '{}'", method.name()));
        shop.publish(method.name());
        let pushed =
            shop.push_onto(&format!("gateraft/{}", method.name()), (&format!("more{number}"), ""));
        shop.await_status(method.name(), "awaiting_user", 4);
        let before = shop.forge.tip("main");

        let task = shop.cluster.merge(method.name(), "done");

        assert_eq!(task["merged_as"], shop.forge.tip("main"));
        let count = shop.forge.git(&["rev-list", "--count", &format!("{before}..main")]);
        let (commits, keeps_theirs) = match method {
            MergeMethod::Squash => ("1", false),
            MergeMethod::Merge => ("3", true),
            MergeMethod::Rebase => ("2", true),
        };
        assert_eq!((&*count, shop.forge.contains("main", &pushed)), (commits, keeps_theirs));
        until("its end", || shop.pull(number).state != PullState::Open);
        assert_eq!(shop.pull(number).state != PullState::Closed, keeps_theirs);
    }
    shop.assert_gated_since(&start);
}

#[test]
fn a_correction_after_the_base_was_merged_in_lands_by_the_method_rebase() {
    let shop = Shop::start();
    shop.apply(AGENT, "merge_method = 'rebase'");
    shop.publish("t1");
    let pushed = shop.push_onto("gateraft/t1", ("more", ""));
    shop.await_status("t1", "awaiting_user", 4);
    let news = shop.forge.push_to_main(&[("news", "")]);
    shop.cluster.run(&["task", "retry", "shop", "t1"]).ok();
    shop.await_status("t1", "awaiting_user", 6);

    shop.forge.review("ada", 1, Review::request_changes("Once more."));

    let corrected = shop.await_status("t1", "awaiting_user", 8);
    assert!(shop.forge.contains(text(&corrected["commit"]), &pushed));
    let task = shop.cluster.merge("t1", "done");
    assert!(events(&task, "merged_ungated").is_empty());
    assert_eq!(shop.forge.git(&["diff", "main", text(&task["commit"])]), "");
    assert_eq!(
        shop.forge.git(&["rev-list", "--count", "--no-merges", &format!("{news}..main")]),
        "3"
    );
}
