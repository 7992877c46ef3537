//! Finds a check's earlier result for an attempt, and lets only one attempt at a time run a check on
//! the base.

use gateraft_guards::planted;
use gateraft_proto::v1::{CheckRun, FindCheckRunRequest, FindCheckRunResponse};
use gateraft_statemachine::{AttemptId, KeptRun, Rejection, TaskKey};
use prost::Message;
use tonic::Status;

use super::Api;
use crate::{convert, errors};

/// How long a pass on the base shows that a failure is the change's own. A base can turn red
/// without moving, as when a dependency has a bad release.
const GREEN_BASE_MS: u64 = 60 * 60 * 1000;

pub(super) async fn find(
    api: &Api,
    key: TaskKey,
    attempt_id: AttemptId,
    request: FindCheckRunRequest,
) -> Result<FindCheckRunResponse, Status> {
    let wanted = convert::parse(&request.key)?;
    api.replica.read().await?;
    let (leader, now) = (api.leading()?, api.replica.now());
    // The state is taken after the lock, since an attempt records its run before it gives up its claim.
    let mut claims = leader.base_claims();
    let state = api.replica.view();
    let task = state.active_task(&key).filter(|task| task.running() == Some(attempt_id));
    let stale = || errors::rejected(Rejection::StaleAttempt { task: key.clone(), attempt_id });
    let is_recent = |kept: &&KeptRun| {
        !request.on_base
            || kept.run.is_free_failure
            || now.0.saturating_sub(kept.at.0) < GREEN_BASE_MS
    };
    let kept = state.reusable_run(task.ok_or_else(stale)?, &wanted).filter(is_recent);

    // A silent worker loses its claim, since those who wait may hold the slots that its rescue needs.
    claims.retain(|other, _| {
        let owner = state.running(*other).filter(|_| *other != attempt_id);
        owner.is_some_and(|running| {
            leader.link(&running.worker.name).is_some() || planted!("claim-ends-with-worker")
        })
    });
    let (claim, is_wanted) = ((key.project.clone(), wanted), request.on_base && kept.is_none());
    let is_under_way = is_wanted && claims.values().any(|other| *other == claim);
    if is_wanted && !is_under_way {
        claims.insert(attempt_id, claim);
    }

    let flaky = state.project(&key.project).map_err(errors::rejected)?.flaky_tests(now);
    let flaky = flaky.filter(|it| it.check.as_str() == request.check);
    let run = kept.map(|kept| CheckRun::decode(&kept.run.details.0[..]));
    Ok(FindCheckRunResponse {
        run: run.transpose().map_err(errors::internal)?,
        is_under_way,
        flaky_tests: flaky.map(|it| it.test.clone()).collect(),
    })
}
