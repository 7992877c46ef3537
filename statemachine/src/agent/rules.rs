//! Starting, scaling, halting and replacing dev agents, and which task each one holds.

use crate::index::Change;
use crate::{
    AgentEvent, AgentId, DevAgent, EventKind, Happening, ModuleName, Outcome, Phase, Project,
    ProjectId, Rejection, Reply, State, Task, Tenure, limits,
};

impl State {
    /// Brings the rows in line with the current settings. `rescale` drops added agents too.
    pub(super) fn staff(&mut self, id: &ProjectId, rescale: bool) {
        let project = self.projects[id].clone();
        let ceilings = project.current().ceilings;
        for (agent, row) in project.agents() {
            let row = DevAgent { ceilings, ..row.clone() };
            let has_module = project.current().has_module(&agent.module);
            if project.current().calls_for(agent) {
                self.put_agent(id, agent, Some(DevAgent { tenure: Tenure::Configured, ..row }));
            } else if row.tenure == Tenure::Added && has_module && !rescale {
                self.put_agent(id, agent, Some(row));
            } else {
                self.retire(id, agent, row);
            }
        }
        let kept = project.crashes.clone().into_iter();
        self.project_mut(id).crashes =
            kept.filter(|(module, _)| project.current().has_module(module)).collect();
        let Some(wanted) = &project.current().agent else { return };
        for module in &wanted.modules {
            for number in 1..=wanted.parallel {
                self.start_if_called_for(id, &AgentId { module: module.clone(), number });
            }
        }
    }

    pub(super) fn parallelize(&mut self, id: &ProjectId, module: &ModuleName) -> Outcome {
        let project = self.project(id)?;
        let base = project.agents.get(&AgentId::base(module));
        let Some(base) = base.filter(|base| base.tenure == Tenure::Configured) else {
            let (project, module, has_crashed) =
                (id.clone(), module.clone(), project.is_stopped(module));
            return Err(Rejection::NoBaseAgent { project, module, has_crashed });
        };
        Rejection::unless_room("agents", project.agents.len(), limits::AGENTS)?;
        let mut agent = AgentId::base(module);
        while project.agents.contains_key(&agent) || project.current().calls_for(&agent) {
            agent.number += 1;
        }
        self.put_agent(id, &agent, Some(DevAgent::new(base.ceilings, Tenure::Added)));
        self.record(id, AgentEvent::Parallelized(agent.clone()));
        Ok(Reply::Agents(vec![agent]))
    }

    /// Undoes a `parallelize`.
    pub(super) fn retire_added(&mut self, id: &ProjectId, name: &str) -> Outcome {
        let found = self.project(id)?.agents().find(|(agent, _)| agent.to_string() == name);
        let (agent, row) = found.ok_or_else(|| unknown_agent(id, name))?;
        let (agent, row) = (agent.clone(), row.clone());
        if row.tenure == Tenure::Configured {
            return Err(Rejection::ConfiguredAgent(agent));
        }
        self.retire(id, &agent, row);
        Ok(Reply::Agents(vec![agent]))
    }

    /// `name` is an agent's or a module's. Without one, every agent of the project is meant.
    pub(super) fn rearm(&mut self, id: &ProjectId, name: Option<&str>) -> Outcome {
        let project = self.project(id)?.clone();
        let configured = project.current().agent.iter().flat_map(|wanted| {
            let numbers = 1..=wanted.parallel;
            let all = move |module: &ModuleName| {
                let module = module.clone();
                numbers.clone().map(move |number| AgentId { module: module.clone(), number })
            };
            wanted.modules.iter().flat_map(all)
        });
        let crashed = configured.filter(|agent| !project.agents.contains_key(agent));
        let is_meant = |agent: &AgentId| {
            name.is_none_or(|name| agent.to_string() == name || agent.module.as_str() == name)
        };
        let meant: Vec<_> =
            project.agents.keys().cloned().chain(crashed).filter(is_meant).collect();
        if let Some(name) = name.filter(|_| meant.is_empty()) {
            return Err(unknown_agent(id, name));
        }
        for agent in &meant {
            if project.is_stopped(&agent.module) {
                self.project_mut(id).crashes.remove(&agent.module);
            }
            if let Some(row) = project.agents.get(agent).filter(|row| row.is_halted()) {
                self.put_agent(id, agent, Some(DevAgent { blocked: Vec::new(), ..row.clone() }));
                self.record(id, AgentEvent::Rearmed(agent.clone()));
            }
        }
        self.staff(id, false);
        let was_out = |agent: &&AgentId| project.agents.get(*agent).is_none_or(DevAgent::is_halted);
        let able = self.projects[id].agents().filter(|(_, row)| !row.is_halted());
        Ok(Reply::Agents(able.map(|(agent, _)| agent).filter(was_out).cloned().collect()))
    }

    /// Gives the task to its module's first idle agent, if it has none and there is one.
    pub(super) fn claim(&mut self, task: &mut Task) {
        let id = task.key.project.clone();
        let idle = self.first_idle_agent(&id, &task.module).filter(|_| task.agent.is_none());
        let Some(agent) = idle else { return };
        let row = self.projects[&id].agents[&agent].clone();
        task.ceilings.get_or_insert(row.ceilings);
        self.put_agent(&id, &agent, Some(DevAgent { task: Some(task.key.task.clone()), ..row }));
        task.record(self.now, EventKind::Claimed { agent: agent.clone() });
        task.agent = Some(agent);
    }

    /// Frees the agent of a task that has come to rest in its present phase.
    pub(super) fn release_agent(&mut self, task: &mut Task) {
        let Some(agent) = task.agent.take() else { return };
        let id = &task.key.project;
        let mut row = DevAgent { task: None, ..self.projects[id].agents[&agent].clone() };
        match task.phase {
            Phase::Blocked(_) if !row.blocked.contains(&task.key.task) => {
                row.blocked.push(task.key.task.clone());
            }
            Phase::AwaitingUser => row.blocked.clear(),
            _ if task.is_being_published() => row.blocked.clear(),
            _ => {}
        }
        if row.tenure == Tenure::Retiring {
            return self.retire(id, &agent, row);
        }
        if row.is_halted() {
            self.record(id, AgentEvent::Halted(agent.clone()));
        }
        self.put_agent(id, &agent, Some(row));
    }

    /// The task's agent loses its row for good. One that starts under its id is a fresh one.
    pub(super) fn bury_agent(&mut self, task: &mut Task, reason: &str) {
        let Some(agent) = task.agent.take() else { return };
        let id = &task.key.project;
        self.put_agent(id, &agent, None);
        self.record(id, AgentEvent::Crashed(agent.clone(), task.key.task.clone()));
        let project = self.project_mut(id);
        if project.current().has_module(&agent.module) {
            let crashes = project.crashes.entry(agent.module.clone()).or_default();
            crashes.count = crashes.count.saturating_add(1);
            crashes.last_reason = reason.lines().next().unwrap_or_default().into();
            if crashes.count == limits::CRASHES_IN_A_ROW {
                self.record(id, AgentEvent::Stopped(agent.module.clone()));
            }
        }
        self.start_if_called_for(id, &agent);
        task.record(self.now, EventKind::AgentCrashed { agent, reason: reason.into() });
    }

    /// An agent of the task's module has ended a run by itself. A stop still waits for a person.
    pub(super) fn end_crash_streak(&mut self, task: &Task) {
        let project = self.project_mut(&task.key.project);
        if !project.is_stopped(&task.module) {
            project.crashes.remove(&task.module);
        }
    }

    fn start_if_called_for(&mut self, id: &ProjectId, agent: &AgentId) {
        let project = &self.projects[id];
        let is_missing = project.current().calls_for(agent) && !project.agents.contains_key(agent);
        if is_missing && !project.is_stopped(&agent.module) {
            let row = DevAgent::new(project.current().ceilings, Tenure::Configured);
            self.put_agent(id, agent, Some(row));
            self.record(id, AgentEvent::Started(agent.clone()));
        }
    }

    fn retire(&mut self, id: &ProjectId, agent: &AgentId, row: DevAgent) {
        if row.task.is_some() {
            self.put_agent(id, agent, Some(DevAgent { tenure: Tenure::Retiring, ..row }));
        } else {
            self.put_agent(id, agent, None);
            self.record(id, AgentEvent::Retired(agent.clone()));
        }
    }

    fn put_agent(&mut self, id: &ProjectId, agent: &AgentId, row: Option<DevAgent>) {
        let is_idle = row.as_ref().is_some_and(DevAgent::is_idle);
        self.index.update_idle(if is_idle { Change::Add } else { Change::Remove }, id, agent);
        let Project { agents, .. } = self.project_mut(id);
        match row {
            Some(row) => agents.insert(agent.clone(), row),
            None => agents.remove(agent),
        };
    }

    fn record(&mut self, id: &ProjectId, event: AgentEvent) {
        let (now, by) = (self.now, self.actor.clone());
        self.project_mut(id).record(now, by, event.clone());
        self.announce(Happening::Agent(id.clone(), event));
    }
}

fn unknown_agent(project: &ProjectId, name: &str) -> Rejection {
    Rejection::UnknownAgent { project: project.clone(), name: name.into() }
}
