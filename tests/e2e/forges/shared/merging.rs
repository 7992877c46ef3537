//! Merging and closing, by gateraft and by people.

use super::*;

#[test]
fn task_merge_lands_the_gated_commit_by_each_method_on_a_base_that_has_moved() {
    let shop = Shop::start();
    for method in MergeMethod::ALL {
        shop.publish(method.name());
    }
    shop.forge.push_to_main(&[("news", "")]);

    for (method, number) in MergeMethod::ALL.into_iter().zip(1..) {
        shop.apply(AGENT, &format!("merge_method = '{}'", method.name()));
        let task = shop.cluster.merge(method.name(), "done");

        let pull = shop.pull(number);
        let is_fast_forward = shop.forge.name() == "Gitea";
        assert_eq!(task["merged_as"] == pull.head, is_fast_forward);
        let looks_rebased = is_fast_forward && method == MergeMethod::Squash;
        assert_eq!(
            shop.landed_by(number),
            if looks_rebased { MergeMethod::Rebase } else { method }
        );
        assert_eq!(pull.state, PullState::Merged(text(&task["merged_as"]).into()));
        assert!(task["commit"] == pull.head && events(&task, "merged_ungated").is_empty());
        assert_eq!(shop.forge.git(&["diff", "main", &pull.head]), "");
    }
}

#[test]
fn a_persons_merge_by_each_method_ends_the_task() {
    let shop = Shop::start();
    for (method, number) in MergeMethod::ALL.into_iter().zip(1..) {
        shop.publish(method.name());

        let commit = shop.forge.merge(number, method);

        let task = shop.await_status(method.name(), "done", 2);
        assert!(task["merged_as"] == commit && events(&task, "merged_ungated").is_empty());
    }
    assert_eq!(shop.merge_calls(), 0);
}

#[test]
fn a_refusal_is_passed_on_and_a_later_merge_on_the_forge_ends_the_task() {
    let shop = Shop::start();
    shop.publish("t1");
    shop.forge.protect(Some(Protection { required_approvals: 1, ..Protection::default() }));
    shop.api().inject("*", "merge", Fault::BadGateway);

    let refused = shop.cluster.merge("t1", "blocked");

    let (cause, page) = match shop.forge.name() {
        "GitHub" => {
            ("At least 1 approving review is required", "https://git.example/acme/shop/pull/1")
        }
        _ => ("Does not have enough approvals", "/acme/shop/pulls/1"),
    };
    let reason = text(&refused["blocked"]["reason"]);
    let start = format!("{} refused to merge pull request #1: ", shop.forge.name());
    assert!(reason.starts_with(&start) && reason.contains(cause), "{refused:#}");
    assert!(text(&refused["waiting_for"]).contains(page));
    shop.forge.review("ada", 1, Review::request_changes("Not like this."));
    shop.await_status("t1", "awaiting_user", 4);
    let commit = shop.forge.merge(1, MergeMethod::Rebase);
    assert_eq!(shop.await_status("t1", "done", 4)["merged_as"], commit);
}

#[test]
fn closing_and_cancelling_follow_each_other_and_only_a_merge_into_the_base_counts() {
    let shop = Shop::start();
    ["closed", "cancelled", "elsewhere", "ungated"].iter().for_each(|id| drop(shop.publish(id)));
    shop.forge.push("main", "release", &[("notes", "")]);
    shop.cluster.run(&["task", "cancel", "shop", "cancelled"]).ok();
    shop.forge.close_pull(1);
    shop.forge.retarget(3, "release");
    let refused = shop.cluster.merge("elsewhere", "blocked");
    assert!(text(&refused["blocked"]["reason"]).contains("is against release"), "{refused:#}");
    shop.forge.merge(3, MergeMethod::Squash);
    shop.between_polls(|| {
        shop.push_onto("gateraft/ungated", ("late", ""));
        shop.forge.merge(4, MergeMethod::Squash);
    });

    shop.await_status("closed", "cancelled", 2);
    shop.await_status("elsewhere", "cancelled", 2);
    until("the close", || shop.pull(2).state == PullState::Closed);
    assert_eq!(events(&shop.await_status("ungated", "done", 2), "merged_ungated").len(), 1);
}

#[test]
fn a_task_whose_push_was_refused_merges_once_the_project_has_its_forges_table() {
    let mut shop = Shop::on(Cluster::start(1));
    shop.start_worker("w1", &shop.forge.token());
    shop.apply_with_table(AGENT, "");
    shop.cluster.run(&["task", "submit", "shop", "--pr", "1"]).refused_with("add [github]");
    shop.publish("t1");
    shop.cluster.merge("t1", "blocked");

    shop.apply(AGENT, "merge_method = 'Rebase'");

    assert_eq!(verdicts(&shop.cluster.merge("t1", "done")).len(), 2);
    assert_eq!(shop.landed_by(1), MergeMethod::Rebase);
}
