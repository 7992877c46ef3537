//! A task and its history.

pub(crate) mod commands;
pub(crate) mod dependencies;
pub(crate) mod edit;
pub(crate) mod event;
mod extras;
mod git_refs;
pub(crate) mod import;
pub(crate) mod landed;
pub(crate) mod phase;
mod priority;
pub(crate) mod reason;
mod reopen;
pub(crate) mod review;
pub(crate) mod search;
pub(crate) mod spec;
pub(crate) mod submit;
mod transitions;
pub(crate) mod wait_reason;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use gateraft_guards::guard;
use serde::{Deserialize, Serialize};

use self::extras::Extras;
use crate::{
    Age, AgentId, Attempt, AttemptId, Block, BranchName, Ceilings, CommitId, Correction, Counted,
    GateName, ModuleName, Money, Phase, ProjectConfig, QueuedMerge, Reason, Rejection, Status,
    Step, StepKind, StepState, TaskEvent, TaskEventKind, TaskKey, TaskSpec, Timestamp,
    TrackedPullRequest, Verdict, limits,
};

/// One change to a project, with all that has happened to it.
///
/// A packed task has no field names, so the order of the fields is stored too, here and in every
/// type within: see `format/packed_task.rs`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    pub key: TaskKey,
    /// The task's place among all submissions. Of two tasks with the same priority, the older goes first.
    pub number: u64,
    pub spec: Arc<TaskSpec>,
    pub module: ModuleName,
    /// The version of the project's config that the task runs under.
    #[serde(rename = "pipeline_version")]
    pub config_version: u64,
    /// The most that the task may use. It is copied when the task starts, from its agent or else
    /// from the project.
    pub ceilings: Option<Ceilings>,
    pub phase: Phase,
    /// When it became done or cancelled.
    pub(crate) finished: Option<Age>,
    /// The agent that holds this task, until the task has passed its gates or has no step.
    pub agent: Option<AgentId>,
    /// The branch that a person submitted last.
    pub source_branch: Option<BranchName>,
    /// The accepted work. It is absent until the agent has written it or the branch is pinned.
    pub revision: Option<Revision>,
    /// The remote that the revision was pushed to, which a later config may no longer name.
    pub revision_repo: Option<Arc<str>>,
    /// Every revision that the task has had, oldest first. gateraft overwrites no other commit on
    /// the task's branch.
    pub accepted: Vec<Revision>,
    /// The last commit that passed every gate of the task's config.
    pub approved: Option<CommitId>,
    /// Whether the work must be moved to the base's present tip before the next gate.
    pub wants_rebase: bool,
    /// A correction that a person or a conflict has asked for. It is kept here so that it survives
    /// a block, since no gate would ask for it again.
    #[serde(rename = "request")]
    pub pending_correction: Option<Arc<Correction>>,
    /// What people have told the agent, oldest first. Every later prompt holds them.
    pub notes: VecDeque<Arc<str>>,
    /// The task's place in the merge line, from a person's command to merge until the task lands or
    /// leaves the line.
    pub merge: Option<QueuedMerge>,
    /// The only commit that may be pushed to the base, with its parent. It stays until the outcome
    /// of the push is known.
    pub landing: Option<Revision>,
    /// The commit that gateraft put on the base.
    pub merged_as: Option<CommitId>,
    /// How often each gate has asked for changes since the last `unblock`.
    pub corrections: BTreeMap<GateName, u32>,
    pub attempts: Vec<Attempt>,
    pub verdicts: Vec<Arc<Verdict>>,
    /// The task's history. A rule's copy of the task shares it, since it is most of the task.
    pub events: Arc<VecDeque<TaskEvent>>,
    /// The events that a rule has recorded on its copy. A stored task has none.
    #[serde(skip)]
    pub(crate) new_events: Vec<TaskEvent>,
    /// What is known of the task's pull request.
    #[serde(default)]
    #[serde(rename = "pull")]
    pub(crate) tracked: Option<Box<TrackedPullRequest>>,
    /// The fields that format 1 lacks. They are one field here, since a packed task can lack only
    /// its last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "writing")]
    pub(crate) extras: Option<Box<Extras>>,
}

/// A commit that holds a task's work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revision {
    pub commit: CommitId,
    /// The merge-base of `commit` with the base branch.
    pub base_commit: CommitId,
    /// The attempt whose git ref holds the commit.
    #[serde(rename = "token")]
    pub attempt_id: AttemptId,
}

impl Task {
    pub(crate) fn new(
        key: TaskKey,
        number: u64,
        spec: Arc<TaskSpec>,
        module: ModuleName,
        config_version: u64,
    ) -> Self {
        Self {
            key,
            number,
            module,
            config_version,
            ceilings: None,
            phase: Phase::Backlog,
            finished: None,
            agent: None,
            source_branch: spec.branch.clone(),
            spec,
            revision: None,
            revision_repo: None,
            accepted: Vec::new(),
            approved: None,
            wants_rebase: false,
            pending_correction: None,
            notes: VecDeque::new(),
            merge: None,
            landing: None,
            merged_as: None,
            corrections: BTreeMap::new(),
            attempts: Vec::new(),
            verdicts: Vec::new(),
            events: Arc::default(),
            new_events: Vec::new(),
            tracked: None,
            extras: None,
        }
    }

    pub fn status(&self) -> Status {
        match &self.phase {
            Phase::Backlog => Status::Todo,
            Phase::Active(step) => match &step.kind {
                _ if self.needs_agent() => Status::Todo,
                StepKind::Write | StepKind::Correct | StepKind::Rebase => Status::Working,
                StepKind::Publish => Status::Publishing,
                StepKind::Merge | StepKind::BuildCandidate | StepKind::GateCandidate { .. } => {
                    Status::Merging
                }
                StepKind::FindClash { has_agent: true, .. } => Status::Working,
                StepKind::FindClash { has_agent: false, .. } => Status::ChangesRequested,
                StepKind::Gate(gate) => Status::Awaiting(gate.clone()),
            },
            Phase::AwaitingUser => Status::AwaitingUser,
            Phase::ChangesRequested(_) => Status::ChangesRequested,
            Phase::AwaitingBase(wait) => Status::Awaiting(wait.gate.clone()),
            Phase::Blocked(_) => Status::Blocked,
            Phase::Done => Status::Done,
            Phase::Cancelled => Status::Cancelled,
        }
    }

    pub fn step(&self) -> Option<&Step> {
        match &self.phase {
            Phase::Active(step) => Some(step),
            _ => None,
        }
    }

    /// The attempt that is running the task's step, if one is.
    pub fn running(&self) -> Option<AttemptId> {
        match self.step()?.state {
            StepState::Running(attempt_id) => Some(attempt_id),
            _ => None,
        }
    }

    /// The commit of the accepted work.
    pub fn commit(&self) -> Option<&CommitId> {
        self.revision.as_ref().map(|revision| &revision.commit)
    }

    /// Whether a person may merge the task: it has no step, and every gate has approved its commit.
    /// That includes a task that is blocked because its merge did not go through.
    pub fn is_mergeable(&self) -> bool {
        let last_step = self.attempts.last().map(|attempt| &attempt.step);
        let is_approved = self.approved.is_some() && self.approved.as_ref() == self.commit();
        match &self.phase {
            Phase::AwaitingUser => true,
            Phase::Blocked(Block { reason, .. }) => {
                is_approved
                    && self.pending_correction.is_none()
                    && (last_step == Some(&StepKind::Merge)
                        || matches!(reason, Reason::MergeStopped { .. }))
            }
            _ => false,
        }
    }

    pub fn attempt(&self, attempt_id: AttemptId) -> Option<&Attempt> {
        self.attempts.iter().rfind(|attempt| attempt.attempt_id == attempt_id)
    }

    /// The sum of what the task's attempts count as.
    pub fn spent(&self) -> Money {
        self.attempts.iter().filter_map(Attempt::counted_cost).sum()
    }

    /// Whether an agent's run ended without saying what it cost, so that `spent` is an estimate.
    pub fn spent_unknown(&self) -> bool {
        self.attempts.iter().any(Attempt::has_unknown_cost)
    }

    /// The time of the task's last event.
    pub fn updated(&self) -> Timestamp {
        self.all_events().next_back().map_or(Timestamp(0), |event| event.at)
    }

    pub fn last_event_number(&self) -> u64 {
        self.all_events().next_back().map_or(0, |event| event.number)
    }

    /// Whether the task is done or cancelled.
    pub fn is_final(&self) -> bool {
        matches!(self.phase, Phase::Done | Phase::Cancelled)
    }

    /// Whether the task's next step cannot start until one of its module's agents is free.
    pub fn needs_agent(&self) -> bool {
        self.agent.is_none() && self.step().is_some_and(|step| step.kind.is_dev())
    }

    /// Whether the task moves to the project's current config when an agent takes it. It does so
    /// before its first write, and after a crash or an outage, since the newer config may mend the cause.
    pub(crate) fn adopts_when_claimed(&self) -> bool {
        let is_fresh = |step: &Step| {
            step.kind == StepKind::Write || step.crashes > 0 || step.postponements > 0
        };
        self.needs_agent() && self.step().is_some_and(is_fresh)
    }

    /// Whether there is a commit, a branch or a fork's pull request to gate.
    pub(crate) fn has_work(&self) -> bool {
        self.revision.is_some() || self.source_branch.is_some() || self.is_from_fork()
    }

    /// The task's ceilings or, until it has them, those that it would get in place of `usual`.
    pub fn ceilings_or(&self, usual: Ceilings) -> Ceilings {
        let own = self.spec.options.budget.filter(|_| guard!("own-budget"));
        self.ceilings.unwrap_or(Ceilings { budget: own.unwrap_or(usual.budget), ..usual })
    }

    /// Gives the task its ceilings, unless it has them.
    pub(crate) fn fix_ceilings(&mut self, usual: Ceilings) -> &mut Ceilings {
        let ceilings = self.ceilings_or(usual);
        self.ceilings.insert(ceilings)
    }

    /// Whether a worker has been given a step of the task.
    pub fn has_started(&self) -> bool {
        !self.attempts.is_empty()
    }

    /// Refuses a command that would start the task again if it has used up its attempts.
    pub(crate) fn check_room_for_attempt(&self) -> Result<(), Rejection> {
        Rejection::unless_room(Counted::Attempts, self.attempts.len(), limits::ATTEMPTS_PER_TASK)
    }

    pub(crate) fn budget_is_spent(&self) -> bool {
        self.ceilings.is_some_and(|ceilings| ceilings.budget.left_after(self.spent()).is_zero())
    }

    pub(crate) fn attempt_mut(&mut self, attempt_id: AttemptId) -> Option<&mut Attempt> {
        self.attempts.iter_mut().rfind(|attempt| attempt.attempt_id == attempt_id)
    }

    /// Makes this revision the task's work.
    pub(crate) fn accept(&mut self, revision: Revision, config: &ProjectConfig) {
        self.revision_repo = Some(config.handoff_repo().into());
        self.accepted.push(revision.clone());
        self.revision = Some(revision);
        self.wants_rebase = false;
        self.extras.iter_mut().for_each(|extras| extras.unheard.clear());
    }

    pub(crate) fn add_note(&mut self, note: Arc<str>) {
        if self.notes.len() == limits::NOTES_PER_TASK {
            self.notes.pop_front();
        }
        self.notes.push_back(note);
    }

    /// Notes an event. [`crate::State::store`] adds it to the task's history and to the journal.
    pub(crate) fn record(&mut self, at: Timestamp, kind: TaskEventKind) {
        let number = self.last_event_number() + 1;
        if self.events.len() + self.new_events.len() == limits::EVENTS_PER_TASK {
            Arc::make_mut(&mut self.events).pop_front();
        }
        self.new_events.push(TaskEvent { number, at, by: None, kind });
    }

    pub(crate) fn all_events(&self) -> impl DoubleEndedIterator<Item = &TaskEvent> {
        self.events.iter().chain(&self.new_events)
    }
}
