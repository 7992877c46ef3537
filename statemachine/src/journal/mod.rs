//! All events of the cluster in one order, for watchers and webhooks.

mod rules;
pub(crate) mod webhook;

use std::fmt;
use std::str::FromStr;

use imbl::Vector;
use serde::{Deserialize, Serialize};

use crate::{
    Actor, Age, AgentEvent, ClusterSettings, Incarnation, Invalid, ProjectId, Role, State, Status,
    TaskEventKind, TaskKey, Timestamp, WebhookName, WorkerName, limits,
};

/// An event's id, which readers use as their cursor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterEventId {
    /// The cluster's incarnation. A restore goes back to an earlier number, so this keeps an id
    /// from being used twice.
    pub cluster: u64,
    /// The event's number, counted from 1 without a gap.
    pub number: u64,
}

/// One entry of the journal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterEvent {
    pub id: ClusterEventId,
    pub at: Timestamp,
    pub(crate) age: Age,
    pub by: Option<Actor>,
    pub what: ClusterEventKind,
}

/// What happened in the cluster. Its `Display` gives the sentence that people see.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ClusterEventKind {
    /// An event of a task. `status` is the one that the task has after the whole command.
    Task {
        key: TaskKey,
        number: u64,
        status: Status,
        kind: TaskEventKind,
    },
    Agent(ProjectId, AgentEvent),
    ProjectApplied(ProjectId, u64),
    ProjectPaused(ProjectId, bool),
    ProjectRemoved(ProjectId),
    WorkerRegistered(WorkerName),
    WorkerDraining(WorkerName),
    WorkerLeft(WorkerName),
    TokenCreated(Actor, Role),
    TokenRevoked(Actor),
    WebhookSet(WebhookName),
    WebhookRemoved(WebhookName),
    ClusterPaused(bool),
    Configured(ClusterSettings),
    Restored,
    /// The cluster has passed the barrier to this format.
    Upgraded(u16),
    #[serde(rename = "Order")]
    OperatorAction(OperatorAction),
}

/// An operator's request that the replicas carry out, and that the state only records.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OperatorAction {
    Remove(String),
    TransferLeader(String),
    Backup,
}

/// The cluster's newest events, in order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Journal {
    kept: Vector<ClusterEvent>,
    /// The id of the last event that is no longer kept.
    start: ClusterEventId,
}

impl Journal {
    /// The cursor just before the oldest event that is kept.
    pub fn start(&self) -> ClusterEventId {
        self.start
    }

    /// The cursor of the newest event.
    pub fn end(&self) -> ClusterEventId {
        self.kept.back().map_or(self.start, |event| event.id)
    }

    /// Whether a reader can go on from this cursor, because every event after it is kept.
    pub fn reaches(&self, id: ClusterEventId) -> bool {
        let before = id.number.checked_sub(1).filter(|before| *before >= self.start.number);
        id == self.start || before.and_then(|n| self.after(n).next()).is_some_and(|n| n.id == id)
    }

    /// The events that are kept and have a higher number, oldest first.
    pub fn after(&self, number: u64) -> impl Iterator<Item = &ClusterEvent> {
        let first = usize::try_from(number.saturating_sub(self.start.number)).unwrap_or(usize::MAX);
        (first..self.kept.len()).map(|index| &self.kept[index])
    }
}

impl State {
    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    pub(crate) fn add_to_journal(&mut self, what: ClusterEventKind) {
        if self.journal.kept.len() == limits::CLUSTER_EVENTS {
            self.drop_oldest_event();
        }
        let Incarnation(cluster) = self.incarnation.unwrap_or(Incarnation(0));
        let id = ClusterEventId { cluster, number: self.journal.end().number + 1 };
        let event = ClusterEvent { id, at: self.now, age: self.age, by: self.actor.clone(), what };
        self.journal.kept.push_back(event);
    }

    /// Drops the oldest event, and counts it as missed for each webhook that has yet to get it.
    pub(crate) fn drop_oldest_event(&mut self) {
        let Some(event) = self.journal.kept.pop_front() else { return };
        self.journal.start = event.id;
        for webhook in self.webhooks.values_mut().filter(|w| w.delivered < event.id.number) {
            webhook.missed += u64::from(webhook.target.wants(&event.what));
            webhook.delivered = event.id.number;
        }
    }
}

impl ClusterEventKind {
    /// The event's subject and name in the API, such as `("task", "approved")`.
    pub fn kind(&self) -> (&'static str, &'static str) {
        let pause = |paused: &bool| if *paused { "paused" } else { "resumed" };
        match self {
            Self::Task { kind, .. } => ("task", kind.name()),
            Self::Agent(_, event) => ("agent", event.name()),
            Self::ProjectApplied(..) => ("project", "applied"),
            Self::ProjectPaused(_, paused) => ("project", pause(paused)),
            Self::ProjectRemoved(_) => ("project", "removed"),
            Self::WorkerRegistered(_) => ("worker", "registered"),
            Self::WorkerDraining(_) => ("worker", "draining"),
            Self::WorkerLeft(_) => ("worker", "left"),
            Self::TokenCreated(..) => ("token", "created"),
            Self::TokenRevoked(_) => ("token", "revoked"),
            Self::WebhookSet(_) => ("webhook", "set"),
            Self::WebhookRemoved(_) => ("webhook", "removed"),
            Self::ClusterPaused(paused) => ("cluster", pause(paused)),
            Self::Configured(_) => ("cluster", "configured"),
            Self::Restored => ("cluster", "restored"),
            Self::Upgraded(_) => ("cluster", "upgraded"),
            Self::OperatorAction(OperatorAction::Remove(_)) => ("cluster", "removal_requested"),
            Self::OperatorAction(OperatorAction::TransferLeader(_)) => {
                ("cluster", "transfer_requested")
            }
            Self::OperatorAction(OperatorAction::Backup) => ("cluster", "backup_requested"),
        }
    }

    pub fn project(&self) -> Option<&ProjectId> {
        match self {
            Self::Task { key: TaskKey { project, .. }, .. }
            | Self::Agent(project, _)
            | Self::ProjectApplied(project, _)
            | Self::ProjectRemoved(project)
            | Self::ProjectPaused(project, _) => Some(project),
            _ => None,
        }
    }

    pub fn task(&self) -> Option<&TaskKey> {
        if let Self::Task { key, .. } = self { Some(key) } else { None }
    }

    /// Whether the event leaves a task or an agent waiting for a person.
    pub fn needs_a_person(&self) -> bool {
        use TaskEventKind::*;
        match self {
            Self::Task { kind: AwaitingUser | Blocked(_) | PermissionAsked { .. }, .. } => true,
            Self::Task { kind: ChangesRequested { .. } | Conflict { .. }, status, .. } => {
                *status == Status::ChangesRequested
            }
            Self::Agent(_, AgentEvent::Halted(_) | AgentEvent::Stopped(_)) => true,
            _ => false,
        }
    }
}

impl fmt::Display for ClusterEventKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (noun, verb) = self.kind();
        match self {
            Self::Task { kind, .. } => kind.fmt(f),
            Self::Agent(_, event) => event.fmt(f),
            Self::ProjectApplied(_, version) => write!(f, "settings applied, as version {version}"),
            Self::WorkerRegistered(name) | Self::WorkerDraining(name) | Self::WorkerLeft(name) => {
                write!(f, "worker {name} {verb}")
            }
            Self::TokenCreated(name, role) => {
                write!(f, "token {name} created, for the role {role}")
            }
            Self::TokenRevoked(name) => write!(f, "token {name} revoked"),
            Self::WebhookSet(name) | Self::WebhookRemoved(name) => {
                write!(f, "webhook {name} {verb}")
            }
            Self::ProjectPaused(..)
            | Self::ProjectRemoved(_)
            | Self::ClusterPaused(_)
            | Self::Restored => {
                write!(f, "{noun} {verb}")
            }
            Self::Upgraded(format) => write!(f, "cluster upgraded to format {format}"),
            Self::Configured(ClusterSettings { retention_ms, quota_bytes }) => {
                write!(
                    f,
                    "retention is {} s, and the quota {quota_bytes} bytes",
                    retention_ms / 1000
                )
            }
            Self::OperatorAction(OperatorAction::Remove(name)) => {
                write!(f, "asked to remove the replica {name}")
            }
            Self::OperatorAction(OperatorAction::TransferLeader(name)) => {
                write!(f, "asked for {name} to lead")
            }
            Self::OperatorAction(OperatorAction::Backup) => f.write_str("asked for a backup"),
        }
    }
}

impl fmt::Display for ClusterEventId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}-{}", self.cluster, self.number)
    }
}

impl FromStr for ClusterEventId {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let parse = |(cluster, number): (&str, &str)| {
            Some(Self {
                cluster: u64::from_str_radix(cluster, 16).ok()?,
                number: number.parse().ok()?,
            })
        };
        let invalid = || Invalid::new("cursor", "must be the id of an event");
        text.split_once('-').and_then(parse).ok_or_else(invalid)
    }
}
