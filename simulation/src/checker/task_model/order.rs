//! Checks that the next task to get an agent is one with the highest priority, unless another has waited long.

use gateraft_statemachine::{ProjectId, StepKind, Task, TaskKey};

use crate::world::World;

/// How many tasks may start ahead of one that waits, as the manual promises.
const TIMES_PASSED: usize = 10;

impl World {
    pub(super) fn check_starting_order(&self, project: &ProjectId) -> Result<(), String> {
        let (state, models) = (self.history.state(), &self.history.task_models);
        let is_unwritten = |task: &Task| {
            task.step().is_some_and(|it| it.kind == StepKind::Write) && task.agent.is_none()
        };
        let key = |task| TaskKey { project: project.clone(), task };
        let Some(next) = state.ready_tasks(project, 1, is_unwritten).pop().map(key) else {
            return Ok(());
        };
        let is_higher =
            |task: &Task| is_unwritten(task) && models[&task.key].priority > models[&next].priority;
        let Some(higher) = state.ready_tasks(project, 1, is_higher).pop() else { return Ok(()) };
        let since = self.history.attempts.values().skip(models[&next].attempts_before);
        let started = std::collections::BTreeSet::from_iter(since.map(|attempt| &attempt.task));
        require!(
            started.len() >= TIMES_PASSED,
            "{next} is to start before {higher}, whose priority is higher"
        );
        Ok(())
    }
}
