//! Taking approved work to a pull request, and following what people do there.

use crate::{
    Action, CommitId, Decision, Ending, EventKind, News, Origin, Outcome, Phase, Pull, PullRequest,
    PullState, Rejection, Reply, Sighting, State, StepKind, Task, TaskKey, Token,
};

impl State {
    /// Whether the task's approved work goes to the base by way of a pull request.
    pub fn goes_by_pull_request(&self, task: &Task) -> bool {
        self.pipeline_of(task).github.is_some() && !task.changes_nothing()
    }

    pub(super) fn enqueue_publish(&mut self, task: &mut Task) {
        // A pull request that gateraft may open must be closed if the task ends meanwhile.
        pull(task).is_watched |= task.spec.pull_request.is_none();
        self.enqueue(task, Action::Publish, None);
        // GitHub may be down for hours, and the agent has other tasks.
        self.release_agent(task);
    }

    pub(super) fn record_pull_request(
        &mut self,
        key: &TaskKey,
        token: Token,
        sighting: &Sighting,
    ) -> Outcome {
        let fits = |step: &StepKind| matches!(step, StepKind::Publish | StepKind::Merge);
        let (mut task, ending) = self.reporting(key, token, fits)?;
        match ending {
            None => {}
            Some(Ending::PullRequest(first)) => return Ok(Reply::Answer(first)),
            Some(_) => return Err(Rejection::StaleToken { task: key.clone(), token }),
        }
        let seen = &sighting.pull_request;
        let is_as_gated = seen.state == PullState::Open && task.commit() == Some(&seen.head);
        let submitted = task.spec.pull_request.map(|submitted| submitted.number);
        let number = task.pull_request().map(|known| known.number).or(submitted);
        let is_merging = task.step().is_some_and(|step| step.kind == StepKind::Merge);
        if number.is_some_and(|number| number != seen.number)
            || is_merging && (is_as_gated || task.pull_request().is_none())
        {
            let step = if is_merging { StepKind::Merge } else { StepKind::Publish };
            return Err(Rejection::WrongStep { token, step });
        }
        match seen.state {
            PullState::Merged(_) | PullState::Closed => self.end_as(&mut task, seen),
            PullState::Open if task.awaits_first_look() => self.adopt(&mut task, sighting),
            PullState::Open if is_as_gated => self.present(&mut task, sighting),
            PullState::Open => self.gate_push(&mut task, seen),
        }
        let answer = self.answer(task, token, Ending::PullRequest);
        self.start_dependents(key);
        answer
    }

    pub(super) fn note_sighting(
        &mut self,
        key: &TaskKey,
        as_of: u64,
        sighting: Option<&Sighting>,
    ) -> Outcome {
        let mut task = self.edit(key)?;
        let news = task.news(as_of, sighting).ok_or(Rejection::outdated("the poll has no news"))?;
        match (news, sighting) {
            (News::Pushed, Some(seen)) => self.gate_push(&mut task, &seen.pull_request),
            (News::Reviewed, Some(seen)) => self.take_reviews(&mut task, seen),
            (_, Some(seen)) if seen.pull_request.state != PullState::Open => {
                self.end_as(&mut task, &seen.pull_request);
            }
            _ => pull(&mut task).is_watched = false,
        }
        self.store(task);
        self.start_dependents(key);
        Ok(Reply::Done)
    }

    /// The first look at a pull request that a person has submitted.
    fn adopt(&mut self, task: &mut Task, sighting: &Sighting) {
        let PullRequest { number, branch, .. } = &sighting.pull_request;
        let is_rival = |(other, theirs): &(&TaskKey, &Option<u64>)| {
            **theirs == Some(*number) && !self.tasks[*other].task().is_final()
        };
        let rival = self.watched(&task.key.project).find(is_rival).map(|(key, _)| key.task.clone());
        let allows_fork = task.spec.pull_request.is_some_and(|submitted| submitted.allows_fork);
        let objection = match rival {
            Some(other) => Some(format!("belongs to task {other}")),
            None if branch.is_none() && !allows_fork => Some(
                "is from a fork, and its code would run on a worker; if you trust its author, \
                 cancel this task and submit it with --allow-fork"
                    .into(),
            ),
            None => None,
        };
        if let Some(objection) = objection {
            return self.block(
                task,
                Origin::Operator,
                format!("pull request #{number} {objection}"),
            );
        }
        // What was asked before the task existed may long since have been done.
        pull(task).reviews.clone_from(&sighting.reviews);
        pull(task).answered = sighting.reviews.len();
        self.follow(task, &sighting.pull_request);
        // A branch may be older than the tasks that it comes after.
        task.wants_rebase = !task.spec.after.is_empty();
        self.resume(task);
    }

    /// The pull request shows the approved commit.
    fn present(&mut self, task: &mut Task, sighting: &Sighting) {
        self.note_head(task, &sighting.pull_request);
        pull(task).answered = task.known_reviews().len();
        if task.has_new_reviews(sighting) {
            self.take_reviews(task, sighting);
        } else {
            self.await_person(task);
        }
    }

    fn take_reviews(&mut self, task: &mut Task, sighting: &Sighting) {
        pull(task).reviews.extend(&sighting.reviews);
        self.return_with_comment(task, sighting.request.clone());
    }

    /// Like `task update`, it grants no new corrections.
    fn gate_push(&mut self, task: &mut Task, seen: &PullRequest) {
        let is_answer = matches!(task.phase, Phase::ChangesRequested(_));
        let pull = pull(task);
        if is_answer {
            pull.answered = pull.reviews.len();
        }
        // What the agent has made of later reviews is dropped with its work, so they come again.
        pull.reviews.truncate(pull.answered);
        self.follow(task, seen);
        task.record(self.now, EventKind::Pushed { commit: seen.head.clone() });
        self.resume(task);
    }

    /// Makes the pull request's head the task's work. A merge names its commit, so any that is
    /// under way must now fail.
    fn follow(&mut self, task: &mut Task, seen: &PullRequest) {
        self.note_head(task, seen);
        (task.revision, task.request, task.wants_rebase) = (None, None, false);
        (task.approved, task.merge, task.landing) = (None, None, None);
        task.source_branch.clone_from(&seen.branch);
        pull(task).kept = Some(task.accepted.len());
    }

    fn note_head(&self, task: &mut Task, seen: &PullRequest) {
        if task.pull_request().is_none() {
            task.record(self.now, EventKind::PullRequest { url: seen.url.clone() });
        }
        pull(task).head_since = task.accepted.len();
        (pull(task).found, pull(task).is_watched) = (Some(seen.clone()), true);
    }

    /// The gates run in order, so the last one's approval stands for all.
    fn has_passed(&self, task: &Task, commit: &CommitId) -> bool {
        let newest = task.verdicts.iter().rfind(|verdict| verdict.commit == *commit);
        newest.is_some_and(|verdict| {
            verdict.decision == Decision::Approved
                && self.pipeline_of(task).gate_after(&verdict.gate).is_none()
        })
    }

    /// A merge outweighs a cancel that came too late for it, since the base holds the change.
    fn end_as(&mut self, task: &mut Task, seen: &PullRequest) {
        // A finished task has released its refs by the head that it knew.
        let known = task.pull_request().map(|found| &found.head).or(task.commit());
        let head = known.filter(|_| task.is_final()).unwrap_or(&seen.head).clone();
        self.note_head(task, &PullRequest { head, ..seen.clone() });
        (pull(task).is_watched, task.landing) = (false, None);
        let number = seen.number;
        match &seen.state {
            PullState::Merged(commit) if task.phase != Phase::Done => {
                if !self.has_passed(task, &seen.head) {
                    task.record(self.now, EventKind::MergedUngated { commit: seen.head.clone() });
                }
                task.record(self.now, EventKind::Merged { commit: commit.clone() });
                self.settle(task, Phase::Done);
            }
            PullState::Closed => {
                task.record(self.now, EventKind::PullRequestClosed { number });
                if !task.is_final() {
                    task.record(self.now, EventKind::Cancelled);
                    self.settle(task, Phase::Cancelled);
                }
            }
            _ => {}
        }
    }
}

pub(super) fn pull(task: &mut Task) -> &mut Pull {
    task.pull.get_or_insert_default()
}
