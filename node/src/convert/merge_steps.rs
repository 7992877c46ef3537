//! Builds the parts of an assignment that are about the merge line and about stacks.

use gateraft_guards::guard;
use gateraft_proto::v1 as pb;
use gateraft_statemachine::{CheckOutcome, CommitId, Feature, Link, Stage, State, Task, TaskKey};
use tonic::Status;

use super::assignment::{at_its_ref, lacks};
use super::pull_requests::pull_request_order;
use super::views::task_ref;

/// How many finished tasks are searched for those that a change may clash with.
const FINISHED_TASKS_SEARCHED: usize = 1_000;

/// The task's last approved work. A task that has just lost its approval has its last revision there.
pub(super) fn approved_change(state: &State, task: &Task) -> pb::ApprovedChange {
    let revision = task.approved_revision().or(task.accepted.last());
    pb::ApprovedChange {
        task: Some(task_ref(&task.key)),
        title: task.spec.title.clone(),
        revision: revision.map(|it| at_its_ref(task, state.config_of(task), it)),
    }
}

/// The candidate that ends with this link, as a change to `base`.
fn candidate(link: &Link, base: &CommitId) -> pb::Revision {
    let (commit, base_commit) = (link.commit.to_string(), base.to_string());
    pb::Revision { commit, base_commit, git_ref: link.git_ref(), earlier_repo: None }
}

fn doubtful_commits(state: &State, tasks: &[TaskKey]) -> Vec<String> {
    let pushes = state.doubtful_pushes().filter(|_| guard!("doubtful-push-is-looked-for"));
    let own = pushes.filter(|push| push.changes.iter().any(|(task, _)| tasks.contains(task)));
    own.map(|push| push.commit.to_string()).collect()
}

pub(super) fn build_step(state: &State, task: &Task) -> Result<pb::BuildStep, Status> {
    let build = state.line_of(task).and_then(|line| line.build.as_ref());
    let build = build.ok_or_else(|| lacks("build"))?;
    let tasks = build.tasks.iter().filter_map(|key| state.active_task(key));
    Ok(pb::BuildStep {
        changes: tasks.map(|task| approved_change(state, task)).collect(),
        on: build.on.as_ref().map(|link| candidate(link, &link.commit)),
        doubtful_commits: doubtful_commits(state, &build.tasks),
        compares_patches: state.config_of(task).gates.iter().any(|gate| gate.has_reviewer),
    })
}

/// The candidate that the task's step gates, and how to gate it.
pub(super) fn candidate_to_gate(
    state: &State,
    task: &Task,
    reviews: bool,
) -> Option<(pb::Revision, pb::CandidateGate)> {
    let line = state.line_of(task)?;
    let position = line.position(&task.key)?;
    let link @ Link { stage: Stage::Gating { base, .. }, .. } = &line.links[position] else {
        return None;
    };
    let reviewed_parent = line.parent(position).filter(|_| reviews).map(ToString::to_string);
    Some((candidate(link, base), pb::CandidateGate { reviewed_parent, reruns: line.is_careful }))
}

pub(super) fn merge_step(state: &State, task: &Task) -> Result<pb::MergeStep, Status> {
    let line = state.line_of(task).filter(|_| state.lands_candidate(task));
    let links = line.map_or(&[][..], |line| line.landing());
    let of_candidate = links.last().zip(line.and_then(|line| line.start.as_ref()));
    let own = task.landing.as_ref().filter(|_| guard!("assignment-has-landing"));
    let own = own.map(|landing| at_its_ref(task, state.config_of(task), landing));
    let mut doubtful_commits = doubtful_commits(state, std::slice::from_ref(&task.key));
    doubtful_commits.retain(|it| line.is_none() && own.iter().all(|own| own.commit != *it));
    let landing = links.iter().filter_map(|link| state.active_task(&link.task)).chain([task]);
    let branches = landing.filter_map(|it| Some((it.branch(), it.commit()?.to_string())));
    Ok(pb::MergeStep {
        title: task.spec.title.clone(),
        landing: of_candidate.map(|(last, start)| candidate(last, start)).or(own),
        pull_request: (state.goes_by_pull_request(task) && task.pull_request().is_some())
            .then(|| pull_request_order(state, task))
            .transpose()?,
        is_candidate: line.is_some(),
        doubtful_commits,
        branches: branches.filter(|_| state.has(Feature::MergeQueue)).collect(),
    })
}

pub(super) fn clash_step(state: &State, task: &Task, gate: pb::GateStep) -> pb::ClashStep {
    let failed = task.verdicts.last().into_iter().flat_map(|verdict| &verdict.evidence.checks);
    let failed = failed.filter(|check| check.outcome == CheckOutcome::Failed);
    let landed = state.landed_lately(&task.key.project, FINISHED_TASKS_SEARCHED);
    let landed =
        landed.filter_map(|it| Some((it.merged_as.as_ref()?.to_string(), it.key.task.to_string())));
    pb::ClashStep {
        gate: Some(gate),
        checks: failed.map(|check| check.name.to_string()).collect(),
        approved: approved_change(state, task).revision,
        landed: landed.collect(),
    }
}
