//! Pull requests, against a stand-in for GitHub whose `main` refuses pushes.

mod fake_repository;
pub mod fake_server;
mod faults;
mod people;
mod submit_pr;

use std::ffi::OsStr;

use serde_json::Value;

use self::fake_repository::PullRequest;
use self::fake_server::{FakeGitHub, TOKEN};
use crate::harness::*;

/// An agent that adds a line to the task's file at each run, and removes a file that QA objects to.
const AGENT: &str = r#"cp "$GATERAFT_PROMPT_FILE" "$TEST_FOLDER/prompt"; note agent $GATERAFT_TASK
rm -f bug; echo draft >> $GATERAFT_TASK; echo '{"cost_usd": 0.25}' > "$GATERAFT_REPORT""#;
const QA: &str = "! cat bug";

struct Shop {
    cluster: Cluster,
    github: FakeGitHub,
}

impl Shop {
    fn start() -> Self {
        let mut shop = Self::on(Cluster::start(1));
        shop.apply(AGENT, "");
        shop.start_worker("w1", TOKEN);
        shop
    }

    fn on(cluster: Cluster) -> Self {
        cluster.repo.on_push_to_main("pre-receive", "echo 'main is protected'; exit 1");
        Self { github: FakeGitHub::start(cluster.repo.remote.clone()), cluster }
    }

    fn apply(&self, agent: &str, more: &str) {
        let config = format!(
            "pass_env = ['SHOP_*']\nagent.run = '''{agent}'''\n\
             [github]\nrepository = 'acme/shop'\napi_url = '{}/'\ntoken_env = 'SHOP_HUB'\n\
             poll_interval = '1s'\n{more}\n\
             [[gate]]\nname = 'qa'\ncheck = [{{ name = 'tests', run = '{QA}' }}]\n\
             [[gate]]\nname = 'secops'\ncheck = [{{ name = 'scan', run = 'env' }}]",
            self.github.url
        );
        self.cluster.apply("shop", &config);
    }

    /// Starts a worker whose token looks as if it came from a file that was saved on Windows.
    fn start_worker(&mut self, name: &str, token: &str) {
        let token = format!("{token}\r");
        let variables = [("SHOP_HUB", OsStr::new(&token)), ("SHOP_NAME", OsStr::new("x"))];
        self.cluster.spawn_worker_with(name, &variables);
    }

    /// Takes a task to its pull request, and returns the approved commit.
    fn publish(&self, id: &str) -> String {
        self.cluster.submit(id, &[]);
        text(&self.cluster.settles_at(id, "awaiting_user")["commit"]).into()
    }

    fn pull(&self, number: usize) -> PullRequest {
        self.github.server_state().repository.pull(number).clone()
    }

    fn statuses_of(&self, commit: &str) -> Vec<String> {
        self.github.server_state().repository.statuses_of(commit)
    }

    /// Pushes a person's commit on top of `start`.
    fn push(&self, start: &str, branch: &str, file: (&str, &str)) -> String {
        let Repo { remote, checkout } = &self.cluster.repo;
        git(checkout, &["fetch", remote.to_str().unwrap(), start]);
        git(checkout, &["reset", "--hard", "FETCH_HEAD"]);
        self.cluster.repo.push(branch, &[file])
    }

    /// Waits until a poll has led to this status, and the task has had this many verdicts.
    #[track_caller]
    fn await_status(&self, id: &str, status: &str, verdict_count: usize) -> Value {
        eventually(status, || {
            let task = self.cluster.task(id);
            (task["status"] == status && verdicts(&task).len() == verdict_count).then_some(task)
        })
    }

    /// Waits until the pull request has been polled from start to end.
    fn await_poll(&self, number: usize) {
        let call = format!("GET pulls/{number} ");
        let before = self.github.count(&call);
        until("two polls", || self.github.count(&call) >= before + 2);
    }

    fn contains_commit(&self, tip: &str, commit: &str) -> bool {
        self.cluster.repo.git(&["rev-list", tip]).contains(commit)
    }
}

fn events(task: &Value, kind: &str) -> Vec<String> {
    let of_kind = task["events"].as_array().unwrap().iter().filter(|event| event["kind"] == kind);
    of_kind.map(|event| text(&event["message"]).into()).collect()
}
