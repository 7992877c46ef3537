//! `project apply`, `project pause` and `project resume`.

use std::sync::Arc;

use crate::state::rows_of;
use crate::{
    Happening, Outcome, Pipeline, Project, ProjectId, Rejection, Reply, State, TaskId, TaskKey,
    limits,
};

impl State {
    pub(super) fn apply_project(&mut self, id: ProjectId, pipeline: Arc<Pipeline>) -> Outcome {
        let Some(project) = self.projects.get(&id) else {
            Rejection::unless_room("projects", self.projects.len(), limits::PROJECTS)?;
            self.projects.insert(id.clone(), Project::new(pipeline));
            self.announce(Happening::ProjectApplied(id.clone(), 1));
            self.staff(&id, false);
            return Ok(Reply::Project { version: 1, changed: true });
        };
        if *project.current() == pipeline {
            return Ok(Reply::Project { version: project.version, changed: false });
        }
        let moves = !project.current().shares_repo_with(&pipeline);
        if moves && self.projects_sharing(&id, &pipeline).next().is_some() {
            for (key, _) in rows_of(&self.tasks, &id, None) {
                self.check_branch_is_free(&id, &pipeline, &key.task)?;
            }
        }
        let in_use = self.index.versions.range((id.clone(), 0)..=(id.clone(), u64::MAX));
        let version = project.version + 1;
        let parallel = |pipeline: &Pipeline| pipeline.agent.as_ref().map(|agent| agent.parallel);
        let rescale = parallel(project.current()) != parallel(&pipeline);
        let kept = in_use.map(|((_, old), _)| (*old, project.pipelines[old].clone()));
        let pipelines = kept.chain([(version, pipeline)]).collect();
        self.projects.insert(id.clone(), Project { version, pipelines, ..project.clone() });
        self.announce(Happening::ProjectApplied(id.clone(), version));
        self.staff(&id, rescale);
        Ok(Reply::Project { version, changed: true })
    }

    pub(super) fn set_paused(&mut self, id: &ProjectId, paused: bool) -> Outcome {
        let version = self.project(id)?.version;
        let changed = std::mem::replace(&mut self.project_mut(id).paused, paused) != paused;
        if changed {
            self.announce(Happening::ProjectPaused(id.clone(), paused));
        }
        Ok(Reply::Project { version, changed })
    }

    /// The branch `gateraft/<task>` does not name the project, so projects on one repository share
    /// one set of task ids.
    pub(super) fn check_branch_is_free(
        &self,
        project: &ProjectId,
        pipeline: &Pipeline,
        task: &TaskId,
    ) -> Result<(), Rejection> {
        let has_it = |id: &&ProjectId| {
            self.tasks.contains_key(&TaskKey { project: (*id).clone(), task: task.clone() })
        };
        match self.projects_sharing(project, pipeline).find(has_it) {
            Some(other) => Err(Rejection::BranchTaken { task: task.clone(), other: other.clone() }),
            None => Ok(()),
        }
    }

    /// The other projects that use the pipeline's repository.
    fn projects_sharing(
        &self,
        project: &ProjectId,
        pipeline: &Pipeline,
    ) -> impl Iterator<Item = &ProjectId> {
        let shares = move |(id, other): &(&ProjectId, &Project)| {
            *id != project && other.pipelines().any(|theirs| theirs.shares_repo_with(pipeline))
        };
        self.projects.iter().filter(shares).map(|(id, _)| id)
    }
}
