//! Pull requests, their reviews, and the protection that a client can read.

use super::*;

#[test]
fn a_pull_request_is_opened_once_listed_retargeted_and_reviewed() {
    let hub = Hub::start();
    hub.push("main", "a/b", &[("file", "one\ntwo\n")]);
    hub.push("main", "release", &[("file", "other\n")]);
    let draft = |head, base| json!({"title": "A fix", "head": head, "base": base});

    assert_eq!(hub.call(201, "POST", "pulls", draft("a/b", "main"))["mergeable"], true);

    let refusal =
        |head, base| hub.call(422, "POST", "pulls", draft(head, base))["errors"][0].take();
    assert_eq!(refusal("a/b", "main")["message"], "A pull request already exists for acme:a/b.");
    assert_eq!(refusal("main", "a/b")["message"], "No commits between a/b and main");
    assert_eq!(refusal("a/b", "gone")["field"], "base");
    hub.push_to_fork("main", &[("gift", "")]);
    hub.open_pull_from_fork("A gift", "");
    assert_eq!(hub.get("pulls/2")["head"]["repo"]["full_name"], "eve/shop");
    let id = hub.review("ada", 1, Review::request_changes("No.").on_line("file", 2, "Here."));
    assert_eq!(hub.column("pulls/1/reviews", "state"), ["CHANGES_REQUESTED"]);
    let hunks = hub.column(&format!("pulls/1/reviews/{id}/comments"), "diff_hunk");
    assert_eq!(hunks, ["@@ -0,0 +1,2 @@\n+one\n+two"]);
    assert_eq!(hub.call(200, "PATCH", "pulls/1", json!({"base": "release"}))["mergeable"], false);
    hub.call(200, "PATCH", "pulls/1", json!({"state": "closed", "body": "Sorry."}));
    assert_eq!(hub.column("pulls", "number"), [2]);
    assert_eq!(hub.column("pulls?head=acme%3Aa%2Fb&state=all", "body"), ["Sorry."]);
}

#[test]
fn a_head_that_a_push_brings_into_the_base_is_merged_and_a_deleted_one_is_closed() {
    let hub = Hub::start();
    hub.protect(None);
    let head = hub.propose("pushed");
    hub.propose("deleted");

    hub.as_bot("git push origin :deleted").unwrap();
    hub.push(&head, "main", &[("more", "")]);

    assert_eq!(
        [hub.pull(1).state, hub.pull(2).state],
        [PullState::Merged(head), PullState::Closed]
    );
}

#[test]
fn a_ruleset_and_a_classic_rule_show_in_different_endpoints() {
    let hub = Hub::start();
    let contexts = || hub.get("branches/main")["protection"]["required_status_checks"].take();
    let rules = hub.list("rules/branches/main");
    assert_eq!(rules[1]["parameters"]["strict_required_status_checks_policy"], true);
    assert!(hub.get("branches/main")["protected"] == true && contexts()["contexts"] == json!([]));
    hub.refusal(403, "branches/main/protection");
    hub.set_access("bot", Access::Admin);
    assert_eq!(hub.refusal(404, "branches/main/protection"), "Branch not protected");

    hub.set(|it| it.rules = Rules::Classic);

    assert!(hub.list("rules/branches/main").is_empty() && contexts().get("strict").is_none());
    assert_eq!(contexts()["contexts"], json!(["gateraft/qa", "gateraft/secops"]));
    assert_eq!(hub.get("branches/main/protection")["required_status_checks"]["strict"], true);
    let commit = hub.push("main", "a/b", &[("file", "")]);
    let branch = hub.get("branches/a/b");
    assert!(branch["protected"] == false && branch["commit"]["sha"] == commit);
    hub.refusal(404, "branches/gone");
}
