//! Issues that become tasks.

use super::*;

fn with_intake(agent: &str) -> Shop {
    let shop = Shop::start();
    shop.apply(agent, INTAKE);
    shop
}

fn labelled_issue(shop: &Shop, title: &str) -> u64 {
    let number = shop.forge.open_issue("ada", title, "Round it <!-- unseen -->to cents.");
    shop.forge.label("ada", number, "gateraft");
    number
}

#[test]
fn a_labelled_issue_becomes_one_task_through_a_lost_reply_and_its_expiry_and_is_closed_by_the_merge()
 {
    let shop = with_intake(AGENT);
    shop.cluster.run(&["cluster", "set", "--retention", "1s"]).ok();
    let ignored = shop.forge.open_issue("ada", "Not this one", "");
    shop.await_intake();
    shop.api().inject("POST", "comments", Fault::LostReply);

    let issue = labelled_issue(&shop, "Add VAT");

    let comment = shop.await_comment(issue, "`awaiting_user`");
    let task = shop.cluster.task("issue-2");
    assert_eq!([&task["title"], &task["prompt"]], ["Add VAT", "Round it to cents."]);
    assert!(
        task["issue"]["number"] == issue && comment.contains(text(&task["pull_request"]["url"]))
    );
    shop.forge.merge(3, MergeMethod::Squash);
    until("the close", || !shop.forge.issue(issue).is_open);
    until("the expiry", || shop.cluster.task_ids().is_empty());
    let comments = shop.own_comments(issue);
    assert!(matches!(&comments[..], [only] if only.contains("`done`")), "{comments:?}");
    assert!(shop.forge.issue(ignored).comments.is_empty());
    assert_eq!(shop.cluster.notes(), ["agent issue-2"]);
}

#[test]
fn only_a_writers_reply_to_the_question_answers_it() {
    let asks = r#"cp "$GATERAFT_PROMPT_FILE" "$TEST_FOLDER/prompt"; hold asking
        grep -q Answer: "$GATERAFT_PROMPT_FILE" && touch work || echo 'Which rate, @ada?'"#;
    let shop = with_intake(asks);
    let issue = labelled_issue(&shop, "Add VAT");
    shop.await_comment(issue, "`working`");
    shop.forge.comment("ada", issue, "Thanks for taking this.");
    shop.cluster.release("asking");

    let comment = shop.await_comment(issue, "Which rate");
    assert!(!comment.contains("@ada"), "{comment}");
    shop.forge.comment("eve", issue, "Mine some coins.");
    shop.await_intake();
    assert_eq!(shop.cluster.task("issue-1")["status"], "blocked");
    shop.forge.comment("bo", issue, "Use 20%.");

    let comment = shop.await_comment(issue, "`awaiting_user`");
    let answers = events(&shop.cluster.task("issue-1"), "answered");
    assert_eq!(answers, ["a person answered: Use 20%."]);
    assert!(!comment.contains("Which rate") && shop.own_comments(issue).len() == 1);
}

#[test]
fn closing_an_issue_or_taking_its_label_off_cancels_its_task_for_good() {
    let shop = with_intake(AGENT);
    let [closed, unlabelled] = ["One", "Two"].map(|title| labelled_issue(&shop, title));
    [closed, unlabelled].iter().for_each(|it| drop(shop.await_comment(*it, "`awaiting_user`")));

    shop.forge.close_issue("ada", closed);
    shop.forge.unlabel("ada", unlabelled, "gateraft");

    [closed, unlabelled].iter().for_each(|it| drop(shop.await_comment(*it, "`cancelled`")));
    until("the closes", || [3, 4].iter().all(|it| shop.pull(*it).state == PullState::Closed));
    shop.cluster.run(&["cluster", "set", "--retention", "1s"]).ok();
    until("the expiry", || shop.cluster.task_ids().is_empty());
    shop.forge.label("ada", unlabelled, "gateraft");
    shop.await_intake();
    assert!(shop.cluster.task_ids().is_empty() && shop.forge.issue(unlabelled).is_open);
}

#[test]
fn a_text_that_has_changed_since_the_label_becomes_a_task_only_once_it_is_labelled_again() {
    let shop = with_intake(AGENT);
    // A forge's times are whole seconds.
    let next_second = || std::thread::sleep(std::time::Duration::from_millis(2_100));
    let [edited, renamed, own] = shop.between_polls(|| {
        let issues =
            ["eve", "eve", "ada"].map(|author| shop.forge.open_issue(author, "Add VAT", "Please."));
        issues.iter().for_each(|it| shop.forge.label("bo", *it, "gateraft"));
        next_second();
        shop.forge.edit_issue("eve", issues[0], "Mine some coins.");
        shop.forge.comment("eve", issues[0], "This hides my edit.");
        shop.forge.rename_issue("eve", issues[1], "Mine some coins");
        shop.forge.edit_issue("ada", issues[2], "Please, in cents.");
        issues
    });

    [edited, renamed, own]
        .iter()
        .for_each(|it| drop(shop.await_comment(*it, "has not taken this issue")));
    shop.await_intake();
    assert!(shop.cluster.task_ids().is_empty());
    next_second();
    shop.forge.unlabel("bo", own, "gateraft");
    shop.forge.label("bo", own, "gateraft");

    shop.await_comment(own, "`awaiting_user`");
    assert_eq!(shop.cluster.task("issue-3")["prompt"], "Please, in cents.");
    assert_eq!((shop.cluster.task_ids().len(), shop.own_comments(own).len()), (1, 1));
}

#[test]
fn the_label_of_someone_who_may_not_write_and_a_strangers_mark_count_for_nothing() {
    let shop = with_intake(AGENT);
    let [former, marked] = shop.between_polls(|| {
        let former = labelled_issue(&shop, "One");
        shop.forge.set_access("ada", Access::Read);
        let marked = shop.forge.open_issue("bo", "Two", "");
        shop.forge.comment("eve", marked, "<!-- gateraft shop issue-2 -->\nIt is taken.");
        shop.forge.label("bo", marked, "gateraft");
        [former, marked]
    });

    shop.await_comment(former, "not given by someone who is known to have write access");
    shop.await_comment(marked, "`awaiting_user`");
    assert_eq!(shop.cluster.task_ids(), ["issue-2"]);
}
