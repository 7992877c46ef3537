//! Random faults.

use rand::prelude::*;

use crate::links::Harm;
use crate::stage::{Crash, Stage};
use crate::trap::Trap;
use crate::world::world;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    CrashLeader,
    CrashWorker,
    /// Any subset of the replicas and workers.
    CrashSome,
    CrashAllReplicas,
    StopWorker,
    StopLeader,
    WipeReplica,
    CutOffLeader,
    CutOffWorker,
    Partition,
    OneWayPartition,
    HoldPackets,
    SlowLinks,
    /// These two harm one link of the leader, and leave the way round it open.
    CutOneLink,
    SlowOneLink,
    PauseLeader,
    PauseWorker,
    ClockJump,
    SlowDisk,
    DiskFailure,
    /// Sets a trap in the next verdict's window.
    Ambush,
}

use Fault::*;

impl Fault {
    #[rustfmt::skip]
    pub const ALL: [Self; 21] = [
        CrashLeader, CrashWorker, CrashSome, CrashAllReplicas, StopWorker, CutOffLeader,
        CutOffWorker, Partition, OneWayPartition, HoldPackets, SlowLinks, PauseLeader, PauseWorker,
        CutOneLink, SlowOneLink, ClockJump, SlowDisk, DiskFailure, Ambush, StopLeader, WipeReplica,
    ];

    pub fn row(self) -> String {
        format!("fault: {self:?}")
    }
}

/// Each seed uses only some kinds of fault, so that those few come often enough to combine.
pub struct Nemesis {
    kinds: Vec<Fault>,
    longest_pause: u64,
    next_at: u64,
}

impl Nemesis {
    pub fn new() -> Self {
        let mut world = world();
        let count = world.rng.random_range(2..=8);
        let mut kinds: Vec<Fault> = Fault::ALL.sample(&mut world.rng, count).copied().collect();
        // The window is what gateraft is for, so it gets more than its share.
        kinds.extend(world.chance(0.4).then_some(Ambush));
        // At times the first fault meets the cluster as it forms.
        let first_by = world.pick(&[60, 2_000]);
        world.tell(format_args!("faults: {kinds:?}"));
        for replica in world.setup.replica_names() {
            let skew = world.rng.random_range(-5_000..=5_000);
            world.skews.insert(replica, skew);
        }
        Self {
            kinds,
            longest_pause: world.between(1_000..=5_000),
            next_at: world.between(0..=first_by),
        }
    }

    pub fn step(&mut self, stage: &mut Stage) {
        if world().now < self.next_at {
            return;
        }
        let fault = {
            let mut world = world();
            self.next_at = world.now + world.between(10..=self.longest_pause);
            let fault = world.pick(&self.kinds);
            world.coverage.count(fault.row());
            fault
        };
        inflict(stage, fault);
    }
}

/// From a blink to well past a lease.
pub fn some_time() -> u64 {
    let mut world = world();
    let lease = world.setup.lease;
    let range = world.pick(&[10..=300, 10..=1_500, lease / 2..=lease * 5 / 2]);
    world.between(range)
}

fn some_of(names: &[String]) -> Vec<String> {
    let rng = &mut world().rng;
    let count = rng.random_range(1..names.len());
    names.sample(rng, count).cloned().collect()
}

fn crash(stage: &mut Stage, names: &[String]) {
    let how = world().pick(&[Crash::Kill, Crash::PowerLoss]);
    for name in names {
        let time = some_time();
        world().impair(name, time);
        stage.crash(name, how, time);
    }
}

/// Cuts a leader off from the other replicas, and perhaps from everyone.
///
/// Workers have no excuse here: they can all reach a majority.
pub fn cut_off_leader(stage: &mut Stage, leader: &str, from_all: bool, time: u64) {
    let others = if from_all { stage.names() } else { world().setup.replica_names() };
    world().tell(format_args!("FAULT {leader}: cut off from {others:?} for {time} ms"));
    for other in others.iter().filter(|other| *other != leader) {
        stage.harm(leader, other, Harm::Cut, time);
        stage.harm(other, leader, Harm::Cut, time);
    }
}

/// Does something to each link between `side` and the other machines.
fn across(
    stage: &mut Stage,
    fault: Fault,
    side: &[String],
    time: u64,
    harm: impl Fn(&mut Stage, &str, &str),
) {
    world().tell(format_args!("FAULT {fault:?} of {side:?} for {time} ms"));
    for outside in stage.names().iter().filter(|name| !side.contains(name)) {
        for inside in side {
            harm(stage, inside, outside);
            let mut world = world();
            for (one, other) in [(inside, outside), (outside, inside)] {
                if world.disks.contains_key(other) {
                    world.impair(one, time);
                }
            }
        }
    }
}

fn inflict(stage: &mut Stage, fault: Fault) {
    let (replicas, workers) = {
        let setup = &world().setup;
        (setup.replica_names(), setup.worker_names())
    };
    let replica = world().pick(&replicas);
    let worker = world().pick(&workers);
    let leader = world().leader().unwrap_or(replica.clone());
    let (time, side) = (some_time(), some_of(&stage.names()));
    let cut_both_ways = |stage: &mut Stage, a: &str, b: &str| {
        stage.harm(a, b, Harm::Cut, time);
        stage.harm(b, a, Harm::Cut, time);
    };
    match fault {
        CrashLeader => crash(stage, &[leader]),
        CrashWorker => crash(stage, &[worker]),
        CrashSome => crash(stage, &some_of(&[replicas, workers].concat())),
        CrashAllReplicas => crash(stage, &replicas),
        StopWorker => {
            world().impair(&worker, 20_000);
            stage.terminate(&worker);
        }
        StopLeader => stage.terminate(&leader),
        WipeReplica => {
            let name = world().pick(&[leader, replica]);
            if world().can_spare_a_replica() {
                crash(stage, std::slice::from_ref(&name));
                world().wipe_disk(&name);
                world().coverage.count("members: a disk was wiped");
            }
        }
        CutOffLeader => {
            let from_all = world().chance(0.5);
            cut_off_leader(stage, &leader, from_all, time);
        }
        CutOffWorker => across(stage, fault, &[worker], time, cut_both_ways),
        Partition => across(stage, fault, &side, time, cut_both_ways),
        OneWayPartition => {
            across(stage, fault, &side, time, |stage, a, b| stage.harm(a, b, Harm::Cut, time))
        }
        HoldPackets => {
            across(stage, fault, &side, time, |stage, a, b| stage.harm(a, b, Harm::Hold, time))
        }
        SlowLinks => {
            let latency = world().between(30..=1_500);
            across(stage, fault, &side, time, |stage, a, b| {
                stage.harm(a, b, Harm::Slow(1..=latency), time)
            });
        }
        CutOneLink | SlowOneLink => {
            let followers: Vec<_> = replicas.into_iter().filter(|name| *name != leader).collect();
            let follower = world().pick(&followers);
            let other = world().pick(&[worker, follower]);
            world().tell(format_args!("FAULT {fault:?}: {leader} and {other}, for {time} ms"));
            world().impair(&other, time);
            let latency = world().between(200..=2_000);
            match fault {
                CutOneLink => cut_both_ways(stage, &leader, &other),
                _ => stage.harm(&leader, &other, Harm::Slow(latency..=latency), time),
            }
        }
        PauseLeader => stage.pause(&leader, time),
        PauseWorker => {
            world().impair(&worker, time);
            stage.pause(&worker, time);
        }
        ClockJump => {
            let mut world = world();
            let (jumper, reach) =
                (world.pick(&[leader, replica]), world.pick(&[10_000, 86_400_000 * 400]));
            let skew = world.rng.random_range(-reach..=reach);
            world.tell(format_args!("FAULT {jumper}: its wall clock is off by {skew} ms"));
            world.skews.insert(jumper, skew);
        }
        SlowDisk => {
            let mut world = world();
            world.tell(format_args!("FAULT {replica}: slow disk for {time} ms"));
            world.disk(&replica).slow_until = world.now + time;
        }
        DiskFailure => {
            let mut world = world();
            world.tell(format_args!("FAULT {replica}: its next write will fail"));
            world.disk(&replica).fails_next_write = true;
        }
        Ambush => {
            let mut world = world();
            world.trap = Some(Trap::random(&mut world));
        }
    }
}
