//! Chooses a worker for each step of a plan, preferring the worker with the most free slots.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use gateraft_guards::guard;
use gateraft_statemachine::{
    Abilities, Command, Ending, Task, TaskKey, WorkerId, WorkerName, limits,
};

use super::plan::Situation;

/// How many workers of each kind are considered at first. It is one more than a step has retries,
/// so that a worker that has not failed the step is found.
const CANDIDATES: usize = limits::RETRY_DELAYS_MS.len() + 1;

/// The free slots that one plan can give out. It looks at a few workers of each kind, and at one more for
/// each step that it assigns, so a plan costs no more among a thousand workers than among ten.
pub(super) struct Slots<'a> {
    situation: &'a Situation<'a>,
    kinds: Vec<Kind<'a>>,
    /// The workers that have been looked at, by their free slots, each with its index in `kinds`.
    free: BTreeMap<(Reverse<usize>, &'a WorkerId), usize>,
    /// The workers that this plan has given a step.
    used: BTreeSet<&'a WorkerId>,
}

/// The workers that have the same labels and capabilities.
struct Kind<'a> {
    abilities: &'a Abilities,
    unseen: Box<dyn Iterator<Item = &'a (Reverse<usize>, WorkerId)> + 'a>,
}

impl<'a> Slots<'a> {
    pub fn new(situation: &'a Situation<'a>) -> Self {
        let mut slots =
            Self { situation, kinds: Vec::new(), free: BTreeMap::new(), used: BTreeSet::new() };
        for (kind, (abilities, workers)) in situation.state.free_workers().enumerate() {
            let unseen = Box::new(workers.filter(|(_, id)| situation.is_heard(id)));
            slots.kinds.push(Kind { abilities, unseen });
            slots.look_at(kind, CANDIDATES);
        }
        slots
    }

    pub fn are_all_taken(&self) -> bool {
        self.free.is_empty()
    }

    pub fn has_free_for(&self, task: &Task) -> bool {
        let needs = self.situation.state.needs_of_step(task);
        match self.situation.state.holder_of(task) {
            Some(holder) => self.if_free(holder, &needs).is_some(),
            None => self.free.values().any(|kind| self.kinds[*kind].abilities.include(&needs)),
        }
    }

    /// The worker of this name, if it could take a step when the plan began. Should the plan have
    /// filled it since, `Assign` is refused, and the next plan knows better.
    fn if_free(&self, name: &WorkerName, needs: &Abilities) -> Option<&'a WorkerId> {
        let state = self.situation.state;
        let id = &state.worker_named(name).filter(|worker| worker.has(needs))?.id;
        (state.free_slots(id) > 0 && self.situation.is_heard(id)).then_some(id)
    }

    /// Takes a slot for the task's step, and returns the command that assigns it.
    ///
    /// A step that failed goes to another worker if one is free, in case the fault was the machine's. After
    /// two failures in a row on one worker, it waits for an untried worker as long as there is one: a
    /// broken worker always has free slots, and must not use up every task's tries.
    pub fn assign(&mut self, key: &TaskKey) -> Option<Command> {
        let state = self.situation.state;
        let task = state.active_task(key)?;
        let (step, needs) = (task.step()?, state.needs_of_step(task));
        if let Some(holder) = state.holder_of(task) {
            let worker = self.if_free(holder, &needs)?.clone();
            return Some(Command::Assign { task: key.clone(), worker });
        }
        // An outage may be that of one worker's network, so the last two count here too.
        let recent = (step.failures + step.postponements.min(2)) as usize;
        let failures =
            task.attempts.iter().rev().filter(|a| matches!(a.ending, Some(Ending::Failure(_))));
        let failed_on: Vec<_> = failures.take(recent).map(|a| &a.worker).collect();
        let is_untried = |worker: &WorkerId| !failed_on.contains(&&worker.name);
        let must_move = matches!(failed_on[..], [last, before, ..] if last == before)
            && state.workers().any(|other| {
                let is_able = !other.draining && other.has(&needs);
                is_able && is_untried(&other.id) && self.situation.is_heard(&other.id)
            });
        let mut fitting =
            self.free.iter().filter(|(_, kind)| self.kinds[**kind].abilities.include(&needs));
        let untried = fitting.clone().find(|((_, worker), _)| is_untried(worker));
        let (&chosen, &kind) = untried.or(fitting.next().filter(|_| !must_move))?;
        let (Reverse(count), worker) = chosen;
        self.free.remove(&chosen);
        self.used.insert(worker);
        if count > 1 {
            self.free.insert((Reverse(count - 1), worker), kind);
        }
        self.look_at(kind, 1);
        Some(Command::Assign { task: key.clone(), worker: worker.clone() })
    }

    /// Assigns a step of a merge line to a worker whose slots are all taken by other steps.
    pub fn assign_to_spare(&mut self, task: &Task) -> Option<Command> {
        let (state, needs) = (self.situation.state, self.situation.state.needs_of_step(task));
        let full = state.workers().filter(|it| state.free_slots(&it.id) == 0 && it.has(&needs));
        let mut heard =
            full.filter(|it| self.situation.is_heard(&it.id) && !self.used.contains(&it.id));
        let worker = &heard.find(|it| state.has_spare_slot(it) && guard!("merge-has-a-slot"))?.id;
        self.used.insert(worker);
        Some(Command::Assign { task: task.key.clone(), worker: worker.clone() })
    }

    fn look_at(&mut self, kind: usize, count: usize) {
        let next = self.kinds[kind].unseen.by_ref().take(count);
        self.free.extend(next.map(|(slots, worker)| ((*slots, worker), kind)));
    }
}
