//! The stand-in's pull requests, reviews and statuses, and the protection of its `main`.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::harness::{git, text};

pub const FORK: &str = "refs/forks/eve";
const PERMISSIONS: [(&str, &str); 3] = [("ada", "write"), ("bo", "admin"), ("eve", "read")];

pub struct Repository {
    remote: PathBuf,
    pub pulls: Vec<PullRequest>,
    /// The commit statuses, oldest first, each with its `sha`.
    pub statuses: Vec<Value>,
    /// Whether the protection of `main` asks for an approving review, besides both gates' statuses.
    pub needs_approval: bool,
    /// While this is set, a pull request does not follow its branch.
    pub lags: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PullRequest {
    pub title: String,
    pub body: String,
    pub source: String,
    pub head: String,
    pub base: String,
    pub is_closed: bool,
    pub merged_as: Option<String>,
    reviews: Vec<Value>,
}

type Answer = (u16, Value);

fn refusal(status: u16, message: &str) -> Answer {
    (status, json!({"message": message}))
}

fn invalid(message: &str) -> Answer {
    (
        422,
        json!({"message": "Validation Failed", "errors": [{"code": "custom", "message": message}]}),
    )
}

fn is_longer(value: &Value, chars: usize) -> bool {
    value.as_str().is_some_and(|text| text.chars().count() > chars)
}

impl Repository {
    pub fn new(remote: PathBuf) -> Self {
        Self { remote, pulls: Vec::new(), statuses: Vec::new(), needs_approval: false, lags: false }
    }

    pub fn pull(&mut self, number: usize) -> &mut PullRequest {
        &mut self.pulls[number - 1]
    }

    /// Opens a pull request, and returns its number.
    pub fn open(&mut self, source: &str, body: &str) -> usize {
        let (source, body, base) = (source.into(), body.into(), "main".into());
        self.pulls.push(PullRequest { source, body, base, ..PullRequest::default() });
        self.notice_pushes();
        self.pulls.len()
    }

    /// Adds a review. The caller gives its id, since a review that was drafted first can be
    /// submitted last.
    pub fn review(&mut self, number: usize, id: u64, author: &str, state: &str, body: &str) {
        let review = json!({"id": id, "user": {"login": author}, "state": state, "body": body});
        self.pull(number).reviews.push(review);
    }

    /// A commit's statuses, oldest first, as in `["gateraft/qa success"]`.
    pub fn statuses_of(&self, commit: &str) -> Vec<String> {
        let on_it = self.statuses.iter().filter(|status| status["sha"] == commit);
        on_it.map(|each| format!("{} {}", text(&each["context"]), text(&each["state"]))).collect()
    }

    /// Merges as GitHub's button does for an administrator, whom no protection stops.
    pub fn merge(&mut self, number: usize, method: &str) -> String {
        let PullRequest { head, base, source, .. } = self.pull(number).clone();
        let tree = self.git(&["merge-tree", "--write-tree", &base, &head]);
        let message = format!("Pull request {number}, by {method}");
        let mut commit = vec!["commit-tree", &tree, "-m", &message, "-p", &base];
        commit.extend(["-p", &head].iter().filter(|_| method == "merge"));
        let commit = self.git(&commit);
        self.git(&["update-ref", &format!("refs/heads/{base}"), &commit]);
        self.git(&["update-ref", "-d", &source]);
        (self.pull(number).is_closed, self.pull(number).merged_as) = (true, Some(commit.clone()));
        commit
    }

    pub fn notice_pushes(&mut self) {
        for number in (1..=self.pulls.len()).filter(|_| !self.lags).collect::<Vec<_>>() {
            let PullRequest { source, head, is_closed: false, .. } = self.pull(number).clone()
            else {
                continue;
            };
            let tip = self.tip(&source);
            if tip != head {
                self.git(&["update-ref", &format!("refs/pull/{number}/head"), &tip]);
                self.pull(number).head = tip;
            }
        }
    }

    pub fn answer<'a>(
        &mut self,
        method: &str,
        path: &str,
        asked: &dyn Fn(&str) -> Option<&'a str>,
        body: &Value,
    ) -> Answer {
        let parts: Vec<_> = path.split('/').collect();
        let number = parts.get(1).and_then(|part| part.parse().ok());
        let number = number.filter(|number| (1..=self.pulls.len()).contains(number));
        match (method, &parts[..], number) {
            _ if is_longer(&body["body"], 65_536) => invalid("body is too long"),
            _ if is_longer(&body["title"], 256) => invalid("title is too long"),
            _ if is_longer(&body["description"], 140) => invalid("description is too long"),
            ("GET", ["pulls"], _) => {
                let source = asked("head=").map(|head| head.replace("acme:", "refs/heads/"));
                let fits = |number: &usize| {
                    let pull = &self.pulls[number - 1];
                    source.as_ref().is_none_or(|source| *source == pull.source)
                        && (!pull.is_closed || asked("state=") == Some("all"))
                };
                (200, (1..=self.pulls.len()).rev().filter(fits).map(|n| self.show(n)).collect())
            }
            ("POST", ["pulls"], _) => self.create(body),
            ("GET", ["pulls", _], Some(number)) => (200, self.show(number)),
            ("PATCH", ["pulls", _], Some(number)) => {
                let pull = self.pull(number);
                pull.is_closed |= body["state"] == "closed";
                pull.body = body["body"].as_str().unwrap_or(&pull.body).into();
                (200, self.show(number))
            }
            ("PUT", ["pulls", _, "merge"], Some(number)) => self.merge_by_api(number, body),
            ("GET", ["pulls", _, "reviews"], Some(n)) => (200, self.pull(n).reviews.clone().into()),
            ("GET", ["pulls", _, "reviews", id, "comments"], _) => {
                let (body, hunk) = (format!("remark {id}"), "@@ -0,0 +1 @@\n+draft");
                (200, json!([{"path": "a.txt", "line": 1, "diff_hunk": hunk, "body": body}]))
            }
            ("GET", ["collaborators", user, "permission"], _) => {
                match PERMISSIONS.iter().find(|(name, _)| name == user) {
                    Some((_, permission)) => (200, json!({"permission": permission})),
                    None => refusal(404, "Not Found"),
                }
            }
            ("GET", ["commits", sha, "statuses"], _) => {
                (200, self.statuses.iter().rev().filter(|s| s["sha"] == *sha).cloned().collect())
            }
            ("POST", ["statuses", sha], _) => {
                let mut status = body.clone();
                status["sha"] = (*sha).into();
                self.statuses.push(status.clone());
                (201, status)
            }
            _ => refusal(404, "Not Found"),
        }
    }

    fn create(&mut self, draft: &Value) -> Answer {
        let source = format!("refs/heads/{}", text(&draft["head"]));
        if self.pulls.iter().any(|pull| pull.source == source && !pull.is_closed) {
            return invalid(&format!("A pull request already exists for acme:{}.", draft["head"]));
        }
        if self.git(&["rev-list", &format!("main..{source}")]).is_empty() {
            return invalid("No commits between the branches");
        }
        let number = self.open(&source, text(&draft["body"]));
        self.pull(number).title = text(&draft["title"]).into();
        (201, self.show(number))
    }

    fn merge_by_api(&mut self, number: usize, request: &Value) -> Answer {
        let PullRequest { head, source, is_closed, reviews, .. } = self.pull(number).clone();
        let passed = |gate| self.statuses_of(&head).contains(&format!("gateraft/{gate} success"));
        if is_closed {
            refusal(405, "Pull Request is not mergeable")
        } else if request["sha"] != self.tip(&source) {
            refusal(409, "Head branch was modified. Review and try the merge again.")
        } else if !passed("qa") || !passed("secops") {
            refusal(405, "2 of 2 required status checks are expected.")
        } else if self.needs_approval && !reviews.iter().any(|each| each["state"] == "APPROVED") {
            refusal(405, "At least 1 approving review is required by reviewers with write access.")
        } else {
            (
                200,
                json!({"merged": true, "sha": self.merge(number, text(&request["merge_method"]))}),
            )
        }
    }

    fn show(&self, number: usize) -> Value {
        let PullRequest { body, source, head, base, is_closed, merged_as, .. } =
            &self.pulls[number - 1];
        let branch = source.strip_prefix("refs/heads/");
        let repo = json!({"id": if branch.is_some() { 1 } else { 2 }});
        json!({
            "number": number,
            "html_url": format!("https://git.example/acme/shop/pull/{number}"),
            "state": if *is_closed { "closed" } else { "open" },
            "body": Some(body).filter(|body| !body.is_empty()),
            "merged_at": merged_as.as_ref().map(|_| "2026-01-01T00:00:00Z"),
            "merge_commit_sha": merged_as.clone().unwrap_or("f".repeat(40)),
            "head": {"ref": branch.unwrap_or("main"), "sha": head, "repo": repo},
            "base": {"ref": base, "sha": "0".repeat(40), "repo": {"id": 1}},
        })
    }

    fn tip(&self, name: &str) -> String {
        self.git(&["rev-parse", name])
    }

    fn git(&self, args: &[&str]) -> String {
        git(&self.remote, args)
    }
}
