//! The global state of a run: what outlives a crash, such as disks, and what the checker has seen.
//!
//! A process runs one case, on one thread, so there is one world and it is global.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::sync::{Mutex, MutexGuard, OnceLock};

use bytes::Bytes;
use gateraft_statemachine::Incarnation;
use gateraft_statemachine::format::NEWEST;
use rand::prelude::*;

use crate::checker::{History, Observations};
use crate::coverage::Coverage;
use crate::fakes::forge::ForgeState;
use crate::fakes::{DiskState, Remote};
use crate::faults::barrier_points::BarrierCrash;
use crate::faults::crash_points::CrashPoint;
use crate::faults::disturbances::Disturbance;
use crate::faults::orders::Order;
use crate::params::{Case, OLD, Params};
use crate::scenarios::Scenario;
use crate::timeline::Timeline;

pub const DAY_MS: i64 = 86_400_000;

static WORLD: OnceLock<Mutex<World>> = OnceLock::new();

/// Locks the world. Never hold the lock across an await, or across a call into production code.
pub fn world() -> MutexGuard<'static, World> {
    WORLD.get().expect("the world is made first").try_lock().expect("the world is not held already")
}

pub struct World {
    pub params: Params,
    pub scenario: Option<Scenario>,
    pub rng: StdRng,
    /// Milliseconds since the start.
    pub now: u64,
    /// The machine whose process is running, or "-".
    pub current: String,
    pub faults_have_ended: bool,
    pub timeline: Timeline,
    pub coverage: Coverage,
    pub violation: Option<String>,
    pub disks: BTreeMap<String, DiskState>,
    /// The disks that were wiped, as they were before that.
    pub lost_disks: Vec<DiskState>,
    /// The replica that an operator is removing, and whether it then joins again.
    pub leaving: Option<(String, bool)>,
    /// What the operator has asked for that takes more than a call.
    pub order: Option<Order>,
    /// The replica whose empty disk is to get this backup.
    pub restoring: Option<(String, Bytes)>,
    /// The incarnation of a restored cluster, until its first replica has started.
    pub restored_as: Option<Incarnation>,
    /// How far each replica's wall clock is off, in milliseconds.
    pub skews: BTreeMap<String, i64>,
    /// The binary that each replica runs from its next start, by the newest format that it knows.
    pub installed: BTreeMap<String, u16>,
    /// The workers that have started with the new binary.
    pub new_workers: BTreeSet<String>,
    /// While this is set, qa's check does not end.
    pub holds_qa: bool,
    pub remote: Remote,
    pub forge: ForgeState,
    pub history: History,
    pub observed: Observations,
    /// The crash point that waits to be reached.
    pub crash_point: Option<CrashPoint>,
    /// The same, around the barrier.
    pub barrier_crash: Option<BarrierCrash>,
}

impl World {
    pub fn create(case: &Case, print_timeline: bool) {
        let mut rng = StdRng::seed_from_u64(case.seed());
        let params = case.params(&mut rng);
        let binary = if params.upgrade.is_some() { OLD } else { NEWEST };
        let world = Self {
            installed: params.replica_names().into_iter().map(|name| (name, binary)).collect(),
            new_workers: BTreeSet::new(),
            holds_qa: false,
            barrier_crash: params.barrier_crash,
            disks: params
                .replica_names()
                .into_iter()
                .map(|name| (name, DiskState::default()))
                .collect(),
            remote: Remote::new(params.forge.is_some()),
            params,
            scenario: case.scenario().cloned(),
            rng,
            now: 0,
            current: "-".into(),
            faults_have_ended: false,
            timeline: Timeline::new(print_timeline),
            coverage: Coverage::default(),
            violation: None,
            lost_disks: Vec::new(),
            leaving: None,
            order: None,
            restoring: None,
            restored_as: None,
            skews: BTreeMap::new(),
            forge: ForgeState::default(),
            history: History::default(),
            observed: Observations::default(),
            crash_point: None,
        };
        assert!(WORLD.set(Mutex::new(world)).is_ok(), "a process runs one case");
    }

    /// Adds a line to the timeline.
    pub fn log(&mut self, what: impl Display) {
        self.timeline.add(self.now, &self.current, what);
    }

    /// Fails the run, unless it has failed already.
    pub fn fail(&mut self, what: impl Display) {
        self.log(format_args!("VIOLATION: {what}"));
        self.violation.get_or_insert(what.to_string());
    }

    /// Fails the run if the result is an error.
    pub fn check(&mut self, result: Result<(), String>) {
        if let Err(what) = result {
            self.fail(what);
        }
    }

    pub fn between(&mut self, range: RangeInclusive<u64>) -> u64 {
        self.rng.random_range(range)
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.rng.random_bool(probability)
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items.choose(&mut self.rng).expect("there is something to pick").clone()
    }

    /// Sets every replica's wall clock ahead.
    pub fn move_clocks(&mut self, ms: i64) {
        for replica in self.params.replica_machines() {
            *self.skews.entry(replica).or_default() += ms;
        }
    }

    pub fn disturbance(&self) -> Option<Disturbance> {
        self.scenario.as_ref()?.disturbance()
    }

    /// The replica that won the latest election. It may be down or deposed.
    pub fn leader(&self) -> Option<String> {
        let terms = self
            .disks
            .iter()
            .filter_map(|(name, disk)| Some((disk.terms_won.last_key_value()?.0, name)));
        terms.max().map(|(_, name)| name.clone())
    }
}
