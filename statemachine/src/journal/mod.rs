//! All events of the cluster in one order, for watchers and webhooks.

use std::fmt;
use std::str::FromStr;

use imbl::Vector;
use serde::{Deserialize, Serialize};

use crate::{
    Actor, Age, AgentEvent, EventKind, Incarnation, Invalid, ProjectId, Role, Settings, State,
    Status, TaskKey, Timestamp, WebhookName, WorkerName, limits,
};

/// A restore goes back to an earlier number, so the incarnation keeps ids from being used twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NoticeId {
    pub cluster: u64,
    /// Counts from 1, without a gap.
    pub number: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notice {
    pub id: NoticeId,
    pub at: Timestamp,
    pub(crate) age: Age,
    pub by: Option<Actor>,
    pub what: Happening,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Happening {
    /// `status` is the task's after the whole command.
    Task {
        key: TaskKey,
        number: u64,
        status: Status,
        kind: EventKind,
    },
    Agent(ProjectId, AgentEvent),
    ProjectApplied(ProjectId, u64),
    ProjectPaused(ProjectId, bool),
    WorkerRegistered(WorkerName),
    WorkerDraining(WorkerName),
    WorkerLeft(WorkerName),
    TokenCreated(Actor, Role),
    TokenRevoked(Actor),
    WebhookSet(WebhookName),
    WebhookRemoved(WebhookName),
    ClusterPaused(bool),
    Configured(Settings),
    Restored,
    Order(Order),
}

/// What an operator has asked of the replicas, and not of the state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    Remove(String),
    TransferLeader(String),
    Backup,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Journal {
    kept: Vector<Notice>,
    /// Of the last notice that is no longer kept.
    start: NoticeId,
}

impl Journal {
    /// The cursor before all that is kept.
    pub fn start(&self) -> NoticeId {
        self.start
    }

    pub fn end(&self) -> NoticeId {
        self.kept.back().map_or(self.start, |notice| notice.id)
    }

    /// Whether all that follows this id is kept.
    pub fn reaches(&self, id: NoticeId) -> bool {
        let before = id.number.checked_sub(1).filter(|before| *before >= self.start.number);
        id == self.start || before.and_then(|n| self.after(n).next()).is_some_and(|n| n.id == id)
    }

    pub fn after(&self, number: u64) -> impl Iterator<Item = &Notice> {
        let first = usize::try_from(number.saturating_sub(self.start.number)).unwrap_or(usize::MAX);
        (first..self.kept.len()).map(|index| &self.kept[index])
    }
}

impl State {
    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    pub(crate) fn announce(&mut self, what: Happening) {
        if self.journal.kept.len() == limits::NOTICES {
            self.drop_oldest_notice();
        }
        let Incarnation(cluster) = self.incarnation.unwrap_or(Incarnation(0));
        let id = NoticeId { cluster, number: self.journal.end().number + 1 };
        let notice = Notice { id, at: self.now, age: self.age, by: self.actor.clone(), what };
        self.journal.kept.push_back(notice);
    }

    pub(crate) fn drop_oldest_notice(&mut self) {
        let Some(notice) = self.journal.kept.pop_front() else { return };
        self.journal.start = notice.id;
        for webhook in self.webhooks.values_mut().filter(|w| w.delivered < notice.id.number) {
            webhook.missed += u64::from(webhook.target.wants(&notice.what));
            webhook.delivered = notice.id.number;
        }
    }
}

impl Happening {
    /// Such as `("task", "approved")`.
    pub fn kind(&self) -> (&'static str, &'static str) {
        let pause = |paused: &bool| if *paused { "paused" } else { "resumed" };
        match self {
            Self::Task { kind, .. } => ("task", kind.name()),
            Self::Agent(_, event) => ("agent", event.name()),
            Self::ProjectApplied(..) => ("project", "applied"),
            Self::ProjectPaused(_, paused) => ("project", pause(paused)),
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
            Self::Order(Order::Remove(_)) => ("cluster", "removal_requested"),
            Self::Order(Order::TransferLeader(_)) => ("cluster", "transfer_requested"),
            Self::Order(Order::Backup) => ("cluster", "backup_requested"),
        }
    }

    pub fn project(&self) -> Option<&ProjectId> {
        match self {
            Self::Task { key: TaskKey { project, .. }, .. }
            | Self::Agent(project, _)
            | Self::ProjectApplied(project, _)
            | Self::ProjectPaused(project, _) => Some(project),
            _ => None,
        }
    }

    pub fn task(&self) -> Option<&TaskKey> {
        if let Self::Task { key, .. } = self { Some(key) } else { None }
    }

    /// Whether something now stands still until a person acts.
    pub fn needs_a_person(&self) -> bool {
        use EventKind::*;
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

impl fmt::Display for Happening {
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
            Self::ProjectPaused(..) | Self::ClusterPaused(_) | Self::Restored => {
                write!(f, "{noun} {verb}")
            }
            Self::Configured(Settings { retention_ms, quota_bytes }) => {
                write!(
                    f,
                    "retention is {} s, and the quota {quota_bytes} bytes",
                    retention_ms / 1000
                )
            }
            Self::Order(Order::Remove(name)) => write!(f, "asked to remove the replica {name}"),
            Self::Order(Order::TransferLeader(name)) => write!(f, "asked for {name} to lead"),
            Self::Order(Order::Backup) => f.write_str("asked for a backup"),
        }
    }
}

impl fmt::Display for NoticeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}-{}", self.cluster, self.number)
    }
}

impl FromStr for NoticeId {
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
