//! Taking approved work to a pull request, and following what people do there.

use gateraft_guards::guard;

use crate::{
    Action, AttemptId, BlockOrigin, CommitId, Decision, Ending, Feature, GateName,
    ObservedPullRequest, OtherNews, Outcome, Phase, PullRequest, PullRequestChange,
    PullRequestState, Reason, Rejection, Reply, State, StepKind, Task, TaskEventKind, TaskKey,
    TrackedPullRequest,
};

impl State {
    /// Whether the task's approved work goes to the base by way of a pull request.
    pub fn goes_by_pull_request(&self, task: &Task) -> bool {
        self.config_of(task).forge.is_some() && !task.changes_nothing()
    }

    pub(crate) fn enqueue_publish(&mut self, task: &mut Task) {
        // Watch from now on, so that a pull request that this step opens is closed if the task ends
        // meanwhile.
        tracked(task).is_watched |= task.spec.pull_request.is_none();
        self.enqueue(task, Action::Publish, None);
        // The forge may be down for hours, and the agent has other tasks.
        self.release_agent(task);
    }

    /// Acts on the pull request as a `publish` or a `merge` step found it.
    pub(crate) fn record_pull_request(
        &mut self,
        key: &TaskKey,
        attempt_id: AttemptId,
        observed: &ObservedPullRequest,
    ) -> Outcome {
        let fits = |step: &StepKind| matches!(step, StepKind::Publish | StepKind::Merge);
        let (mut task, ending) = self.reported_attempt(key, attempt_id, fits)?;
        match ending {
            None => {}
            Some(Ending::PullRequest(first)) => return Ok(Reply::Answer(first)),
            Some(_) => return Err(Rejection::StaleAttempt { task: key.clone(), attempt_id }),
        }
        let seen = &observed.pull_request;
        let is_as_gated = seen.state == PullRequestState::Open && task.commit() == Some(&seen.head);
        let submitted = task.spec.pull_request.map(|submitted| submitted.number);
        let number = task.pull_request().map(|known| known.number).or(submitted);
        let is_merging = task.step().is_some_and(|step| step.kind == StepKind::Merge);
        let OtherNews { failed_checks, queue, .. } = &observed.other;
        let has_no_news = is_as_gated && failed_checks.is_none() && queue.is_none();
        if number.is_some_and(|number| number != seen.number)
            || is_merging && (has_no_news || task.pull_request().is_none())
            || self.lands_candidate(&task)
        {
            let step = if is_merging { StepKind::Merge } else { StepKind::Publish };
            return Err(Rejection::WrongStep { attempt_id, step });
        }
        match seen.state {
            PullRequestState::Merged(_) | PullRequestState::Closed => {
                self.end_with_pull_request(&mut task, observed)
            }
            PullRequestState::Open if task.is_unread_pull_request() => {
                self.adopt_submitted(&mut task, observed)
            }
            PullRequestState::Open if is_as_gated && is_merging => match failed_checks {
                Some(failed) => self.take_failed_checks(&mut task, failed),
                None => self.wait_in_forge_queue(&mut task),
            },
            PullRequestState::Open if is_as_gated => self.note_published(&mut task, observed),
            PullRequestState::Open => self.restart_gates_after_push(&mut task, seen),
        }
        let answer = self.store_result(task, attempt_id, Ending::PullRequest);
        self.start_dependents(key);
        answer
    }

    /// Acts on what a poll has found.
    pub(crate) fn note_pull_request(
        &mut self,
        key: &TaskKey,
        as_of: u64,
        observed: Option<&ObservedPullRequest>,
    ) -> Outcome {
        let mut task = self.edit(key)?;
        let observed_change = self
            .observed_change(&task, as_of, observed)
            .ok_or(Rejection::outdated("the poll has no news"))?;
        match (observed_change, observed) {
            (PullRequestChange::Pushed, Some(seen)) => {
                self.restart_gates_after_push(&mut task, &seen.pull_request)
            }
            (PullRequestChange::Reviewed, Some(seen)) => self.take_reviews(&mut task, seen),
            (PullRequestChange::Found, Some(seen)) => {
                self.note_head(&mut task, &seen.pull_request);
                // The branch may yet be moved to work that the task has already.
                tracked(&mut task).head_since = 0;
            }
            (PullRequestChange::ChecksFailed, Some(seen))
                if let Some(failed) = &seen.other.failed_checks =>
            {
                self.take_failed_checks(&mut task, failed)
            }
            (PullRequestChange::Queue, Some(seen)) if let Some(place) = &seen.other.queue => {
                self.follow_forge_queue(&mut task, place)
            }
            (_, Some(seen)) if seen.pull_request.state != PullRequestState::Open => {
                self.end_with_pull_request(&mut task, seen);
            }
            _ => tracked(&mut task).is_watched = false,
        }
        self.store(task);
        self.start_dependents(key);
        Ok(Reply::Done)
    }

    /// Starts to gate a pull request that a person has submitted. It blocks the task if another
    /// task has that pull request, or if it is from a fork and forks were not allowed.
    fn adopt_submitted(&mut self, task: &mut Task, observed: &ObservedPullRequest) {
        let PullRequest { number, branch, .. } = &observed.pull_request;
        let has_it = |(other, theirs): &(&TaskKey, &Option<u64>)| {
            **theirs == Some(*number) && !self.tasks[*other].task().is_final()
        };
        let owner = self.watched(&task.key.project).find(has_it).map(|(key, _)| key.task.clone());
        let allows_fork = task.spec.pull_request.is_some_and(|submitted| submitted.allows_fork);
        let block_reason = match owner {
            Some(by) => Some(Reason::PullRequestTaken { number: *number, by }),
            None if branch.is_none() && !allows_fork => {
                Some(Reason::PullRequestFromFork { number: *number })
            }
            None => None,
        };
        if let Some(reason) = block_reason {
            return self.block(task, BlockOrigin::Operator, reason);
        }
        // Reviews from before the task count as answered, since their changes may have been made
        // long ago.
        tracked(task).reviews.clone_from(&observed.reviews);
        tracked(task).answered = observed.reviews.len();
        self.take_head_as_work(task, &observed.pull_request);
        // A branch may be older than the tasks that it comes after.
        task.wants_rebase = !task.spec.after.is_empty();
        if task.is_from_fork() && task.forge_notes().is_some_and(|notes| notes.is_reopened) {
            let commit = observed.pull_request.head.clone();
            return self.block(task, BlockOrigin::Operator, Reason::ForkPushed { commit });
        }
        self.resume(task);
    }

    /// Notes that the pull request is at the approved commit, and acts on any new reviews or failed checks.
    fn note_published(&mut self, task: &mut Task, observed: &ObservedPullRequest) {
        self.note_head(task, &observed.pull_request);
        tracked(task).answered = task.known_reviews().len();
        if task.has_new_reviews(observed) {
            self.take_reviews(task, observed);
        } else if task.is_retargeting() {
            self.move_for_refresh(task);
        } else if let Some(failed) = &observed.other.failed_checks {
            self.take_failed_checks(task, failed);
        } else {
            self.await_person(task);
        }
    }

    fn take_reviews(&mut self, task: &mut Task, observed: &ObservedPullRequest) {
        tracked(task).reviews.extend(&observed.reviews);
        self.return_with_comment(task, observed.review_text.clone());
    }

    /// Restarts the gates on a commit that a person pushed. The counts of corrections stay.
    ///
    /// The push answers a request for changes only if no agent could. Otherwise the request stands,
    /// and what the agent has written for it is merged with the push first.
    fn restart_gates_after_push(&mut self, task: &mut Task, seen: &PullRequest) {
        if matches!(task.phase, Phase::ChangesRequested(_)) {
            tracked(task).answered = task.known_reviews().len();
            task.close_request();
        }
        let request = task.extras.as_ref().and_then(|extras| extras.request.clone());
        if request.is_none() {
            // Nothing else keeps the unanswered reviews, so they count as new again.
            let tracked = tracked(task);
            tracked.reviews.truncate(tracked.answered);
        }
        if self.has(Feature::Drafts) {
            task.carry_work_over_push();
        }
        self.take_head_as_work(task, seen);
        task.pending_correction = request;
        self.distrust_free_failures(task);
        let commit = seen.head.clone();
        task.record(self.now, TaskEventKind::Pushed { commit: commit.clone() });
        if task.is_from_fork() && self.has(Feature::Forges) && guard!("fork-push-needs-consent") {
            return self.block(task, BlockOrigin::Operator, Reason::ForkPushed { commit });
        }
        self.resume(task);
    }

    /// Makes the pull request's head the task's work, and takes the task out of the merge line. A
    /// merge that is under way names the old commit, so the forge will refuse it.
    fn take_head_as_work(&mut self, task: &mut Task, seen: &PullRequest) {
        self.note_head(task, seen);
        (task.revision, task.pending_correction, task.wants_rebase) = (None, None, false);
        self.abandon_landing(task);
        (task.approved, task.merge) = (None, None);
        task.end_refresh();
        task.source_branch.clone_from(&seen.branch);
        tracked(task).kept = Some(task.accepted.len());
    }

    fn note_head(&self, task: &mut Task, seen: &PullRequest) {
        if task.pull_request().is_none() {
            task.record(self.now, TaskEventKind::PullRequest { url: seen.url.clone() });
        }
        tracked(task).head_since = task.accepted.len();
        task.extras.iter_mut().for_each(|extras| extras.forge.offered.clear());
        (tracked(task).found, tracked(task).is_watched) = (Some(seen.clone()), true);
    }

    /// Whether every gate has approved the commit. The gates run in order, so the last one's
    /// approval stands for all.
    fn has_passed(&self, task: &Task, commit: &CommitId) -> bool {
        let mut of_gates = task.verdicts.iter().filter(|verdict| verdict.gate != GateName::forge());
        let newest = of_gates.rfind(|verdict| verdict.commit == *commit);
        newest.is_some_and(|verdict| {
            verdict.decision == Decision::Approved
                && self.config_of(task).gate_after(&verdict.gate).is_none()
        })
    }

    /// Ends the task because its pull request was merged or closed. A merge makes even a cancelled
    /// task done, since the base holds the change.
    fn end_with_pull_request(&mut self, task: &mut Task, observed: &ObservedPullRequest) {
        let seen = &observed.pull_request;
        let has_passed = self.has_passed(task, &seen.head) || task.offered().contains(&seen.head);
        // A finished task keeps the head that it knew, since that decided which of its refs were
        // released.
        let known = task.pull_request().map(|found| &found.head).or(task.commit());
        let head = known.filter(|_| task.is_final()).unwrap_or(&seen.head).clone();
        self.note_head(task, &PullRequest { head, ..seen.clone() });
        if seen.state == PullRequestState::Closed {
            self.abandon_landing(task);
        }
        (tracked(task).is_watched, task.landing) = (false, None);
        let number = seen.number;
        match &seen.state {
            PullRequestState::Merged(commit) if task.phase != Phase::Done => {
                let ungated = match has_passed {
                    true => commit.clone().filter(|_| observed.other.is_ungated),
                    false => Some(seen.head.clone()),
                };
                if let Some(commit) = ungated {
                    task.record(self.now, TaskEventKind::MergedUngated { commit });
                }
                task.record(self.now, TaskEventKind::Merged { commit: commit.clone() });
                self.set_inactive_phase(task, Phase::Done);
            }
            PullRequestState::Closed => {
                task.record(self.now, TaskEventKind::PullRequestClosed { number });
                if !task.is_final() {
                    self.set_cancelled(task);
                }
            }
            _ => {}
        }
    }
}

/// What the task knows of its pull request, to change. It is created if it is missing.
pub(crate) fn tracked(task: &mut Task) -> &mut TrackedPullRequest {
    task.tracked.get_or_insert_default()
}
