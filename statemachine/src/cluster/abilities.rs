//! What a worker has: its labels and its capabilities.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use gateraft_guards::planted;
use serde::{Deserialize, Serialize};

use crate::format::v1;
use crate::{Capability, Labels, Worker};

static EVIDENCE: LazyLock<Capabilities> = LazyLock::new(|| Capabilities::named(["evidence"]));
static MERGE_QUEUE: LazyLock<Capabilities> = LazyLock::new(|| Capabilities::named(["merge_queue"]));

/// Things that a worker's program can do. A clone shares the memory.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Capabilities(Arc<BTreeSet<Capability>>);

/// Labels, which an operator gives a worker, and capabilities, which its program reports.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Abilities {
    pub labels: Labels,
    pub capabilities: Capabilities,
}

impl Capabilities {
    /// Capabilities whose names are constants of this crate, and so need no check.
    pub(crate) fn named<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        names.into_iter().map(Capability::known).collect()
    }

    /// The capabilities of a worker that reports none: all that a project of format 1 can need.
    pub fn of_format_1() -> &'static Self {
        static ALL: LazyLock<Capabilities> =
            LazyLock::new(|| Capabilities::named(v1::CAPABILITIES));
        &ALL
    }

    /// The capability of a worker that can watch a red base, and try a gate for `doctor`.
    pub fn for_evidence() -> &'static Self {
        &EVIDENCE
    }

    /// The capability of a worker that can build, gate and land a candidate.
    pub fn for_merge_queue() -> &'static Self {
        &MERGE_QUEUE
    }

    pub fn iter(&self) -> impl Iterator<Item = &Capability> {
        self.0.iter()
    }

    /// The capabilities in `needed` that are not among these.
    pub fn lacking<'a>(&'a self, needed: &'a Self) -> impl Iterator<Item = &'a Capability> {
        needed.iter().filter(|capability| !self.0.contains(*capability))
    }

    /// Whether these include every capability in `needed`.
    pub fn include(&self, needed: &Self) -> bool {
        self.lacking(needed).next().is_none()
    }
}

/// Each assignment and each result looks its worker up by these. Most workers share one set, which
/// is then not compared name by name.
impl Ord for Capabilities {
    fn cmp(&self, other: &Self) -> Ordering {
        if Arc::ptr_eq(&self.0, &other.0) { Ordering::Equal } else { self.0.cmp(&other.0) }
    }
}

impl PartialOrd for Capabilities {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl FromIterator<Capability> for Capabilities {
    fn from_iter<I: IntoIterator<Item = Capability>>(all: I) -> Self {
        Self(Arc::new(all.into_iter().collect()))
    }
}

impl Abilities {
    /// These, with more capabilities.
    pub(crate) fn and(self, more: &Capabilities) -> Self {
        Self {
            capabilities: self.capabilities.iter().chain(more.iter()).cloned().collect(),
            ..self
        }
    }

    /// Whether these include every label and every capability in `needed`.
    pub fn include(&self, needed: &Self) -> bool {
        needed.labels.is_subset(&self.labels)
            && (self.capabilities.include(&needed.capabilities)
                || planted!("plan-with-capabilities"))
    }
}

impl Worker {
    /// The capabilities that the worker has reported, or else those of format 1.
    pub fn capabilities(&self) -> &Capabilities {
        self.reported.as_ref().unwrap_or(Capabilities::of_format_1())
    }

    /// Whether the worker has every label and every capability in `needed`.
    pub fn has(&self, needed: &Abilities) -> bool {
        needed.labels.is_subset(&self.labels) && self.capabilities().include(&needed.capabilities)
    }

    pub(crate) fn abilities(&self) -> Abilities {
        Abilities { labels: self.labels.clone(), capabilities: self.capabilities().clone() }
    }
}
