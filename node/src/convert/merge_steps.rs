//! Builds the parts of an assignment that are about the merge line and about stacks.

use gateraft_guards::guard;
use gateraft_proto::v1 as pb;
use gateraft_statemachine::{
    Attempt, CheckOutcome, CommitId, Ending, Feature, Link, Stage, State, StepKind, Task, TaskKey,
};
use tonic::Status;

use super::assignment::{at_its_ref, lacks};
use super::pull_requests::{branches_below, pull_request_order};
use super::settings;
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

fn in_line(state: &State, task: &Task) -> Option<pb::PullRequestInLine> {
    Some(pb::PullRequestInLine {
        number: task.pull_request()?.number,
        heads: task.commit().into_iter().chain(task.offered()).map(ToString::to_string).collect(),
        branches_below: branches_below(state, task).into_keys().collect(),
        commit: String::new(),
    })
}

pub(super) fn build_step(state: &State, task: &Task) -> Result<pb::BuildStep, Status> {
    let build = state.line_of(task).and_then(|line| line.build.as_ref());
    let build = build.ok_or_else(|| lacks("build"))?;
    let tasks = build.tasks.iter().filter_map(|key| state.active_task(key));
    Ok(pb::BuildStep {
        pull_requests: tasks.clone().filter_map(|task| in_line(state, task)).collect(),
        forge: state.forge_of(task).map(settings::forge).transpose()?,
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
    if let Some((queued, _)) = task.queue_commit().filter(|_| task.is_in_forge_queue()) {
        let config = state.config_of(task);
        let revision = pb::Revision {
            commit: queued.commit.to_string(),
            base_commit: queued.parent.to_string(),
            git_ref: format!("refs/heads/{}", queued.branch),
            earlier_repo: config.handoff_repo.as_ref().map(|_| config.repo.clone()),
        };
        let reviewed_parent = reviews.then(|| queued.parent.to_string());
        return Some((revision, pb::CandidateGate { reviewed_parent, reruns: true }));
    }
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
    let branches = landing.filter(|it| it.pull_request().is_none());
    let branches = branches.filter_map(|it| Some((it.branch(), it.commit()?.to_string())));
    let pull_requests = Vec::from_iter(links.iter().filter_map(|link| {
        let found = in_line(state, state.active_task(&link.task)?)?;
        Some(pb::PullRequestInLine { commit: link.commit.to_string(), ..found })
    }));
    let goes_alone = line.is_none() && state.goes_by_pull_request(task);
    let order = task.pull_request().filter(|_| goes_alone).map(|_| pull_request_order(state, task));
    let forge = state.forge_of(task).filter(|_| !pull_requests.is_empty());
    Ok(pb::MergeStep {
        title: task.spec.title.clone(),
        landing: of_candidate.map(|(last, start)| candidate(last, start)).or(own),
        pull_request: order.transpose()?,
        is_candidate: line.is_some(),
        doubtful_commits,
        branches: branches.filter(|_| state.has(Feature::MergeQueue)).collect(),
        forge: forge.map(settings::forge).transpose()?,
        pull_requests,
        offered: task.offered().iter().map(ToString::to_string).collect(),
        was_stacked: task.was_stacked(),
        waited_ms: waited_ms(state, task),
    })
}

/// The time since the first of the attempts to merge that have failed in a row before the running one.
fn waited_ms(state: &State, task: &Task) -> u64 {
    let count = task.step().map_or(0, |step| step.postponements as usize);
    let has_failed =
        |it: &&Attempt| it.step == StepKind::Merge && matches!(it.ending, Some(Ending::Failure(_)));
    let first = task.attempts.iter().rev().skip(1).take(count).take_while(has_failed).last();
    first.map_or(0, |first| state.now().0.saturating_sub(first.started.0))
}

pub(super) fn clash_step(state: &State, task: &Task, gate: pb::GateStep) -> pb::ClashStep {
    let failed = task.verdicts.last().into_iter().flat_map(|verdict| &verdict.evidence.checks);
    let failed = failed.filter(|check| check.outcome == CheckOutcome::Failed);
    let landed = state.landed_lately(&task.key.project, FINISHED_TASKS_SEARCHED);
    let landed =
        landed.filter_map(|it| Some((it.landed_as()?.to_string(), it.key.task.to_string())));
    pb::ClashStep {
        gate: Some(gate),
        checks: failed.map(|check| check.name.to_string()).collect(),
        approved: approved_change(state, task).revision,
        landed: landed.collect(),
    }
}
