//! Starting, scaling, halting and replacing dev agents, and which task each one holds.

use gateraft_guards::guard;

use crate::index::Change;
use crate::{
    AgentEvent, AgentId, AgentOrigin, ClusterEventKind, Counted, DevAgent, ModuleName, Outcome,
    Phase, Project, ProjectId, Rejection, Reply, State, Task, TaskEventKind, limits,
};

impl State {
    /// Starts and retires agents until they match the current config. With `rescale`, it also
    /// retires those that `parallelize` added.
    pub(crate) fn reconcile_agents(&mut self, id: &ProjectId, rescale: bool) {
        let project = self.projects[id].clone();
        let ceilings = project.current().ceilings;
        for (agent, row) in project.agents() {
            let row = DevAgent { ceilings, ..row.clone() };
            let has_module = project.current().has_module(&agent.module);
            if project.current().includes_agent(agent) {
                self.put_agent(
                    id,
                    agent,
                    Some(DevAgent { origin: AgentOrigin::Configured, ..row }),
                );
            } else if row.origin == AgentOrigin::Added && has_module && !rescale {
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
                self.start_if_configured(id, &AgentId { module: module.clone(), number });
            }
        }
    }

    /// Adds an agent to a module, with the ceilings of its base agent.
    pub(crate) fn parallelize(&mut self, id: &ProjectId, module: &ModuleName) -> Outcome {
        let project = self.project(id)?;
        let base = project.agents.get(&AgentId::base(module));
        let Some(base) = base.filter(|base| base.origin == AgentOrigin::Configured) else {
            let (project, module, has_crashed) =
                (id.clone(), module.clone(), project.is_stopped(module));
            return Err(Rejection::NoBaseAgent { project, module, has_crashed });
        };
        Rejection::unless_room(Counted::Agents, project.agents.len(), limits::AGENTS)?;
        let mut agent = AgentId::base(module);
        while project.agents.contains_key(&agent) || project.current().includes_agent(&agent) {
            agent.number += 1;
        }
        self.put_agent(id, &agent, Some(DevAgent::new(base.ceilings, AgentOrigin::Added)));
        self.record(id, AgentEvent::Parallelized(agent.clone()));
        Ok(Reply::Agents(vec![agent]))
    }

    /// Retires an agent that `parallelize` added.
    pub(crate) fn retire_added(&mut self, id: &ProjectId, name: &str) -> Outcome {
        let found = self.project(id)?.agents().find(|(agent, _)| agent.to_string() == name);
        let (agent, row) = found.ok_or_else(|| unknown_agent(id, name))?;
        let (agent, row) = (agent.clone(), row.clone());
        if row.origin == AgentOrigin::Configured {
            return Err(Rejection::ConfiguredAgent(agent));
        }
        self.retire(id, &agent, row);
        Ok(Reply::Agents(vec![agent]))
    }

    /// Ends halts and stops, and replies with the agents that can work again. `name` is an agent's
    /// or a module's. Without one, every agent of the project is meant.
    pub(crate) fn rearm(&mut self, id: &ProjectId, name: Option<&str>) -> Outcome {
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
        self.reconcile_agents(id, false);
        let could_not_work =
            |agent: &&AgentId| project.agents.get(*agent).is_none_or(DevAgent::is_halted);
        let able = self.projects[id].agents().filter(|(_, row)| !row.is_halted());
        Ok(Reply::Agents(able.map(|(agent, _)| agent).filter(could_not_work).cloned().collect()))
    }

    /// Gives the task to its module's first idle agent, if it has none and there is one.
    pub(crate) fn claim(&mut self, task: &mut Task) {
        let id = task.key.project.clone();
        let idle = self.first_idle_agent(&id, &task.module).filter(|_| task.agent.is_none());
        let Some(agent) = idle else { return };
        let row = self.projects[&id].agents[&agent].clone();
        task.fix_ceilings(row.ceilings);
        self.put_agent(&id, &agent, Some(DevAgent { task: Some(task.key.task.clone()), ..row }));
        task.record(self.now, TaskEventKind::Claimed { agent: agent.clone() });
        task.agent = Some(agent);
    }

    /// Frees the task's agent. The task's present phase decides whether this counts towards a halt.
    pub(crate) fn release_agent(&mut self, task: &mut Task) {
        let Some(agent) = task.agent.take() else { return };
        let id = &task.key.project;
        let mut row = DevAgent { task: None, ..self.projects[id].agents[&agent].clone() };
        match task.phase {
            Phase::Blocked(ref block) if !block.counts_toward_a_halt() => {}
            Phase::Blocked(_) if !row.blocked.contains(&task.key.task) => {
                row.blocked.push(task.key.task.clone());
            }
            Phase::AwaitingUser => row.blocked.clear(),
            _ if task.is_being_published() => row.blocked.clear(),
            _ => {}
        }
        if row.origin == AgentOrigin::Retiring {
            return self.retire(id, &agent, row);
        }
        if row.is_halted() {
            self.record(id, AgentEvent::Halted(agent.clone()));
        }
        self.put_agent(id, &agent, Some(row));
    }

    /// Removes the task's agent and counts the crash. If the config includes that agent and its
    /// module is not stopped, a fresh one starts under its id.
    pub(crate) fn remove_crashed_agent(&mut self, task: &mut Task, reason: &str) {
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
        self.start_if_configured(id, &agent);
        task.record(self.now, TaskEventKind::AgentCrashed { agent, reason: reason.into() });
    }

    /// Resets the module's count of crashes, after a run that ended without one. A module that is
    /// stopped stays so until a person rearms it.
    pub(crate) fn end_crash_streak(&mut self, task: &Task) {
        let project = self.project_mut(&task.key.project);
        if !project.is_stopped(&task.module) {
            project.crashes.remove(&task.module);
        }
    }

    fn start_if_configured(&mut self, id: &ProjectId, agent: &AgentId) {
        let project = &self.projects[id];
        let is_missing =
            project.current().includes_agent(agent) && !project.agents.contains_key(agent);
        if is_missing && !(project.is_stopped(&agent.module) && guard!("crashes-stop-a-module")) {
            let row = DevAgent::new(project.current().ceilings, AgentOrigin::Configured);
            self.put_agent(id, agent, Some(row));
            self.record(id, AgentEvent::Started(agent.clone()));
        }
    }

    /// Removes an agent now or, if it holds a task, once it has let go of that.
    fn retire(&mut self, id: &ProjectId, agent: &AgentId, row: DevAgent) {
        if row.task.is_some() {
            self.put_agent(id, agent, Some(DevAgent { origin: AgentOrigin::Retiring, ..row }));
        } else {
            self.put_agent(id, agent, None);
            self.record(id, AgentEvent::Retired(agent.clone()));
        }
    }

    /// Writes an agent's row, or removes it for `None`, and updates the index.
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
        self.add_to_journal(ClusterEventKind::Agent(id.clone(), event));
    }
}

fn unknown_agent(project: &ProjectId, name: &str) -> Rejection {
    Rejection::UnknownAgent { project: project.clone(), name: name.into() }
}
