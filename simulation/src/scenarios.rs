//! Scripted runs: one task, one or two traps, and an exact expectation.

use gateraft_statemachine::{Decision, Status};

use crate::setup::Setup;
use crate::trap::{Blow, Point, Trap};
use crate::world::World;

/// Its one long task keeps the only slot busy.
pub const BLOCKER_PROJECT: &str = "blocker";

/// What the trap is set for: the step that qa's first verdict leads to, the merge after all gates,
/// or a person's answer to the dev agent or to qa's reviewer.
#[derive(Clone, Copy, PartialEq)]
pub enum Next {
    RunSecops,
    Correct,
    Merge,
    Answer { in_gate: bool },
}

#[derive(Clone)]
pub struct Scenario {
    pub name: String,
    pub next: Next,
    /// Each is set when the one before it has sprung. With none, a disk fails as the cluster forms.
    pub traps: Vec<Trap>,
}

pub fn all() -> Vec<Scenario> {
    let mut trap_lists = Vec::new();
    for (position, point) in [Point::InProgress].into_iter().chain(Point::WINDOW).enumerate() {
        let mut blows = vec![Blow::CrashLeader, Blow::CutOffLeader, Blow::IsolateLeader];
        // Between these, the verdict is out of the worker's hands and is not yet committed.
        if !(1..=3).contains(&position) {
            blows.push(Blow::CrashWorker);
        }
        // Here the verdict survives, and nobody who knows of it does.
        if point == Point::OnMajority {
            blows.push(Blow::CrashBoth);
        }
        trap_lists.extend(blows.into_iter().map(|blow| vec![Trap::new(point, blow)]));
    }
    for first in [
        Trap::new(Point::Pending, Blow::CrashLeader),
        Trap::new(Point::InProgress, Blow::CrashBoth),
        Trap::new(Point::InProgress, Blow::CrashLeaderLoseWorker),
    ] {
        for point in [Point::RescueDecided, Point::RescueAppended] {
            trap_lists.push(vec![first.clone(), Trap::new(point, Blow::CrashLeader)]);
        }
    }
    let scenario = |(next, prefix): (Next, &str), traps: &Vec<Trap>| {
        let parts = traps.iter().flat_map(|trap| [trap.point.name(), trap.blow.name()]);
        let name = [prefix].into_iter().chain(parts).collect::<Vec<_>>().join("/");
        Scenario { name, next, traps: traps.clone() }
    };
    let nexts = [(Next::RunSecops, "run_secops"), (Next::Correct, "correct")];
    let verdicts = nexts
        .into_iter()
        .flat_map(|next| trap_lists.iter().map(move |traps| scenario(next, traps)));
    let blows = [
        Blow::CrashLeader,
        Blow::IsolateLeader,
        Blow::CrashWorker,
        Blow::CrashBoth,
        Blow::CrashLeaderLoseWorker,
    ];
    let merges = Point::MERGE.into_iter().flat_map(|point| {
        blows.map(|blow| scenario((Next::Merge, "merge"), &vec![Trap::new(point, blow)]))
    });
    let waits = [(false, "agent-asks"), (true, "reviewer-asks")].into_iter().flat_map(
        |(in_gate, prefix)| {
            let traps =
                Point::WAIT.into_iter().flat_map(|point| blows.map(|blow| Trap::new(point, blow)));
            traps.map(move |trap| scenario((Next::Answer { in_gate }, prefix), &vec![trap]))
        },
    );
    let forming =
        Scenario { name: "forming/disk-fails".into(), next: Next::RunSecops, traps: Vec::new() };
    verdicts.chain(merges).chain(waits).chain([forming]).collect()
}

impl Scenario {
    pub fn has_blocker(&self) -> bool {
        self.traps.iter().any(|trap| trap.point == Point::PendingWithWorkersBusy)
    }

    pub fn setup(&self, random: Setup) -> Setup {
        Setup {
            // An idle second worker gives a wrongful rescue somewhere to go.
            workers: if self.has_blocker() { 1 } else { 2 },
            slots: 1,
            lease: 3_000,
            // So each point is reached with the assignment in the verdict's entry, and in its own.
            // Only in its own can a step be pending while a worker is free.
            assigns_ahead: self.next != Next::Correct
                && self.traps.iter().all(|trap| trap.point != Point::Pending),
            // A sync is quicker than a packet, so the leader's disk has each entry first.
            link_latency: 8..=8,
            sync_latency: 2..=2,
            gates: &["qa", "secops"],
            reviewed: (self.next == Next::Answer { in_gate: true }).then_some("qa"),
            is_operated: false,
            labelled: None,
            max_gate_corrections: 3,
            budget_micros: 5_000_000,
            daily_budget_micros: None,
            check_retries: 0,
            faults_for: 0,
            ..random
        }
    }

    /// The task has passed, each verdict is there once, and only a crashed worker's step ran again.
    pub fn check_outcome(&self, world: &World) -> Result<(), String> {
        let task = world
            .history
            .state()
            .all_tasks()
            .find(|task| task.key.project.as_str() != BLOCKER_PROJECT)
            .ok_or("the task is gone")?;
        let (rejections, steps, status) = match self.next {
            Next::RunSecops | Next::Answer { .. } => (0, 3, Status::AwaitingUser),
            Next::Correct => (1, 5, Status::AwaitingUser),
            Next::Merge => (0, 4, Status::Done),
        };
        let mut expected = vec![("qa", Decision::ChangesRequested); rejections];
        expected.extend([("qa", Decision::Approved), ("secops", Decision::Approved)]);
        let verdicts: Vec<_> =
            task.verdicts.iter().map(|v| (v.gate.as_str(), v.decision)).collect();
        if task.status() != status || verdicts != expected {
            return Err(format!("the task is {}, with the verdicts {verdicts:?}", task.status()));
        }
        let landings = world.remote.base.len() - 1;
        if landings != usize::from(self.next == Next::Merge) {
            return Err(format!("the base has got {landings} commits"));
        }
        let runs =
            task.attempts.iter().filter(|a| world.sightings.started.contains(&a.token)).count();
        let worker_crashed = self.traps.iter().any(|trap| trap.blow.hits_worker());
        if !(steps..=steps + usize::from(worker_crashed)).contains(&runs) {
            return Err(format!("{steps} steps took {runs} runs"));
        }
        match self.recovery().filter(|row| !world.coverage.has(row)) {
            Some(row) => Err(format!("the blow did not call for its recovery, {row:?}")),
            None => Ok(()),
        }
    }

    /// What must have happened if the blow had its effect, as a row of the coverage table.
    fn recovery(&self) -> Option<&'static str> {
        let Some(&Trap { point, blow, .. }) = self.traps.first() else {
            return Some("disk: a failure stopped the replica");
        };
        let leader_is_gone = matches!(blow, Blow::CrashLeader | Blow::IsolateLeader);
        match point {
            _ if blow == Blow::CrashLeaderLoseWorker => Some("rescue: owner silent"),
            Point::OnMajority | Point::Unanswered if leader_is_gone => {
                Some("repeat: a result got its first answer")
            }
            Point::Pending if leader_is_gone => {
                Some("rescue: dispatch_pending left by an earlier leader")
            }
            Point::Undelivered if leader_is_gone => Some("repeat: an assignment was sent again"),
            Point::Asked if blow.hits_worker() => Some("refusal: an answer to a void request"),
            Point::Asked | Point::Answered => Some("wait: allowed"),
            _ => None,
        }
    }
}
