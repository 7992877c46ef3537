//! What is followed of the log in a case with a forge, where tasks have no model: attempts, their
//! results and their costs.

use gateraft_statemachine::{
    AttemptId, Command, Outcome, Reply, State, StepKind, TaskKey, WorkerId,
};

use crate::world::World;

impl World {
    pub(super) fn follow_without_models(
        &mut self,
        command: &Command,
        outcome: &Outcome,
        before: &State,
    ) -> Result<(), String> {
        match (command, outcome) {
            (_, Err(rejection)) => self.check_refusal(command, rejection)?,
            (Command::Assign { task, worker }, Ok(Reply::Assigned(attempt_id))) => {
                self.follow_assignment(task, worker, *attempt_id, before)?
            }
            (_, Ok(Reply::Answer(answer))) => {
                let (_, attempt_id) = command.attempt().ok_or("an answer to no attempt")?;
                if self.is_repeat(attempt_id, answer)? {
                    return Ok(());
                }
                check_owner(attempt_id, before)?;
                if let Command::RecordFailure { .. } = command {
                    self.check_failure(attempt_id)?;
                }
                self.note_result(attempt_id, command, answer);
            }
            (Command::PinRevision { revision, .. }, Ok(_))
            | (Command::RecordLanding { landing: revision, .. }, Ok(_)) => {
                check_owner(revision.attempt_id, before)?
            }
            (Command::RecordSpend { attempt_id, total, .. }, Ok(_)) => {
                let cost = self.history.bare_costs.entry(*attempt_id).or_default();
                *cost = total.micros.max(*cost);
            }
            (Command::Suspend { attempt_id, number, cause, .. }, Ok(_)) => {
                self.model_suspension(*attempt_id, *number, cause)
            }
            (Command::Expire, Ok(_)) => {
                let state = self.history.state().clone();
                for task in before.all_tasks().filter(|it| state.task(&it.key).is_err()) {
                    require!(task.is_final(), "P1: {} expires unfinished", task.key);
                    self.coverage.count("expiry: a task with a forge expired");
                    self.history.work_models.remove(&task.key);
                    self.history.expired.insert(task.key.clone(), task);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn follow_assignment(
        &mut self,
        task: &TaskKey,
        worker: &WorkerId,
        attempt_id: AttemptId,
        before: &State,
    ) -> Result<(), String> {
        self.check_may_assign(task, worker, attempt_id)?;
        let running = self.history.state().running(attempt_id);
        let step = running.ok_or("an assigned step does not run")?.action.kind();
        for (_, other) in before.registry() {
            require!(other.task != *task, "P3: {task} is assigned, and has a running step");
            let both_merge = step == StepKind::Merge && other.action.kind() == StepKind::Merge;
            require!(!both_merge, "{task} merges beside another task");
        }
        self.note_attempt(task, worker, attempt_id, step)
    }
}

fn check_owner(attempt_id: AttemptId, before: &State) -> Result<(), String> {
    let number = attempt_id.sequence;
    require!(
        before.running(attempt_id).is_some(),
        "P4: a report of #{number} is accepted after its end"
    );
    Ok(())
}
