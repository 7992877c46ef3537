//! Crash points around the barrier. As with the others, one triggers only when the disks and the
//! log show that it is reached.

use gateraft_node::probe::Point as Probed;
use gateraft_statemachine::format::NEWEST;

use crate::cluster::{Cluster, Crash};
use crate::faults;
use crate::params::OLD;
use crate::world::{World, world};

/// A moment around the barrier. Each concerns one replica: the leader, or the first to mark its disk.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BarrierPoint {
    /// Every member has answered, and the leader is about to propose the barrier.
    Decided,
    /// The barrier is on a majority of the disks, and no replica has applied it.
    OnMajority,
    /// The first replica is writing the mark of the new format to its disk.
    Marking,
    /// That write has returned.
    Marked,
}

/// The fault that is injected at a point of the barrier.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BarrierDisruption {
    /// Crashes the replica that is at the point.
    Crash,
    CrashAll,
    /// Crashes that replica, and starts it with the old binary.
    RollBack,
    /// Does that to another replica.
    RollBackAnother,
}

/// A fault that waits for its point of the barrier.
#[derive(Clone, Copy, Debug)]
pub struct BarrierCrash {
    pub point: BarrierPoint,
    pub disruption: BarrierDisruption,
}

impl BarrierCrash {
    pub fn all() -> Vec<Self> {
        use {BarrierDisruption::*, BarrierPoint::*};
        let at = |point| {
            [Crash, CrashAll, RollBack, RollBackAnother]
                .map(|disruption| Self { point, disruption })
        };
        [Decided, OnMajority, Marking, Marked].into_iter().flat_map(at).collect()
    }

    pub fn name(self) -> String {
        let point = match self.point {
            BarrierPoint::Decided => "barrier-decided",
            BarrierPoint::OnMajority => "barrier-on-majority",
            BarrierPoint::Marking => "marking",
            BarrierPoint::Marked => "marked",
        };
        let disruption = match self.disruption {
            BarrierDisruption::Crash => "crash",
            BarrierDisruption::CrashAll => "crash-all",
            BarrierDisruption::RollBack => "roll-back",
            BarrierDisruption::RollBackAnother => "roll-back-another",
        };
        format!("{point}/{disruption}")
    }

    pub fn row(self) -> String {
        format!("point: {}", self.name().replace('/', ", "))
    }
}

impl World {
    /// Whether to hold a leader where it is, because it is about to propose the barrier.
    pub fn holds_leader_before_barrier(&self, probed: &Probed) -> bool {
        matches!(probed, Probed::RaisingFormat { .. })
            && self.barrier_crash.is_some_and(|crash| crash.point == BarrierPoint::Decided)
    }

    /// The replica that is at the point now.
    fn replica_at(&self, point: BarrierPoint) -> Option<String> {
        let mut disks = self.disks.iter();
        let found = match point {
            BarrierPoint::Decided => return self.first_to_decide_on_barrier(),
            BarrierPoint::OnMajority => {
                let is_there = self.history.barrier.is_none() && self.is_barrier_on_majority();
                return self.leader().filter(|_| is_there);
            }
            BarrierPoint::Marking => disks.find(|(_, disk)| disk.is_being_marked()),
            BarrierPoint::Marked => disks.find(|(_, disk)| disk.mark == Some(NEWEST)),
        };
        found.map(|(name, _)| name.clone())
    }
}

/// Injects the waiting fault if its point is reached.
pub fn trigger(cluster: &mut Cluster) {
    let victims = {
        let mut world = world();
        let Some(crash) = world.barrier_crash else { return };
        let Some(replica) = world.replica_at(crash.point) else { return };
        world.barrier_crash = None;
        world.log(format_args!("FAULT at {}", crash.row()));
        world.coverage.count(crash.row());
        let mut replicas = world.replicas();
        let victims = match crash.disruption {
            BarrierDisruption::CrashAll => replicas,
            BarrierDisruption::Crash | BarrierDisruption::RollBack => vec![replica],
            BarrierDisruption::RollBackAnother => {
                replicas.retain(|other| *other != replica);
                vec![world.pick(&replicas)]
            }
        };
        if let BarrierDisruption::RollBack | BarrierDisruption::RollBackAnother = crash.disruption {
            world.install(&victims[0], OLD);
        }
        victims
    };
    for name in victims {
        cluster.crash(&name, Crash::PowerLoss, faults::some_time());
    }
}
