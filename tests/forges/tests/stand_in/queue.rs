//! The merge queue.

use super::*;

#[test]
fn entries_build_on_each_other_and_a_failure_rebuilds_the_later_ones() {
    let hub = Hub::start();
    hub.set(|it| it.merge_queue = Some(MergeMethod::Squash));
    let heads = ["a", "b", "c", "d"].map(|branch| hub.propose(branch));
    let main = hub.push_to_main(&[("news", "")]);
    assert_eq!(hub.merge_async(1)["status"], "failed");
    heads.iter().for_each(|head| hub.pass_gates(head));
    assert!(
        hub.try_merge(405, 1, "squash").contains("Changes must be made through the merge queue")
    );
    assert_eq!(hub.list("rules/branches/main")[2]["parameters"]["merge_method"], "SQUASH");

    assert_eq!(hub.merge_async(1)["status"], "enqueued");
    (2..=4).for_each(|number| hub.enqueue(number));

    assert_eq!(hub.call(200, "PUT", "pulls/1/merge-async", json!({}))["status"], "enqueued");
    assert!(hub.as_bot("git push origin :a").unwrap_err().contains("added to a merge queue"));
    let [a, b, c, _] = hub.queue().try_into().unwrap();
    let branches = || hub.column("git/matching-refs/heads/gh-readonly-queue/main/", "ref");
    assert_eq!(branches()[0], format!("refs/heads/gh-readonly-queue/main/pr-1-{main}"));
    assert_eq!([&b.parent, &c.parent, &hub.tip(&c.branch())], [&a.commit, &b.commit, &c.commit]);

    hub.dequeue(4);
    hub.pass_gates(&c.commit);
    hub.set_status(&b.commit, "gateraft/qa", "failure", "");
    let [_, rebuilt] = hub.queue().try_into().unwrap();
    assert!(rebuilt.parent == a.commit && rebuilt.commit != c.commit && branches().len() == 2);
    hub.pass_gates(&rebuilt.commit);
    assert_eq!(hub.tip("main"), main);
    hub.pass_gates(&a.commit);

    assert_eq!(hub.git(&["ls-tree", "--name-only", "main"]), "a\nc\nnews");
    assert!(hub.pull(3).state == PullState::Merged(rebuilt.commit) && branches().is_empty());
    let events = |number| hub.column(&format!("issues/{number}/timeline"), "event");
    assert_eq!(events(1), ["added_to_merge_queue", "merged", "closed", "removed_from_merge_queue"]);
    assert_eq!(events(2), ["added_to_merge_queue", "removed_from_merge_queue"]);
    assert_eq!(hub.list("issues/4/timeline")[1]["actor"]["login"], "ada");
}
