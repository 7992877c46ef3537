//! Judges a run against the promises: from what replicas applied, and from what clients and workers
//! saw. Every check runs the moment that its evidence appears.

/// Returns a violation unless the condition holds.
macro_rules! require {
    ($holds:expr, $($message:tt)+) => {
        if !$holds {
            return Err(format!($($message)+));
        }
    };
}

mod clients;
mod healing;
mod history;
mod leaders;
mod ledger;
mod merges;
mod permissions;
mod team;
mod webhooks;
mod workers;

use std::collections::{BTreeMap, BTreeSet};

use gateraft_statemachine::{Command, TaskKey, Token};
pub use history::History;

/// What has been seen outside the log.
#[derive(Default)]
pub struct Sightings {
    /// The index that each replica has applied since it last started.
    applied: BTreeMap<String, u64>,
    started_at: BTreeMap<String, u64>,
    decisions: Vec<leaders::Decision>,
    lives: BTreeMap<String, workers::Life>,
    /// Until when a fault has kept each worker from being heard.
    impaired_until: BTreeMap<String, u64>,
    /// Workers that have been sent SIGTERM.
    pub stopping: BTreeSet<String>,
    /// The incarnations of workers that a person has drained.
    drained: BTreeSet<u64>,
    delivered: BTreeSet<Token>,
    /// Assignments that a leader has heard acknowledged.
    pub acknowledged: BTreeSet<Token>,
    pub started: BTreeSet<Token>,
    pub ended: BTreeSet<Token>,
    /// Attempts whose agent has been told a person's answer.
    pub answered: BTreeSet<Token>,
    /// The numbers of the events that the webhook has got.
    received: BTreeSet<u64>,
    /// What each agent run reported as its cost.
    pub costs: BTreeMap<Token, u64>,
    /// Each commit and gate whose check has really passed.
    pub passed: BTreeSet<(String, String)>,
    /// The commit with which each task has really reached the base.
    pub landed: BTreeMap<TaskKey, String>,
}

/// A command in a few words, for the timeline.
fn describe(command: &Command) -> String {
    match command {
        Command::Client { id, request, .. } => format!("{id}: {}", request.subject()),
        Command::RegisterWorker { worker, .. } => format!("register {}", worker.name),
        Command::SignOff { worker } => format!("sign off {}", worker.name),
        Command::ForgetWorker { worker } => format!("forget {}", worker.name),
        Command::PinRevision { task, revision } => {
            format!("pin of {task} #{}", revision.token.sequence)
        }
        Command::RecordRevision { task, revision } => {
            format!("revision of {task} #{}", revision.token.sequence)
        }
        Command::RecordGateVerdict { task, verdict } => {
            format!(
                "verdict on {task} #{}: {} {:?}",
                verdict.token.sequence, verdict.gate, verdict.decision
            )
        }
        Command::RecordLanding { task, landing } => {
            format!("landing of {task} #{}", landing.token.sequence)
        }
        Command::RecordMerge { task, token, result } => {
            format!("merge result of {task} #{}: {}", token.sequence, ledger::merge_row(result))
        }
        Command::RecordPullRequest { task, token, .. } => {
            format!("pull request of {task} #{}", token.sequence)
        }
        Command::NoteSighting { task, .. } => format!("news of the pull request of {task}"),
        Command::Expire => "expire what is old".into(),
        Command::SeedToken(grant) => format!("seed the token {}", grant.name),
        Command::NoteDelivery { webhook, up_to } => format!("{webhook} has all up to {up_to}"),
        Command::Tick => "note the time".into(),
        Command::RecordFailure { task, token, reason, .. } => {
            format!("failure of {task} #{}: {reason}", token.sequence)
        }
        Command::RecordSpend { task, token, total, .. } => {
            format!("spend of {task} #{}: {total}", token.sequence)
        }
        Command::NoteCheck { token, check } => format!("#{} runs {check}", token.sequence),
        Command::Suspend { token, number, cause, .. } => {
            format!("wait {}-{number}: {}", token.sequence, cause.text())
        }
        Command::EndWait { token, number, .. } => format!("end wait {}-{number}", token.sequence),
        Command::Found { .. } => "found the cluster".into(),
        Command::Assign { task, worker } => format!("assign {task} to {}", worker.name),
        Command::EndDelay { task, .. } => format!("end the delay of {task}"),
        Command::Rescue { token, cause, .. } => format!("rescue #{}: {cause:?}", token.sequence),
    }
}
