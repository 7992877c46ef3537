//! The checker, which compares a run with the promises. It uses what replicas applied, and what
//! clients and workers saw. Each check runs as soon as its evidence appears.

/// Returns a violation unless the condition holds.
macro_rules! require {
    ($holds:expr, $($message:tt)+) => {
        if !$holds {
            return Err(format!($($message)+));
        }
    };
}

mod agent_model;
mod backups;
mod capabilities;
mod clients;
mod evidence;
mod expiry;
mod failures;
mod forge;
mod formats;
mod history;
mod leaders;
mod liveness;
mod majorities;
mod merges;
mod outages;
mod permissions;
mod red_base;
mod spend;
mod task_model;
mod webhooks;
mod work;
mod workers;

use std::collections::{BTreeMap, BTreeSet};

pub use evidence::briefing;
use gateraft_statemachine::{AttemptId, Command, FailureKey, ProjectId, TaskKey};
pub use history::History;
pub use leaders::RECOVERY_MS;

use crate::fakes::Mistake;

/// What has been seen outside the log.
#[derive(Default)]
pub struct Observations {
    /// The index that each replica has applied since it last started.
    applied: BTreeMap<String, u64>,
    /// When each replica last started.
    started_at: BTreeMap<String, u64>,
    decisions: Vec<leaders::Decision>,
    worker_processes: BTreeMap<String, workers::WorkerProcess>,
    /// Until when a fault has kept each worker from being heard.
    unreachable_until: BTreeMap<String, u64>,
    /// Until when a fault has cut each replica off from all machines.
    isolated_until: BTreeMap<String, u64>,
    /// Workers that have been sent SIGTERM.
    pub stopping: BTreeSet<String>,
    /// The incarnations of workers that a person has drained.
    drained: BTreeSet<u64>,
    /// The incarnations of workers that lack a capability.
    limited: BTreeSet<u64>,
    forge: forge::ForgeObservations,
    formats: formats::FormatObservations,
    pub work: work::WorkObservations,
    /// Attempts whose worker reports a failure of its own.
    failing: BTreeSet<AttemptId>,
    /// The first mistake that was made with each attempt's result.
    mistakes: BTreeMap<AttemptId, Mistake>,
    delivered: BTreeSet<AttemptId>,
    /// Assignments that a leader has heard acknowledged.
    pub acknowledged: BTreeSet<AttemptId>,
    /// Attempts that a leader has confirmed since they last read the remote.
    pub confirmed: BTreeSet<AttemptId>,
    pub started: BTreeSet<AttemptId>,
    pub ended: BTreeSet<AttemptId>,
    /// Attempts whose agent has been told a person's answer.
    pub answered: BTreeSet<AttemptId>,
    /// The numbers of the events that the webhook has got.
    received: BTreeSet<u64>,
    /// What the runs of each attempt have reported as their cost, or must count as.
    pub costs: BTreeMap<AttemptId, u64>,
    evidence: evidence::EvidenceModel,
    /// The task that each project pays to mend each failure of the base.
    menders: BTreeMap<(ProjectId, FailureKey), TaskKey>,
    /// The commit with which each task has really reached the base.
    pub landed: BTreeMap<TaskKey, String>,
}

impl Observations {
    /// Whether qa has started, in a scenario with one task whose first step is the dev agent's.
    pub fn qa_has_started(&self) -> bool {
        self.started.len() >= 2
    }
}

/// A command in a few words, for the timeline.
fn describe(command: &Command) -> String {
    match command {
        Command::Client { id, request, .. } => format!("{id}: {}", request.subject()),
        Command::RegisterWorker { worker, .. } => format!("register {}", worker.name),
        Command::SignOff { worker } => format!("sign off {}", worker.name),
        Command::ForgetWorker { worker } => format!("forget {}", worker.name),
        Command::PinRevision { task, revision } => {
            format!("pin of {task} #{}", revision.attempt_id.sequence)
        }
        Command::RecordDraft { task, attempt_id, saved, .. } => {
            format!("draft of {task} #{}: {saved:?}", attempt_id.sequence)
        }
        Command::EndOutageWait { project, service, .. } => {
            format!("try {service} of {project} again")
        }
        Command::RecordRevision { task, revision, .. } => {
            format!("revision of {task} #{}", revision.attempt_id.sequence)
        }
        Command::RecordGateVerdict { task, verdict } => {
            format!(
                "verdict on {task} #{}: {} {:?}",
                verdict.attempt_id.sequence, verdict.gate, verdict.decision
            )
        }
        Command::RecordCheckRun { task, run, .. } => {
            format!(
                "result of {task} #{} under {}",
                run.attempt_id.sequence,
                &run.key.as_str()[..8]
            )
        }
        Command::NoteBase { project, tip } => {
            format!("the base of {project} is at {}", tip.short())
        }
        Command::NotePush { commit, has_landed, .. } => {
            format!("the push of {} has landed: {has_landed}", commit.short())
        }
        Command::RecordLanding { task, landing } => {
            format!("landing of {task} #{}", landing.attempt_id.sequence)
        }
        Command::RecordMerge { task, attempt_id, result } => {
            format!(
                "merge result of {task} #{}: {}",
                attempt_id.sequence,
                task_model::merge_row(result)
            )
        }
        Command::RecordPullRequest { task, attempt_id, .. } => {
            format!("pull request of {task} #{}", attempt_id.sequence)
        }
        Command::NotePullRequest { task, .. } => format!("a change in the pull request of {task}"),
        Command::TakeIssue { project, issue, .. } => {
            format!("take issue #{} of {project}", issue.number)
        }
        Command::NoteIssue { task, change } => format!("the issue of {task}: {change:?}"),
        Command::Expire => "expire what is old".into(),
        Command::SeedToken(grant) => format!("seed the token {}", grant.name),
        Command::NoteDelivery { webhook, up_to } => format!("{webhook} has all up to {up_to}"),
        Command::Tick => "note the time".into(),
        Command::RecordFailure { task, attempt_id, reason, .. } => {
            format!("failure of {task} #{}: {reason}", attempt_id.sequence)
        }
        Command::RecordSpend { task, attempt_id, total, .. } => {
            format!("spend of {task} #{}: {total}", attempt_id.sequence)
        }
        Command::NoteCheck { attempt_id, check } => {
            format!("#{} runs {check}", attempt_id.sequence)
        }
        Command::Suspend { attempt_id, number, cause, .. } => {
            format!("wait {}-{number}: {}", attempt_id.sequence, cause.text())
        }
        Command::EndWait { attempt_id, number, .. } => {
            format!("end wait {}-{number}", attempt_id.sequence)
        }
        Command::InitCluster { .. } => "start the cluster".into(),
        Command::RaiseFormat { to } => format!("raise the format to {to}"),
        Command::NoteCapabilities { worker, .. } => format!("capabilities of {}", worker.name),
        Command::Assign { task, worker } => format!("assign {task} to {}", worker.name),
        Command::EndDelay { task, .. } => format!("end the delay of {task}"),
        Command::Rescue { attempt_id, cause, .. } => {
            format!("rescue #{}: {cause:?}", attempt_id.sequence)
        }
    }
}
