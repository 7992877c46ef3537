//! Getting an attempt's result to the cluster.

use std::time::Duration;

use anyhow::Result;
use gateraft_proto::ClientError;
use gateraft_proto::report_limits::REASON_BYTES;
use gateraft_proto::v1::record_merge_request::Outcome;
use gateraft_proto::v1::*;
use tokio::time::{sleep, timeout};
use tonic::Code;

use super::{Step, is_superseded};
use crate::findings::shorten;
use crate::forge::Unavailable;

const REFUSAL_PAUSE: Duration = Duration::from_secs(1);
/// A service manager signals a worker and its commands at once, and the command may die first.
const STOP_SIGNAL_WAIT: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub(super) enum Report {
    Revision(Revision),
    Verdict(Verdict),
    Merge(Outcome),
    Sighting(Sighting),
    Postponed(Unavailable),
    Failure(Failure, String),
}

impl Step {
    /// Returns whether the cluster has refused the attempt.
    pub(super) async fn finish(
        &self,
        report: Result<Report>,
        note: &mut (dyn FnMut(&str) + Send),
    ) -> bool {
        let mut say = |line: &str| {
            tracing::info!("{line}");
            note(line);
        };
        let report = match report {
            Err(error) if is_superseded(&error) => {
                say(&format!("the cluster refused the result: {error}"));
                return true;
            }
            Err(error) => match error.downcast_ref::<Unavailable>() {
                Some(cause) => Report::Postponed(cause.clone()),
                None => Report::Failure(Failure::Infra, format!("{error:#}")),
            },
            Ok(report) => report,
        };
        if let Report::Failure(_, reason) | Report::Postponed(Unavailable { reason, .. }) = &report
        {
            // A failure that stopping may have caused says nothing about the step.
            if timeout(STOP_SIGNAL_WAIT, self.stop.cancelled()).await.is_ok() {
                say("stopped: the attempt was revoked, or the worker is stopping");
                return false;
            }
            say(&format!("no result: {}", reason.lines().next().unwrap_or_default()));
        }
        let answer = self.deliver(report).await;
        say(&match &answer {
            Ok(answer) => format!("reported; the task is {}", answer.status),
            Err(error) => format!("the cluster refused the result: {error}"),
        });
        answer.is_err()
    }

    /// The step is ours until the cluster takes its result or calls it superseded, so no other
    /// refusal may end the tries: nobody else would pick the step up.
    async fn deliver(&self, mut report: Report) -> Result<Answer, ClientError> {
        if let Some(call) = self.as_call(&report)
            && let Some(answer) = self.shortcut.call(call).await
        {
            return Ok(answer);
        }
        loop {
            let endpoint = self.client.preferred();
            match Box::pin(self.send(report.clone())).await {
                Err(error)
                    if error.code() != Code::FailedPrecondition && !self.stop.is_cancelled() =>
                {
                    tracing::warn!("the result was not taken: {error}");
                    if matches!(error.code(), Code::InvalidArgument | Code::OutOfRange) {
                        let reason = format!("its report was refused: {error}");
                        report = Report::Failure(Failure::Infra, reason);
                    }
                }
                answer => return answer.map(Option::unwrap_or_default),
            }
            self.client.distrust(endpoint);
            sleep(REFUSAL_PAUSE).await;
        }
    }

    fn as_call(&self, report: &Report) -> Option<call::Request> {
        let attempt = self.attempt();
        match report.clone() {
            Report::Revision(Revision { commit, base_commit, .. }) => {
                Some(call::Request::RecordRevision(RecordRevisionRequest {
                    attempt,
                    commit,
                    base_commit,
                }))
            }
            Report::Verdict(verdict) => {
                Some(call::Request::RecordGateVerdict(RecordGateVerdictRequest {
                    attempt,
                    verdict: Some(verdict),
                }))
            }
            _ => None,
        }
    }

    async fn send(&self, report: Report) -> Result<Option<Answer>, ClientError> {
        let (client, attempt) = (&self.client, self.attempt());
        Ok(match report {
            Report::Revision(Revision { commit, base_commit, .. }) => {
                let request = RecordRevisionRequest { attempt, commit, base_commit };
                client.record_revision(request).await?.answer
            }
            Report::Verdict(verdict) => {
                let request = RecordGateVerdictRequest { attempt, verdict: Some(verdict) };
                client.record_gate_verdict(request).await?.answer
            }
            Report::Merge(mut outcome) => {
                if let Outcome::Conflict(text) | Outcome::Refused(text) = &mut outcome {
                    *text = shorten(std::mem::take(text), REASON_BYTES);
                }
                client
                    .record_merge(RecordMergeRequest { attempt, outcome: Some(outcome) })
                    .await?
                    .answer
            }
            Report::Sighting(sighting) => {
                let request = RecordPullRequestRequest { attempt, sighting: Some(sighting) };
                client.record_pull_request(request).await?.answer
            }
            Report::Postponed(Unavailable { reason, retry_after }) => {
                let retry_after_ms = retry_after.map_or(0, |wait| wait.as_millis() as u64 + 1);
                let request = self.failure(Failure::Postponed, reason);
                client
                    .record_failure(RecordFailureRequest { retry_after_ms, ..request })
                    .await?
                    .answer
            }
            Report::Failure(failure, reason) => {
                client.record_failure(self.failure(failure, reason)).await?.answer
            }
        })
    }

    fn failure(&self, failure: Failure, reason: String) -> RecordFailureRequest {
        let (attempt, reason) = (self.attempt(), shorten(reason, REASON_BYTES));
        RecordFailureRequest { attempt, failure: failure.into(), reason, retry_after_ms: 0 }
    }

    pub(super) async fn report_spend(&self, total_micros: u64, partial: bool) {
        let request = RecordSpendRequest { attempt: self.attempt(), total_micros, partial };
        if let Err(error) = self.client.record_spend(request).await {
            tracing::warn!("the cluster refused the spend: {error}");
        }
    }
}
