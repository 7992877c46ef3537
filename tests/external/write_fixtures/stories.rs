//! The tasks of a fixture. Each is named after what becomes of it, and ends with its round: the
//! snapshot holds round 1, and the log after it round 2.

use std::fs;

use gateraft_test_forges::{Fault, Forge, Review};
use rustix::process::Signal;
use serde_json::Value;

use crate::harness::*;
use crate::testbed::{REMOTE, Testbed};

/// What goes wrong in which task's agent or gate.
pub const TROUBLE: &str = r#"is_first() { mkdir "$TEST_FOLDER/first-$1-$GATERAFT_TASK" 2> /dev/null; }
hang() { echo "$GATERAFT_TASK" >> "$TEST_FOLDER/notes"; while [ -d "$TEST_FOLDER" ]; do sleep 1; done; }
case $1:$GATERAFT_TASK in
agent:merged-*) ! is_first agent || exit 137 ;;
agent:rescued) ! is_first agent || hang ;;
qa:merged-* | qa:updated-*) ! is_first qa ;;
agent:gave-up-* | qa:capped-* | qa:costly-* | qa:returned-* | acp:limited-*) exit 1 ;;
agent:writing-* | qa:testing-* | secops:scanning-*) hang ;;
esac"#;

/// The remote's hook that keeps a push to a release branch from ending.
const HANG_ON_RELEASE: &str = r#"grep -q ' refs/heads/release-' || exit 0
while [ -d "$PWD" ]; do sleep 1; done"#;

const GATES: &str = "
[[gate]]
name = 'qa'
check = [{ name = 'tests', run = 'shop-check' }, { name = 'docs', run = 'true', paths = ['docs/'] }]
[[gate]]
name = 'secops'
check = [{ name = 'secrets', builtin = 'secrets' }, { name = 'scan', run = 'shop-check' }]";

/// Runs a command whose words have no spaces.
#[track_caller]
pub fn run(testbed: &Testbed, command: &str) -> String {
    testbed.cluster.run(&Vec::from_iter(command.split_whitespace())).ok()
}

/// Applies a project with the usual remote and gates, keeps its config in `projects/`, and returns
/// its name.
pub fn apply(testbed: &Testbed, project: &str, config: &str) -> String {
    let config = format!("project = '{project}'\nrepo = '{REMOTE}'\n{config}\n{GATES}");
    let file = format!("projects/{project}.toml");
    fs::create_dir_all(testbed.cluster.path("projects")).unwrap();
    fs::write(testbed.cluster.path(&file), config).unwrap();
    testbed.cluster.run(&["project", "apply", &file]).ok();
    project.into()
}

/// Runs every story once, and returns the projects that it made.
pub fn run_all(testbed: &Testbed, round: u32) -> Vec<String> {
    let stories = [with_an_agent, without_an_agent, with_waits, with_pull_requests, unpublished];
    stories.iter().map(|story| story(testbed, round)).collect()
}

/// Kills the worker at a moment when the agents of both rounds wait for a rate limit.
pub fn stop_worker_during_rate_limits(testbed: &mut Testbed) {
    until("both rate limits", || {
        testbed.cluster.processes["w1"].signal(Signal::STOP);
        let both = [1, 2].into_iter().all(|round| {
            let project = Project { testbed, name: format!("waits-{round}"), round };
            project.task("limited")["suspended"].is_object()
        });
        if !both {
            testbed.cluster.processes["w1"].signal(Signal::CONT);
        }
        both
    });
    testbed.cluster.kill("w1");
}

struct Project<'a> {
    testbed: &'a Testbed,
    name: String,
    round: u32,
}

impl<'a> Project<'a> {
    fn new(testbed: &'a Testbed, name: &str, round: u32, config: &str) -> Self {
        Self { testbed, name: apply(testbed, &format!("{name}-{round}"), config), round }
    }

    fn id(&self, story: &str) -> String {
        format!("{story}-{}", self.round)
    }

    /// Runs `gateraft task VERB` on a story's task.
    #[track_caller]
    fn command(&self, verb: &str, story: &str, flags: &str) {
        run(self.testbed, &format!("task {verb} {} {} {flags}", self.name, self.id(story)));
    }

    fn submit(&self, story: &str, flags: &str) {
        let (name, id) = (&self.name, self.id(story));
        run(
            self.testbed,
            &format!("task submit {name} --id {id} --title {story} --prompt Café {flags}"),
        );
    }

    fn submit_branch(&self, story: &str, base: &str) {
        self.testbed.push_branch(&self.id(story), base, "By hand.\n");
        self.submit(story, &format!("--branch {}", self.id(story)));
    }

    fn task(&self, story: &str) -> Value {
        self.testbed.cluster.json(&["task", "show", &self.name, &self.id(story)])
    }

    #[track_caller]
    fn reaches(&self, story: &str, status: &str) {
        until(&format!("{story} to be {status}"), || self.task(story)["status"] == status);
    }

    #[track_caller]
    fn records(&self, story: &str, event: &str) {
        until(&format!("{story} to have the event {event}"), || {
            items(&self.task(story)["events"]).any(|it| it["kind"] == event)
        });
    }
}

fn with_an_agent(testbed: &Testbed, round: u32) -> String {
    let config = "max_gate_corrections = 1\ntask_budget_usd = 1\nprotected_paths = ['ci/']\n\
                  agent = { run = 'shop-agent', modules = ['api', 'web'], parallel = 2 }";
    let shop = Project::new(testbed, "shop", round, config);
    let name = &shop.name;
    shop.submit("merged", "");
    shop.reaches("merged", "awaiting_user");
    shop.command("request-changes", "merged", "--comment Shorter.");
    shop.reaches("merged", "awaiting_user");
    shop.command("merge", "merged", "");
    shop.reaches("merged", "done");

    shop.submit("capped", "--module web");
    shop.reaches("capped", "blocked");
    shop.command("unblock", "capped", "--note Again. --max-gate-corrections 0 --budget-usd 3");
    shop.reaches("capped", "blocked");
    shop.command("retry", "capped", "");
    shop.reaches("capped", "blocked");
    run(testbed, &format!("task retry {name} --all-blocked"));
    shop.reaches("capped", "blocked");
    for story in ["costly", "gave-up"] {
        shop.submit(story, "");
        shop.reaches(story, "blocked");
    }
    run(testbed, &format!("agent rearm {name}"));

    run(testbed, &format!("project pause {name}"));
    let [approved, later] = ["approved", "later"].map(|story| shop.id(story));
    let backlog = format!(
        "task = [{{ id = '{later}', title = 'later', after = ['{approved}'] }}, \
         {{ id = '{approved}', title = 'approved', module = 'web' }}]"
    );
    fs::write(testbed.cluster.path("backlog.toml"), backlog).unwrap();
    run(testbed, &format!("task import {name} backlog.toml"));
    shop.submit("cancelled", "");
    shop.command("cancel", "cancelled", "");
    run(testbed, &format!("project resume {name}"));
    shop.reaches("approved", "awaiting_user");

    for _ in 0..2 {
        run(testbed, &format!("agent parallelize {name} api"));
    }
    run(testbed, &format!("agent retire {name} dev-api-4"));
    for story in ["writing", "testing", "scanning"] {
        shop.submit(story, "");
        until("the step to hang", || testbed.cluster.notes().contains(&shop.id(story)));
    }
    shop.name
}

fn without_an_agent(testbed: &Testbed, round: u32) -> String {
    let base = format!("release-{round}");
    testbed.cluster.repo.git(&["branch", &base, "main"]);
    install(&testbed.cluster.repo.remote.join("hooks/pre-receive"), HANG_ON_RELEASE);
    let plain = Project::new(testbed, "plain", round, &format!("base = '{base}'"));
    for story in ["returned", "updated"] {
        plain.submit_branch(story, &base);
        plain.reaches(story, "changes_requested");
    }
    testbed.push_branch(&plain.id("updated"), &base, "Mended.\n");
    plain.command("update", "updated", &format!("--branch {}", plain.id("updated")));
    plain.reaches("updated", "awaiting_user");
    plain.command("done", "updated", "");

    for story in ["landing", "in-line"] {
        plain.submit_branch(story, &base);
        plain.reaches(story, "awaiting_user");
    }
    plain.command("merge", "landing", "");
    plain.records("landing", "landing");
    plain.command("merge", "in-line", "");
    plain.name
}

fn with_waits(testbed: &Testbed, round: u32) -> String {
    let waits = Project::new(testbed, "waits", round, "agent = { acp = 'shop-acp', parallel = 2 }");
    for story in ["limited", "allowed"] {
        waits.submit(story, "");
    }
    waits.records("allowed", "suspended");
    run(
        testbed,
        &format!("approval allow {}", text(&waits.task("allowed")["suspended"]["approval"])),
    );
    waits.reaches("allowed", "awaiting_user");
    waits.submit("asking", "");
    waits.records("asking", "suspended");
    waits.records("limited", "resumed");
    waits.name
}

fn github_config(testbed: &Testbed, labels: &str) -> String {
    format!(
        "agent.run = 'shop-agent'\n[github]\nrepository = 'acme/shop'\napi_url = '{}'\n\
         token_env = 'SHOP_GITHUB_TOKEN'\npoll_interval = '15s'\nlabels = [{labels}]",
        testbed.github.api_url()
    )
}

fn with_pull_requests(testbed: &Testbed, round: u32) -> String {
    let project = Project::new(testbed, "github", round, &github_config(testbed, ""));
    testbed.github.api().inject("POST", "pulls", Fault::BadGateway);
    project.submit("reviewed", "");
    project.reaches("reviewed", "awaiting_user");
    let number = project.task("reviewed")["pull_request"]["number"].as_u64().unwrap();
    let review = Review::request_changes("More.").on_line(&project.id("reviewed"), 1, "Here.");
    testbed.github.review("ada", number, review);
    project.records("reviewed", "sent_back");
    project.reaches("reviewed", "awaiting_user");

    project.submit("squashed", "");
    project.reaches("squashed", "awaiting_user");
    project.command("merge", "squashed", "");
    project.reaches("squashed", "done");

    let theirs = project.id("theirs");
    testbed.push_branch(&theirs, "main", "By hand.\n");
    let number = testbed.github.open_pull(&theirs, "By hand", "Mine.");
    project.submit("theirs", &format!("--pr {number}"));
    project.reaches("theirs", "awaiting_user");
    project.name
}

/// No worker has the label that its pull requests need.
fn unpublished(testbed: &Testbed, round: u32) -> String {
    let project = Project::new(testbed, "unpublished", round, &github_config(testbed, "'github'"));
    project.submit("publishing", "");
    project.reaches("publishing", "publishing");
    project.name
}
