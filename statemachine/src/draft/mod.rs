//! A dev agent's work that is not the task's revision yet, and what agents have said of their work.

mod rules;

use serde::{Deserialize, Serialize};

use crate::{AttemptId, Revision, State, StepKind, Task, TaskKey, WorkerName};

/// What ends the name of an attempt's ref for drafts.
pub(crate) const REF_SUFFIX: &str = "-draft";

/// Files that the task's next run starts from. A draft is never gated or merged.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Draft {
    pub revision: Revision,
    /// The revision that the agent was correcting, or `None` if it began at the base.
    pub from: Option<Revision>,
    /// Whether the agent's run had finished, so that the work needs no other.
    pub is_finished: bool,
}

/// A draft that could not be pushed, and the worker that has it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HeldDraft {
    pub draft: Draft,
    pub worker: WorkerName,
}

/// Where an attempt has put its agent's work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SavedWork {
    /// Unfinished work is on the remote.
    Pushed(Revision),
    /// The work is on the attempt's worker alone.
    Held { revision: Revision, is_finished: bool },
    /// The worker no longer has the work that it was to hold.
    Gone,
}

impl Draft {
    /// The ref that holds it, or a later draft of the same attempt that descends from it.
    pub fn git_ref(&self, key: &TaskKey) -> String {
        let attempt_id = self.revision.attempt_id;
        if self.is_finished { attempt_id.git_ref(key) } else { attempt_id.draft_ref(key) }
    }
}

impl AttemptId {
    /// The ref on the remote under which this attempt leaves its drafts.
    pub fn draft_ref(&self, key: &TaskKey) -> String {
        self.git_ref(key) + REF_SUFFIX
    }
}

impl Task {
    /// The newest draft that any worker can fetch.
    pub fn pushed_draft(&self) -> Option<&Draft> {
        self.extras.as_ref()?.draft.as_ref()
    }

    pub fn held_draft(&self) -> Option<&HeldDraft> {
        self.extras.as_ref()?.held.as_ref()
    }

    /// The newest draft, wherever it is.
    pub fn draft(&self) -> Option<&Draft> {
        self.held_draft().map(|held| &held.draft).or(self.pushed_draft())
    }

    /// The attempts that may have pushed finished work which the cluster never heard of.
    pub fn unheard_attempts(&self) -> &[AttemptId] {
        self.extras.as_ref().map_or(&[], |extras| &extras.unheard)
    }

    /// What the agent said of the work of this attempt.
    pub fn summary_of(&self, attempt_id: AttemptId) -> Option<&str> {
        let mut summaries = self.extras.as_ref()?.summaries.iter();
        summaries.rfind(|(of, _)| *of == attempt_id).map(|(_, summary)| &**summary)
    }

    /// What an agent said last of the task's work.
    pub fn summary(&self) -> Option<&str> {
        self.extras.as_ref()?.summaries.last().map(|(_, summary)| &**summary)
    }

    /// Whether an agent is making a correction now. It is never so in format 1.
    pub(crate) fn is_being_corrected(&self) -> bool {
        let is_correction = self.step().is_some_and(|step| step.kind == StepKind::Correct);
        is_correction && self.running().is_some() && self.extras.is_some()
    }

    /// Whether a run has finished, and only the push of its work is missing.
    pub(crate) fn holds_finished_work(&self) -> bool {
        self.held_draft().is_some_and(|held| held.draft.is_finished)
    }

    /// The revisions that the task's drafts were begun on.
    pub(crate) fn starts_of_drafts(&self) -> impl Iterator<Item = &Revision> {
        let drafts = self.pushed_draft().into_iter().chain(self.held_draft().map(|it| &it.draft));
        drafts.flat_map(|draft| &draft.from)
    }

    /// The attempt whose ref for drafts is needed.
    pub(crate) fn drafting_attempt(&self) -> Option<AttemptId> {
        self.pushed_draft().filter(|it| !it.is_finished).map(|it| it.revision.attempt_id)
    }

    /// Lets go of all work that is not a revision.
    pub(crate) fn drop_drafts(&mut self) {
        if let Some(extras) = &mut self.extras {
            (extras.draft, extras.held, extras.last_save) = (None, None, None);
            (extras.unheard, extras.correction) = (Vec::new(), None);
        }
    }

    /// Makes work that waits for its push a draft again, so that the agent changes it first.
    pub(crate) fn reopen_finished_work(&mut self) {
        let held = self.extras.iter_mut().flat_map(|extras| &mut extras.held);
        held.for_each(|held| held.draft.is_finished = false);
    }

    /// Whether a person has asked for changes, and has not been shown an answer yet.
    pub(crate) fn has_open_request(&self) -> bool {
        self.extras.as_ref().is_some_and(|extras| extras.request.is_some())
    }

    /// Notes that no person's request for changes is open any more.
    pub(crate) fn close_request(&mut self) {
        self.extras.iter_mut().for_each(|extras| extras.request = None);
    }
}

impl State {
    /// The one worker that may be given the task's queued step, because it holds the work.
    /// Finished work is waited for. For an unfinished draft, a worker that has left is not.
    pub fn holder_of<'a>(&self, task: &'a Task) -> Option<&'a WorkerName> {
        let HeldDraft { draft, worker } = task.held_draft()?;
        let is_queued = task.running().is_none() && task.step()?.kind.is_dev();
        (is_queued && (draft.is_finished || self.can_take(worker, task))).then_some(worker)
    }

    /// Whether a worker of this name is there, and could be given the task's step.
    pub(crate) fn can_take(&self, name: &WorkerName, task: &Task) -> bool {
        self.worker_named(name).is_some_and(|it| !it.draining && it.has(&self.needs_of_step(task)))
    }
}
