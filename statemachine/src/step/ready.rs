//! Which queued steps can start. The dispatcher chooses by these rules, and `Assign` checks them
//! again.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gateraft_guards::guard;
use imbl::OrdSet;

use crate::index::Need;
use crate::{
    AgentId, ModuleName, ProjectId, State, StepKind, StepState, Task, TaskId, TaskKey, Timestamp,
    WaitReason,
};

impl State {
    pub fn projects_with_queued_steps(&self) -> impl Iterator<Item = &ProjectId> {
        self.index.queued.keys()
    }

    /// The tasks of all merge lines whose steps could start now, in the order of their lines.
    pub fn ready_in_lines(&self) -> Vec<&Task> {
        if self.index.merge_queues.is_empty() {
            return Vec::new();
        }
        let turns = self.index.merge_queues.keys().filter_map(|base| self.turn_of(base)).cloned();
        let others = self.index.queued.iter().flat_map(|(project, queues)| {
            let steps = queues.iter().filter(|(queue, _)| queue.need == Need::MergeLine);
            let ids = steps.flat_map(|(_, steps)| steps).map(|(_, task)| task.clone());
            ids.map(|task| TaskKey { project: project.clone(), task })
        });
        let mut ready =
            Vec::from_iter(turns.chain(others).filter_map(|key| self.active_task(&key)));
        ready.retain(|task| {
            task.step().is_some_and(|step| step.state == StepState::Queued)
                && self.held_back_by(task).is_none()
        });
        ready.sort_by_key(|task| task.merge.as_ref().map(|merge| merge.number));
        ready.dedup_by_key(|task| &task.key);
        ready
    }

    /// Up to `count` tasks of a project whose steps could all start now, by priority and then
    /// oldest first. Those in a merge line are left to [`Self::ready_in_lines`].
    pub fn ready_tasks(
        &self,
        id: &ProjectId,
        count: usize,
        has_free_worker: impl Fn(&Task) -> bool,
    ) -> Vec<TaskId> {
        let Some(project) = self.projects.get(id).filter(|project| !project.paused && !self.paused)
        else {
            return Vec::new();
        };
        let may_pay = !project.has_spent_its_day(self.now);
        let mut ready = Vec::new();
        for (queue, steps) in self.index.queued.get(id).into_iter().flatten() {
            let key =
                |(_, task): &(u64, TaskId)| TaskKey { project: id.clone(), task: task.clone() };
            let oldest = steps.get_min().and_then(|step| self.active_task(&key(step)));
            let can_start =
                |task: &&Task| has_free_worker(task) && self.awaited_service(task).is_none();
            let Some(step) = oldest.filter(can_start).and_then(Task::step) else { continue };
            let room = match &queue.need {
                Need::Nothing => count,
                Need::Money if may_pay => count,
                Need::Agent(module) if may_pay || !step.is_paid => {
                    self.idle_agents(id, module).min(count)
                }
                Need::Money | Need::Agent(_) | Need::MergeLine | Need::MergeTurn => 0,
            };
            ready.extend(
                steps
                    .iter()
                    .take(room)
                    .map(|(number, task)| ((Reverse(queue.priority), *number), task, &queue.need)),
            );
        }
        ready.sort();
        // Several queues may need the agents of one module, so the total is limited again.
        let mut claims = BTreeMap::new();
        ready.retain(|&(_, _, need)| {
            let Need::Agent(module) = need else { return true };
            let claimed = claims.entry(module).or_insert(0);
            *claimed += 1;
            *claimed <= self.idle_agents(id, module)
        });
        ready.into_iter().take(count).map(|(_, task, _)| task.clone()).collect()
    }

    /// What keeps the task's step from starting even if a worker is free.
    pub fn held_back_by(&self, task: &Task) -> Option<WaitReason> {
        let (id, step) = (&task.key.project, task.step()?);
        let project = &self.projects[id];
        if self.paused {
            return Some(WaitReason::ClusterResume);
        }
        if project.paused {
            return Some(WaitReason::Resume(id.clone()));
        }
        if step.is_paid && project.has_spent_its_day(self.now) && guard!("daily-budget") {
            return Some(WaitReason::NextDay { spent: project.spent_on(self.now) });
        }
        if let Some((service, outage, wait)) = self.awaited_service(task) {
            let reason = outage.reason.clone();
            return Some(WaitReason::Outage { service, reason, until: wait.until });
        }
        if task.needs_agent() && self.idle_agents(id, &task.module) == 0 {
            return Some(self.wait_for_agent(task));
        }
        (step.kind == StepKind::Merge && guard!("merges-take-turns"))
            .then(|| self.wait_in_line(task))?
    }

    /// How many tasks of the module could start now, if it had more agents.
    pub fn tasks_short_of_an_agent(&self, id: &ProjectId, module: &ModuleName) -> usize {
        let (queues, need) = (self.index.queued.get(id).into_iter(), Need::Agent(module.clone()));
        let queued = queues.flatten().filter(|(queue, _)| queue.need == need);
        let count: usize = queued.map(|(_, steps)| steps.len()).sum();
        count.saturating_sub(self.idle_agents(id, module))
    }

    /// Whether the leader should propose [`crate::Command::Tick`]. It should if a project has spent
    /// its daily budget and a new day has begun by the clock `now`, since only an entry moves the
    /// state's own clock.
    pub fn awaits_tick(&self, now: Timestamp) -> bool {
        now.day() != self.now.day()
            && self.projects.values().any(|project| {
                project.has_spent_its_day(self.now) && !project.has_spent_its_day(now)
            })
    }

    pub(crate) fn first_idle_agent(&self, id: &ProjectId, module: &ModuleName) -> Option<AgentId> {
        let number = *self.index.idle.get(&(id.clone(), module.clone()))?.get_min()?;
        Some(AgentId { module: module.clone(), number })
    }

    fn idle_agents(&self, id: &ProjectId, module: &ModuleName) -> usize {
        self.index.idle.get(&(id.clone(), module.clone())).map_or(0, OrdSet::len)
    }
}
