//! Saving the files of a worktree as drafts. It writes nothing there, so the agent can go on.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use gateraft_proto::v1::{DevStep, Revision};

use super::agents_tree::draft_edits;
use super::commit;
use super::develop::secrets_in;
use crate::Drafts;
use crate::agents::lending;
use crate::checks::findings;
use crate::git::commits;
use crate::git::credit::{Credit, Person};
use crate::git::failure::GitFailure;
use crate::workspace::LocalWorkspace;
use crate::worktree::edits::{self, Edit, unfinished};

/// The time from one save to the next. It leaves 5 s for the push, so that the remote is never more
/// than 30 s behind.
const INTERVAL: Duration = Duration::from_secs(25);
/// How often files with a secret are taken out of one draft. A check names only so many at a time.
const SECRET_ROUNDS: usize = 3;

pub(super) struct LocalDrafts {
    workspace: LocalWorkspace,
    git_ref: String,
    title: String,
    agents: Vec<Person>,
    /// The commit that the next draft descends from, since the ref may be at it.
    last_commit: Option<String>,
    /// The tree that the next attempt would start from anyway. `None` for the one that this attempt
    /// started from.
    pushed_tree: Option<String>,
    /// The tree of all the files when the last draft was made of them.
    saved_tree: Option<String>,
    /// The edits that were found at the last look.
    last_edits: Vec<Edit>,
}

impl LocalDrafts {
    pub fn new(workspace: &LocalWorkspace, step: &DevStep) -> Result<Self> {
        let earlier = workspace.resumed.iter().flat_map(|resumed| resumed.authors.clone());
        let unpushed = workspace.resumed.as_ref().filter(|resumed| !resumed.is_pushed);
        Ok(Self {
            workspace: workspace.beside_agent()?,
            git_ref: step.draft_ref.clone(),
            title: format!("Draft: {}", commits::subject(&step.title)),
            agents: earlier.chain([commit::agent_of(step)]).collect(),
            last_commit: None,
            pushed_tree: unpushed.map(|resumed| resumed.start_tree.clone()),
            saved_tree: None,
            last_edits: Vec::new(),
        })
    }

    async fn push_files(&mut self) -> Result<Option<Revision>> {
        let (edits, whole) = self.read_files().await?;
        if self.saved_tree.as_ref() == Some(&whole) || self.is_pushed(&whole).await? {
            return Ok(None);
        }
        let (tree, mut pushed) = (self.without_secrets(edits, whole.clone()).await?, None);
        if !self.is_pushed(&tree).await? {
            let draft = self.commit(&tree).await?;
            let LocalWorkspace { clone, settings, .. } = &self.workspace;
            self.workspace.large_files(&draft).push(&settings.handoff_repo).await?;
            let result = clone.push_draft(&settings.handoff_repo, &draft).await;
            // A push that fails may have moved the ref all the same. One that is refused has not,
            // and any draft that descended from it would be refused too.
            let failure = result.as_ref().err().and_then(|error| error.downcast_ref());
            if !failure.is_some_and(GitFailure::is_refused_push) {
                self.last_commit = Some(draft.commit.clone());
            }
            result?;
            self.workspace.note(&format!("saved the draft {} at {}", draft.commit, draft.git_ref));
            (self.pushed_tree, pushed) = (Some(tree), Some(draft));
        }
        self.saved_tree = Some(whole);
        Ok(pushed)
    }

    /// The agent's edits, and the tree that they give.
    async fn read_files(&mut self) -> Result<(Vec<Edit>, String)> {
        let mut edits = draft_edits(&mut self.workspace).await?;
        if unfinished::work_set_aside(self.workspace.worktree()?).await.is_some() {
            // Agents stash their work to see whether a test failed before it.
            let edited = BTreeSet::from_iter(edits.iter().map(|edit| edit.path.clone()));
            let gone = self.last_edits.iter().filter(|edit| !edited.contains(&edit.path));
            edits.splice(..0, gone.cloned());
        }
        self.last_edits.clone_from(&edits);
        let tree = edits::tree_with(self.workspace.worktree()?, &edits).await?;
        Ok((edits, tree))
    }

    async fn is_pushed(&self, tree: &str) -> Result<bool> {
        Ok(match &self.pushed_tree {
            Some(pushed) => pushed == tree,
            None => {
                commits::tree_of(&self.workspace.clone, &self.workspace.worktree()?.top.commit)
                    .await?
                    == tree
            }
        })
    }

    /// The tree of the edits, with each file that holds a secret as the base has it.
    async fn without_secrets(&mut self, mut edits: Vec<Edit>, mut tree: String) -> Result<String> {
        let workspace = &mut self.workspace;
        lending::learn_tokens(workspace);
        let (worktree, _) = workspace.shared_worktree()?;
        let base = &worktree.base_commit;
        for round in 0.. {
            let alone = commits::scratch_commit(&workspace.clone, &tree, &[base]).await?;
            let alone = workspace.revision(alone, base.clone());
            let found = secrets_in(workspace, &alone).await?;
            if found.is_empty() {
                break;
            }
            let mut undoings = edits::edits_between(&worktree, &tree, base).await?;
            undoings.retain(|edit| found.iter().any(|it| it.file().as_bytes() == edit.path));
            let found = findings::describe(found);
            ensure!(round < SECRET_ROUNDS && !undoings.is_empty(), "it holds a secret\n{found}");
            workspace.note(&format!("leaving the files with a secret out of the draft:\n{found}"));
            edits.extend(undoings);
            tree = edits::tree_with(&worktree, &edits).await?;
        }
        Ok(tree)
    }

    async fn commit(&mut self, tree: &str) -> Result<Revision> {
        let base_commit = self.workspace.worktree()?.base_commit.clone();
        let parent = self.last_commit.as_ref().unwrap_or(&base_commit);
        let credit = Credit::default().with(self.agents.clone());
        let meta = credit.into_meta(&self.workspace.task, &[&self.title]);
        let commit = commit::make(&mut self.workspace, tree, &[parent], meta).await?;
        Ok(Revision { commit, base_commit, git_ref: self.git_ref.clone(), earlier_repo: None })
    }
}

#[async_trait]
impl Drafts for LocalDrafts {
    fn interval(&self) -> Duration {
        INTERVAL
    }

    async fn push(&mut self) -> Result<Option<Revision>> {
        let pushed = self.push_files().await;
        pushed.inspect_err(|error| self.workspace.note(&format!("no draft was pushed: {error:#}")))
    }

    async fn unpushed(&mut self) -> Result<Option<Revision>> {
        let (_, tree) = self.read_files().await?;
        match self.is_pushed(&tree).await? {
            true => Ok(None),
            false => self.commit(&tree).await.map(Some),
        }
    }
}
