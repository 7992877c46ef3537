//! Checks of a red base: only one task is paid to mend it, and the others go on once it has moved.

use gateraft_statemachine::{
    CheckOutcome, ClientCommand, Command, State, TaskEventKind, TaskKey, WaitReason,
};

use super::agent_model::Transition;
use super::evidence::new_events;
use crate::world::World;

impl World {
    /// Follows an accepted command.
    pub(super) fn check_red_base(&mut self, transition: &Transition) -> Result<(), String> {
        let Transition { command, before, after, .. } = *transition;
        match command {
            Command::RecordGateVerdict { task, verdict }
                if before.running(verdict.attempt_id).is_some() =>
            {
                if verdict.evidence.checks_with(CheckOutcome::Passed).next().is_some() {
                    // It may have mended the base, and then takes over from the mender.
                    let base = after.task(task).ok().and_then(|it| it.revision.clone());
                    if base.is_some_and(|it| self.remote.red.contains(it.base_commit.as_str())) {
                        self.observed.menders.retain(|(project, _), _| *project != task.project);
                    }
                }
                let events = new_events(before, after, task);
                let is_charged =
                    events.iter().any(|it| matches!(it, TaskEventKind::ChangesRequested { .. }));
                let may_be_charged = verdict.evidence.red_base.is_none()
                    || events.contains(&TaskEventKind::MendsBase);
                require!(may_be_charged || !is_charged, "{task} pays for a failure of the base");
                self.follow_task(task, before, after, false)
            }
            Command::Client { request: ClientCommand::Unblock { task, .. }, .. } => {
                self.follow_task(task, before, after, true)
            }
            Command::NoteBase { .. } => before
                .all_tasks()
                .try_for_each(|task| self.follow_task(&task.key, before, after, false)),
            _ => Ok(()),
        }
    }

    fn follow_task(
        &mut self,
        key: &TaskKey,
        before: &State,
        after: &State,
        is_by_person: bool,
    ) -> Result<(), String> {
        for event in new_events(before, after, key) {
            match event {
                TaskEventKind::RedBase { .. } => {
                    self.coverage.count("red base: a task was not charged")
                }
                TaskEventKind::BaseWaitOver => {
                    self.coverage.count("red base: a task went on by itself");
                    if !self.has_forge() {
                        self.history.course(key)?.leave_red_base();
                    }
                }
                TaskEventKind::MendsBase => {
                    self.coverage.count("red base: a task was sent to mend it");
                    let verdict =
                        after.task(key).ok().and_then(|task| task.verdicts.last().cloned());
                    let verdict = verdict.ok_or("a mender has no verdict")?;
                    let red =
                        verdict.evidence.red_base.clone().ok_or("a mender has no red base")?;
                    let earlier = self
                        .observed
                        .menders
                        .insert((key.project.clone(), red.failure), key.clone());
                    let earlier = earlier
                        .filter(|it| it != key && after.task(it).is_ok_and(|it| !it.is_final()));
                    // A flaky test can make a green base look red, and any pass then ends the mender's job.
                    let is_red = after.task(key).ok().and_then(|it| it.revision.clone());
                    let is_red =
                        is_red.is_some_and(|it| self.remote.red.contains(it.base_commit.as_str()));
                    require!(
                        earlier.is_none() || is_by_person || !is_red,
                        "{key} and {earlier:?} are both paid to mend the base"
                    );
                    if !self.has_forge() {
                        self.history.course(key)?.send_back(&verdict.gate);
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Requires that a task waits only for the base's present tip, and for a task that is to mend it.
    pub fn check_waits_for_base(&self) -> Result<(), String> {
        let state = self.history.state();
        for task in state.all_tasks() {
            if let WaitReason::GreenBase { mender, .. } = state.wait_reason(&task) {
                let base = task.revision.as_ref().map(|it| it.base_commit.to_string());
                require!(
                    base == Some(self.remote.tip()),
                    "P2: {} waits for a base that has moved",
                    task.key
                );
                require!(mender.is_some(), "P2: {} waits for a base that no task mends", task.key);
            }
        }
        Ok(())
    }
}
