//! What follows a command: its effect on the tasks above the ones that it changed, and on their merge
//! lines. Both are worked out from the state, so no rule has to think of them.

use imbl::{OrdMap, OrdSet};

use crate::stack::Standing;
use crate::{Base, Feature, Phase, ProjectId, State, Task, TaskKey};

/// What the command that is being applied has touched. It is empty between commands.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Touched {
    /// The tasks to look at, each with whether work below it has lost its approval.
    tasks: OrdMap<TaskKey, bool>,
    lines: OrdSet<Base>,
}

impl State {
    /// Notes that a task is being stored.
    pub(crate) fn touch_task(&mut self, old: Option<&Task>, new: &Task) {
        if !self.has(Feature::MergeQueue) {
            return;
        }
        let merges = old.into_iter().chain([new]).flat_map(|task| &task.merge);
        self.touched.lines.extend(merges.map(|merge| merge.base.clone()));
        if new.has_had_dependencies() || new.phase == Phase::Backlog {
            self.touched.tasks.entry(new.key.clone()).or_insert(false);
        }
        let place = |task: &Task| (task.standing(), task.is_refreshing());
        if old.is_some_and(|old| place(old) != place(new)) {
            for id in self.index.dependents.get(&new.key).into_iter().flatten() {
                let above = new.key.sibling(id);
                let has_lost_approval = new.standing() == Standing::Unapproved
                    && self.task(&above).is_ok_and(|it| it.can_name(new.number));
                *self.touched.tasks.entry(above).or_insert(false) |= has_lost_approval;
            }
        }
    }

    /// Notes that the project's config has changed.
    pub(crate) fn touch_project(&mut self, id: &ProjectId) {
        if self.has(Feature::MergeQueue) {
            let named = self.index.dependents.iter().filter(|(key, _)| key.project == *id);
            for key in named.flat_map(|(key, ids)| ids.iter().map(|id| key.sibling(id))) {
                self.touched.tasks.entry(key).or_insert(false);
            }
            self.touch_lines();
        }
    }

    /// Notes something that bears on every line, such as a new worker.
    pub(crate) fn touch_lines(&mut self) {
        self.touched.lines.extend(self.lines.keys().cloned());
    }

    /// Brings all that was touched in step, until that touches nothing more.
    pub(crate) fn follow_up(&mut self) {
        loop {
            if let Some((key, is_stale)) = self.touched.tasks.get_min().cloned() {
                self.touched.tasks.remove(&key);
                self.follow_dependencies(&key, is_stale);
            } else if let Some(base) = self.touched.lines.remove_min() {
                self.advance_line(&base);
            } else {
                return;
            }
        }
    }
}
