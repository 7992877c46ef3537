//! Look-ups derived from the tables, so that the leader never scans tasks. They are not stored.

use std::cmp::Reverse;

use imbl::{OrdMap, OrdSet};

use crate::{
    Age, AgentId, Base, Labels, ModuleName, Place, ProjectId, Running, Status, StepKind, Task,
    TaskId, TaskKey, Token, Worker, WorkerId, WorkerName,
};

/// Queued steps that need the same things, so that one which cannot start holds up no other kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Lane {
    pub need: Need,
    /// These two decide the labels. A task that will adopt the current pipeline has no version.
    step: StepKind,
    pipeline_version: Option<u64>,
}

/// What a step needs apart from a worker.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    Nothing,
    /// The day's budget.
    Money,
    /// That, and an idle agent of the module.
    Agent(ModuleName),
    Turn(Base),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Index {
    /// Steps by the number of their task.
    pub queued: OrdMap<ProjectId, OrdMap<Lane, OrdSet<(u64, TaskId)>>>,
    pub delayed: OrdMap<Token, (TaskKey, u64)>,
    /// Agents by their number.
    pub idle: OrdMap<(ProjectId, ModuleName), OrdSet<u32>>,
    /// Tasks by the number of their merge.
    pub merge_lines: OrdMap<Base, OrdSet<(u64, TaskKey)>>,
    /// For each task, the unfinished tasks that name it in `after`.
    pub dependents: OrdMap<TaskKey, OrdSet<TaskId>>,
    pub owned: OrdMap<WorkerId, OrdSet<Token>>,
    pub replaced: OrdSet<WorkerId>,
    /// Workers by their free slots.
    pub free: OrdMap<Labels, OrdSet<(Reverse<usize>, WorkerId)>>,
    pub finished: OrdSet<(Age, TaskKey)>,
    /// With the numbers of their pull requests.
    pub watched: OrdMap<TaskKey, Option<u64>>,
    pub statuses: OrdMap<(ProjectId, Status), u64>,
    /// How many tasks run on each version of a project's settings.
    pub versions: OrdMap<(ProjectId, u64), u64>,
    pub task_bytes: u64,
}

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
    /// A task that is new has no `old`, and one that has expired has no `new`.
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
        for (change, version) in changes(tasks, |task| Some(task.pipeline_version)) {
            count(change, &mut self.versions, (project.clone(), version));
        }
        for (change, age) in changes(tasks, |task| task.finished) {
            change.apply(&mut self.finished, (age, key.clone()));
        }
        let watched = |task: &Task| task.is_watched().then(|| Some(task.pull_request()?.number));
        for (change, number) in changes(tasks, watched) {
            match change {
                Change::Add => self.watched.insert(key.clone(), number),
                Change::Remove => self.watched.remove(key),
            };
        }
        for (change, (base, number)) in
            changes(tasks, |task| task.merge.as_ref().map(|merge| (&merge.base, merge.number)))
        {
            update(change, &mut self.merge_lines, base.clone(), (number, key.clone()));
        }
        for (change, after) in changes(tasks, |task| (!task.is_final()).then_some(&task.spec.after))
        {
            for dependency in after {
                update(change, &mut self.dependents, key.sibling(dependency), id.clone());
            }
        }
        for (change, (lane, number)) in changes(tasks, |task| Some((lane_of(task)?, task.number))) {
            let lanes = self.queued.entry(project.clone()).or_default();
            update(change, lanes, lane, (number, id.clone()));
            if lanes.is_empty() {
                self.queued.remove(project);
            }
        }
        for (change, place) in changes(tasks, |task| Some(task.step()?.place)) {
            if let Place::Delayed { failed, delay_ms, .. } = place {
                match change {
                    Change::Add => self.delayed.insert(failed, (key.clone(), delay_ms)),
                    Change::Remove => self.delayed.remove(&failed),
                };
            }
        }
    }

    pub fn update_worker(
        &mut self,
        change: Change,
        id: &WorkerId,
        workers: &OrdMap<WorkerName, Worker>,
    ) {
        match workers.get(&id.name).filter(|worker| worker.id == *id) {
            Some(worker) => {
                if let slots @ 1.. = self.free_slots(worker) {
                    let place = (Reverse(slots), id.clone());
                    update(change, &mut self.free, worker.labels.clone(), place);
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

    pub fn update_running(&mut self, change: Change, token: Token, running: &Running) {
        update(change, &mut self.owned, running.worker.clone(), token);
    }
}

/// What to take out of one look-up and put in, for a task before and after. Mostly that is nothing.
fn changes<'a, T: PartialEq>(
    tasks: [Option<&'a Task>; 2],
    entry: impl Fn(&'a Task) -> Option<T>,
) -> impl Iterator<Item = (Change, T)> {
    let [old, new] = tasks.map(|task| task.and_then(&entry));
    let both = (old != new).then_some([(Change::Remove, old), (Change::Add, new)]);
    both.into_iter().flatten().filter_map(|(change, entry)| Some((change, entry?)))
}

fn lane_of(task: &Task) -> Option<Lane> {
    let step = task.step().filter(|step| step.place == Place::Queued)?;
    let need = match (&step.kind, &task.merge) {
        _ if task.needs_agent() => Need::Agent(task.module.clone()),
        _ if step.is_paid => Need::Money,
        (StepKind::Merge, Some(merge)) => Need::Turn(merge.base.clone()),
        _ => Need::Nothing,
    };
    let pipeline_version = (!task.adopts_when_claimed()).then_some(task.pipeline_version);
    Some(Lane { need, step: step.kind.clone(), pipeline_version })
}

/// Counts up or down, and leaves no zero.
fn count<K: Ord + Clone>(change: Change, counts: &mut OrdMap<K, u64>, key: K) {
    let count = counts.entry(key.clone()).or_default();
    *count = if change == Change::Add { *count + 1 } else { *count - 1 };
    if *count == 0 {
        counts.remove(&key);
    }
}

/// Adds to or removes from a map of sets, and leaves no set empty.
fn update<K: Ord + Clone, V: Ord + Clone>(
    change: Change,
    sets: &mut OrdMap<K, OrdSet<V>>,
    key: K,
    value: V,
) {
    let set = sets.entry(key.clone()).or_default();
    change.apply(set, value);
    if set.is_empty() {
        sets.remove(&key);
    }
}
