//! Opening a fixture with this build, and comparing what it shows with what the release showed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use base64::prelude::*;
use gateraft_node::NEWEST_FORMAT;
use gateraft_test_forges::github::Saved;
use ring::hmac;
use serde_json::Value;

use super::testbed::Testbed;
use crate::harness::*;

/// The fields that describe the running processes or are wording, and so are not stored.
const NOT_STORED: [&str; 5] = ["age_ms", "connected", "pending", "problem", "waiting_for"];

/// A folder in `tests/fixtures`, and a testbed in which its cluster can run.
pub struct Fixture {
    pub folder: PathBuf,
    pub testbed: Testbed,
}

impl Fixture {
    /// Makes an empty testbed for the fixture.
    pub fn open(name: &str) -> Self {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures").join(name);
        Self { folder, testbed: Testbed::new(Cluster::prepare(1, ENDLESS_LEASE), "true") }
    }

    /// Sets up the tokens, the remote and GitHub as the release left them. It starts no replica.
    pub fn with_surroundings(self) -> Self {
        self.copy("keys", "keys");
        self.copy("projects", "projects");
        let bundle = self.folder.join("remote.bundle");
        self.testbed.cluster.repo.git(&["fetch", bundle.to_str().unwrap(), "+refs/*:refs/*"]);
        self.testbed.github.load(Saved {
            pulls: self.lines("pull-requests.jsonl"),
            statuses: self.lines("commit-statuses.jsonl"),
        });
        self
    }

    /// Makes the data folder of `n1` from the backup.
    pub fn restore_backup(&self) {
        let (backup, address) = (self.folder.join("backup"), self.testbed.cluster.address("n1"));
        let flags = ["--name", "n1", "--data-dir", "n1", "--advertise", &address];
        Output::of(self.testbed.cluster.command(&["cluster", "restore"]).arg(backup).args(flags))
            .ok();
    }

    /// Starts `n1`, and waits until it has passed the barrier to this build's format.
    pub fn start_and_upgrade(&mut self) {
        self.testbed.start_replica(&[]);
        let cluster = &self.testbed.cluster;
        until("the barrier", || cluster.json(&["cluster", "status"])["format"] == NEWEST_FORMAT);
        until("the folder to be marked with the new format", || {
            let mark = fs::read_to_string(cluster.path("n1/format")).unwrap();
            mark == format!("gateraft data folder, format {NEWEST_FORMAT}\n")
        });
    }

    pub fn copy(&self, from: &str, to: &str) {
        let (from, to) = (self.folder.join(from), self.testbed.cluster.path(to));
        Output::of(Command::new("cp").arg("-R").args([from, to])).ok();
    }

    pub fn lines(&self, file: &str) -> Vec<Value> {
        let lines = fs::read_to_string(self.folder.join(file)).unwrap();
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Runs each recorded command. For `project apply`, the same output means the same settings.
    pub fn assert_shows(&self, recorded: &[Value]) {
        for shown in recorded {
            let command = text(&shown["command"]);
            let output = self.testbed.cluster.json(&Vec::from_iter(command.split(' ')));
            assert_includes(&output, &shown["output"], &format!("`{command}`"));
        }
    }

    pub fn assert_journal_and_tokens_are_kept(&mut self) {
        let recorded = self.lines("journal.jsonl");
        assert_includes(&self.testbed.journal().into(), &recorded.into(), "the journal");
        let with_token = |holder: &str, args: &[&str]| {
            let mut command = self.testbed.cluster.command(args);
            Output::of(command.env("GATERAFT_CREDENTIALS", format!("keys/{holder}")))
        };
        with_token("viewer", &["approval", "list"]).ok();
        with_token("viewer", &["cluster", "pause"]).refused_with("viewer");
        with_token("revoked", &["approval", "list"]).refused_with("revoked");
    }

    /// Checks that the webhook gets the events that the release had not delivered, and not the one
    /// before them, signed with the stored secret.
    pub fn assert_webhook_gets_its_pending_events(&self) {
        let shown = self.lines("shown.jsonl");
        let webhooks = &shown.iter().find(|it| it["command"] == "webhook list").unwrap()["output"];
        let tracker = items(webhooks).find(|it| it["name"] == "tracker");
        let pending = tracker.unwrap()["pending"].as_u64().unwrap() as usize;
        let journal = self.lines("journal.jsonl");
        let (delivered, pending) = journal.split_at(journal.len() - pending);
        let find = |requests: &[Value], event: &Value| {
            // The other webhook is for Slack, whose messages have no `data`.
            let is_json = |request: &&Value| text(&request["body"]).contains(r#""data":"#);
            let mut requests = requests.iter().filter(is_json);
            requests.find(|it| it["headers"]["webhook-id"] == event["data"]["id"]).cloned()
        };

        let requests = eventually("the webhook's pending events", || {
            let requests = self.testbed.receiver.requests();
            pending.iter().all(|event| find(&requests, event).is_some()).then_some(requests)
        });

        assert_eq!(find(&requests, delivered.last().unwrap()), None);
        let request = find(&requests, &pending[0]).unwrap();
        let header = |name: &str| text(&request["headers"][format!("webhook-{name}")]);
        let secret = fs::read_to_string(self.folder.join("keys/webhook-secret")).unwrap();
        let secret = BASE64_STANDARD.decode(secret.trim_start_matches("whsec_")).unwrap();
        let signed = [header("id"), header("timestamp"), text(&request["body"])].join(".");
        let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &secret), signed.as_bytes());
        assert_eq!(header("signature"), format!("v1,{}", BASE64_STANDARD.encode(signature)));
    }
}

/// Checks that `new` has all that `old` has. A later build may add fields, add to a task's events,
/// and reword an event's message.
pub fn assert_includes(new: &Value, old: &Value, path: &str) {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            let is_event = old.contains_key("by");
            let is_stored =
                |name: &str| !(NOT_STORED.contains(&name) || is_event && name == "message");
            for (name, old) in old.iter().filter(|(name, _)| is_stored(name)) {
                let new = new.get(name).unwrap_or_else(|| panic!("{path} has no {name}"));
                assert_includes(new, old, &format!("{path}.{name}"));
            }
        }
        (Value::Array(new), Value::Array(old))
            if new.len() == old.len() || new.len() > old.len() && path.ends_with(".events") =>
        {
            for (index, (new, old)) in new.iter().zip(old).enumerate() {
                assert_includes(new, old, &format!("{path}[{index}]"));
            }
        }
        _ => assert!(new == old, "{path} is {new}, and the release showed {old}"),
    }
}
