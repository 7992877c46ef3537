//! The operator of an upgrade, who restarts one replica at a time with another binary.
//!
//! A binary is named by the newest format that it knows. The operator works through a list of
//! upgrades and rollbacks, then upgrades every replica that is still old, and after the barrier may
//! try the old binary again.

use std::collections::VecDeque;

use gateraft_statemachine::format::NEWEST;

use gateraft_statemachine::WaitReason;

use crate::cluster::{Cluster, Crash};
use crate::params::OLD;
use crate::world::{World, world};

/// What an operator does apart from upgrading each replica once.
#[derive(Clone, Copy, Debug, Default)]
pub struct UpgradePlan {
    /// How many replicas are upgraded and rolled back first. With all, that races with the barrier.
    pub rollbacks: usize,
    /// How often the old binary is tried after the barrier.
    pub late_rollbacks: usize,
}

/// An upgrade that is under way.
pub struct Upgrade {
    /// The replicas to restart first, each with its binary.
    restarts: VecDeque<(String, u16)>,
    late_rollbacks: usize,
    /// Whether a replica has been given a binary, and has not yet started with it.
    is_restarting: bool,
    next_at: u64,
    /// When a replica was last given a binary.
    pub restarted_at: u64,
}

impl Upgrade {
    pub fn new() -> Self {
        let mut world = world();
        let UpgradePlan { rollbacks, late_rollbacks } = world.params.upgrade.unwrap_or_default();
        let replicas = world.params.replica_names();
        let with = |binary| replicas.iter().take(rollbacks).map(move |name| (name.clone(), binary));
        let latest_start = world.params.faults_for / 3;
        Self {
            restarts: with(NEWEST).chain(with(OLD)).collect(),
            late_rollbacks,
            is_restarting: false,
            restarted_at: 0,
            next_at: world.between(0..=latest_start),
        }
    }

    /// Whether the barrier is passed, and every replica has started with the new binary for good.
    pub fn is_done(&self) -> bool {
        let world = world();
        self.restarts.is_empty()
            && self.late_rollbacks == 0
            && world.all_run_what_is_installed()
            && world.history.barrier.is_some()
            && world.installed.values().all(|binary| *binary == NEWEST)
    }

    /// Restarts the next replica, if the last one has started and a pause has passed since.
    pub fn step(&mut self, cluster: &mut Cluster) {
        if !world().all_run_what_is_installed() {
            self.is_restarting = true;
            return;
        }
        if std::mem::take(&mut self.is_restarting) {
            let mut world = world();
            self.next_at = world.now + world.between(100..=1_500);
        }
        if world().now < self.next_at {
            return;
        }
        if let Some((name, binary)) = self.next_restart() {
            self.restarted_at = world().now;
            world().install(&name, binary);
            if world().chance(0.5) {
                cluster.terminate(&name);
            } else {
                let down_for = world().between(10..=800);
                cluster.crash(&name, Crash::Kill, down_for);
            }
        }
    }

    /// Gives the workers the new binary once a task needs it: to go on from a draft, or for a look at
    /// a red base.
    pub fn replace_workers_if_needed(&self, cluster: &mut Cluster) {
        let state = world().history.state().clone();
        let has_draft =
            state.all_tasks().any(|task| task.step().is_some() && task.draft().is_some());
        let lacks_a_look = state.projects_awaiting_base().any(|id| !state.can_look_at_base(id));
        let lacks_a_worker = state
            .all_tasks()
            .any(|it| matches!(state.wait_reason(&it), WaitReason::CapableWorker(..)));
        if has_draft || lacks_a_look || lacks_a_worker || state.doubtful_pushes().next().is_some() {
            let names = world().params.worker_names();
            for name in names.iter().filter(|name| world().new_workers.insert(name.to_string())) {
                cluster.terminate(name);
            }
        }
    }

    fn next_restart(&mut self) -> Option<(String, u16)> {
        if let Some(restart) = self.restarts.pop_front() {
            return Some(restart);
        }
        let mut world = world();
        let old = world.installed.iter().filter(|(_, binary)| **binary == OLD);
        let old: Vec<_> = old.map(|(name, _)| name.clone()).collect();
        if !old.is_empty() {
            return Some((world.pick(&old), NEWEST));
        }
        if self.late_rollbacks == 0 || world.history.barrier.is_none() {
            return None;
        }
        // The scenario is about the mark, which a replica writes a moment after the barrier.
        if world.scenario.is_some() && world.disks.values().any(|disk| disk.mark != Some(NEWEST)) {
            return None;
        }
        self.late_rollbacks -= 1;
        let replicas = world.params.replica_names();
        Some((world.pick(&replicas), OLD))
    }
}

impl World {
    /// Chooses the binary that a replica runs from its next start.
    pub fn install(&mut self, replica: &str, binary: u16) {
        self.log(format_args!("{replica} gets a binary of format {binary}"));
        self.installed.insert(replica.into(), binary);
    }

    fn all_run_what_is_installed(&self) -> bool {
        self.installed.iter().all(|(name, binary)| self.binary_of(name) == Some(*binary))
    }
}
