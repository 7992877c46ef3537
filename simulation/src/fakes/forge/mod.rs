//! The fake forge, which holds pull requests and issues for the fake remote. Every project shares it.

mod api;
mod calls;
mod ci;
mod issues;
mod pulls;
mod queue;

use std::collections::BTreeMap;

use gateraft_worker::forge::CommitStatus;
use rand::prelude::*;

pub use self::calls::{Calls, Fate, SimForge};
pub use self::ci::Ci;
pub use self::issues::{LABEL, SimIssue};
pub use self::pulls::{Actor, Pull};
use crate::world::World;

pub const BASE: &str = "main";
pub const WRITER: &str = "ada";
pub const STRANGER: &str = "eve";
/// The account of gateraft's token.
pub const OURS: &str = "gateraft";

/// The time from one round of the forge's own work to the next.
const ROUND_MS: u64 = 60;

/// How a forge lets a pull request reach the base.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ForgeKind {
    /// A Gitea whose protected base takes a fast-forward, and also a squash of a branch that is behind.
    FastForward,
    /// A GitHub whose protected base takes a squash of a branch that is up to date.
    UpToDate,
    /// A GitHub whose base has no protection.
    TakesPushes,
    /// A GitHub whose base takes merges only through its merge queue.
    Queue,
}

/// What a case picks for its forge.
#[derive(Clone, Copy, Debug)]
pub struct ForgeParams {
    pub kind: ForgeKind,
    /// Whether the base requires an outside check. One that takes pushes requires nothing.
    pub has_ci: bool,
    /// Whether the forge lets our token merge past that check, as it does an administrator's.
    pub trusts_us: bool,
    pub has_intake: bool,
    /// Whether it tells when an issue was edited. A private Gitea does not.
    pub tells_edits: bool,
    /// How likely a call is to go wrong.
    pub trouble_rate: f64,
}

#[derive(Default)]
pub struct ForgeState {
    pub pulls: BTreeMap<u64, Pull>,
    pub issues: BTreeMap<u64, SimIssue>,
    /// Our statuses on each commit, newest first.
    statuses: BTreeMap<String, Vec<CommitStatus>>,
    pub ci: Ci,
    queue: Vec<queue::Entry>,
    pub calls: Calls,
    /// In a scenario, whether a person moves the base just before our next merge arrives.
    pub races_next_merge: bool,
    last_id: u64,
    next_round: u64,
}

impl ForgeKind {
    pub const ALL: [Self; 4] = [Self::FastForward, Self::UpToDate, Self::TakesPushes, Self::Queue];

    pub fn name(self) -> &'static str {
        match self {
            Self::FastForward => "fast-forward",
            Self::UpToDate => "up-to-date",
            Self::TakesPushes => "takes-pushes",
            Self::Queue => "merge-queue",
        }
    }

    pub fn is_protected(self) -> bool {
        self != Self::TakesPushes
    }
}

impl ForgeParams {
    pub fn random(rng: &mut StdRng) -> Self {
        let kind = ForgeKind::ALL[rng.random_range(0..ForgeKind::ALL.len())];
        Self {
            kind,
            has_ci: rng.random_bool(0.6) && kind.is_protected(),
            trusts_us: rng.random_bool(0.5),
            has_intake: rng.random_bool(0.6),
            tells_edits: rng.random_bool(0.7),
            trouble_rate: [0.0, 0.02, 0.05][rng.random_range(0..3)],
        }
    }
}

impl ForgeState {
    /// A number that nothing on the forge has had. A higher one was given out later.
    fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }
}

impl World {
    pub fn has_forge(&self) -> bool {
        self.params.forge.is_some()
    }

    pub fn forge_params(&self) -> ForgeParams {
        self.params.forge.expect("the case has a forge")
    }

    /// Does what the forge does by itself, if a round is due.
    pub fn advance_forge(&mut self) {
        if self.has_forge() && self.now >= self.forge.next_round {
            self.forge.next_round = self.now + ROUND_MS;
            self.let_late_writes_through();
            self.follow_branches();
            self.advance_queue();
            self.start_ci(&self.remote.tip());
        }
    }

    /// Whether the forge will do nothing more by itself.
    pub fn is_forge_at_rest(&self) -> bool {
        !self.forge.calls.has_late_writes()
            && self.forge.queue.is_empty()
            && !self.forge.ci.is_running(self.now)
            && self.forge.pulls.values().all(|pull| !self.is_lagging(pull))
    }
}
