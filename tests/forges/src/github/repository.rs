//! All that the stand-in knows of `acme/shop`. The other modules each add one part's behaviour.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::checks::{StoredRun, StoredStatus};
use super::hook::Hook;
use super::issues::StoredIssue;
use super::merging::AsyncMerge;
use super::routes::{Asked, not_found, ok};
use super::{APP_LOGIN, QueueEntry, Settings, shapes};
use crate::git::Git;
use crate::http::Response;
use crate::{ACCOUNTS, Access, MergeMethod, Protection};

/// The repository's id, which a rename does not change.
pub(super) const ID: u64 = 1;
/// The ref that stands for `main` of eve's fork.
pub(super) const FORK: &str = "refs/forks/eve";

pub(super) struct Repository {
    pub git: Git,
    pub hook: Hook,
    /// Its names under `acme`, with the present one last.
    pub names: Vec<String>,
    pub settings: Settings,
    pub protection: Option<Protection>,
    pub access: BTreeMap<String, Access>,
    /// Issues and pull requests, which share their numbers. The first has the number 1.
    pub issues: Vec<StoredIssue>,
    pub labels: Vec<String>,
    /// Oldest first.
    pub statuses: Vec<StoredStatus>,
    pub check_runs: Vec<StoredRun>,
    /// The origin of the server that has the jobs' logs.
    pub log_store: String,
    pub log_downloads: Vec<bool>,
    pub async_merges: Vec<AsyncMerge>,
    pub queue: Vec<QueueEntry>,
    last_id: u64,
}

impl Repository {
    pub fn new(remote: PathBuf) -> Self {
        let mut repository = Self {
            hook: Hook::install(&remote),
            git: Git(remote),
            names: vec!["shop".into()],
            settings: Settings::default(),
            protection: Some(Protection::default()),
            access: ACCOUNTS.map(|(user, access)| (user.into(), access)).into(),
            issues: Vec::new(),
            labels: Vec::new(),
            statuses: Vec::new(),
            check_runs: Vec::new(),
            log_store: String::new(),
            log_downloads: Vec::new(),
            async_merges: Vec::new(),
            queue: Vec::new(),
            // GitHub's ids do not fit in 32 bits.
            last_id: 5_000_000_000,
        };
        repository.catch_up();
        repository
    }

    /// Does what GitHub does in the background.
    pub fn catch_up(&mut self) {
        self.follow_pushes();
        self.run_async_merges();
        self.advance_queue();
        self.update_hook();
    }

    pub fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn full_name(&self) -> String {
        format!("acme/{}", self.names.last().unwrap())
    }

    /// The address of something below the repository in the API. Nothing answers there.
    pub fn url(&self, path: &str) -> String {
        format!("{}/repos/{}/{path}", shapes::API, self.full_name())
    }

    /// The address of one of the repository's pages.
    pub fn html_url(&self, path: &str) -> String {
        format!("{}/{}/{path}", shapes::WEB, self.full_name())
    }

    pub fn tip(&self, branch: &str) -> Option<String> {
        self.git.tips().remove(&format!("refs/heads/{branch}"))
    }

    pub fn has_access(&self, user: &str, least: Access) -> bool {
        self.access.get(user).is_some_and(|access| *access >= least)
    }

    pub fn association(&self, user: &str) -> &'static str {
        if self.access.contains_key(user) { "COLLABORATOR" } else { "NONE" }
    }

    pub fn show(&self, asked: &Asked) -> Response {
        let allows = |method| self.settings.allowed_methods.contains(&method);
        // An App is no collaborator, so it gets `false` for each, whatever it may do.
        let may = |least| asked.user != APP_LOGIN && self.has_access(asked.user, least);
        let more = json!({
            "permissions": {
                "admin": may(Access::Admin),
                "maintain": may(Access::Admin),
                "push": may(Access::Write),
                "triage": may(Access::Write),
                "pull": may(Access::Read),
            },
            "has_issues": self.settings.has_issues,
            "allow_squash_merge": allows(MergeMethod::Squash),
            "allow_merge_commit": allows(MergeMethod::Merge),
            "allow_rebase_merge": allows(MergeMethod::Rebase),
            "delete_branch_on_merge": self.settings.deletes_merged_branches,
            "subscribers_count": 0,
            "network_count": 0,
        });
        ok(shapes::join(shapes::repository(ID, &self.full_name()), more))
    }

    pub fn show_permission(&self, user: &str) -> Response {
        let Some(access) = self.access.get(user) else { return not_found() };
        let role = json!({"role_name": access.name()});
        let user = shapes::join(shapes::user(user), role.clone());
        ok(shapes::join(json!({"permission": access.name(), "user": user}), role))
    }

    pub fn matching_refs(&self, prefix: &str) -> Response {
        let (tips, prefix) = (self.git.tips(), format!("refs/{prefix}"));
        let show = |(name, commit): (&String, &String)| {
            let url = self.url(&format!("git/commits/{commit}"));
            let object = json!({"type": "commit", "sha": commit, "url": url});
            let url = self.url(&format!("git/{name}"));
            json!({"ref": name, "node_id": "REF_1", "url": url, "object": object})
        };
        ok(Value::from_iter(tips.iter().filter(|(name, _)| name.starts_with(&prefix)).map(show)))
    }
}
