//! `project remove`.

use gateraft_guards::guard;

use crate::index::Change;
use crate::state::rows_of;
use crate::{
    ClusterEventKind, DoubtfulPush, MergeLine, Outcome, ProjectId, Rejection, Reply, State, TaskKey,
};

impl State {
    /// Deletes a project with all its tasks, and replies with their number. With `force`, it first
    /// cancels those that are unfinished, and does not wait for a forge to hear of any.
    pub(crate) fn remove_project(&mut self, id: &ProjectId, force: bool) -> Outcome {
        self.project(id)?;
        let keys = Vec::from_iter(rows_of(&self.tasks, id, None).map(|(key, _)| key.clone()));
        let is_open = |key: &&TaskKey| !self.tasks[*key].status().is_final();
        let busy = keys.iter().filter(|key| is_open(key) || self.is_polled(key)).count();
        if busy > 0 && !force && guard!("busy-project-stays") {
            return Err(Rejection::ProjectBusy { project: id.clone(), tasks: busy });
        }
        let mut copy = self.clone();
        for key in keys.iter().filter(is_open) {
            copy.cancel(key)?;
        }
        copy.follow_up();
        if copy.merges_for_others(id) {
            return Err(Rejection::SharedMerge(id.clone()));
        }
        copy.delete_project(id, &keys);
        *self = copy;
        Ok(Reply::Count(keys.len() as u32))
    }

    /// Whether another project's task needs a commit or a push of this project.
    fn merges_for_others(&self, id: &ProjectId) -> bool {
        let is_shared = |push: &DoubtfulPush| {
            push.project == *id && push.changes.iter().any(|(key, _)| key.project != *id)
        };
        self.lines.values().flat_map(MergeLine::held_refs).any(|(key, _)| key.project == *id)
            || self.doubtful_pushes.iter().any(is_shared)
    }

    fn delete_project(&mut self, id: &ProjectId, tasks: &[TaskKey]) {
        for key in tasks {
            let task = self.tasks.remove(key).map(|row| row.task());
            self.index.update_task(task.as_deref(), None);
        }
        for agent in self.projects.remove(id).iter().flat_map(|project| project.agents.keys()) {
            self.index.update_idle(Change::Remove, id, agent);
        }
        self.outages = self.outages.clone().into_iter().filter(|((it, _), _)| it != id).collect();
        self.doubtful_pushes.retain(|push| push.project != *id);
        self.add_to_journal(ClusterEventKind::ProjectRemoved(id.clone()));
    }
}
