//! A task and its history.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    Age, AgentId, Attempt, BranchName, Ceilings, CommitId, Correction, Event, EventKind, GateName,
    Merge, ModuleName, Money, Pipeline, Place, Pull, Step, StepKind, SubmittedPull, TaskId,
    TaskKey, Timestamp, Token, Verdict, limits,
};

/// What was submitted. It never changes, so that a repeated submission can be recognised.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskSpec {
    pub title: String,
    pub prompt: String,
    pub branch: Option<BranchName>,
    pub module: Option<ModuleName>,
    pub after: Vec<TaskId>,
    #[serde(default)]
    pub pull_request: Option<SubmittedPull>,
}

/// In this and in all that it holds, the order of the fields is stored too: see `task_row.rs`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    pub key: TaskKey,
    /// Rises with each submission. Steps of older tasks are dispatched first.
    pub number: u64,
    pub spec: Arc<TaskSpec>,
    pub module: ModuleName,
    pub pipeline_version: u64,
    /// Copied when the task starts: from its agent, or else from the project.
    pub ceilings: Option<Ceilings>,
    pub phase: Phase,
    /// When it became done or cancelled.
    pub(crate) finished: Option<Age>,
    /// It keeps the task until the gates resolve it.
    pub agent: Option<AgentId>,
    /// The branch that a person submitted last.
    pub source_branch: Option<BranchName>,
    /// The accepted work. It is absent until the agent has written it or the branch is pinned.
    pub revision: Option<Revision>,
    /// The remote that the revision was pushed to, which a later pipeline may no longer name.
    pub revision_repo: Option<Arc<str>>,
    /// All that was ever the revision. gateraft overwrites no other commit on the task's branch.
    pub accepted: Vec<Revision>,
    /// The last commit that passed every gate of the task's pipeline.
    pub approved: Option<CommitId>,
    /// The work is to be moved to the base's present tip before the next gate.
    pub wants_rebase: bool,
    /// A correction for a person or a conflict. No gate would ask for it again, so it outlasts a block.
    pub request: Option<Arc<Correction>>,
    /// What people have told the agent, oldest first. Every later prompt holds them.
    pub notes: VecDeque<Arc<str>>,
    /// Present from a person's command to merge until the task lands or leaves the line.
    pub merge: Option<Merge>,
    /// The only commit that may be pushed to the base, with its parent, until the outcome is known.
    pub landing: Option<Revision>,
    /// The commit that gateraft put on the base.
    pub merged_as: Option<CommitId>,
    /// How often each gate has asked for changes since the last `unblock`.
    pub corrections: BTreeMap<GateName, u32>,
    pub attempts: Vec<Attempt>,
    pub verdicts: Vec<Arc<Verdict>>,
    pub events: VecDeque<Event>,
    #[serde(default)]
    pub(crate) pull: Option<Box<Pull>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// A task in `spec.after` is not done.
    Backlog,
    Active(Step),
    AwaitingUser,
    /// A gate, a person or a conflict asked for changes, and there is no agent to make them.
    ChangesRequested(GateName),
    Blocked(Block),
    Done,
    Cancelled,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Block {
    pub origin: Origin,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    Gate,
    Agent,
    Budget,
    Infra,
    Operator,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revision {
    pub commit: CommitId,
    /// The merge-base of `commit` with the base branch.
    pub base_commit: CommitId,
    /// The attempt under whose git ref the commit lies.
    pub token: Token,
}

/// The status that users see.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Status {
    Todo,
    Working,
    Awaiting(GateName),
    Publishing,
    AwaitingUser,
    Merging,
    ChangesRequested,
    Blocked,
    Done,
    Cancelled,
}

impl Task {
    pub(crate) fn new(
        key: TaskKey,
        number: u64,
        spec: Arc<TaskSpec>,
        module: ModuleName,
        pipeline_version: u64,
    ) -> Self {
        Self {
            key,
            number,
            module,
            pipeline_version,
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
            request: None,
            notes: VecDeque::new(),
            merge: None,
            landing: None,
            merged_as: None,
            corrections: BTreeMap::new(),
            attempts: Vec::new(),
            verdicts: Vec::new(),
            events: VecDeque::new(),
            pull: None,
        }
    }

    pub fn status(&self) -> Status {
        match &self.phase {
            Phase::Backlog => Status::Todo,
            Phase::Active(step) => match &step.kind {
                _ if self.needs_agent() => Status::Todo,
                StepKind::Write | StepKind::Correct | StepKind::Rebase => Status::Working,
                StepKind::Publish => Status::Publishing,
                StepKind::Merge => Status::Merging,
                StepKind::Gate(gate) => Status::Awaiting(gate.clone()),
            },
            Phase::AwaitingUser => Status::AwaitingUser,
            Phase::ChangesRequested(_) => Status::ChangesRequested,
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

    pub fn running(&self) -> Option<Token> {
        match self.step()?.place {
            Place::Running(token) => Some(token),
            _ => None,
        }
    }

    pub fn commit(&self) -> Option<&CommitId> {
        self.revision.as_ref().map(|revision| &revision.commit)
    }

    /// Whether the task rests at a commit that every gate has approved. It may be blocked, by a
    /// merge that did not go through.
    pub fn is_mergeable(&self) -> bool {
        let last_step = self.attempts.last().map(|attempt| &attempt.step);
        let is_approved = self.approved.is_some() && self.approved.as_ref() == self.commit();
        match self.phase {
            Phase::AwaitingUser => true,
            Phase::Blocked(_) => {
                is_approved && self.request.is_none() && last_step == Some(&StepKind::Merge)
            }
            _ => false,
        }
    }

    pub fn attempt(&self, token: Token) -> Option<&Attempt> {
        self.attempts.iter().rfind(|attempt| attempt.token == token)
    }

    pub fn spent(&self) -> Money {
        self.attempts.iter().filter_map(|attempt| attempt.cost).sum()
    }

    /// Whether an agent's run ended without saying what it cost, so that `spent` is a lower bound.
    pub fn spent_unknown(&self) -> bool {
        let is_open = |a: &Attempt| a.cost_is_partial || a.step.is_dev() && a.cost.is_none();
        self.attempts.iter().any(|attempt| attempt.ending.is_some() && is_open(attempt))
    }

    pub fn updated(&self) -> Timestamp {
        self.events.back().map_or(Timestamp(0), |event| event.at)
    }

    pub fn last_event_number(&self) -> u64 {
        self.events.back().map_or(0, |event| event.number)
    }

    pub fn is_final(&self) -> bool {
        matches!(self.phase, Phase::Done | Phase::Cancelled)
    }

    /// Whether the task's next step cannot start until one of its module's agents is free.
    pub(crate) fn needs_agent(&self) -> bool {
        self.agent.is_none() && self.step().is_some_and(|step| step.kind.is_dev())
    }

    /// A task that an agent takes afresh runs on the settings of that moment, which may hold the
    /// cure for what crashed the last one.
    pub(crate) fn adopts_when_claimed(&self) -> bool {
        let is_fresh = |step: &Step| step.kind == StepKind::Write || step.crashes > 0;
        self.needs_agent() && self.step().is_some_and(is_fresh)
    }

    /// Whether there is something to gate.
    pub(crate) fn has_work(&self) -> bool {
        self.revision.is_some() || self.source_branch.is_some() || self.is_from_fork()
    }

    pub(crate) fn budget_is_spent(&self) -> bool {
        self.ceilings.is_some_and(|ceilings| ceilings.budget.left_after(self.spent()).is_zero())
    }

    pub(crate) fn attempt_mut(&mut self, token: Token) -> Option<&mut Attempt> {
        self.attempts.iter_mut().rfind(|attempt| attempt.token == token)
    }

    pub(crate) fn accept(&mut self, revision: Revision, pipeline: &Pipeline) {
        self.revision_repo = Some(pipeline.handoff_repo().into());
        self.accepted.push(revision.clone());
        self.revision = Some(revision);
        self.wants_rebase = false;
    }

    pub(crate) fn add_note(&mut self, note: Arc<str>) {
        if self.notes.len() == limits::NOTES_PER_TASK {
            self.notes.pop_front();
        }
        self.notes.push_back(note);
    }

    pub(crate) fn record(&mut self, at: Timestamp, kind: EventKind) {
        let number = self.last_event_number() + 1;
        if self.events.len() == limits::EVENTS_PER_TASK {
            self.events.pop_front();
        }
        self.events.push_back(Event { number, at, by: None, kind });
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Awaiting(gate) => return write!(f, "awaiting_{gate}"),
            Self::Todo => "todo",
            Self::Working => "working",
            Self::Publishing => "publishing",
            Self::AwaitingUser => "awaiting_user",
            Self::Merging => "merging",
            Self::ChangesRequested => "changes_requested",
            Self::Blocked => "blocked",
            Self::Done => "done",
            Self::Cancelled => "cancelled",
        })
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Gate => "gate",
            Self::Agent => "agent",
            Self::Budget => "budget",
            Self::Infra => "infra",
            Self::Operator => "operator",
        })
    }
}
