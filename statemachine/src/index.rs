//! Look-ups derived from the tables, so that the leader never scans tasks. They are not stored.

use std::cmp::Reverse;

use imbl::{OrdMap, OrdSet};

use crate::{
    Abilities, Age, AgentId, AttemptId, Base, Issue, ModuleName, ProjectId, RegistryEntry, Status,
    StepKind, StepState, Task, TaskId, TaskKey, Worker, WorkerId, WorkerName,
};

/// The key of a queue of steps that all need the same things. Each kind has a queue of its own, so
/// that a step that cannot start holds up no step that can.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct QueueKey {
    pub need: Need,
    pub priority: i32,
    /// The kind of step. Together with `config_version`, it decides what a worker must have.
    step: StepKind,
    /// The version of the tasks' config, or `None` if they will adopt the current one.
    config_version: Option<u64>,
    /// Whether the tasks come after others, and so may stand on their work.
    has_dependencies: bool,
    /// For a dev step, what else decides where it can run.
    dev: Option<DevKey>,
}

/// What tells dev steps apart in their needs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct DevKey {
    has_draft: bool,
    /// The worker that holds the draft, and whether that is finished.
    holder: Option<(WorkerName, bool)>,
    is_last_correction: bool,
}

/// What a step needs apart from a worker.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    Nothing,
    /// Some of the project's daily budget.
    Money,
    /// An idle agent of the module, and some of the daily budget.
    Agent(ModuleName),
    /// Its turn to merge.
    MergeTurn,
    /// Whatever else a step of a task in a merge line needs. Such steps go before all others.
    MergeLine,
}

/// The look-ups. [`crate::State::derive_index`] rebuilds them from the tables.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Index {
    /// Each project's queues of steps. A queue holds the number and the id of each task.
    pub queued: OrdMap<ProjectId, OrdMap<QueueKey, OrdSet<(u64, TaskId)>>>,
    /// The steps that wait before their next try, by the attempt that failed, with the delay in ms.
    pub delayed: OrdMap<AttemptId, (TaskKey, u64)>,
    /// The numbers of each module's idle agents.
    pub idle: OrdMap<(ProjectId, ModuleName), OrdSet<u32>>,
    /// The tasks that wait to land on each base, by the number of their merge.
    pub merge_queues: OrdMap<Base, OrdSet<(u64, TaskKey)>>,
    /// For each task, the unfinished tasks that name it in `after`.
    pub dependents: OrdMap<TaskKey, OrdSet<TaskId>>,
    /// The attempts that each worker process is running.
    pub owned: OrdMap<WorkerId, OrdSet<AttemptId>>,
    /// The worker processes that own a step and are no longer registered.
    pub replaced: OrdSet<WorkerId>,
    /// The workers with a free slot, by their abilities. The one with the most free slots is first.
    pub free: OrdMap<Abilities, OrdSet<(Reverse<usize>, WorkerId)>>,
    /// The tasks that are done or cancelled, in the order in which they finished.
    pub finished: OrdSet<(Age, TaskKey)>,
    /// The tasks whose pull requests are polled, with the pull request's number if it is known.
    pub watched: OrdMap<TaskKey, Option<u64>>,
    /// The tasks whose issues are polled.
    pub issues: OrdMap<TaskKey, Issue>,
    /// Each project's tasks that wait for a red base, with their numbers.
    pub awaiting_base: OrdMap<ProjectId, OrdSet<(u64, TaskKey)>>,
    /// How many tasks each project has in each status.
    pub statuses: OrdMap<(ProjectId, Status), u64>,
    /// How many tasks use each version of a project's config.
    pub versions: OrdMap<(ProjectId, u64), u64>,
    /// The estimated size of all tasks, which counts toward the quota.
    pub task_bytes: u64,
}

/// Whether an entry goes into a look-up or out of it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Change {
    Add,
    Remove,
}

impl Change {
    fn apply<V: Ord + Clone>(self, set: &mut OrdSet<V>, value: V) {
        match self {
            Self::Add => set.insert(value),
            Self::Remove => set.remove(&value),
        };
    }
}

impl Index {
    /// Updates the look-ups for a change to a task. A new task has no `old`, and an expired one has
    /// no `new`.
    pub fn update_task(&mut self, old: Option<&Task>, new: Option<&Task>) {
        let Some(key @ TaskKey { project, task: id }) = old.or(new).map(|task| &task.key) else {
            return;
        };
        let tasks = [old, new];
        let [before, after] = tasks.map(|task| task.map_or(0, Task::bytes));
        self.task_bytes = self.task_bytes + after - before;
        for (change, status) in changes(tasks, |task| Some(task.status())) {
            count(change, &mut self.statuses, (project.clone(), status));
        }
        for (change, version) in changes(tasks, |task| Some(task.config_version)) {
            count(change, &mut self.versions, (project.clone(), version));
        }
        for (change, age) in changes(tasks, |task| task.finished) {
            change.apply(&mut self.finished, (age, key.clone()));
        }
        for (change, number) in changes(tasks, |task| task.base_wait().map(|_| task.number)) {
            update(change, &mut self.awaiting_base, project.clone(), (number, key.clone()));
        }
        let watched = |task: &Task| task.is_watched().then(|| Some(task.pull_request()?.number));
        for (change, number) in changes(tasks, watched) {
            match change {
                Change::Add => self.watched.insert(key.clone(), number),
                Change::Remove => self.watched.remove(key),
            };
        }
        for (change, issue) in changes(tasks, Task::unsettled_issue) {
            match change {
                Change::Add => self.issues.insert(key.clone(), issue.clone()),
                Change::Remove => self.issues.remove(key),
            };
        }
        for (change, (base, number)) in
            changes(tasks, |task| task.merge.as_ref().map(|merge| (&merge.base, merge.number)))
        {
            update(change, &mut self.merge_queues, base.clone(), (number, key.clone()));
        }
        for (change, after) in changes(tasks, |task| (!task.is_final()).then_some(&task.spec.after))
        {
            for dependency in after {
                update(change, &mut self.dependents, key.sibling(dependency), id.clone());
            }
        }
        for (change, (queue, number)) in
            changes(tasks, |task| Some((queue_key_of(task)?, task.number)))
        {
            let queues = self.queued.entry(project.clone()).or_default();
            update(change, queues, queue, (number, id.clone()));
            if queues.is_empty() {
                self.queued.remove(project);
            }
        }
        for (change, state) in changes(tasks, |task| Some(task.step()?.state)) {
            if let StepState::Delayed { failed, delay_ms, .. } = state {
                match change {
                    Change::Add => self.delayed.insert(failed, (key.clone(), delay_ms)),
                    Change::Remove => self.delayed.remove(&failed),
                };
            }
        }
    }

    /// Adds a worker process to `free` or `replaced`, whichever fits it now, or removes it from
    /// there.
    pub fn update_worker(
        &mut self,
        change: Change,
        id: &WorkerId,
        workers: &OrdMap<WorkerName, Worker>,
    ) {
        match workers.get(&id.name).filter(|worker| worker.id == *id) {
            Some(worker) => {
                if let slots @ 1.. = self.free_slots(worker) {
                    let state = (Reverse(slots), id.clone());
                    update(change, &mut self.free, worker.abilities(), state);
                }
            }
            None if self.owned.contains_key(id) => change.apply(&mut self.replaced, id.clone()),
            None => {}
        }
    }

    pub fn free_slots(&self, worker: &Worker) -> usize {
        let used = self.owned.get(&worker.id).map_or(0, OrdSet::len);
        if worker.draining { 0 } else { (worker.slots as usize).saturating_sub(used) }
    }

    pub fn update_idle(&mut self, change: Change, project: &ProjectId, agent: &AgentId) {
        update(change, &mut self.idle, (project.clone(), agent.module.clone()), agent.number);
    }

    pub fn update_running(
        &mut self,
        change: Change,
        attempt_id: AttemptId,
        running: &RegistryEntry,
    ) {
        update(change, &mut self.owned, running.worker.clone(), attempt_id);
    }
}

/// The entry to remove from a look-up and the entry to add, given a task before and after a change.
/// There are none if the entry stays the same.
fn changes<'a, T: PartialEq>(
    tasks: [Option<&'a Task>; 2],
    entry: impl Fn(&'a Task) -> Option<T>,
) -> impl Iterator<Item = (Change, T)> {
    let [old, new] = tasks.map(|task| task.and_then(&entry));
    let both = (old != new).then_some([(Change::Remove, old), (Change::Add, new)]);
    both.into_iter().flatten().filter_map(|(change, entry)| Some((change, entry?)))
}

/// The queue of the task's step, if that step is queued.
fn queue_key_of(task: &Task) -> Option<QueueKey> {
    let step = task.step().filter(|step| step.state == StepState::Queued)?;
    let need = match (&step.kind, &task.merge) {
        (StepKind::Merge, Some(_)) => Need::MergeTurn,
        (_, Some(_)) => Need::MergeLine,
        _ if task.needs_agent() => Need::Agent(task.module.clone()),
        _ if step.is_paid => Need::Money,
        _ => Need::Nothing,
    };
    let config_version = (!task.adopts_when_claimed()).then_some(task.config_version);
    let dev = step.kind.is_dev().then(|| DevKey {
        has_draft: task.draft().is_some(),
        holder: task.held_draft().map(|held| (held.worker.clone(), held.draft.is_finished)),
        is_last_correction: task.is_at_last_correction(),
    });
    let has_dependencies = !task.spec.after.is_empty();
    Some(QueueKey {
        need,
        priority: task.queued_priority(),
        step: step.kind.clone(),
        config_version,
        has_dependencies,
        dev,
    })
}

/// Counts up or down, and removes a count that reaches zero.
fn count<K: Ord + Clone>(change: Change, counts: &mut OrdMap<K, u64>, key: K) {
    match (change, counts.get_mut(&key)) {
        (Change::Add, Some(count)) => *count += 1,
        (Change::Add, None) => drop(counts.insert(key, 1)),
        (Change::Remove, Some(count)) if *count > 1 => *count -= 1,
        (Change::Remove, _) => drop(counts.remove(&key)),
    }
}

/// Adds to or removes from a map of sets, and removes a set that becomes empty.
fn update<K: Ord + Clone, V: Ord + Clone>(
    change: Change,
    sets: &mut OrdMap<K, OrdSet<V>>,
    key: K,
    value: V,
) {
    // `entry` would search the map twice.
    if let Some(set) = sets.get_mut(&key) {
        change.apply(set, value);
        if set.is_empty() {
            sets.remove(&key);
        }
    } else if change == Change::Add {
        sets.insert(key, OrdSet::unit(value));
    }
}
