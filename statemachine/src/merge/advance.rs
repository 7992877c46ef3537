//! Decides the next steps of a merge line. It runs after each command that touches the line, and
//! changes nothing if run again, so a new leader has nothing to recover.

use std::collections::BTreeSet;

use gateraft_guards::{guard, planted};

use super::line::{Build, MergeLine, Stage, Turn};
use crate::{Action, Base, State, StepKind, StepState, Task, TaskEventKind, TaskKey, Way, limits};

impl State {
    /// Gives each task of the base's line its next step, and decides whose turn it is.
    pub(crate) fn advance_line(&mut self, base: &Base) {
        let mut line = self.lines.get(base).cloned().unwrap_or_default();
        self.drop_merged_link(&mut line);
        self.end_broken_turn(&mut line);
        line.turn.take_if(|turn| turn.since.is_none());
        self.drop_leavers(&mut line);
        let batch = self.batch_of(base, &line);
        let landable = line.landable(batch).max(line.landing().len());
        let first = line.links.first().map(|link| &link.task);
        if line.turn.as_ref().is_none_or(|turn| turn.links > 0 || Some(&turn.task) == first) {
            (0..landable).for_each(|position| self.stop_candidate(&mut line, position));
            if line.first_failure(landable) == Some(landable) && guard!("culprit-leaves-the-chain")
            {
                self.suspect(&mut line, landable);
            }
            let roster = self.roster(base, &line);
            roster.suspects.iter().for_each(|key| self.set_step(key, Action::Rebase));
            let last = landable.checked_sub(1).map(|position| &line.links[position].task);
            let (task, links) = match line.is_one_by_one && guard!("forge-merges-one-by-one") {
                true => (line.first_if_passed(), 0),
                false => (last, landable),
            };
            let task = task.cloned().or(roster.alone.clone());
            line.turn = line.turn.or(task.map(|task| Turn { task, links, since: None }));
            if roster.alone.is_none() {
                self.plan_build(&mut line, roster.joining, landable, batch);
            } else {
                self.stop_build(&mut line);
            }
            self.plan_candidates(&mut line, landable, batch);
        }
        self.store_line(base, line);
    }

    /// Writes a line back, or removes it if no task is left in it.
    pub(super) fn store_line(&mut self, base: &Base, line: MergeLine) {
        let held = BTreeSet::from_iter(line.held_refs());
        let mut before = self.lines.get(base).into_iter().flat_map(MergeLine::held_refs);
        let released = before.find(|it| !held.contains(it)).map(|(key, _)| key.project.clone());
        drop(before);
        if let Some(project) = released {
            self.project_mut(&project).releases += 1;
        }
        match self.index.merge_queues.contains_key(base) {
            true => self.lines.insert(base.clone(), line),
            false => self.lines.remove(base),
        };
    }

    /// The most changes that land without a candidate between them.
    fn batch_of(&self, base: &Base, line: &MergeLine) -> usize {
        if line.is_one_by_one && !line.links.is_empty() {
            return 1;
        }
        let first = line.links.first().map(|link| &link.task);
        let first = first.or(self.tasks_in_line(base).next().map(|task| &task.key));
        first.map_or(1, |key| self.projects[&key.project].current().merge_batch())
    }

    /// Cuts the chain at the first change that is no longer in it, since all after it are built on that.
    fn drop_leavers(&mut self, line: &mut MergeLine) {
        let stays = |state: &Self, key: &TaskKey| {
            let merge = state.active_task(key).and_then(|task| task.merge.as_ref());
            merge.is_some_and(|merge| merge.way == Way::Together)
        };
        if let Some(position) = line.links.iter().position(|link| !stays(self, &link.task)) {
            self.cut_chain(line, position);
        }
        if line.build.iter().flat_map(|build| &build.tasks).any(|key| !stays(self, key)) {
            self.stop_build(line);
        }
    }

    /// Drops the links from this position on, and ends their steps.
    pub(super) fn cut_chain(&mut self, line: &mut MergeLine, position: usize) {
        (position..line.links.len()).for_each(|position| self.stop_candidate(line, position));
        line.links.truncate(position);
        self.stop_build(line);
    }

    /// Takes the change at this position out of the chain, since the candidate before it has passed
    /// and its own has failed. Only its own gates can say that it is at fault.
    fn suspect(&mut self, line: &mut MergeLine, position: usize) {
        let Ok(mut task) = self.edit(&line.links[position].task) else { return };
        let has_passed = position > 0 || line.start_has_passed;
        task.record(self.now, TaskEventKind::Suspected);
        if let Some(merge) = &mut task.merge {
            // A second time it keeps the line waiting, or else it might never land.
            merge.way = if merge.updates == 0 { Way::Suspect } else { Way::Alone };
            merge.failed_on = line.parent(position).filter(|_| has_passed).cloned();
        }
        self.store(task);
        self.cut_chain(line, position);
    }

    /// Has the next of `joining` put on the chain, as far as the window has room.
    fn plan_build(
        &mut self,
        line: &mut MergeLine,
        mut joining: Vec<TaskKey>,
        landable: usize,
        batch: usize,
    ) {
        let builder = line.build.as_ref().map(|build| build.tasks[0].clone());
        if builder.as_ref().and_then(|key| self.active_task(key)?.running()).is_some() {
            return;
        }
        if line.window == 0 {
            line.window = (limits::FIRST_CANDIDATES * batch).min(limits::MERGE_WINDOW[1]);
        }
        let room = (landable + line.window).saturating_sub(line.links.len());
        let is_splitting = line.first_failure(landable).is_some();
        joining.truncate(if is_splitting { 0 } else { room.min(batch.max(limits::BUILT_AT_ONCE)) });
        if builder.as_ref() != joining.first() {
            self.stop_build(line);
            joining.first().into_iter().for_each(|key| self.set_step(key, Action::BuildCandidate));
        }
        let on = line.links.last().cloned();
        line.build = (!joining.is_empty()).then_some(Build { tasks: joining, on });
    }

    pub(super) fn stop_build(&mut self, line: &mut MergeLine) {
        line.build.take().iter().for_each(|build| self.end_line_step(&build.tasks[0]));
    }

    /// Starts a candidate for each batch in the window, or splits the first one that has failed.
    fn plan_candidates(&mut self, line: &mut MergeLine, landable: usize, batch: usize) {
        let failure = line.first_failure(landable);
        let end = failure.unwrap_or(line.links.len().min(landable + line.window));
        if failure.is_some() {
            (end..line.links.len()).for_each(|position| self.stop_candidate(line, position));
        }
        let mut ungated = 0;
        for position in landable..end {
            ungated += 1;
            let link = &line.links[position];
            let is_last = failure.is_none() && position + 1 == end;
            // The rest of a batch is worth waiting for only while it is being built or gated.
            let is_complete = match end == line.links.len() {
                true => line.build.is_none(),
                false => ungated == end - landable,
            };
            if link.needs_review || ungated >= batch || is_last && is_complete {
                self.start_candidate(line, position);
            } else if failure.is_none() && !is_last && self.is_yet_to_start(&link.task) {
                // More changes have joined, and one run will do for all.
                self.stop_candidate(line, position);
            }
            if line.links[position].stage != Stage::Untried {
                ungated = 0;
            }
        }
        failure.into_iter().for_each(|failure| self.split(line, failure));
    }

    /// Gates shorter candidates, one for each free slot, unless some are under way.
    fn split(&mut self, line: &mut MergeLine, failure: usize) {
        let size = line.unproven(failure);
        let first = failure + 1 - size;
        if line.links[first..failure].iter().any(|link| link.is_gating()) {
            return;
        }
        let Some(task) = self.active_task(&line.links[failure].task) else { return };
        let slots = self.slots_for_candidates(task).clamp(1, limits::SPLITS_AT_ONCE);
        let parts = size.min(slots + 1);
        for part in 1..parts {
            self.start_candidate(line, first + size * part / parts - 1);
        }
    }

    fn start_candidate(&mut self, line: &mut MergeLine, position: usize) {
        let base = if line.is_one_by_one { line.parent(position) } else { line.start.as_ref() };
        let (link, Some(base)) = (&line.links[position], base.cloned()) else { return };
        let Some(task) = self.active_task(&link.task).filter(|_| link.stage == Stage::Untried)
        else {
            return;
        };
        let action = self.config_of(task).gates[0].on_candidate(link);
        let tasks = line.links[..=position].iter().filter_map(|it| self.active_task(&it.task));
        let accepted = tasks.flat_map(|task| &task.merge).flat_map(|merge| merge.accepted.clone());
        line.links[position].stage = Stage::Gating { base, accepted: accepted.collect() };
        self.set_step(&line.links[position].task, action);
    }

    fn stop_candidate(&mut self, line: &mut MergeLine, position: usize) {
        if line.links[position].is_gating() {
            line.links[position].stage = Stage::Untried;
            if !planted!("dropped-candidate-stops") {
                self.end_line_step(&line.links[position].task);
            }
        }
    }

    /// Whether the task's step is the first gate of a candidate, and no worker has had it.
    fn is_yet_to_start(&self, key: &TaskKey) -> bool {
        self.active_task(key).and_then(|task| Some((task, task.step()?))).is_some_and(
            |(task, step)| {
                step.state == StepState::Queued
                    && step.failures + step.rescues + step.postponements == 0
                    && step.kind.gate() == Some(&self.config_of(task).gates[0].name)
            },
        )
    }

    /// Has the task wait in line again, if it builds or gates a candidate.
    fn end_line_step(&mut self, key: &TaskKey) {
        let step = self.active_task(key).and_then(Task::step).map(|step| &step.kind);
        if step.is_some_and(StepKind::is_for_candidate) {
            self.set_step(key, Action::Merge);
        }
    }

    pub(super) fn set_step(&mut self, key: &TaskKey, action: Action) {
        if let Ok(mut task) = self.edit(key) {
            self.enqueue(&mut task, action, None);
            self.store(task);
        }
    }
}
