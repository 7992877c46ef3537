//! The parameters that a seed picks: the cluster, the timers and the workload.
//! All times are in milliseconds.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use gateraft_statemachine::StepKind;
use rand::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use crate::fakes::forge::ForgeParams;
use crate::faults::barrier_points::BarrierCrash;
use crate::faults::upgrade::UpgradePlan;
use crate::scenarios::{self, Scenario};

/// The format of the first release.
pub const OLD: u16 = 1;
/// The label that every worker but `w2` has.
pub const LABEL: &str = "scanner";
/// The project in which every step needs `LABEL`, if any gate does.
const LABELLED_PROJECT: &str = "admin";

const MOST_REPLICAS: usize = 5;
/// The last of every so many seeds has a forge.
const SEEDS_PER_FORGE: u64 = 4;

/// One run of the simulation.
#[derive(Clone)]
pub enum Case {
    Seed(u64),
    Scenario(Scenario),
}

#[derive(Clone, Debug)]
pub struct Params {
    /// The step in which simulated time moves.
    pub tick: u64,
    /// How many replicas the cluster starts with.
    pub replicas: usize,
    pub workers: usize,
    pub slots: u32,
    pub election_timeout: u64,
    pub lease: u64,
    pub rescue_interval: u64,
    pub entries_between_snapshots: u64,
    pub assigns_ahead: bool,
    pub link_latency: RangeInclusive<u64>,
    pub sync_latency: RangeInclusive<u64>,
    pub gates: &'static [&'static str],
    /// The gate whose check is a reviewer.
    pub reviewed: Option<&'static str>,
    /// The gate that needs `LABEL`.
    pub labelled: Option<&'static str>,
    /// The capability that the new binary of `w2` lacks.
    pub lacked: Option<&'static str>,
    /// Whether the new binaries of the workers can build and gate candidates.
    pub has_candidates: bool,
    pub max_gate_corrections: u32,
    pub budget_micros: u64,
    pub parallel: u32,
    pub daily_budget_micros: Option<u64>,
    pub check_retries: u32,
    /// How likely an agent's run is to crash, and how likely to give up.
    pub agent_failure_rates: [f64; 2],
    /// How likely an agent is to ask for one more permission.
    pub permission_rate: f64,
    /// How likely a worker is to make a mistake with an attempt's result.
    pub mistake_rate: f64,
    /// With this, the replicas and workers start with the old binary.
    pub upgrade: Option<UpgradePlan>,
    pub barrier_crash: Option<BarrierCrash>,
    /// Whether the projects get an `[agent.fallback]` once the cluster can store one.
    pub has_fallback: bool,
    /// Whether the projects get `stack = true`, and which `batch`, once the cluster can store those.
    pub stacks: bool,
    pub batch: Option<u32>,
    /// Whether most tasks are sound, and wait in one project until a person merges them all.
    pub has_long_lines: bool,
    pub has_webhook: bool,
    /// Whether an operator changes the members and the leader, and takes and restores backups.
    pub has_operator: bool,
    /// How long finished tasks and events are kept, if a person sets that.
    pub retention: Option<u64>,
    /// With this, the projects have a forge, and their tasks have no model.
    pub forge: Option<ForgeParams>,
    /// How many tasks each client submits.
    pub tasks: usize,
    pub faults_for: u64,
}

impl Case {
    pub fn seed(&self) -> u64 {
        match self {
            Self::Seed(seed) => *seed,
            Self::Scenario(scenario) => xxh3_64(scenario.name.as_bytes()),
        }
    }

    pub fn scenario(&self) -> Option<&Scenario> {
        match self {
            Self::Seed(_) => None,
            Self::Scenario(scenario) => Some(scenario),
        }
    }

    pub fn params(&self, rng: &mut StdRng) -> Params {
        let random = Params::random(rng);
        match self {
            Self::Scenario(scenario) => scenario.params(random),
            Self::Seed(seed) if seed % SEEDS_PER_FORGE == SEEDS_PER_FORGE - 1 => {
                random.with_forge(rng)
            }
            Self::Seed(_) => random,
        }
    }
}

impl Params {
    fn random(rng: &mut StdRng) -> Self {
        const GATES: [&[&str]; 4] =
            [&["qa", "secops"], &["qa", "secops"], &["qa"], &["qa", "docs", "secops"]];
        let gates = GATES[rng.random_range(0..GATES.len())];
        const LACKED: [&str; 5] =
            ["step.dev", "step.merge", "agent.run", "check.run", "check.review"];
        let replicas = if rng.random_bool(0.7) { 3 } else { 5 };
        let upgrade = rng.random_bool(0.4).then(|| UpgradePlan {
            rollbacks: [0, 0, 1, 2, replicas][rng.random_range(0..5)],
            late_rollbacks: rng.random_range(0..=2),
        });
        let crashes_at_barrier = rng.random_bool(if upgrade.is_some() { 0.6 } else { 0.1 });
        // Most of a run's cost is that of its ticks. Links and disks are slower where those are longer.
        let tick = [2, 6, 8, 8, 8, 8, 10, 10][rng.random_range(0..8)];
        let has_long_lines = rng.random_bool(0.3);
        Self {
            tick,
            replicas,
            upgrade,
            barrier_crash: BarrierCrash::all().choose(rng).copied().filter(|_| crashes_at_barrier),
            lacked: LACKED.choose(rng).copied().filter(|_| rng.random_bool(0.3)),
            mistake_rate: [0.0, 0.03, 0.1][rng.random_range(0..3)],
            workers: [1, 2, 2, 3, 3][rng.random_range(0..5)],
            slots: rng.random_range(1..=3),
            election_timeout: rng.random_range(200..=500),
            lease: rng.random_range(2_000..=4_000),
            rescue_interval: rng.random_range(100..=1_000),
            entries_between_snapshots: [10, 40, 5_000][rng.random_range(0..3)],
            assigns_ahead: rng.random_bool(0.6),
            link_latency: 1..=rng.random_range(1..=10 + 2 * tick),
            sync_latency: 1..=rng.random_range(1..=16 + 2 * tick),
            gates,
            reviewed: gates.choose(rng).copied().filter(|_| rng.random_bool(0.4)),
            labelled: gates.choose(rng).copied().filter(|_| rng.random_bool(0.2)),
            max_gate_corrections: rng.random_range(0..=3),
            budget_micros: rng.random_range(1_000_000..=5_000_000),
            parallel: rng.random_range(1..=4),
            daily_budget_micros: rng
                .random_bool(0.2)
                .then(|| rng.random_range(2_000_000..=6_000_000)),
            check_retries: rng.random_bool(0.2).into(),
            agent_failure_rates: [
                [0.05, 0.04],
                [0.05, 0.04],
                [0.05, 0.04],
                [0.5, 0.04],
                [0.05, 0.6],
            ][rng.random_range(0..5)],
            permission_rate: [0.0, 0.1, 0.4][rng.random_range(0..3)],
            has_fallback: rng.random_bool(0.4),
            stacks: rng.random_bool(0.5),
            batch: [None, None, Some(1), Some(2), Some(3)][rng.random_range(0..5)],
            has_long_lines,
            has_candidates: true,
            has_webhook: rng.random_bool(0.3),
            has_operator: rng.random_bool(0.3),
            retention: rng.random_bool(0.25).then(|| rng.random_range(1_000..=8_000)),
            forge: None,
            tasks: rng.random_range(3..=7),
            faults_for: rng.random_range(12_000..=28_000),
        }
    }

    /// These, for a seed with a forge. It has fewer tasks, and more of them get as far as a pull request.
    fn with_forge(self, rng: &mut StdRng) -> Self {
        Self {
            forge: Some(ForgeParams::random(rng)),
            upgrade: None,
            barrier_crash: None,
            has_fallback: false,
            has_long_lines: rng.random_bool(0.4),
            daily_budget_micros: None,
            agent_failure_rates: [0.03, 0.03],
            permission_rate: self.permission_rate / 4.0,
            mistake_rate: self.mistake_rate / 3.0,
            budget_micros: 2 * self.budget_micros,
            slots: self.slots + 1,
            parallel: self.parallel + 1,
            tasks: rng.random_range(2..=3),
            ..self
        }
    }

    /// Whether the step runs an agent, and so costs money.
    pub fn is_paid(&self, step: &StepKind) -> bool {
        let skips_review = matches!(step, StepKind::GateCandidate { reviews: false, .. });
        step.is_dev() || is_gate(step, self.reviewed) && !skips_review
    }

    /// Whether the worker has the label that the step needs.
    pub fn suits(&self, worker: &str, step: &StepKind) -> bool {
        !is_gate(step, self.labelled) || !Self::labels_of(worker).is_empty()
    }

    /// The capabilities that the step needs, worked out here and not by the state machine.
    pub fn capabilities_for(&self, step: &StepKind) -> &'static [&'static str] {
        match step {
            StepKind::Write | StepKind::Correct => &["step.dev", "agent.run"],
            _ if is_gate(step, self.reviewed) => &["step.gate", "check.review", "agent.run"],
            StepKind::Gate(_) | StepKind::GateCandidate { .. } | StepKind::FindClash { .. } => {
                &["step.gate", "check.run"]
            }
            StepKind::BuildCandidate => &["merge_queue"],
            StepKind::Publish => &["github"],
            StepKind::Rebase => &["step.rebase"],
            StepKind::Merge => &["step.merge"],
        }
    }

    pub fn lacked_by(&self, worker: &str) -> Option<&'static str> {
        self.lacked.filter(|_| worker == "w2")
    }

    pub fn is_labelled(&self, project: &str) -> bool {
        self.labelled.is_some() && project == LABELLED_PROJECT
    }

    pub fn labels_of(worker: &str) -> Vec<String> {
        if worker == "w2" { Vec::new() } else { vec![LABEL.into()] }
    }

    pub fn majority(&self) -> usize {
        self.replicas / 2 + 1
    }

    pub fn replica_names(&self) -> Vec<String> {
        (1..=self.replicas).map(|number| format!("n{number}")).collect()
    }

    /// The machines that may run a replica, which with an operator are more than the first members.
    pub fn replica_machines(&self) -> Vec<String> {
        let count = if self.has_operator { MOST_REPLICAS } else { self.replicas };
        (1..=count).map(|number| format!("n{number}")).collect()
    }

    pub fn worker_names(&self) -> Vec<String> {
        (1..=self.workers).map(|number| format!("w{number}")).collect()
    }
}

fn is_gate(step: &StepKind, name: Option<&str>) -> bool {
    step.gate().is_some_and(|gate| Some(gate.as_str()) == name)
}

impl FromStr for Case {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let scenario = || scenarios::all().into_iter().find(|scenario| scenario.name == text);
        let case = text.parse().map(Self::Seed).ok().or_else(|| scenario().map(Self::Scenario));
        case.ok_or("expected a seed, or a name from the command `scenarios`".into())
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Seed(seed) => seed.fmt(f),
            Self::Scenario(scenario) => f.write_str(&scenario.name),
        }
    }
}
