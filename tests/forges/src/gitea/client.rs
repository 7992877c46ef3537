//! People's calls to Gitea. They go straight to it, and so are in no log.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::Protection;
use crate::http::{Request, Response};

/// The account that administers the whole Gitea. It is none of the people in the tests.
pub(super) const OPERATOR: &str = "operator";

pub(super) struct Client {
    pub address: String,
    /// Each account's token, by its name.
    pub tokens: BTreeMap<String, String>,
}

impl Client {
    /// Calls a path below `/api/v1/`.
    pub fn send(&self, user: &str, method: &str, path: &str, body: &Value) -> Response {
        let request = Request::new(method, &format!("http://{}/api/v1/{path}", self.address), body);
        let sent = request.with_token(&self.tokens[user]).send();
        sent.unwrap_or_else(|error| panic!("Gitea did not answer {method} {path}: {error}"))
    }

    pub fn try_call(
        &self,
        user: &str,
        method: &str,
        path: &str,
        body: &Value,
    ) -> Result<Value, String> {
        match self.send(user, method, path, body) {
            response @ Response { status: 200..300, .. } => Ok(response.json()),
            Response { status, body, .. } => Err(format!("{method} {path}: {status} {body}")),
        }
    }

    #[track_caller]
    pub fn call(&self, user: &str, method: &str, path: &str, body: Value) -> Value {
        self.try_call(user, method, path, &body).unwrap()
    }

    pub fn git_url(&self, user: &str, repository: &str) -> String {
        format!("http://{user}:{}@{}/{repository}.git", self.tokens[user], self.address)
    }
}

/// The protection of `main`, as Gitea takes it.
pub(super) fn protection_rule(protection: &Protection) -> Value {
    json!({
        "rule_name": "main",
        "enable_push": true,
        "enable_push_whitelist": true,
        "push_whitelist_usernames": ["bo"],
        "enable_status_check": !protection.required_statuses.is_empty(),
        "status_check_contexts": protection.required_statuses,
        "block_on_outdated_branch": protection.must_be_up_to_date,
        "required_approvals": protection.required_approvals,
    })
}
