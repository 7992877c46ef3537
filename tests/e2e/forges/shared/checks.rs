//! The checks that the forge requires beside the gates.

use super::*;

fn with_ci() -> Shop {
    let shop = Shop::start();
    shop.forge.protect(Some(Protection::default().requiring("ci")));
    shop
}

#[test]
fn a_required_check_that_fails_is_corrected_up_to_the_cap_and_any_other_is_ignored() {
    let shop = with_ci();
    shop.apply_with_keys("max_gate_corrections = 1", AGENT, "");
    let first = shop.publish("t1");
    shop.forge.set_status(&first, "coverage", "failure", "Down by 1%.");
    shop.await_poll(1);
    assert_eq!(verdicts(&shop.cluster.task("t1")).len(), 2);

    shop.forge.set_status(&first, "ci", "failure", "The linter dislikes line 1.");

    let corrected = shop.await_status("t1", "awaiting_user", 5);
    assert_eq!(verdicts(&corrected)[2], "CI changes_requested");
    let prompt = shop.last_prompt();
    assert!(
        prompt.contains("The linter dislikes line 1.") && !prompt.contains("Down by"),
        "{prompt}"
    );
    assert!(!shop.pull(1).body.contains("linter"), "a check's output is in the body");
    shop.forge.set_status(text(&corrected["commit"]), "ci", "error", "Still.");
    assert_eq!(shop.await_block("t1", "CI still asks for changes")["blocked"]["origin"], "gate");
    shop.cluster.run(&["task", "merge", "shop", "t1"]).refused_with("blocked");
    assert_eq!(shop.cluster.notes().len(), 2);
}

#[test]
fn a_merge_waits_for_a_check_that_runs_and_gives_way_to_one_that_fails() {
    let shop = with_ci();
    let [first, _] = ["t1", "t2"].map(|id| shop.publish(id));
    shop.forge.set_status(&first, "ci", "pending", "");
    let await_wait = |id| {
        until("the wait", || {
            text(&shop.cluster.task(id)["waiting_for"]).ends_with("yet to pass: ci")
        });
    };

    shop.cluster.run(&["task", "merge", "shop", "t1", "t2"]).ok();

    await_wait("t1");
    assert_eq!(shop.merge_calls(), 0);
    shop.forge.set_status(&first, "ci", "success", "");
    shop.cluster.settles_at("t1", "done");
    await_wait("t2");
    shop.forge.set_status(&shop.pull(2).head, "ci", "failure", "It clashes.");
    shop.cluster.settles_at("t2", "awaiting_user");
    assert!(shop.last_prompt().contains("It clashes.") && shop.pull(2).state == PullState::Open);
}

#[test]
fn a_check_that_the_base_fails_too_is_mended_by_one_task_while_the_others_wait() {
    let shop = with_ci();
    let heads = ["t1", "t2"].map(|id| shop.publish(id));

    shop.between_polls(|| {
        for commit in heads.iter().chain([&shop.forge.tip("main")]) {
            shop.forge.set_status(commit, "ci", "failure", "The mirror is gone.");
        }
    });

    // A round of polls may be half done, so either task can be the first to be seen failing.
    let third_run = eventually("a correction", || shop.cluster.notes().get(2).cloned());
    let (mender, other) = if third_run == "agent t1" { ("t1", "t2") } else { ("t2", "t1") };
    let mended = shop.await_status(mender, "awaiting_user", 5);
    assert!(shop.last_prompt().contains("fails this check too"), "{}", shop.last_prompt());
    let waiting = shop.await_status(other, "awaiting_qa", 3);
    let reason = format!("main itself fails ci; task {mender} mends it");
    assert!(text(&waiting["waiting_for"]).contains(&reason), "{waiting:#}");
    shop.forge.set_status(text(&mended["commit"]), "ci", "success", "");
    shop.cluster.merge(mender, "done");
    shop.await_status(other, "awaiting_user", 5);
    assert_eq!(shop.cluster.notes(), ["agent t1", "agent t2", &format!("agent {mender}")]);
}
