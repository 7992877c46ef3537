//! What the person does in the scenarios of merges.

use std::time::Duration;

use gateraft_proto::v1::*;
use tokio::time::sleep;

use super::{PROJECTS, Person, call_until_answered};
use crate::fakes::PushFate;
use crate::scenarios::QUEUED_TASKS;
use crate::world::world;

const PAUSE: Duration = Duration::from_millis(200);

impl Person<'_> {
    pub(super) async fn merge_one_task(&mut self) {
        while self.read(self.tasks[0].clone()).await.status != "awaiting_user" {}
        let task = self.tasks.first().cloned();
        write_once!(self.merge_task(MergeTaskRequest { task, ..Default::default() }));
    }

    /// Has four tasks approved, of which the second and the third fail together, and merges them all.
    pub(super) async fn merge_a_batch_with_a_clash(&mut self) {
        for _ in 1..QUEUED_TASKS {
            self.submit(PROJECTS[0], false, Vec::new()).await;
        }
        let mut commits = Vec::new();
        for position in 0..QUEUED_TASKS {
            commits.push(self.await_status(position, "awaiting_user").await);
        }
        world().remote.clash = Some([commits[1].clone(), commits[2].clone()]);
        self.merge_all().await;
    }

    /// Merges a chain on a base that has moved, and again once the remote has refused its lowest task.
    pub(super) async fn merge_a_stack_after_a_refusal(&mut self) {
        while !world().history.state().projects().any(|(_, it)| it.current().stack) {
            sleep(PAUSE).await;
            self.apply(PROJECTS[0]).await;
        }
        for below in 0..QUEUED_TASKS - 1 {
            self.submit(PROJECTS[0], false, vec![self.tasks[below].id.clone()]).await;
        }
        self.await_status(QUEUED_TASKS - 1, "awaiting_user").await;
        self.merge_all_on_a_new_base(PushFate::Refused).await;
        self.await_status(0, "blocked").await;
        self.merge_all().await;
    }

    /// Cancels a task whose push has stalled, or merges it again. Then that push gets through.
    pub(super) async fn give_up_a_push(&mut self, cancels: bool) {
        self.await_status(0, "awaiting_user").await;
        self.merge_all_on_a_new_base(PushFate::Stalled).await;
        self.await_status(0, "blocked").await;
        if cancels {
            let task = self.tasks.first().cloned();
            write_once!(self.cancel_task(CancelTaskRequest { task }));
        } else {
            self.merge_all().await;
        }
        world().remote.stalled.iter_mut().for_each(|push| push.until = 0);
        world().end_stalled_push();
    }

    async fn merge_all_on_a_new_base(&mut self, fate: PushFate) {
        world().remote.push_by_hand();
        world().remote.next_push = Some(fate);
        self.merge_all().await;
    }

    pub(super) async fn merge_all(&mut self) {
        let project = PROJECTS[0].into();
        write_once!(self.merge_tasks(MergeTasksRequest {
            project,
            all: true,
            ..Default::default()
        }));
    }

    /// Returns the task's commit.
    async fn await_status(&self, position: usize, status: &str) -> String {
        loop {
            let task = self.read(self.tasks[position].clone()).await;
            if task.status == status {
                return task.commit.unwrap_or_default();
            }
            sleep(PAUSE).await;
        }
    }
}
