//! What a worker is told: all that it needs for a step, so that it asks for nothing more.

use gateraft_proto::v1 as pb;
use gateraft_statemachine::{
    Action, Correction, GateName, Pipeline, Project, Revision, State, Task, TaskId, TaskKey, Token,
};

use super::check::{access_out, agent_tool_out, check_out};
use super::pull_requests::{head_ref, pull_request_order};
use super::token_out;
use super::views::{budget_out, task_ref};

pub(crate) fn assignment(state: &State, token: Token) -> Option<pb::Assignment> {
    let running = state.running(token)?;
    let task = state.active_task(&running.task)?;
    let pipeline = state.pipeline_of(task);
    let step = match &running.action {
        Action::Write => dev_step(task, pipeline, None)?,
        Action::Correct(correction) => dev_step(task, pipeline, Some(correction))?,
        Action::RunGate(gate) => gate_step(task, pipeline, gate)?,
        Action::Publish => pb::assignment::Step::Publish(pb::PublishStep {
            order: pull_request_order(state, task)
                .map(|order| pb::PullRequestOrder { wants_reviews: true, ..order }),
            first_look: task.awaits_first_look(),
        }),
        Action::Rebase => rebase_step(state, task),
        Action::Merge => pb::assignment::Step::Merge(pb::MergeStep {
            title: task.spec.title.clone(),
            landing: task.landing.as_ref().map(|landing| at_its_ref(task, pipeline, landing)),
            pull_request: (state.goes_by_pull_request(task) && task.pull_request().is_some())
                .then(|| pull_request_order(state, task))
                .flatten(),
        }),
    };
    Some(pb::Assignment {
        token: Some(token_out(token)),
        task: Some(task_ref(&task.key)),
        workspace: Some(pb::Workspace {
            repo: pipeline.repo.clone(),
            handoff_repo: pipeline.handoff_repo().into(),
            base: pipeline.base.to_string(),
            setup: pipeline.setup.clone(),
            setup_timeout_ms: pipeline.setup_timeout_ms,
            access: Some(access_out(&pipeline.access)),
            // One command may print what another was given and left in a file.
            masked_env: pipeline.passed_env().cloned().collect(),
            withheld_env: token_variables(state, task),
        }),
        revision: revision(task, pipeline),
        attempt_ref: token.git_ref(&task.key),
        step: Some(step),
        kept: task.kept().map(|kept| at_its_ref(task, pipeline, kept)),
        fork_ref: task.pull_request().filter(|_| task.is_from_fork()).map(head_ref),
    })
}

pub(crate) fn diff_subject(state: &State, task: &Task) -> pb::read::Subject {
    let pipeline = state.pipeline_of(task);
    let (mut remote, mut revision) = (pipeline.handoff_repo(), revision(task, pipeline));
    if let Some(revision) = revision.as_mut().filter(|_| task.revision_is_on_branch()) {
        // The landing commit has the same tree, and the base outlasts the task's own branch.
        revision.git_ref = match (&task.merged_as, task.pull_request()) {
            (Some(commit), _) => {
                revision.commit = commit.to_string();
                format!("refs/heads/{}", pipeline.base)
            }
            (None, Some(found)) => head_ref(found),
            (None, None) => format!("refs/heads/{}", task.branch()),
        };
        remote = &pipeline.repo;
    }
    let project = task.key.project.to_string();
    pb::read::Subject::Diff(pb::DiffSubject { project, remote: remote.into(), revision })
}

/// The workers may have a newer project's token, or still an older one's.
fn token_variables(state: &State, task: &Task) -> Vec<String> {
    let current = state.project(&task.key.project).map(Project::current);
    let pipelines = current.into_iter().chain([state.pipeline_of(task)]);
    pipelines.flat_map(|pipeline| &pipeline.github).map(|github| github.token_env.clone()).collect()
}

fn budget_left(task: &Task) -> Option<pb::Budget> {
    Some(budget_out(task.ceilings?.budget.left_after(task.spent())))
}

fn revision(task: &Task, pipeline: &Pipeline) -> Option<pb::Revision> {
    task.revision.as_ref().map(|revision| at_its_ref(task, pipeline, revision))
}

fn at_its_ref(task: &Task, pipeline: &Pipeline, revision: &Revision) -> pb::Revision {
    let earlier_repo =
        task.revision_repo.as_deref().filter(|repo| *repo != pipeline.handoff_repo());
    pb::Revision {
        commit: revision.commit.to_string(),
        base_commit: revision.base_commit.to_string(),
        git_ref: revision.token.git_ref(&task.key),
        earlier_repo: earlier_repo.map(Into::into),
    }
}

fn dev_step(
    task: &Task,
    pipeline: &Pipeline,
    correction: Option<&Correction>,
) -> Option<pb::assignment::Step> {
    let agent = pipeline.agent.as_ref()?;
    Some(pb::assignment::Step::Dev(pb::DevStep {
        agent: Some(agent_tool_out(&agent.tool)),
        access: Some(access_out(&agent.access)),
        timeout_ms: agent.timeout_ms,
        module: task.module.to_string(),
        title: task.spec.title.clone(),
        prompt: task.spec.prompt.clone(),
        budget_left: budget_left(task),
        correction: correction.map(|correction| pb::Correction {
            gate: correction.gate.to_string(),
            reason: correction.reason.clone(),
            diagnosis: correction.diagnosis.clone(),
            rebase: correction.rebases,
        }),
        notes: task.notes.iter().map(ToString::to_string).collect(),
    }))
}

fn rebase_step(state: &State, task: &Task) -> pb::assignment::Step {
    let key = |id: &TaskId| TaskKey { project: task.key.project.clone(), task: id.clone() };
    let earlier = task.spec.after.iter().filter_map(|id| state.task(&key(id)).ok());
    let commits =
        earlier.flat_map(|earlier| earlier.accepted.clone()).map(|each| each.commit.to_string());
    pb::assignment::Step::Rebase(pb::RebaseStep {
        title: task.spec.title.clone(),
        source_branch: task.source_branch.as_ref().map(ToString::to_string),
        merged_commits: if task.revision.is_none() { commits.collect() } else { Vec::new() },
    })
}

fn gate_step(task: &Task, pipeline: &Pipeline, name: &GateName) -> Option<pb::assignment::Step> {
    let gate = pipeline.gate(name)?;
    let (checks, labels) = (gate.checks.iter().map(check_out), gate.labels.iter());
    let labels = labels.map(ToString::to_string).collect();
    let is_first = pipeline.gates[0].name == *name;
    // GitHub closes a pull request whose branch is moved to its base.
    let stays = task.is_from_fork() || task.pull_request().is_some() && task.changes_nothing();
    let publish = (pipeline.gate_after(name).is_none() && !stays).then(|| pb::Publish {
        branch: task.branch(),
        replaceable: task.expected_heads().map(ToString::to_string).collect(),
        yields: task.pull_request().is_some(),
    });
    Some(pb::assignment::Step::Gate(pb::GateStep {
        gate: Some(pb::Gate { name: name.to_string(), checks: checks.collect(), labels }),
        source_branch: task.source_branch.as_ref().map(ToString::to_string),
        publish,
        protected_paths: if is_first { pipeline.protected_paths.clone() } else { Vec::new() },
        title: task.spec.title.clone(),
        prompt: task.spec.prompt.clone(),
        notes: task.notes.iter().map(ToString::to_string).collect(),
        budget_left: budget_left(task),
    }))
}
