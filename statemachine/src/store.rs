//! Writing to the replicated tables, in a way that keeps the index and the journal in step.

use std::sync::Arc;

use crate::format::packed_task::TaskRow;
use crate::index::{Change, Index};
use crate::{ClusterEventKind, Project, ProjectId, Rejection, State, Task, TaskKey, WorkerId};

impl State {
    /// A project to change. The caller must have checked that it exists.
    pub(crate) fn project_mut(&mut self, id: &ProjectId) -> &mut Project {
        &mut self.projects[id]
    }

    /// A copy of a task for a rule to change and then [`Self::store`].
    pub(crate) fn edit(&self, key: &TaskKey) -> Result<Task, Rejection> {
        self.task(key).map(Arc::unwrap_or_clone)
    }

    /// Writes a task back, adds its new events to the journal, and updates the index.
    pub(crate) fn store(&mut self, mut task: Task) {
        task.finished = task.finished.or(task.is_final().then_some(self.age));
        task.extras.take_if(|extras| **extras == Default::default());
        self.add_events_to_journal(&mut task);
        let old = self.tasks.get(&task.key).map(TaskRow::task);
        self.touch_task(old.as_deref(), &task);
        let Some((old, row)) = old.zip(self.tasks.get_mut(&task.key)) else {
            self.index.update_task(None, Some(&task));
            self.tasks.insert(task.key.clone(), task.into());
            return;
        };
        // Both lists are sorted by attempt id.
        let held = task.held_refs();
        if old.held_refs().iter().any(|attempt_id| held.binary_search(attempt_id).is_err())
            || old.drafting_attempt().is_some_and(|it| task.drafting_attempt() != Some(it))
        {
            self.projects[&task.key.project].releases += 1;
        }
        self.index.update_task(Some(&old), Some(&task));
        drop(old);
        row.replace(task);
    }

    /// Runs `change`, which alters a worker's registration or its attempts, and updates the index.
    pub(crate) fn change_worker(&mut self, id: &WorkerId, change: impl FnOnce(&mut Self)) {
        self.index.update_worker(Change::Remove, id, &self.workers);
        change(self);
        self.index.update_worker(Change::Add, id, &self.workers);
    }

    /// Copies the task's new events to the journal, and records who caused them.
    fn add_events_to_journal(&mut self, task: &mut Task) {
        let status = task.status();
        for event in &mut task.new_events {
            event.by.clone_from(&self.actor);
            let (key, status, kind) = (task.key.clone(), status.clone(), event.kind.clone());
            self.add_to_journal(ClusterEventKind::Task { key, number: event.number, status, kind });
        }
    }

    /// Builds the index from the tables.
    pub(crate) fn derive_index(&self) -> Index {
        let mut index = Index::default();
        for task in self.all_tasks() {
            index.update_task(None, Some(&task));
        }
        for (id, project) in &self.projects {
            for (agent, _) in project.agents().filter(|(_, row)| row.is_idle()) {
                index.update_idle(Change::Add, id, agent);
            }
        }
        for (attempt_id, running) in &self.registry {
            index.update_running(Change::Add, *attempt_id, running);
        }
        let registered = self.workers().map(|worker| &worker.id);
        for id in registered.chain(self.registry.values().map(|running| &running.worker)) {
            index.update_worker(Change::Add, id, &self.workers);
        }
        index
    }
}
