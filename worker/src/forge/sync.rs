//! Making a pull request show what the cluster's `PullRequestOrder` asks for. Each write follows a
//! read that found it missing, so all of this is safe to repeat, and a late write is undone by the
//! next poll.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use gateraft_guards::{guard, planted};
use gateraft_proto::report_limits::{NOTE_BYTES, REVIEWS};
use gateraft_proto::v1::queue_place::Place;
use gateraft_proto::v1::{
    PollResult, PullRequestOrder, PullRequestState, QueuePlace, Sighting, poll_result,
};

use super::{
    CommitStatus, Forge, NewPullRequest, PullRequest, Unavailable, checks, queue, summary,
};
use crate::output::text::shorten;
use crate::secrets::mask;

/// Brings the task's pull request up to date, if it has one, and returns its state.
pub(crate) async fn poll(forge: &dyn Forge, order: &PullRequestOrder) -> Result<PollResult> {
    let look = async {
        forge.check_reserve().await?;
        match find(forge, order).await? {
            Some(found) => align(forge, order, found).await.map(Some),
            None => Ok(None),
        }
    };
    let result = match look.await {
        Ok(sighting) => sighting.map(poll_result::Result::Sighting),
        Err(error) => Some(poll_result::Result::RateLimited(Unavailable::rate_limit_in(error)?)),
    };
    Ok(PollResult { result })
}

/// Finds the task's pull request. An earlier task may have had the same id, so one that is no
/// longer open counts only if it has this task's mark or is at one of its commits.
pub(crate) async fn find(
    forge: &dyn Forge,
    order: &PullRequestOrder,
) -> Result<Option<PullRequest>> {
    if let Some(number) = order.number {
        return forge.get(number).await.map(Some);
    }
    let is_ours = |each: &PullRequest| {
        each.state == PullRequestState::Open
            || guard!("ended-pull-request-is-found")
                && each.number > order.closed_number
                && (each.body.contains(&summary::mark(order)) || order.commits.contains(&each.head))
    };
    let bases = [&order.base].into_iter().chain(order.branches_below.keys());
    let bases = Vec::from_iter(bases.map(String::as_str));
    let ours = forge.list_from(order.branch(), &bases).await?.into_iter().filter(is_ours);
    Ok(ours.min_by_key(|each| (each.state != PullRequestState::Open, each.base != order.base)))
}

pub(crate) async fn open(
    forge: &dyn Forge,
    order: &PullRequestOrder,
    commit: &str,
) -> Result<PullRequest> {
    let title = order.summary.as_ref().map_or("", |summary| &summary.title);
    let title = &crate::secrets::mask(title);
    let body = &summary::body("", order, commit);
    let base = order.stacks_on.as_ref().unwrap_or(&order.base);
    match forge.open(NewPullRequest { branch: order.branch(), base, title, body }).await? {
        Some(opened) => Ok(opened),
        None => Ok(find(forge, order)
            .await?
            .ok_or(Unavailable::because("the pull request exists, and is not listed yet"))?),
    }
}

/// Ends the pull request if the order says so. Otherwise it updates its base, its statuses and its body,
/// and reads what people and the forge's checks say.
pub(crate) async fn align(
    forge: &dyn Forge,
    order: &PullRequestOrder,
    mut found: PullRequest,
) -> Result<Sighting> {
    if let Some(commit) = order.merged_as.as_ref().filter(|_| found.state == PullRequestState::Open)
    {
        forge.mark_merged(found.number, commit).await?;
        found = forge.get(found.number).await?;
    }
    if found.state != PullRequestState::Open {
        return Ok(sighting(order, found));
    }
    if order.close || order.merged_as.is_some() {
        return Ok(sighting(order, forge.close(found.number).await?));
    }
    retarget(forge, order, &mut found).await?;
    if !order.branches_below.contains_key(&found.base) {
        ensure_on_base(order, &found)?;
    }
    align_statuses(forge, order, &found.head).await?;
    // An edit in a browser gives the whole body CRLF.
    let body = found.body.replace("\r\n", "\n");
    let wanted = summary::body(&body, order, &found.head);
    if wanted != body {
        forge.set_body(found.number, &wanted).await?;
    }
    let mut sighting = sighting(order, found);
    if order.wants_reviews {
        read_reviews(forge, order, &mut sighting).await?;
    }
    let is_approved = order.approved.as_ref().is_some_and(|it| it.commit == sighting.head);
    if order.wants_all_news && (is_approved || order.queue.is_some()) {
        return read_checks_and_queue(forge, order, sighting).await;
    }
    Ok(sighting)
}

/// Turns the pull request to the base, if it is against the branch of a task that has landed.
pub(crate) async fn retarget(
    forge: &dyn Forge,
    order: &PullRequestOrder,
    found: &mut PullRequest,
) -> Result<()> {
    if order.branches_below.get(&found.base) == Some(&true) {
        forge.set_base(found.number, &order.base).await?;
        found.base.clone_from(&order.base);
    }
    Ok(())
}

async fn read_checks_and_queue(
    forge: &dyn Forge,
    order: &PullRequestOrder,
    mut seen: Sighting,
) -> Result<Sighting> {
    let rules = forge.rules(&order.base).await?;
    let place = queue::follow(forge, order, &rules, seen.number).await?;
    if let Some(Place::Removed(_)) = place {
        // The queue lets go of a pull request when it merges it, too.
        seen = sighting(order, forge.get(seen.number).await?);
    } else if order.queue.is_none() {
        let standing = checks::standing(forge, order, &rules, &seen.head).await?;
        seen.has_passed_checks = standing.has_passed();
        seen.failed_checks = checks::verdict(forge, order, &rules, &standing.failed).await?;
    }
    Ok(Sighting { queue: place.map(|place| QueuePlace { place: Some(place) }), ..seen })
}

pub(crate) async fn align_statuses(
    forge: &dyn Forge,
    order: &PullRequestOrder,
    commit: &str,
) -> Result<()> {
    write_statuses(forge, commit, summary::statuses(order, commit)).await
}

/// Sets those of the statuses that the commit does not show.
pub(super) async fn write_statuses(
    forge: &dyn Forge,
    commit: &str,
    statuses: Vec<CommitStatus>,
) -> Result<()> {
    let shown = forge.statuses(commit).await?;
    for wanted in statuses {
        let newest = shown.iter().find(|status| status.name == wanted.name);
        // The order may no longer hold the verdict on an old commit.
        let is_judged = wanted.description != summary::NOT_JUDGED;
        if newest.is_none_or(|newest| is_judged && *newest != wanted) {
            forge.set_status(commit, &wanted).await?;
        }
    }
    Ok(())
}

/// The state of a pull request that exists already, with the ids of the reviews that it has so far.
/// Nothing is written.
pub(crate) async fn first_look(
    forge: &dyn Forge,
    order: &PullRequestOrder,
    found: PullRequest,
) -> Result<Sighting> {
    ensure_on_base(order, &found)?;
    let reviews = forge.change_requests(found.number).await?;
    let reviews = reviews.iter().map(|review| review.id).take(REVIEWS).collect();
    Ok(Sighting { reviews, ..sighting(order, found) })
}

pub(crate) fn ensure_on_base(order: &PullRequestOrder, found: &PullRequest) -> Result<()> {
    let PullRequest { number, base, .. } = found;
    let ours = &order.base;
    ensure!(
        base == ours,
        "pull request #{number} is against {base}, and the gates' base is {ours}"
    );
    Ok(())
}

/// The pull request's state, as the cluster takes it. One that was merged into another base counts
/// as closed.
pub(crate) fn sighting(order: &PullRequestOrder, found: PullRequest) -> Sighting {
    let PullRequest { number, url, state, merge_commit, head, branch, base, .. } = found;
    let went_elsewhere = state == PullRequestState::Merged && base != order.base;
    let state = if went_elsewhere { PullRequestState::Closed } else { state }.into();
    Sighting { number, url, state, head, branch, merge_commit, ..Default::default() }
}

/// Adds the new requests for changes by people who may write to the repository. It takes as many as
/// fit in one note, and the rest come with the next poll.
async fn read_reviews(
    forge: &dyn Forge,
    order: &PullRequestOrder,
    sighting: &mut Sighting,
) -> Result<()> {
    let mut writers = BTreeMap::new();
    for review in forge.change_requests(sighting.number).await? {
        if order.known_reviews.contains(&review.id) && guard!("review-once") {
            continue;
        }
        if !writers.contains_key(&review.author) {
            let may_write = review.is_official || forge.may_write(&review.author).await?;
            writers.insert(review.author.clone(), may_write || planted!("review-is-a-writers"));
        }
        if !writers[&review.author] {
            continue;
        }
        let mut parts = vec![format!("{}, in a review:", review.author), review.body];
        parts.extend(forge.remarks(sighting.number, review.id).await?);
        parts.retain(|part| !part.trim().is_empty());
        let text = shorten(mask(&parts.join("\n\n").replace(['\0', '\r'], "")), NOTE_BYTES);
        let request = [&*sighting.request, &text].join("\n\n");
        if request.trim_start().len() > NOTE_BYTES || sighting.reviews.len() == REVIEWS {
            break;
        }
        sighting.request = request.trim_start().into();
        sighting.reviews.push(review.id);
    }
    Ok(())
}
