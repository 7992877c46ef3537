//! Builds the assignment that a worker is sent. It holds all that the step needs, so that the
//! worker has to ask for nothing more.

use std::mem::take;

use gateraft_guards::guard;
use gateraft_proto::v1 as pb;
use gateraft_proto::v1::assignment::Step;
use gateraft_statemachine::{
    Action, AttemptId, CommitId, Correction, Draft, Feature, GateName, Project, ProjectConfig,
    Revision, State, Task,
};
use tonic::Status;

use super::briefing::briefing;
use super::pull_requests::{approved_commit, head_ref, pull_request_order};
use super::views::{budget_out, task_ref};
use super::{attempt_id_out, merge_steps, settings};

/// Builds the assignment for a running attempt. Fails if this leader cannot pass on every setting
/// that the step must obey.
pub(crate) fn assignment(state: &State, attempt_id: AttemptId) -> Result<pb::Assignment, Status> {
    let running = state.running(attempt_id).ok_or_else(|| lacks("step"))?;
    let task = state.active_task(&running.task).ok_or_else(|| lacks("step"))?;
    let config = state.config_of(task);
    let mut project = settings::project(config)?;
    let workspace = pb::Workspace {
        withheld_env: token_variables(state, task)?,
        ..workspace(config, &project)
    };
    let mut revision = revision(task, config);
    let step = match &running.action {
        Action::Write => dev_step(state, task, attempt_id, &mut project, None)?,
        Action::Correct(correction) => {
            dev_step(state, task, attempt_id, &mut project, Some(correction))?
        }
        Action::RunGate(gate) => Step::Gate(gate_step(state, task, &mut project, gate)?),
        Action::Publish => Step::Publish(pb::PublishStep {
            order: Some(pb::PullRequestOrder {
                wants_reviews: true,
                approved: approved_commit(task),
                ..pull_request_order(state, task)?
            }),
            first_look: task.is_unread_pull_request(),
        }),
        Action::Rebase => rebase_step(state, task),
        Action::Merge => Step::Merge(merge_steps::merge_step(state, task)?),
        Action::BuildCandidate => Step::Build(merge_steps::build_step(state, task)?),
        Action::GateCandidate { gate, reviews } => {
            let found = merge_steps::candidate_to_gate(state, task, *reviews);
            let (commit, candidate) = found.ok_or_else(|| lacks("candidate"))?;
            revision = Some(commit);
            Step::Gate(pb::GateStep {
                candidate: Some(candidate),
                publish: None,
                checks_history: false,
                ..gate_step(state, task, &mut project, gate)?
            })
        }
        Action::FindClash { gate, .. } => {
            let gate = gate_step(state, task, &mut project, gate)?;
            Step::Clash(merge_steps::clash_step(state, task, gate))
        }
    };
    let below = if running.action.starts_on_tip() { state.tasks_below(task) } else { Vec::new() };
    Ok(pb::Assignment {
        token: Some(attempt_id_out(attempt_id)),
        task: Some(task_ref(&task.key)),
        workspace: Some(workspace),
        revision,
        below: below.iter().map(|it| merge_steps::approved_change(state, it)).collect(),
        keeps_below: state.stands_on_branch(task),
        attempt_ref: attempt_id.git_ref(&task.key),
        step: Some(step),
        kept: task.kept().map(|kept| at_its_ref(task, config, kept)),
        fork_ref: task.pull_request().filter(|_| task.is_from_fork()).map(head_ref),
        assumed_cost_micros: config.assumed_cost().micros,
        keeps_work: state.has(Feature::Drafts) && state.has(Feature::Outages),
    })
}

/// What every step of the project needs to make a worktree, apart from the variables to withhold.
pub(super) fn workspace(config: &ProjectConfig, project: &pb::Project) -> pb::Workspace {
    pb::Workspace {
        repo: config.repo.clone(),
        handoff_repo: config.handoff_repo().into(),
        base: config.base.to_string(),
        setup_timeout_ms: project.setup_timeout_ms(),
        setup: project.setup.clone(),
        access: project.access.clone(),
        // Mask the variables of every command, since one may print what another left in a file.
        masked_env: settings::passed_env(project).cloned().collect(),
        withheld_env: Vec::new(),
        secret_checks: settings::secret_checks(project),
    }
}

/// The error for a state that lacks a part of an assignment. The rules never let that happen.
pub(super) fn lacks(part: &str) -> Status {
    Status::internal(format!("the state has no {part} for this attempt"))
}

/// Says where a worker finds the commits for the diff of a task's revision or of its draft. `None`
/// if `commit` is neither.
pub(crate) fn diff_subject(
    state: &State,
    task: &Task,
    commit: &CommitId,
    since: Option<&Revision>,
) -> Option<pb::read::Subject> {
    let config = state.config_of(task);
    let (mut remote, mut revision) = (config.handoff_repo(), revision(task, config));
    if task.commit() != Some(commit) {
        revision =
            draft(task, config, task.draft().filter(|it| it.revision.commit == *commit)?).revision;
    } else if let Some(revision) =
        revision.as_mut().filter(|_| task.merged_as.is_some() || task.revision_is_on_branch())
    {
        // Once the task has landed, fetch from the base: the landing commit has the same tree, and
        // the task's own branch may be gone.
        revision.git_ref = match (&task.merged_as, task.pull_request()) {
            (Some(commit), _) => {
                revision.commit = commit.to_string();
                format!("refs/heads/{}", config.base)
            }
            (None, Some(found)) => head_ref(found),
            (None, None) => format!("refs/heads/{}", task.branch()),
        };
        remote = &config.repo;
    }
    let project = task.key.project.to_string();
    let since = since.map(|earlier| at_its_ref(task, config, earlier));
    Some(pb::read::Subject::Diff(pb::DiffSubject {
        project,
        remote: remote.into(),
        revision,
        since,
    }))
}

/// The names of the variables that hold a forge's token, which no command may get. Both the
/// project's present config and the task's own count, since a worker may have either token.
fn token_variables(state: &State, task: &Task) -> Result<Vec<String>, Status> {
    let current = state.project(&task.key.project).map(Project::current);
    let configs = current.into_iter().chain([state.config_of(task)]);
    let tables = configs.flat_map(|config| &config.forge);
    tables.map(|table| Ok(settings::forge(table)?.token_env().into())).collect()
}

fn budget_left(task: &Task) -> Option<pb::Budget> {
    Some(budget_out(task.ceilings?.budget.left_after(task.spent())))
}

/// What the attempt may cost in all: the task's budget, less what its other attempts count as.
pub(crate) fn budget_of_attempt(task: &Task, attempt_id: AttemptId) -> Option<pb::Budget> {
    let others = task.attempts.iter().filter(|it| it.attempt_id != attempt_id);
    let spent = others.filter_map(|it| it.counted_cost()).sum();
    Some(budget_out(task.ceilings?.budget.left_after(spent)))
}

fn revision(task: &Task, config: &ProjectConfig) -> Option<pb::Revision> {
    task.revision.as_ref().map(|revision| at_its_ref(task, config, revision))
}

pub(super) fn at_its_ref(task: &Task, config: &ProjectConfig, revision: &Revision) -> pb::Revision {
    let earlier_repo = task.revision_repo.as_deref().filter(|repo| *repo != config.handoff_repo());
    pb::Revision {
        commit: revision.commit.to_string(),
        base_commit: revision.base_commit.to_string(),
        git_ref: revision.attempt_id.git_ref(&task.key),
        earlier_repo: earlier_repo.map(Into::into),
    }
}

fn draft(task: &Task, config: &ProjectConfig, draft: &Draft) -> pb::Draft {
    let git_ref = draft.git_ref(&task.key);
    pb::Draft {
        revision: Some(pb::Revision { git_ref, ..at_its_ref(task, config, &draft.revision) }),
        from: draft.from.as_ref().map(|from| at_its_ref(task, config, from)),
        finished: draft.is_finished,
    }
}

fn dev_step(
    state: &State,
    task: &Task,
    attempt_id: AttemptId,
    project: &mut pb::Project,
    correction: Option<&Correction>,
) -> Result<Step, Status> {
    let (config, is_fallback) = (state.config_of(task), task.is_by_fallback(attempt_id));
    let mut agent = project.agent.take().ok_or_else(|| lacks("agent"))?;
    if let Some(fallback) = agent.fallback.take().filter(|_| is_fallback) {
        agent = *fallback;
    }
    let worker = task.attempt(attempt_id).map(|attempt| &attempt.worker);
    let held = task.held_draft().filter(|held| Some(&held.worker) == worker);
    let unheard = task.unheard_attempts().iter().rev();
    Ok(Step::Dev(pb::DevStep {
        timeout_ms: agent.timeout_ms(),
        agent: agent.tool,
        access: agent.access,
        module: task.module.to_string(),
        title: task.spec.title.clone(),
        prompt: task.spec.prompt.clone(),
        budget_left: budget_left(task),
        secret_corrections: task.ceilings.map_or(0, |ceilings| ceilings.max_gate_corrections),
        correction: correction.map(|correction| pb::Correction {
            gate: correction.gate.to_string(),
            reason: correction.reason.to_string(),
            diagnosis: correction.diagnosis.to_string(),
            rebase: correction.rebases,
        }),
        notes: task.notes.iter().map(ToString::to_string).collect(),
        draft_ref: attempt_id.draft_ref(&task.key),
        draft: task
            .pushed_draft()
            .filter(|_| guard!("assignment-has-draft"))
            .map(|it| draft(task, config, it)),
        held: held.map(|held| draft(task, config, &held.draft)),
        unheard_refs: unheard.map(|earlier| earlier.git_ref(&task.key)).collect(),
        only_pushes: task.step().is_some_and(|step| !step.is_paid),
        is_fallback,
        briefing: Some(briefing(state, task, project, correction)),
    }))
}

fn rebase_step(state: &State, task: &Task) -> Step {
    let below = if task.revision.is_none() { state.commits_below(task) } else { Vec::new() };
    Step::Rebase(pb::RebaseStep {
        title: task.spec.title.clone(),
        source_branch: task.source_branch.as_ref().map(ToString::to_string),
        remakes: task.is_refreshing() && state.directly_below(task).next().is_none(),
        merged_commits: below.iter().map(ToString::to_string).collect(),
    })
}

fn gate_step(
    state: &State,
    task: &Task,
    project: &mut pb::Project,
    name: &GateName,
) -> Result<pb::GateStep, Status> {
    let index = project.gates.iter().position(|gate| gate.name == name.as_str());
    let index = index.ok_or_else(|| lacks("gate"))?;
    let (is_first, is_last) = (index == 0, index + 1 == project.gates.len());
    // Do not move the branch of a fork, or of a pull request that now changes nothing: a forge
    // closes a pull request whose branch is moved to its base.
    let stays = task.is_from_fork() || task.pull_request().is_some() && task.changes_nothing();
    let publish = (is_last && !stays).then(|| pb::Publish {
        branch: task.branch(),
        replaceable: task.expected_heads().map(ToString::to_string).collect(),
        yields: task.pull_request().is_some(),
    });
    let failed_on = task.merge.as_ref().and_then(|merge| merge.failed_on.as_ref());
    Ok(pb::GateStep {
        candidate: None,
        base_has_passed: task
            .revision
            .as_ref()
            .is_some_and(|it| Some(&it.base_commit) == failed_on),
        keeps_evidence: state.has(Feature::Evidence),
        is_first,
        commands: settings::commands(project),
        gate: Some(take(&mut project.gates[index])),
        source_branch: task.source_branch.as_ref().map(ToString::to_string),
        publish,
        protected_paths: if is_first { take(&mut project.protected_paths) } else { Vec::new() },
        title: task.spec.title.clone(),
        prompt: task.spec.prompt.clone(),
        notes: task.notes.iter().map(ToString::to_string).collect(),
        budget_left: budget_left(task),
        checks_history: is_first && (task.source_branch.is_some() || task.pull_request().is_some()),
    })
}
