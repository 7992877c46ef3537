//! Following a pull request through the forge's merge queue, and giving the queue's commit its statuses.

use anyhow::Result;
use gateraft_proto::short;
use gateraft_proto::v1::queue_place::{Place, Removed, Waiting};
use gateraft_proto::v1::{PullRequestOrder, QueueOrder};

use super::{BaseRules, CommitStatus, Forge, checks, summary, sync};

/// Where the pull request stands in the queue. `None` if it is not there, and was not.
pub(super) async fn follow(
    forge: &dyn Forge,
    order: &PullRequestOrder,
    rules: &BaseRules,
    number: u64,
) -> Result<Option<Place>> {
    if !rules.is_protected && order.queue.is_none() {
        return Ok(None);
    }
    let known = order.queue.as_ref().and_then(|queue| queue.commit.as_ref());
    if let Some(queue) = &order.queue
        && !forge.is_queued(number).await?
    {
        let mut has_failed = queue.has_passed == Some(false);
        if let Some(commit) = known {
            has_failed |= !checks::standing(forge, order, rules, commit).await?.failed.is_empty();
        }
        return Ok(Some(Place::Removed(Removed { has_failed })));
    }
    let commits = forge.queue_commits(&order.base, number).await?;
    let Some(at) = commits.into_iter().min_by_key(|at| Some(&at.commit) == known) else {
        return Ok(order.queue.as_ref().map(|_| Place::Waiting(Waiting {})));
    };
    if let Some(queue) = order.queue.as_ref().filter(|_| Some(&at.commit) == known) {
        sync::write_statuses(forge, &at.commit, statuses(order, queue)).await?;
    }
    Ok(Some(Place::At(at)))
}

/// The statuses for the queue's commit. The gates run one after another, and all their statuses are
/// set at the end.
fn statuses(order: &PullRequestOrder, queue: &QueueOrder) -> Vec<CommitStatus> {
    let Some(passed) = queue.has_passed else { return Vec::new() };
    let verb = if passed { "pass" } else { "fail" };
    let status = |gate: &String| CommitStatus {
        name: summary::status_name(gate),
        passed: Some(passed),
        description: format!("The gates {verb} {} in the merge queue", short(queue.commit())),
    };
    order.summary.iter().flat_map(|summary| &summary.gates).map(status).collect()
}
