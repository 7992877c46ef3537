//! The keys under which results are kept. A key is a hash of all that its result depends on.

use std::sync::Arc;

use gateraft_guards::{guard, planted};
use gateraft_proto::v1::{Check, Gate, GateStep, Workspace};
use gateraft_suite::Change;
use prost::Message;
use ring::digest::{Context, SHA256};

use super::runner::Tree;
use crate::Trees;

/// What the keys of one gate's results are made from.
pub(super) struct Keys<'a> {
    pub step: &'a GateStep,
    pub gate: &'a Gate,
    pub settings: &'a Workspace,
    pub task: &'a str,
    pub commit: &'a str,
    /// `None` if no result is kept.
    pub trees: Option<Trees>,
    /// The change's files, once they are read. The key of a command needs them.
    pub change: Option<Arc<Change>>,
}

pub(super) fn hash(parts: impl IntoIterator<Item: AsRef<[u8]>>) -> String {
    let mut hasher = Context::new(&SHA256);
    for part in parts {
        hasher.update(&(part.as_ref().len() as u64).to_le_bytes());
        hasher.update(part.as_ref());
    }
    hex::encode(hasher.finish())
}

impl Keys<'_> {
    pub fn exist(&self) -> bool {
        self.trees.is_some()
    }

    /// The key of a tool's run. The base's tree always counts, since any command can compare with it.
    pub fn of(&self, tree: Tree, check: &Check) -> Option<String> {
        let Trees { change, base } = self.trees.as_ref()?;
        let inputs = self.change.as_ref().zip(check.command());
        let inputs = inputs.map(|(change, command)| change.inputs(command)).unwrap_or_default();
        let task = if inputs.task_id { self.task } else { "" };
        let commit = if inputs.commits && tree != Tree::Base { self.commit } else { "" };
        let (kind, tree) = match tree {
            Tree::Change if planted!("key-has-tree") => ("change", base),
            Tree::Change => ("run", change),
            Tree::Base => ("run", base),
            Tree::BaseTests => ("comparison", change),
            Tree::Trial => return None,
        };
        Some(hash([kind, tree, base, task, commit, &self.of_settings(check)]))
    }

    /// The key of the list of tests that a check ran. A change that lands has the next base's tree, so
    /// that base needs no run for its list.
    pub fn of_tests(&self, tree: Tree, check: &Check) -> Option<String> {
        let Trees { change, base } = self.trees.as_ref()?;
        let tree = match tree {
            Tree::Change => change,
            Tree::Base => base,
            Tree::BaseTests | Tree::Trial => return None,
        };
        Some(hash(["tests", tree, &self.of_settings(check)]))
    }

    pub fn of_review(&self, check: &Check, patch: &str) -> String {
        let GateStep { title, prompt, notes, .. } = self.step;
        let settings = hash([self.gate.name.as_bytes(), &check.encode_to_vec()]);
        let patch = if guard!("review-key-has-no-commit") { patch } else { self.commit };
        hash(["review", patch, title, prompt, &hash(notes), &settings])
    }

    /// A hash of the settings that the check runs with. The earlier commands of the gate count too,
    /// since the check finds what they have built.
    fn of_settings(&self, check: &Check) -> String {
        let earlier = self.gate.checks.iter().take_while(|other| other.name != check.name);
        let earlier =
            earlier.filter(|other| check.command().is_some() && other.command().is_some());
        let checks = earlier.chain([check]).cloned().collect();
        let gate = Gate { name: self.gate.name.clone(), labels: self.gate.labels.clone(), checks };
        let Workspace { setup, access, .. } = self.settings.clone();
        hash([
            gate.encode_to_vec(),
            Workspace { setup, access, ..Workspace::default() }.encode_to_vec(),
        ])
    }
}
