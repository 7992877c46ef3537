//! Which queued steps can start. The dispatcher asks these questions, and `Assign` asks them again.

use std::collections::BTreeMap;

use imbl::OrdSet;

use crate::index::Need;
use crate::{
    AgentId, Base, Labels, ModuleName, ProjectId, State, StepKind, Task, TaskId, TaskKey,
    Timestamp, Waiting,
};

impl State {
    pub fn projects_with_queued_steps(&self) -> impl Iterator<Item = &ProjectId> {
        self.index.queued.keys()
    }

    /// Up to `count` tasks of a project whose steps could all start now, oldest first.
    pub fn ready_tasks(
        &self,
        id: &ProjectId,
        count: usize,
        has_free_worker: impl Fn(&Labels) -> bool,
    ) -> Vec<TaskId> {
        let Some(project) = self.projects.get(id).filter(|project| !project.paused && !self.paused)
        else {
            return Vec::new();
        };
        let may_pay = !project.has_spent_its_day(self.now);
        let mut ready: Vec<(u64, &TaskId, &Need)> = Vec::new();
        for (lane, steps) in self.index.queued.get(id).into_iter().flatten() {
            let key =
                |(_, task): &(u64, TaskId)| TaskKey { project: id.clone(), task: task.clone() };
            let oldest = steps.get_min().and_then(|step| self.active_task(&key(step)));
            if !oldest.is_some_and(|task| has_free_worker(&self.labels_to_dispatch(task))) {
                continue;
            }
            let room = match &lane.need {
                Need::Nothing => count,
                Need::Money if may_pay => count,
                Need::Agent(module) if may_pay => self.idle_agents(id, module).min(count),
                Need::Money | Need::Agent(_) => 0,
                Need::Turn(base) => {
                    let first = self.first_in_line(base).filter(|key| key.project == *id);
                    let first =
                        first.map(|key| (self.tasks[key].task().number, &key.task, &lane.need));
                    ready.extend(first.filter(|&(n, task, _)| steps.contains(&(n, task.clone()))));
                    0
                }
            };
            ready.extend(steps.iter().take(room).map(|(number, task)| (*number, task, &lane.need)));
        }
        ready.sort();
        // Several lanes may draw on the agents of one module.
        let mut claims = BTreeMap::new();
        ready.retain(|&(_, _, need)| {
            let Need::Agent(module) = need else { return true };
            let claimed = claims.entry(module).or_insert(0);
            *claimed += 1;
            *claimed <= self.idle_agents(id, module)
        });
        ready.into_iter().take(count).map(|(_, task, _)| task.clone()).collect()
    }

    /// What a worker must have to be given the task's step.
    pub fn labels_needed(&self, task: &Task) -> Labels {
        let pipeline = match task.adopts_when_claimed() {
            true => self.projects[&task.key.project].current(),
            false => self.pipeline_of(task),
        };
        match task.step().map(|step| &step.kind) {
            Some(StepKind::Publish | StepKind::Merge) => self.labels_for_remote(task),
            Some(kind) => pipeline.labels_for(kind),
            None => Labels::new(),
        }
    }

    /// What the leader looks for in a worker. It adds the project's present labels, so that a new
    /// one also keeps the source of older tasks off a worker.
    pub fn labels_to_dispatch(&self, task: &Task) -> Labels {
        &self.labels_needed(task) | &self.projects[&task.key.project].current().labels
    }

    /// What a worker must have to publish, merge or poll the task.
    pub fn labels_for_remote(&self, task: &Task) -> Labels {
        let for_github = self.github_of(task).into_iter().flat_map(|github| &github.labels);
        self.pipeline_of(task).labels.iter().chain(for_github).cloned().collect()
    }

    /// What keeps the task's step from starting even if a worker is free.
    pub fn hindrance(&self, task: &Task) -> Option<Waiting> {
        let (id, step) = (&task.key.project, task.step()?);
        let project = &self.projects[id];
        if self.paused {
            return Some(Waiting::ClusterResume);
        }
        if project.paused {
            return Some(Waiting::Resume(id.clone()));
        }
        if step.is_paid && project.has_spent_its_day(self.now) {
            return Some(Waiting::NextDay { spent: project.spent_on(self.now) });
        }
        if task.needs_agent() && self.idle_agents(id, &task.module) == 0 {
            return Some(self.waiting_for_agent(task));
        }
        let merge = task.merge.as_ref().filter(|_| step.kind == StepKind::Merge)?;
        let first = self.first_in_line(&merge.base).filter(|first| **first != task.key)?;
        Some(Waiting::MergeTurn { after: first.clone(), status: self.tasks[first].status() })
    }

    /// How many tasks of the module could start now, if it had more agents.
    pub fn tasks_short_of_an_agent(&self, id: &ProjectId, module: &ModuleName) -> usize {
        let (lanes, need) = (self.index.queued.get(id).into_iter(), Need::Agent(module.clone()));
        let queued = lanes.flatten().filter(|(lane, _)| lane.need == need);
        let count: usize = queued.map(|(_, steps)| steps.len()).sum();
        count.saturating_sub(self.idle_agents(id, module))
    }

    /// Whether a project is held by a day's budget that, by the clock `now`, is no longer spent.
    /// Only an entry moves the state's own clock, so the leader then proposes [`crate::Command::Tick`].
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

    pub(crate) fn first_in_line(&self, base: &Base) -> Option<&TaskKey> {
        self.index.merge_lines.get(base)?.get_min().map(|(_, task)| task)
    }

    fn idle_agents(&self, id: &ProjectId, module: &ModuleName) -> usize {
        self.index.idle.get(&(id.clone(), module.clone())).map_or(0, OrdSet::len)
    }
}
