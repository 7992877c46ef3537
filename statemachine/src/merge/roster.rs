//! Sorts the tasks of a merge line by what is next for each.

use std::collections::BTreeSet;

use gateraft_guards::guard;

use super::line::MergeLine;
use crate::{Base, ForgeConfig, State, StepKind, Task, TaskKey, Way, limits};

/// What the tasks that are not in the chain can do now.
#[derive(Default)]
pub(super) struct Roster {
    /// The task that merges alone, and has nobody ahead of it.
    pub alone: Option<TaskKey>,
    /// The suspects that have nobody ahead of them, and have yet to start their own gates.
    pub suspects: Vec<TaskKey>,
    /// The tasks that can join the chain, in order.
    pub joining: Vec<TaskKey>,
}

impl State {
    /// The tasks in a base's line, in order.
    pub fn tasks_in_line(&self, base: &Base) -> impl Iterator<Item = &Task> + use<'_> {
        let queue = self.index.merge_queues.get(base).into_iter().flatten();
        queue.filter_map(|(_, key)| self.active_task(key))
    }

    /// Sorts the line's tasks that are not in its chain by what is next for each.
    pub(super) fn roster(&self, base: &Base, line: &MergeLine) -> Roster {
        let mut chained = BTreeSet::from_iter(line.links.iter().map(|link| &link.task));
        let mut first = line.links.first().and_then(|link| self.active_task(&link.task));
        let (mut roster, mut set_aside) = (Roster::default(), BTreeSet::new());
        let (mut has_ahead, mut is_open) = (false, true);
        for task in self.tasks_in_line(base).take(2 * limits::MERGE_WINDOW[1]) {
            let below = Vec::from_iter(self.unlanded_dependencies(task).map(|(key, _)| key));
            let way = task.merge.as_ref().map_or(Way::Alone, |merge| merge.way);
            if chained.contains(&task.key) {
                has_ahead = true;
            } else if way == Way::InForgeQueue || below.iter().any(|key| set_aside.contains(key)) {
                set_aside.insert(&task.key);
            } else if way == Way::Suspect {
                let waits = task.step().is_some_and(|step| step.kind == StepKind::Merge);
                roster.suspects.extend((waits && !has_ahead).then(|| task.key.clone()));
                set_aside.insert(&task.key);
            } else if way == Way::Alone
                || !self.fits_a_candidate(task)
                || first.is_none() && self.has_only_older_workers_for(task)
            {
                if !has_ahead {
                    return Roster { alone: Some(task.key.clone()), ..roster };
                }
                set_aside.insert(&task.key);
            } else {
                has_ahead = true;
                if !self.is_gated_alike(first.get_or_insert(task), task) {
                    // A chain that has been begun grows no further, so that this task's turn comes.
                    is_open &= line.links.is_empty();
                } else if is_open
                    && (below.iter().all(|key| chained.contains(key))
                        || !guard!("stack-lands-in-order"))
                {
                    chained.insert(&task.key);
                    roster.joining.push(task.key.clone());
                }
            }
        }
        roster
    }

    /// Whether the task's change can be built into a candidate. A person's commits stay in a pull
    /// request, a landing that is recorded comes first, and only a rebase carries work to another remote.
    fn fits_a_candidate(&self, task: &Task) -> bool {
        let config = self.config_of(task);
        let has_own_branch = || {
            task.pull_request().is_some()
                && task.kept().is_none()
                && task.step().is_some_and(|step| step.kind != StepKind::Publish)
        };
        (config.forge.is_none() || has_own_branch())
            && task.landing.is_none()
            && task.revision_repo.as_deref() == Some(config.handoff_repo())
    }

    /// Whether one run of the gates can speak for both tasks.
    fn is_gated_alike(&self, first: &Task, other: &Task) -> bool {
        let [a, b] = [first, other].map(|task| self.config_of(task));
        first.key.project == other.key.project
            && (first.config_version == other.config_version
                || (&a.gates, &a.settings, &a.labels) == (&b.gates, &b.settings, &b.labels)
                    && (&a.repo, &a.handoff_repo) == (&b.repo, &b.handoff_repo)
                    && a.forge.as_ref().map(ForgeConfig::id)
                        == b.forge.as_ref().map(ForgeConfig::id))
    }
}
