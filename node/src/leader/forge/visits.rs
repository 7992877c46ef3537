//! Which of a project's issues the next round visits, and how fast it may write to them.

use std::collections::BTreeMap;
use std::time::Duration;

use gateraft_proto::v1 as pb;
use gateraft_statemachine::TaskKey;
use tokio::time::Instant;

/// The most visits in one round. At the default interval, those on GitHub make about 3,000 of the 5,000
/// calls that it allows in an hour.
pub(super) const VISITS_ON_GITHUB: usize = 8;
pub(super) const VISITS_ON_GITEA: usize = 30;
/// GitHub allows 500 writes in an hour. The issues may have this many at once, and then one for each
/// `WRITE_TIME`, which leaves a third to the pull requests.
const WRITES_AT_ONCE: u32 = 60;

const WRITE_TIME: Duration = Duration::from_secs(13);

/// What the leader remembers of a project's issues from one round to the next.
pub(super) struct Visits {
    /// By the task, or else by the number of an issue that has none.
    last: BTreeMap<Visited, LastVisit>,
    rounds: u64,
    /// When the writes so far will have been paid for, at one in each `WRITE_TIME`.
    paid_at: Instant,
}

/// An issue that may be visited: that of a task, or one with this number that has no task.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Visited {
    Task(TaskKey),
    Untaken(u64),
}

/// How likely a visit is to find something to do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    Due,
    Unlikely,
}

struct LastVisit {
    round: u64,
    /// What was seen and shown, if the visit left nothing to do.
    left: Option<Look>,
    /// Whether an earlier visit saw the same. A forge's times are whole seconds, so the first look at a
    /// version may have missed a change in that second.
    is_confirmed: bool,
}

/// An issue's version in the list, and what its comment is to show.
#[derive(Clone, PartialEq)]
pub(super) struct Look {
    pub version: Option<u64>,
    pub task: Option<pb::IssueTask>,
}

impl Visits {
    pub fn new() -> Self {
        Self { last: BTreeMap::new(), rounds: 0, paid_at: Instant::now() }
    }

    /// Starts a round, and forgets the issues that are no longer among `looks`.
    pub fn begin_round(&mut self, looks: &BTreeMap<Visited, Look>) {
        self.rounds += 1;
        self.last.retain(|issue, _| looks.contains_key(issue));
    }

    /// Counts a write against GitHub's limit.
    pub fn note_write(&mut self) {
        self.paid_at = self.paid_at.max(Instant::now()) + WRITE_TIME;
    }

    pub fn may_write(&self) -> bool {
        self.paid_at < Instant::now() + WRITE_TIME * WRITES_AT_ONCE
    }

    /// The issues that need a visit, in order. Those with a task and those without take turns, so that
    /// neither kind keeps the other out.
    pub fn due(&self, looks: BTreeMap<Visited, Look>) -> Vec<(Visited, Look)> {
        let ranked = looks.into_iter().filter_map(|it| Some((self.rank(&it.0, &it.1)?, it)));
        let (mut due, mut counts) = (Vec::from_iter(ranked), [0, 0]);
        due.sort_by_key(|(rank, _)| *rank);
        for ((_, place), (issue, _)) in &mut due {
            let count = &mut counts[usize::from(matches!(issue, Visited::Task(_)))];
            (*place, *count) = (*count, *count + 1);
        }
        due.sort_by_key(|(rank, _)| *rank);
        due.into_iter().map(|(_, it)| it).collect()
    }

    /// Where the issue stands among those of its kind, lowest first. `None` if it needs no visit.
    fn rank(&self, issue: &Visited, look: &Look) -> Option<(Urgency, u64)> {
        let is_listed = look.version.is_some();
        let Some(last) = self.last.get(issue) else {
            let has_yet_to_start = look.task.as_ref().is_some_and(|task| task.status == "todo");
            let urgency =
                if has_yet_to_start && is_listed { Urgency::Unlikely } else { Urgency::Due };
            return Some((urgency, 0));
        };
        match last.left.as_ref() == Some(look) {
            false => Some((Urgency::Due, last.round)),
            // Of an issue that is not in the list, nothing else would show a change.
            true if !is_listed => Some((Urgency::Due, last.round)),
            true => (!last.is_confirmed).then_some((Urgency::Unlikely, last.round)),
        }
    }

    /// Records a visit. `left` is what it saw and showed, if it left nothing to do.
    pub fn note(&mut self, issue: Visited, left: Option<Look>) {
        let is_confirmed = self.last.get(&issue).is_some_and(|last| last.left == left);
        self.last.insert(issue, LastVisit { round: self.rounds, left, is_confirmed });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn issues_that_are_due_in_every_round_keep_no_other_out() {
        let task = |number| {
            let (project, task) = ("shop".parse().unwrap(), format!("t{number}").parse().unwrap());
            (Visited::Task(TaskKey { project, task }), Look { version: None, task: None })
        };
        let untaken = |number| (Visited::Untaken(number), Look { version: Some(1), task: None });
        let looks = BTreeMap::from_iter((0..12).map(task).chain((0..12).map(untaken)));
        let mut visits = Visits::new();

        for _ in 0..3 {
            visits.rounds += 1;
            for (issue, look) in visits.due(looks.clone()).into_iter().take(VISITS_ON_GITHUB) {
                let has_failed = matches!(issue, Visited::Untaken(_));
                visits.note(issue, Some(look).filter(|_| !has_failed));
            }
        }

        assert_eq!(visits.last.len(), 24);
    }
}
