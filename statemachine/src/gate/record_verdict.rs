//! The rule for `RecordGateVerdict`, which stores a verdict and queues the next step in one
//! command.

use std::sync::Arc;

use gateraft_guards::{guard, planted};

use crate::{
    Action, AttemptId, BlockOrigin, CheckName, Decision, Ending, GateStep, Outcome, Reason,
    Rejection, Reply, State, StepKind, Task, TaskEventKind, TaskKey, Verdict,
};

impl State {
    /// Accepts a verdict from the attempt that owns the gate. A retry gets the first answer.
    pub(crate) fn record_gate_verdict(&mut self, key: &TaskKey, verdict: Arc<Verdict>) -> Outcome {
        let attempt_id = verdict.attempt_id;
        let fits = |step: &StepKind| {
            step.gate() == Some(&verdict.gate) && !matches!(step, StepKind::FindClash { .. })
        };
        let (mut task, ending) = self.reported_attempt(key, attempt_id, fits)?;
        match ending {
            None => {}
            Some(Ending::Superseded) if planted!("verdict-from-owner") => {}
            Some(Ending::Verdict(first)) if guard!("verdict-repeat") => {
                return Ok(Reply::Answer(first));
            }
            Some(_) => return Err(Rejection::StaleAttempt { task: key.clone(), attempt_id }),
        }
        if task.attempt(attempt_id).is_some_and(|attempt| attempt.step.is_for_candidate()) {
            self.take_candidates_verdict(&mut task, &verdict)?;
            return self.store_result(task, attempt_id, Ending::Verdict);
        }
        if task.commit() != Some(&verdict.commit) && guard!("verdict-on-its-commit") {
            return Err(Rejection::WrongCommit {
                task: key.clone(),
                commit: verdict.commit.clone(),
            });
        }

        task.verdicts.push(verdict.clone());
        for skip in &verdict.skipped {
            task.record(self.now, TaskEventKind::Skipped(skip.clone()));
        }
        if let count @ 1.. = verdict.evidence.concerns.len() {
            task.record(self.now, TaskEventKind::Concerns { gate: verdict.gate.clone(), count });
        }
        self.note_mending(&task, &verdict);
        match (verdict.decision, &verdict.evidence.red_base) {
            (Decision::Approved, _) => self.advance(&mut task, &verdict),
            (Decision::ChangesRequested, Some(red)) => self.meet_red_base(&mut task, &verdict, red),
            (Decision::ChangesRequested, None) => self.refuse(&mut task, &verdict),
        }
        self.store_result(task, attempt_id, Ending::Verdict)
    }

    /// Queues what follows an approval: the next gate, or after the last, the pull request or the
    /// wait for a person.
    fn advance(&mut self, task: &mut Task, verdict: &Verdict) {
        let (gate, commit) = (verdict.gate.clone(), verdict.commit.clone());
        task.record(self.now, TaskEventKind::Approved { gate, commit });
        match self
            .config_of(task)
            .gate_after(&verdict.gate)
            .filter(|_| guard!("every-gate"))
            .map(|next| next.name.clone())
        {
            Some(next) => self.enqueue(task, Action::RunGate(next), Some(&verdict.gate)),
            None => {
                task.approved = Some(verdict.commit.clone());
                task.drop_drafts();
                match self.goes_by_pull_request(task) {
                    true => self.enqueue_publish(task),
                    false => self.await_person(task),
                }
            }
        }
    }

    /// Queues a correction, or blocks the task if this gate has used up its corrections.
    pub(crate) fn send_back(&mut self, task: &mut Task, verdict: &Verdict) {
        let gate = &verdict.gate;
        task.merge.take_if(|_| guard!("rejection-leaves-the-line"));
        let reason = verdict.request_for_changes();
        let summary = self.reason_to_store(reason.clone());
        task.record(self.now, TaskEventKind::ChangesRequested { summary });
        let count = task.corrections.entry(gate.clone()).or_default();
        *count += 1;
        let count = *count;
        let cap = task.ceilings.map_or(0, |ceilings| ceilings.max_gate_corrections);
        if count > cap && guard!("correction-cap") {
            let reason = Reason::CorrectionsUsedUp { gate: gate.clone(), cap };
            self.block(task, BlockOrigin::Gate, reason);
        } else {
            let diagnosis = Reason::Findings { findings: verdict.findings.clone() };
            self.enqueue_correction(task, self.correction(gate.clone(), reason, diagnosis));
        }
    }

    pub(crate) fn note_check(&mut self, attempt_id: AttemptId, check: CheckName) -> Outcome {
        let task = self.running(attempt_id).map(|running| running.task.clone());
        match task.and_then(|task| self.gate_states.get_mut(&task)).map(|row| &mut row.step) {
            Some(GateStep::InProgress { subagent, .. }) => {
                *subagent = Some(check);
                Ok(Reply::Done)
            }
            _ => Err(Rejection::outdated("the attempt runs no gate")),
        }
    }
}
