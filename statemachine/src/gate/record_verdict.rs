//! `RecordGateVerdict`: the verdict and its next step, in one command.

use std::sync::Arc;

use crate::{
    Action, CheckName, Correction, Decision, Ending, EventKind, GateStep, Origin, Outcome,
    Rejection, Reply, State, StepKind, Task, TaskKey, Token, Verdict,
};

impl State {
    pub(super) fn record_gate_verdict(&mut self, key: &TaskKey, verdict: Arc<Verdict>) -> Outcome {
        let token = verdict.token;
        let gate = StepKind::Gate(verdict.gate.clone());
        let (mut task, ending) = self.reporting(key, token, |step| *step == gate)?;
        match ending {
            None => {}
            Some(Ending::Verdict(first)) => return Ok(Reply::Answer(first)),
            Some(_) => return Err(Rejection::StaleToken { task: key.clone(), token }),
        }
        if task.commit() != Some(&verdict.commit) {
            return Err(Rejection::WrongCommit {
                task: key.clone(),
                commit: verdict.commit.clone(),
            });
        }

        task.verdicts.push(verdict.clone());
        for skip in &verdict.skipped {
            task.record(self.now, EventKind::Skipped(skip.clone()));
        }
        match verdict.decision {
            Decision::Approved => self.advance(&mut task, &verdict),
            Decision::ChangesRequested => self.send_back(&mut task, &verdict),
        }
        self.answer(task, token, Ending::Verdict)
    }

    fn advance(&mut self, task: &mut Task, verdict: &Verdict) {
        let (gate, commit) = (verdict.gate.clone(), verdict.commit.clone());
        task.record(self.now, EventKind::Approved { gate, commit });
        match self.pipeline_of(task).gate_after(&verdict.gate).map(|next| next.name.clone()) {
            Some(next) => self.enqueue(task, Action::RunGate(next), Some(&verdict.gate)),
            None => {
                task.approved = Some(verdict.commit.clone());
                match self.goes_by_pull_request(task) {
                    true => self.enqueue_publish(task),
                    false => self.await_person(task),
                }
            }
        }
    }

    fn send_back(&mut self, task: &mut Task, verdict: &Verdict) {
        let gate = &verdict.gate;
        task.merge = None;
        task.record(self.now, EventKind::ChangesRequested { summary: verdict.summary() });
        let count = task.corrections.entry(gate.clone()).or_default();
        *count += 1;
        let count = *count;
        let cap = task.ceilings.map_or(0, |ceilings| ceilings.max_gate_corrections);
        if count > cap {
            let reason = format!(
                "{gate} still asks for changes, and its max_gate_corrections of {cap} is used up"
            );
            self.block(task, Origin::Gate, reason);
        } else {
            self.enqueue_correction(task, Correction::from_verdict(verdict).into());
        }
    }

    pub(super) fn note_check(&mut self, token: Token, check: CheckName) -> Outcome {
        let task = self.running(token).map(|running| running.task.clone());
        match task.and_then(|task| self.gate_states.get_mut(&task)).map(|row| &mut row.step) {
            Some(GateStep::InProgress { subagent, .. }) => {
                *subagent = Some(check);
                Ok(Reply::Done)
            }
            _ => Err(Rejection::outdated("the attempt runs no gate")),
        }
    }
}
