//! [`State::apply`]: which rule each command goes to.
//!
//! Every rule makes all its checks before its first write, so a refused command changes nothing.
//! No rule checks the size or the form of its input. The leader does that at admission, before the
//! command enters the log, so those limits and their wording can change without a new format.

use gateraft_guards::guard;

use crate::{
    Actor, ClientCommand, ClusterEventKind, Command, Entry, Outcome, Reply, RequestId, State,
};

impl State {
    /// Applies an entry that the leader of `term` put in the log. There is one outcome per command.
    pub fn apply(&mut self, term: u64, entry: Entry) -> Vec<Outcome> {
        self.format = self.format();
        (self.age, self.now) = (self.age_at(entry.at), entry.at);
        let apply = |command| {
            self.actor = self.actor_of(&command);
            let outcome = self.apply_command(term, command);
            self.follow_up();
            self.actor = None;
            outcome
        };
        entry.commands.into_iter().map(apply).collect()
    }

    /// The name that the command's events are recorded under. The leader's commands have none.
    fn actor_of(&self, command: &Command) -> Option<Actor> {
        match command {
            Command::Client { by, .. } => by.clone(),
            Command::RegisterWorker { worker, .. } | Command::SignOff { worker } => {
                Some((&worker.name).into())
            }
            report => {
                let (task, attempt_id) = report.attempt()?;
                Some((&self.tasks.get(task)?.task().attempt(attempt_id)?.worker).into())
            }
        }
    }

    fn apply_command(&mut self, entry_term: u64, command: Command) -> Outcome {
        match command {
            Command::Client { id, request, .. } => self.apply_once(id, request),
            Command::RegisterWorker { worker, slots, labels, replaces } => {
                self.register_worker(worker, slots, labels, replaces)
            }
            Command::SignOff { worker } => self.sign_off(&worker),
            Command::PinRevision { task, revision } => self.pin_revision(&task, revision),
            Command::RecordRevision { task, revision, summary } => {
                self.record_revision(&task, revision, summary)
            }
            Command::RecordDraft { task, attempt_id, number, saved } => {
                self.record_draft(&task, attempt_id, number, saved)
            }
            Command::RecordCheckRun { task, run, flaky_tests } => {
                self.record_check_run(&task, run, flaky_tests)
            }
            Command::RecordGateVerdict { task, verdict } => {
                self.record_gate_verdict(&task, verdict)
            }
            Command::RecordLanding { task, landing } => self.record_landing(&task, landing),
            Command::RecordMerge { task, attempt_id, result } => {
                self.record_merge(&task, attempt_id, result)
            }
            Command::RecordPullRequest { task, attempt_id, observed } => {
                self.record_pull_request(&task, attempt_id, &observed)
            }
            Command::RecordFailure { task, attempt_id, failure, reason } => {
                self.record_failure(&task, attempt_id, failure, reason)
            }
            Command::RecordSpend { task, attempt_id, total, partial } => {
                self.record_spend(&task, attempt_id, total, partial)
            }
            Command::Suspend { task, attempt_id, number, check, cause } => {
                self.suspend(&task, attempt_id, number, check, cause)
            }
            Command::EndWait { task, attempt_id, number } => {
                self.end_wait(&task, attempt_id, number)
            }
            Command::NoteCheck { attempt_id, check } => self.note_check(attempt_id, check),
            Command::InitCluster { incarnation } => {
                self.incarnation.get_or_insert(incarnation);
                Ok(Reply::Done)
            }
            Command::RaiseFormat { to } => self.raise_format(to),
            Command::NoteCapabilities { worker, capabilities } => {
                self.note_capabilities(&worker, capabilities)
            }
            Command::Assign { task, worker } => self.assign(&task, worker),
            Command::EndDelay { task, failed } => self.end_delay(&task, failed),
            Command::EndOutageWait { project, service, failed } => {
                self.end_outage_wait(project, service, failed)
            }
            Command::NoteBase { project, tip } => self.note_base(&project, &tip),
            Command::NotePush { project, commit, has_landed } => {
                self.note_push(&project, &commit, has_landed)
            }
            Command::Rescue { attempt_id, cause, term } => {
                self.rescue(attempt_id, cause, term, entry_term)
            }
            Command::ForgetWorker { worker } => self.forget_worker(&worker),
            Command::Tick => Ok(Reply::Done),
            Command::Expire => self.expire(),
            Command::NotePullRequest { task, as_of, observed } => {
                self.note_pull_request(&task, as_of, observed.as_deref())
            }
            Command::TakeIssue { project, issue, spec } => self.take_issue(project, issue, spec),
            Command::NoteIssue { task, change } => self.note_issue(&task, change),
            Command::SeedToken(grant) => self.seed_token(grant),
            Command::NoteDelivery { webhook, up_to } => self.note_delivery(&webhook, up_to),
        }
    }

    /// Applies a client's command, unless its id is known. A retry gets the first outcome.
    fn apply_once(&mut self, id: RequestId, request: ClientCommand) -> Outcome {
        let subject = request.subject();
        if let Some(first) = self.requests.recall(&id, &subject)
            && guard!("request-once")
        {
            return first;
        }
        let outcome = self.apply_request(request);
        self.requests.remember(id, subject, outcome.clone());
        outcome
    }

    /// What a client's command would get for an answer now.
    pub fn preview(&self, request: ClientCommand) -> Outcome {
        self.clone().apply_request(request)
    }

    fn apply_request(&mut self, request: ClientCommand) -> Outcome {
        match request {
            ClientCommand::ApplyProject { project, config } => self.apply_project(project, config),
            ClientCommand::Submit { task, spec } => self.submit(task, spec),
            ClientCommand::Cancel { task } => self.cancel(&task),
            ClientCommand::Import { project, tasks, mode } => self.import(&project, &tasks, mode),
            ClientCommand::Edit { task, edit } => self.edit_task(&task, &edit),
            ClientCommand::Reopen { task } => self.reopen(&task),
            ClientCommand::RemoveProject { project, force } => self.remove_project(&project, force),
            ClientCommand::Unblock { task, budget, max_gate_corrections, note, fresh } => {
                self.unblock(&task, budget, max_gate_corrections, note, fresh)
            }
            ClientCommand::Update { task, branch } => self.update(&task, branch),
            ClientCommand::MarkDone { task } => self.mark_done(&task),
            ClientCommand::Retry { task, fresh } => self.retry(&task, fresh),
            ClientCommand::Answer { task, text } => self.answer(&task, text),
            ClientCommand::RetryBlocked { project } => self.retry_blocked(&project),
            ClientCommand::Merge { task, commit, accepts_concerns } => {
                self.merge(&task, commit.as_deref(), accepts_concerns)
            }
            ClientCommand::MergeNamed { project, tasks, seen } => {
                self.merge_named(&project, &tasks, &seen)
            }
            ClientCommand::MergeAll { project } => self.merge_all(&project),
            ClientCommand::RequestChanges { task, comment } => self.request_changes(&task, comment),
            ClientCommand::SetPaused { project, paused } => self.set_paused(&project, paused),
            ClientCommand::Parallelize { project, module } => self.parallelize(&project, &module),
            ClientCommand::Retire { project, agent } => self.retire_added(&project, &agent),
            ClientCommand::Rearm { project, agent } => self.rearm(&project, agent.as_deref()),
            ClientCommand::Drain { worker } => self.drain(&worker),
            ClientCommand::CreateToken(grant) => self.create_token(grant),
            ClientCommand::RevokeToken { name } => self.revoke_token(&name),
            ClientCommand::SetWebhook { name, target } => self.set_webhook(name, target),
            ClientCommand::RemoveWebhook { name } => self.remove_webhook(name),
            ClientCommand::SetClusterPaused { paused } => self.set_cluster_paused(paused),
            ClientCommand::Configure { retention_ms, quota_bytes } => {
                self.configure(retention_ms, quota_bytes)
            }
            ClientCommand::OperatorAction(action) => {
                self.add_to_journal(ClusterEventKind::OperatorAction(action));
                Ok(Reply::Done)
            }
            ClientCommand::AnswerApproval { id, allowed } => self.answer_permission(id, allowed),
        }
    }
}
