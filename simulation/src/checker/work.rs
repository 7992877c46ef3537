//! Checks of P9 and P10: what an agent has written outlives its run, and no finished run is bought
//! again.

use std::collections::{BTreeMap, BTreeSet};

use gateraft_proto::v1::Revision;
use gateraft_statemachine::{
    AttemptId, ClientCommand, Command, Decision, Failure, SavedWork, State, Status, TaskKey,
};

use super::agent_model::Transition;
use crate::fakes::DRAFT_INTERVAL_MS;
use crate::params::OLD;
use crate::world::World;

/// What has been seen of dev agents' files, outside the log.
#[derive(Default)]
pub struct WorkObservations {
    runs: BTreeMap<AttemptId, Run>,
    /// The worker that keeps each commit that could not be pushed.
    pub holders: BTreeMap<String, String>,
}

/// What one attempt's agent has done.
#[derive(Default)]
pub struct Run {
    pub edits: u64,
    /// For how long it has edited since the worker last looked at its files.
    pub unsaved_ms: u64,
    /// The draft that it started from.
    began_at: Option<String>,
    pub began_at_held: bool,
    /// Whether it was sent after the barrier, so that the cluster can keep its work.
    is_kept: bool,
    has_begun: bool,
    pub has_finished: bool,
    /// The refs that the remote had when the attempt started.
    refs_at_start: BTreeSet<String>,
}

/// A second model of what one task keeps of its runs, from the log's commands alone.
#[derive(Default)]
pub(super) struct WorkModel {
    pushed: Option<String>,
    held: Option<Held>,
    last_save: Option<(AttemptId, u32)>,
    /// The last attempt that lost the dev step, unless a later one has saved anything.
    lost: Option<AttemptId>,
}

struct Held {
    commit: String,
    worker: String,
    is_finished: bool,
}

impl WorkObservations {
    pub fn run(&mut self, attempt_id: AttemptId) -> &mut Run {
        self.runs.entry(attempt_id).or_default()
    }
}

impl Run {
    /// The commit of its files as they are now.
    pub fn commit(&self, attempt_id: AttemptId) -> String {
        format!("{:010}d{:029}", attempt_id.sequence, self.edits)
    }
}

impl World {
    pub(super) fn saw_dev_step_start(&mut self, attempt_id: AttemptId, is_kept: bool) {
        let run = self.observed.work.run(attempt_id);
        (run.is_kept, run.refs_at_start) = (is_kept, self.remote.refs.keys().cloned().collect());
    }

    pub fn saw_resume(
        &mut self,
        attempt_id: AttemptId,
        saved: &Revision,
        is_held: bool,
        is_finished: bool,
    ) {
        self.coverage.count(match (is_finished, is_held) {
            (false, false) => "draft: a run started from one on the remote",
            (false, true) => "draft: a run started from one that its worker held",
            (true, false) => "draft: finished work was found at a lost attempt's ref",
            (true, true) => "draft: finished work was pushed by the worker that held it",
        });
        let run = self.observed.work.run(attempt_id);
        (run.began_at, run.began_at_held) = (Some(saved.commit.clone()), is_held);
        run.has_finished = is_finished;
        // A later draft of the same attempt descends from it.
        let is_there = is_held || self.remote.refs.get(&saved.git_ref) >= Some(&saved.commit);
        if !is_there && self.history.owns_its_step(attempt_id) {
            self.fail(format!("P9: the remote has lost the draft {}", saved.commit));
        }
    }

    /// Checks a dev agent that is about to run.
    pub fn saw_dev_run(&mut self, attempt_id: AttemptId) {
        let run = self.observed.work.run(attempt_id);
        run.unsaved_ms = 0;
        if !std::mem::replace(&mut run.has_begun, true) && self.history.owns_its_step(attempt_id) {
            self.check(self.check_first_run(attempt_id));
        }
    }

    /// Notes an edit, after which the agent thinks for `pause_ms`.
    pub fn saw_edit(&mut self, attempt_id: AttemptId, pause_ms: u64) {
        let run = self.observed.work.run(attempt_id);
        let is_overdue = run.is_kept && run.unsaved_ms > 2 * DRAFT_INTERVAL_MS;
        (run.edits, run.unsaved_ms) = (run.edits + 1, run.unsaved_ms + pause_ms);
        if is_overdue {
            self.fail(format!("P9: #{} edits on, and no draft is saved", attempt_id.sequence));
        }
    }

    /// Whether the task's dev step has only to push finished work.
    pub(super) fn holds_finished_work(&self, task: &TaskKey) -> bool {
        let held = self.history.work_models.get(task).and_then(|model| model.held.as_ref());
        held.is_some_and(|held| held.is_finished)
    }

    /// Whether an earlier run of the task's dev step may have left anything.
    pub(super) fn has_work_to_go_on_from(&self, task: &TaskKey) -> bool {
        let model = self.history.work_models.get(task);
        model.is_some_and(|it| it.pushed.is_some() || it.held.is_some() || it.lost.is_some())
    }

    /// Whether the task's next run needs this ref.
    pub(super) fn needs_draft_at(&self, git_ref: &str) -> bool {
        self.history.work_models.iter().any(|(task, model)| {
            let mut attempts = self.history.attempts.keys();
            let pusher = model
                .pushed
                .as_ref()
                .and_then(|it| attempts.find(|id| it[..10].parse() == Ok(id.sequence)));
            pusher.is_some_and(|attempt_id| attempt_id.draft_ref(task) == git_ref)
        })
    }

    fn check_first_run(&self, attempt_id: AttemptId) -> Result<(), String> {
        let (task, run) =
            (&self.history.attempts[&attempt_id].task, &self.observed.work.runs[&attempt_id]);
        let Some(model) = self.history.work_models.get(task) else { return Ok(()) };
        let number = attempt_id.sequence;
        let has_pushed = |lost: AttemptId| run.refs_at_start.contains(&lost.git_ref(task));
        require!(
            !self.holds_finished_work(task) && !model.lost.is_some_and(has_pushed),
            "P10: #{number} runs the agent, and an earlier run has finished"
        );
        let own = model.held.as_ref().filter(|held| held.worker == self.current);
        let newest = own.map(|held| &held.commit).or(model.pushed.as_ref());
        require!(
            run.began_at.as_ref() == newest,
            "P9: #{number} starts from {:?}, and the newest draft is {newest:?}",
            run.began_at
        );
        Ok(())
    }

    /// Follows an accepted command.
    pub(super) fn check_work_models(&mut self, transition: &Transition) -> Result<(), String> {
        let Transition { command, before, after, .. } = *transition;
        if before.format() == OLD {
            return Ok(());
        }
        for (attempt_id, running) in before.registry() {
            let is_taken = matches!(command, Command::Rescue { .. } | Command::SignOff { .. });
            if is_taken && running.action.kind().is_dev() && after.running(*attempt_id).is_none() {
                self.work_model(&running.task).lost = Some(*attempt_id);
            }
        }
        if let Command::NotePullRequest { task, .. } | Command::RecordPullRequest { task, .. } =
            command
            && after.task(task).is_ok_and(|it| it.status() == Status::Done)
        {
            *self.work_model(task) = WorkModel::default();
        }
        let is_owner = command.attempt().is_some_and(|(_, it)| before.running(it).is_some());
        match command {
            Command::RecordDraft { task, attempt_id, number, saved } => {
                require!(is_owner, "P4: a draft of {task} is taken from a superseded attempt");
                self.model_draft(task, (*attempt_id, *number), saved);
            }
            Command::RecordRevision { task, .. } if is_owner => {
                *self.work_model(task) = WorkModel::default()
            }
            Command::RecordGateVerdict { task, verdict } if is_owner => {
                let is_last = self.params.gates.last() == Some(&verdict.gate.as_str());
                if is_last && verdict.decision == Decision::Approved {
                    *self.work_model(task) = WorkModel::default();
                }
            }
            Command::RecordMerge { task, .. } if is_owner => self.work_model(task).lost = None,
            Command::RecordFailure { task, attempt_id, failure, .. } if is_owner => {
                self.work_model(task).lost.take_if(|_| *failure == Failure::Question);
                self.check_work_is_kept(task, *attempt_id)?;
            }
            Command::Assign { task, worker } if is_dev_step(after, task) => {
                let held = self.work_model(task).held.as_ref().filter(|held| held.is_finished);
                require!(
                    held.is_none_or(|held| held.worker == worker.name.as_str()),
                    "P10: {task} goes to {}, and another worker has its finished work",
                    worker.name
                );
            }
            _ => {}
        }
        Ok(())
    }

    fn model_draft(&mut self, task: &TaskKey, save: (AttemptId, u32), saved: &SavedWork) {
        let worker = self.history.attempts[&save.0].worker.name.to_string();
        let is_pushed = matches!(saved, SavedWork::Pushed(_));
        self.history.draft_refs.extend(is_pushed.then(|| save.0.draft_ref(task)));
        let model = self.work_model(task);
        if model.last_save >= Some(save) {
            return;
        }
        (model.last_save, model.held) = (Some(save), None);
        model.lost.take_if(|_| *saved != SavedWork::Gone);
        match saved {
            SavedWork::Pushed(revision) => model.pushed = Some(revision.commit.to_string()),
            SavedWork::Held { revision, is_finished } => {
                let commit = revision.commit.to_string();
                model.held = Some(Held { commit, worker, is_finished: *is_finished });
            }
            SavedWork::Gone => self.coverage.count("draft: a worker had lost what it held"),
        }
    }

    pub(super) fn model_persons_change(&mut self, request: &ClientCommand, before: &State) {
        use ClientCommand::*;
        let after = self.history.state().clone();
        match request {
            Unblock { task, fresh: true, .. }
            | Retry { task, fresh: true }
            | Update { task, .. } => {
                let dropped = std::mem::take(self.work_model(task));
                if dropped.pushed.is_some() {
                    self.coverage.count("draft: a person dropped one");
                }
            }
            Unblock { task, note: Some(_), .. } => {
                self.work_model(task).held.iter_mut().for_each(|held| held.is_finished = false);
            }
            Edit { task, .. } | Cancel { task } => {
                let running = before
                    .active_task(task)
                    .filter(|_| is_dev_step(before, task))
                    .and_then(|it| it.running());
                if let Some(stopped) = running.filter(|it| after.running(*it).is_none()) {
                    self.work_model(task).lost = Some(stopped);
                }
                if self.has_forge() && matches!(request, Edit { edit, .. } if edit.prompt.is_some())
                {
                    self.model_new_text(task);
                }
            }
            Reopen { task } => {
                self.observed.menders.retain(|_, mender| mender != task);
                if let Ok(task) = after.task(task) {
                    self.give_up_closed_pulls(&task.branch());
                }
            }
            MarkDone { task } => *self.work_model(task) = WorkModel::default(),
            // A person may give up on a worker that cannot take the step that waits for it.
            Retry { task, .. } if is_dev_step(before, task) => {
                let has_given_up = after.task(task).is_ok_and(|task| task.held_draft().is_none());
                self.work_model(task).held.take_if(|_| has_given_up);
            }
            _ => {}
        }
    }

    /// Work that was finished for the task's old text needs another run.
    pub(super) fn model_new_text(&mut self, task: &TaskKey) {
        let model = self.work_model(task);
        model.held.iter_mut().for_each(|held| held.is_finished = false);
        model.lost = None;
    }

    /// Requires that a worker which reports a failure has first said where its agent's files are.
    fn check_work_is_kept(&mut self, task: &TaskKey, attempt_id: AttemptId) -> Result<(), String> {
        let is_own_report = self.observed.failing.contains(&attempt_id);
        let run = self.observed.work.runs.get(&attempt_id);
        let Some(run) = run.filter(|run| is_own_report && run.is_kept) else { return Ok(()) };
        let (last, number) = (run.commit(attempt_id), attempt_id.sequence);
        let (has_finished, has_edits) = (run.has_finished, run.edits > 0);
        require!(
            !has_finished || self.holds_finished_work(task),
            "P10: #{number} has finished, and its work is dropped"
        );
        let model = self.work_model(task);
        let newest = model.held.as_ref().map(|held| &held.commit).or(model.pushed.as_ref());
        require!(
            has_finished || !has_edits || newest == Some(&last),
            "P9: #{number} ends at {last}, and the newest draft is {newest:?}"
        );
        Ok(())
    }

    fn work_model(&mut self, task: &TaskKey) -> &mut WorkModel {
        self.history.work_models.entry(task.clone()).or_default()
    }
}

fn is_dev_step(state: &State, task: &TaskKey) -> bool {
    state.active_task(task).and_then(|task| task.step()).is_some_and(|step| step.kind.is_dev())
}
