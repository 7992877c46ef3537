//! Checks that an outage blocks no task, that no step starts into one, and when the fallback agent
//! runs.

use gateraft_statemachine::{
    AttemptId, BlockOrigin, ClientCommand, Command, Failure, Phase, Reply, Service, StepKind,
    TaskKey,
};

use super::agent_model::Transition;
use crate::world::World;

impl World {
    /// Follows an accepted command.
    pub(super) fn check_outages(
        &mut self,
        transition: &Transition,
        reply: &Reply,
    ) -> Result<(), String> {
        let Transition { command, before, after, .. } = *transition;
        match (command, reply) {
            (Command::RecordFailure { task, attempt_id, failure, .. }, _)
                if before.running(*attempt_id).is_some() =>
            {
                let (service, row) = match failure {
                    Failure::RemoteOutage => (Some(Service::Remote), "outage: of the remote"),
                    Failure::ProviderOutage { .. } => {
                        (self.provider_of(task, *attempt_id), "outage: of a provider")
                    }
                    _ => return Ok(()),
                };
                self.coverage.count(row);
                self.history.awaited.extend(service.map(|service| (task.project.clone(), service)));
                let phase = after.task(task).map_err(|error| error.to_string())?.phase.clone();
                let is_blocked =
                    matches!(phase, Phase::Blocked(it) if it.origin != BlockOrigin::Budget);
                require!(!is_blocked, "an outage blocks {task}");
            }
            (Command::EndOutageWait { project, service, .. }, _) => {
                self.coverage.count("outage: its wait ended by itself");
                self.history.awaited.remove(&(project.clone(), service.clone()));
            }
            (
                Command::Client {
                    request: ClientCommand::SetPaused { project, paused: false },
                    ..
                },
                _,
            )
            | (
                Command::Client { request: ClientCommand::ApplyProject { project, .. }, .. },
                Reply::Project { changed: true, .. },
            ) => {
                self.history.awaited.retain(|(id, _)| id != project);
            }
            (Command::Assign { task, .. }, Reply::Assigned(attempt_id)) => {
                let step = &self.history.attempts[attempt_id].step;
                let runs_agent = self.is_paid(task, step);
                let provider = self.provider_of(task, *attempt_id).filter(|_| runs_agent);
                let remote = (*step != StepKind::Publish).then_some(&Service::Remote);
                for service in provider.iter().chain(remote) {
                    let is_out =
                        self.history.awaited.contains(&(task.project.clone(), service.clone()));
                    require!(!is_out, "{step} of {task} starts while {service} is waited for");
                }
                self.check_writer(task, *attempt_id, provider)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Requires that the fallback agent runs only for a cause, and makes each last correction
    /// unless its own provider is out.
    fn check_writer(
        &mut self,
        task: &TaskKey,
        attempt_id: AttemptId,
        provider: Option<Service>,
    ) -> Result<(), String> {
        let is_out = |service| self.history.awaited.contains(&(task.project.clone(), service));
        let is_last = self.history.attempts[&attempt_id].step == StepKind::Correct
            && self
                .history
                .task_models
                .get(task)
                .is_some_and(|it| it.course.is_at_last_correction());
        match provider {
            Some(Service::Fallback) if is_last => {
                self.coverage.count("fallback: the last correction")
            }
            Some(Service::Fallback) if is_out(Service::Agent) => {
                self.coverage.count("fallback: in an outage")
            }
            Some(Service::Fallback) => {
                return Err(format!("the fallback agent gets {task} for no cause"));
            }
            Some(Service::Agent) if is_last && !is_out(Service::Fallback) => {
                let state = self.history.state();
                let has_one = state.task(task).is_ok_and(|task| {
                    state.config_of(&task).agent.as_ref().is_some_and(|it| it.fallback.is_some())
                });
                require!(!has_one, "the first agent makes the last correction of {task}");
            }
            _ => {}
        }
        Ok(())
    }

    fn provider_of(&self, task: &TaskKey, attempt_id: AttemptId) -> Option<Service> {
        let is_fallback =
            self.history.state().task(task).is_ok_and(|it| it.is_by_fallback(attempt_id));
        match &self.history.attempts.get(&attempt_id)?.step {
            StepKind::Gate(gate) | StepKind::GateCandidate { gate, .. } => {
                Some(Service::Reviewer(gate.clone()))
            }
            step if step.is_dev() => {
                Some(if is_fallback { Service::Fallback } else { Service::Agent })
            }
            _ => None,
        }
    }

    /// Whether this step of the task runs an agent.
    pub(super) fn is_paid(&self, task: &TaskKey, step: &StepKind) -> bool {
        self.params.is_paid(step) && !(step.is_dev() && self.holds_finished_work(task))
    }
}
