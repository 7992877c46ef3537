//! A project's `[github]`, what a pull request should show, and what a worker saw of one.

use gateraft_proto::v1 as pb;
use gateraft_statemachine::{
    GitHub, Invalid, MergeMethod, PullRequest, PullState, Sighting, State, Task, Verdict,
};
use reqwest::Url;
use tonic::Status;

use super::project::labels;
use super::requests::{missing, parse};
use super::views::{budget_out, task_ref, verdict};

const DEFAULT_POLL_INTERVAL_MS: u64 = 30_000;
const METHODS: [(&str, MergeMethod); 3] = [
    ("squash", MergeMethod::Squash),
    ("merge", MergeMethod::Merge),
    ("rebase", MergeMethod::Rebase),
];
/// Every poll carries a summary, and a pull request has room for no more than this.
const VERDICTS: usize = 64;
const FINDINGS: usize = 10;
const FINDING_BYTES: usize = 1024;
const TEXT_BYTES: usize = 8 * 1024;

pub(super) fn github(given: pb::GitHub) -> Result<GitHub, Invalid> {
    let method = given.merge_method.as_deref().unwrap_or("squash");
    let method = METHODS.iter().find(|(word, _)| word.eq_ignore_ascii_case(method));
    Ok(GitHub {
        api_url: api_url(given.api_url.as_deref().unwrap_or("https://api.github.com"))?,
        merge_method: method
            .ok_or(Invalid::new("merge_method", "must be squash, merge or rebase"))?
            .1,
        poll_interval_ms: given.poll_interval_ms.unwrap_or(DEFAULT_POLL_INTERVAL_MS),
        labels: labels(&given.labels, "labels")?,
        token_env: given.token_env.unwrap_or("GITHUB_TOKEN".into()),
        repository: given.repository,
    })
}

/// The token is sent there, so it must not cross a network in the clear.
fn api_url(text: &str) -> Result<String, Invalid> {
    let is_fit = |url: &Url| {
        let is_loopback = matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
        (url.scheme() == "https" || url.scheme() == "http" && is_loopback)
            && (url.username(), url.password(), url.query(), url.fragment())
                == ("", None, None, None)
    };
    let cause = "must be an https address with no login, such as \"https://git.example/api/v3\"";
    let url = Url::parse(text).ok().filter(is_fit).ok_or(Invalid::new("api_url", cause))?;
    Ok(url.as_str().trim_end_matches('/').into())
}

pub(super) fn github_out(github: &GitHub) -> pb::GitHub {
    let method = METHODS.iter().find(|(_, method)| *method == github.merge_method);
    pb::GitHub {
        repository: github.repository.clone(),
        api_url: Some(github.api_url.clone()),
        token_env: Some(github.token_env.clone()),
        merge_method: method.map(|(word, _)| word.to_string()),
        poll_interval_ms: Some(github.poll_interval_ms),
        labels: github.labels.iter().map(ToString::to_string).collect(),
    }
}

pub(crate) fn pull_request_order(state: &State, task: &Task) -> Option<pb::PullRequestOrder> {
    let (pipeline, submitted) = (state.pipeline_of(task), task.spec.pull_request);
    let verdicts = &task.verdicts[task.verdicts.len().saturating_sub(VERDICTS)..];
    let summary = pb::Summary {
        title: task.spec.title.clone(),
        prompt: cut(&task.spec.prompt, TEXT_BYTES),
        status: task.status().to_string(),
        gates: pipeline.gates.iter().map(|gate| gate.name.to_string()).collect(),
        verdicts: verdicts.iter().map(|each| in_brief(each)).collect(),
        notes: task.notes.iter().map(|note| cut(note, TEXT_BYTES)).collect(),
        spent_micros: task.spent().micros,
        spent_unknown: task.spent_unknown(),
        budget: task.ceilings.map(|ceilings| budget_out(ceilings.budget)),
        first_attempt: task.attempts.first().map(|attempt| super::token_out(attempt.token)),
    };
    Some(pb::PullRequestOrder {
        github: Some(github_out(state.github_of(task)?)),
        task: Some(task_ref(&task.key)),
        base: pipeline.base.to_string(),
        number: task.pull_request().map(|found| found.number).or(submitted.map(|s| s.number)),
        branch: submitted.is_none().then(|| task.key.task.branch()),
        commits: task.accepted.iter().map(|revision| revision.commit.to_string()).collect(),
        close: task.is_final() && submitted.is_none(),
        wants_reviews: task.takes_reviews(),
        known_reviews: task.known_reviews().into(),
        summary: Some(summary),
    })
}

fn in_brief(whole: &Verdict) -> pb::Verdict {
    let mut brief = verdict(whole);
    brief.findings.truncate(FINDINGS);
    for pb::Finding { message, file, rule, .. } in &mut brief.findings {
        for text in file.iter_mut().chain(rule).chain([message]) {
            *text = cut(text, FINDING_BYTES);
        }
    }
    brief.skipped.iter_mut().for_each(|skip| skip.reason.clear());
    brief
}

/// It ends at a whole word, since a worker could not tell that part of a secret is one.
fn cut(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.into();
    }
    let start = &text[..text.floor_char_boundary(max_bytes)];
    start.trim_end_matches(|c: char| c.is_ascii_graphic()).to_owned() + " [...]"
}

pub(crate) fn sighting(seen: Option<pb::Sighting>) -> Result<Sighting, Status> {
    let seen = seen.ok_or_else(|| missing("sighting"))?;
    let state = match seen.state() {
        pb::PullRequestState::Open => PullState::Open,
        pb::PullRequestState::Merged => {
            PullState::Merged(seen.merge_commit.as_deref().map(parse).transpose()?)
        }
        pb::PullRequestState::Closed => PullState::Closed,
        pb::PullRequestState::Unspecified => return Err(missing("state")),
    };
    let (head, branch) = (parse(&seen.head)?, seen.branch.as_deref().map(parse).transpose()?);
    Ok(Sighting {
        pull_request: PullRequest { number: seen.number, url: seen.url, state, head, branch },
        reviews: seen.reviews,
        request: seen.request.into(),
    })
}

pub(super) fn pull_request_out(found: &PullRequest) -> pb::PullRequest {
    let state = match found.state {
        PullState::Open => pb::PullRequestState::Open,
        PullState::Merged(_) => pb::PullRequestState::Merged,
        PullState::Closed => pb::PullRequestState::Closed,
    };
    pb::PullRequest {
        number: found.number,
        url: found.url.clone(),
        state: state.into(),
        problem: None,
    }
}

/// GitHub keeps this on the base's repository, for a fork too, and after the branch is deleted.
pub(super) fn head_ref(found: &PullRequest) -> String {
    format!("refs/pull/{}/head", found.number)
}
