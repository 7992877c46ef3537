//! What a test does on any forge, and what it reads there.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::Api;
use crate::git::Git;

/// Files to write, each as its path and its content.
pub type Files<'a> = &'a [(&'a str, &'a str)];

/// A forge with the repository `acme/shop`. Its `main` starts with one commit, and with the default
/// [`Protection`]. What a method does has taken effect when it returns, and is not in [`Api::calls`].
pub trait Forge {
    /// `GitHub` or `Gitea`.
    fn name(&self) -> &'static str;
    /// The server that takes the calls of the client under test.
    fn api(&self) -> &Api;
    fn api_url(&self) -> String;
    /// The token of `bot`.
    fn token(&self) -> String;
    fn git_url(&self) -> String;
    /// The variables with which git logs in as `bot`.
    fn git_variables(&self) -> Vec<(&'static str, String)>;
    /// The forge's own bare repository.
    fn git_folder(&self) -> PathBuf;

    /// Ends the forge's server, so that connections are refused.
    fn stop(&self);
    /// Starts it again, at the same address and with the same data.
    fn start_again(&self);

    /// Replaces the protection of `main`.
    fn protect(&self, protection: Option<Protection>);
    fn set_access(&self, user: &str, access: Access);
    /// Gives the repository a new name under `acme`. [`Forge::git_url`] stays, and goes on working.
    fn rename_repository(&self, name: &str);

    /// Has `ada` commit on top of `start` and force-push that as `branch`. It returns the commit.
    fn push(&self, start: &str, branch: &str, files: Files) -> String;
    /// Has `bo` commit on top of `main`, and push that past the protection.
    fn push_to_main(&self, files: Files) -> String;
    /// Has `eve` commit on top of `start`, and force-push that as `main` of her fork.
    fn push_to_fork(&self, start: &str, files: Files) -> String;

    /// Has `ada` open a pull request against `main`, and returns its number.
    fn open_pull(&self, branch: &str, title: &str, body: &str) -> u64;
    /// Has `eve` open a pull request from her fork.
    fn open_pull_from_fork(&self, title: &str, body: &str) -> u64;
    fn pull(&self, number: u64) -> PullRequest;
    /// How many pull requests there are, in any state.
    fn pull_count(&self) -> usize;
    fn edit_pull(&self, number: u64, body: &str);
    fn retarget(&self, number: u64, base: &str);
    fn close_pull(&self, number: u64);
    /// Has `bo` merge past the protection and delete the branch. It returns the base's new commit.
    fn merge(&self, number: u64, method: MergeMethod) -> String;
    /// Merges the base into the branch, as the button "Update branch" does, and returns the new head.
    fn update_branch(&self, number: u64) -> String;
    /// Submits a review of the head, and returns its id.
    fn review(&self, user: &str, number: u64, review: Review) -> u64;
    fn dismiss_review(&self, number: u64, id: u64);

    /// Every status that a commit has been given, oldest first.
    fn statuses(&self, commit: &str) -> Vec<Status>;
    /// Sets a status as outside CI does. `state` is `pending`, `success`, `failure` or `error`.
    fn set_status(&self, commit: &str, name: &str, state: &str, description: &str);

    fn open_issue(&self, user: &str, title: &str, body: &str) -> u64;
    fn issue(&self, number: u64) -> Issue;
    fn edit_issue(&self, user: &str, number: u64, body: &str);
    fn rename_issue(&self, user: &str, number: u64, title: &str);
    fn close_issue(&self, user: &str, number: u64);
    /// Adds a label to the repository, unless it has it.
    fn create_label(&self, name: &str);
    /// Labels an issue, and creates the label if need be. On Gitea, `user` must have write access.
    fn label(&self, user: &str, number: u64, name: &str);
    fn unlabel(&self, user: &str, number: u64, name: &str);
    /// Comments on an issue or a pull request, and returns the comment's id.
    fn comment(&self, user: &str, number: u64, body: &str) -> u64;

    /// The name of the forge's table in a project's config.
    fn table_name(&self) -> String {
        self.name().to_lowercase()
    }

    /// That table, as TOML. Further keys, such as `merge_method`, may follow it.
    fn config_table(&self, token_env: &str, poll_interval: &str) -> String {
        format!(
            "[{}]\nrepository = 'acme/shop'\napi_url = '{}/'\ntoken_env = '{token_env}'\n\
             poll_interval = '{poll_interval}'\n",
            self.table_name(),
            self.api_url()
        )
    }

    fn restart(&self) {
        self.stop();
        self.start_again();
    }

    /// Runs a git command that only reads, in the forge's own repository.
    #[track_caller]
    fn git(&self, args: &[&str]) -> String {
        Git(self.git_folder()).run(args)
    }

    /// The branch's commit, or nothing if there is no such branch.
    fn tip(&self, branch: &str) -> String {
        Git(self.git_folder()).tips().remove(&format!("refs/heads/{branch}")).unwrap_or_default()
    }

    /// Whether `commit` is `tip` or one of its ancestors.
    fn contains(&self, tip: &str, commit: &str) -> bool {
        Git(self.git_folder()).contains(tip, commit)
    }
}

/// The rules for a merge into `main`. A protected `main` also takes no push, except from `bo`.
#[derive(Clone, Debug)]
pub struct Protection {
    pub required_statuses: Vec<String>,
    /// Whether a branch must contain the tip of `main`. GitHub calls this `strict`, and ignores it
    /// unless some status is required.
    pub must_be_up_to_date: bool,
    pub required_approvals: usize,
}

impl Default for Protection {
    fn default() -> Self {
        Self {
            required_statuses: vec!["gateraft/qa".into(), "gateraft/secops".into()],
            must_be_up_to_date: true,
            required_approvals: 0,
        }
    }
}

impl Protection {
    /// The same, with one more required status.
    pub fn requiring(mut self, status: &str) -> Self {
        self.required_statuses.push(status.into());
        self
    }
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Access {
    Read,
    Write,
    Admin,
}

impl Access {
    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Admin => "admin",
        }
    }
}

pub(crate) const ACCOUNTS: [(&str, Access); 4] =
    [("bot", Access::Write), ("ada", Access::Write), ("bo", Access::Admin), ("eve", Access::Read)];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MergeMethod {
    Squash,
    Merge,
    Rebase,
}

impl MergeMethod {
    pub const ALL: [Self; 3] = [Self::Squash, Self::Merge, Self::Rebase];

    pub fn name(self) -> &'static str {
        match self {
            Self::Squash => "squash",
            Self::Merge => "merge",
            Self::Rebase => "rebase",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct PullRequest {
    pub title: String,
    pub body: String,
    /// The commit at its head.
    pub head: String,
    /// The branch that it comes from, which may be a fork's.
    pub branch: String,
    pub base: String,
    pub state: PullState,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PullState {
    Open,
    Closed,
    /// It holds the commit that the merge left at the base's tip.
    Merged(String),
}

#[derive(Clone, Debug)]
pub struct Review {
    pub(crate) verdict: Verdict,
    pub(crate) body: String,
    pub(crate) comments: Vec<LineComment>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Verdict {
    Approve,
    RequestChanges,
    Comment,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LineComment {
    pub path: String,
    pub line: usize,
    pub body: String,
}

impl Review {
    pub fn approve() -> Self {
        Self { verdict: Verdict::Approve, body: String::new(), comments: Vec::new() }
    }

    pub fn request_changes(body: &str) -> Self {
        Self { verdict: Verdict::RequestChanges, body: body.into(), comments: Vec::new() }
    }

    pub fn comment(body: &str) -> Self {
        Self { verdict: Verdict::Comment, body: body.into(), comments: Vec::new() }
    }

    /// The same, with a comment on a line that the pull request adds.
    pub fn on_line(mut self, path: &str, line: usize, body: &str) -> Self {
        self.comments.push(LineComment { path: path.into(), line, body: body.into() });
        self
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Status {
    pub name: String,
    pub state: String,
    pub description: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Issue {
    pub title: String,
    pub body: String,
    pub is_open: bool,
    pub labels: Vec<String>,
    /// Oldest first.
    pub comments: Vec<Comment>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Comment {
    pub id: u64,
    pub author: String,
    pub body: String,
}
