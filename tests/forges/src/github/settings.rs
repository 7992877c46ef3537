//! What a test can choose about the stand-in.

use std::time::Duration;

use crate::MergeMethod;

/// The two ways in which GitHub protects a branch. Each shows in other endpoints.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rules {
    Ruleset,
    Classic,
}

#[derive(Clone, Debug)]
pub struct Settings {
    /// How the protection of `main` is set up.
    pub rules: Rules,
    /// Whether a protected `main` takes pushes from everyone, and so binds only pull requests.
    pub allows_pushes: bool,
    /// Whether `bot` reads a classic rule as an administrator whom that does not bind.
    pub exempts_bot_as_administrator: bool,
    /// The method of the merge queue, if a protected `main` has one.
    pub merge_queue: Option<MergeMethod>,
    pub allowed_methods: Vec<MergeMethod>,
    pub deletes_merged_branches: bool,
    pub has_issues: bool,

    /// The scopes of [`TOKEN`](super::TOKEN), as in `repo, workflow`, if it is a classic one.
    pub classic_scopes: Option<&'static str>,
    /// Whether a push by `bot` is refused if it changes `.github/workflows/`.
    pub refuses_workflows: bool,
    /// Whether reading check runs and their annotations gives 403.
    pub forbids_check_runs: bool,
    /// Whether reading a job's log gives 403.
    pub forbids_job_logs: bool,
    pub app_is_installed: bool,
    /// The life of each token that the App gets.
    pub app_token_life: Duration,

    /// The largest page. It starts far below GitHub's 100, so that every list has several pages.
    pub page_size: usize,
    /// Whether a page keeps its ETag when it only gains a next page. GitHub documents neither.
    pub etag_ignores_links: bool,
    /// How many of this hour's calls others have used.
    pub calls_of_others: usize,
    /// How long a rate limit lasts.
    pub limit_lasts: Duration,

    /// While this is set, a pull request does not follow its branch.
    pub lags: bool,
    /// While this is set, `mergeable` is null and a merge is refused.
    pub is_computing_mergeable: bool,
    /// While this is set, a request to `merge-async` stays pending.
    pub holds_async_merges: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            rules: Rules::Ruleset,
            allows_pushes: false,
            exempts_bot_as_administrator: false,
            merge_queue: None,
            allowed_methods: MergeMethod::ALL.into(),
            deletes_merged_branches: true,
            has_issues: true,
            classic_scopes: None,
            refuses_workflows: false,
            forbids_check_runs: false,
            forbids_job_logs: false,
            app_is_installed: true,
            app_token_life: Duration::from_secs(60 * 60),
            page_size: 2,
            etag_ignores_links: false,
            calls_of_others: 0,
            limit_lasts: Duration::from_secs(2),
            lags: false,
            is_computing_mergeable: false,
            holds_async_merges: false,
        }
    }
}
