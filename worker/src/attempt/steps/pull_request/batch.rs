//! Landing several pull requests with one push, where the base takes that. Each one's branch is first moved
//! to its commit of the candidate, so that the forge shows it as merged once the base has that commit.

use std::time::Duration;

use anyhow::{Context, Result};
use gateraft_proto::v1::{
    BuildStep, GitHub, MergeStep, PullRequestInLine, PullRequestState, Revision,
};
use tokio::time::{sleep, timeout};

use crate::Workspace;
use crate::attempt::Attempt;
use crate::forge::{Forge, MergeRules, Method, PullRequest};

/// How long a forge gets to catch up with a push.
const NOTICE_TIME: Duration = Duration::from_secs(15);
const LOOK_PAUSE: Duration = Duration::from_millis(250);

/// What the forge allows a build.
pub(in crate::attempt::steps) struct Allowance {
    /// How many of its changes may join the chain.
    pub changes: usize,
    pub is_one_by_one: bool,
}

pub(in crate::attempt::steps) async fn allowance(
    forge: &dyn Forge,
    settings: &GitHub,
    base: &str,
    step: &BuildStep,
) -> Result<Allowance> {
    let rules = forge.merge_rules(base).await?;
    let is_one_by_one = !takes_batch(&rules, settings);
    let changes = match is_one_by_one {
        // The forge's queue makes candidates of its own.
        _ if rules.has_queue => 0,
        true => step.changes.len(),
        false => unchanged(forge, base, &step.pull_requests).await?.len(),
    };
    Ok(Allowance { changes, is_one_by_one })
}

/// Whether several pull requests can land with one push. A candidate has one commit for each
/// change, and so no merge commits.
fn takes_batch(rules: &MergeRules, settings: &GitHub) -> bool {
    rules.takes_push && rules.notices_push && Method::of(settings) != Method::Merge
}

/// The first of these pull requests, as far as each is open and as the cluster knows it.
async fn unchanged(
    forge: &dyn Forge,
    base: &str,
    all: &[PullRequestInLine],
) -> Result<Vec<PullRequest>> {
    let mut found = Vec::new();
    for PullRequestInLine { number, heads, branches_below, .. } in all {
        let it = forge.get(*number).await?;
        let is_on_base = it.base == base || branches_below.contains(&it.base);
        if it.state != PullRequestState::Open || !heads.contains(&it.head) || !is_on_base {
            break;
        }
        found.push(it);
    }
    Ok(found)
}

/// Gives each pull request its commit of the candidate. Returns false, with none given, if one has changed
/// since the build, or the base no longer takes the push.
pub(in crate::attempt::steps) async fn offer(
    attempt: &Attempt,
    workspace: &mut dyn Workspace,
    (forge, settings, base): (&dyn Forge, &GitHub, &str),
    step: &MergeStep,
    landing: &Revision,
) -> Result<bool> {
    let rules = attempt.unless_stopped(forge.merge_rules(base)).await?;
    let found = attempt.unless_stopped(unchanged(forge, base, &step.pull_requests)).await?;
    if !takes_batch(&rules, settings) || found.len() < step.pull_requests.len() {
        workspace.note("a pull request or the base's protection has changed since the build");
        return Ok(false);
    }
    attempt.confirm().await?;
    let mut moved = Revision { commit: landing.base_commit.clone(), ..landing.clone() };
    for (found, wanted) in found.iter().zip(&step.pull_requests) {
        moved =
            Revision { base_commit: moved.commit.clone(), commit: wanted.commit.clone(), ..moved };
        if found.base != base {
            attempt.unless_stopped(forge.set_base(found.number, base)).await?;
        }
        let branch = found.branch.as_ref().context("a fork is in the candidate")?;
        // The forge may not show yet that an earlier attempt has moved it.
        if found.head != moved.commit
            && workspace.branch_tip(branch).await?.as_ref() != Some(&moved.commit)
        {
            workspace.move_branch(branch, Some(&found.head), &moved).await?;
        }
    }
    let wanted = step.pull_requests.iter().map(|it| (it.number, &*it.commit));
    await_each(attempt, forge, &Vec::from_iter(wanted), |it, commit| it.head == commit).await;
    Ok(true)
}

/// Gives the forge some time to show these pull requests as merged, now that the base has their commits.
/// A poll closes any that it does not.
pub(in crate::attempt::steps) async fn await_notice(
    attempt: &Attempt,
    forge: &dyn Forge,
    landed: &[(u64, &str)],
) {
    for (number, commit) in landed {
        attempt.unless_stopped(forge.mark_merged(*number, commit)).await.ok();
    }
    await_each(attempt, forge, landed, |it, _| it.state != PullRequestState::Open).await;
}

/// Waits until each pull request is as `is_ready` wants it with its commit, but not for long, and not
/// through a failure.
async fn await_each(
    attempt: &Attempt,
    forge: &dyn Forge,
    all: &[(u64, &str)],
    is_ready: impl Fn(&PullRequest, &str) -> bool,
) {
    let wait = async {
        for (number, commit) in all {
            while !is_ready(&forge.get(*number).await?, commit) {
                sleep(LOOK_PAUSE).await;
            }
        }
        anyhow::Ok(())
    };
    attempt.stop.run_until_cancelled(timeout(NOTICE_TIME, wait)).await;
}
