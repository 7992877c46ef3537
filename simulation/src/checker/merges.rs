//! Checks of what reaches the base branch, and of which refs leave the remote.

use gateraft_statemachine::{AttemptId, Phase, TaskEventKind, TaskKey};

use crate::world::World;

impl World {
    /// Checks the commits that the base is about to gain, oldest first.
    pub fn saw_base_move(&mut self, commits: &[String]) {
        self.log(format_args!(
            "moves the base by {:?}",
            Vec::from_iter(commits.iter().map(|it| &it[..10]))
        ));
        let result = match self.has_forge() {
            true => self.check_push_past_forge(commits),
            false => self.check_base_move(commits),
        };
        self.check(result);
    }

    pub fn saw_branch_deleted(&mut self, branch: &str) {
        self.coverage.count("merge: a branch was deleted");
        if !self.observed.landed.keys().any(|key| key.task.branch() == branch) {
            self.fail(format!("{branch} is deleted, and has not landed"));
        }
    }

    pub fn saw_ref_deleted(&mut self, git_ref: &str) {
        self.coverage.count("sweep: a ref was deleted");
        let state = self.history.state();
        let is_needed = state.all_tasks().any(|task| {
            let is_open = !matches!(task.phase, Phase::Done | Phase::Cancelled);
            let on_branch = self.remote.refs.get(&task.key.task.branch());
            let is_elsewhere = |commit: &str| {
                // A forge keeps the head of a pull request, and a person may throw a commit away.
                let on_forge = task.pull_request().is_some_and(|it| it.head.as_str() == commit)
                    || self.is_replaced_by_person(commit);
                task.merged_as.is_some()
                    || !is_open && (on_forge || on_branch.is_some_and(|tip| tip == commit))
            };
            let work = task.revision.iter().filter(|work| !is_elsewhere(work.commit.as_str()));
            let mut attempt_ids =
                work.chain(&task.landing).map(|each| each.attempt_id).chain(task.running());
            attempt_ids.any(|attempt_id| attempt_id.git_ref(&task.key) == git_ref)
        });
        let lines = state.merge_lines().flat_map(|(_, line)| line);
        let is_in_chain = lines.flat_map(|line| &line.links).any(|link| link.git_ref() == git_ref);
        if is_needed || is_in_chain || self.needs_draft_at(git_ref) {
            self.fail(format!("{git_ref} is deleted, and its task needs it"));
        }
    }

    /// Checks the commit that the log names for a task that merges alone.
    pub(super) fn check_landing(&mut self, key: &TaskKey, commit: &str) -> Result<(), String> {
        let gated =
            &self.remote.trees.get(commit).ok_or("a landing commit was never made")?.clone();
        self.check_passed(gated)?;
        self.check_concerns_accepted(key, gated)?;
        require!(
            self.remote.parents[gated] == self.remote.parents[commit],
            "P6: {key} lands on a base that it was not gated on"
        );
        self.check_landed_below(key, &[])?;
        self.history.landings.insert(commit.into(), vec![key.clone()]);
        Ok(())
    }

    /// Checks the candidate that an attempt is to push, and returns its tasks. What it holds is read from
    /// the remote, and what has passed from the runs.
    pub(super) fn check_candidate(
        &mut self,
        attempt_id: AttemptId,
        (base, commit): (&str, &str),
    ) -> Result<Vec<TaskKey>, String> {
        let commits = self.remote.commits_on(base, commit);
        let batch = self.history.batch_of(&self.history.attempts[&attempt_id].task.project);
        let (mut tasks, mut ungated) = (Vec::new(), 0);
        for commit in &commits {
            let key = self
                .remote
                .tasks
                .get(commit)
                .ok_or("P8: a candidate has a commit of no task")?
                .clone();
            require!(
                self.history.course(&key)?.is_in_line(),
                "P8: {key} is to land, and nobody asked for that"
            );
            let approved =
                self.history.task(&key)?.commit().map(ToString::to_string).unwrap_or_default();
            require!(
                self.remote.change_of(&approved) == self.remote.change_of(commit),
                "P8: {key} is to land with another change than the approved one"
            );
            self.check_passed(&approved)?;
            self.check_concerns_accepted(&key, &approved)?;
            self.check_landed_below(&key, &tasks)?;
            let is_reviewed =
                self.params.reviewed.is_none_or(|it| self.has_run_and_passed(it, commit));
            require!(is_reviewed, "P8: {key} is to land with a patch that no reviewer has passed");
            ungated = if self.has_passed_tools(commit) { 0 } else { ungated + 1 };
            require!(ungated < batch, "P8: {batch} commits in a row are to land ungated");
            tasks.push(key);
        }
        require!(ungated == 0, "P8: {commit} is to land, and has not passed every gate");
        if tasks.len() > 1 {
            self.coverage.count("candidate: several changes were to land at once");
        }
        self.history.landings.insert(commit.into(), tasks.clone());
        Ok(tasks)
    }

    /// Requires that each task that this one comes after is done, or lands just before it.
    fn check_landed_below(&self, key: &TaskKey, before: &[TaskKey]) -> Result<(), String> {
        let mut open = self.history.unlanded_dependencies(key);
        require!(open.all(|it| before.contains(it)), "P8: {key} is to land before a task below it");
        Ok(())
    }

    fn check_base_move(&mut self, commits: &[String]) -> Result<(), String> {
        let named = commits.last().and_then(|last| self.history.landings.get(last));
        let tasks = named.ok_or("P8: the base gets a commit that the log does not name")?.clone();
        // A push that has stalled may come after a later one has named the same commit.
        let tasks = commits.iter().map(|it| self.remote.tasks.get(it).unwrap_or(&tasks[0]).clone());
        for (key, commit) in Vec::from_iter(tasks.zip(commits)) {
            require!(
                self.observed.landed.insert(key.clone(), commit.clone()).is_none(),
                "{key} lands twice"
            );
        }
        Ok(())
    }

    /// Requires that the log and the base agree on what has landed. Only format 1 may leave it to a person
    /// to find that out.
    pub fn check_landings(&self) -> Result<(), String> {
        require!(self.remote.stalled.is_none(), "a push is still on its way");
        for task in self.history.tasks() {
            let (key, landed) = (&task.key, self.observed.landed.get(&task.key));
            let recorded = task.merged_as.as_ref().map(ToString::to_string);
            require!(
                recorded.is_none() || recorded.as_ref() == landed,
                "{key} is merged, and the base lacks it"
            );
            let is_excused =
                self.history.has_expired(key) || self.history.in_doubt_at_barrier.contains(key);
            require!(
                landed.is_none() || task.phase == Phase::Done || is_excused,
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
        // Only the leader that saw a project go knows where its refs are.
        for task in
            self.history.tasks().filter(|it| !self.history.removed.contains(&it.key.project))
        {
            let landed_late = task.events.iter().any(|it| it.kind == TaskEventKind::LandedLate);
            let kept = match task.phase {
                _ if task.merged_as.is_some() && !landed_late => 0,
                Phase::Done | Phase::Cancelled => 1,
                _ => usize::MAX,
            };
            let kept = task.accepted.iter().rev().take(kept).chain(&task.landing);
            let kept = kept
                .chain(task.draft().into_iter().chain(task.pushed_draft()).flat_map(|it| &it.from));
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
