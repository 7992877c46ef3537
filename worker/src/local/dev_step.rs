//! Running the dev agent in an attempt's worktree, and committing what it has left.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use gateraft_proto::v1::DevStep;

use super::agent_run::Errand;
use super::bench::LocalBench;
use super::command::Script;
use super::history::{Byline, Conflict, bot};
use super::worktree::{AfterSetup, Worktree};
use crate::agents::prompt;
use crate::{AgentRun, Bench, Job, Liaison, Work};

impl LocalBench {
    /// Notes what is there before the agent starts, so that it is not taken for the agent's work.
    pub(super) async fn prepare_for_agent(
        &self,
        worktree: &Worktree,
        has_setup: bool,
    ) -> Result<AfterSetup> {
        let mut found =
            AfterSetup { filters: self.filters_in(worktree).await?, ..Default::default() };
        if has_setup {
            found.tree = Some(worktree.tree_after_setup().await?);
            found.submodule_edits = worktree.submodule_edits().await?;
            if worktree.commit == worktree.base_commit {
                worktree.cache.keep().await?;
            }
        }
        Ok(found)
    }

    pub(super) async fn develop(
        &mut self,
        step: &DevStep,
        liaison: &Liaison<'_>,
    ) -> Result<AgentRun> {
        let mut told = step.clone();
        if let Some((correction, conflict)) = told.correction.as_mut().zip(self.conflict()) {
            // The base may have moved since the conflict was first seen.
            correction.diagnosis.clone_from(&conflict.description);
        }
        let mut script = Script::new("", self.worktree()?, step.access.as_ref());
        script.variables.extend(bot(&author(step)));
        let errand = Errand {
            tool: step.agent.as_ref().context("the assignment names no agent")?,
            access: step.access.as_ref(),
            prompt: prompt::to_develop(&told, std::mem::replace(&mut self.has_developed, true)),
            checkout: script.folder.clone(),
            script,
            time_limit: Duration::from_millis(step.timeout_ms),
        };
        self.send_agent(Job::Develop(step), errand, liaison).await
    }

    pub(super) async fn commit_work(&mut self, step: &DevStep) -> Result<Work> {
        let set_aside = self.worktree()?.work_set_aside().await;
        set_aside.iter().for_each(|remark| self.note(remark));
        let tree = match self.agents_tree().await {
            Ok(tree) => tree,
            Err(error) if self.stop.is_cancelled() => return Err(error),
            // Another try would pay the agent again, and most likely end the same way.
            Err(reason) => {
                let lines = Vec::from_iter([format!("{reason:#}")].into_iter().chain(set_aside));
                return Ok(Work::Unusable(self.secrets.mask(&lines.join("\n"))));
            }
        };
        // The parent is the base and not the last revision, so what a correction has removed is in
        // no branch's history.
        let base_commit = self.worktree()?.base_commit.clone();
        let byline = Byline::of_task(&author(step), &self.task, &step.title, "");
        let commit = self.commit_on(&tree, &base_commit, byline).await?;
        let revision = self.revision(commit, base_commit);
        while let Err(error) = self.hand_off(&revision).await {
            if !self.outwait(&self.workspace.handoff_repo.clone()).await {
                return Err(error);
            }
        }
        Ok(Work::Committed(revision))
    }

    /// The tree with the agent's changes. An error says why they cannot go to the gates.
    async fn agents_tree(&mut self) -> Result<String> {
        let refuse = |objection: Option<String>| objection.map_or(Ok(()), |it| Err(anyhow!(it)));
        let (worktree, after_setup) = self.shared_worktree()?;
        let AfterSetup { filters, tree: found, submodule_edits, .. } = &*after_setup;
        refuse(worktree.unfinished_operation())?;
        let conflicted = self.conflict().map_or(&[][..], |conflict| &conflict.files);
        let edits = worktree.agents_edits(found.as_ref().unwrap_or(&worktree.commit), conflicted);
        let mut edits = edits.await.context("the agent's files cannot be committed")?;
        refuse(worktree.leftover_markers(&edits).await?)?;
        refuse(worktree.submodule_edits().await?.objection(submodule_edits))?;
        refuse(filters.follow_attributes(&worktree, &mut edits).await?)?;
        refuse(self.missing_filter(&worktree, filters, &edits).await?)?;
        let stored = self.store_through_filters(&worktree, filters, &mut edits).await;
        stored.context("nothing was pushed")?;
        if let Some(found) = found {
            worktree.leave_out_setup(found, &mut edits).await?;
        }
        let tree = worktree.tree_with(&edits).await?;
        refuse(self.objection(&tree).await?)?;
        Ok(tree)
    }

    /// Why the agent's tree cannot go to the gates, if it cannot.
    async fn objection(&self, tree: &str) -> Result<Option<String>> {
        if let Some(conflict) = self.conflict() {
            let files = self.clone.unresolved(tree, conflict).await?.join("\n");
            if !files.is_empty() {
                return Ok(Some(format!(
                    "the agent left conflict markers in these files:\n{files}"
                )));
            }
        }
        // To keep a file that one side deleted takes no change, nor does a conflict that has gone.
        let needs_change = self.combined.is_none() || self.conflict().is_some_and(|c| c.is_binary);
        let is_unchanged = *tree == self.clone.tree_of(&self.worktree()?.commit).await?;
        Ok((needs_change && is_unchanged).then(|| match self.conflict() {
            Some(conflict) => format!("the agent changed nothing\n{}", conflict.description),
            None => "the agent changed nothing".into(),
        }))
    }

    fn conflict(&self) -> Option<&Conflict> {
        self.combined.as_ref()?.conflict.as_ref()
    }
}

/// All the agents of a module commit under one name.
fn author(step: &DevStep) -> String {
    format!("dev-{}", step.module)
}
