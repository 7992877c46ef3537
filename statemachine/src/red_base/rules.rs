//! Who mends a red base, who waits for it, and when the wait ends.

use gateraft_guards::guard;

use crate::{
    BaseWait, CommitId, FailureKey, Outcome, Phase, ProjectId, RedBase, Reply, State, Task,
    TaskEventKind, TaskId, TaskKey, Timestamp, Verdict, limits,
};

impl State {
    /// Acts on a verdict that asks for changes only for what the base fails too.
    pub(crate) fn meet_red_base(&mut self, task: &mut Task, verdict: &Verdict, red: &RedBase) {
        if self.unlanded_dependencies(task).next().is_some() {
            let reason = format!("{} fails on their work without this change", verdict.gate);
            return self.await_landing_below(task, reason);
        }
        if !self.has_agent_for(task) {
            // A person makes the corrections, so nothing is bought.
            return self.send_back(task, verdict);
        }
        if !red.has_moved && self.claim_mending(task, &red.failure) {
            return self.mend_base(task, &red.failure);
        }
        let (gate, failure) = (verdict.gate.clone(), red.failure.clone());
        task.record(self.now, TaskEventKind::RedBase { gate: gate.clone() });
        if red.has_moved {
            (task.wants_rebase, task.merge) = (true, None);
            task.end_refresh();
            return self.resume(task);
        }
        let verdicts = task.verdicts.iter().rev().skip(1);
        let waits = verdicts.take_while(|it| it.commit == verdict.commit);
        let waits = waits.filter(|it| it.evidence.red_base.is_some()).count();
        let wait_ms = limits::doubled_wait(limits::BASE_WAIT_MS, waits as u32);
        let until = Timestamp(self.now.0.saturating_add(wait_ms));
        // The status names a gate, which the forge's checks are not.
        let config = self.config_of(task);
        let gate = config.gate(&gate).unwrap_or(&config.gates[0]).name.clone();
        self.set_inactive_phase(task, Phase::AwaitingBase(BaseWait { gate, failure, until }));
    }

    /// Sends the task back for the failure in its last verdict, which is the base's.
    pub(crate) fn mend_base(&mut self, task: &mut Task, failure: &FailureKey) {
        let Some(verdict) = task.verdicts.last().cloned() else { return };
        self.name_mender(&task.key.project, failure, task.key.task.clone());
        task.record(self.now, TaskEventKind::MendsBase);
        self.send_back(task, &verdict);
    }

    /// Makes the task the mender of each failure that its verdict passes, so that no other is paid
    /// to mend that too.
    pub(crate) fn note_mending(&mut self, task: &Task, verdict: &Verdict) {
        let waiting = self.awaiting_base(&task.key.project);
        let mended = waiting.filter(|(other, _)| task.mends_for(verdict, other));
        let mut failures = Vec::from_iter(mended.map(|(_, wait)| wait.failure.clone()));
        failures.dedup();
        for failure in failures {
            self.name_mender(&task.key.project, &failure, task.key.task.clone());
        }
    }

    /// Gates again each task whose wait is over, now that the base is known to be at `tip`. Of the
    /// rest, the oldest mends a failure that has no mender.
    pub(crate) fn note_base(&mut self, id: &ProjectId, tip: &CommitId) -> Outcome {
        self.project(id)?;
        let waiting = self.awaiting_base(id).map(|(task, wait)| (task.key.clone(), wait.clone()));
        for (key, wait) in Vec::from_iter(waiting) {
            let mut task = self.edit(&key)?;
            if self.wait_is_over(&task, &wait, tip, self.now) {
                task.record(self.now, TaskEventKind::BaseWaitOver);
                task.wants_rebase = true;
                self.distrust_free_failures(&mut task);
                self.start(&mut task);
            } else if self.is_first_to_mend(&task, &wait.failure)
                && self.claim_mending(&task, &wait.failure)
            {
                self.mend_base(&mut task, &wait.failure);
            } else {
                continue;
            }
            self.store(task);
        }
        Ok(Reply::Done)
    }

    /// Whether it falls to this task to mend the failure. If another has mended it already, that one
    /// is named the mender.
    fn claim_mending(&mut self, task: &Task, failure: &FailureKey) -> bool {
        let id = &task.key.project;
        let is_mender = self.mender(id, failure).is_some_and(|mender| mender == task.key);
        if !is_mender && !self.is_first_to_mend(task, failure) && guard!("one-mender") {
            return false;
        }
        let Some(other) = self.mended_for(task) else { return true };
        self.name_mender(id, failure, other.task);
        false
    }

    fn name_mender(&mut self, id: &ProjectId, failure: &FailureKey, task: TaskId) {
        let known = self.projects[id].menders.keys();
        let open = known.filter_map(|it| Some((it.clone(), self.mender(id, it)?)));
        let others = open.map(|(it, TaskKey { task, .. })| (it, task));
        let others = others.filter(|(it, _)| it != failure).take(limits::MENDERS - 1);
        self.project_mut(id).menders = others.chain([(failure.clone(), task)]).collect();
    }
}
