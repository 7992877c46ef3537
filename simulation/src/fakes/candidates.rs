//! Fake git for candidates and stacks. A change that is moved may conflict, or come out as another patch.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use gateraft_proto::v1::{ApprovedChange, BuildStep, BuiltCommit, Revision};
use gateraft_statemachine::TaskKey;
use gateraft_worker::{BaseCommit, Candidates, Merge};

use super::workspace::{SimWorkspace, reach_remote};
use crate::world::world;

/// Where the numbers of the commits start that an attempt makes for others than its own task.
const FIRST_NUMBER: usize = 100;

fn parts(change: &ApprovedChange) -> Result<(TaskKey, &Revision)> {
    let (task, revision) =
        change.task.as_ref().zip(change.revision.as_ref()).context("it is empty")?;
    Ok((TaskKey { project: task.project.parse()?, task: task.id.parse()? }, revision))
}

impl SimWorkspace {
    /// The change as a commit on `parent`, or `None` if it conflicts there.
    fn place(
        &self,
        number: usize,
        approved: &Revision,
        parent: &str,
        alters: bool,
    ) -> Option<String> {
        if approved.base_commit == parent {
            return Some(approved.commit.clone());
        }
        let (moved, mut world) = (self.revision(FIRST_NUMBER + number, parent.into()), world());
        world.remote.note_move(&approved.commit, &moved, alters);
        (!world.fails_by_chance(0.07)).then_some(moved.commit)
    }
}

#[async_trait]
impl Candidates for SimWorkspace {
    /// Unlike git, it never notices that the base has a change, so a second landing would show.
    async fn build(&mut self, step: &BuildStep, parent: &str) -> Result<Vec<BuiltCommit>> {
        let (mut built, mut last) = (Vec::new(), parent.to_owned());
        for (number, change) in step.changes.iter().enumerate() {
            let (task, approved) = parts(change)?;
            self.fetch(approved).await?;
            let alters = world().fails_by_chance(0.15);
            let Some(commit) = self.place(number, approved, &last, alters) else { break };
            world().remote.tasks.insert(commit.clone(), task);
            let has_approved_tree = self.have_same_files(&commit, &approved.commit).await?;
            let has_approved_patch = has_approved_tree || step.compares_patches && !alters;
            last.clone_from(&commit);
            built.push(BuiltCommit { commit, has_approved_tree, has_approved_patch });
        }
        if !built.is_empty() {
            reach_remote().await?;
            world().push_to_ref(self.attempt_id, self.assignment.attempt_ref.clone(), last);
        }
        Ok(built)
    }

    async fn stack_on(&mut self, below: &[ApprovedChange], keeps: bool) -> Result<Option<String>> {
        reach_remote().await?;
        let revisions = Vec::from_iter(below.iter().filter_map(|it| it.revision.as_ref()));
        let is_chain = revisions.windows(2).all(|pair| pair[1].base_commit == pair[0].commit);
        let lowest = revisions.first().filter(|_| keeps && is_chain);
        let mut last = lowest.map_or_else(|| world().remote.tip(), |it| it.base_commit.clone());
        for (number, change) in below.iter().enumerate() {
            let (task, approved) = parts(change)?;
            // A task that has ended since the assignment lets go of its ref.
            ensure!(world().remote.refs.contains_key(&approved.git_ref), "no such ref");
            if lowest.is_some() || !world().observed.landed.contains_key(&task) {
                let placed = self.place(number, approved, &last, false);
                let Some(commit) = placed else { return Ok(Some("they conflict".into())) };
                last = commit;
            }
        }
        world().coverage.count("stack: a step started on approved work");
        self.stack_top = Some(last);
        Ok(None)
    }

    async fn delete_branches(&mut self, branches: &BTreeMap<String, String>) -> Result<()> {
        reach_remote().await?;
        let mut world = world();
        for (branch, commit) in branches {
            if world.remote.refs.get(branch) == Some(commit) {
                world.saw_branch_deleted(branch);
                world.remote.refs.remove(branch);
            }
        }
        Ok(())
    }

    async fn gained_since(&mut self, approved: &Revision, base: &str) -> Result<Vec<BaseCommit>> {
        self.fetch(approved).await?;
        let remote = &world().remote;
        let older = remote.base.iter().rev().skip_while(|it| *it != base);
        let gained = older.take_while(|it| remote.history(&approved.commit).all(|own| own != *it));
        let commit =
            |id: &String| BaseCommit { id: id.clone(), subject: "A task".into(), task: None };
        Ok(Vec::from_iter(gained).into_iter().rev().map(commit).collect())
    }

    async fn merge_for_trial(
        &mut self,
        approved: &Revision,
        base: &str,
    ) -> Result<Option<Revision>> {
        let number =
            world().remote.base.iter().position(|it| it == base).context("no such commit")?;
        let commit = self.place(number, approved, base, false);
        Ok(commit.map(|commit| Revision { commit, ..self.revision(0, base.into()) }))
    }
}
