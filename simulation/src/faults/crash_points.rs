//! Strikes at an exact point of a gate cycle, a merge or a wait for a person.
//!
//! A trap follows one attempt. It springs only when disks, the log and the workers all show that
//! its point is reached, so a scenario whose trap has sprung has proved its own premise.

use gateraft_node::probe::Point as Probed;
use gateraft_statemachine::{Command, GateStep, TaskKey, Token, WaitStage};

use crate::faults;
use crate::machine::Platter;
use crate::stage::{Crash, Stage, TICK};
use crate::world::{World, world};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Point {
    /// A check runs, and `gate_states` says so.
    InProgress,
    Received,
    OnLeaderOnly,
    OnMajority,
    Unanswered,
    Pending,
    PendingWithWorkersBusy,
    Undelivered,
    Unacknowledged,
    /// A new leader is about to dispatch a row that it found pending, or to rescue a step.
    RescueDecided,
    /// That decision is on its disk, and is not committed.
    RescueAppended,
    /// A merge's landing commit is in the log, and its worker has not been told.
    LandingRecorded,
    /// The base holds that commit, and the worker has not reported it.
    Pushed,
    /// An agent's request for a permission is in the log.
    Asked,
    /// So is a person's answer, and the agent has not been told.
    Answered,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Blow {
    CrashLeader,
    /// From the other replicas, while workers and clients still reach it.
    CutOffLeader,
    /// From everyone.
    IsolateLeader,
    CrashWorker,
    CrashBoth,
    /// The same, and the worker stays down for several leases.
    CrashLeaderLoseWorker,
}

impl Point {
    /// The window between a verdict and its next step, in order.
    pub const WINDOW: [Self; 8] = [
        Self::Received,
        Self::OnLeaderOnly,
        Self::OnMajority,
        Self::Unanswered,
        Self::Pending,
        Self::PendingWithWorkersBusy,
        Self::Undelivered,
        Self::Unacknowledged,
    ];

    pub const MERGE: [Self; 2] = [Self::LandingRecorded, Self::Pushed];

    pub const WAIT: [Self; 2] = [Self::Asked, Self::Answered];

    pub fn name(self) -> &'static str {
        match self {
            Self::InProgress => "0-in-progress",
            Self::Received => "1-received",
            Self::OnLeaderOnly => "2-on-leader-only",
            Self::OnMajority => "3-on-majority",
            Self::Unanswered => "4-unanswered",
            Self::Pending => "5-pending",
            Self::PendingWithWorkersBusy => "5-pending-workers-busy",
            Self::Undelivered => "6-undelivered",
            Self::Unacknowledged => "7-unacknowledged",
            Self::RescueDecided => "rescue-decided",
            Self::RescueAppended => "rescue-appended",
            Self::LandingRecorded => "landing-recorded",
            Self::Pushed => "pushed",
            Self::Asked => "asked",
            Self::Answered => "answered",
        }
    }
}

impl Blow {
    pub fn name(self) -> &'static str {
        match self {
            Self::CrashLeader => "crash-leader",
            Self::CutOffLeader => "cut-off-leader",
            Self::CrashWorker => "crash-worker",
            Self::IsolateLeader => "isolate-leader",
            Self::CrashBoth => "crash-both",
            Self::CrashLeaderLoseWorker => "crash-leader-lose-worker",
        }
    }

    pub fn hits_worker(self) -> bool {
        matches!(self, Self::CrashWorker | Self::CrashBoth | Self::CrashLeaderLoseWorker)
    }
}

#[derive(Clone)]
pub struct Trap {
    pub point: Point,
    pub blow: Blow,
    prey: Option<Prey>,
}

/// The attempt that a trap follows, and what has been seen of it.
#[derive(Clone)]
struct Prey {
    token: Token,
    task: TaskKey,
    leader: String,
    /// Where the applied log ended when the trap found its prey.
    last_index: u64,
    /// The worker that matters now: the attempt's, and later the next step's.
    worker: String,
    /// When the leader was last held at the trap's point.
    held_at: Option<u64>,
    /// The leader's decision, for the points of a rescue.
    decision: Option<Command>,
}

impl Trap {
    pub fn new(point: Point, blow: Blow) -> Self {
        Self { point, blow, prey: None }
    }

    pub fn random(world: &mut World) -> Self {
        let blow = world.pick(&[
            Blow::CrashLeader,
            Blow::CutOffLeader,
            Blow::IsolateLeader,
            Blow::CrashWorker,
            Blow::CrashBoth,
            Blow::CrashBoth,
        ]);
        Self::new(world.pick(&[&Point::WINDOW[..], &Point::MERGE].concat()), blow)
    }

    pub fn row(&self) -> String {
        format!("point: {}, {}", self.point.name(), self.blow.name())
    }
}

impl World {
    /// Follows a leader's progress. Returns whether to hold the leader where it is.
    pub fn trap_reach(&mut self, probed: &Probed) -> bool {
        let Some(mut trap) = self.trap.take() else { return false };
        if trap.prey.is_none() {
            trap.prey = self.find_prey(trap.point, probed);
        }
        let holds = trap.prey.as_mut().is_some_and(|prey| {
            let holds = prey.leader == self.current && self.is_the_point(trap.point, prey, probed);
            if holds {
                prey.held_at = Some(self.now);
            }
            holds
        });
        self.trap = Some(trap);
        holds
    }

    fn find_prey(&self, point: Point, probed: &Probed) -> Option<Prey> {
        let state = self.history.state();
        let (token, decision) = match (point, probed) {
            (Point::InProgress, Probed::Acknowledged(token)) => (
                state
                    .running(*token)
                    .filter(|running| !running.action.kind().is_dev())
                    .map(|_| *token)?,
                None,
            ),
            (Point::RescueDecided | Point::RescueAppended, Probed::Decided { term, commands }) => {
                commands.iter().find_map(|command| match command {
                    Command::Rescue { token, .. } => Some((*token, Some(command.clone()))),
                    Command::Assign { task, .. }
                        if self.history.is_pending_since_before(task, *term) =>
                    {
                        Some((state.task(task).ok()?.attempts.last()?.token, Some(command.clone())))
                    }
                    _ => None,
                })?
            }
            (_, Probed::Received(Command::RecordGateVerdict { verdict, .. }))
                if Point::WINDOW.contains(&point) =>
            {
                (state.running(verdict.token).map(|_| verdict.token)?, None)
            }
            (_, Probed::Received(Command::RecordLanding { landing, .. }))
                if Point::MERGE.contains(&point) =>
            {
                (state.running(landing.token).map(|_| landing.token)?, None)
            }
            (Point::Asked | Point::Answered, Probed::Received(Command::Suspend { token, .. })) => {
                (*token, None)
            }
            _ => return None,
        };
        let attempt = self.history.attempts.get(&token)?;
        Some(Prey {
            token,
            task: attempt.task.clone(),
            leader: self.current.clone(),
            last_index: self.history.last_index(),
            worker: attempt.worker.name.to_string(),
            held_at: None,
            decision,
        })
    }

    fn is_the_point(&self, point: Point, prey: &mut Prey, probed: &Probed) -> bool {
        match (point, probed) {
            (Point::Received, Probed::Received(command))
            | (Point::Unanswered, Probed::Committed(command)) => is_verdict_of(prey.token, command),
            (Point::Pending, Probed::Decided { commands, .. }) => {
                commands.iter().any(|command| match command {
                    Command::Assign { task, worker } if *task == prey.task => {
                        prey.worker = worker.name.to_string();
                        true
                    }
                    _ => false,
                })
            }
            (Point::Undelivered, Probed::Delivering(token)) => {
                self.next_attempt(prey) == Some(*token)
            }
            (Point::LandingRecorded, Probed::Committed(Command::RecordLanding { landing, .. })) => {
                landing.token == prey.token
            }
            (Point::RescueDecided, Probed::Decided { .. }) => true,
            _ => false,
        }
    }

    fn next_attempt(&self, prey: &Prey) -> Option<Token> {
        let attempts = &self.history.state().task(&prey.task).ok()?.attempts;
        attempts.iter().map(|attempt| attempt.token).find(|token| *token > prey.token)
    }

    fn is_reached(&self, point: Point, prey: &Prey) -> bool {
        let state = self.history.state();
        let verdict_on = || -> Vec<&String> {
            let has_it = |disk: &Platter| {
                disk.holds_after(prey.last_index, |c| is_verdict_of(prey.token, c))
            };
            self.disks.iter().filter(|(_, disk)| has_it(disk)).map(|(name, _)| name).collect()
        };
        let is_held = prey.held_at.is_some_and(|at| self.now - at <= TICK.as_millis() as u64);
        let is_applied = self.history.answer(prey.token).is_some();
        let row = state.gate_state(&prey.task).map(|row| &row.step);
        let next = self.next_attempt(prey).filter(|_| is_applied);
        let is_pending =
            is_applied && next.is_none() && matches!(row, Some(GateStep::DispatchPending { .. }));
        let has_started = |token| self.sightings.started.contains(&token);
        match point {
            Point::InProgress => {
                has_started(prey.token)
                    && matches!(row, Some(GateStep::InProgress { subagent: Some(_), .. }))
            }
            Point::Received => is_held && verdict_on().is_empty(),
            Point::OnLeaderOnly => !is_applied && verdict_on() == [&prey.leader],
            Point::OnMajority => !is_applied && verdict_on().len() >= self.setup.majority(),
            Point::Unanswered => {
                is_held && is_applied && !self.sightings.ended.contains(&prey.token)
            }
            Point::Pending => is_held && is_pending,
            Point::PendingWithWorkersBusy => {
                is_pending && state.workers().all(|worker| state.free_slots(&worker.id) == 0)
            }
            Point::Undelivered => is_held && next.is_some_and(|next| !has_started(next)),
            Point::Unacknowledged => next.is_some_and(|next| {
                has_started(next) && !self.sightings.acknowledged.contains(&next)
            }),
            Point::LandingRecorded => {
                is_held && state.task(&prey.task).is_ok_and(|task| task.landing.is_some())
            }
            Point::Pushed => !is_applied && self.sightings.landed.contains_key(&prey.task),
            Point::Asked => state.approvals().next().is_some(),
            Point::Answered => {
                let wait = state.running(prey.token).map(|running| &running.wait.stage);
                matches!(wait, Some(WaitStage::Answered { .. }))
                    && !self.sightings.answered.contains(&prey.token)
            }
            Point::RescueDecided => is_held,
            Point::RescueAppended => {
                let is_decision = |command: &Command| Some(command) == prey.decision.as_ref();
                self.disks[&prey.leader].holds_after(prey.last_index, is_decision)
                    && self.history.last_index() == prey.last_index
            }
        }
    }
}

fn is_verdict_of(token: Token, command: &Command) -> bool {
    matches!(command, Command::RecordGateVerdict { verdict, .. } if verdict.token == token)
}

/// Springs the trap if its point is reached, and says whether it did.
pub fn spring(stage: &mut Stage) -> bool {
    let (blow, leader, worker) = {
        let mut world = world();
        let Some(trap @ Trap { point, prey: Some(prey), .. }) = &world.trap else { return false };
        if !world.is_reached(*point, prey) {
            return false;
        }
        let next = world
            .next_attempt(prey)
            .filter(|_| matches!(point, Point::Undelivered | Point::Unacknowledged));
        let worker = next.map_or(prey.worker.clone(), |next| {
            world.history.attempts[&next].worker.name.to_string()
        });
        let (row, sprung) = (trap.row(), (trap.blow, prey.leader.clone(), worker));
        world.tell(format_args!("TRAP {row}"));
        world.coverage.count(row);
        world.trap = None;
        sprung
    };
    // Long enough for another leader to be elected, and at times for a lease to end.
    let time = 2_000 + faults::some_time();
    if blow.hits_worker() {
        let time = if blow == Blow::CrashLeaderLoseWorker { 30_000 } else { time };
        world().impair(&worker, time);
        stage.crash(&worker, Crash::PowerLoss, time);
    }
    match blow {
        Blow::CrashLeader | Blow::CrashBoth | Blow::CrashLeaderLoseWorker => {
            stage.crash(&leader, Crash::PowerLoss, time)
        }
        Blow::CutOffLeader | Blow::IsolateLeader => {
            faults::cut_off_leader(stage, &leader, blow == Blow::IsolateLeader, time)
        }
        Blow::CrashWorker => {}
    }
    true
}
