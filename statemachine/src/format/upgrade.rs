//! The barrier between two formats, and the rules that change at it.
//!
//! Replicas of two versions must reach the same state from the same log. So a replica keeps to the
//! rules and the bytes of the format in force, though it may know a newer one. Once every member
//! knows the next, the leader commits [`Command::RaiseFormat`], and all change over at that entry.

use std::sync::Arc;

use crate::format::v1;
use crate::{
    ClientCommand, ClusterEventKind, Command, Entry, Failure, MergeResult, Outcome, ProjectConfig,
    Reason, Reply, State, StoredConfig, Timestamp,
};

/// A change to the rules or to what is stored. The rule that changes asks [`State::has`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    /// Settings that no rule reads are stored as [`crate::ApiBytes`].
    SettingsAsApiBytes,
    /// A [`Reason`] is stored as its parts, and not as a sentence.
    ReasonsAsData,
    /// The state holds what each worker can do.
    Capabilities,
    /// `Assign` also requires the labels that the project has gained since the task started.
    PresentLabelsCount,
    /// An attempt that ends with an unknown cost counts as its config's assumed cost, at least.
    AssumedCost,
    /// The account that runs the replicas needs no access token, so a cluster's need not include an
    /// operator's.
    LocalAccount,
    /// The steps of a project that checks for secrets go only to workers that do so before a push.
    SecretsBeforePush,
    /// A task keeps its agent's drafts, summaries and questions, and keeps them over a person's push.
    Drafts,
    /// A step that meets an outage waits for its end, and uses up no tries.
    Outages,
    /// An import leaves out the tasks that have landed and expired.
    LandedTasks,
    /// A verdict has its checks' results and its concerns, results are kept for reuse, and a task
    /// can wait for a red base.
    Evidence,
    /// The changes in a merge line are gated together, a task can start on approved work, and a push
    /// that was given up is watched.
    MergeQueue,
    /// Issues become tasks, a forge's checks and its merge queue count, pull requests join candidates
    /// and stacks, and each push to a fork waits for a person.
    Forges,
    /// A task can be edited and reopened, and can have a priority and a budget of its own. An import
    /// can update tasks, and a project can be removed.
    Editing,
}

impl Feature {
    /// The first format that has it.
    pub fn since(self) -> u16 {
        match self {
            Self::SettingsAsApiBytes
            | Self::ReasonsAsData
            | Self::Capabilities
            | Self::PresentLabelsCount
            | Self::AssumedCost
            | Self::LocalAccount
            | Self::SecretsBeforePush
            | Self::Drafts
            | Self::Outages
            | Self::LandedTasks
            | Self::Evidence
            | Self::MergeQueue
            | Self::Forges
            | Self::Editing => 2,
        }
    }
}

impl Command {
    /// The feature without which the command must not enter the log, since a replica of an older
    /// format could not read all of it.
    pub fn feature(&self) -> Option<Feature> {
        use ClientCommand::{
            Answer, Edit, Import, Merge, MergeAll, MergeNamed, RemoveProject, Reopen, Retry,
            Submit, Unblock,
        };
        use MergeResult::{BaseMoved, Built, Clash, LandedLate};
        match self {
            Self::RecordDraft { .. }
            | Self::RecordRevision { summary: Some(_), .. }
            | Self::RecordFailure { failure: Failure::Question | Failure::PushRefused, .. }
            | Self::Client {
                request: Answer { .. } | Unblock { fresh: true, .. } | Retry { fresh: true, .. },
                ..
            } => Some(Feature::Drafts),
            Self::EndOutageWait { .. }
            | Self::RecordFailure {
                failure: Failure::RemoteOutage | Failure::ProviderOutage { .. },
                ..
            } => Some(Feature::Outages),
            Self::RecordCheckRun { .. }
            | Self::NoteBase { .. }
            | Self::Client { request: Merge { accepts_concerns: true, .. }, .. } => {
                Some(Feature::Evidence)
            }
            Self::RecordGateVerdict { verdict, .. } if !verdict.evidence.is_empty() => {
                Some(Feature::Evidence)
            }
            Self::NotePush { .. }
            | Self::RecordMerge {
                result: Built { .. } | BaseMoved | LandedLate(_) | Clash(_),
                ..
            }
            | Self::RecordFailure { failure: Failure::CannotStack, .. }
            | Self::Client { request: MergeNamed { .. } | MergeAll { .. }, .. } => {
                Some(Feature::MergeQueue)
            }
            Self::TakeIssue { .. } | Self::NoteIssue { .. } => Some(Feature::Forges),
            Self::RecordPullRequest { observed, .. }
            | Self::NotePullRequest { observed: Some(observed), .. } => {
                (!observed.other.is_empty()).then_some(Feature::Forges)
            }
            Self::Client {
                request: Edit { .. } | Reopen { .. } | RemoveProject { .. }, ..
            } => Some(Feature::Editing),
            Self::Client { request: Submit { spec, .. }, .. } => {
                (!spec.options.is_default()).then_some(Feature::Editing)
            }
            Self::Client { request: Import { tasks, mode, .. }, .. } => {
                let has_options = tasks.iter().any(|(_, spec)| !spec.options.is_default());
                (has_options || !mode.only_adds()).then_some(Feature::Editing)
            }
            _ => None,
        }
    }
}

impl State {
    /// The format in force. A new cluster starts at format 1.
    pub fn format(&self) -> u16 {
        self.format.max(1)
    }

    /// Whether the format in force has this feature.
    pub fn has(&self, feature: Feature) -> bool {
        self.format() >= feature.since()
    }

    /// The next entry for this state. It is marked with the format in force or, if it holds the
    /// barrier, with the new one. A replica that does not know that format stops at the entry.
    pub fn entry(&self, at: Timestamp, commands: Vec<Command>) -> Entry {
        let raised = commands.iter().filter_map(|command| match command {
            Command::RaiseFormat { to } => Some(*to),
            _ => None,
        });
        Entry { format: raised.fold(self.format(), u16::max), at, commands }
    }

    /// The config as the format in force stores it, or `None` if that format has no place for all of it.
    pub fn config_to_store(&self, config: ProjectConfig) -> Option<StoredConfig> {
        match self.has(Feature::SettingsAsApiBytes) {
            true => Some(StoredConfig::Current(Arc::new(config))),
            false => v1::Config::from_current(&config).map(StoredConfig::Format1),
        }
    }

    /// The reason as the format in force stores it.
    pub(crate) fn reason_to_store(&self, reason: Reason) -> Reason {
        if self.has(Feature::ReasonsAsData) { reason } else { Reason::Text(v1::sentence(reason)) }
    }

    /// Passes the barrier, and migrates every config. Sentences that format 1 has stored stay as
    /// they are.
    pub(crate) fn raise_format(&mut self, to: u16) -> Outcome {
        if to <= self.format() {
            return Ok(Reply::Done);
        }
        let had_queue = self.has(Feature::MergeQueue);
        self.format = to;
        for id in self.projects.keys().cloned().collect::<Vec<_>>() {
            let configs = &mut self.project_mut(&id).configs;
            *configs =
                configs.iter().map(|(version, config)| (*version, config.migrated())).collect();
        }
        // The index groups the queued steps by what they need, which a feature can change.
        self.index = self.derive_index();
        if !had_queue {
            self.migrate_lines();
        }
        // A new cluster passes the barrier before anything has happened in it. That is no upgrade.
        if self.journal.end().number > 0 {
            self.add_to_journal(ClusterEventKind::Upgraded(to));
        }
        Ok(Reply::Done)
    }
}
