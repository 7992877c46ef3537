//! Runs one case: first the faults, then the time in which the cluster heals, then the last checks.

use std::process::ExitCode;

use serde::{Deserialize, Serialize};

use crate::cluster::{CLIENTS, Cluster};
use crate::coverage::Coverage;
use crate::faults::crash_points::{self, CrashPoint};
use crate::faults::disturbances::Disturbance;
use crate::faults::upgrade::Upgrade;
use crate::faults::{RandomFaults, barrier_points, orders};
use crate::params::Case;
use crate::scenarios::Script;
use crate::timeline;
use crate::world::{World, world};

/// The longest that a scenario may take to reach its point.
const CRASH_POINT_WAIT_MS: u64 = 60_000;
/// The longest that a healing cluster may apply no entry while work is left. It is above the
/// longest simulated command.
const STALL_MS: u64 = 30_000;
/// The time after the faults in which all work must be over.
const HEALING_MS: u64 = 600_000;

/// How often a healing cluster is looked at. It is a multiple of every tick.
const LOOK_EVERY_MS: u64 = 120;

#[derive(Clone, Copy, PartialEq)]
pub enum Output {
    Timeline,
    Report,
}

/// The result of one case, as its process hands it to the batch.
#[derive(Serialize, Deserialize)]
pub struct Report {
    pub violation: Option<String>,
    pub trace: u64,
    pub simulated_ms: u64,
    pub healing_ms: u64,
    pub coverage: Coverage,
}

pub fn run_case(case: &Case, log: &str, output: Output) -> ExitCode {
    World::create(case, output == Output::Timeline);
    if let Err(error) = timeline::capture_logs(log) {
        eprintln!("--log: {error}");
        return 2.into();
    }
    // tokio would keep a task's panic to itself, and here any panic is a finding.
    let print_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        print_panic(panic);
        std::process::exit(101);
    }));
    let params = format!("{:?}", world().params);
    world().log(params);

    let (mut cluster, mut upgrade) = (Cluster::new(), Upgrade::new());
    let mut healing_ms = 0;
    let outcome = inject_faults(&mut cluster, &mut upgrade, case)
        .and_then(|()| heal(&mut cluster, &mut upgrade, case, &mut healing_ms));
    let mut world = world();
    if world.violation.is_none() {
        world.check(outcome);
    }
    let report = Report {
        violation: world.violation.clone(),
        trace: world.timeline.hash(),
        simulated_ms: world.now,
        healing_ms,
        coverage: world.coverage.clone(),
    };
    match (output, &report.violation) {
        (Output::Report, _) => {
            println!("{}", serde_json::to_string(&report).expect("it is plain data"))
        }
        (Output::Timeline, None) => println!("\n{case} passed; its trace is {:016x}", report.trace),
        (Output::Timeline, Some(violation)) => println!("\n{case} FAILED: {violation}"),
    }
    // The programs need no orderly end, and would log during it.
    std::mem::forget(cluster);
    if report.violation.is_some() { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

/// Lets one tick pass, and returns the time. A violation is an error.
pub fn step(cluster: &mut Cluster) -> Result<u64, String> {
    cluster.step();
    barrier_points::trigger(cluster);
    orders::carry_out(cluster);
    let mut world = world();
    world.advance_forge();
    world.violation.clone().map_or(Ok(world.now), Err)
}

fn inject_faults(cluster: &mut Cluster, upgrade: &mut Upgrade, case: &Case) -> Result<(), String> {
    match case.scenario().map(|scenario| &scenario.script) {
        None => inject_random_faults(cluster, upgrade),
        Some(Script::CrashPoints(points)) => points.iter().try_for_each(|it| reach(cluster, it)),
        Some(Script::DiskFailure) => fail_a_disk_as_the_cluster_forms(cluster),
        Some(Script::Upgrade(..)) => upgrade_during_qa(cluster, upgrade),
        Some(Script::Disturbance(disturbance)) => disturb_during_qa(cluster, *disturbance),
    }
}

fn inject_random_faults(cluster: &mut Cluster, upgrade: &mut Upgrade) -> Result<(), String> {
    let (mut faults, end) = (RandomFaults::new(), world().params.faults_for);
    while step(cluster)? < end {
        crash_points::trigger(cluster);
        faults.step(cluster);
        upgrade.step(cluster);
    }
    cluster.repair_all();
    Ok(())
}

/// Runs until the crash point has triggered.
fn reach(cluster: &mut Cluster, crash_point: &CrashPoint) -> Result<(), String> {
    world().crash_point = Some(crash_point.clone());
    while !crash_points::trigger(cluster) {
        if step(cluster)? > CRASH_POINT_WAIT_MS {
            return Err(format!("the scenario never reached its {}", crash_point.row()));
        }
    }
    Ok(())
}

/// Does the whole upgrade between the start of qa's check and its end.
fn upgrade_during_qa(cluster: &mut Cluster, upgrade: &mut Upgrade) -> Result<(), String> {
    world().holds_qa = true;
    while !upgrade.is_done() {
        if step(cluster)? > CRASH_POINT_WAIT_MS {
            return Err("the barrier never comes".into());
        }
        if world().observed.qa_has_started() {
            upgrade.step(cluster);
        }
    }
    world().holds_qa = false;
    Ok(())
}

fn disturb_during_qa(cluster: &mut Cluster, disturbance: Disturbance) -> Result<(), String> {
    world().holds_qa = true;
    disturbance.prepare();
    while !world().observed.qa_has_started() {
        if step(cluster)? > CRASH_POINT_WAIT_MS {
            return Err("qa never starts".into());
        }
    }
    disturbance.inject(cluster)?;
    world().holds_qa = false;
    Ok(())
}

/// Fails a replica's second write, which adds the cluster's id to its identity and is not Raft's.
fn fail_a_disk_as_the_cluster_forms(cluster: &mut Cluster) -> Result<(), String> {
    const REPLICA: &str = "n2";
    // `has_failed` is cleared in the same tick in which the replica stops.
    let has_stopped = || world().coverage.has("disk: a failure stopped the replica");
    let has_failed = || world().disk(REPLICA).has_failed;
    while !has_stopped() && !has_failed() {
        let has_identity = world().disk(REPLICA).has_identity();
        world().disk(REPLICA).fails_next_write = has_identity;
        if step(cluster)? > CRASH_POINT_WAIT_MS {
            return Err("the disk never failed".into());
        }
    }
    Ok(())
}

/// Runs until all work and the upgrade are over.
fn heal(
    cluster: &mut Cluster,
    upgrade: &mut Upgrade,
    case: &Case,
    healing_ms: &mut u64,
) -> Result<(), String> {
    let began = {
        let mut world = world();
        world.log("no more faults");
        (world.faults_have_ended, world.crash_point) = (true, None);
        for disk in world.disks.values_mut() {
            (disk.slow_until, disk.fails_next_write) = (0, false);
        }
        world.now
    };
    let (mut last_index, mut last_progress) = (0, began);
    loop {
        let now = step(cluster)?;
        upgrade.step(cluster);
        *healing_ms = now - began;
        if !healing_ms.is_multiple_of(LOOK_EVERY_MS) {
            continue;
        }
        upgrade.replace_workers_if_needed(cluster);
        let is_upgraded = upgrade.is_done();
        let world = world();
        if std::mem::replace(&mut last_index, world.history.last_index()) != last_index {
            last_progress = now;
        }
        let unsettled = match world.check_settled() {
            Err(what) => what,
            Ok(()) if CLIENTS.iter().any(|client| cluster.is_up(client)) => {
                "a client still waits for an answer, or for a healthy cluster status".into()
            }
            Ok(()) if !is_upgraded => "the upgrade is not over".into(),
            Ok(()) if !cluster.has_no_fault() => "a machine is down".into(),
            Ok(()) => {
                world.check_branches()?;
                return case.scenario().map_or(Ok(()), |scenario| scenario.check_outcome(&world));
            }
        };
        // An upgrade's restarts add no entry, and there are only so many of them.
        let stall = STALL_MS + world.longest_postponement();
        if now > last_progress.max(upgrade.restarted_at) + stall || *healing_ms > HEALING_MS {
            return Err(format!("the cluster did not heal: {unsettled}"));
        }
    }
}
