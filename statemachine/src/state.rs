//! The replicated tables, and the functions that read them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use gateraft_guards::planted;
use imbl::{OrdMap, Vector};
use serde::{Deserialize, Serialize};

use crate::command::dedup::RequestWindow;
use crate::follow_up::Touched;
use crate::format::packed_task::TaskRow;
use crate::index::Index;
use crate::task::landed::LandedTasks;
use crate::{
    Abilities, AccessToken, Actor, Age, AgentStatus, AttemptId, Base, Capabilities,
    ClusterSettings, DevAgent, DoubtfulPush, GateState, Incarnation, Journal, Labels, MergeLine,
    Outage, Project, ProjectConfig, ProjectId, RegistryEntry, Rejection, Service, Status, Task,
    TaskId, TaskKey, Timestamp, TokenHash, Webhook, WebhookName, WorkerId, WorkerName,
};

/// All that the replicas of a cluster agree on.
///
/// A clone takes constant time and shares its memory, so snapshots and reads work on clones.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// The format in force. It is 0 until the first entry.
    #[serde(rename = "version")]
    pub(crate) format: u16,
    pub(crate) incarnation: Option<Incarnation>,
    /// The time of the last entry.
    pub(crate) now: Timestamp,
    pub(crate) age: Age,
    pub(crate) paused: bool,
    pub(crate) settings: ClusterSettings,
    #[serde(rename = "last_token_sequence")]
    pub(crate) last_attempt_sequence: u64,
    pub(crate) last_task_number: u64,
    pub(crate) last_merge_number: u64,
    pub(crate) projects: OrdMap<ProjectId, Project>,
    pub(crate) tasks: OrdMap<TaskKey, TaskRow>,
    pub(crate) gate_states: OrdMap<TaskKey, GateState>,
    pub(crate) registry: OrdMap<AttemptId, RegistryEntry>,
    pub(crate) workers: OrdMap<WorkerName, Worker>,
    pub(crate) requests: RequestWindow,
    pub(crate) access_tokens: OrdMap<TokenHash, AccessToken>,
    pub(crate) token_changes: u64,
    pub(crate) journal: Journal,
    /// The webhooks. There are few of them, so a plain map is cheap to clone.
    pub(crate) webhooks: BTreeMap<WebhookName, Webhook>,
    #[serde(default, skip_serializing_if = "OrdMap::is_empty")]
    pub(crate) outages: OrdMap<(ProjectId, Service), Outage>,
    #[serde(default, skip_serializing_if = "LandedTasks::is_empty")]
    pub(crate) landed: LandedTasks,
    #[serde(default, skip_serializing_if = "OrdMap::is_empty")]
    pub(crate) lines: OrdMap<Base, MergeLine>,
    /// The pushes to a base that got no answer, oldest first.
    #[serde(default, skip_serializing_if = "Vector::is_empty")]
    pub(crate) doubtful_pushes: Vector<DoubtfulPush>,
    #[serde(skip)]
    pub(crate) touched: Touched,
    /// The sender of the command that is being applied.
    #[serde(skip)]
    pub(crate) actor: Option<Actor>,
    #[serde(skip)]
    pub(crate) index: Index,
}

/// A registered worker process.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Worker {
    pub id: WorkerId,
    pub slots: u32,
    pub labels: Labels,
    /// Whether it takes no new step, and is told to stop once it has none.
    pub draining: bool,
    /// The capabilities that it has reported. See [`Self::capabilities`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) reported: Option<Capabilities>,
}

impl State {
    /// The cluster's incarnation, which the first leader chooses and a restore replaces.
    pub fn incarnation(&self) -> Option<Incarnation> {
        self.incarnation
    }

    /// Whether the cluster is paused, so that no step starts and no webhook is sent.
    pub fn is_paused(&self) -> bool {
        self.paused
    }

    /// The time of the last entry.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// A counter that rises whenever an access token is created or revoked.
    pub fn token_changes(&self) -> u64 {
        self.token_changes
    }

    /// How many tasks each project has in each status.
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

    /// A project's tasks in the order of their ids, from just past `after`. `is_wanted` chooses among
    /// them by their status and the time of their last event.
    pub fn tasks<'a, F: Fn(&Status, Timestamp) -> bool + 'a>(
        &'a self,
        project: &ProjectId,
        after: Option<TaskId>,
        is_wanted: F,
    ) -> Result<impl Iterator<Item = Arc<Task>> + use<'a, F>, Rejection> {
        self.project(project)?;
        let rows = rows_of(&self.tasks, project, after).map(|(_, row)| row);
        Ok(rows.filter(move |row| is_wanted(&row.status(), row.updated())).map(TaskRow::task))
    }

    /// A project's rows of `gate_states` in the order of their task ids, from just past `after`.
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

    /// The gate registry: every attempt that owns a step.
    pub fn registry(&self) -> impl Iterator<Item = (&AttemptId, &RegistryEntry)> {
        self.registry.iter()
    }

    /// The attempt's entry in the registry, if it still owns its step.
    pub fn running(&self, attempt_id: AttemptId) -> Option<&RegistryEntry> {
        self.registry.get(&attempt_id)
    }

    /// Whether the attempt has lost its step for good. A lagging replica may be asked too, since it
    /// answers false for an attempt that it has not yet seen.
    pub fn is_revoked(&self, attempt_id: AttemptId) -> bool {
        self.incarnation.is_some_and(|cluster| {
            attempt_id.cluster != cluster
                || ((attempt_id.sequence <= self.last_attempt_sequence
                    || planted!("unseen-attempt-is-not-revoked"))
                    && self.running(attempt_id).is_none())
        })
    }

    pub fn workers(&self) -> impl Iterator<Item = &Worker> {
        self.workers.values()
    }

    /// The worker process that holds this name.
    pub fn worker_named(&self, name: &WorkerName) -> Option<&Worker> {
        self.workers.get(name)
    }

    /// This worker process, if it is still registered.
    pub fn worker(&self, id: &WorkerId) -> Option<&Worker> {
        self.worker_named(&id.name).filter(|worker| worker.id == *id)
    }

    /// The worker processes that own a step and are no longer registered.
    pub fn replaced_owners(&self) -> impl Iterator<Item = &WorkerId> {
        self.index.replaced.iter()
    }

    /// The workers that can take a step, grouped by their abilities. Each comes with its number of
    /// free slots, and the one with the most comes first.
    pub fn free_workers(
        &self,
    ) -> impl Iterator<Item = (&Abilities, impl Iterator<Item = &(Reverse<usize>, WorkerId)>)> {
        self.index.free.iter().map(|(abilities, workers)| (abilities, workers.iter()))
    }

    /// The attempts that a worker is running, oldest first.
    pub fn owned_by(&self, worker: &WorkerId) -> impl Iterator<Item = AttemptId> + use<'_> {
        self.owned_after(worker, None)
    }

    /// The attempts that a worker is running, from just past `last`.
    pub fn owned_after(
        &self,
        worker: &WorkerId,
        last: Option<AttemptId>,
    ) -> impl Iterator<Item = AttemptId> + use<'_> {
        let later = (last.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        self.index.owned.get(worker).into_iter().flat_map(move |owned| owned.range(later)).copied()
    }

    /// How many more steps a worker can take. That is none if it is draining or not registered.
    pub fn free_slots(&self, id: &WorkerId) -> usize {
        self.worker(id).map_or(0, |worker| self.index.free_slots(worker))
    }

    /// Whether the worker can take a step of a merge line beyond its slots. It can if it runs none, so
    /// that no merge waits for agents to end.
    pub fn has_spare_slot(&self, worker: &Worker) -> bool {
        let mut tasks =
            self.owned_by(&worker.id).filter_map(|it| self.active_task(&self.registry[&it].task));
        !worker.draining
            && worker.capabilities().include(Capabilities::for_merge_queue())
            && self.owned_by(&worker.id).count() <= worker.slots as usize
            && tasks.all(|task| task.merge.is_none())
    }

    /// The steps that wait before their next try. Each is the attempt that failed, its task, and
    /// the delay in ms.
    pub fn delayed(&self) -> impl Iterator<Item = (AttemptId, &TaskKey, u64)> {
        self.index.delayed.iter().map(|(failed, (task, delay_ms))| (*failed, task, *delay_ms))
    }

    /// The config that this task runs under, which may be older than its project's current one.
    pub fn config_of(&self, task: &Task) -> &ProjectConfig {
        self.projects[&task.key.project].configs[&task.config_version].get()
    }

    pub fn projects(&self) -> impl Iterator<Item = (&ProjectId, &Project)> {
        self.projects.iter()
    }

    pub fn project(&self, id: &ProjectId) -> Result<&Project, Rejection> {
        self.projects.get(id).ok_or_else(|| Rejection::UnknownProject(id.clone()))
    }

    /// A dev agent's status. It is worked out from the agent's task, so the two cannot disagree.
    pub fn agent_status(&self, project: &ProjectId, agent: &DevAgent) -> AgentStatus {
        let key = agent.task.clone().map(|task| TaskKey { project: project.clone(), task });
        match key.and_then(|key| self.active_task(&key)?.step()) {
            Some(step) if step.kind.is_gate() => AgentStatus::AwaitingGate,
            Some(_) => AgentStatus::Working,
            None if agent.is_halted() => AgentStatus::Halted,
            None => AgentStatus::Idle,
        }
    }

    /// A task as it is stored, which may be packed.
    pub(crate) fn row(&self, key: &TaskKey) -> Result<&TaskRow, Rejection> {
        self.tasks.get(key).ok_or_else(|| {
            self.project(&key.project).err().unwrap_or_else(|| Rejection::UnknownTask(key.clone()))
        })
    }
}

/// A project's rows of a table that is keyed by task, from just past `after`.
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
