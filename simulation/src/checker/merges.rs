//! Checks of what reaches the base branch, and of which refs leave the remote.

use gateraft_statemachine::{AttemptId, Phase};

use crate::world::World;

impl World {
    /// Checks a commit that is about to become the base's tip.
    pub fn saw_base_move(&mut self, attempt_id: AttemptId, commit: &str) {
        self.log(format_args!("moves the base to {}", &commit[..10]));
        let result = self.check_base_move(attempt_id, commit);
        self.check(result);
    }

    pub fn saw_ref_deleted(&mut self, git_ref: &str) {
        self.coverage.count("sweep: a ref was deleted");
        let state = self.history.state();
        let is_needed = state.all_tasks().any(|task| {
            let is_open = !matches!(task.phase, Phase::Done | Phase::Cancelled);
            let on_branch = self.remote.refs.get(&task.key.task.branch());
            let is_elsewhere =
                |commit: &str| !is_open && on_branch.is_some_and(|tip| tip == commit);
            let work = task.revision.iter().filter(|work| !is_elsewhere(work.commit.as_str()));
            let mut attempt_ids =
                work.chain(&task.landing).map(|each| each.attempt_id).chain(task.running());
            attempt_ids.any(|attempt_id| attempt_id.git_ref(&task.key) == git_ref)
        });
        if is_needed || self.needs_draft_at(git_ref) {
            self.fail(format!("{git_ref} is deleted, and its task needs it"));
        }
    }

    fn check_base_move(&mut self, attempt_id: AttemptId, commit: &str) -> Result<(), String> {
        let key = self.history.attempts.get(&attempt_id).ok_or("no such attempt")?.task.clone();
        require!(
            self.history.landings.get(commit) == Some(&key),
            "P8: {key} puts a commit on the base that the log does not name"
        );
        let gated = &self.remote.trees[commit].clone();
        self.check_passed(gated)?;
        self.check_concerns_accepted(&key, gated)?;
        require!(
            self.remote.parents[gated] == self.remote.tip(),
            "P6: {key} lands on a base that it was not gated on"
        );
        require!(
            self.observed.landed.insert(key.clone(), commit.into()).is_none(),
            "{key} lands twice"
        );
        let task = self.history.task(&key)?;
        let is_awaited =
            task.landing.as_ref().is_some_and(|landing| landing.commit.as_str() == commit);
        require!(
            is_awaited || task.phase == Phase::Done,
            "P8: {key} lands, and is {}",
            task.status()
        );
        Ok(())
    }

    /// Requires that the log and the base agree on what has landed.
    pub(super) fn check_landings(&self) -> Result<(), String> {
        for task in self.history.tasks() {
            let (key, landed) = (&task.key, self.observed.landed.get(&task.key));
            let recorded = task.merged_as.as_ref().map(ToString::to_string);
            require!(
                recorded.is_none() || recorded.as_ref() == landed,
                "{key} is merged, and the base lacks it"
            );
            let may_have_landed = task.phase == Phase::Done || task.landing.is_some();
            require!(
                landed.is_none() || may_have_landed,
                "P8: {key} has landed, and is {}",
                task.status()
            );
        }
        Ok(())
    }

    /// Requires that only the newest draft and accepted work keep a ref: all of an open task's, and
    /// the last of a task that never landed. A ref that was pushed late, by a worker that then died,
    /// stays until the next sweep.
    pub(super) fn check_swept(&self) -> Result<(), String> {
        for task in self.history.tasks() {
            let kept = match task.phase {
                _ if task.merged_as.is_some() => 0,
                Phase::Done | Phase::Cancelled => 1,
                _ => usize::MAX,
            };
            let kept = task.accepted.iter().rev().take(kept).chain(&task.landing);
            let kept = kept.map(|revision| &revision.attempt_id).chain(task.unheard_attempts());
            let kept = kept.filter(|_| !self.history.has_expired(&task.key));
            let kept: Vec<String> = kept.map(|attempt_id| attempt_id.git_ref(&task.key)).collect();
            let ids = task.attempts.iter().map(|attempt| attempt.attempt_id);
            // A restored cluster leaves the refs of the old one alone.
            let ids = ids.filter(|id| Some(id.cluster) == self.history.state().incarnation());
            let refs = ids.flat_map(|id| [id.git_ref(&task.key), id.draft_ref(&task.key)]);
            // A draft that the log never heard of releases nothing, so it waits for the next sweep.
            let is_unheard = |git_ref: &String| {
                git_ref.ends_with("-draft") && !self.history.draft_refs.contains(git_ref)
            };
            let is_kept =
                |it: &String| kept.contains(it) || is_unheard(it) || self.needs_draft_at(it);
            for git_ref in
                refs.filter(|git_ref| self.remote.refs.contains_key(git_ref) && !is_kept(git_ref))
            {
                require!(self.remote.late_refs.contains(&git_ref), "{git_ref} is never deleted");
            }
        }
        Ok(())
    }
}
