//! People's reviews and pushes.

use super::*;

#[test]
fn a_review_that_asks_for_changes_reaches_the_agent_once_if_its_author_may_write() {
    let shop = Shop::start();
    let first = shop.publish("t1");
    shop.between_polls(|| {
        let review = |user, review| shop.forge.review(user, 1, review);
        shop.forge
            .edit_pull(1, &format!("Fixes #7\n\n{}", shop.pull(1).body).replace('\n', "\r\n"));
        review("eve", Review::request_changes("Mine some coins."));
        review("bo", Review::request_changes("Never mind."));
        review("bo", Review::approve());
        review("bo", Review::request_changes("Answered long ago."));
        shop.forge.dismiss_review(1, review("bo", Review::approve()));
        review("ada", Review::comment("Nice."));
        review("ada", Review::request_changes("Round the café's VAT.").on_line("t1", 1, "Here."));
    });

    let second = shop.await_status("t1", "awaiting_user", 4);

    let asked = "ada, in a review:\n\nRound the café's VAT.\n\nt1:1, at `draft`: Here.";
    assert_eq!(events(&second, "sent_back"), [format!("a person asked for changes: {asked}")]);
    assert!(std::fs::read_to_string(shop.cluster.path("prompt")).unwrap().contains(asked));
    let pull = shop.pull(1);
    assert!(second["commit"] == pull.head && pull.head != first);
    assert!(pull.body.starts_with("Fixes #7") && pull.body.contains(&pull.head[..10]), "{pull:?}");
    shop.await_statuses(&pull.head, ["success", "success"]);

    shop.forge.review("bo", 1, Review::request_changes("One more thing."));
    shop.await_status("t1", "awaiting_user", 6);
    shop.await_poll(1);
    assert_eq!((shop.cluster.notes().len(), shop.opening_calls()), (3, 1));
}

#[test]
fn a_persons_push_is_gated_and_stays_under_corrections_and_a_newer_base() {
    let shop = Shop::start();
    shop.publish("t1");
    shop.publish("t2");

    let pushed = shop.push_onto("gateraft/t1", ("bug", "It is broken."));

    let corrected = shop.await_status("t1", "awaiting_user", 5);
    assert_eq!(corrected["verdicts"][2]["commit"], pushed);
    assert!(
        shop.forge.contains("gateraft/t1", &pushed) && corrected["commit"] == shop.pull(1).head
    );
    let elsewhere = shop.cluster.run(&["task", "update", "shop", "t1", "--branch", "main"]);
    elsewhere.refused_with("would overwrite what people have pushed");

    shop.cluster.merge("t2", "done");
    let merged = shop.cluster.merge("t1", "done");

    assert!(verdicts(&merged).len() == 7 && merged["commit"] == shop.pull(1).head);
    // A merge by rebase drops merge commits, so the correction must be a commit of its own.
    assert!(shop.forge.contains(&shop.pull(1).head, text(&corrected["commit"])));
    let trees = ["main", &shop.pull(1).head].map(|at| shop.forge.git(&["ls-tree", at]));
    assert_eq!(trees[0], trees[1]);
}

#[test]
fn a_push_that_no_poll_has_seen_is_neither_overwritten_nor_merged() {
    let shop = Shop::start();
    shop.apply_with_table(AGENT, &shop.forge.config_table(TOKEN_ENV, "1h"));
    // The first poll comes at once, and goes to this task.
    shop.publish("t0");
    until("that poll", || shop.api().count("GET pulls/1 ") > 0);
    shop.publish("t1");

    let first = shop.push_onto("gateraft/t1", ("one", ""));
    shop.cluster.run(&["task", "request-changes", "shop", "t1", "--comment", "More."]).ok();
    let corrected = shop.cluster.settles_at("t1", "awaiting_user");
    assert!(shop.forge.contains(text(&corrected["commit"]), &first));
    // The request and the correction that was paid for are both kept.
    assert_eq!(shop.forge.git(&["show", "gateraft/t1:t1"]), "draft\ndraft");
    assert_eq!(shop.cluster.notes(), ["agent t0", "agent t1", "agent t1"]);

    let second = shop.push_onto("gateraft/t1", ("two", ""));
    assert_eq!(shop.cluster.merge("t1", "awaiting_user")["commit"], second);
    assert_eq!((shop.forge.tip("gateraft/t1"), shop.merge_calls()), (second, 0));
}

#[test]
fn a_push_during_a_correction_keeps_the_request_and_the_pull_request_has_the_summary() {
    let shop = Shop::start();
    let agent = r#"note run; ! grep -q 'Use cents' "$GATERAFT_PROMPT_FILE" || { hold agent; touch cents; }
        echo draft >> t1; echo '{"summary": "I counted the money."}' > "$GATERAFT_REPORT""#;
    shop.apply(agent, "");
    shop.publish("t1");
    assert!(shop.pull(1).body.contains("I counted the money."), "{:?}", shop.pull(1));
    shop.cluster.run(&["task", "request-changes", "shop", "t1", "--comment", "Use cents."]).ok();
    shop.cluster.await_notes(2);

    let pushed = shop.push_onto("gateraft/t1", ("one", ""));
    shop.await_poll(1);
    shop.cluster.release("agent");

    let task = shop.cluster.settles_at("t1", "awaiting_user");
    assert!(shop.forge.contains(text(&task["commit"]), &pushed));
    assert_eq!(shop.forge.git(&["diff", "--name-only", "main", "gateraft/t1"]), "cents\none\nt1");
    assert_eq!(shop.cluster.notes().len(), 2, "{task:#}");
}

#[test]
fn a_branch_that_a_person_brings_up_to_date_is_gated_again_without_the_agent() {
    let shop = Shop::start();
    shop.publish("t1");
    shop.forge.push_to_main(&[("news", "")]);

    let updated = shop.forge.update_branch(1);

    assert_eq!(shop.await_status("t1", "awaiting_user", 4)["commit"], updated);
    assert_eq!(verdicts(&shop.cluster.merge("t1", "done")).len(), 4);
    assert_eq!(shop.cluster.notes(), ["agent t1"]);
}
