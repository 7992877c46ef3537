//! Opening a pull request, and what it shows.

use super::*;

#[test]
fn approved_work_gets_one_pull_request_and_a_status_for_each_gate() {
    let shop = Shop::start();
    let main = shop.forge.tip("main");

    let commit = shop.publish("t1");

    let PullRequest { title, body, head, branch, base, state } = shop.pull(1);
    assert_eq!([title, head, branch, base], ["Add a thing", &commit, "gateraft/t1", "main"]);
    assert!(state == PullState::Open && body.contains("| `secops` | Approved |"), "{body}");
    shop.await_poll(1);
    assert_eq!(shop.statuses_of(&commit), ["gateraft/qa success", "gateraft/secops success"]);
    assert_eq!((shop.forge.pull_count(), shop.forge.tip("main")), (1, main));
}

#[test]
fn work_goes_on_after_the_forge_has_been_restarted_and_nothing_happens_twice() {
    let shop = Shop::start();
    shop.publish("t1");

    shop.forge.stop();
    shop.cluster.submit("t2", &[]);
    let shown = || shop.cluster.run(&["task", "show", "shop", "t1"]).ok();
    until("a poll to fail", || shown().contains("Not polled"));
    shop.cluster.run(&["task", "merge", "shop", "t1"]).ok();
    shop.forge.start_again();

    shop.cluster.settles_at("t1", "done");
    shop.cluster.settles_at("t2", "awaiting_user");
    shop.forge.restart();
    shop.cluster.merge("t2", "done");
    assert_eq!(shop.forge.git(&["ls-tree", "--name-only", "main"]), "README\nt1\nt2");
    assert_eq!(shop.forge.pull_count(), 2);
    assert_eq!(shop.cluster.notes(), ["agent t1", "agent t2"]);
}

#[test]
fn a_reopened_task_gets_a_new_pull_request_and_the_closed_one_does_not_cancel_it_again() {
    let shop = Shop::start();
    shop.publish("t1");
    shop.cluster.run(&["task", "cancel", "shop", "t1"]).ok();
    // The forge shows it as closed a moment before the cluster has noted that.
    until("the close", || shop.cluster.task("t1")["pull_request"]["state"] == "closed");

    shop.cluster.run(&["task", "reopen", "shop", "t1"]).ok();

    shop.cluster.settles_at("t1", "awaiting_user");
    shop.await_poll(2);
    assert!(shop.pull(1).state == PullState::Closed && shop.pull(2).state == PullState::Open);
    shop.cluster.merge("t1", "done");
    assert_eq!(shop.forge.git(&["ls-tree", "--name-only", "main"]), "README\nt1");
}

#[test]
fn the_pull_request_quotes_a_persons_answer_and_not_the_agents_question() {
    let shop = Shop::start();
    let agent = r#"grep -q Answer: "$GATERAFT_PROMPT_FILE" && touch work || echo 'Which key?'"#;
    shop.apply(agent, "");
    shop.cluster.submit("t1", &[]);
    shop.cluster.blocks("t1", "question", "Which key?");

    shop.cluster.run(&["task", "answer", "shop", "t1", "--text", "The blue one."]).ok();

    shop.cluster.settles_at("t1", "awaiting_user");
    let body = shop.pull(1).body;
    assert!(body.contains("The blue one.") && !body.contains("Which key?"), "{body}");
}

#[test]
fn a_commit_with_a_concern_stays_pending_while_its_correction_is_at_the_gates() {
    let shop = Shop::start();
    let agent =
        "if [ -e gateraft.toml ]; then rm gateraft.toml; echo >> bug; else touch gateraft.toml; fi";
    shop.apply_with_keys("max_gate_corrections = 0", agent, "");
    let commit = shop.publish("t1");

    shop.forge.review("ada", 1, Review::request_changes("Leave the config alone."));

    shop.await_status("t1", "blocked", 3);
    shop.await_poll(1);
    assert_eq!(shop.pull(1).head, commit);
    assert!(!shop.statuses_of(&commit).contains(&"gateraft/secops success".into()));
}

#[test]
fn the_last_status_waits_until_a_person_has_accepted_the_concerns() {
    let shop = Shop::start();
    shop.apply("echo '# Nothing' > gateraft.toml", "");
    let commit = shop.publish("t1");
    let last_status = || shop.statuses_of(&commit).pop().unwrap();
    shop.await_poll(1);
    assert_eq!(last_status(), "gateraft/secops pending");
    let body = shop.pull(1).body;
    assert!(body.contains("config: gateraft.toml") && body.contains("qa/tests: passed"), "{body}");

    shop.cluster.run(&["task", "merge", "shop", "t1", "--accept-concerns"]).ok();

    shop.cluster.settles_at("t1", "done");
    assert!(shop.statuses_of(&commit).contains(&"gateraft/secops success".into()));
}
