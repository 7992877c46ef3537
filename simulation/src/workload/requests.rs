//! People's requests on tasks, agents and workers: random ones during the faults, and after them
//! only those that tasks wait for.

use std::time::Duration;

use gateraft_proto::v1::*;
use gateraft_statemachine::{Status, StepKind, Task as Row, WaitReason};
use tokio::time::sleep;

use super::{PROJECTS, Person, call_until_answered, has_newest_format, task_ref};
use crate::world::{DAY_MS, World, world};

/// A person ends a longer wait for a service, which would look like a cluster that stands still.
const LONGEST_OUTAGE_WAIT_MS: u64 = 15_000;

impl Person<'_> {
    pub(super) async fn request_at_random(&mut self) {
        let of_issues = world()
            .history
            .state()
            .all_tasks()
            .filter(|it| it.issue().is_some())
            .map(|it| task_ref(&it.key))
            .collect();
        let own = world().pick(&[self.tasks.clone(), of_issues].concat());
        let roll = world().between(0..=99);
        let (task, project) = (Some(own.clone()), own.project.clone());
        let has_stalled_push = world().remote.stalled.is_some();
        if world().has_forge() && world().chance(0.3) {
            return self.help_a_task_on().await;
        }
        if world().chance(0.06) {
            return self.change_the_plan(own).await;
        }
        match roll {
            30..90 if has_stalled_push => self.change_a_task_that_others_need().await,
            0..4 => write_once!(self.update_task(UpdateTaskRequest { task, branch: "fix".into() })),
            4..14 => self.unblock(own).await,
            90..95 => self.answer_a_question().await,
            14 | 95 => write_once!(self.cancel_task(CancelTaskRequest { task })),
            15..17 => write_once!(self.mark_task_done(MarkTaskDoneRequest { task })),
            17..22 => self.send_stray_verdict().await,
            22..26 => {
                let fresh = wants_a_fresh_start();
                write_once!(self.retry_task(RetryTaskRequest { task, fresh }))
            }
            26 => write_once!(self.retry_blocked_tasks(RetryBlockedTasksRequest { project })),
            27..30 => self.merge_many(project).await,
            30..52 if world().params.has_long_lines => self.change_a_task_that_others_need().await,
            30..57 => self.review().await,
            57..69 => self.manage_agents(project).await,
            69..72 => push_by_hand(),
            72..90 => self.answer_at_random().await,
            96..98 if world().history.barrier.is_none() => {
                // This is refused before it reaches the log, unless the barrier comes first.
                let request = RetryTaskRequest { task, fresh: true, ..Default::default() };
                self.client.retry_task(request).await.ok();
            }
            _ => drop(self.read(own).await),
        }
    }

    async fn unblock(&mut self, task: TaskRef) {
        let more = world().between(3_000_000..=9_000_000);
        let request = UnblockTaskRequest {
            budget: more
                .is_multiple_of(2)
                .then_some(Budget { limit: Some(budget::Limit::Micros(more)) }),
            max_gate_corrections: more.is_multiple_of(3).then_some(4),
            note: more.is_multiple_of(5).then(|| "try harder".into()),
            fresh: wants_a_fresh_start(),
            ..Default::default()
        };
        write_once!(self.unblock_task(UnblockTaskRequest { task: Some(task), ..request }));
    }

    /// Merges a task that waits for that, or unblocks one that has no question.
    async fn help_a_task_on(&mut self) {
        let state = world().history.state().clone();
        let is_stuck = |it: &Row| it.status() == Status::Blocked && it.question().is_none();
        let waiting =
            Vec::from_iter(state.all_tasks().filter(|it| it.is_mergeable() || is_stuck(it)));
        if waiting.is_empty() {
            return;
        }
        let chosen = world().pick(&waiting);
        let task = task_ref(&chosen.key);
        if !chosen.is_mergeable() {
            self.unblock(task).await
        } else if world().params.has_long_lines && waiting.len() > 1 {
            self.merge_many(task.project).await
        } else if !world().params.has_long_lines {
            write_once!(self.merge_task(MergeTaskRequest {
                task: Some(task),
                commit: None,
                accept_concerns: true
            }))
        }
    }

    async fn answer_a_question(&mut self) {
        let state = world().history.state().clone();
        let asking =
            state.all_tasks().find(|it| matches!(state.wait_reason(it), WaitReason::Answer(_)));
        if let Some(task) = asking.map(|task| task_ref(&task.key)) {
            write_once!(
                self.answer_task(AnswerTaskRequest { task: Some(task), text: "20%".into() })
            );
        }
    }

    /// Merges all that waits for a merge, or names those tasks.
    pub(super) async fn merge_many(&mut self, project: String) {
        let state = world().history.state().clone();
        let ready =
            state.all_tasks().filter(|it| it.is_mergeable() && it.key.project.as_str() == project);
        let named = Vec::from_iter(ready.map(|task| task.key.task.to_string()));
        let all = named.is_empty() || world().chance(0.7);
        let tasks = if all { Vec::new() } else { named.into_iter().rev().collect() };
        if has_newest_format() {
            write_once!(self.merge_tasks(MergeTasksRequest {
                project,
                tasks,
                all,
                ..Default::default()
            }));
        }
    }

    /// Now and then, cancels a task whose push is in doubt, or takes one away from under others.
    async fn change_a_task_that_others_need(&mut self) {
        let state = world().history.state().clone();
        let in_doubt = state.doubtful_pushes().flat_map(|push| &push.changes).next();
        let in_line = state.all_tasks().find(|task| task.merge.is_some());
        let stood_on = state.all_tasks().find_map(|task| state.tasks_below(&task).pop());
        let roll = world().between(0..=19);
        match (roll, in_doubt, in_line, stood_on) {
            (0..10, Some((key, _)), ..) => {
                write_once!(self.cancel_task(CancelTaskRequest { task: Some(task_ref(key)) }))
            }
            (10, _, Some(task), _) => {
                write_once!(self.cancel_task(CancelTaskRequest { task: Some(task_ref(&task.key)) }))
            }
            (11, _, Some(_), _) => push_by_hand(),
            (12, _, _, Some(lower)) => {
                let (task, comment) = (Some(task_ref(&lower.key)), "it fails".into());
                write_once!(self.request_changes(RequestChangesRequest { task, comment }))
            }
            _ => {}
        }
    }

    /// Merges or sends back a task that waits for that, or tries to cancel one that merges.
    async fn review(&mut self) {
        let state = world().history.state().clone();
        let tasks = state.all_tasks().filter(|task| task.is_mergeable() || task.merge.is_some());
        let tasks: Vec<_> = tasks.collect();
        if tasks.is_empty() {
            return;
        }
        let (chosen, roll) = {
            let mut world = world();
            (world.pick(&tasks), world.between(0..=9))
        };
        let (task, commit) =
            (Some(task_ref(&chosen.key)), chosen.commit().map(ToString::to_string));
        match roll {
            0..3 if state.landing_of(&chosen).is_some()
                || state.doubtful_pushes().next().is_some() =>
            {
                write_once!(self.cancel_task(CancelTaskRequest { task }))
            }
            0 => write_once!(
                self.request_changes(RequestChangesRequest { task, comment: "it fails".into() })
            ),
            _ => {
                let accept_concerns = roll > 5 && has_newest_format();
                write_once!(self.merge_task(MergeTaskRequest { task, commit, accept_concerns }))
            }
        }
    }

    /// Answers a request for a permission, or at times the one that its agent made before.
    async fn answer_at_random(&mut self) {
        let open: Vec<_> =
            world().history.state().permission_requests().map(|(id, ..)| id).collect();
        if open.is_empty() {
            return;
        }
        let (mut id, allow, is_late) = {
            let mut world = world();
            (world.pick(&open), world.chance(0.7), world.chance(0.3))
        };
        id.number -= u32::from(is_late && id.number > 1);
        write_once!(self.answer_approval(AnswerApprovalRequest { id: id.to_string(), allow }));
    }

    /// Reads the requests, thinks for several leases, and allows them.
    pub(super) async fn allow_slowly(&mut self) {
        let listed =
            call_until_answered(|| self.client.list_approvals(ListApprovalsRequest::default()))
                .await;
        for Approval { id, .. } in listed.unwrap_or_default().approvals {
            let lease = world().params.lease;
            sleep(Duration::from_millis(4 * lease)).await;
            write_once!(self.answer_approval(AnswerApprovalRequest { id, allow: true }));
        }
    }

    async fn manage_agents(&mut self, project: String) {
        let roll = world().between(0..=23);
        match roll {
            0..2 => write_once!(
                self.set_project_paused(SetProjectPausedRequest { project, paused: true })
            ),
            2..12 => write_once!(
                self.set_project_paused(SetProjectPausedRequest { project, paused: false })
            ),
            12..15 => write_once!(
                self.parallelize_agent(ParallelizeAgentRequest { project, module: "main".into() })
            ),
            15..17 => write_once!(
                self.retire_agent(RetireAgentRequest { project, agent: "dev-main-2".into() })
            ),
            17..20 => write_once!(self.rearm_agents(RearmAgentsRequest { project, agent: None })),
            20..23 => {
                let parallel = world().between(1..=4) as u32;
                self.apply_with(&project, parallel).await;
            }
            _ => {
                let workers = world().params.worker_names();
                let name = world().pick(&workers);
                write_once!(self.drain_worker(DrainWorkerRequest { name }));
            }
        }
    }

    /// Does just what waiting tasks ask for, so that a task that asks for the wrong thing never ends.
    pub(super) async fn lift_holds(&mut self) {
        loop {
            world().end_stalled_push();
            let state = world().history.state().clone();
            let active: Vec<_> = state.all_tasks().filter(|task| task.step().is_some()).collect();
            let may_go_on = world().check_waits_for_base();
            // The forge of a paused project is not polled.
            let paused = state.projects().find(|(_, it)| it.is_paused() && world().has_forge());
            if let Some(project) = paused.map(|(id, _)| id.to_string()) {
                write_once!(
                    self.set_project_paused(SetProjectPausedRequest { project, paused: false })
                );
                continue;
            }
            let is_agreed =
                |world: &World| world.check_landings().and_then(|()| world.check_forge_settled());
            if active.is_empty() && may_go_on.is_ok() && is_agreed(&world()).is_ok() {
                return;
            }
            for task in &active {
                match state.wait_reason(task) {
                    WaitReason::Approval(id, _) => {
                        let id = id.to_string();
                        write_once!(self.answer_approval(AnswerApprovalRequest { id, allow: true }))
                    }
                    WaitReason::Holder(key, worker) if cannot_develop(worker.as_str()) => {
                        let task = Some(task_ref(&key));
                        write_once!(self.retry_task(RetryTaskRequest { task, fresh: false }))
                    }
                    _ => {}
                }
            }
            for project in PROJECTS {
                let own = active.iter().filter(|task| task.key.project.as_str() == project);
                let waits: Vec<_> = own.map(|task| state.wait_reason(task)).collect();
                let project = String::from(project);
                if waits.iter().any(|wait| matches!(wait, WaitReason::Resume(_))) {
                    world().coverage.count("hold: a paused project was resumed");
                    write_once!(
                        self.set_project_paused(SetProjectPausedRequest { project, paused: false })
                    );
                } else if state.outage_waits().any(|(id, _, _, wait)| {
                    id.as_str() == project && wait.length_ms > LONGEST_OUTAGE_WAIT_MS
                }) {
                    write_once!(
                        self.set_project_paused(SetProjectPausedRequest { project, paused: false })
                    );
                } else if waits.iter().any(|wait| matches!(wait, WaitReason::Rearm { .. })) {
                    write_once!(self.rearm_agents(RearmAgentsRequest { project, agent: None }));
                } else if waits.iter().any(|wait| matches!(wait, WaitReason::NextDay { .. })) {
                    world().move_clocks(DAY_MS);
                }
            }
            sleep(Duration::from_millis(500)).await;
        }
    }
}

/// Moves the base, at times to a commit that fails a check.
pub(super) fn push_by_hand() {
    let mut world = world();
    world.remote.push_by_hand();
    let likelihood = if world.has_forge() { 0.1 } else { 0.3 };
    let red = world.chance(likelihood).then(|| world.remote.tip());
    world.remote.red.extend(red);
}

/// Whether the worker's new binary lacks what an agent's step needs.
fn cannot_develop(worker: &str) -> bool {
    let params = &world().params;
    params
        .lacked_by(worker)
        .is_some_and(|it| params.capabilities_for(&StepKind::Write).contains(&it))
}

/// By chance, once the cluster has the format for it.
fn wants_a_fresh_start() -> bool {
    let mut world = world();
    world.history.barrier.is_some() && world.chance(0.2)
}
