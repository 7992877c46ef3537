//! Submitting tasks, one or many, and the dependencies between them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::tasks::unchanged;
use crate::task_row::TaskRow;
use crate::{
    EventKind, Invalid, ModuleName, Outcome, Phase, Pipeline, ProjectId, Rejection, Reply, State,
    Status, Task, TaskId, TaskKey, TaskSpec, limits,
};

type Backlog = [(TaskId, Arc<TaskSpec>)];

impl State {
    pub(super) fn submit(&mut self, key: TaskKey, spec: Arc<TaskSpec>) -> Outcome {
        let project = self.project(&key.project)?;
        match self.tasks.get(&key).map(TaskRow::task) {
            Some(task) if task.spec == spec => return unchanged(&task),
            Some(_) => return Err(Rejection::TaskExists(key)),
            None => {}
        }
        Rejection::unless_room("tasks", self.tasks.len(), limits::TASKS)?;
        if self.task_bytes() >= self.settings.quota_bytes {
            return Err(Rejection::OverQuota(self.settings.quota_bytes));
        }
        let pipeline = project.current();
        if spec.pull_request.is_some() && pipeline.github.is_none() {
            return Err(Rejection::NoGitHub(key.project));
        }
        if spec.branch.is_none() && spec.pull_request.is_none() && pipeline.agent.is_none() {
            return Err(Rejection::NoAgent(key.project));
        }
        self.check_branch_is_free(&key.project, pipeline, &key.task)?;
        // A task can name only older tasks, so there can be no cycle.
        for dependency in &spec.after {
            if *dependency == key.task {
                return Err(Rejection::Cycle(vec![key.task.clone(), key.task]));
            }
            self.row(&key.sibling(dependency))?;
        }
        let module = choose_module(pipeline, spec.module.as_ref())?;
        let mut task = Task::new(key, self.last_task_number + 1, spec, module, project.version);
        self.last_task_number = task.number;
        task.record(self.now, EventKind::Submitted);
        self.start(&mut task);
        self.changed(task)
    }

    /// Submits all of the tasks or none. They may name each other in any order.
    pub(super) fn import(&mut self, project: &ProjectId, tasks: &Backlog) -> Outcome {
        self.project(project)?;
        let (mut draft, mut added) = (self.clone(), 0);
        for (id, spec) in dependencies_first(tasks)? {
            let key = TaskKey { project: project.clone(), task: id.clone() };
            let reply = draft.submit(key, spec.clone()).map_err(|cause| cause.of_imported(id))?;
            added += u32::from(matches!(reply, Reply::Task { changed: true, .. }));
        }
        *self = draft;
        Ok(Reply::Count(added))
    }

    /// Starts the tasks that waited only for this one, if it is done.
    pub(super) fn start_dependents(&mut self, key: &TaskKey) {
        if self.tasks[key].status() != Status::Done {
            return;
        }
        for id in self.index.dependents.get(key).cloned().unwrap_or_default() {
            let mut dependent = Arc::unwrap_or_clone(self.tasks[&key.sibling(&id)].task());
            if dependent.phase == Phase::Backlog {
                self.start(&mut dependent);
                self.store(dependent);
            }
        }
    }

    pub(crate) fn unmet_dependencies(
        &self,
        task: &Task,
    ) -> impl Iterator<Item = (&TaskKey, &TaskRow)> {
        let named = task.spec.after.iter().map(|id| task.key.sibling(id));
        let all = named.filter_map(|key| self.tasks.get_key_value(&key));
        all.filter(|(_, dependency)| dependency.status() != Status::Done)
    }
}

/// Keeps the given order, as far as the dependencies allow.
fn dependencies_first(tasks: &Backlog) -> Result<Vec<&(TaskId, Arc<TaskSpec>)>, Rejection> {
    let by_id: BTreeMap<&TaskId, _> = tasks.iter().map(|task| (&task.0, task)).collect();
    let (mut sorted, mut placed, mut entered) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    for root in tasks {
        // The walk keeps a stack of its own, since a chain can be as long as the backlog.
        let mut path = vec![(root, root.1.after.iter())];
        while let Some((task, after)) = path.last_mut() {
            entered.insert(&task.0);
            match after.filter_map(|id| by_id.get(id)).find(|next| !placed.contains(&next.0)) {
                Some((id, _)) if entered.contains(id) => {
                    let ids = path.iter().map(|(task, _)| &task.0).skip_while(|each| *each != id);
                    return Err(Rejection::Cycle(ids.chain([id]).cloned().collect()));
                }
                Some(next) => path.push((next, next.1.after.iter())),
                None => {
                    sorted.extend(placed.insert(&task.0).then_some(*task));
                    path.pop();
                }
            }
        }
    }
    Ok(sorted)
}

pub(super) fn choose_module(
    pipeline: &Pipeline,
    wanted: Option<&ModuleName>,
) -> Result<ModuleName, Invalid> {
    let modules = pipeline.agent.as_ref().map_or(&[][..], |agent| &agent.modules);
    match wanted {
        Some(module) if modules.is_empty() || modules.contains(module) => Ok(module.clone()),
        Some(module) => {
            let known: Vec<&str> = modules.iter().map(ModuleName::as_str).collect();
            let cause = format!("\"{module}\" is not one of the project's: {}", known.join(", "));
            Err(Invalid::new("module", cause))
        }
        None => modules.first().cloned().map_or_else(|| "main".parse(), Ok),
    }
}
