//! The replicated tables, and the questions that can be asked of them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use crate::index::{Change, Index};
use crate::request_window::RequestWindow;
use crate::task_row::TaskRow;
use crate::{
    AccessToken, Actor, Age, AgentStatus, DevAgent, GateState, Happening, Incarnation, Journal,
    Labels, Pipeline, Project, ProjectId, Rejection, Running, Settings, Status, Task, TaskId,
    TaskKey, Timestamp, Token, TokenHash, Webhook, WebhookName, WorkerId, WorkerName,
};

/// A clone takes constant time and shares its memory, which makes it the frozen view for
/// snapshots and reads.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub(crate) version: u16,
    pub(crate) incarnation: Option<Incarnation>,
    /// The time of the last entry.
    pub(crate) now: Timestamp,
    pub(crate) age: Age,
    pub(crate) paused: bool,
    pub(crate) settings: Settings,
    pub(crate) last_token_sequence: u64,
    pub(crate) last_task_number: u64,
    pub(crate) last_merge_number: u64,
    pub(crate) projects: OrdMap<ProjectId, Project>,
    pub(crate) tasks: OrdMap<TaskKey, TaskRow>,
    pub(crate) gate_states: OrdMap<TaskKey, GateState>,
    pub(crate) registry: OrdMap<Token, Running>,
    pub(crate) workers: OrdMap<WorkerName, Worker>,
    pub(crate) requests: RequestWindow,
    pub(crate) access_tokens: OrdMap<TokenHash, AccessToken>,
    pub(crate) token_changes: u64,
    pub(crate) journal: Journal,
    /// There are few of them.
    pub(crate) webhooks: BTreeMap<WebhookName, Webhook>,
    /// Whose command is being applied.
    #[serde(skip)]
    pub(crate) actor: Option<Actor>,
    #[serde(skip)]
    pub(crate) index: Index,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Worker {
    pub id: WorkerId,
    pub slots: u32,
    pub labels: Labels,
    /// It takes no new step, and is told to stop once it has none.
    pub draining: bool,
}

impl State {
    /// The version of the rules in force. A cluster with no entry yet starts at the first.
    pub fn version(&self) -> u16 {
        self.version.max(1)
    }

    /// Absent until the first leader has founded the cluster.
    pub fn incarnation(&self) -> Option<Incarnation> {
        self.incarnation
    }

    /// Whether no step starts and no webhook is sent.
    pub fn is_paused(&self) -> bool {
        self.paused
    }

    /// The time of the last entry.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// Rises whenever a token is created or revoked.
    pub fn token_changes(&self) -> u64 {
        self.token_changes
    }

    pub fn task_counts(&self) -> impl Iterator<Item = (&(ProjectId, Status), &u64)> {
        self.index.statuses.iter()
    }

    pub fn task(&self, key: &TaskKey) -> Result<Arc<Task>, Rejection> {
        self.row(key).map(TaskRow::task)
    }

    /// The task, if it has a step. Unlike [`Self::task`], this never has to unpack one.
    pub fn active_task(&self, key: &TaskKey) -> Option<&Task> {
        self.tasks.get(key)?.plain().filter(|task| task.step().is_some())
    }

    pub fn last_event_number(&self, key: &TaskKey) -> Option<u64> {
        self.tasks.get(key).map(TaskRow::last_event_number)
    }

    pub fn all_tasks(&self) -> impl Iterator<Item = Arc<Task>> {
        self.tasks.values().map(TaskRow::task)
    }

    /// A project's tasks in the order of their ids, from just past `after`.
    pub fn tasks<'a>(
        &'a self,
        project: &ProjectId,
        after: Option<TaskId>,
    ) -> Result<impl Iterator<Item = Arc<Task>> + use<'a>, Rejection> {
        self.project(project)?;
        Ok(rows_of(&self.tasks, project, after).map(|(_, row)| row.task()))
    }

    pub fn gate_states<'a>(
        &'a self,
        project: &ProjectId,
        after: Option<TaskId>,
    ) -> Result<impl Iterator<Item = (&'a TaskKey, &'a GateState)> + use<'a>, Rejection> {
        self.project(project)?;
        Ok(rows_of(&self.gate_states, project, after))
    }

    pub fn all_gate_states(&self) -> impl Iterator<Item = (&TaskKey, &GateState)> {
        self.gate_states.iter()
    }

    pub fn gate_state(&self, key: &TaskKey) -> Option<&GateState> {
        self.gate_states.get(key)
    }

    pub fn registry(&self) -> impl Iterator<Item = (&Token, &Running)> {
        self.registry.iter()
    }

    pub fn running(&self, token: Token) -> Option<&Running> {
        self.registry.get(&token)
    }

    /// Whether the attempt has lost its step for good. This holds on a lagging replica too, which
    /// says nothing of a token that it has not yet seen.
    pub fn is_revoked(&self, token: Token) -> bool {
        self.incarnation.is_some_and(|cluster| {
            token.cluster != cluster
                || (token.sequence <= self.last_token_sequence && self.running(token).is_none())
        })
    }

    pub fn workers(&self) -> impl Iterator<Item = &Worker> {
        self.workers.values()
    }

    /// The process that holds this name.
    pub fn worker_named(&self, name: &WorkerName) -> Option<&Worker> {
        self.workers.get(name)
    }

    pub fn worker(&self, id: &WorkerId) -> Option<&Worker> {
        self.worker_named(&id.name).filter(|worker| worker.id == *id)
    }

    /// The processes that own a step and are no longer registered.
    pub fn replaced_owners(&self) -> impl Iterator<Item = &WorkerId> {
        self.index.replaced.iter()
    }

    /// For each set of labels, its workers that can take a step, with their free slots, most first.
    pub fn free_workers(
        &self,
    ) -> impl Iterator<Item = (&Labels, impl Iterator<Item = &(Reverse<usize>, WorkerId)>)> {
        self.index.free.iter().map(|(labels, workers)| (labels, workers.iter()))
    }

    /// In rising order.
    pub fn owned_by(&self, worker: &WorkerId) -> impl Iterator<Item = Token> + use<'_> {
        self.owned_after(worker, None)
    }

    pub fn owned_after(
        &self,
        worker: &WorkerId,
        last: Option<Token>,
    ) -> impl Iterator<Item = Token> + use<'_> {
        let later = (last.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        self.index.owned.get(worker).into_iter().flat_map(move |owned| owned.range(later)).copied()
    }

    pub fn free_slots(&self, id: &WorkerId) -> usize {
        self.worker(id).map_or(0, |worker| self.index.free_slots(worker))
    }

    /// Each step that waits out a delay: the attempt that failed, its task, and the delay in ms.
    pub fn delayed(&self) -> impl Iterator<Item = (Token, &TaskKey, u64)> {
        self.index.delayed.iter().map(|(failed, (task, delay_ms))| (*failed, task, *delay_ms))
    }

    /// The pipeline that this task runs, which may be older than its project's.
    pub fn pipeline_of(&self, task: &Task) -> &Arc<Pipeline> {
        &self.projects[&task.key.project].pipelines[&task.pipeline_version]
    }

    pub fn projects(&self) -> impl Iterator<Item = (&ProjectId, &Project)> {
        self.projects.iter()
    }

    pub fn project(&self, id: &ProjectId) -> Result<&Project, Rejection> {
        self.projects.get(id).ok_or_else(|| Rejection::UnknownProject(id.clone()))
    }

    /// It follows from the agent's task, so the two cannot disagree.
    pub fn agent_status(&self, project: &ProjectId, agent: &DevAgent) -> AgentStatus {
        let key = agent.task.clone().map(|task| TaskKey { project: project.clone(), task });
        match key.and_then(|key| self.active_task(&key)?.step()) {
            Some(step) if step.kind.is_gate() => AgentStatus::AwaitingGate,
            Some(_) => AgentStatus::Working,
            None if agent.is_halted() => AgentStatus::Halted,
            None => AgentStatus::Idle,
        }
    }

    /// For a project that the rule has found to exist.
    pub(crate) fn project_mut(&mut self, id: &ProjectId) -> &mut Project {
        &mut self.projects[id]
    }

    pub(crate) fn row(&self, key: &TaskKey) -> Result<&TaskRow, Rejection> {
        self.tasks.get(key).ok_or_else(|| {
            self.project(&key.project).err().unwrap_or_else(|| Rejection::UnknownTask(key.clone()))
        })
    }

    /// A copy of a task for a rule to change and then [`Self::store`].
    pub(crate) fn edit(&self, key: &TaskKey) -> Result<Task, Rejection> {
        self.task(key).map(Arc::unwrap_or_clone)
    }

    pub(crate) fn store(&mut self, mut task: Task) {
        task.finished = task.finished.or(task.is_final().then_some(self.age));
        let old = self.tasks.get(&task.key).map(TaskRow::task);
        self.announce_events(&mut task, old.as_ref().map_or(0, |old| old.last_event_number()));
        if let Some(old) = &old {
            // Both lists are in the order of their tokens.
            let held = task.held_refs();
            if old.held_refs().iter().any(|token| held.binary_search(token).is_err()) {
                self.project_mut(&task.key.project).releases += 1;
            }
        }
        self.index.update_task(old.as_deref(), Some(&task));
        self.tasks.insert(task.key.clone(), task.into());
    }

    /// Keeps the index in step with a change to a worker's registration, or to what it owns.
    pub(crate) fn change_worker(&mut self, id: &WorkerId, change: impl FnOnce(&mut Self)) {
        self.index.update_worker(Change::Remove, id, &self.workers);
        change(self);
        self.index.update_worker(Change::Add, id, &self.workers);
    }

    fn announce_events(&mut self, task: &mut Task, known: u64) {
        let (status, new) =
            (task.status(), task.events.partition_point(|event| event.number <= known));
        for event in task.events.range_mut(new..) {
            event.by.clone_from(&self.actor);
            let (key, status, kind) = (task.key.clone(), status.clone(), event.kind.clone());
            self.announce(Happening::Task { key, number: event.number, status, kind });
        }
    }

    pub(crate) fn derive_index(&self) -> Index {
        let mut index = Index::default();
        for task in self.all_tasks() {
            index.update_task(None, Some(&task));
        }
        for (id, project) in &self.projects {
            for (agent, _) in project.agents().filter(|(_, row)| row.is_idle()) {
                index.update_idle(Change::Add, id, agent);
            }
        }
        for (token, running) in &self.registry {
            index.update_running(Change::Add, *token, running);
        }
        let registered = self.workers().map(|worker| &worker.id);
        for id in registered.chain(self.registry.values().map(|running| &running.worker)) {
            index.update_worker(Change::Add, id, &self.workers);
        }
        index
    }
}

pub(crate) fn rows_of<'a, V>(
    table: &'a OrdMap<TaskKey, V>,
    project: &ProjectId,
    after: Option<TaskId>,
) -> impl Iterator<Item = (&'a TaskKey, &'a V)> + use<'a, V> {
    let project = project.clone();
    let start = match after {
        Some(task) => TaskKey { project: project.clone(), task },
        None => TaskKey::before_all(&project),
    };
    table
        .range((Bound::Excluded(start), Bound::Unbounded))
        .take_while(move |(key, _)| key.project == project)
}
