//! Issues, their timelines and their comments.

use super::*;

#[test]
fn a_thousand_issues_are_listed_by_label_together_with_pull_requests() {
    let hub = Hub::start();
    hub.set(|it| it.page_size = 100);
    hub.propose("fix");
    hub.label("ada", 1, "for us");
    for _ in 0..1000 {
        hub.label("ada", hub.open_issue("eve", "A wish", ""), "for us");
    }
    hub.close_issue("ada", 2);
    hub.unlabel("ada", 3, "for us");

    let all = hub.list("issues?labels=For+us&state=open&per_page=100");

    assert_eq!((all.len(), hub.api().count("GET issues 200")), (999, 10));
    assert!(all[0]["number"] == 1001 && all[0].get("pull_request").is_none());
    assert!(all[998]["number"] == 1 && all[998]["pull_request"].is_object());
    assert_eq!(hub.get("issues").as_array().unwrap().len(), 30);
    assert_eq!(hub.get("issues?labels=other"), json!([]));
    assert_eq!(hub.get("labels/for%20us")["name"], "for us");
    hub.refusal(404, "labels/other");
    hub.refusal(404, "pulls/2");
}

#[test]
fn the_timeline_has_every_change_but_an_edit_of_the_body_which_only_graphql_dates() {
    let hub = Hub::start();
    hub.open_issue("eve", "A wish", "Please.");
    let edited_at = |number: u64| {
        let query = "query($owner: String!, $number: Int!) {
            repository(owner: $owner, name: \"shop\") { issue(number: $number) { lastEditedAt } } }";
        let body = json!({"query": query, "variables": {"owner": "acme", "number": number}});
        let url = hub.api_url().replace("/v3", "/graphql");
        expect(200, Request::new("POST", &url, &body).with_token(TOKEN)).json()
    };
    assert_eq!(edited_at(1), json!({"data": {"repository": {"issue": {"lastEditedAt": null}}}}));

    hub.label("ada", 1, "go");
    hub.edit_issue("eve", 1, "Please, soon.");
    hub.rename_issue("eve", 1, "A plan");
    hub.unlabel("bo", 1, "go");
    let id = hub.call(201, "POST", "issues/1/comments", json!({"body": "Started."}))["id"].take();
    hub.call(200, "PATCH", &format!("issues/comments/{id}"), json!({"body": "Done."}));
    hub.call(200, "PATCH", "issues/1", json!({"state": "closed", "state_reason": "completed"}));

    let events = hub.column("issues/1/timeline", "event");
    assert_eq!(events, ["labeled", "renamed", "unlabeled", "commented", "closed"]);
    assert!(edited_at(1)["data"]["repository"]["issue"]["lastEditedAt"].is_string());
    assert_eq!(edited_at(2)["errors"][0]["type"], "NOT_FOUND");
    assert_eq!(hub.column("issues/1/comments", "body"), ["Done."]);
    hub.call(204, "DELETE", &format!("issues/comments/{id}"), Value::Null);
    hub.call(404, "DELETE", &format!("issues/comments/{id}"), Value::Null);
    assert!(hub.get("issues/1")["comments"] == 0 && !hub.issue(1).is_open);
    hub.set(|it| it.has_issues = false);
    hub.refusal(410, "issues/1");
}
