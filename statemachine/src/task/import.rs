//! Importing a backlog: all of its tasks, or none.

use std::collections::BTreeMap;
use std::sync::Arc;

use gateraft_guards::guard;
use serde::{Deserialize, Serialize};

use super::dependencies::dependencies_first;
use crate::{
    Outcome, ProjectId, Rejection, Reply, State, Status, Task, TaskField, TaskId, TaskKey,
    TaskOptions, TaskSpec,
};

type Backlog = [(TaskId, Arc<TaskSpec>)];

/// What an import does with a task that the project has with other content.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ImportMode {
    /// It refuses the whole backlog.
    #[default]
    Add,
    /// It updates the task, unless that has started.
    Update,
    /// The same for a caller who may not grant anything. The task keeps its budget, and its branch and
    /// module if none is given. It loses a command to merge if more than its priority changes.
    UpdatePlan,
}

/// What an import has done with one task, unless the project had it as it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Imported {
    Added,
    Updated(Vec<TaskField>),
    /// It differs in these fields, but has started or ended.
    LeftAlone(Status, Vec<TaskField>),
}

impl ImportMode {
    pub fn only_adds(&self) -> bool {
        *self == Self::Add
    }

    /// What the task is to become.
    fn wanted(self, task: &Task, given: &TaskSpec) -> TaskSpec {
        let mut spec = TaskSpec { pull_request: task.spec.pull_request, ..given.clone() };
        if self == Self::UpdatePlan {
            spec.options = task.spec.options;
            spec.branch = spec.branch.or_else(|| task.spec.branch.clone());
            spec.module = spec.module.or_else(|| task.spec.module.clone());
            let merges =
                spec.options.merges && (spec == *task.spec || !guard!("plan-ends-early-merge"));
            spec.options = TaskOptions { merges, priority: given.options.priority, ..spec.options };
        }
        spec
    }
}

impl State {
    /// Takes in all of the tasks or none. They may name each other in any order.
    pub(crate) fn import(
        &mut self,
        project: &ProjectId,
        tasks: &Backlog,
        mode: ImportMode,
    ) -> Outcome {
        self.project(project)?;
        let specs = BTreeMap::from_iter(tasks.iter().map(|(id, spec)| (id, spec)));
        let ids = Vec::from_iter(tasks.iter().map(|(id, _)| id.clone()));
        let in_backlog = |id: &TaskId| {
            specs[id].after.iter().filter(|it| specs.contains_key(it)).cloned().collect()
        };
        let (mut copy, mut done) = (self.clone(), Vec::new());
        for id in dependencies_first(&ids, in_backlog)? {
            let key = TaskKey { project: project.clone(), task: id.clone() };
            let imported = copy.import_task(key, specs[&id], mode);
            done.extend(imported.map_err(|cause| cause.of_imported(&id))?.map(|it| (id, it)));
        }
        // A later update may undo a cycle that an earlier one makes.
        let updated = done.iter().filter(|(_, it)| matches!(it, Imported::Updated(_)));
        copy.check_for_cycles(project, &Vec::from_iter(updated.map(|(id, _)| id.clone())))?;
        *self = copy;
        Ok(if mode.only_adds() { Reply::Count(done.len() as u32) } else { Reply::Imported(done) })
    }

    /// Adds or updates one task of a backlog. One that has landed and expired is left out.
    fn import_task(
        &mut self,
        key: TaskKey,
        given: &Arc<TaskSpec>,
        mode: ImportMode,
    ) -> Result<Option<Imported>, Rejection> {
        let mut task = match self.edit(&key) {
            Ok(task) if !mode.only_adds() => task,
            Err(_) if self.landed.has(&key, given) && guard!("landed-not-imported") => {
                return Ok(None);
            }
            _ => {
                let is_new =
                    matches!(self.submit(key, given.clone())?, Reply::Task { changed: true, .. });
                return Ok(is_new.then_some(Imported::Added));
            }
        };
        let spec = mode.wanted(&task, given);
        let fields = task.spec.differences(&spec);
        if fields.is_empty() {
            return Ok(None);
        }
        if task.is_final() || task.has_started() && guard!("import-leaves-started-tasks") {
            return Ok(Some(Imported::LeftAlone(task.status(), fields)));
        }
        task.extras().imported_as = None;
        self.change_spec(&mut task, spec, fields.clone(), false)?;
        self.store(task);
        Ok(Some(Imported::Updated(fields)))
    }
}
