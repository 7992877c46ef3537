//! Submitting tasks, one or many, and the dependencies between them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gateraft_guards::guard;

use crate::format::packed_task::TaskRow;
use crate::format::v1;
use crate::task::commands::unchanged;
use crate::{
    Counted, Feature, ModuleName, Outcome, Phase, ProjectConfig, ProjectId, Rejection, Reply,
    State, Status, Task, TaskEventKind, TaskId, TaskKey, TaskSpec, limits,
};

type Backlog = [(TaskId, Arc<TaskSpec>)];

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
        if spec.pull_request.is_some() && config.forge.is_none() {
            return Err(Rejection::NoGitHub(key.project));
        }
        if spec.branch.is_none() && spec.pull_request.is_none() && config.agent.is_none() {
            return Err(Rejection::NoAgent(key.project));
        }
        self.check_branch_is_free(&key.project, config, &key.task)?;
        // A task can name only older tasks, so there can be no cycle.
        for dependency in &spec.after {
            if *dependency == key.task {
                return Err(Rejection::Cycle(vec![key.task.clone(), key.task]));
            }
            if !self.landed.has_key(&key.sibling(dependency)) {
                self.row(&key.sibling(dependency))?;
            }
        }
        let module = self.choose_module(config, spec.module.as_ref())?;
        let mut task = Task::new(key, self.last_task_number + 1, spec, module, project.version);
        self.last_task_number = task.number;
        task.record(self.now, TaskEventKind::Submitted);
        self.start(&mut task);
        self.store_and_reply(task)
    }

    /// The module that a submission names, if the project has it, or the default one if it names
    /// none.
    fn choose_module(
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

    /// Submits all of the tasks or none. They may name each other in any order. One that has
    /// landed and expired is left out.
    pub(crate) fn import(&mut self, project: &ProjectId, tasks: &Backlog) -> Outcome {
        self.project(project)?;
        let (mut copy, mut added) = (self.clone(), 0);
        for (id, spec) in dependencies_first(tasks)? {
            let key = TaskKey { project: project.clone(), task: id.clone() };
            if !self.tasks.contains_key(&key)
                && self.landed.has(&key, spec)
                && guard!("landed-not-imported")
            {
                continue;
            }
            let reply = copy.submit(key, spec.clone()).map_err(|cause| cause.of_imported(id))?;
            added += u32::from(matches!(reply, Reply::Task { changed: true, .. }));
        }
        *self = copy;
        Ok(Reply::Count(added))
    }

    /// Starts the tasks that waited only for this one. It does nothing unless this one is done.
    pub(crate) fn start_dependents(&mut self, key: &TaskKey) {
        if self.tasks[key].status() != Status::Done {
            return;
        }
        for id in self.index.dependents.get(key).cloned().unwrap_or_default() {
            let mut dependent = Arc::unwrap_or_clone(self.tasks[&key.sibling(&id)].task());
            if dependent.phase == Phase::Backlog && guard!("start-dependents") {
                self.start(&mut dependent);
                self.store(dependent);
            }
        }
    }
}

/// Sorts a backlog so that each task comes after its dependencies, and otherwise keeps its order.
/// It refuses a cycle.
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

/// The module of a task that names none, which is the project's first.
pub(crate) fn default_module(config: &ProjectConfig) -> ModuleName {
    let first = config.agent.as_ref().and_then(|agent| agent.modules.first());
    first.cloned().unwrap_or_else(ModuleName::main)
}
