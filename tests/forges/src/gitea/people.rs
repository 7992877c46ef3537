//! What people do on Gitea.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::client::{OPERATOR, protection_rule};
use super::{Gitea, Owner};
use crate::git::Git;
use crate::*;

impl Gitea {
    fn push_as(&self, user: &str, start: &str, to: (&str, &str), files: Files) -> String {
        let (repository, branch) = to;
        let origin = self.client.git_url(user, &self.full_name());
        self.checkout.reset(&Git(self.git_folder()), &origin, start);
        let url = self.client.git_url(user, repository);
        let commit = self.checkout.push(user, &url, &format!("refs/heads/{branch}"), files);
        self.await_pulls_from(repository, branch, &commit);
        commit
    }

    /// Waits until Gitea's background work has moved each pull request from a branch to `commit`.
    fn await_pulls_from(&self, repository: &str, branch: &str, commit: &str) {
        for pull in self.list("pulls?state=open&") {
            if pull["head"]["label"] == branch && pull["head"]["repo"]["full_name"] == repository {
                let name = format!("refs/pull/{}/head", pull["number"]);
                retry("the pull request to follow its branch", || {
                    match self.git(&["rev-parse", &name]) {
                        // Someone else may have pushed on top already.
                        head if self.contains(&head, commit) => Ok(()),
                        head => Err(head),
                    }
                });
            }
        }
    }

    fn open_pull_as(&self, user: &str, head: &str, title: &str, body: &str) -> u64 {
        let draft = json!({"head": head, "base": "main", "title": title, "body": body});
        self.call(user, "POST", "pulls", draft)["number"].as_u64().unwrap()
    }

    fn label_id(&self, name: &str) -> Value {
        let found = self.list("labels?").into_iter().find(|label| label["name"] == name);
        let create =
            || self.call("bo", "POST", "labels", json!({"name": name, "color": "#ededed"}));
        found.unwrap_or_else(create)["id"].take()
    }
}

impl Forge for Gitea {
    fn name(&self) -> &'static str {
        "Gitea"
    }

    fn api(&self) -> &Api {
        &self.api
    }

    fn api_url(&self) -> String {
        format!("{}/api/v1", self.api.origin())
    }

    fn token(&self) -> String {
        self.client.tokens["bot"].clone()
    }

    fn git_url(&self) -> String {
        format!("http://{}/acme/shop.git", self.server.address())
    }

    fn git_variables(&self) -> Vec<(&'static str, String)> {
        vec![("GIT_CONFIG_GLOBAL", self.server.path("bot.gitconfig").to_str().unwrap().into())]
    }

    fn git_folder(&self) -> PathBuf {
        self.server.path(&format!("data/gitea-repositories/{}.git", self.full_name()))
    }

    fn stop(&self) {
        self.server.stop();
        self.api.stop();
    }

    fn start_again(&self) {
        self.server.start();
        self.api.listen();
    }

    fn protect(&self, protection: Option<Protection>) {
        let path = "branch_protections/main";
        let exists = self.try_call("bo", "GET", path, &Value::Null).is_ok();
        match (protection.as_ref().map(protection_rule), exists) {
            (Some(rule), true) => self.call("bo", "PATCH", path, rule),
            (Some(rule), false) => self.call("bo", "POST", "branch_protections", rule),
            (None, true) => self.call("bo", "DELETE", path, Value::Null),
            (None, false) => Value::Null,
        };
    }

    fn set_access(&self, user: &str, access: Access) {
        if let Owner::User = self.owner {
            let permission = json!({"permission": access.name()});
            self.call(OPERATOR, "PUT", &format!("collaborators/{user}"), permission);
            return;
        }
        let teams = self.client.call(OPERATOR, "GET", "orgs/acme/teams", Value::Null);
        let teams = teams.as_array().unwrap().iter().filter(|team| team["name"] != "Owners");
        let (new, old): (Vec<_>, Vec<_>) = teams.partition(|team| team["name"] == access.name());
        for (method, teams) in [("PUT", new), ("DELETE", old)] {
            for team in teams {
                let path = format!("teams/{}/members/{user}", team["id"]);
                self.client.call(OPERATOR, method, &path, Value::Null);
            }
        }
    }

    fn rename_repository(&self, name: &str) {
        self.call(OPERATOR, "PATCH", "", json!({"name": name}));
        *self.repository.lock().unwrap() = name.into();
    }

    fn push(&self, start: &str, branch: &str, files: Files) -> String {
        self.push_as("ada", start, (&self.full_name(), branch), files)
    }

    fn push_to_main(&self, files: Files) -> String {
        self.push_as("bo", "main", (&self.full_name(), "main"), files)
    }

    fn push_to_fork(&self, start: &str, files: Files) -> String {
        self.fork.get_or_init(|| drop(self.call("eve", "POST", "forks", json!({"name": "shop"}))));
        self.push_as("eve", start, ("eve/shop", "main"), files)
    }

    fn open_pull(&self, branch: &str, title: &str, body: &str) -> u64 {
        self.open_pull_as("ada", branch, title, body)
    }

    fn open_pull_from_fork(&self, title: &str, body: &str) -> u64 {
        self.open_pull_as("eve", "eve:main", title, body)
    }

    fn pull(&self, number: u64) -> PullRequest {
        let pull = self.get(&format!("pulls/{number}"));
        let state = match text(&pull["state"]) {
            _ if pull["merged"] == true => {
                PullState::Merged(text(&pull["merge_commit_sha"]).into())
            }
            "open" => PullState::Open,
            _ => PullState::Closed,
        };
        PullRequest {
            title: text(&pull["title"]).into(),
            body: text(&pull["body"]).into(),
            head: text(&pull["head"]["sha"]).into(),
            // Once the branch is deleted, `ref` no longer names it.
            branch: text(&pull["head"]["label"]).into(),
            base: text(&pull["base"]["ref"]).into(),
            state,
        }
    }

    fn pull_count(&self) -> usize {
        self.list("pulls?state=all&").len()
    }

    fn edit_pull(&self, number: u64, body: &str) {
        self.call("ada", "PATCH", &format!("pulls/{number}"), json!({"body": body}));
    }

    fn retarget(&self, number: u64, base: &str) {
        self.call("ada", "PATCH", &format!("pulls/{number}"), json!({"base": base}));
    }

    fn close_pull(&self, number: u64) {
        self.call("ada", "PATCH", &format!("pulls/{number}"), json!({"state": "closed"}));
    }

    fn merge(&self, number: u64, method: MergeMethod) -> String {
        // Only those who may write to a fork can delete its branch.
        let is_own = self.get(&format!("pulls/{number}"))["head"]["repo"]["fork"] == false;
        let order =
            json!({"Do": method.name(), "force_merge": true, "delete_branch_after_merge": is_own});
        // After a push to either branch, Gitea refuses until it has looked for conflicts again.
        retry("Gitea to merge", || {
            match self.try_call("bo", "POST", &format!("pulls/{number}/merge"), &order) {
                Err(refusal) if refusal.contains("try again later") => Err(refusal),
                answer => Ok(answer),
            }
        })
        .unwrap();
        text(&self.get(&format!("pulls/{number}"))["merge_commit_sha"]).into()
    }

    fn update_branch(&self, number: u64) -> String {
        self.call("ada", "POST", &format!("pulls/{number}/update?style=merge"), Value::Null);
        let branch = self.pull(number).branch;
        let commit = self.tip(&branch);
        self.await_pulls_from(&self.full_name(), &branch, &commit);
        commit
    }

    fn review(&self, user: &str, number: u64, review: Review) -> u64 {
        let event = match review.verdict {
            Verdict::Approve => "APPROVED",
            Verdict::RequestChanges => "REQUEST_CHANGES",
            Verdict::Comment => "COMMENT",
        };
        let comments = review.comments.iter().map(|LineComment { path, line, body }| {
            json!({"path": path, "new_position": line, "body": body})
        });
        let review =
            json!({"event": event, "body": review.body, "comments": Value::from_iter(comments)});
        self.call(user, "POST", &format!("pulls/{number}/reviews"), review)["id"].as_u64().unwrap()
    }

    fn dismiss_review(&self, number: u64, id: u64) {
        let path = format!("pulls/{number}/reviews/{id}/dismissals");
        self.call("bo", "POST", &path, json!({"message": "No longer."}));
    }

    fn statuses(&self, commit: &str) -> Vec<Status> {
        let mut all = self.list(&format!("commits/{commit}/statuses?sort=highestindex&"));
        all.sort_by_key(|status| status["id"].as_u64());
        let read = |status: &Value| Status {
            name: text(&status["context"]).into(),
            state: text(&status["status"]).into(),
            description: text(&status["description"]).into(),
        };
        all.iter().map(read).collect()
    }

    fn set_status(&self, commit: &str, name: &str, state: &str, description: &str) {
        let status = json!({"context": name, "state": state, "description": description});
        self.call("ada", "POST", &format!("statuses/{commit}"), status);
    }

    fn open_issue(&self, user: &str, title: &str, body: &str) -> u64 {
        let issue = self.call(user, "POST", "issues", json!({"title": title, "body": body}));
        issue["number"].as_u64().unwrap()
    }

    fn issue(&self, number: u64) -> Issue {
        let issue = self.get(&format!("issues/{number}"));
        let comments = self.get(&format!("issues/{number}/comments"));
        let read = |comment: &Value| Comment {
            id: comment["id"].as_u64().unwrap(),
            author: text(&comment["user"]["login"]).into(),
            body: text(&comment["body"]).into(),
        };
        let labels = issue["labels"].as_array().unwrap();
        Issue {
            title: text(&issue["title"]).into(),
            body: text(&issue["body"]).into(),
            is_open: issue["state"] == "open",
            labels: labels.iter().map(|label| text(&label["name"]).into()).collect(),
            comments: comments.as_array().unwrap().iter().map(read).collect(),
        }
    }

    fn edit_issue(&self, user: &str, number: u64, body: &str) {
        self.call(user, "PATCH", &format!("issues/{number}"), json!({"body": body}));
    }

    fn rename_issue(&self, user: &str, number: u64, title: &str) {
        self.call(user, "PATCH", &format!("issues/{number}"), json!({"title": title}));
    }

    fn close_issue(&self, user: &str, number: u64) {
        self.call(user, "PATCH", &format!("issues/{number}"), json!({"state": "closed"}));
    }

    fn create_label(&self, name: &str) {
        self.label_id(name);
    }

    fn label(&self, user: &str, number: u64, name: &str) {
        let labels = json!({"labels": [self.label_id(name)]});
        self.call(user, "POST", &format!("issues/{number}/labels"), labels);
    }

    fn unlabel(&self, user: &str, number: u64, name: &str) {
        let path = format!("issues/{number}/labels/{}", self.label_id(name));
        self.call(user, "DELETE", &path, Value::Null);
    }

    fn comment(&self, user: &str, number: u64, body: &str) -> u64 {
        let path = format!("issues/{number}/comments");
        self.call(user, "POST", &path, json!({"body": body}))["id"].as_u64().unwrap()
    }
}
