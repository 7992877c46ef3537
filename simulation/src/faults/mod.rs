//! The faults that a seed injects at random.

pub mod barrier_points;
pub mod candidate_points;
pub mod crash_points;
pub mod disturbances;
pub mod forge_points;
pub mod orders;
pub mod points;
pub mod upgrade;

use rand::prelude::*;

use self::crash_points::CrashPoint;
use crate::cluster::links::LinkEffect;
use crate::cluster::{Cluster, Crash};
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
    /// Cuts one link of the leader, and leaves the way round it open.
    CutOneLink,
    /// Slows one link of the leader.
    SlowOneLink,
    PauseLeader,
    PauseWorker,
    ClockJump,
    SlowDisk,
    DiskFailure,
    /// No worker can reach the git remote.
    RemoteOutage,
    /// Sets a crash point in the next verdict's window or the next merge.
    Ambush,
}

use Fault::*;

impl Fault {
    #[rustfmt::skip]
    pub const ALL: [Self; 22] = [
        CrashLeader, CrashWorker, CrashSome, CrashAllReplicas, StopWorker, CutOffLeader,
        CutOffWorker, Partition, OneWayPartition, HoldPackets, SlowLinks, PauseLeader, PauseWorker,
        CutOneLink, SlowOneLink, ClockJump, SlowDisk, DiskFailure, Ambush, StopLeader, WipeReplica,
        RemoteOutage,
    ];

    pub fn row(self) -> String {
        format!("fault: {self:?}")
    }
}

/// The source of a seed's faults. It uses only some kinds, so that those come often enough to combine.
pub struct RandomFaults {
    kinds: Vec<Fault>,
    longest_pause: u64,
    next_at: u64,
}

impl RandomFaults {
    pub fn new() -> Self {
        let mut world = world();
        let count = world.rng.random_range(2..=8);
        let mut kinds: Vec<Fault> = Fault::ALL.sample(&mut world.rng, count).copied().collect();
        // A crash between a verdict and its next step matters most, so more seeds get this kind.
        kinds.extend(world.chance(0.4).then_some(Ambush));
        // At times the first fault meets the cluster as it forms.
        let first_by = world.pick(&[60, 2_000]);
        world.log(format_args!("faults: {kinds:?}"));
        for replica in world.params.replica_machines() {
            let skew = world.rng.random_range(-5_000..=5_000);
            world.skews.insert(replica, skew);
        }
        Self {
            kinds,
            longest_pause: world.between(1_000..=5_000),
            next_at: world.between(0..=first_by),
        }
    }

    pub fn step(&mut self, cluster: &mut Cluster) {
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
        inject(cluster, fault);
    }
}

/// A random length for a fault, from 10 ms to well past a lease.
pub fn some_time() -> u64 {
    let mut world = world();
    let lease = world.params.lease;
    let range = world.pick(&[10..=300, 10..=1_500, lease / 2..=lease * 5 / 2]);
    world.between(range)
}

fn some_of(names: &[String]) -> Vec<String> {
    let rng = &mut world().rng;
    let count = rng.random_range(1..names.len());
    names.sample(rng, count).cloned().collect()
}

fn crash(cluster: &mut Cluster, names: &[String]) {
    let how = world().pick(&[Crash::Kill, Crash::PowerLoss]);
    for name in names {
        let time = some_time();
        world().note_unreachable(name, time);
        cluster.crash(name, how, time);
    }
}

/// Cuts a leader off from the other replicas, and perhaps from everyone.
///
/// No worker counts as unreachable, since each can still reach a majority.
pub fn cut_off_leader(cluster: &mut Cluster, leader: &str, from_all: bool, time: u64) {
    let others = if from_all { cluster.names() } else { world().replicas() };
    world().log(format_args!("FAULT {leader}: cut off from {others:?} for {time} ms"));
    if from_all {
        world().note_isolated(leader, time);
    }
    for other in others.iter().filter(|other| *other != leader) {
        cluster.cut_both_ways(leader, other, time);
    }
}

/// Does something to each link between `side` and the other machines.
fn across(
    cluster: &mut Cluster,
    fault: Fault,
    side: &[String],
    time: u64,
    impair: impl Fn(&mut Cluster, &str, &str),
) {
    world().log(format_args!("FAULT {fault:?} of {side:?} for {time} ms"));
    for outside in cluster.names().iter().filter(|name| !side.contains(name)) {
        for inside in side {
            impair(cluster, inside, outside);
            let mut world = world();
            for (one, other) in [(inside, outside), (outside, inside)] {
                if world.disks.contains_key(other) {
                    world.note_unreachable(one, time);
                }
            }
        }
    }
}

fn inject(cluster: &mut Cluster, fault: Fault) {
    let (replicas, workers) = {
        let world = world();
        (world.replicas(), world.params.worker_names())
    };
    let replica = world().pick(&replicas);
    let worker = world().pick(&workers);
    let leader = world().leader().unwrap_or(replica.clone());
    let (time, side) = (some_time(), some_of(&cluster.names()));
    let cut_both_ways = |cluster: &mut Cluster, a: &str, b: &str| cluster.cut_both_ways(a, b, time);
    match fault {
        CrashLeader => crash(cluster, &[leader]),
        CrashWorker => crash(cluster, &[worker]),
        CrashSome => crash(cluster, &some_of(&[replicas, workers].concat())),
        CrashAllReplicas => crash(cluster, &replicas),
        StopWorker => {
            world().note_unreachable(&worker, 20_000);
            cluster.terminate(&worker);
        }
        StopLeader => cluster.terminate(&leader),
        WipeReplica => {
            let name = world().pick(&[leader, replica]);
            if world().can_spare_a_replica() {
                crash(cluster, std::slice::from_ref(&name));
                world().wipe_disk(&name);
                world().coverage.count("members: a disk was wiped");
            }
        }
        CutOffLeader => {
            let from_all = world().chance(0.5);
            cut_off_leader(cluster, &leader, from_all, time);
        }
        CutOffWorker => across(cluster, fault, &[worker], time, cut_both_ways),
        Partition => across(cluster, fault, &side, time, cut_both_ways),
        OneWayPartition => across(cluster, fault, &side, time, |cluster, a, b| {
            cluster.impair_link(a, b, LinkEffect::Cut, time)
        }),
        HoldPackets => across(cluster, fault, &side, time, |cluster, a, b| {
            cluster.impair_link(a, b, LinkEffect::Hold, time)
        }),
        SlowLinks => {
            let latency = world().between(30..=1_500);
            across(cluster, fault, &side, time, |cluster, a, b| {
                cluster.impair_link(a, b, LinkEffect::Slow(1..=latency), time)
            });
        }
        CutOneLink | SlowOneLink => {
            let followers: Vec<_> = replicas.into_iter().filter(|name| *name != leader).collect();
            let follower = world().pick(&followers);
            let other = world().pick(&[worker, follower]);
            world().log(format_args!("FAULT {fault:?}: {leader} and {other}, for {time} ms"));
            world().note_unreachable(&other, time);
            let latency = world().between(200..=2_000);
            match fault {
                CutOneLink => cut_both_ways(cluster, &leader, &other),
                _ => {
                    cluster.impair_link(&leader, &other, LinkEffect::Slow(latency..=latency), time)
                }
            }
        }
        PauseLeader => cluster.pause(&leader, time),
        PauseWorker => {
            world().note_unreachable(&worker, time);
            cluster.pause(&worker, time);
        }
        ClockJump => {
            let mut world = world();
            let (name, reach) =
                (world.pick(&[leader, replica]), world.pick(&[10_000, 86_400_000 * 400]));
            let skew = world.rng.random_range(-reach..=reach);
            world.log(format_args!("FAULT {name}: its wall clock is off by {skew} ms"));
            world.skews.insert(name, skew);
        }
        SlowDisk => {
            let mut world = world();
            world.log(format_args!("FAULT {replica}: slow disk for {time} ms"));
            world.disk(&replica).slow_until = world.now + time;
        }
        DiskFailure => {
            let mut world = world();
            world.log(format_args!("FAULT {replica}: its next write will fail"));
            world.disk(&replica).fails_next_write = true;
        }
        RemoteOutage => {
            let mut world = world();
            world.log(format_args!("FAULT the remote is away for {time} ms"));
            world.remote.away_until = world.now + time;
        }
        Ambush => {
            let mut world = world();
            world.crash_point = Some(CrashPoint::random(&mut world));
        }
    }
}
