//! Why a task was blocked or sent back.
//!
//! The rules store a reason as data, and [`fmt::Display`] words it when a person or an agent asks.
//! So the wording can change without a new format.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{BranchName, CheckName, CommitId, Finding, GateName, Money, StepKind, TaskId};

/// Why a task was blocked or sent back.
///
/// Every variant but `Text` must have braces. One without would be stored as a bare string, and be
/// confused with `Text`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    AttemptsUsedUp {
        limit: usize,
    },
    BudgetUsedUp {
        spent: Money,
    },
    CorrectionsUsedUp {
        gate: GateName,
        cap: u32,
    },
    #[serde(rename = "GitHubRemoved")]
    ForgeRemoved {},
    AgentRemoved {},
    AgentKeptCrashing {
        step: StepKind,
        crashes: u32,
        cause: String,
    },
    NoResult {
        step: StepKind,
        tries: u32,
        cause: String,
    },
    WorkersKeptDying {
        step: StepKind,
        rescues: u32,
    },
    BaseKeptMoving {
        base: BranchName,
        updates: u32,
    },
    /// The submitted pull request belongs to another task.
    PullRequestTaken {
        number: u64,
        by: TaskId,
    },
    PullRequestFromFork {
        number: u64,
    },
    GateAskedForChanges {
        gate: GateName,
        commit: CommitId,
        checks: Vec<CheckName>,
    },
    PersonAskedForChanges {
        commit: CommitId,
    },
    /// The change conflicts with the base. `diagnosis` is the worker's description of the conflict.
    Conflict {
        base: BranchName,
        diagnosis: Option<String>,
    },
    /// What a gate has found, for the agent to correct.
    Findings {
        findings: Vec<Finding>,
    },
    /// The remote refused a push. `cause` has its words.
    PushRefused {
        cause: String,
    },
    /// The candidate that held the change did not land.
    MergeStopped {
        cause: Box<Reason>,
    },
    /// A fork has a commit that no person has allowed to run.
    ForkPushed {
        commit: CommitId,
    },
    LeftForgeQueue {},
    /// The words of a worker or a person, or a sentence that format 1 has stored.
    #[serde(untagged)]
    Text(String),
}

impl Reason {
    /// The size of the reason's free text. Only this counts toward the quota, so that the wording
    /// does not.
    pub(crate) fn text_bytes(&self) -> usize {
        match self {
            Self::Text(text)
            | Self::AgentKeptCrashing { cause: text, .. }
            | Self::PushRefused { cause: text }
            | Self::NoResult { cause: text, .. }
            | Self::Conflict { diagnosis: Some(text), .. } => text.len(),
            Self::MergeStopped { cause } => cause.text_bytes(),
            _ => 0,
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AttemptsUsedUp { limit } => write!(
                f,
                "the task has had {limit} attempts, which is the limit; submit its work as a new task"
            ),
            Self::BudgetUsedUp { spent } => write!(f, "the budget is used up: {spent} spent"),
            Self::CorrectionsUsedUp { gate, cap } => write!(
                f,
                "{gate} still asks for changes, and its max_gate_corrections of {cap} is used up"
            ),
            Self::ForgeRemoved {} => {
                f.write_str("the project no longer has a [github] or [gitea] table")
            }
            Self::AgentRemoved {} => {
                f.write_str("the project no longer has an agent to write this task")
            }
            Self::AgentKeptCrashing { step, crashes, cause } => {
                write!(f, "{step} crashed its agent {crashes} times: {cause}")
            }
            Self::NoResult { step, tries, cause } => {
                write!(f, "{step} reached no result in {tries} tries: {cause}")
            }
            Self::WorkersKeptDying { step, rescues } => write!(
                f,
                "{step} lost its worker {rescues} times, so the step itself may be what stops them"
            ),
            Self::BaseKeptMoving { base, updates } => write!(
                f,
                "{base} moved on each of the {updates} times that the change was gated again"
            ),
            Self::PullRequestTaken { number, by } => {
                write!(f, "pull request #{number} belongs to task {by}")
            }
            Self::PullRequestFromFork { number } => write!(
                f,
                "pull request #{number} is from a fork, and its code would run on a worker; if you \
                 trust its author, cancel this task and submit it with --allow-fork"
            ),
            Self::GateAskedForChanges { gate, commit, checks } => {
                write!(f, "{gate} asked for changes to {}", commit.short())?;
                let names: Vec<_> = checks.iter().map(CheckName::as_str).collect();
                if names.is_empty() { Ok(()) } else { write!(f, " ({})", names.join(", ")) }
            }
            Self::PersonAskedForChanges { commit } => {
                write!(f, "a person asked for changes to {}", commit.short())
            }
            Self::Conflict { base, diagnosis } => {
                write!(f, "the change conflicts with what is now on {base}")?;
                diagnosis.iter().try_for_each(|diagnosis| write!(f, ": {diagnosis}"))
            }
            Self::Findings { findings } => {
                f.write_str(&Vec::from_iter(findings.iter().map(Finding::to_string)).join("\n\n"))
            }
            Self::PushRefused { cause } => write!(f, "the remote refused the push: {cause}"),
            Self::MergeStopped { cause } => cause.fmt(f),
            Self::ForkPushed { commit } => {
                write!(
                    f,
                    "the fork has a new commit, {}, whose code would run on a worker",
                    commit.short()
                )
            }
            Self::LeftForgeQueue {} => {
                f.write_str("the pull request was taken out of the forge's merge queue")
            }
            Self::Text(text) => f.write_str(text),
        }
    }
}
