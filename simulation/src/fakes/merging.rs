//! Fake git for moving branches, and for landing a change on the base.

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use gateraft_proto::v1::{Revision, assignment};
use gateraft_worker::{Branches, Merge, PushResult, RebaseResult, Shape};

use super::remote::{PushFate, StalledPush};
use super::workspace::{SimWorkspace, reach_remote, wait};
use crate::faults::forge_points::ForgePoint;
use crate::world::world;

impl SimWorkspace {
    /// Pushes a commit that exists to the attempt's ref.
    async fn push_as_it_is(&self, commit: String) -> Result<Revision> {
        reach_remote().await?;
        let mut world = world();
        world.push_to_ref(self.attempt_id, self.assignment.attempt_ref.clone(), commit.clone());
        let base_commit = world.remote.parents[&commit].clone();
        Ok(Revision { commit, ..self.revision(0, base_commit) })
    }

    fn is_merge(&self) -> bool {
        matches!(self.assignment.step, Some(assignment::Step::Merge(_)))
    }
}

#[async_trait]
impl Branches for SimWorkspace {
    async fn pin(&mut self, branch: &str, _: &[String]) -> Result<Revision> {
        let of_pull_request = world().remote.refs.get(branch).cloned();
        if let Some(commit) = of_pull_request {
            return self.push_as_it_is(commit).await;
        }
        let tip = world().remote.tip();
        let pinned = self.push_commit(0, tip).await?;
        // People submit one of a few changes, so that tasks meet each other's results.
        let mut world = world();
        let patch =
            world.scenario.is_none().then(|| format!("a person's {}", world.between(0..=2)));
        world.remote.patches.extend(patch.map(|patch| (pinned.commit.clone(), patch)));
        Ok(pinned)
    }

    async fn branch_tip(&mut self, branch: &str) -> Result<Option<String>> {
        reach_remote().await?;
        // A landing moves a branch from the head that the forge showed before the confirmation.
        if !self.is_merge() {
            world().observed.confirmed.remove(&self.attempt_id);
        }
        Ok(world().remote.refs.get(branch).cloned())
    }

    async fn move_branch(&mut self, branch: &str, from: Option<&str>, to: &Revision) -> Result<()> {
        let to = &*to.commit;
        world().saw_push(self.attempt_id);
        reach_remote().await?;
        let mut world = world();
        ensure!(world.remote.refs.get(branch).map(String::as_str) == from, "the branch has moved");
        world.remote.refs.insert(branch.into(), to.into());
        world.saw_branch_move(self.attempt_id, branch, to);
        from.iter().for_each(|from| world.saw_commit_replaced(branch, from));
        if self.is_merge() {
            world.reach_forge_point(ForgePoint::BranchMoved);
        }
        // The push can take effect and its answer be lost.
        ensure!(!world.fails_by_chance(0.03), "the remote hung up");
        Ok(())
    }

    async fn wait_for_repo(&mut self) -> bool {
        wait(100..=500).await;
        world().chance(0.5)
    }
}

#[async_trait]
impl Merge for SimWorkspace {
    async fn fetch_base(&mut self, revision: &Revision) -> Result<String> {
        self.make_mistake_by_chance().await?;
        self.fetch(revision).await?;
        world().observed.confirmed.remove(&self.attempt_id);
        Ok(self.tip())
    }

    async fn holds(&mut self, tip: &str, commit: &str) -> Result<bool> {
        Ok(world().remote.base.iter().rev().skip_while(|it| *it != tip).any(|it| it == commit))
    }

    /// Unlike git, it never notices that the base has the change, so a second landing would show.
    async fn rebase(&mut self, revision: &Revision, tip: &str, _: &str) -> Result<RebaseResult> {
        if revision.base_commit != tip && world().fails_by_chance(0.2) {
            return Ok(RebaseResult::Conflict("it fails".into()));
        }
        // A forge runs its checks only for a new commit, so there it matters that git keeps this one.
        if revision.base_commit == tip && world().has_forge() {
            return self.push_as_it_is(revision.commit.clone()).await.map(RebaseResult::Clean);
        }
        let rebased = self.push_commit(0, tip.into()).await?;
        world().remote.note_move(&revision.commit, &rebased, false);
        Ok(RebaseResult::Clean(rebased))
    }

    async fn make_landing(
        &mut self,
        revision: &Revision,
        tip: &str,
        _: &str,
    ) -> Result<Option<Revision>> {
        if revision.base_commit != tip {
            return Ok(None);
        }
        let landing = self.push_commit(1, tip.into()).await?;
        let remote = &mut world().remote;
        remote.trees.insert(landing.commit.clone(), revision.commit.clone());
        remote.note_move(&revision.commit, &landing, false);
        Ok(Some(landing))
    }

    async fn push_landing(&mut self, landing: &Revision) -> Result<PushResult> {
        world().saw_push(self.attempt_id);
        wait(20..=400).await;
        {
            let mut world = world();
            ensure!(!world.fails_by_chance(0.1), "the remote hung up");
            world.end_stalled_push();
            // A remote that refuses a commit refuses it from every attempt.
            let is_refused = world.scenario.is_none() && landing.commit[..10].ends_with('3')
                || world.params.forge.is_some_and(|forge| forge.kind.is_protected());
            // Format 1 watches no such push.
            let may_stall = self.assignment.keeps_work && !world.faults_have_ended;
            let refused = Ok(PushResult::Refused("the branch is protected".into()));
            let stalls_until = match world.remote.next_push.take() {
                _ if is_refused || world.remote.stalled.is_some() => return refused,
                Some(PushFate::Refused) => return refused,
                Some(PushFate::Stalled) => Some(u64::MAX),
                None => (may_stall && world.fails_by_chance(0.12))
                    .then(|| world.now + world.between(1_000..=12_000)),
            };
            if let Some(until) = stalls_until {
                world.remote.stalled = Some(StalledPush { until, landing: landing.clone() });
                bail!("the push has timed out");
            }
            ensure!(world.remote.tip() == landing.base_commit, "the base has moved");
            world.move_base(landing);
        }
        wait(20..=200).await;
        ensure!(!world().fails_by_chance(0.1), "the remote hung up");
        Ok(PushResult::Accepted)
    }

    async fn shape(&mut self, _: &Revision) -> Result<Shape> {
        Ok(Shape::OneCommit)
    }

    async fn make_merge(&mut self, _: &Revision, _: &str) -> Result<Revision> {
        bail!("the simulated base has a straight history")
    }

    async fn remake(&mut self, revision: &Revision, _: &str) -> Result<Revision> {
        let remade = self.push_commit(2, revision.base_commit.clone()).await?;
        world().remote.note_move(&revision.commit, &remade, false);
        Ok(remade)
    }

    async fn have_same_files(&mut self, one: &str, other: &str) -> Result<bool> {
        let remote = &world().remote;
        Ok(remote.tree_of(one) == remote.tree_of(other))
    }
}
