//! Which of a project's queued steps starts first: that of the task with the highest priority, and
//! then that of the oldest. So that none waits for ever, a task that many have passed goes before all.

use gateraft_guards::guard;

use crate::index::Need;
use crate::{State, Task, TaskKey, limits};

impl Task {
    /// The priority by which the task's steps are queued.
    pub(crate) fn queued_priority(&self) -> i32 {
        let passed = self.extras.as_ref().map_or(0, |extras| extras.times_passed);
        match passed >= limits::TIMES_PASSED && guard!("priority-starves-nobody") {
            true => i32::MAX,
            false => self.spec.options.priority,
        }
    }
}

impl State {
    /// Notes that `starter` gets its first step. That counts for the oldest task that it goes ahead of.
    pub(crate) fn count_passing(&mut self, starter: &Task) {
        let queues = self.index.queued.get(&starter.key.project).into_iter().flatten();
        let lower = queues.filter(|(queue, _)| {
            queue.priority < starter.queued_priority()
                && !matches!(queue.need, Need::MergeTurn | Need::MergeLine)
        });
        let oldest = lower.filter_map(|(_, steps)| steps.get_min()).min();
        let passed: Option<TaskKey> = oldest
            .filter(|(number, _)| *number < starter.number)
            .map(|(_, id)| starter.key.sibling(id));
        if let Some(mut task) = passed.and_then(|key| self.edit(&key).ok()) {
            task.extras().times_passed += 1;
            self.store(task);
        }
    }
}
