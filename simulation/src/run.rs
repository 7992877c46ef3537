//! Plays one case: faults, then healing, then the last checks.

use std::process::ExitCode;

use serde::{Deserialize, Serialize};

use crate::coverage::Coverage;
use crate::faults::Nemesis;
use crate::setup::Case;
use crate::stage::{CLIENTS, Stage};
use crate::world::{World, world};
use crate::{timeline, trap};

/// The longest that a scenario may take to reach its point.
const TRAP_WAIT_MS: u64 = 60_000;
/// After the faults, the cluster may go this long without applying an entry while work is left.
/// It is above the longest simulated command.
const STALL_MS: u64 = 30_000;
/// After the faults, all work must be over in this time.
const HEALING_MS: u64 = 600_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Output {
    Timeline,
    Report,
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub violation: Option<String>,
    pub trace: u64,
    pub simulated_ms: u64,
    pub healing_ms: u64,
    pub coverage: Coverage,
}

pub fn play(case: &Case, log: &str, output: Output) -> ExitCode {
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
    let setup = format!("{:?}", world().setup);
    world().tell(setup);

    let mut stage = Stage::new();
    let mut healing_ms = 0;
    let played = inflict(&mut stage, case).and_then(|()| heal(&mut stage, case, &mut healing_ms));
    let mut world = world();
    if world.violation.is_none() {
        world.judge(played);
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
    std::mem::forget(stage);
    if report.violation.is_some() { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

fn step(stage: &mut Stage) -> Result<u64, String> {
    stage.step();
    let world = world();
    world.violation.clone().map_or(Ok(world.now), Err)
}

fn inflict(stage: &mut Stage, case: &Case) -> Result<(), String> {
    let Some(scenario) = case.scenario() else {
        let (mut nemesis, end) = (Nemesis::new(), world().setup.faults_for);
        while step(stage)? < end {
            trap::spring(stage);
            nemesis.step(stage);
        }
        stage.mend_all();
        return Ok(());
    };
    if scenario.traps.is_empty() {
        return fail_a_disk_as_the_cluster_forms(stage);
    }
    for trap in &scenario.traps {
        world().trap = Some(trap.clone());
        while !trap::spring(stage) {
            if step(stage)? > TRAP_WAIT_MS {
                return Err(format!("the scenario never reached its {}", trap.row()));
            }
        }
    }
    Ok(())
}

/// A replica's first write is its identity. The second adds the cluster's id, and is not Raft's.
fn fail_a_disk_as_the_cluster_forms(stage: &mut Stage) -> Result<(), String> {
    const REPLICA: &str = "n2";
    // A replica that stops is buried within the tick, and its disk then counts as sound again.
    let has_stopped = || world().coverage.has("disk: a failure stopped the replica");
    let has_failed = || world().disk(REPLICA).has_failed;
    while !has_stopped() && !has_failed() {
        let has_identity = world().disk(REPLICA).has_identity();
        world().disk(REPLICA).fails_next_write = has_identity;
        if step(stage)? > TRAP_WAIT_MS {
            return Err("the disk never failed".into());
        }
    }
    Ok(())
}

fn heal(stage: &mut Stage, case: &Case, healing_ms: &mut u64) -> Result<(), String> {
    let began = {
        let mut world = world();
        world.tell("no more faults");
        (world.faults_have_ended, world.trap) = (true, None);
        for disk in world.disks.values_mut() {
            (disk.slow_until, disk.fails_next_write) = (0, false);
        }
        world.now
    };
    let (mut last_index, mut last_progress) = (0, began);
    loop {
        let now = step(stage)?;
        *healing_ms = now - began;
        if !healing_ms.is_multiple_of(100) {
            continue;
        }
        let world = world();
        if std::mem::replace(&mut last_index, world.history.last_index()) != last_index {
            last_progress = now;
        }
        let unsettled = match world.check_settled() {
            Err(what) => what,
            Ok(()) if CLIENTS.iter().any(|client| stage.is_up(client)) => {
                "a client still waits for an answer, or for a healthy cluster status".into()
            }
            Ok(()) if !stage.is_whole() => "a machine is down".into(),
            Ok(()) => {
                world.check_branches()?;
                return case.scenario().map_or(Ok(()), |scenario| scenario.check_outcome(&world));
            }
        };
        if now > last_progress + STALL_MS || *healing_ms > HEALING_MS {
            return Err(format!("the cluster did not heal: {unsettled}"));
        }
    }
}
