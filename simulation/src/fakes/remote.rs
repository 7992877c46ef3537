//! The fake git remote that every project shares. The base branch has a straight history.

use std::collections::{BTreeMap, BTreeSet};

use gateraft_proto::v1::Revision;
use gateraft_statemachine::TaskKey;
use xxhash_rust::xxh3::xxh3_64;

/// What is added to a patch when a move alters the lines around it.
const ALTERED: &str = "'";

pub struct Remote {
    /// Attempts' refs and tasks' branches, each with its commit.
    pub refs: BTreeMap<String, String>,
    /// Refs that an attempt pushed after it had lost its step.
    pub late_refs: BTreeSet<String>,
    /// The commits of the base branch, oldest first.
    pub base: Vec<String>,
    /// For each landing commit, the commit whose tree it has.
    pub trees: BTreeMap<String, String>,
    /// For each commit of a candidate, its task.
    pub tasks: BTreeMap<String, TaskKey>,
    /// For each commit but those that were pushed by hand, the commit that it was made on.
    pub parents: BTreeMap<String, String>,
    /// What each commit changes, if another commit changes the same.
    pub patches: BTreeMap<String, String>,
    /// The commits of the base that fail a check by themselves.
    pub red: BTreeSet<String>,
    /// In a scenario, two patches that fail a check together.
    pub clash: Option<[String; 2]>,
    /// The time until which it cannot be reached.
    pub away_until: u64,
    /// A push to the base whose worker has given it up. Until it gets through, the base refuses all others.
    pub stalled: Option<StalledPush>,
    /// In a scenario, what goes wrong with the next push to the base.
    pub next_push: Option<PushFate>,
    /// Whether a tree depends only on the changes in it, and not on their commits. A forge's squash needs that.
    has_exact_trees: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum PushFate {
    Refused,
    /// It gets through only once the scenario says so.
    Stalled,
}

pub struct StalledPush {
    pub until: u64,
    pub landing: Revision,
}

/// The failures of the remote that a worker can tell from any other.
#[derive(Debug, thiserror::Error)]
pub(super) enum RemoteError {
    #[error("the remote is away")]
    Away,
    #[error("the remote refuses the push")]
    Refuses,
}

impl Remote {
    pub fn new(has_exact_trees: bool) -> Self {
        let mut remote = Self {
            refs: BTreeMap::new(),
            late_refs: BTreeSet::new(),
            base: Vec::new(),
            trees: BTreeMap::new(),
            parents: BTreeMap::new(),
            patches: BTreeMap::new(),
            red: BTreeSet::new(),
            tasks: BTreeMap::new(),
            clash: None,
            away_until: 0,
            stalled: None,
            next_push: None,
            has_exact_trees,
        };
        remote.push_by_hand();
        remote
    }

    pub fn tip(&self) -> String {
        self.base.last().cloned().unwrap_or_default()
    }

    /// What the commit changes in its base.
    pub fn patch_of<'a>(&'a self, commit: &'a str) -> &'a str {
        self.patches.get(commit).map_or(commit, String::as_str)
    }

    /// The same, whatever a move has done to the lines around it.
    pub fn change_of<'a>(&'a self, commit: &'a str) -> &'a str {
        self.patch_of(commit).trim_end_matches(ALTERED)
    }

    /// What stands for the files of a commit.
    pub fn tree_of(&self, commit: &str) -> String {
        match self.parents.get(commit) {
            Some(_) if self.has_exact_trees => {
                let patches = Vec::from_iter(self.history(commit).map(|it| self.patch_of(it)));
                format!("{:016x}", xxh3_64(patches.join(" on ").as_bytes()))
            }
            Some(parent) => format!("{} on {parent}", self.patch_of(commit)),
            None => commit.into(),
        }
    }

    /// The commit and its ancestors, newest first, down to one that was pushed by hand.
    pub fn history<'a>(&'a self, commit: &'a str) -> impl Iterator<Item = &'a str> {
        std::iter::successors(Some(commit), |it| self.parents.get(*it).map(String::as_str))
    }

    /// The commits that `commit` has beyond `base`, oldest first.
    pub fn commits_on(&self, base: &str, commit: &str) -> Vec<String> {
        let mut commits = Vec::from_iter(self.history(commit).take_while(|it| *it != base));
        commits.reverse();
        commits.into_iter().map(Into::into).collect()
    }

    /// Notes a commit that makes the change of `old` on another parent.
    pub(super) fn note_move(&mut self, old: &str, new: &Revision, alters_patch: bool) {
        let patch = format!("{}{}", self.patch_of(old), if alters_patch { ALTERED } else { "" });
        self.patches.insert(new.commit.clone(), patch);
        self.parents.insert(new.commit.clone(), new.base_commit.clone());
    }

    pub fn push_by_hand(&mut self) {
        self.base.push(format!("b{:09}{:030}", self.base.len(), 0));
    }
}
