//! A project's `[github]` table.

use serde::{Deserialize, Serialize};

use crate::pipeline::validate_labels;
use crate::{Invalid, Labels, Pipeline, State, Task, limits};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GitHub {
    /// `OWNER/NAME`.
    pub repository: String,
    pub api_url: String,
    /// The name of a variable of the workers. The token itself never reaches the cluster.
    pub token_env: String,
    pub merge_method: MergeMethod,
    pub poll_interval_ms: u64,
    /// For whatever talks to GitHub.
    pub labels: Labels,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MergeMethod {
    Squash,
    Merge,
    Rebase,
}

impl GitHub {
    pub(crate) fn validate(&self, pipeline: &Pipeline) -> Result<(), Invalid> {
        let is_name = |name: &str| {
            name.len() <= 100
                && !name.trim_matches('.').is_empty()
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        if !self.repository.split_once('/').is_some_and(|(a, b)| is_name(a) && is_name(b)) {
            return Err(Invalid::new("repository", "must be OWNER/NAME, such as \"acme/shop\""));
        }
        Invalid::unless_filled("api_url", &self.api_url, limits::REPO_BYTES)?;
        validate_token_env(&self.token_env)?;
        if pipeline.passed_env().any(|name| *name == self.token_env) {
            let cause =
                "is also in a `pass_env`, and no command gets the token; give those another";
            return Err(Invalid::new("token_env", cause));
        }
        if !limits::POLL_INTERVAL_MS.contains(&self.poll_interval_ms) {
            return Err(Invalid::new("poll_interval", "must be from a second to an hour"));
        }
        validate_labels("labels", &self.labels)
    }
}

/// The text may be a token that was pasted here by mistake, so no error repeats it.
fn validate_token_env(name: &str) -> Result<(), Invalid> {
    Invalid::unless_filled("token_env", name, limits::NAME_BYTES)?;
    let is_plain = |c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_';
    if !name.chars().all(is_plain) || name.starts_with("GATERAFT_") {
        let cause = "takes a variable's name in upper case that does not start with GATERAFT_, \
                     such as \"GITHUB_TOKEN\"; the token comes from the worker";
        return Err(Invalid::new("token_env", cause));
    }
    Ok(())
}

impl Pipeline {
    /// Whether a pull request's number means the same under both.
    pub(crate) fn shares_pull_requests_with(&self, other: &Self) -> bool {
        let both = self.github.as_ref().zip(other.github.as_ref());
        both.is_some_and(|(a, b)| a.repository.eq_ignore_ascii_case(&b.repository))
    }
}

impl State {
    /// No approval rests on these settings, so a task follows the project's at once, unless those
    /// are for another repository.
    pub fn github_of(&self, task: &Task) -> Option<&GitHub> {
        let own = self.pipeline_of(task);
        own.github.as_ref()?;
        let current = self.projects[&task.key.project].current();
        (if own.shares_pull_requests_with(current) { current } else { own }).github.as_ref()
    }
}
