//! `project apply`, `project pause` and `project resume`.

use crate::state::rows_of;
use crate::{
    ClusterEventKind, Counted, Feature, Outcome, Project, ProjectConfig, ProjectId, Rejection,
    Reply, State, StoredConfig, TaskId, TaskKey, limits,
};

impl State {
    /// Creates a project, or gives it a new version of its config. The same config again changes
    /// nothing.
    pub(crate) fn apply_project(&mut self, id: ProjectId, stored: StoredConfig) -> Outcome {
        // A config that the leader admitted just before the barrier still has the form of format 1.
        let stored = if self.has(Feature::SettingsAsApiBytes) { stored.migrated() } else { stored };
        let config = stored.get();
        if config.gates.is_empty() {
            return Err(Rejection::NoGates(id));
        }
        let Some(project) = self.projects.get(&id) else {
            Rejection::unless_room(Counted::Projects, self.projects.len(), limits::PROJECTS)?;
            self.projects.insert(id.clone(), Project::new(stored));
            self.add_to_journal(ClusterEventKind::ProjectApplied(id.clone(), 1));
            self.reconcile_agents(&id, false);
            return Ok(Reply::Project { version: 1, changed: true });
        };
        if project.current() == config {
            return Ok(Reply::Project { version: project.version, changed: false });
        }
        let moves = !project.current().shares_repo_with(config);
        if moves && self.projects_sharing(&id, config).next().is_some() {
            for (key, _) in rows_of(&self.tasks, &id, None) {
                self.check_branch_is_free(&id, config, &key.task)?;
            }
        }
        let in_use = self.index.versions.range((id.clone(), 0)..=(id.clone(), u64::MAX));
        let version = project.version + 1;
        let parallel = |config: &ProjectConfig| config.agent.as_ref().map(|agent| agent.parallel);
        let rescale = parallel(project.current()) != parallel(config);
        let kept = in_use.map(|((_, old), _)| (*old, project.configs[old].clone()));
        let configs = kept.chain([(version, stored)]).collect();
        self.projects.insert(id.clone(), Project { version, configs, ..project.clone() });
        self.add_to_journal(ClusterEventKind::ProjectApplied(id.clone(), version));
        self.reconcile_agents(&id, rescale);
        self.end_outages_of(&id);
        self.touch_project(&id);
        Ok(Reply::Project { version, changed: true })
    }

    pub(crate) fn set_paused(&mut self, id: &ProjectId, paused: bool) -> Outcome {
        let version = self.project(id)?.version;
        let changed = std::mem::replace(&mut self.project_mut(id).paused, paused) != paused;
        if !paused {
            self.end_outages_of(id);
        }
        if changed {
            self.add_to_journal(ClusterEventKind::ProjectPaused(id.clone(), paused));
        }
        Ok(Reply::Project { version, changed })
    }

    /// Refuses a task id that another project on the same repository uses. The branch
    /// `gateraft/<task>` does not name the project, so the two tasks would share it.
    pub(crate) fn check_branch_is_free(
        &self,
        project: &ProjectId,
        config: &ProjectConfig,
        task: &TaskId,
    ) -> Result<(), Rejection> {
        let has_it = |id: &&ProjectId| {
            self.tasks.contains_key(&TaskKey { project: (*id).clone(), task: task.clone() })
        };
        match self.projects_sharing(project, config).find(has_it) {
            Some(other) => Err(Rejection::BranchTaken { task: task.clone(), other: other.clone() }),
            None => Ok(()),
        }
    }

    /// The other projects that use the config's repository.
    fn projects_sharing(
        &self,
        project: &ProjectId,
        config: &ProjectConfig,
    ) -> impl Iterator<Item = &ProjectId> {
        let shares = move |(id, other): &(&ProjectId, &Project)| {
            *id != project && other.configs().any(|theirs| theirs.shares_repo_with(config))
        };
        self.projects.iter().filter(shares).map(|(id, _)| id)
    }
}
