//! What must hold after every command. Tests and simulations check it; a replica does not.

use std::collections::BTreeMap;

use crate::state::rows_of;
use crate::{
    AgentId, AgentOrigin, Base, Capabilities, Decision, Ending, Feature, GateName, GateStep, Link,
    MergeLine, Phase, Project, ProjectId, Stage, State, Step, StepKind, StepState, Task,
    TaskEventKind, TaskKey, WaitReason, Way, limits,
};

macro_rules! ensure {
    ($holds:expr, $($message:tt)+) => {
        if !$holds {
            return Err(format!($($message)+));
        }
    };
}

impl State {
    /// Checks the whole state, and describes the first invariant that is broken.
    pub fn check_invariants(&self) -> Result<(), String> {
        ensure!(self.index == self.derive_index(), "the index differs from the tables");
        for task in self.all_tasks() {
            self.check_task(&task).map_err(|broken| format!("task {}: {broken}", task.key))?;
        }
        for (id, project) in &self.projects {
            self.check_agents(id, project).map_err(|broken| format!("project {id}: {broken}"))?;
        }
        for id in self.projects.keys() {
            let ids =
                Vec::from_iter(rows_of(&self.tasks, id, None).map(|(key, _)| key.task.clone()));
            let is_acyclic = !self.has(Feature::Editing) || self.with_all_below(id, &ids).is_ok();
            ensure!(is_acyclic, "P2: tasks of {id} wait for each other");
        }
        for key in self.gate_states.keys() {
            ensure!(self.tasks.contains_key(key), "gate_states has a row of no task: {key}");
        }
        for (attempt_id, running) in &self.registry {
            let owner = self.active_task(&running.task).and_then(|task| task.running());
            ensure!(owner == Some(*attempt_id), "the registry's attempt {attempt_id} owns no step");
        }
        for worker in self.workers.values() {
            let owned = self.owned_by(&worker.id).count();
            let spare = worker.capabilities().include(Capabilities::for_merge_queue());
            let most = worker.slots as usize + usize::from(spare);
            ensure!(owned <= most, "worker {} is over its slots", worker.id.name);
        }
        for (base, line) in &self.lines {
            self.check_line(base, line).map_err(|broken| format!("line {base:?}: {broken}"))?;
        }
        Ok(())
    }

    fn check_line(&self, base: &Base, line: &MergeLine) -> Result<(), String> {
        let mut steps = BTreeMap::new();
        for task in self.tasks_in_line(base) {
            steps.extend(task.step().map(|step| (&task.key, &step.kind)));
        }
        ensure!(!steps.is_empty(), "it has no task");
        let count = steps.len();
        steps.retain(|key, _| !self.active_task(key).is_some_and(Task::is_in_forge_queue));
        ensure!(
            line.turn.is_some()
                || steps.len() < count
                || steps.values().any(|step| **step != StepKind::Merge),
            "all of its tasks wait"
        );
        for Link { task, stage, .. } in &line.links {
            let step =
                steps.remove(task).ok_or(format!("{task} is in its chain, and not in line"))?;
            let is_gated = matches!(step, StepKind::GateCandidate { .. });
            let fits =
                if let Stage::Gating { .. } = stage { is_gated } else { *step == StepKind::Merge };
            ensure!(
                fits || line.is_merging_alone(task),
                "{task} is {stage:?}, and has the step {step}"
            );
        }
        if let Some(build) = &line.build {
            let step = steps.remove(&build.tasks[0]);
            ensure!(step == Some(&StepKind::BuildCandidate), "nobody builds its next candidate");
        }
        ensure!(!steps.values().any(|it| it.is_for_candidate()), "a step has lost its candidate");
        Ok(())
    }

    fn check_agents(&self, id: &ProjectId, project: &Project) -> Result<(), String> {
        let config = project.current();
        for (agent, row) in project.agents() {
            let key = row.task.clone().map(|task| TaskKey { project: id.clone(), task });
            let holder = key.map(|key| self.active_task(&key).and_then(|task| task.agent.as_ref()));
            ensure!(
                holder.is_none_or(|holder| holder == Some(agent)),
                "{agent} has another's task"
            );
            ensure!(row.task.is_none() || !row.is_halted(), "{agent} works though it is halted");
            ensure!(
                row.task.is_some() || row.origin != AgentOrigin::Retiring,
                "{agent} is retiring and has no task"
            );
            let is_configured = row.origin == AgentOrigin::Configured;
            ensure!(
                is_configured == config.includes_agent(agent),
                "{agent} does not fit the settings"
            );
            ensure!(row.ceilings == config.ceilings, "{agent} has lost its ceilings");
        }
        if let Some(wanted) = &config.agent {
            for module in wanted.modules.iter().filter(|module| !project.is_stopped(module)) {
                let has = |number| {
                    project.agents.contains_key(&AgentId { module: module.clone(), number })
                };
                ensure!((1..=wanted.parallel).all(has), "the module {module} lacks an agent");
            }
        }
        Ok(())
    }

    fn check_task(&self, task: &Task) -> Result<(), String> {
        let project = self.projects.get(&task.key.project).ok_or("its project is gone")?;
        ensure!(project.configs.contains_key(&task.config_version), "its config is gone");
        match task.step() {
            Some(step) => self.check_step(task, step)?,
            None => {
                ensure!(self.gate_state(&task.key).is_none(), "it has a row and no step");
                ensure!(task.agent.is_none(), "it holds an agent and has no step");
                ensure!(task.merge.is_none(), "it holds up the merge line and has no step");
            }
        }
        ensure!(
            task.is_final() == (self.wait_reason(task) == WaitReason::Nothing),
            "it must wait for something unless it has finished"
        );
        if let Some(agent) = &task.agent {
            let held = project.agents.get(agent).and_then(|row| row.task.as_ref());
            ensure!(held == Some(&task.key.task), "{agent} does not hold it");
        }
        let is_merging = task
            .step()
            .is_some_and(|step| step.kind == StepKind::Merge || step.kind.is_for_candidate());
        let may_land = is_merging || matches!(task.phase, Phase::Blocked(_)) && task.is_mergeable();
        ensure!(task.landing.is_none() || may_land, "it has moved on from a commit that may land");
        let is_through = matches!(task.phase, Phase::AwaitingUser | Phase::Done);
        ensure!(!is_through || task.draft().is_none(), "it is through its gates and has a draft");
        ensure!(!is_merging || task.may_merge(), "it merges with a concern that nobody accepted");
        let is_red = task.verdicts.last().is_some_and(|it| it.evidence.red_base.is_some());
        ensure!(is_red || task.base_wait().is_none(), "it waits for a base that is not red");
        ensure!(task.held_refs().is_sorted(), "its refs are out of order");
        let has_forge = self.config_of(task).forge.is_some();
        ensure!(has_forge || !task.is_watched(), "it has a pull request and no forge");
        let moves = |step: &Step| {
            matches!(step.kind, StepKind::Publish | StepKind::Rebase | StepKind::Gate(_))
        };
        ensure!(!task.is_refreshing() || task.step().is_some_and(moves), "its refresh has stopped");
        let is_open = task.pull_request().is_some() && task.is_watched();
        let needs_one = task.phase == Phase::AwaitingUser && self.goes_by_pull_request(task);
        ensure!(is_open || !needs_one, "it waits for a person without a pull request");
        let landed_late = || task.events.iter().any(|it| it.kind == TaskEventKind::LandedLate);
        let is_in_order = task.merge.is_none()
            || self.landing_of(task).is_some()
            || self.dependency_out_of_line(task).is_none();
        ensure!(is_in_order, "it is in line, and a task below it is not");
        if task.is_mergeable()
            || is_merging
            || task.is_being_published()
            || task.merged_as.is_some() && task.approved.as_ref() == task.commit() && !landed_late()
        {
            self.check_approvals(task, self.config_of(task).gates.len())?;
        }
        self.check_attempts(task)
    }

    fn check_step(&self, task: &Task, step: &Step) -> Result<(), String> {
        let row = self.gate_state(&task.key);
        let row_fits = match (step.state, row.map(|row| (&row.gate, &row.step))) {
            (StepState::Running(owner), Some((gate, GateStep::InProgress { attempt_id, .. }))) => {
                *attempt_id == owner && step.kind == StepKind::Gate(gate.clone())
            }
            (StepState::Running(_), row) => row.is_none() && !step.kind.is_gate(),
            (_, Some((_, GateStep::DispatchPending { next_action }))) => {
                next_action.kind() == step.kind
            }
            (_, row) => row.is_none() && !step.kind.is_gate() && step.kind != StepKind::Correct,
        };
        ensure!(row_fits, "its step {step:?} does not fit its row {row:?}");
        if let StepState::Running(attempt_id) = step.state {
            let registered = self.running(attempt_id).map(|running| running.action.kind());
            ensure!(registered.as_ref() == Some(&step.kind), "its step is not in the registry");
            ensure!(!task.needs_agent(), "it is written by no agent");
            let turn = task.merge.as_ref().map(|merge| self.turn_of(&merge.base));
            let has_turn = turn.flatten() == Some(&task.key);
            ensure!(step.kind != StepKind::Merge || has_turn, "it merges out of turn");
        } else {
            ensure!(!(step.is_paid && task.budget_is_spent()), "it would overspend");
        }
        let config = self.config_of(task);
        // A running agent's work may become held, or cease to be.
        let may_differ = step.kind.is_dev() && task.running().is_some();
        ensure!(
            may_differ || step.is_paid == self.is_paid(task, &step.kind),
            "the budgets do not know what its step costs"
        );
        match &step.kind {
            StepKind::Gate(name) => {
                let position = config.gates.iter().position(|gate| gate.name == *name);
                self.check_approvals(task, position.ok_or("its gate is not in its config")?)
            }
            StepKind::Merge | StepKind::BuildCandidate | StepKind::GateCandidate { .. } => {
                task.merge.as_ref().map(drop).ok_or("nobody asked to merge it".into())
            }
            StepKind::Publish => {
                ensure!(task.agent.is_none(), "it keeps an agent waiting for the forge");
                config.forge.as_ref().map(drop).ok_or("it has nowhere to publish".into())
            }
            StepKind::Rebase | StepKind::FindClash { .. } => {
                let is_suspect = task.merge.iter().all(|merge| merge.way == Way::Suspect);
                is_suspect.then_some(()).ok_or("it is in line".into())
            }
            StepKind::Write | StepKind::Correct => {
                ensure!(task.merge.is_none(), "an agent changes it on its way to the base");
                ensure!(config.agent.is_some(), "it has a dev step and no agent");
                ensure!(!task.is_from_fork(), "an agent changes a fork");
                let cap = task.ceilings.map_or(0, |ceilings| ceilings.max_gate_corrections);
                let last = task.verdicts.last().filter(|_| {
                    step.kind == StepKind::Correct && task.pending_correction.is_none()
                });
                let used = last.and_then(|verdict| task.corrections.get(&verdict.gate));
                ensure!(used.is_none_or(|used| *used <= cap), "it is corrected past its cap");
                Ok(())
            }
        }
    }

    /// Checks that the newest verdicts are approvals of the current commit by the first `count`
    /// gates, in order.
    fn check_approvals(&self, task: &Task, count: usize) -> Result<(), String> {
        let start = task.verdicts.len().checked_sub(count).ok_or("a gate was skipped")?;
        let commit = task.revision.as_ref().map(|revision| &revision.commit);
        for (gate, verdict) in self.config_of(task).gates.iter().zip(&task.verdicts[start..]) {
            let approves = verdict.gate == gate.name
                && verdict.decision == Decision::Approved
                && Some(&verdict.commit) == commit;
            ensure!(approves, "{} has not approved its commit", gate.name);
        }
        Ok(())
    }

    fn check_attempts(&self, task: &Task) -> Result<(), String> {
        let attempts = &task.attempts;
        ensure!(attempts.len() <= limits::ATTEMPTS_PER_TASK, "it has too many attempts");
        ensure!(attempts.is_empty() || task.ceilings.is_some(), "it runs without ceilings");
        ensure!(
            attempts.is_sorted_by(|a, b| a.attempt_id < b.attempt_id),
            "its attempt ids do not rise"
        );
        let issued =
            attempts.last().is_none_or(|a| a.attempt_id.sequence <= self.last_attempt_sequence);
        ensure!(issued, "it has an attempt id that would be issued again");
        let open = attempts.iter().filter(|a| a.ending.is_none()).map(|a| a.attempt_id);
        ensure!(open.eq(task.running()), "its open attempts are not just its step's owner");
        let judged = attempts.iter().filter(|a| matches!(a.ending, Some(Ending::Verdict(_))));
        let judged = judged.filter(|a| a.step.is_gate());
        let of_gates = task.verdicts.iter().filter(|v| v.gate != GateName::forge());
        let one_each = judged.map(|a| a.attempt_id).eq(of_gates.map(|v| v.attempt_id));
        ensure!(one_each, "its verdicts are not one for each accepted attempt");
        Ok(())
    }
}
