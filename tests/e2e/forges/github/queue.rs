//! GitHub's own merge queue.

use super::*;

fn with_queue(rules: Rules) -> Shop {
    let shop = Shop::start();
    shop.forge.set(|it| (it.rules, it.merge_queue) = (rules, Some(MergeMethod::Squash)));
    shop
}

#[test]
fn pull_requests_enter_the_queue_together_and_it_merges_only_the_commits_that_pass_the_gates() {
    let shop = with_queue(Rules::Ruleset);
    shop.apply(&AGENT.replace("rm -f bug", "[ ! -e right ] || { mv right other; exit; }"), "");
    ["left", "right", "third"].iter().for_each(|id| drop(shop.publish(id)));
    let start = shop.forge.push_to_main(&[("news", "")]);
    shop.api().inject("PUT", "merge-async", Fault::LostReply);

    shop.cluster.run(&["task", "merge", "shop", "--all"]).ok();

    ["left", "third"].iter().for_each(|id| drop(shop.cluster.settles_at(id, "done")));
    until("the correction", || shop.cluster.notes().len() == 4);
    let sent_back = shop.cluster.settles_at("right", "awaiting_user");
    assert_eq!(events(&sent_back, "enqueued").len(), 1);
    assert!(shop.files_of("main").contains("third") && shop.pull(2).state == PullState::Open);
    shop.assert_gated_since(&start);
}

#[test]
fn a_pull_request_that_a_person_enqueues_is_gated_there_and_one_that_they_take_out_blocks() {
    let shop = with_queue(Rules::Classic);
    shop.forge.protect(Some(Protection::default().requiring("ci")));
    for head in ["t1", "t2"].map(|id| shop.publish(id)) {
        shop.forge.set_status(&head, "ci", "success", "");
    }
    let start = shop.forge.tip("main");

    shop.forge.enqueue(1);
    shop.cluster.run(&["task", "merge", "shop", "t2"]).ok();

    until("the queue", || {
        text(&shop.cluster.task("t2")["waiting_for"]).contains("forge's merge queue")
    });
    shop.forge.dequeue(2);
    shop.await_block("t2", "taken out of the forge's merge queue");
    shop.forge.set_status(&shop.forge.queue()[0].commit, "ci", "success", "");
    shop.await_status("t1", "done", 2);
    shop.assert_gated_since(&start);
}
