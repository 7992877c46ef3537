//! Checks of a case with a forge. They compare the log with what has really happened on the forge.

mod base;
mod issues;
mod pulls;

use std::sync::Arc;

use gateraft_statemachine::{Task, TaskEventKind};

use super::agent_model::Transition;
use super::evidence::new_events;
use crate::world::World;

#[derive(Default)]
pub(super) struct ForgeObservations {
    pulls: pulls::PullObservations,
    issues: issues::IssueObservations,
}

impl World {
    /// Follows an accepted command.
    pub(super) fn check_forge(&mut self, transition: &Transition) -> Result<(), String> {
        let Transition { before, after, .. } = *transition;
        self.check_issue_command(transition)?;
        self.check_ci_corrections(transition)?;
        for task in after.all_tasks() {
            for event in new_events(before, after, &task.key) {
                self.check_pull_event(&task, &event)?;
                self.coverage.count(match event {
                    TaskEventKind::Refreshes => "pull request: a stacked one was refreshed",
                    TaskEventKind::IssueWithdrawn { .. } => {
                        "issue: its withdrawal cancelled a task"
                    }
                    _ => continue,
                });
            }
        }
        Ok(())
    }

    /// Returns as an error what the cluster and the forge have yet to agree on.
    pub fn check_forge_settled(&self) -> Result<(), String> {
        if !self.has_forge() {
            return Ok(());
        }
        require!(self.is_forge_at_rest(), "the forge is still at work");
        self.check_pulls_settled()?;
        self.check_issues_settled()
    }

    /// The task whose own branch this is.
    fn task_of_branch(&self, branch: &str) -> Result<Arc<Task>, String> {
        let found = self.history.tasks().find(|task| task.key.task.branch() == branch);
        found.ok_or(format!("{branch} is no task's branch"))
    }
}

fn has_event(task: &Task, is_it: impl Fn(&TaskEventKind) -> bool) -> bool {
    task.events.iter().any(|event| is_it(&event.kind))
}
