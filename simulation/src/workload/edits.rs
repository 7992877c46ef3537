//! People who change their minds: they edit and reopen tasks, import a changed backlog, and remove a project.

use gateraft_proto::v1::edit_task_request::Dependencies;
use gateraft_proto::v1::*;
use gateraft_statemachine::Status;

use super::{PROJECTS, Person, call_until_answered, has_newest_format, task_ref};
use crate::world::world;

impl Person<'_> {
    pub(super) async fn change_the_plan(&mut self, own: TaskRef) {
        if !has_newest_format() {
            return;
        }
        let (roll, has_forge) = {
            let mut world = world();
            (world.between(0..=45), world.has_forge())
        };
        let request = EditTaskRequest {
            task: Some(own.clone()),
            restart: world().chance(0.7),
            ..Default::default()
        };
        match roll {
            0..12 => self.reopen_or_cancel(own).await,
            12..16 => {
                let priority = Some(world().between(0..=4) as i32 - 2);
                write_once!(self.edit_task(EditTaskRequest { priority, ..request }))
            }
            16..23 => {
                let prompt = Some(self.new_prompt());
                write_once!(self.edit_task(EditTaskRequest { prompt, ..request }))
            }
            40.. => {
                let in_line = world().history.state().all_tasks().find(|it| it.merge.is_some());
                let task = Some(in_line.map_or(own, |it| task_ref(&it.key)));
                write_once!(self.edit_task(EditTaskRequest {
                    task,
                    withdraw_merge: true,
                    ..request
                }))
            }
            _ if has_forge => {}
            23..31 => {
                let others = self
                    .tasks
                    .iter()
                    .filter(|it| it.project == own.project && world().chance(0.25));
                let after = Some(Dependencies { ids: others.map(|it| it.id.clone()).collect() });
                write_once!(self.edit_task(EditTaskRequest { after, ..request }))
            }
            31..34 => {
                let budget = Some(some_budget());
                write_once!(self.edit_task(EditTaskRequest { budget, ..request }))
            }
            39 => self.remove_a_project().await,
            _ => self.import_with_a_change(own).await,
        }
    }

    fn new_prompt(&self) -> String {
        format!("As {} wants it after {} requests.", self.name, self.requests)
    }

    async fn reopen_or_cancel(&mut self, own: TaskRef) {
        let cancelled =
            world().history.state().all_tasks().find(|it| it.status() == Status::Cancelled);
        if cancelled.is_none() {
            write_once!(self.cancel_task(CancelTaskRequest { task: Some(own.clone()) }));
        }
        let task = Some(cancelled.map_or(own, |it| task_ref(&it.key)));
        write_once!(self.reopen_task(ReopenTaskRequest { task }))
    }

    /// Imports an unfinished task with another prompt, and after a new task.
    async fn import_with_a_change(&mut self, own: TaskRef) {
        let state = world().history.state().clone();
        if !state.all_tasks().any(|it| task_ref(&it.key) == own && !it.is_final()) {
            return;
        }
        let new = NewTask {
            id: self.name_a_task(&own.project).id,
            title: "A task".into(),
            ..Default::default()
        };
        let changed = NewTask {
            id: own.id,
            prompt: self.new_prompt(),
            after: vec![new.id.clone()],
            ..new.clone()
        };
        let (tasks, mode) = (vec![changed, new], ImportMode::Update.into());
        write_once!(self.import_tasks(ImportTasksRequest { project: own.project, tasks, mode }))
    }

    async fn remove_a_project(&mut self) {
        let (project, force) = (PROJECTS[1].into(), world().chance(0.7));
        write_once!(self.remove_project(RemoveProjectRequest { project, force }));
        self.apply(PROJECTS[1]).await;
    }
}

pub(super) fn some_budget() -> Budget {
    Budget { limit: Some(budget::Limit::Micros(world().between(500_000..=9_000_000))) }
}
