//! Crash points: faults at an exact point of a gate cycle, a merge or a wait for a person.
//!
//! A crash point follows one attempt. It triggers only when the disks, the log and the workers all
//! show that its point is reached, so a scenario cannot pass without reaching it.

use gateraft_node::probe::Point as Probed;
use gateraft_statemachine::{AttemptId, Command, GateStep, SuspensionStage, TaskKey};

use super::points::{Disruption, Point};
use crate::cluster::{Cluster, Crash};
use crate::fakes::DiskState;
use crate::faults;
use crate::faults::candidate_points::CandidatePoint;
use crate::faults::forge_points::ForgePoint;
use crate::world::{World, world};

/// A fault that waits for its point.
#[derive(Clone)]
pub struct CrashPoint {
    pub point: Point,
    pub disruption: Disruption,
    target: Option<Target>,
    /// The worker that has reached a point on the forge, which follows no attempt.
    pub(super) reached_by: Option<String>,
}

/// The attempt that a crash point follows, and what has been seen of it.
#[derive(Clone)]
struct Target {
    attempt_id: AttemptId,
    task: TaskKey,
    leader: String,
    /// Where the applied log ended when this target was found.
    last_index: u64,
    /// The worker that matters now: the attempt's, and later the next step's.
    worker: String,
    /// When the leader was last held at the point.
    held_at: Option<u64>,
    /// The leader's decision, for the points of a rescue.
    decision: Option<Command>,
}

impl CrashPoint {
    pub fn new(point: Point, disruption: Disruption) -> Self {
        Self { point, disruption, target: None, reached_by: None }
    }

    pub fn random(world: &mut World) -> Self {
        let disruption = world.pick(&[
            Disruption::CrashLeader,
            Disruption::CutOffLeader,
            Disruption::IsolateLeader,
            Disruption::CrashWorker,
            Disruption::CrashBoth,
            Disruption::CrashBoth,
        ]);
        let points = match world.params.has_long_lines && world.chance(0.5) {
            _ if world.has_forge() && world.chance(0.7) => ForgePoint::ALL.map(Point::Forge).into(),
            true => CandidatePoint::ALL.map(Point::Candidate).into(),
            false => [&Point::WINDOW[..], &Point::MERGE].concat(),
        };
        Self::new(world.pick(&points), disruption)
    }

    pub fn row(&self) -> String {
        format!("point: {}, {}", self.point.name(), self.disruption.name())
    }
}

impl World {
    /// Follows a leader's progress. Returns whether to hold the leader where it is.
    pub fn holds_leader_at(&mut self, probed: &Probed) -> bool {
        let Some(mut crash_point) = self.crash_point.take() else { return false };
        // A candidate's step may be dropped before its point, and another is then followed.
        if crash_point.target.is_none() || matches!(crash_point.point, Point::Candidate(_)) {
            crash_point.target = self.find_target(crash_point.point, probed).or(crash_point.target);
        }
        let holds = crash_point.target.as_mut().is_some_and(|target| {
            let holds = target.leader == self.current
                && self.is_the_point(crash_point.point, target, probed);
            if holds {
                target.held_at = Some(self.now);
            }
            holds
        });
        self.crash_point = Some(crash_point);
        holds
    }

    fn find_target(&self, point: Point, probed: &Probed) -> Option<Target> {
        let state = self.history.state();
        let (attempt_id, decision) = match (point, probed) {
            (Point::InProgress, Probed::Acknowledged(attempt_id)) => (
                state
                    .running(*attempt_id)
                    .filter(|running| !running.action.kind().is_dev())
                    .map(|_| *attempt_id)?,
                None,
            ),
            (Point::RescueDecided | Point::RescueAppended, Probed::Decided { term, commands }) => {
                commands.iter().find_map(|command| match command {
                    Command::Rescue { attempt_id, .. } => {
                        Some((*attempt_id, Some(command.clone())))
                    }
                    Command::Assign { task, .. }
                        if self.history.is_pending_since_before(task, *term) =>
                    {
                        Some((
                            state.task(task).ok()?.attempts.last()?.attempt_id,
                            Some(command.clone()),
                        ))
                    }
                    _ => None,
                })?
            }
            (_, Probed::Received(Command::RecordGateVerdict { verdict, .. }))
                if Point::WINDOW.contains(&point) =>
            {
                (state.running(verdict.attempt_id).map(|_| verdict.attempt_id)?, None)
            }
            (_, Probed::Received(Command::RecordLanding { landing, .. }))
                if Point::MERGE.contains(&point) =>
            {
                (state.running(landing.attempt_id).map(|_| landing.attempt_id)?, None)
            }
            (Point::Candidate(point), Probed::Delivering(attempt_id))
                if point.is_of(state, *attempt_id) =>
            {
                (*attempt_id, None)
            }
            (
                Point::Asked | Point::Answered,
                Probed::Received(Command::Suspend { attempt_id, .. }),
            ) => (*attempt_id, None),
            _ => return None,
        };
        let attempt = self.history.attempts.get(&attempt_id)?;
        Some(Target {
            attempt_id,
            task: attempt.task.clone(),
            leader: self.current.clone(),
            last_index: self.history.last_index(),
            worker: attempt.worker.name.to_string(),
            held_at: None,
            decision,
        })
    }

    fn is_the_point(&self, point: Point, target: &mut Target, probed: &Probed) -> bool {
        match (point, probed) {
            (Point::Received, Probed::Received(command))
            | (Point::Unanswered, Probed::Committed(command)) => {
                is_verdict_of(target.attempt_id, command)
            }
            (Point::Pending, Probed::Decided { commands, .. }) => {
                commands.iter().any(|command| match command {
                    Command::Assign { task, worker } if *task == target.task => {
                        target.worker = worker.name.to_string();
                        true
                    }
                    _ => false,
                })
            }
            (Point::Undelivered, Probed::Delivering(attempt_id)) => {
                self.next_attempt(target) == Some(*attempt_id)
            }
            (Point::LandingRecorded, Probed::Committed(Command::RecordLanding { landing, .. })) => {
                landing.attempt_id == target.attempt_id
            }
            (Point::Candidate(CandidatePoint::Landing), Probed::Delivering(attempt_id)) => {
                *attempt_id == target.attempt_id
            }
            (Point::RescueDecided, Probed::Decided { .. }) => true,
            _ => false,
        }
    }

    fn next_attempt(&self, target: &Target) -> Option<AttemptId> {
        let attempts = &self.history.state().task(&target.task).ok()?.attempts;
        attempts
            .iter()
            .map(|attempt| attempt.attempt_id)
            .find(|attempt_id| *attempt_id > target.attempt_id)
    }

    fn is_reached(&self, point: Point, target: &Target) -> bool {
        let state = self.history.state();
        let verdict_on = || -> Vec<&String> {
            let has_it = |disk: &DiskState| {
                disk.holds_after(target.last_index, |c| is_verdict_of(target.attempt_id, c))
            };
            self.disks.iter().filter(|(_, disk)| has_it(disk)).map(|(name, _)| name).collect()
        };
        let is_held = target.held_at.is_some_and(|at| self.now - at <= self.params.tick);
        let is_applied = self.history.answer(target.attempt_id).is_some();
        let row = state.gate_state(&target.task).map(|row| &row.step);
        let next = self.next_attempt(target).filter(|_| is_applied);
        let is_pending =
            is_applied && next.is_none() && matches!(row, Some(GateStep::DispatchPending { .. }));
        let has_started = |attempt_id| self.observed.started.contains(&attempt_id);
        match point {
            Point::InProgress => {
                has_started(target.attempt_id)
                    && matches!(row, Some(GateStep::InProgress { subagent: Some(_), .. }))
            }
            Point::Received => is_held && verdict_on().is_empty(),
            Point::OnLeaderOnly => !is_applied && verdict_on() == [&target.leader],
            Point::OnMajority => !is_applied && verdict_on().len() >= self.params.majority(),
            Point::Unanswered => {
                is_held && is_applied && !self.observed.ended.contains(&target.attempt_id)
            }
            Point::Pending => is_held && is_pending,
            Point::PendingWithWorkersBusy => {
                is_pending && state.workers().all(|worker| state.free_slots(&worker.id) == 0)
            }
            Point::Undelivered => is_held && next.is_some_and(|next| !has_started(next)),
            Point::Unacknowledged => next.is_some_and(|next| {
                has_started(next) && !self.observed.acknowledged.contains(&next)
            }),
            Point::LandingRecorded => {
                is_held && state.task(&target.task).is_ok_and(|task| task.landing.is_some())
            }
            Point::Pushed => !is_applied && self.observed.landed.contains_key(&target.task),
            Point::Candidate(point) => point.is_reached(self, target.attempt_id, is_held),
            Point::Forge(_) => false,
            Point::Asked => state.permission_requests().next().is_some(),
            Point::Answered => {
                let wait =
                    state.running(target.attempt_id).map(|running| &running.last_suspension.stage);
                matches!(wait, Some(SuspensionStage::Answered { .. }))
                    && !self.observed.answered.contains(&target.attempt_id)
            }
            Point::RescueDecided => is_held,
            Point::RescueAppended => {
                let is_decision = |command: &Command| Some(command) == target.decision.as_ref();
                self.disks[&target.leader].holds_after(target.last_index, is_decision)
                    && self.history.last_index() == target.last_index
            }
        }
    }

    /// The leader and the worker to disrupt, if the crash point is reached.
    fn victims(&self, crash_point: &CrashPoint) -> Option<(String, String)> {
        if let Some(worker) = &crash_point.reached_by {
            return Some((self.leader()?, worker.clone()));
        }
        let point = crash_point.point;
        let target = crash_point.target.as_ref().filter(|it| self.is_reached(point, it))?;
        let next = self
            .next_attempt(target)
            .filter(|_| matches!(point, Point::Undelivered | Point::Unacknowledged));
        let worker = next.map_or(target.worker.clone(), |next| {
            self.history.attempts[&next].worker.name.to_string()
        });
        Some((target.leader.clone(), worker))
    }
}

fn is_verdict_of(attempt_id: AttemptId, command: &Command) -> bool {
    matches!(command, Command::RecordGateVerdict { verdict, .. } if verdict.attempt_id == attempt_id)
}

/// Injects the waiting fault if its point is reached, and returns whether it did.
pub fn trigger(cluster: &mut Cluster) -> bool {
    let (disruption, leader, worker) = {
        let mut world = world();
        let Some(crash_point) = &world.crash_point else { return false };
        let Some((leader, worker)) = world.victims(crash_point) else { return false };
        let (row, triggered) = (crash_point.row(), (crash_point.disruption, leader, worker));
        world.log(format_args!("FAULT at {row}"));
        world.coverage.count(row);
        world.crash_point = None;
        triggered
    };
    // Long enough for another leader to be elected, and at times for a lease to end.
    let time = 2_000 + faults::some_time();
    if disruption.hits_worker() {
        let time = if disruption == Disruption::CrashLeaderLoseWorker { 30_000 } else { time };
        world().note_unreachable(&worker, time);
        cluster.crash(&worker, Crash::PowerLoss, time);
    }
    match disruption {
        Disruption::CrashLeader | Disruption::CrashBoth | Disruption::CrashLeaderLoseWorker => {
            cluster.crash(&leader, Crash::PowerLoss, time)
        }
        Disruption::CutOffLeader | Disruption::IsolateLeader => {
            faults::cut_off_leader(cluster, &leader, disruption == Disruption::IsolateLeader, time)
        }
        Disruption::PushToBase => world().remote.push_by_hand(),
        Disruption::CrashWorker => {}
    }
    true
}
