//! The rules, one file for each subject.
//!
//! Every rule makes all its checks before its first write, so a refused command changes nothing.

mod access;
mod agents;
mod backlog;
mod cluster;
mod dispatch;
mod merging;
mod projects;
mod pull_requests;
mod rescue;
mod results;
mod steps;
mod suspensions;
mod tasks;
mod verdicts;
mod webhooks;
mod workers;

use crate::{Actor, Command, Entry, Happening, Outcome, Reply, Request, RequestId, State};

impl State {
    /// Applies an entry that the leader of `term` put in the log. There is one outcome per command.
    pub fn apply(&mut self, term: u64, entry: Entry) -> Vec<Outcome> {
        self.version = self.version.max(entry.version);
        (self.age, self.now) = (self.age_at(entry.at), entry.at);
        let apply = |command| {
            self.actor = self.actor_of(&command);
            let outcome = self.apply_command(term, command);
            self.actor = None;
            outcome
        };
        entry.commands.into_iter().map(apply).collect()
    }

    fn actor_of(&self, command: &Command) -> Option<Actor> {
        match command {
            Command::Client { by, .. } => by.clone(),
            Command::RegisterWorker { worker, .. } | Command::SignOff { worker } => {
                Some((&worker.name).into())
            }
            report => {
                let (task, token) = report.attempt()?;
                Some((&self.tasks.get(task)?.task().attempt(token)?.worker).into())
            }
        }
    }

    fn apply_command(&mut self, entry_term: u64, command: Command) -> Outcome {
        command.validate()?;
        match command {
            Command::Client { id, request, .. } => self.apply_once(id, request),
            Command::RegisterWorker { worker, slots, labels, replaces } => {
                self.register_worker(worker, slots, labels, replaces)
            }
            Command::SignOff { worker } => self.sign_off(&worker),
            Command::PinRevision { task, revision } => self.pin_revision(&task, revision),
            Command::RecordRevision { task, revision } => self.record_revision(&task, revision),
            Command::RecordGateVerdict { task, verdict } => {
                self.record_gate_verdict(&task, verdict)
            }
            Command::RecordLanding { task, landing } => self.record_landing(&task, landing),
            Command::RecordMerge { task, token, result } => self.record_merge(&task, token, result),
            Command::RecordPullRequest { task, token, sighting } => {
                self.record_pull_request(&task, token, &sighting)
            }
            Command::RecordFailure { task, token, failure, reason } => {
                self.record_failure(&task, token, failure, reason)
            }
            Command::RecordSpend { task, token, total, partial } => {
                self.record_spend(&task, token, total, partial)
            }
            Command::Suspend { task, token, number, check, cause } => {
                self.suspend(&task, token, number, check, cause)
            }
            Command::EndWait { task, token, number } => self.end_wait(&task, token, number),
            Command::NoteCheck { token, check } => self.note_check(token, check),
            Command::Found { incarnation } => {
                self.incarnation.get_or_insert(incarnation);
                Ok(Reply::Done)
            }
            Command::Assign { task, worker } => self.assign(&task, worker),
            Command::EndDelay { task, failed } => self.end_delay(&task, failed),
            Command::Rescue { token, cause, term } => self.rescue(token, cause, term, entry_term),
            Command::ForgetWorker { worker } => self.forget_worker(&worker),
            Command::Tick => Ok(Reply::Done),
            Command::Expire => self.expire(),
            Command::NoteSighting { task, as_of, sighting } => {
                self.note_sighting(&task, as_of, sighting.as_deref())
            }
            Command::SeedToken(grant) => self.seed_token(grant),
            Command::NoteDelivery { webhook, up_to } => self.note_delivery(&webhook, up_to),
        }
    }

    fn apply_once(&mut self, id: RequestId, request: Request) -> Outcome {
        let subject = request.subject();
        if let Some(first) = self.requests.recall(&id, &subject) {
            return first;
        }
        let outcome = match request {
            Request::ApplyProject { project, pipeline } => self.apply_project(project, pipeline),
            Request::Submit { task, spec } => self.submit(task, spec),
            Request::Cancel { task } => self.cancel(&task),
            Request::Import { project, tasks } => self.import(&project, &tasks),
            Request::Unblock { task, budget, max_gate_corrections, note } => {
                self.unblock(&task, budget, max_gate_corrections, note)
            }
            Request::Update { task, branch } => self.update(&task, branch),
            Request::MarkDone { task } => self.mark_done(&task),
            Request::Retry { task } => self.retry(&task),
            Request::RetryBlocked { project } => self.retry_blocked(&project),
            Request::Merge { task, commit } => self.merge(&task, commit.as_deref()),
            Request::RequestChanges { task, comment } => self.request_changes(&task, comment),
            Request::SetPaused { project, paused } => self.set_paused(&project, paused),
            Request::Parallelize { project, module } => self.parallelize(&project, &module),
            Request::Retire { project, agent } => self.retire_added(&project, &agent),
            Request::Rearm { project, agent } => self.rearm(&project, agent.as_deref()),
            Request::Drain { worker } => self.drain(&worker),
            Request::CreateToken(grant) => self.create_token(grant),
            Request::RevokeToken { name } => self.revoke_token(&name),
            Request::SetWebhook { name, target } => self.set_webhook(name, target),
            Request::RemoveWebhook { name } => self.remove_webhook(name),
            Request::SetClusterPaused { paused } => self.set_cluster_paused(paused),
            Request::Configure { retention_ms, quota_bytes } => {
                self.configure(retention_ms, quota_bytes)
            }
            Request::Order(order) => {
                self.announce(Happening::Order(order));
                Ok(Reply::Done)
            }
            Request::AnswerApproval { id, allowed } => self.answer_approval(id, allowed),
        };
        self.requests.remember(id, subject, outcome.clone());
        outcome
    }
}
