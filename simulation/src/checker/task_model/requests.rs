//! What people's requests do to the models of tasks.

use gateraft_statemachine::{
    Budget, ClientCommand, Money, Outcome, Reply, RequestId, State, TaskId, TaskKey, TaskSpec,
};

use super::course::{Asker, Course, Work};
use super::{Rest, TaskModel};
use crate::world::World;

impl World {
    pub(super) fn model_request(
        &mut self,
        id: &RequestId,
        request: &ClientCommand,
        outcome: &Outcome,
        before: &State,
    ) -> Result<(), String> {
        if let Some(first) = self.history.requests.get(id) {
            require!(first == outcome, "request {id} got {first:?}, and its repeat {outcome:?}");
            self.coverage.count("repeat: a request got its first answer");
            return Ok(());
        }
        self.history.requests.insert(id.clone(), outcome.clone());
        match outcome {
            Err(rejection) => self.count_refusal(rejection),
            Ok(Reply::Task { changed: false, .. }) => {}
            Ok(_) => {
                self.model_persons_change(request, before);
                self.model_request_on_cluster(request, before)?;
                if !self.has_forge() {
                    self.model_accepted(request, before)?;
                }
            }
        }
        Ok(())
    }

    fn model_accepted(&mut self, request: &ClientCommand, before: &State) -> Result<(), String> {
        match request {
            ClientCommand::Submit { task, spec } => {
                self.add_task_model(task, spec);
                self.history.start(task)?;
            }
            ClientCommand::Import { project, tasks, .. } => {
                let key = |id: &TaskId| TaskKey { project: project.clone(), task: id.clone() };
                let (known, new): (Vec<_>, Vec<_>) =
                    tasks.iter().partition(|(id, _)| before.task(&key(id)).is_ok());
                for (id, spec) in new {
                    self.add_task_model(&key(id), spec);
                }
                for (id, spec) in known {
                    self.model_reimport(&key(id), spec, before)?;
                }
                self.history.start_dependents()?;
            }
            ClientCommand::Edit { task, edit } => self.model_edit(task, edit, before)?,
            ClientCommand::Reopen { task } => self.model_reopening(task, before)?,
            ClientCommand::RemoveProject { project, force } => {
                self.model_removal(project, *force, before)?
            }
            ClientCommand::Update { task, .. } => {
                self.changed_course(task)?.use_branch();
                self.history.course(task)?.merges_unasked = false;
                self.restart(task)?;
            }
            ClientCommand::Unblock { task, budget, max_gate_corrections, fresh, .. } => {
                let has_work = self.has_work_to_go_on_from(task);
                let task_model = self.history.task_model(task)?;
                task_model.budget = budget.unwrap_or(task_model.budget);
                let course = &mut task_model.course;
                course.cap = max_gate_corrections.unwrap_or(course.cap);
                course.forget_rejections();
                if *fresh {
                    course.keep_begun_correction(false);
                }
                if course.rests(Rest::Base) {
                    // It is sent to mend the base, which `red_base` follows.
                    task_model.restarts += 1;
                    return Ok(());
                } else if has_work || course.rests(Rest::Answer) {
                    course.keep_begun_correction(true);
                }
                self.restart(task)?;
            }
            ClientCommand::Answer { task, .. } => {
                self.coverage.count("agent: its question was answered");
                self.history.course(task)?.keep_begun_correction(true);
                self.restart(task)?;
            }
            ClientCommand::Retry { task, .. } => self.retry(task)?,
            ClientCommand::RetryBlocked { project } => {
                let all = self.history.task_models.iter();
                let blocked = all
                    .filter(|(key, it)| key.project == *project && it.course.rests(Rest::Blocked));
                Vec::from_iter(blocked.map(|(key, _)| key.clone()))
                    .iter()
                    .try_for_each(|key| self.retry(key))?;
            }
            ClientCommand::Merge { task, .. } => self.ask_to_merge(task)?,
            ClientCommand::MergeNamed { project, tasks, .. } => {
                let keys =
                    tasks.iter().map(|id| TaskKey { project: project.clone(), task: id.clone() });
                self.merge_in_bulk(keys.collect(), true, before)?
            }
            ClientCommand::MergeAll { project } => {
                let keys = self.history.task_models.keys().filter(|key| key.project == *project);
                self.merge_in_bulk(keys.cloned().collect(), false, before)?
            }
            ClientCommand::RequestChanges { task, .. } => {
                self.coverage.count("merge: a person sent the work back");
                self.changed_course(task)?.owe(Asker::Person);
                self.history.course(task)?.merges_unasked = false;
            }
            ClientCommand::Cancel { task } => self.model_cancel(task, before)?,
            ClientCommand::MarkDone { task } => {
                self.history.course(task)?.finish();
                self.history.start_dependents()?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Follows an accepted request that changes no task's model.
    fn model_request_on_cluster(
        &mut self,
        request: &ClientCommand,
        before: &State,
    ) -> Result<(), String> {
        match request {
            ClientCommand::ApplyProject { project, config } => {
                self.history.configs.insert(project.clone(), config.get().clone());
            }
            ClientCommand::AnswerApproval { id, allowed } => self.model_answer(*id, *allowed)?,
            ClientCommand::Drain { worker } => {
                self.observed
                    .drained
                    .extend(before.worker_named(worker).map(|w| w.id.incarnation.0));
            }
            ClientCommand::SetClusterPaused { paused } => self.history.is_paused = *paused,
            ClientCommand::Configure { retention_ms: Some(ms), .. } => {
                self.history.retention_ms = Some(*ms)
            }
            _ => {}
        }
        Ok(())
    }

    fn ask_to_merge(&mut self, task: &TaskKey) -> Result<(), String> {
        require!(
            self.history.is_next_in_stack(task),
            "P8: {task} joins the line before a task below it"
        );
        self.history.course(task).map(Course::ask_to_merge)
    }

    /// Puts in line each of the tasks that is approved with no concern, and has none below it that is not.
    /// With `takes_all`, that must be all of them.
    fn merge_in_bulk(
        &mut self,
        mut keys: Vec<TaskKey>,
        takes_all: bool,
        before: &State,
    ) -> Result<(), String> {
        self.coverage.count("merge: a command for many tasks");
        loop {
            let is_ready = |key: &TaskKey| {
                let course = &self.history.task_models[key].course;
                self.history.is_approved(key, before)
                    && !course.has_concerns()
                    && self.history.is_next_in_stack(key)
            };
            let Some(position) = keys.iter().position(is_ready) else { break };
            self.ask_to_merge(&keys.remove(position))?;
        }
        let mut left = keys.iter().map(|key| &self.history.task_models[key].course);
        let is_whole = left.all(|course| course.is_in_line() || course.rests(Rest::Done));
        require!(is_whole || !takes_all, "P8: a command to merge takes a task that is not ready");
        Ok(())
    }

    /// The course of a task that a person changes.
    pub(super) fn changed_course(&mut self, task: &TaskKey) -> Result<&mut Course, String> {
        let is_landing = self.history.landing_together.contains(task);
        let course = self.history.course(task)?;
        require!(
            !course.may_land && !is_landing,
            "P8: {task} is changed while its commit may land"
        );
        Ok(course)
    }

    fn retry(&mut self, task: &TaskKey) -> Result<(), String> {
        let is_finished = self.holds_finished_work(task);
        let course = self.history.course(task)?;
        let stops_agent =
            course.owner().is_some() && course.step().is_some_and(|step| step.is_dev());
        require!(!stops_agent, "P5: a retry stops the agent of {task}");
        if is_finished {
            course.keep_begun_correction(true)
        } else {
            course.gate_afresh()
        }
        self.restart(task)
    }

    fn restart(&mut self, task: &TaskKey) -> Result<(), String> {
        self.history.task_model(task)?.restarts += 1;
        self.history.start(task)
    }

    pub(super) fn usual_budget(&self) -> Budget {
        Budget::Limited(Money { micros: self.params.budget_micros })
    }

    fn add_task_model(&mut self, task: &TaskKey, spec: &TaskSpec) {
        let work = if spec.branch.is_some() { Work::Branch } else { Work::Unwritten };
        let (gates, cap) = (self.params.gates, self.params.max_gate_corrections);
        let mut course = Course::new(gates, cap, work, !spec.after.is_empty());
        course.merges_unasked = spec.options.merges;
        let task_model = TaskModel {
            last_progress: (course.progress.clone(), 0),
            course,
            after: spec
                .after
                .iter()
                .map(|id| TaskKey { project: task.project.clone(), task: id.clone() })
                .collect(),
            budget: spec.options.budget.unwrap_or(self.usual_budget()),
            priority: spec.options.priority,
            attempts_before: self.history.attempts.len(),
            spend: Default::default(),
            was_approved: false,
            restarts: 0,
            events_seen: 0,
            finished_at: None,
        };
        self.history.expired.remove(task);
        self.history.task_models.insert(task.clone(), task_model);
    }
}
