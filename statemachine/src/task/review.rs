//! The tasks that wait for a person, over all projects.

use std::collections::{BTreeSet, BinaryHeap};
use std::sync::Arc;

use crate::format::packed_task::TaskRow;
use crate::state::rows_of;
use crate::{State, Status, Task};

/// What a task needs of a person. The most urgent comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReviewKind {
    Question,
    Concerns,
    Ready,
    /// It is blocked, or needs changes that no agent can make.
    Stopped,
}

impl State {
    /// The first `most` tasks that wait for a person, by their kind and then oldest first, and the
    /// number of them all.
    pub fn review_queue(&self, most: usize) -> (Vec<(ReviewKind, Arc<Task>)>, u64) {
        let waiting = self.task_counts().filter(|((_, status), _)| needs_a_person(status));
        let projects = BTreeSet::from_iter(waiting.map(|((project, _), _)| project));
        let (mut first, mut count) = (BinaryHeap::new(), 0);
        for (key, row) in projects.into_iter().flat_map(|id| rows_of(&self.tasks, id, None)) {
            if needs_a_person(&row.status()) {
                count += 1;
                first.push((kind_of(row), row.number(), key));
                if first.len() > most {
                    first.pop();
                }
            }
        }
        let first = first.into_sorted_vec().into_iter();
        (first.map(|(kind, _, key)| (kind, self.tasks[key].task())).collect(), count)
    }
}

fn needs_a_person(status: &Status) -> bool {
    matches!(status, Status::AwaitingUser | Status::Blocked | Status::ChangesRequested)
}

fn kind_of(row: &TaskRow) -> ReviewKind {
    match row.status() {
        Status::AwaitingUser if row.has_concerns() => ReviewKind::Concerns,
        Status::AwaitingUser => ReviewKind::Ready,
        _ if row.plain().is_some_and(|task| task.question().is_some()) => ReviewKind::Question,
        _ => ReviewKind::Stopped,
    }
}
