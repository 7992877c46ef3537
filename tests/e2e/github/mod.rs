//! Pull requests, against a stand-in for GitHub whose `main` refuses pushes.

mod faults;
mod people;
mod repository;
mod stand_in;
mod submitted;

use std::ffi::OsStr;

use serde_json::Value;

use self::repository::Pull;
use self::stand_in::{StandIn, TOKEN};
use crate::harness::*;

/// Each run adds a line to the task's file, and takes away a file that QA objects to.
const AGENT: &str = r#"cp "$GATERAFT_PROMPT_FILE" "$TEST_FOLDER/prompt"; note agent $GATERAFT_TASK
rm -f bug; echo draft >> $GATERAFT_TASK; echo '{"cost_usd": 0.25}' > "$GATERAFT_REPORT""#;
const QA: &str = "! cat bug";

struct Shop {
    cluster: Cluster,
    github: StandIn,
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
        Self { github: StandIn::start(cluster.repo.remote.clone()), cluster }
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

    /// Its token is as from a file that was saved on Windows.
    fn start_worker(&mut self, name: &str, token: &str) {
        let token = format!("{token}\r");
        let variables = [("SHOP_HUB", OsStr::new(&token)), ("SHOP_NAME", OsStr::new("x"))];
        self.cluster.spawn_worker_with(name, &variables);
    }

    /// Returns the approved commit.
    fn publish(&self, id: &str) -> String {
        self.cluster.submit(id, &[]);
        text(&self.cluster.settles_at(id, "awaiting_user")["commit"]).into()
    }

    fn pull(&self, number: usize) -> Pull {
        self.github.hub().repository.pull(number).clone()
    }

    fn statuses_of(&self, commit: &str) -> Vec<String> {
        self.github.hub().repository.statuses_of(commit)
    }

    /// A person's commit on top of `start`.
    fn push(&self, start: &str, branch: &str, file: (&str, &str)) -> String {
        let Repo { remote, checkout } = &self.cluster.repo;
        git(checkout, &["fetch", remote.to_str().unwrap(), start]);
        git(checkout, &["reset", "--hard", "FETCH_HEAD"]);
        self.cluster.repo.push(branch, &[file])
    }

    /// For a status that a poll leads to, after the task has had this many verdicts.
    #[track_caller]
    fn comes_to(&self, id: &str, status: &str, verdict_count: usize) -> Value {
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

    fn holds(&self, tip: &str, commit: &str) -> bool {
        self.cluster.repo.git(&["rev-list", tip]).contains(commit)
    }
}

fn events(task: &Value, kind: &str) -> Vec<String> {
    let of_kind = task["events"].as_array().unwrap().iter().filter(|event| event["kind"] == kind);
    of_kind.map(|event| text(&event["message"]).into()).collect()
}
