//! What each scenario must end in.

use gateraft_statemachine::{Decision, Status, TaskEvent, TaskEventKind};

use super::{BLOCKER_PROJECT, Scenario, Script, Subject};
use crate::faults::crash_points::CrashPoint;
use crate::faults::disturbances::Disturbance;
use crate::faults::points::{Disruption, Point};
use crate::faults::upgrade::UpgradePlan;
use crate::world::World;

impl Scenario {
    /// Requires that the task has passed, with each verdict once, and that only a crashed worker's
    /// step ran again.
    pub fn check_outcome(&self, world: &World) -> Result<(), String> {
        let (rejections, steps, status) = match self.subject {
            Subject::RunSecops | Subject::Answer { .. } => (0, 3, Status::AwaitingUser),
            Subject::Correct => (1, 5, Status::AwaitingUser),
            Subject::Merge => (0, 4, Status::Done),
            // A story checks its own outcome.
            Subject::Forge(..) => return Ok(()),
            Subject::Queue => return check_batch(world),
            Subject::Stack => {
                return check_all_landed(
                    world,
                    "stack: a task left the line with the one below it",
                );
            }
            Subject::LatePush { is_cancelled: false } => {
                return check_all_landed(world, "late push: a step found it on the base");
            }
            Subject::LatePush { is_cancelled: true } => {
                return check_all_landed(world, "late push: a cancelled task became done");
            }
        };
        let task = world
            .history
            .state()
            .all_tasks()
            .find(|task| task.key.project.as_str() != BLOCKER_PROJECT)
            .ok_or("the task is gone")?;
        let mut expected = vec![("qa", Decision::ChangesRequested); rejections];
        expected.extend([("qa", Decision::Approved), ("secops", Decision::Approved)]);
        let verdicts: Vec<_> =
            task.verdicts.iter().map(|v| (v.gate.as_str(), v.decision)).collect();
        if task.status() != status || verdicts != expected {
            return Err(format!("the task is {}, with the verdicts {verdicts:?}", task.status()));
        }
        let landings = world.remote.base.len() - 1;
        if landings != usize::from(self.subject == Subject::Merge) {
            return Err(format!("the base has got {landings} commits"));
        }
        let runs =
            task.attempts.iter().filter(|a| world.observed.started.contains(&a.attempt_id)).count();
        let costs_a_run = self.crash_points().iter().any(|it| it.disruption.hits_worker())
            || self.disturbance().is_some_and(Disturbance::costs_a_run);
        if !(steps..=steps + usize::from(costs_a_run)).contains(&runs) {
            return Err(format!("{steps} steps took {runs} runs"));
        }
        if let Some(crash) = world.barrier_crash {
            return Err(format!("the scenario never reached its {}", crash.row()));
        }
        match self.recovery().filter(|row| !world.coverage.has(row)) {
            Some(row) => Err(format!("the fault did not lead to its recovery, {row:?}")),
            None => Ok(()),
        }
    }

    /// The row of the coverage table that shows that the fault had its effect.
    fn recovery(&self) -> Option<&'static str> {
        let CrashPoint { point, disruption, .. } = match &self.script {
            Script::CrashPoints(crash_points) => crash_points.first()?.clone(),
            Script::Disturbance(Disturbance::LeaderAndWorkerInMinority) => {
                return Some("rescue: owner silent");
            }
            Script::Disturbance(Disturbance::DroppedAttempt) => {
                return Some("repeat: an assignment was sent again");
            }
            Script::Disturbance(Disturbance::SpentDay) => {
                return Some("hold: a new day let agents start");
            }
            Script::Disturbance(_) => return None,
            Script::DiskFailure => return Some("disk: a failure stopped the replica"),
            Script::Upgrade(UpgradePlan { rollbacks: 1.., .. }, _) => {
                return Some("upgrade: a replica was rolled back before the barrier");
            }
            Script::Upgrade(UpgradePlan { late_rollbacks: 1.., .. }, _) => {
                return Some("upgrade: an old binary stopped at the mark on its disk");
            }
            Script::Upgrade(..) => return Some("upgrade: a step ran on through the barrier"),
        };
        let leader_is_gone =
            matches!(disruption, Disruption::CrashLeader | Disruption::IsolateLeader);
        match point {
            _ if disruption == Disruption::CrashLeaderLoseWorker => Some("rescue: owner silent"),
            Point::OnMajority | Point::Unanswered if leader_is_gone => {
                Some("repeat: a result got its first answer")
            }
            Point::Pending if leader_is_gone => {
                Some("rescue: dispatch_pending left by an earlier leader")
            }
            Point::Undelivered if leader_is_gone => Some("repeat: an assignment was sent again"),
            Point::Asked if disruption.hits_worker() => {
                Some("refusal: an answer to a void request")
            }
            Point::Asked | Point::Answered => Some("wait: allowed"),
            _ => None,
        }
    }
}

/// Requires that all of the batch has landed but the later of the two changes that clash, and that its agent
/// was told of the earlier one and has corrected it.
fn check_batch(world: &World) -> Result<(), String> {
    let tasks = Vec::from_iter(world.history.state().all_tasks());
    let statuses = Vec::from_iter(tasks.iter().map(|task| task.status()));
    if statuses != [Status::Done, Status::Done, Status::AwaitingUser, Status::Done] {
        return Err(format!("P2: the tasks of the batch are {statuses:?}"));
    }
    let names_other = |it: &TaskEvent| matches!(&it.kind, TaskEventKind::Clash { text } if text.contains(&tasks[1].key.to_string()));
    let told = tasks[2].events.iter().any(names_other);
    told.then_some(()).ok_or("the agent was not told what its change clashes with".into())
}

/// Requires that every task is done, and that the run has been through this row of the coverage table.
fn check_all_landed(world: &World, row: &'static str) -> Result<(), String> {
    match world.history.state().all_tasks().find(|task| task.status() != Status::Done) {
        Some(task) => Err(format!("P2: {} is {}", task.key, task.status())),
        None if world.coverage.has(row) => Ok(()),
        None => Err(format!("the scenario never reached {row:?}")),
    }
}
