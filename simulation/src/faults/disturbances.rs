//! Faults that a scenario injects while qa's check runs, each with what must follow from it.

use crate::checker::RECOVERY_MS;
use crate::cluster::{Cluster, Crash};
use crate::params::Params;
use crate::run::step;
use crate::world::{DAY_MS, world};

/// The defaults of `gateraft serve`.
const ELECTION_TIMEOUT: u64 = 150;
const LEASE: u64 = 30_000;
/// Longer than any of these faults takes to show its effect.
const LONG_MS: u64 = 10_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Disturbance {
    KilledLeader,
    FrozenLeader,
    /// The same, with workers that know only the other replicas.
    FrozenLeaderBehindFollower,
    FlappingLink,
    RestartedFollower,
    /// Every connection of the worker loses a packet, and so stalls.
    StalledConnections,
    /// Each sync outlasts the election time-out, from the start, and the leader loses power.
    SlowDisks,
    /// The leader and the worker are cut off from the other replicas, but not from each other.
    LeaderAndWorkerInMinority,
    /// The worker drops the attempt, and gets it again from the next leader.
    DroppedAttempt,
    /// The followers and the worker are frozen for two leases, and the leader keeps its term.
    LostQuorum,
    /// Another process wants the worker's name, also while the worker looks for the next leader.
    SecondWorker,
    /// The agent has spent the day's budget, so secops' reviewer waits for midnight.
    SpentDay,
}

use Disturbance::*;

impl Disturbance {
    pub const ALL: [(Self, &str); 12] = [
        (KilledLeader, "killed-leader"),
        (FrozenLeader, "frozen-leader"),
        (FrozenLeaderBehindFollower, "frozen-leader-behind-follower"),
        (FlappingLink, "flapping-link"),
        (RestartedFollower, "restarted-follower"),
        (StalledConnections, "stalled-connections"),
        (SlowDisks, "slow-disks"),
        (LeaderAndWorkerInMinority, "leader-and-worker-in-minority"),
        (DroppedAttempt, "dropped-attempt"),
        (LostQuorum, "lost-quorum"),
        (SecondWorker, "second-worker"),
        (SpentDay, "spent-day"),
    ];

    pub fn params(self, usual: Params) -> Params {
        let usual = Params {
            replicas: 3,
            election_timeout: ELECTION_TIMEOUT,
            link_latency: 1..=1,
            ..usual
        };
        match self {
            SlowDisks => Params { sync_latency: 200..=250, lease: LEASE, ..usual },
            LeaderAndWorkerInMinority | DroppedAttempt | LostQuorum => usual,
            SpentDay => Params { daily_budget_micros: Some(1), reviewed: Some("secops"), ..usual },
            _ => Params { lease: LEASE, ..usual },
        }
    }

    /// Sets the clocks, before anything has started.
    pub fn prepare(self) {
        if self == SpentDay {
            world().move_clocks(DAY_MS - LONG_MS as i64);
        }
    }

    /// Whether qa's step is taken from its first attempt.
    pub fn costs_a_run(self) -> bool {
        matches!(self, LeaderAndWorkerInMinority | DroppedAttempt)
    }

    pub fn inject(self, cluster: &mut Cluster) -> Result<(), String> {
        // By then every connection is made.
        pass(cluster, 1_000)?;
        let (leader, term) = leader_and_term();
        let worker =
            world().history.attempts.values().last().ok_or("no step")?.worker.name.to_string();
        let followers = Vec::from_iter(world().replicas().into_iter().filter(|it| *it != leader));
        match self {
            KilledLeader => {
                cluster.crash(&leader, Crash::Kill, LONG_MS);
                await_lease(cluster, &worker, term + 1, ELECTION_TIMEOUT)
            }
            FrozenLeader | FrozenLeaderBehindFollower => {
                cluster.pause(&leader, LONG_MS);
                // Keepalive would take 2 s or more.
                await_lease(cluster, &worker, term + 1, 8 * ELECTION_TIMEOUT)
            }
            FlappingLink => {
                for (follower, time) in
                    followers.iter().cycle().zip([100, 400, 4_000, 4_000, 50, 1_000])
                {
                    cluster.cut_both_ways(&leader, follower, time);
                    // A connection that has lost a packet is of no use until keepalive has ended it.
                    pass(cluster, time + 5_000)?;
                }
                ensure_no_election(term)
            }
            RestartedFollower => {
                for (follower, how) in
                    followers.iter().cycle().zip([Crash::Kill, Crash::Kill, Crash::PowerLoss])
                {
                    cluster.crash(follower, how, 20);
                    pass(cluster, 4_000)?;
                }
                ensure_no_election(term)
            }
            StalledConnections => {
                // Long enough for a heartbeat or a keepalive to go down each of them.
                let time = 1_200;
                for replica in followers.iter().chain([&leader]) {
                    cluster.cut_both_ways(&worker, replica, time);
                }
                pass(cluster, time)?;
                await_lease(cluster, &worker, term, RECOVERY_MS)?;
                ensure_no_election(term)
            }
            SlowDisks => {
                cluster.crash(&leader, Crash::PowerLoss, LONG_MS);
                await_lease(cluster, &worker, term + 1, LONG_MS / 2)
            }
            LeaderAndWorkerInMinority => {
                world().note_unreachable(&worker, LONG_MS);
                for (inside, outside) in [&leader, &worker]
                    .into_iter()
                    .flat_map(|a| followers.iter().map(move |b| (a, b)))
                {
                    cluster.cut_both_ways(inside, outside, LONG_MS);
                }
                pass(cluster, LONG_MS)
            }
            DroppedAttempt => {
                cluster.crash(&leader, Crash::Kill, 1_000);
                Ok(())
            }
            LostQuorum => {
                let lease = world().params.lease;
                followers.iter().for_each(|follower| cluster.pause(follower, 2 * lease));
                cluster.pause(&worker, 2 * lease + lease / 2);
                pass(cluster, LONG_MS)?;
                ensure_no_election(term)
            }
            SecondWorker => {
                cluster.pause(&worker, 1_000);
                cluster.crash(&leader, Crash::Kill, 1_000);
                pass(cluster, LONG_MS)
            }
            SpentDay => Ok(()),
        }
    }
}

fn leader_and_term() -> (String, u64) {
    let world = world();
    let leader = world.leader().expect("a step is running");
    let term = world.disks[&leader].terms_won.keys().copied().max();
    (leader, term.unwrap_or(0))
}

fn pass(cluster: &mut Cluster, time: u64) -> Result<(), String> {
    let end = world().now + time;
    while step(cluster)? < end {}
    Ok(())
}

/// Requires that a leader of `least_term` or later acknowledges a heartbeat of the worker in this time.
fn await_lease(
    cluster: &mut Cluster,
    worker: &str,
    least_term: u64,
    limit: u64,
) -> Result<(), String> {
    let began = world().now;
    while leader_and_term().1 < least_term || world().last_acknowledgement(worker) <= began + 10 {
        if step(cluster)? > began + limit {
            return Err(format!("{worker} has no new lease after {limit} ms"));
        }
    }
    Ok(())
}

fn ensure_no_election(term: u64) -> Result<(), String> {
    let newest = world().disks.values().filter_map(|disk| disk.term()).max();
    (newest == Some(term)).then_some(()).ok_or("the leader was deposed".into())
}
