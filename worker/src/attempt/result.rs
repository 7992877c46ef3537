//! Getting an attempt's result to the cluster.

use std::time::Duration;

use anyhow::Result;
use gateraft_guards::{guard, planted};
use gateraft_proto::ClientError;
use gateraft_proto::report_limits::REASON_BYTES;
use gateraft_proto::v1::record_merge_request::Outcome;
use gateraft_proto::v1::*;
use tokio::time::{sleep, timeout};
use tonic::Code;

use super::{Attempt, is_superseded};
use crate::forge::Unavailable;
use crate::output::text::shorten;
use crate::{FinishedWork, ProviderOutage};

const REFUSAL_PAUSE: Duration = Duration::from_secs(1);
/// How long a failure is held back, in case the worker is stopping. A service manager signals a
/// worker and its commands at once, and a command may die first.
const STOP_SIGNAL_WAIT: Duration = Duration::from_millis(250);

/// What an attempt has to tell the cluster.
#[derive(Clone)]
pub(super) enum AttemptResult {
    Revision(FinishedWork),
    Verdict(Verdict),
    Merge(Outcome),
    /// The state of the task's pull request.
    Sighting(Box<Sighting>),
    /// The forge is unavailable, so the step is to be tried again later.
    Postponed(Unavailable),
    ProviderOutage(ProviderOutage),
    Failure(Failure, String),
}

/// Reports the result, or the error as a failure. Returns whether the cluster has refused it.
pub(super) async fn report(
    attempt: &Attempt,
    result: Result<AttemptResult>,
    note: &mut (dyn FnMut(&str) + Send),
) -> bool {
    let mut say = |line: &str| {
        tracing::info!("{line}");
        note(line);
    };
    let result = match result {
        Err(error) if is_superseded(&error) => {
            say(&format!("the cluster refused the result: {error}"));
            return true;
        }
        Err(error) => match error.downcast_ref::<Unavailable>() {
            Some(cause) => AttemptResult::Postponed(cause.clone()),
            None => AttemptResult::Failure(Failure::Infra, format!("{error:#}")),
        },
        Ok(result) => result,
    };
    let result = if attempt.assignment.keeps_work || planted!("result-fits-format") {
        result
    } else {
        before_upgrade(result)
    };
    if let AttemptResult::Failure(_, reason)
    | AttemptResult::Postponed(Unavailable { reason, .. })
    | AttemptResult::ProviderOutage(ProviderOutage { reason, .. }) = &result
    {
        // A failure that stopping may have caused says nothing about the step.
        if timeout(STOP_SIGNAL_WAIT, attempt.stop.cancelled()).await.is_ok()
            && guard!("stop-is-no-failure")
        {
            say("stopped: the attempt was revoked, or the worker is stopping");
            return false;
        }
        say(&format!("no result: {}", reason.lines().next().unwrap_or_default()));
    }
    let answer = deliver(attempt, result).await;
    say(&match &answer {
        Ok(answer) => format!("reported; the task is {}", answer.status),
        Err(error) => format!("the cluster refused the result: {error}"),
    });
    answer.is_err()
}

/// The result in the terms of a cluster that still has format 1.
fn before_upgrade(result: AttemptResult) -> AttemptResult {
    match result {
        AttemptResult::Revision(work) => {
            AttemptResult::Revision(FinishedWork { summary: None, ..work })
        }
        AttemptResult::Failure(Failure::Question, question) => {
            AttemptResult::Failure(Failure::AgentFailed, format!("the agent asks: {question}"))
        }
        AttemptResult::Failure(Failure::PushRefused | Failure::RemoteOutage, reason) => {
            AttemptResult::Failure(Failure::Infra, reason)
        }
        other => other,
    }
}

/// Sends the result until the cluster takes it or says that the attempt is superseded. After any
/// other refusal the step is still this worker's, and nobody else would pick it up.
async fn deliver(attempt: &Attempt, mut result: AttemptResult) -> Result<Answer, ClientError> {
    if let Some(call) = as_call(attempt.attempt_ref(), &result)
        && let Some(answer) = attempt.stream_calls.call(call).await
    {
        return Ok(answer);
    }
    loop {
        let endpoint = attempt.client.preferred();
        match Box::pin(send(attempt, result.clone())).await {
            Err(error)
                if error.code() != Code::FailedPrecondition && !attempt.stop.is_cancelled() =>
            {
                tracing::warn!("the result was not taken: {error}");
                if matches!(error.code(), Code::InvalidArgument | Code::OutOfRange) {
                    let reason = format!("its report was refused: {error}");
                    result = AttemptResult::Failure(Failure::Infra, reason);
                }
            }
            answer => return answer.map(Option::unwrap_or_default),
        }
        attempt.client.move_on_from(endpoint);
        sleep(REFUSAL_PAUSE).await;
    }
}

/// The result as a call on the session's stream, if it is of a kind that can go there.
fn as_call(attempt: Option<AttemptRef>, result: &AttemptResult) -> Option<call::Request> {
    match result.clone() {
        AttemptResult::Revision(work) => {
            Some(call::Request::RecordRevision(revision_request(attempt, work)))
        }
        AttemptResult::Verdict(verdict) => {
            Some(call::Request::RecordGateVerdict(RecordGateVerdictRequest {
                attempt,
                verdict: Some(verdict),
            }))
        }
        _ => None,
    }
}

async fn send(attempt: &Attempt, result: AttemptResult) -> Result<Option<Answer>, ClientError> {
    let (client, attempt) = (&attempt.client, attempt.attempt_ref());
    Ok(match result {
        AttemptResult::Revision(work) => {
            client.record_revision(revision_request(attempt, work)).await?.answer
        }
        AttemptResult::Verdict(verdict) => {
            let request = RecordGateVerdictRequest { attempt, verdict: Some(verdict) };
            client.record_gate_verdict(request).await?.answer
        }
        AttemptResult::Merge(mut outcome) => {
            if let Outcome::Conflict(text) | Outcome::Refused(text) | Outcome::Clash(text) =
                &mut outcome
            {
                *text = shorten(std::mem::take(text), REASON_BYTES);
            }
            client
                .record_merge(RecordMergeRequest { attempt, outcome: Some(outcome) })
                .await?
                .answer
        }
        AttemptResult::Sighting(sighting) => {
            let request = RecordPullRequestRequest { attempt, sighting: Some(*sighting) };
            client.record_pull_request(request).await?.answer
        }
        AttemptResult::Postponed(Unavailable { reason, retry_after }) => {
            let request = failure_request(attempt, Failure::Postponed, reason, retry_after);
            client.record_failure(request).await?.answer
        }
        AttemptResult::ProviderOutage(ProviderOutage { reason, retry_after }) => {
            let request = failure_request(attempt, Failure::ProviderOutage, reason, retry_after);
            client.record_failure(request).await?.answer
        }
        AttemptResult::Failure(failure, reason) => {
            client.record_failure(failure_request(attempt, failure, reason, None)).await?.answer
        }
    })
}

fn revision_request(attempt: Option<AttemptRef>, work: FinishedWork) -> RecordRevisionRequest {
    let Revision { commit, base_commit, .. } = work.revision;
    RecordRevisionRequest { attempt, commit, base_commit, summary: work.summary }
}

fn failure_request(
    attempt: Option<AttemptRef>,
    failure: Failure,
    reason: String,
    retry_after: Option<Duration>,
) -> RecordFailureRequest {
    let reason = shorten(reason, REASON_BYTES);
    let retry_after_ms = retry_after.map_or(0, |wait| wait.as_millis() as u64 + 1);
    RecordFailureRequest { attempt, failure: failure.into(), reason, retry_after_ms }
}
