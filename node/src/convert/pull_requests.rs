//! Converts between tasks and the messages about their pull requests: what one should show, and
//! what a worker saw of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use gateraft_proto::v1 as pb;
use gateraft_proto::v1::queue_place::Place;
use gateraft_statemachine::{
    Evidence, FailedChecks, Feature, ObservedPullRequest, OtherNews, Phase, PullRequest,
    PullRequestState, QueueCommit, QueuePlace, State, StepKind, Task, Verdict,
};
use tonic::Status;

use super::evidence::{concern_out, evidence};
use super::projects::gate_names;
use super::requests::{finding, missing, parse};
use super::settings;
use super::views::{budget_out, task_ref, verdict};

/// The most verdicts in a pull request's summary. This and the next limit keep the summary small,
/// since every poll carries it and a pull request has no room for more.
const VERDICTS: usize = 64;
const TEXT_BYTES: usize = 8 * 1024;

pub(crate) fn pull_request_order(
    state: &State,
    task: &Task,
) -> Result<pb::PullRequestOrder, Status> {
    let no_forge = || Status::failed_precondition("the project has no forge");
    let forge = settings::forge(state.forge_of(task).ok_or_else(no_forge)?)?;
    let below = Vec::from_iter(state.directly_below(task));
    let (config, submitted) = (state.config_of(task), task.spec.pull_request);
    let verdicts = &task.verdicts[task.verdicts.len().saturating_sub(VERDICTS)..];
    let summary = pb::Summary {
        title: task.spec.title.clone(),
        prompt: cut(&task.spec.prompt, TEXT_BYTES),
        status: task.status().to_string(),
        gates: gate_names(config),
        verdicts: verdicts.iter().map(|each| in_brief(each)).collect(),
        notes: task.notes.iter().map(|note| cut(persons_part(note), TEXT_BYTES)).collect(),
        agents_summary: task.summary().unwrap_or_default().into(),
        concerns: Vec::from_iter(
            task.concerns()
                .into_iter()
                .map(|it| pb::Concern { message: String::new(), ..concern_out(it) }),
        ),
        may_merge: task.may_merge(),
        mergeable_commit: Some(mergeable_commit(task).unwrap_or_default()),
        stands_on: below.iter().map(|it| it.key.task.to_string()).collect(),
        issue: task.issue().map(|issue| issue.number),
        spent_micros: task.spent().micros,
        spent_unknown: task.spent_unknown(),
        budget: task.ceilings.map(|ceilings| budget_out(ceilings.budget)),
        first_attempt: task
            .attempts
            .first()
            .map(|attempt| super::attempt_id_out(attempt.attempt_id)),
    };
    let base_commit = task.revision.as_ref().map(|revision| &revision.base_commit);
    let stacks_on =
        below.iter().find(|it| it.approved.is_some() && it.approved.as_ref() == base_commit);
    let queued = task.queue_commit();
    let is_judged =
        task.takes_reviews() || task.step().is_some_and(|it| it.kind == StepKind::Merge);
    Ok(pb::PullRequestOrder {
        github: Some(forge),
        task: Some(task_ref(&task.key)),
        base: config.base.to_string(),
        number: task.pull_request().map(|found| found.number).or(submitted.map(|s| s.number)),
        branch: submitted.is_none().then(|| task.key.task.branch()),
        commits: task.accepted.iter().map(|revision| revision.commit.to_string()).collect(),
        closed_number: task.closed_pull_request().unwrap_or(0),
        close: task.is_final() && submitted.is_none(),
        wants_reviews: task.takes_reviews(),
        known_reviews: task.known_reviews().into(),
        summary: Some(summary),
        wants_all_news: state.has(Feature::Forges),
        approved: approved_commit(task).filter(|_| is_judged),
        stacks_on: stacks_on.and_then(|it| Some(it.pull_request()?.branch.as_ref()?.to_string())),
        branches_below: branches_below(state, task),
        queue: task.is_in_forge_queue().then(|| pb::QueueOrder {
            commit: queued.map(|(queued, _)| queued.commit.to_string()),
            has_passed: queued.and_then(|(_, has_passed)| *has_passed),
        }),
        merged_as: task.merged_as.as_ref().map(ToString::to_string),
    })
}

/// The commit that the summary's concerns and stack are about. The pull request may be at an older one, or
/// hold work from below that has since been replaced.
fn mergeable_commit(task: &Task) -> Option<String> {
    use gateraft_statemachine::Status::{AwaitingUser, Merging, Publishing};
    let is_ready = matches!(task.status(), Publishing | AwaitingUser | Merging)
        && (!task.was_stacked() || task.may_merge());
    approved_commit(task).filter(|_| is_ready).map(|approved| approved.commit)
}

pub(super) fn approved_commit(task: &Task) -> Option<pb::ApprovedCommit> {
    let revision =
        task.revision.as_ref().filter(|it| task.approved.as_ref() == Some(&it.commit))?;
    let (commit, base_commit) = (revision.commit.to_string(), revision.base_commit.to_string());
    Some(pb::ApprovedCommit { commit, base_commit })
}

/// The branches of the pull requests that the task comes after, each with whether it has landed.
pub(super) fn branches_below(state: &State, task: &Task) -> BTreeMap<String, bool> {
    let below = task.spec.after.iter().filter_map(|id| state.task(&task.key.sibling(id)).ok());
    let branch = |it: Arc<Task>| {
        Some((it.pull_request()?.branch.as_ref()?.to_string(), it.phase == Phase::Done))
    };
    below.filter_map(branch).collect()
}

/// A verdict with only the names of the checks that asked for changes. All else in a finding may be
/// a command's output, which can hold a secret in a form that no mask knows.
fn in_brief(whole: &Verdict) -> pb::Verdict {
    let mut brief = verdict(whole);
    brief.findings.dedup_by(|one, other| one.check == other.check);
    for finding in &mut brief.findings {
        *finding = pb::Finding { check: std::mem::take(&mut finding.check), ..Default::default() };
    }
    brief.concerns.clear();
    brief.checks.iter_mut().for_each(|check| check.key = None);
    brief.skipped.iter_mut().for_each(|skip| skip.reason.clear());
    brief
}

/// Shortens text to about `max_bytes`. It cuts between words, since a worker could not recognise
/// half of a secret, and so would not mask it.
fn cut(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.into();
    }
    let start = &text[..text.floor_char_boundary(max_bytes)];
    start.trim_end_matches(|c: char| c.is_ascii_graphic()).to_owned() + " [...]"
}

pub(crate) fn observed_pull_request(
    seen: Option<pb::Sighting>,
) -> Result<ObservedPullRequest, Status> {
    let seen = seen.ok_or_else(|| missing("sighting"))?;
    let state = match seen.state() {
        pb::PullRequestState::Open => PullRequestState::Open,
        pb::PullRequestState::Merged => {
            PullRequestState::Merged(seen.merge_commit.as_deref().map(parse).transpose()?)
        }
        pb::PullRequestState::Closed => PullRequestState::Closed,
        pb::PullRequestState::Unspecified => return Err(missing("state")),
    };
    let (head, branch) = (parse(&seen.head)?, seen.branch.as_deref().map(parse).transpose()?);
    let other = OtherNews {
        failed_checks: seen.failed_checks.map(failed_checks).transpose()?,
        queue: seen.queue.and_then(|it| it.place).map(queue_place).transpose()?,
        is_ungated: seen.is_ungated,
    };
    Ok(ObservedPullRequest {
        other,
        pull_request: PullRequest { number: seen.number, url: seen.url, state, head, branch },
        reviews: seen.reviews,
        review_text: seen.request.into(),
    })
}

fn failed_checks(verdict: pb::Verdict) -> Result<FailedChecks, Status> {
    let Evidence { checks, red_base, .. } = evidence(&verdict)?;
    let findings = verdict.findings.into_iter().map(finding).collect::<Result<_, _>>()?;
    Ok(FailedChecks { checks, findings, red_base })
}

fn queue_place(place: Place) -> Result<QueuePlace, Status> {
    Ok(match place {
        Place::Waiting(_) => QueuePlace::Waiting,
        Place::At(at) => QueuePlace::At(QueueCommit {
            commit: parse(&at.commit)?,
            parent: parse(&at.parent)?,
            branch: parse(&at.branch)?,
        }),
        Place::Removed(removed) => QueuePlace::Removed { has_failed: removed.has_failed },
    })
}

pub(super) fn pull_request_out(found: &PullRequest) -> pb::PullRequest {
    let state = match found.state {
        PullRequestState::Open => pb::PullRequestState::Open,
        PullRequestState::Merged(_) => pb::PullRequestState::Merged,
        PullRequestState::Closed => pb::PullRequestState::Closed,
    };
    pb::PullRequest {
        number: found.number,
        url: found.url.clone(),
        state: state.into(),
        problem: None,
    }
}

/// The git ref of a pull request's head. A forge keeps it in the base's repository, even for a fork
/// and after the branch is deleted.
pub(super) fn head_ref(found: &PullRequest) -> String {
    format!("refs/pull/{}/head", found.number)
}

/// A note without the agent's question, which no check for secrets has read.
fn persons_part(note: &str) -> &str {
    let answer = note.strip_prefix("Question: ").and_then(|rest| rest.rsplit_once("\nAnswer: "));
    answer.map_or(note, |(_, answer)| answer)
}
