//! What people's requests do to the models of tasks.

use std::collections::BTreeMap;

use gateraft_statemachine::{
    BlockOrigin, Budget, Ceilings, ClientCommand, Money, Outcome, Phase, Reply, RequestId, State,
    StepKind, TaskKey,
};

use super::{Progress, TaskModel};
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
        match (request, outcome) {
            (_, Err(rejection)) => self.count_refusal(rejection),
            (_, Ok(Reply::Task { changed: false, .. })) => {}
            (ClientCommand::Submit { task, .. }, _) => self.add_task_model(task.clone()),
            (ClientCommand::Import { project, tasks }, _) => {
                for (id, _) in tasks.iter() {
                    self.add_task_model(TaskKey { project: project.clone(), task: id.clone() });
                }
            }
            (ClientCommand::Update { task, .. }, _) => self.history.change(task)?.restart(),
            (ClientCommand::Unblock { task, budget, max_gate_corrections, .. }, _) => {
                let task_model = self.history.task_model(task)?;
                task_model.restart();
                task_model.rejections.clear();
                let ceilings = &mut task_model.ceilings;
                ceilings.budget = budget.unwrap_or(ceilings.budget);
                ceilings.max_gate_corrections =
                    max_gate_corrections.unwrap_or(ceilings.max_gate_corrections);
            }
            (ClientCommand::Answer { task, .. }, _) => {
                self.coverage.count("agent: its question was answered");
                self.history.task_model(task)?.restart();
            }
            (ClientCommand::Retry { task, .. }, _) if self.goes_on_with_finished_work(task) => {
                self.history.task_model(task)?.restart();
            }
            (ClientCommand::Retry { task, .. }, _) => {
                let owed = before.active_task(task).and_then(|task| task.step());
                let drops_correction = owed.is_some_and(|step| step.kind == StepKind::Correct);
                let task_model = self.history.task_model(task)?;
                if let Some(gate) = task_model.last_rejecter.take().filter(|_| drops_correction) {
                    task_model.rejections.entry(gate).and_modify(|count| *count -= 1);
                }
                task_model.restart();
            }
            (ClientCommand::RetryBlocked { project }, _) => {
                let tasks = before.tasks(project, None).map_err(|error| error.to_string())?;
                let is_retried = |phase: &Phase| match phase {
                    Phase::Blocked(block) => block.origin != BlockOrigin::Question,
                    _ => false,
                };
                for task in tasks.filter(|task| is_retried(&task.phase)) {
                    self.history.task_model(&task.key)?.restart();
                }
            }
            (ClientCommand::Merge { task, .. }, _) => {
                let task_model = self.history.task_model(task)?;
                (task_model.progress, task_model.may_merge) = (Progress::Open, true);
            }
            (ClientCommand::RequestChanges { task, .. }, _) => {
                self.coverage.count("merge: a person sent the work back");
                let task_model = self.history.change(task)?;
                (task_model.progress, task_model.last_rejecter) = (Progress::Open, None);
            }
            (ClientCommand::Cancel { task }, _) => {
                self.history.change(task)?.progress = Progress::Resting
            }
            (ClientCommand::MarkDone { task }, _) => {
                self.history.task_model(task)?.progress = Progress::Resting
            }
            (ClientCommand::AnswerApproval { id, allowed }, _) => {
                self.model_answer(*id, *allowed)?
            }
            (ClientCommand::Drain { worker }, _) => {
                self.observed
                    .drained
                    .extend(before.worker_named(worker).map(|w| w.id.incarnation.0));
            }
            _ => {}
        }
        Ok(())
    }

    /// Whether a retry has left the task with finished work to push, and so drops no correction.
    fn goes_on_with_finished_work(&self, task: &TaskKey) -> bool {
        let task = self.history.state().task(task);
        task.is_ok_and(|task| task.held_draft().is_some_and(|held| held.draft.is_finished))
    }

    fn add_task_model(&mut self, task: TaskKey) {
        let budget = Budget::Limited(Money { micros: self.params.budget_micros });
        let task_model = TaskModel {
            progress: Progress::Open,
            ceilings: Ceilings { budget, max_gate_corrections: self.params.max_gate_corrections },
            spend: Default::default(),
            last_owner: None,
            rejections: BTreeMap::new(),
            last_rejecter: None,
            may_merge: false,
            may_land: false,
            restarts: 0,
            events_seen: 0,
        };
        self.history.task_models.insert(task, task_model);
    }
}
