//! An attempt's work towards the base branch. Nothing else pushes there.

use anyhow::Result;
use gateraft_proto::v1::{Revision, Workspace};

use super::bench::LocalBench;
use super::git::Refusal;
use super::history::Byline;
use crate::{Bench, Push, Rebase};

impl LocalBench {
    pub(super) async fn fetch_with_base(&self, revision: &Revision) -> Result<String> {
        let Workspace { repo, handoff_repo, base, .. } = &self.workspace;
        self.clone.fetch_revision(handoff_repo, revision).await?;
        self.clone.fetch_branch(repo, base).await
    }

    /// A commit on the base's tip with the revision's change, and with its conflicts marked.
    pub(super) async fn start_on_base(&mut self, revision: &Revision) -> Result<Revision> {
        let base_commit = self.unless_stopped(self.fetch_with_base(revision)).await?;
        let combined = self.clone.combine(revision, &base_commit).await?;
        let commit =
            self.clone.commit_tree(&combined.tree, &[&base_commit], Byline::scratch()).await?;
        self.combined = Some(combined);
        Ok(Revision { commit, base_commit, ..revision.clone() })
    }

    pub(super) async fn move_to(
        &mut self,
        revision: &Revision,
        tip: &str,
        title: &str,
    ) -> Result<Rebase> {
        if revision.earlier_repo.is_some() {
            let (files, remote) = (self.large_files(revision), &self.workspace.handoff_repo);
            self.unless_stopped(files.fetch(remote)).await?;
            self.unless_stopped(files.push(remote)).await?;
        }
        let tips_tree = self.clone.tree_of(tip).await?;
        if self.clone.tree_of(&revision.commit).await? == tips_tree {
            return self.leave(tip.into(), tip).await.map(Rebase::Empty);
        }
        if revision.base_commit == tip {
            return self.leave(revision.commit.clone(), tip).await.map(Rebase::Clean);
        }
        self.note(&format!("{} is now at {tip}", self.workspace.base));
        let combined = self.clone.combine(revision, tip).await?;
        if let Some(conflict) = combined.conflict {
            self.note(&conflict.description);
            return Ok(Rebase::Conflict(conflict.description));
        }
        if combined.tree == tips_tree {
            return self.leave(tip.into(), tip).await.map(Rebase::Empty);
        }
        let commit = if self.kept.is_some() {
            let byline = Byline::of_task("gateraft", &self.task, title, "Brought up to date.");
            self.commit_after(&revision.commit, &combined.tree, tip, byline).await?
        } else {
            let byline = self.clone.byline_of(revision, &self.task, title).await?;
            self.clone.commit_tree(&combined.tree, &[tip], byline).await?
        };
        self.leave(commit, tip).await.map(Rebase::Clean)
    }

    pub(super) async fn landing_on(
        &mut self,
        gated: &Revision,
        tip: &str,
        title: &str,
    ) -> Result<Option<Revision>> {
        let (clone, commit) = (&self.clone, &gated.commit);
        // A base that was wound back is behind the gated commit too, but the gates judged no change
        // between it and the base commit.
        let was_gated_on_tip = clone.is_ancestor(tip, commit).await?
            && clone.is_ancestor(&gated.base_commit, tip).await?;
        let tree = clone.tree_of(commit).await?;
        if !was_gated_on_tip || tree == clone.tree_of(tip).await? {
            return Ok(None);
        }
        let landing = match clone.is_one_commit_on(commit, tip).await? {
            true => commit.clone(),
            false => {
                let byline = clone.byline_of(gated, &self.task, title).await?;
                clone.commit_tree(&tree, &[tip], byline).await?
            }
        };
        self.leave(landing, tip).await.map(Some)
    }

    /// The swap is from the commit's own parent, so it is never anything but a fast-forward.
    pub(super) async fn push_to_base(&mut self, landing: &Revision) -> Result<Push> {
        let Workspace { repo, handoff_repo, base, .. } = self.workspace.clone();
        let (branch, parent) = (format!("refs/heads/{base}"), Some(&*landing.base_commit));
        self.unless_stopped(self.clone.fetch_revision(&handoff_repo, landing)).await?;
        // The last gate sent them, but perhaps to an address that the project has since replaced.
        self.unless_stopped(self.large_files(landing).fetch(&handoff_repo)).await?;
        self.unless_stopped(self.large_files(landing).push(&repo)).await?;
        self.note(&format!("pushing {} to {base}", landing.commit));
        match self.unless_stopped(self.clone.push(&repo, &branch, parent, &landing.commit)).await {
            Ok(()) => Ok(Push::Accepted),
            Err(error) if is_turned_down(&error) => {
                self.note(&format!("{error}"));
                Ok(Push::Refused(explain_refusal(&base, &error.to_string())))
            }
            Err(error) => Err(error),
        }
    }

    /// The large files of a commit that is made of others are on the remotes already.
    async fn leave(&mut self, commit: String, base_commit: &str) -> Result<Revision> {
        let revision = self.revision(commit, base_commit.into());
        self.push_to_own_ref(&revision).await?;
        Ok(revision)
    }
}

/// A remote whose branch is locked by another push has not said no.
fn is_turned_down(error: &anyhow::Error) -> bool {
    let said = error.downcast_ref().map(Refusal::to_string).unwrap_or_default();
    said.contains("[remote rejected]") && !said.contains("cannot lock ref")
}

fn explain_refusal(base: &str, said: &str) -> String {
    // git's own advice for this would leave the checkout out of step with its branch.
    if said.contains("branch is currently checked out") {
        return format!(
            "{base} is checked out in the repository, so git refused the push; after \
             `git config receive.denyCurrentBranch updateInstead` there, it updates a clean checkout"
        );
    }
    format!("the remote refused the push to {base}\n{said}")
}
