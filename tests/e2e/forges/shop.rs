//! A cluster whose project `shop` is on a forge. The module above this one says which forge.

use std::ffi::OsStr;

pub use gateraft_test_forges::*;
use serde_json::Value;

use super::{Bed, start_forge};
pub use crate::harness::*;

/// An agent that adds a line to the task's file at each run, and removes a file that QA objects to.
pub const AGENT: &str = r#"cp "$GATERAFT_PROMPT_FILE" "$TEST_FOLDER/prompt"; note agent $GATERAFT_TASK
rm -f bug; echo draft >> $GATERAFT_TASK; echo '{"cost_usd": 0.25}' > "$GATERAFT_REPORT""#;
/// A check that lists the files of each tree that it sees. It objects to `bug`, and to `left` with `right`.
const QA: &str = r#"echo $(ls) >> "$TEST_FOLDER/gated"; ! cat bug && ! ls left right"#;
pub const INTAKE: &str = "[intake]\nlabel = 'gateraft'";
/// The worker's variable that holds the forge's token.
pub const TOKEN_ENV: &str = "SHOP_HUB";

/// The project's remote is the forge's, so `cluster.repo` is of no use with Gitea.
pub struct Shop {
    pub cluster: Cluster,
    pub forge: Bed,
}

impl Shop {
    /// One replica, the project with [`AGENT`], and the worker `w1`.
    pub fn start() -> Self {
        Self::on(Cluster::start(1)).with_project()
    }

    /// The cluster and a forge, with no project and no worker.
    pub fn on(cluster: Cluster) -> Self {
        Self { forge: start_forge(&cluster), cluster }
    }

    /// Adds the project with [`AGENT`], and the worker `w1`.
    pub fn with_project(mut self) -> Self {
        self.apply(AGENT, "");
        self.start_worker("w1", &self.forge.token());
        self
    }

    /// Applies the project. `more` follows the keys of the forge's table.
    pub fn apply(&self, agent: &str, more: &str) {
        self.apply_with_keys("", agent, more);
    }

    /// The same, with keys for the top of the config.
    pub fn apply_with_keys(&self, keys: &str, agent: &str, more: &str) {
        let table = self.forge.config_table(TOKEN_ENV, "1s");
        self.apply_with_table(agent, &format!("{keys}\n{table}{more}"));
    }

    pub fn apply_with_table(&self, agent: &str, table: &str) {
        let config = format!(
            "repo = '{}'\npass_env = ['SHOP_*']\nagent.run = '''{agent}'''\n{table}\n\
             [[gate]]\nname = 'qa'\ncheck = [{{ name = 'tests', run = '{QA}' }}]\n\
             [[gate]]\nname = 'secops'\ncheck = [{{ name = 'scan', run = 'env' }}]",
            self.forge.git_url()
        );
        self.cluster.apply("shop", &config);
    }

    /// Starts a worker whose token looks as if it came from a file that was saved on Windows.
    pub fn start_worker(&mut self, name: &str, token: &str) {
        let mut variables = self.forge.git_variables();
        variables.extend([(TOKEN_ENV, format!("{token}\r")), ("SHOP_NAME", "x".into())]);
        let variables = variables.iter().map(|(name, value)| (*name, OsStr::new(value)));
        self.cluster.spawn_worker_with(name, &Vec::from_iter(variables));
    }

    /// Takes a task to its pull request, and returns the approved commit.
    pub fn publish(&self, id: &str) -> String {
        self.cluster.submit(id, &[]);
        text(&self.cluster.settles_at(id, "awaiting_user")["commit"]).into()
    }

    pub fn pull(&self, number: u64) -> PullRequest {
        self.forge.pull(number)
    }

    pub fn api(&self) -> &Api {
        self.forge.api()
    }

    /// A commit's statuses, oldest first, as in `["gateraft/qa success"]`.
    pub fn statuses_of(&self, commit: &str) -> Vec<String> {
        let all = self.forge.statuses(commit);
        all.iter().map(|status| format!("{} {}", status.name, status.state)).collect()
    }

    /// Waits until the newest statuses of the two gates are these. A poll and a step may both write them.
    #[track_caller]
    pub fn await_statuses(&self, commit: &str, states: [&str; 2]) {
        until("the gates' statuses", || {
            let all = self.forge.statuses(commit);
            let newest = |name| all.iter().rfind(|it| it.name == name).map(|it| &*it.state);
            ["gateraft/qa", "gateraft/secops"].map(newest) == states.map(Some)
        });
    }

    /// Pushes a person's commit on top of the branch.
    pub fn push_onto(&self, branch: &str, file: (&str, &str)) -> String {
        self.forge.push(branch, branch, &[file])
    }

    /// Lets people do several things, none of which a poll sees before all are done.
    pub fn between_polls<T>(&self, actions: impl FnOnce() -> T) -> T {
        self.api().set_down(true);
        let result = actions();
        self.api().set_down(false);
        result
    }

    /// Waits until a poll has led to this status, and the task has had this many verdicts.
    #[track_caller]
    pub fn await_status(&self, id: &str, status: &str, verdict_count: usize) -> Value {
        eventually(status, || {
            let task = self.cluster.task(id);
            (task["status"] == status && verdicts(&task).len() == verdict_count).then_some(task)
        })
    }

    /// Waits until the pull request has been polled from start to end.
    pub fn await_poll(&self, number: u64) {
        let call = format!("GET pulls/{number} ");
        let before = self.api().count(&call);
        until("two polls", || self.api().count(&call) >= before + 2);
    }

    /// How often gateraft has asked the forge to open a pull request.
    pub fn opening_calls(&self) -> usize {
        self.api().count("POST pulls ")
    }

    /// How often gateraft has asked the forge to merge.
    pub fn merge_calls(&self) -> usize {
        self.api().calls().0.iter().filter(|it| it.is_write() && it.path.contains("/merge")).count()
    }

    /// The files of each tree that QA has run on, oldest first.
    pub fn gated(&self) -> Vec<String> {
        let gated = std::fs::read_to_string(self.cluster.path("gated")).unwrap_or_default();
        gated.lines().map(Into::into).collect()
    }

    /// The names of a commit's files, as [`Self::gated`] has them.
    pub fn files_of(&self, commit: &str) -> String {
        self.forge.git(&["ls-tree", "--name-only", commit]).replace('\n', " ")
    }

    /// Requires that QA has run on the files of each commit that the base has gained since `start`.
    #[track_caller]
    pub fn assert_gated_since(&self, start: &str) {
        let gained = self.forge.git(&["rev-list", "--first-parent", &format!("{start}..main")]);
        for files in gained.lines().map(|commit| self.files_of(commit)) {
            assert!(self.gated().contains(&files), "{files} is not in {:?}", self.gated());
        }
    }

    /// Waits until the task is blocked for a reason with these words.
    #[track_caller]
    pub fn await_block(&self, id: &str, words: &str) -> Value {
        let has_words = |task: &Value| task["blocked"].to_string().contains(words);
        eventually(words, || Some(self.cluster.task(id)).filter(has_words))
    }

    pub fn last_prompt(&self) -> String {
        std::fs::read_to_string(self.cluster.path("prompt")).unwrap()
    }

    /// Waits until the issue has a comment of gateraft's with these words, and returns that.
    #[track_caller]
    pub fn await_comment(&self, issue: u64, words: &str) -> String {
        eventually(words, || self.own_comments(issue).into_iter().find(|it| it.contains(words)))
    }

    pub fn own_comments(&self, issue: u64) -> Vec<String> {
        let all = self.forge.issue(issue).comments.into_iter();
        all.filter(|it| it.author == "bot" || it.author.ends_with("[bot]"))
            .map(|it| it.body)
            .collect()
    }

    /// Waits until the labelled issues have been listed twice more, and so visited once.
    pub fn await_intake(&self) {
        let lists = || {
            self.api()
                .calls()
                .0
                .iter()
                .filter(|it| it.path == "issues" && it.query.ends_with("page=1"))
                .count()
        };
        let before = lists();
        until("two rounds of intake", || lists() >= before + 2);
    }

    /// The method by which a pull request has landed, as the shape of its commit shows it. A fast-forward
    /// to one commit looks like a rebase.
    #[track_caller]
    pub fn landed_by(&self, number: u64) -> MergeMethod {
        let pull = self.pull(number);
        let PullState::Merged(commit) = &pull.state else { panic!("{pull:?}") };
        assert!(self.forge.contains(&pull.base, commit));
        let read = |format, commit: &str| self.forge.git(&["log", "-1", format, commit]);
        if read("--format=%P", commit).contains(' ') {
            return MergeMethod::Merge;
        }
        if read("--format=%s", commit).ends_with(&format!("(#{number})")) {
            return MergeMethod::Squash;
        }
        assert_eq!(read("--format=%B", commit), read("--format=%B", &pull.head));
        MergeMethod::Rebase
    }
}
