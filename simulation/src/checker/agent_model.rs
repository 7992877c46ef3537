//! A second model of each project's agents and holds, compared with the state after each command.

use std::collections::{BTreeMap, BTreeSet};

use gateraft_statemachine::TaskEventKind::{
    AwaitingUser, AwaitsWorkBelow, CannotStack, LandedLate, MergeRequested,
};
use gateraft_statemachine::{
    AgentId, AttemptId, Budget, ClientCommand, Command, DevAgent, Failure, Money, ProjectId, State,
    Status, TaskId, TaskKey, Timestamp,
};

use super::evidence::new_events;
use crate::world::World;

#[derive(Default)]
pub(super) struct AgentModel {
    paused: bool,
    spent_by_day: BTreeMap<u64, u64>,
    crashes_in_a_row: u32,
    blocked_in_a_row: BTreeMap<AgentId, BTreeSet<TaskId>>,
}

/// One accepted command that is no repeat, with the states on either side of it.
#[derive(Clone, Copy)]
pub(super) struct Transition<'a> {
    pub command: &'a Command,
    pub at: Timestamp,
    pub before: &'a State,
    pub after: &'a State,
}

type Rows = BTreeMap<AgentId, DevAgent>;

fn rows(state: &State, project: &ProjectId) -> Rows {
    let agents = state.project(project).into_iter().flat_map(|project| project.agents());
    agents.map(|(id, row)| (id.clone(), row.clone())).collect()
}

impl AgentModel {
    /// Adds to the day what the command has added to any attempt's cost. Only an attempt that
    /// reports, or that was running, can change.
    fn follow_spend(&mut self, project: &ProjectId, day: u64, transition: &Transition) {
        let running = transition.before.registry().map(|(id, entry)| (&entry.task, *id));
        let mut attempts: BTreeSet<_> = running.collect();
        if let Command::RecordSpend { task, attempt_id, .. } = transition.command {
            attempts.insert((task, *attempt_id));
        }
        for (task, id) in attempts.into_iter().filter(|(task, _)| task.project == *project) {
            let ((before, _), (after, first_day)) =
                (cost(transition.before, task, id), cost(transition.after, task, id));
            if after > before || after < before && first_day == day {
                let spent = self.spent_by_day.entry(day).or_default();
                *spent = (*spent + after).saturating_sub(before);
            }
        }
    }
}

impl World {
    pub(super) fn check_agent_models(&mut self, transition: &Transition) -> Result<(), String> {
        for (project, _) in transition.after.projects() {
            let mut model = self.history.agent_models.remove(project).unwrap_or_default();
            let result =
                self.check_holds(&mut model, project, transition).and_then(|()| {
                    match self.has_forge() {
                        true => Ok(()),
                        false => self.check_agents(&mut model, project, transition),
                    }
                });
            self.history.agent_models.insert(project.clone(), model);
            result?;
        }
        Ok(())
    }

    fn check_holds(
        &mut self,
        model: &mut AgentModel,
        id: &ProjectId,
        transition: &Transition,
    ) -> Result<(), String> {
        let day = transition.at.0 / 86_400_000;
        model.follow_spend(id, day, transition);
        match transition.command {
            Command::Client { request: ClientCommand::SetPaused { project, paused }, .. }
                if project == id =>
            {
                model.paused = *paused;
            }
            Command::Assign { task: key, .. } if key.project == *id => {
                require!(!model.paused, "a step of {key} starts while its project is paused");
                let task = transition.after.task(key).map_err(|error| error.to_string())?;
                // Finished work is pushed whatever has become of the work below it.
                require!(
                    self.has_forge()
                        || !self.history.has_open_dependency(key)
                        || self.holds_finished_work(key),
                    "{key} starts before its dependencies are done"
                );
                let spent = model.spent_by_day.get(&day).copied().unwrap_or(0);
                // The state keeps only so many days.
                let is_spent = model.spent_by_day.len() <= 8
                    && self.params.daily_budget_micros.is_some_and(|budget| spent >= budget);
                let is_paid = task.step().is_some_and(|step| self.is_paid(key, &step.kind));
                require!(
                    !(is_paid && is_spent),
                    "P7: an agent starts on {key}, and the day's budget is spent"
                );
            }
            Command::Tick => self.coverage.count("hold: a new day let agents start"),
            _ => {}
        }
        Ok(())
    }

    fn check_agents(
        &mut self,
        model: &mut AgentModel,
        id: &ProjectId,
        transition: &Transition,
    ) -> Result<(), String> {
        let (before, after) = (rows(transition.before, id), rows(transition.after, id));
        let crashed = self.follow_crashes(model, id, transition);
        let is_blameless = match transition.command {
            Command::RecordFailure {
                failure: Failure::Question | Failure::PushRefused, ..
            } => true,
            Command::Client { request: ClientCommand::Edit { edit, .. }, .. } => {
                edit.budget.is_none()
            }
            Command::RecordFailure {
                failure: Failure::RemoteOutage | Failure::ProviderOutage { .. },
                attempt_id,
                ..
            } => transition.before.running(*attempt_id).is_some_and(|it| it.action.kind().is_dev()),
            _ => false,
        };
        for (agent, old) in &before {
            let new = after.get(agent);
            let Some(held) =
                old.task.clone().filter(|_| new.is_none_or(|new| new.task != old.task))
            else {
                continue;
            };
            let key = TaskKey { project: id.clone(), task: held.clone() };
            let events = new_events(transition.before, transition.after, &key);
            let is_moved = transition
                .after
                .active_task(&key)
                .is_some_and(|it| it.wants_rebase && !it.spec.after.is_empty());
            let streak = model.blocked_in_a_row.entry(agent.clone()).or_default();
            match transition.after.task(&key).map_err(|error| error.to_string())?.status() {
                _ if crashed == Some(&key) => streak.clear(),
                _ if is_blameless => {}
                _ if events.iter().any(|it| matches!(it, AwaitingUser | MergeRequested { .. })) => {
                    streak.clear()
                }
                // The work below it has changed, or an earlier push of it has landed.
                _ if events
                    .iter()
                    .any(|it| matches!(it, AwaitsWorkBelow | CannotStack { .. } | LandedLate)) => {}
                _ if is_moved => {}
                _ if transition.after.task(&key).is_ok_and(|it| it.base_wait().is_some()) => {}
                // A person has restarted it after the work below had lost its approval.
                Status::Todo if self.history.has_open_dependency(&key) => {}
                Status::Blocked => drop(streak.insert(held)),
                Status::Cancelled | Status::ChangesRequested => {}
                Status::Done if transition.before.is_paused() => {}
                status => return Err(format!("{agent} has lost {key}, which is {status}")),
            }
        }
        model.blocked_in_a_row.retain(|agent, _| after.contains_key(agent));
        let budget = Budget::Limited(Money { micros: self.params.budget_micros });
        for (agent, row) in &after {
            let must_halt = model.blocked_in_a_row.get(agent).is_some_and(|tasks| tasks.len() >= 3);
            require!(row.is_halted() == must_halt, "{agent} of {id} should be halted: {must_halt}");
            if must_halt && !before[agent].is_halted() {
                self.coverage.count("agent: halted");
            }
            let keeps_ceilings = row.ceilings.budget == budget
                && row.ceilings.max_gate_corrections == self.params.max_gate_corrections;
            require!(keeps_ceilings, "P7: {agent} of {id} has the ceilings {:?}", row.ceilings);
            let was_crashed =
                |old: &DevAgent| crashed.is_some_and(|key| old.task.as_ref() == Some(&key.task));
            let is_fresh = before.get(agent).is_none_or(was_crashed);
            let is_added = matches!(
                transition.command,
                Command::Client { request: ClientCommand::Parallelize { .. }, .. }
            );
            require!(
                !is_fresh || is_added || model.crashes_in_a_row < 3,
                "{agent} of {id} starts after {} crashes in a row",
                model.crashes_in_a_row
            );
        }
        Ok(())
    }

    /// Returns the task whose agent this command reports as crashed. Each project has one module.
    fn follow_crashes<'a>(
        &mut self,
        model: &mut AgentModel,
        id: &ProjectId,
        transition: &Transition<'a>,
    ) -> Option<&'a TaskKey> {
        let is_first = |attempt_id: AttemptId| {
            transition.before.running(attempt_id).is_some_and(|r| r.task.project == *id)
        };
        let ended_by_itself = match transition.command {
            Command::RecordFailure { task, attempt_id, failure: Failure::AgentCrashed, .. }
                if is_first(*attempt_id) =>
            {
                model.crashes_in_a_row += 1;
                self.coverage.count(match model.crashes_in_a_row {
                    ..3 => "agent: crashed",
                    _ => "agent: crashed, and none replaced it",
                });
                return Some(task);
            }
            Command::RecordFailure {
                attempt_id,
                failure: Failure::AgentFailed | Failure::Question,
                ..
            } => is_first(*attempt_id),
            Command::RecordRevision { revision, .. } => is_first(revision.attempt_id),
            Command::Client { request: ClientCommand::Rearm { project, .. }, .. }
                if project == id =>
            {
                model.blocked_in_a_row.retain(|_, tasks| tasks.len() < 3);
                if model.crashes_in_a_row >= 3 {
                    model.crashes_in_a_row = 0;
                }
                false
            }
            _ => false,
        };
        if ended_by_itself && model.crashes_in_a_row < 3 {
            model.crashes_in_a_row = 0;
        }
        None
    }
}

/// What the attempt counts as, and the day on which it started.
fn cost(state: &State, task: &TaskKey, attempt_id: AttemptId) -> (u64, u64) {
    let attempt = state.task(task).ok().and_then(|task| task.attempt(attempt_id).cloned());
    attempt.map_or((0, 0), |attempt| {
        (attempt.counted_cost().unwrap_or_default().micros, attempt.started.0 / 86_400_000)
    })
}
