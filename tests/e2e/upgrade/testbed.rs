//! A cluster with all that a fixture's projects need: their programs, their remote, GitHub and the
//! webhooks' receiver. The program that writes fixtures shares this file with the tests that open
//! them.
//!
//! A fixture's stored settings work unchanged on any machine. Its programs are found on the `PATH`,
//! and git rewrites its remote's URL. The receiver is the replica's HTTP proxy and the stand-in for
//! GitHub is the worker's, so they get every call, whichever URL is stored.

use gateraft_test_forges::github::{FakeGitHub, Rules, TOKEN};
use gateraft_test_forges::{Forge, Protection};
use serde_json::Value;

use crate::harness::*;

/// The `repo` of every project.
pub const REMOTE: &str = "file:///gateraft-fixture/shop.git";

/// An agent that adds a line to a file with the task's name.
const AGENT: &str = r#"trouble agent || exit
echo draft >> "$GATERAFT_TASK"
case $GATERAFT_TASK in costly-*) cost=1.5 ;; *) cost=0.25 ;; esac
echo "{\"cost_usd\": $cost}" > "$GATERAFT_REPORT""#;

const CHECK: &str = r#"trouble "$GATERAFT_GATE" || { echo "2 + 2 is 5"; exit 1; }"#;

/// An agent that speaks the Agent Client Protocol. It asks for a permission or, if `trouble` fails,
/// reports a rate limit.
const ACP_AGENT: &str = r#"send() { echo "{\"jsonrpc\":\"2.0\",$1}"; }
take() { read -r line; id=$(printf %s "$line" | sed -E 's/.*"id":("[^"]*"|[0-9]+).*/\1/'); }
take; send '"id":'"$id"',"result":{"protocolVersion":1}'
take; send '"id":'"$id"',"result":{"sessionId":"s"}'
take
if trouble acp; then
    send '"id":1,"method":"session/request_permission","params":{"sessionId":"s","toolCall":{"toolCallId":"c","kind":"execute","title":"npm install"},"options":[{"optionId":"yes","name":"Yes","kind":"allow_once"}]}'
    read -r line
    echo draft >> "$GATERAFT_TASK"
    send '"id":'"$id"',"result":{"stopReason":"end_turn"}'
else
    send '"id":'"$id"',"error":{"code":-32603,"message":"429 Too Many Requests"}'
fi
cat > /dev/null"#;

pub struct Testbed {
    pub cluster: Cluster,
    pub github: FakeGitHub,
    pub receiver: Receiver,
}

impl Testbed {
    /// Installs the programs. `trouble` is a script that each of them calls first, with its role, so
    /// that a test can make it fail or hang.
    pub fn new(cluster: Cluster, trouble: &str) -> Self {
        let programs = [("shop-agent", AGENT), ("shop-check", CHECK), ("shop-acp", ACP_AGENT)];
        for (name, script) in programs.into_iter().chain([("trouble", trouble)]) {
            install(&cluster.path("bin").join(name), script);
        }
        let rewrite = format!("url.{}.insteadOf", cluster.repo.remote.display());
        git(&cluster.path(""), &["config", "--file", "gitconfig", &rewrite, REMOTE]);
        let github = FakeGitHub::start(cluster.repo.remote.clone());
        // The projects without pull requests push to the same `main`, and the release would block a task
        // that this makes outdated. So the rule for that is off, and the token cannot read it.
        github.set(|it| (it.allows_pushes, it.rules) = (true, Rules::Classic));
        github.protect(Some(Protection { must_be_up_to_date: false, ..Protection::default() }));
        Self { cluster, github, receiver: Receiver::start() }
    }

    /// Starts `n1`, and waits until it leads.
    pub fn start_replica(&mut self, variables: &[(&str, &str)]) {
        self.spawn_replica("n1", variables);
        self.cluster.leader();
    }

    pub fn spawn_replica(&mut self, name: &str, variables: &[(&str, &str)]) {
        let mut command = self.cluster.serve(name);
        command.env("HTTP_PROXY", &self.receiver.url).envs(variables.iter().copied());
        self.cluster.spawn_command(name, &mut command);
    }

    pub fn start_worker(&mut self, name: &str, slots: &str, labels: &[&str]) {
        let mut command = self.cluster.command(&["worker", "--name", name, "--work-dir", name]);
        command.args(["--slots", slots]).args(labels.iter().flat_map(|label| ["--label", label]));
        command.env("GIT_CONFIG_GLOBAL", self.cluster.path("gitconfig"));
        command.env("HTTP_PROXY", self.github.api_url()).env("SHOP_GITHUB_TOKEN", TOKEN);
        self.cluster.spawn_command(name, &mut command);
    }

    /// Pushes a person's branch with the task's name, which adds a file with that name to `base`.
    pub fn push_branch(&self, id: &str, base: &str, content: &str) {
        let Repo { remote, checkout } = &self.cluster.repo;
        git(checkout, &["fetch", remote.to_str().unwrap(), base]);
        git(checkout, &["reset", "--hard", "FETCH_HEAD"]);
        self.cluster.repo.push(id, &[(id, content)]);
    }

    /// The journal from its start to the request for a backup, which is a fixture's last event.
    pub fn journal(&mut self) -> Vec<Value> {
        self.cluster.spawn("watch", &["watch", "--cursor", "oldest", "--json"]);
        let events = eventually("the backup's event", || {
            let log = self.cluster.processes["watch"].log();
            let events: Vec<Value> =
                log.lines().map_while(|line| serde_json::from_str(line).ok()).collect();
            let last = events.iter().position(|it| it["type"] == "cluster.backup_requested")?;
            Some(events[..=last].to_vec())
        });
        self.cluster.kill("watch");
        events
    }
}
