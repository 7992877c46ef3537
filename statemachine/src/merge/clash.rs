//! Finding what a change clashes with, when it has passed its gates and fails them on a newer base.

use std::sync::Arc;

use crate::{
    Action, Capabilities, CheckOutcome, Finding, ProjectId, Revision, State, Task, TaskEventKind,
    Verdict,
};

impl Task {
    /// The revision that last passed every gate.
    pub fn approved_revision(&self) -> Option<&Revision> {
        self.accepted.iter().rfind(|revision| Some(&revision.commit) == self.approved.as_ref())
    }
}

impl State {
    /// The project's tasks that have landed, among the cluster's `count` that finished last.
    pub fn landed_lately(&self, id: &ProjectId, count: usize) -> impl Iterator<Item = Arc<Task>> {
        let newest = self.index.finished.iter().rev().take(count);
        let own = newest.filter(move |(_, key)| key.project == *id);
        own.map(|(_, key)| self.tasks[key].task()).filter(|task| task.landed_as().is_some())
    }

    /// Sends back a task that a gate has refused. If it was in the merge line and a tool has failed, it
    /// leaves the line, and a step first looks for the commit of the base that it clashes with.
    pub(crate) fn refuse(&mut self, task: &mut Task, verdict: &Verdict) {
        let mut checks = verdict.evidence.checks.iter();
        let has_failed_tool =
            checks.any(|it| it.outcome == CheckOutcome::Failed && it.cost.is_none());
        let has_moved = task.approved_revision().is_some_and(|it| it.commit != verdict.commit);
        let needs = || self.needs_of_gate(task, &verdict.gate).and(Capabilities::for_merge_queue());
        if task.merge.is_none()
            || !(has_failed_tool && has_moved)
            || !self.workers().any(|worker| worker.has(&needs()))
        {
            return self.send_back(task, verdict);
        }
        task.merge = None;
        task.end_refresh();
        task.record(self.now, TaskEventKind::LeftLine { gate: verdict.gate.clone() });
        let (gate, has_agent) = (verdict.gate.clone(), self.has_agent_for(task));
        self.enqueue(task, Action::FindClash { gate, has_agent }, None);
    }

    /// Sends the task back for its last verdict, with what it clashes with as the first finding.
    pub(super) fn take_clash(&mut self, task: &mut Task, clash: Option<String>) {
        let Some(mut verdict) = task.verdicts.last().map(|it| Verdict::clone(it)) else { return };
        if let Some((message, first)) = clash.zip(verdict.findings.first()) {
            task.record(self.now, TaskEventKind::Clash { text: message.as_str().into() });
            let check = first.check.clone();
            let (file, line, rule, severity) = Default::default();
            verdict.findings.insert(0, Finding { check, message, file, line, rule, severity });
        }
        self.send_back(task, &verdict);
    }
}
