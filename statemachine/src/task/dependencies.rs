//! The dependencies between tasks: which are still open, their order, and cycles.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gateraft_guards::guard;

use crate::format::packed_task::TaskRow;
use crate::{Feature, Phase, ProjectId, Rejection, State, Status, Task, TaskId, TaskKey};

impl Task {
    /// Whether the task with this number existed when this one's `after` was set. A later one has only
    /// taken the id of a task that had landed and expired.
    pub(crate) fn can_name(&self, number: u64) -> bool {
        number < self.number || self.after_edited_at().is_some_and(|last| number <= last)
    }

    /// Whether the task comes after others, or did before an edit.
    pub(crate) fn has_had_dependencies(&self) -> bool {
        !self.spec.after.is_empty() || self.after_edited_at().is_some()
    }

    fn after_edited_at(&self) -> Option<u64> {
        self.extras.as_ref()?.after_edited_at
    }
}

impl State {
    /// The task's dependencies that are not done.
    pub(crate) fn unlanded_dependencies(
        &self,
        task: &Task,
    ) -> impl Iterator<Item = (&TaskKey, &TaskRow)> {
        let named = task.spec.after.iter().map(|id| task.key.sibling(id));
        let all = named.filter_map(|key| self.tasks.get_key_value(&key));
        let has_stacks = self.has(Feature::MergeQueue);
        all.filter(move |(_, row)| {
            row.status() != Status::Done && (!has_stacks || task.can_name(row.number()))
        })
    }

    /// The tasks that this one waits for: its open dependencies, or the mender of a red base.
    pub fn awaited_tasks(&self, task: &Task) -> Vec<TaskId> {
        match &task.phase {
            Phase::Backlog => {
                self.unmet_dependencies(task).map(|(key, _)| key.task.clone()).collect()
            }
            Phase::AwaitingBase(wait) => {
                Vec::from_iter(self.mender(&task.key.project, &wait.failure).map(|key| key.task))
            }
            _ => Vec::new(),
        }
    }

    /// Refuses a dependency that is the task itself, or that the project has never had.
    pub(crate) fn check_dependencies(
        &self,
        key: &TaskKey,
        after: &[TaskId],
    ) -> Result<(), Rejection> {
        for dependency in after {
            if *dependency == key.task {
                return Err(Rejection::Cycle(vec![key.task.clone(), key.task.clone()]));
            }
            if !self.landed.has_key(&key.sibling(dependency)) {
                self.row(&key.sibling(dependency))?;
            }
        }
        Ok(())
    }

    /// Refuses a state in which one of these tasks waits for itself.
    pub(crate) fn check_for_cycles(
        &self,
        project: &ProjectId,
        ids: &[TaskId],
    ) -> Result<(), Rejection> {
        match self.with_all_below(project, ids) {
            Err(cycle) if guard!("edit-makes-no-cycle") => Err(cycle),
            _ => Ok(()),
        }
    }

    /// These tasks and all the unlanded ones that they come after, each after its dependencies.
    pub(crate) fn with_all_below(
        &self,
        project: &ProjectId,
        ids: &[TaskId],
    ) -> Result<Vec<TaskId>, Rejection> {
        dependencies_first(ids, |id| {
            let key = TaskKey { project: project.clone(), task: id.clone() };
            self.task(&key).map_or_else(|_| Vec::new(), |task| self.ids_below(&task))
        })
    }

    /// The tasks whose work this one stands on, directly or not, each after those below it.
    pub fn tasks_below(&self, task: &Task) -> Vec<Arc<Task>> {
        let ids = self.with_all_below(&task.key.project, &self.ids_below(task)).unwrap_or_default();
        ids.iter().filter_map(|id| self.task(&task.key.sibling(id)).ok()).collect()
    }

    /// The task's own dependencies that are not done, oldest first.
    fn ids_below(&self, task: &Task) -> Vec<TaskId> {
        let below = self.unlanded_dependencies(task).map(|(key, row)| (row.number(), &key.task));
        BTreeMap::from_iter(below).into_values().cloned().collect()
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

/// The roots and all that they depend on, each after its dependencies, and otherwise in the roots'
/// order. It refuses a cycle.
pub(crate) fn dependencies_first(
    roots: &[TaskId],
    dependencies: impl Fn(&TaskId) -> Vec<TaskId>,
) -> Result<Vec<TaskId>, Rejection> {
    let (mut sorted, mut placed, mut entered) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    for root in roots {
        // The walk keeps a stack of its own, since a chain can be as long as the backlog.
        let mut path = vec![(root.clone(), dependencies(root).into_iter())];
        while let Some((id, after)) = path.last_mut() {
            entered.insert(id.clone());
            match after.find(|next| !placed.contains(next)) {
                Some(next) if entered.contains(&next) => {
                    let ids = path.into_iter().map(|(id, _)| id).skip_while(|id| *id != next);
                    return Err(Rejection::Cycle(ids.chain([next.clone()]).collect()));
                }
                Some(next) => path.push((next.clone(), dependencies(&next).into_iter())),
                None => {
                    sorted.extend(placed.insert(id.clone()).then(|| id.clone()));
                    path.pop();
                }
            }
        }
    }
    Ok(sorted)
}
