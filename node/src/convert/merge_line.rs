//! Converts a merge line, and the reply to a command to merge many tasks, to the API's messages.

use gateraft_proto::v1 as pb;
use gateraft_proto::v1::merge_tasks_response::{LeftOut, Merged};
use gateraft_statemachine::{Base, Candidate, CandidateStage, Reply, State, Task};
use tonic::Status;

use super::replies::change;
use super::views::{task_ref, waiting_for};
use crate::errors;

/// How many tasks of a line are listed.
const LISTED_TASKS: usize = 100;

pub(crate) fn merges(reply: Reply) -> Result<pb::MergeTasksResponse, Status> {
    let Reply::Merges { merged, left } = reply else { return Err(errors::unexpected(reply)) };
    let merged = merged
        .into_iter()
        .map(|(id, reply)| Ok(Merged { id: id.to_string(), change: Some(change(reply)?) }));
    let left = left.iter().map(|(id, why)| LeftOut { id: id.to_string(), reason: why.to_string() });
    let merged = merged.collect::<Result<_, Status>>()?;
    Ok(pb::MergeTasksResponse { merged, left_out: left.collect() })
}

pub(crate) fn merge_line(state: &State, base: &Base) -> pb::MergeLine {
    let row = state.merge_lines().find(|(other, _)| *other == base).and_then(|(_, row)| row);
    let task = |task: &Task| pb::TaskInLine {
        task: Some(task_ref(&task.key)),
        title: task.spec.title.clone(),
        status: task.status().to_string(),
        waiting_for: waiting_for(state, task).unwrap_or_default(),
    };
    let candidate = |Candidate { task, commit, changes, stage }| {
        let is_busy = matches!(stage, CandidateStage::Gating | CandidateStage::Landing);
        let last = state.active_task(&task).filter(|_| is_busy);
        pb::MergeCandidate {
            commit: commit.to_string(),
            changes: changes as u32,
            task: Some(task_ref(&task)),
            stage: stage.to_string(),
            waiting_for: last.and_then(|last| waiting_for(state, last)),
        }
    };
    pb::MergeLine {
        base: base.branch.to_string(),
        length: state.tasks_in_line(base).count() as u32,
        tasks: state.tasks_in_line(base).take(LISTED_TASKS).map(task).collect(),
        candidates: row.into_iter().flat_map(|row| row.candidates()).map(candidate).collect(),
        window: row.map_or(0, |row| row.window as u32),
    }
}
