//! Beginning and ending the waits of an outage.

use gateraft_guards::planted;

use super::{provider_of, services_of};
use crate::{
    AttemptId, Outage, OutageWait, Outcome, ProjectId, Rejection, Reply, Service, State, Task,
    TaskEventKind, Timestamp, limits,
};

/// How much of a service's words is kept.
const REASON_CHARS: usize = 300;
/// How long a run must have lasted to show that its provider answers.
const WORKING_RUN_MS: u64 = 5 * 60 * 1000;

impl State {
    /// Holds back the project's steps that need the service. The wait is `retry_after_ms` if the
    /// service named an end, and else twice the last.
    pub(crate) fn meet_outage(
        &mut self,
        task: &mut Task,
        failed: AttemptId,
        service: Service,
        retry_after_ms: u64,
        reason: &str,
    ) {
        let line = Vec::from_iter(reason.split_whitespace()).join(" ");
        let reason: String = line.chars().take(REASON_CHARS).collect();
        let (now, key) = (self.now, (task.key.project.clone(), service.clone()));
        let new = || Outage { reason: "".into(), since: now, waits: 0, wait: None };
        let outage = self.outages.entry(key).or_insert_with(new);
        let bounds @ [first, _] = match service {
            Service::Remote => limits::REMOTE_WAIT_MS,
            _ => limits::PROVIDER_WAIT_MS,
        };
        // Steps that were running together fail together, and share one wait.
        outage.waits = outage.waits.saturating_add(outage.wait.is_none().into());
        let doubled = limits::doubled_wait(bounds, outage.waits - 1);
        let length_ms = match retry_after_ms {
            0 => doubled,
            named => named.clamp(first, limits::LONGEST_NAMED_WAIT_MS),
        };
        let until = Timestamp(now.0.saturating_add(length_ms));
        if outage.wait.is_none_or(|wait| retry_after_ms > 0 && wait.until < until) {
            outage.wait = Some(OutageWait { failed, length_ms, until });
            outage.reason = reason.as_str().into();
        }
        let until = outage.wait.map_or(until, |wait| wait.until);
        task.record(now, TaskEventKind::Outage { service, reason, until });
    }

    /// Lets steps try the service again, if `failed` began its present wait.
    pub(crate) fn end_outage_wait(
        &mut self,
        project: ProjectId,
        service: Service,
        failed: AttemptId,
    ) -> Outcome {
        let outage = self.outages.get_mut(&(project, service));
        let ended = outage.and_then(|outage| {
            outage.wait.take_if(|wait| wait.failed == failed || planted!("wait-of-its-attempt"))
        });
        ended.map(|_| Reply::Done).ok_or(Rejection::outdated("the wait is over"))
    }

    /// Forgets the outages of the services that an attempt has got through to, which is all of its
    /// own but `failing`. A wait that has begun meanwhile stays.
    pub(crate) fn end_outages_behind(
        &mut self,
        task: &Task,
        attempt_id: AttemptId,
        failing: Option<&Service>,
    ) {
        let Some(attempt) = task.attempt(attempt_id).filter(|_| !self.outages.is_empty()) else {
            return;
        };
        let services = services_of(&attempt.step, task.is_by_fallback(attempt_id));
        for service in services.take_while(|service| Some(service) != failing) {
            let key = (task.key.project.clone(), service);
            if self.outages.get(&key).is_some_and(|outage| outage.wait.is_none()) {
                self.outages.remove(&key);
            }
        }
    }

    /// Forgets the outages that a pushed draft shows to be over. An agent may write files without
    /// its provider, so that counts as back only if the run has outlasted an agent's own retries.
    pub(crate) fn end_outages_behind_draft(&mut self, task: &Task, attempt_id: AttemptId) {
        let attempt = task.attempt(attempt_id);
        let young = attempt.filter(|it| self.now.0.saturating_sub(it.started.0) < WORKING_RUN_MS);
        let doubted = young.and_then(|it| provider_of(&it.step, task.is_by_fallback(attempt_id)));
        self.end_outages_behind(task, attempt_id, doubted.as_ref());
    }

    /// Forgets the project's outages, because a person may have mended their cause.
    pub(crate) fn end_outages_of(&mut self, project: &ProjectId) {
        let keys = Vec::from_iter(self.outages.keys().filter(|(id, _)| id == project).cloned());
        keys.iter().for_each(|key| drop(self.outages.remove(key)));
    }
}
