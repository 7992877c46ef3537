//! What holds for every endpoint, and for the repository as a whole.

use std::time::Duration;

use super::*;

#[test]
fn the_repository_shows_its_settings_and_what_the_token_may_do() {
    let hub = Hub::start();
    let read = || expect(200, hub.request("GET", "", Value::Null));
    assert!(
        read().json()["permissions"]["push"] == true && read().header("x-oauth-scopes").is_empty()
    );

    hub.set(|it| {
        (it.classic_scopes, it.allowed_methods) = (Some("repo"), vec![MergeMethod::Merge])
    });

    assert!(
        read().json()["allow_squash_merge"] == false && read().header("x-oauth-scopes") == "repo"
    );
    assert_eq!(hub.get("collaborators/eve/permission")["permission"], "read");
    hub.refusal(404, "collaborators/some%5Bbot%5D/permission");
    expect(401, hub.request("GET", "", Value::Null).with_token("wrong"));
    hub.set_access("bot", Access::Read);
    hub.call(403, "POST", &format!("statuses/{}", hub.tip("main")), json!({"state": "success"}));
}

#[test]
fn an_unchanged_answer_is_a_304_and_does_not_count() {
    let hub = Hub::start();
    let first = expect(200, hub.request("GET", "issues", Value::Null));
    let again =
        hub.request("GET", "issues", Value::Null).with("if-none-match", first.header("etag"));

    expect(304, again.clone());
    hub.open_issue("eve", "A wish", "");
    let changed = expect(200, again);

    assert_eq!((hub.counted_calls(), changed.header("x-ratelimit-used")), (2, "2"));
}

#[test]
fn an_old_name_redirects_reads_with_301_and_writes_with_307() {
    let hub = Hub::start();
    hub.open_issue("eve", "A wish", "");
    hub.rename_repository("store");
    let follow = |status, method, path, body: Value| {
        let moved = expect(status, hub.request(method, path, body.clone()));
        assert!(moved.header("location").contains("/api/v3/repositories/1"));
        Request::new(method, moved.header("location"), &body).with_token(TOKEN)
    };

    assert_eq!(expect(200, follow(301, "GET", "", Value::Null)).json()["full_name"], "acme/store");
    assert_eq!(expect(200, follow(301, "GET", "issues?state=closed", Value::Null)).body, "[]");
    expect(201, follow(307, "POST", "issues/1/comments", json!({"body": "Hi."})));
}

#[test]
fn each_kind_of_rate_limit_says_what_github_says() {
    let limited = |fault, status| {
        let hub = Hub::start();
        hub.open_issue("eve", "A wish", "");
        hub.set(|it| it.limit_lasts = Duration::from_secs(600));
        hub.api().inject("POST", "comments", fault);
        let answer =
            expect(status, hub.request("POST", "issues/1/comments", json!({"body": "Hi."})));
        expect(if status == 403 { 403 } else { 200 }, hub.request("GET", "", Value::Null));
        assert!(
            hub.issue(1).comments.is_empty() && hub.early_calls() == usize::from(status == 403)
        );
        answer
    };

    assert_eq!(limited(Fault::RateLimit, 403).header("retry-after"), "600");
    assert_eq!(limited(Fault::PrimaryRateLimit, 403).header("x-ratelimit-remaining"), "0");
    let unnamed = limited(Fault::UnnamedRateLimit, 403);
    assert!(
        unnamed.header("retry-after").is_empty() && unnamed.header("x-ratelimit-remaining") != "0"
    );
    assert!(limited(Fault::TooQuickly, 422).body.contains("was submitted too quickly"));
}

#[test]
fn the_log_shows_overlaps_and_the_gaps_between_writes() {
    let hub = Hub::start();
    let (path, delay) = (format!("statuses/{}", hub.tip("main")), Duration::from_millis(100));
    let write = || hub.call(201, "POST", &path, json!({"state": "success"}));
    hub.api().set_delay(delay);

    write();
    hub.get("");
    write();

    let gaps = hub.api().calls().gaps_between_writes();
    assert!(gaps.len() == 1 && gaps[0] >= 2 * delay && hub.api().calls().most_at_once() == 1);
    let hold = hub.api().hold("POST", "statuses");
    std::thread::scope(|scope| {
        scope.spawn(write);
        hold.then(|| hub.get(""));
    });
    assert_eq!(hub.api().calls().most_at_once(), 2);
}

#[test]
fn a_push_that_changes_a_workflow_can_be_refused_for_the_tokens_scope() {
    let hub = Hub::start();
    hub.set(|it| it.refuses_workflows = true);
    hub.push("main", "theirs", &[(".github/workflows/theirs.yml", "")]);
    let push = |file: &str| {
        hub.as_bot(&format!(
            "git checkout origin/theirs; echo x > {file}; git add .; git commit -m x
             git push --force origin HEAD:refs/heads/ours"
        ))
    };

    push("harmless").unwrap();
    let refusal = push(".github/workflows/ci.yml").unwrap_err();

    assert!(refusal.contains("workflow `.github/workflows/ci.yml` without `workflow` scope"));
}
