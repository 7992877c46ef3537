//! Submitting one task.

use std::sync::Arc;

use crate::format::packed_task::TaskRow;
use crate::format::v1;
use crate::task::commands::unchanged;
use crate::{
    Counted, Feature, ModuleName, Outcome, ProjectConfig, ProjectId, Rejection, State, Task,
    TaskEventKind, TaskKey, TaskSpec, limits,
};

impl State {
    pub fn check_room_for_task(&self) -> Result<(), Rejection> {
        Rejection::unless_room(Counted::Tasks, self.tasks.len(), limits::TASKS)?;
        match self.task_bytes() < self.settings.quota_bytes {
            true => Ok(()),
            false => Err(Rejection::OverQuota(self.settings.quota_bytes)),
        }
    }

    /// Adds a task and starts it. The same submission again changes nothing.
    pub(crate) fn submit(&mut self, key: TaskKey, spec: Arc<TaskSpec>) -> Outcome {
        let project = self.project(&key.project)?;
        match self.tasks.get(&key).map(TaskRow::task) {
            Some(task) if task.spec == spec => return unchanged(&task),
            Some(_) => return Err(Rejection::TaskExists(key)),
            None => {}
        }
        self.check_room_for_task()?;
        let config = project.current();
        check_source(&key.project, config, &spec)?;
        self.check_branch_is_free(&key.project, config, &key.task)?;
        // A new task can name only older tasks, so there can be no cycle.
        self.check_dependencies(&key, &spec.after)?;
        let module = self.choose_module(config, spec.module.as_ref())?;
        let mut task = Task::new(key, self.last_task_number + 1, spec, module, project.version);
        self.last_task_number = task.number;
        task.record(self.now, TaskEventKind::Submitted);
        self.start(&mut task);
        self.store_and_reply(task)
    }

    /// The module that a submission names, if the project has it, or the default one if it names
    /// none.
    pub(super) fn choose_module(
        &self,
        config: &ProjectConfig,
        wanted: Option<&ModuleName>,
    ) -> Result<ModuleName, Rejection> {
        let Some(module) = wanted.cloned() else { return Ok(default_module(config)) };
        match config.agent.as_ref().map(|agent| &agent.modules) {
            Some(known) if !known.contains(&module) => {
                Err(match self.has(Feature::ReasonsAsData) {
                    true => Rejection::UnknownModule { module, known: known.clone() },
                    false => v1::unknown_module(&module, known),
                })
            }
            _ => Ok(module),
        }
    }
}

/// Refuses a task whose change the project has no way to get.
pub(super) fn check_source(
    project: &ProjectId,
    config: &ProjectConfig,
    spec: &TaskSpec,
) -> Result<(), Rejection> {
    match (&spec.pull_request, &spec.branch) {
        (Some(_), _) if config.forge.is_none() => Err(Rejection::NoGitHub(project.clone())),
        (None, None) if config.agent.is_none() => Err(Rejection::NoAgent(project.clone())),
        _ => Ok(()),
    }
}

/// The module of a task that names none, which is the project's first.
pub(crate) fn default_module(config: &ProjectConfig) -> ModuleName {
    let first = config.agent.as_ref().and_then(|agent| agent.modules.first());
    first.cloned().unwrap_or_else(ModuleName::main)
}
