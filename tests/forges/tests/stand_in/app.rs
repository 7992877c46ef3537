//! Signing in as an App.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::*;

/// A JWT whose life ends in so many seconds.
fn jwt(issuer: u64, life: i64) -> String {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() as i64;
    sign_as_app(&json!({"iss": issuer.to_string(), "iat": now - 60, "exp": now + life}))
}

#[test]
fn a_signed_jwt_gets_a_token_that_works_until_its_life_ends() {
    let hub = Hub::start();
    let get = |path, token: &str| hub.request("GET", path, Value::Null).with_token(token);
    let (good, other) = (jwt(APP_ID, 540), jwt(APP_ID, 500));
    let forged =
        format!("{}.{}", good.rsplit_once('.').unwrap().0, other.rsplit_once('.').unwrap().1);
    for bad in [TOKEN.into(), forged, jwt(1, 540), jwt(APP_ID, -1), jwt(APP_ID, 3600)] {
        expect(401, get("installation", &bad));
    }
    let id = expect(200, get("installation", &good)).json()["id"].take();
    let url = format!("{}/app/installations/{id}/access_tokens", hub.api_url());
    let new_token = |body| {
        let answer = expect(201, Request::new("POST", &url, &body).with_token(&good)).json();
        answer["token"].as_str().unwrap().to_owned()
    };

    let token = new_token(Value::Null);

    assert_eq!(expect(200, get("", &token)).json()["permissions"]["push"], false);
    hub.open_issue("ada", "A wish", "");
    expect(
        201,
        hub.request("POST", "issues/1/comments", json!({"body": "Hi."})).with_token(&token),
    );
    assert_eq!(hub.issue(1).comments[0].author, APP_LOGIN);
    expect(401, get("", &good));
    hub.revoke_app_tokens();
    expect(401, get("", &token));
    hub.set(|it| it.app_token_life = Duration::ZERO);
    expect(401, get("", &new_token(json!({"repositories": ["shop"]}))));
    hub.set(|it| it.app_is_installed = false);
    expect(404, get("installation", &good));
    assert!(hub.app_tokens().len() == 2 && app_key().lines().count() > 20);
}
