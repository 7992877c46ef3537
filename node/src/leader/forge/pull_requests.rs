//! Polls the pull requests of a project's tasks.

use gateraft_proto::v1 as pb;
use gateraft_statemachine::{Command, ProjectId, State, StepKind, StepState, Task, TaskKey};
use tokio::time::sleep;

use super::{Polled, Poller, Unanswered};
use crate::convert;

/// The most polls that one project makes in each poll interval. At the default interval that is 3,600 an
/// hour, and GitHub counts only the calls that find a change.
const POLLS_PER_INTERVAL: u32 = 30;

impl Poller<'_> {
    /// Polls each pull request once. Returns false if none could be polled yet.
    pub(super) async fn poll_pull_requests(&self, project: &ProjectId, turn: &mut usize) -> bool {
        let watched = |state: &State| state.watched(project).map(|(key, _)| key.clone()).collect();
        let keys: Vec<TaskKey> = watched(&self.replica.state.borrow());
        let mut has_polled = false;
        for key in &keys {
            if self.poll_pull_request(key, turn).await.is_some() {
                has_polled = true;
                sleep(self.interval(project) / POLLS_PER_INTERVAL).await;
            }
        }
        has_polled
    }

    /// Polls one task's pull request, if there is anything to poll. Returns whether that has succeeded.
    pub(super) async fn poll_pull_request(&self, key: &TaskKey, turn: &mut usize) -> Option<bool> {
        let (task, order, needs) = {
            let state = self.replica.view();
            let task = state.task(key).ok().filter(|task| state.can_be_polled(task));
            let task = task.filter(|_| !self.is_held(&state, &key.project))?;
            let order = convert::pull_request_order(&state, &task).ok()?;
            (task.clone(), order, state.needs_of_poll(&task))
        };
        let poll = async {
            let result = self.ask(&needs, *turn, pb::read::Subject::Poll(order.into())).await?;
            self.act_on(&task, result).await
        };
        let end = poll.await;
        Some(self.note(Polled::PullRequest(key.clone()), end, turn).is_some())
    }

    /// Proposes any change that a poll has seen. `task` is as it was when the poll began.
    async fn act_on(&self, task: &Task, result: pb::PollResult) -> Result<(), Unanswered> {
        let seen = match result.result {
            Some(pb::poll_result::Result::RateLimited(reason)) => {
                return Err(Unanswered::RateLimited(reason));
            }
            Some(pb::poll_result::Result::Sighting(seen)) => Some(seen),
            None => None,
        };
        let checks_have_ended =
            seen.as_ref().is_some_and(|it| it.has_passed_checks || it.failed_checks.is_some());
        let observed = seen.map(|seen| convert::observed_pull_request(Some(seen))).transpose()?;
        let (key, as_of) = (task.key.clone(), task.last_event_number());
        let is_news = {
            let state = self.replica.state.borrow();
            let change = |now: &Task| state.observed_change(now, as_of, observed.as_ref());
            state.task(&key).is_ok_and(|now| change(&now).is_some())
        };
        let merge = task.step().filter(|step| step.kind == StepKind::Merge && step.failures == 0);
        let command = match merge.map(|step| step.state) {
            _ if is_news => {
                Command::NotePullRequest { task: key, as_of, observed: observed.map(Into::into) }
            }
            // A merge that waits for the forge's checks need not sit out the rest of its delay.
            Some(StepState::Delayed { failed, .. }) if checks_have_ended => {
                Command::EndDelay { task: key, failed }
            }
            _ => return Ok(()),
        };
        // A rejection means that the task has moved on, and the next poll will look again.
        self.leader.propose(command).await?.ok();
        Ok(())
    }
}
