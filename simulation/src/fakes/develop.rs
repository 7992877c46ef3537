//! The fake git of a dev step. An agent's files are a count of its edits, and a draft's commit
//! names that count.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use gateraft_proto::v1::{DevStep, Draft, Revision};
use gateraft_statemachine::AttemptId;
use gateraft_worker::{AgentWork, Develop, Drafts, FinishedWork, Merge};

use super::remote::RemoteError;
use super::workspace::{SimWorkspace, reach_remote};
use crate::world::world;

/// Fake runs are short, so their drafts come often.
pub const DRAFT_INTERVAL_MS: u64 = 500;

struct SimDrafts {
    attempt_id: AttemptId,
    git_ref: String,
    base_commit: String,
    /// How many edits the remote has. `None` if it lacks the draft that the run started from.
    pushed: Option<u64>,
}

#[async_trait]
impl Develop for SimWorkspace {
    async fn check_out_on_base(&mut self, revision: &Revision) -> Result<()> {
        self.base_commit = self.fetch_base(revision).await?;
        Ok(())
    }

    async fn has_held(&mut self, held: &Draft) -> Result<bool> {
        let mut world = world();
        let commit = &held.revision.as_ref().context("it has no commit")?.commit;
        if world.observed.work.holders.get(commit) != Some(&world.current) {
            world.fail(format!("P9: {commit} is looked for on a worker that never had it"));
        }
        // At times the worker has come back with a new disk.
        Ok(!world.fails_by_chance(0.15))
    }

    async fn find_unheard(&mut self, git_ref: &str) -> Result<Option<Draft>> {
        reach_remote().await?;
        let remote = &world().remote;
        Ok(remote.refs.get(git_ref).map(|commit| {
            let (commit, base_commit) = (commit.clone(), remote.parents[commit].clone());
            let revision =
                Revision { commit, base_commit, git_ref: git_ref.into(), earlier_repo: None };
            Draft { revision: Some(revision), from: None, finished: true }
        }))
    }

    async fn resume(&mut self, step: &DevStep, draft: &Draft) -> Result<Option<FinishedWork>> {
        let saved = draft.revision.as_ref().context("it has no commit")?;
        reach_remote().await?;
        let is_held = step.held.as_ref() == Some(draft);
        world().saw_resume(self.attempt_id, saved, is_held, draft.finished);
        if draft.finished {
            let revision = self.revision(0, saved.base_commit.clone());
            return Ok(Some(FinishedWork { revision, summary: None }));
        }
        self.base_commit.clone_from(&saved.base_commit);
        Ok(None)
    }

    fn drafts(&mut self, step: &DevStep) -> Result<Box<dyn Drafts>> {
        let is_pushed = !world().observed.work.run(self.attempt_id).began_at_held;
        Ok(Box::new(SimDrafts {
            attempt_id: self.attempt_id,
            git_ref: step.draft_ref.clone(),
            base_commit: self.base_commit.clone(),
            pushed: is_pushed.then_some(0),
        }))
    }

    async fn commit(&mut self, step: &DevStep, reply: &str) -> Result<AgentWork> {
        let mut world = world();
        self.holds_secret = world.fails_by_chance(0.06);
        if self.holds_secret {
            self.secrets_found += 1;
            world.saw_secret_found(self.attempt_id, self.secrets_found, step.secret_corrections);
            return Ok(AgentWork::Secret("[secrets] a key".into()));
        }
        world.observed.work.run(self.attempt_id).has_finished = true;
        let revision = self.revision(0, self.base_commit.clone());
        Ok(AgentWork::Committed(FinishedWork { revision, summary: Some(reply.into()) }))
    }

    async fn hand_off(&mut self, revision: &Revision, _: Option<Duration>) -> Result<()> {
        if self.holds_secret {
            world().fail(format!("P12: #{} pushes a secret", self.attempt_id.sequence));
        }
        ensure!(!world().fails_by_chance(0.05), RemoteError::Refuses);
        self.push_commit(0, revision.base_commit.clone()).await.map(drop)
    }

    async fn hold(&mut self, revision: &Revision) -> Result<String> {
        let mut world = world();
        let worker = world.current.clone();
        world.observed.work.holders.insert(revision.commit.clone(), worker);
        Ok("The worker keeps it.".into())
    }
}

impl SimDrafts {
    /// The files as they are now, unless the remote has them.
    fn read(&self) -> Option<(u64, Revision)> {
        let mut world = world();
        let run = world.observed.work.run(self.attempt_id);
        let (commit, base_commit) = (run.commit(self.attempt_id), self.base_commit.clone());
        let draft =
            Revision { commit, base_commit, git_ref: self.git_ref.clone(), earlier_repo: None };
        (self.pushed != Some(run.edits)).then_some((run.edits, draft))
    }
}

#[async_trait]
impl Drafts for SimDrafts {
    fn interval(&self) -> Duration {
        Duration::from_millis(DRAFT_INTERVAL_MS)
    }

    async fn push(&mut self) -> Result<Option<Revision>> {
        world().observed.work.run(self.attempt_id).unsaved_ms = 0;
        let Some((edits, draft)) = self.read() else { return Ok(None) };
        reach_remote().await?;
        let mut world = world();
        ensure!(!world.fails_by_chance(0.1), RemoteError::Refuses);
        world.push_to_ref(self.attempt_id, draft.git_ref.clone(), draft.commit.clone());
        self.pushed = Some(edits);
        Ok(Some(draft))
    }

    async fn unpushed(&mut self) -> Result<Option<Revision>> {
        Ok(self.read().map(|(_, draft)| draft))
    }
}
