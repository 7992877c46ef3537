//! Merging one task through its pull request. Each call to the forge names the gated commit, so however
//! many attempts make it, nothing else is merged.

use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Duration;

use anyhow::{Context, Result};
use gateraft_guards::guard;
use gateraft_proto::AWAITS_CHECKS;
use gateraft_proto::v1::queue_place::{Place, Waiting};
use gateraft_proto::v1::record_merge_request::Outcome;
use gateraft_proto::v1::{
    MergeStep, PullRequestOrder, PullRequestState, QueuePlace, Revision, Sighting,
};

use super::way::{self, Way};
use super::{batch, ensure_current};
use crate::attempt::Attempt;
use crate::attempt::result::AttemptResult;
use crate::attempt::steps::merge::{self as by_push, Pushed, record_landing};
use crate::forge::checks::{self, RequiredChecks};
use crate::forge::{
    Forge, ForgeMerge, MergeRules, Method, PullRequest, Unavailable, summary, sync,
};
use crate::host::forge_of;
use crate::{Host, RebaseResult, Workspace};

/// How long a merge holds up its line for a forge that is not ready.
const PATIENCE: Duration = Duration::from_secs(2 * 60 * 60);

/// A value to go on with, or else the step's result.
type Next<T> = Result<ControlFlow<AttemptResult, T>>;

macro_rules! or_end {
    ($next:expr) => {
        match $next.await? {
            Continue(value) => value,
            Break(result) => return Ok(result),
        }
    };
}

/// One attempt to merge a pull request.
struct Merging<'a> {
    attempt: &'a Attempt,
    workspace: &'a mut dyn Workspace,
    forge: &'a dyn Forge,
    step: &'a MergeStep,
    order: &'a PullRequestOrder,
    gated: &'a Revision,
    method: Method,
}

pub(in crate::attempt::steps) async fn merge(
    attempt: &Attempt,
    workspace: &mut dyn Workspace,
    host: &dyn Host,
    step: &MergeStep,
    order: &PullRequestOrder,
) -> Result<AttemptResult> {
    let gated = attempt.assignment.revision.as_ref().context("there is nothing to merge")?;
    let forge = &*forge_of(host, &order.github)?;
    let method = order.github.as_ref().map_or(Method::Squash, Method::of);
    Merging { attempt, workspace, forge, step, order, gated, method }.run().await
}

impl Merging<'_> {
    async fn run(&mut self) -> Result<AttemptResult> {
        let Self { attempt, forge, step, order, gated, .. } = *self;
        let found = or_end!(self.look());
        let rules = attempt.unless_stopped(forge.merge_rules(&order.base)).await?;
        let (tip, is_fork) = (self.fetch_base().await?, found.branch.is_none());
        if let Some(late) =
            by_push::landed_late(self.workspace, &tip, &step.doubtful_commits).await?
        {
            return Ok(late);
        }
        let is_behind = gated.base_commit != tip && guard!("pull-request-is-up-to-date");
        // A queue brings a change up to date itself, unless the branch holds old commits of the work below.
        if found.head != gated.commit || is_behind && (!rules.has_queue || step.was_stacked) {
            // What has moved the base may be this very merge, by an earlier attempt.
            or_end!(self.look());
            if is_fork {
                let base = &order.base;
                return Ok(refused(format!(
                    "the fork is behind {base}, and gateraft cannot push to it; its author must bring it up to date"
                )));
            }
            return self.catch_up(&rules, &tip).await;
        }
        let way = way::choose(&rules, self.method, self.workspace.shape(gated).await?, is_fork);
        let standing = checks::standing(forge, order, &rules.base, &gated.commit);
        let standing = attempt.unless_stopped(standing).await?;
        if way == Way::MergeCommitFirst {
            return self.catch_up(&rules, &tip).await;
        }
        // CI may have passed over a push to a pull request that was not against the base.
        if step.was_stacked && !standing.missing.is_empty() && !standing.is_partial {
            return Ok(by_push::caught_up(RebaseResult::Clean(
                self.workspace.remake(gated, &step.title).await?,
            )));
        }
        attempt.unless_stopped(sync::align_statuses(forge, order, &gated.commit)).await?;
        or_end!(self.await_checks(&found, &rules, standing));
        let merged = match way {
            _ if rules.has_queue => ForgeMerge::NeedsQueue,
            Way::Forge(method) => {
                if step.landing.is_none() {
                    record_landing(attempt, Revision { base_commit: tip.clone(), ..gated.clone() })
                        .await?;
                }
                attempt.confirm().await?;
                self.workspace.note(&format!("merging {} at {}", found.url, gated.commit));
                attempt.unless_stopped(forge.merge(found.number, &gated.commit, method)).await?
            }
            Way::Push(method) => return self.push(method, &rules, tip).await,
            Way::MergeCommitFirst | Way::NoneIsSafe => ForgeMerge::Refused(format!(
                "{0} could move just before the merge, and a tree would land that no gate has seen; \
                 have the protection of {0} require of everyone that branches be up to date",
                order.base
            )),
        };
        let result = self.conclude(found, &rules, merged).await?;
        // The queue may have refused it for a conflict, which the agent can resolve.
        if is_behind && !is_fork && matches!(result, AttemptResult::Merge(Outcome::Refused(_))) {
            return self.catch_up(&rules, &tip).await;
        }
        Ok(result)
    }

    /// Reads the pull request, and goes on only if it is open against the base at a commit of ours.
    async fn look(&mut self) -> Next<PullRequest> {
        let Self { attempt, forge, step, order, gated, .. } = *self;
        let mut found = attempt.unless_stopped(forge.get(order.number())).await?;
        if let Some(landing) =
            step.landing.as_ref().filter(|_| found.state != PullRequestState::Merged)
        {
            let tip = self.fetch_base().await?;
            if self.workspace.holds(&tip, &landing.commit).await? {
                return Ok(Break(by_push::landed(false)));
            }
        }
        ensure_current(self.workspace, &found, &gated.commit).await?;
        let is_ours = found.head == gated.commit || step.offered.contains(&found.head);
        if found.state != PullRequestState::Open || !is_ours {
            return self.report(found).await.map(Break);
        }
        attempt.unless_stopped(sync::retarget(forge, order, &mut found)).await?;
        Ok(match sync::ensure_on_base(order, &found) {
            Ok(()) => Continue(found),
            Err(error) => Break(refused(error.to_string())),
        })
    }

    async fn fetch_base(&mut self) -> Result<String> {
        loop {
            match self.workspace.fetch_base(self.gated).await {
                Err(_) if self.workspace.wait_for_repo().await => {}
                fetched => return fetched,
            }
        }
    }

    /// Moves the change to the base's tip, in the shape that its merge will need.
    async fn catch_up(&mut self, rules: &MergeRules, tip: &str) -> Result<AttemptResult> {
        let title = &self.step.title;
        let mut moved = self.workspace.rebase(self.gated, tip, title).await?;
        if let RebaseResult::Clean(revision) = &mut moved {
            let shape = self.workspace.shape(revision).await?;
            if way::choose(rules, self.method, shape, false) == Way::MergeCommitFirst {
                *revision = self.workspace.make_merge(revision, title).await?;
            }
        }
        Ok(by_push::caught_up(moved))
    }

    /// Goes on only if the checks that the forge requires have passed.
    async fn await_checks(
        &mut self,
        found: &PullRequest,
        rules: &MergeRules,
        standing: RequiredChecks,
    ) -> Next<()> {
        let Self { attempt, forge, order, .. } = *self;
        if standing.may_have_passed() || !guard!("merge-awaits-checks") {
            return Ok(Continue(()));
        }
        let verdict = checks::verdict(forge, order, &rules.base, &standing.failed);
        Ok(Break(match attempt.unless_stopped(verdict).await? {
            Some(verdict) if order.wants_all_news => {
                let seen = sync::sighting(order, found.clone());
                AttemptResult::Sighting(Box::new(Sighting { failed_checks: Some(verdict), ..seen }))
            }
            Some(_) => refused(format!("a required check has failed: {}", standing.awaited())),
            None => self.not_yet(format!("{AWAITS_CHECKS}: {}", standing.awaited())),
        }))
    }

    /// Lands the change by a push of our own.
    async fn push(
        &mut self,
        method: Method,
        rules: &MergeRules,
        tip: String,
    ) -> Result<AttemptResult> {
        let Self { attempt, forge, step, order, gated, .. } = *self;
        let is_result = way::is_result_of(method, self.workspace.shape(gated).await?);
        let landing = match (&step.landing, method) {
            (Some(recorded), _) => recorded.clone(),
            (None, _) => {
                let made = match method {
                    _ if is_result => Some(gated.clone()),
                    Method::Merge => Some(self.workspace.make_merge(gated, &step.title).await?),
                    _ => self.workspace.make_landing(gated, &tip, &step.title).await?,
                };
                let Some(made) = made else { return self.catch_up(rules, &tip).await };
                record_landing(attempt, made).await?
            }
        };
        // The recorded landing has the attempt's ref, where the gated commit was never pushed.
        let landing = if landing.commit == gated.commit { gated } else { &landing };
        match by_push::push(attempt, self.workspace, step, landing, tip).await? {
            Pushed::BaseIsAt(tip) => self.catch_up(rules, &tip).await,
            Pushed::Ended(result) => {
                if rules.notices_push
                    && (is_result || method == Method::Merge)
                    && by_push::has_landed(&result)
                {
                    batch::await_notice(attempt, forge, &[(order.number(), &landing.commit)]).await;
                }
                Ok(result)
            }
        }
    }

    /// The step's result, given what the forge has said to the merge.
    async fn conclude(
        &mut self,
        found: PullRequest,
        rules: &MergeRules,
        mut merged: ForgeMerge,
    ) -> Result<AttemptResult> {
        let Self { attempt, forge, order, gated, .. } = *self;
        let gates = order.summary.iter().flat_map(|summary| &summary.gates);
        let is_gated =
            |gate: &String| checks::is_required(&rules.base, &summary::status_name(gate));
        if matches!(merged, ForgeMerge::NeedsQueue)
            && order.wants_all_news
            && gates.into_iter().any(is_gated)
        {
            attempt.confirm().await?;
            self.workspace.note(&format!("putting {} in the merge queue", found.url));
            merged = attempt.unless_stopped(forge.enqueue(found.number, &gated.commit)).await?;
        }
        let result = match merged {
            ForgeMerge::Done(merge_commit) => {
                return self
                    .report(PullRequest { state: PullRequestState::Merged, merge_commit, ..found })
                    .await;
            }
            ForgeMerge::Enqueued => {
                let queue = Some(QueuePlace { place: Some(Place::Waiting(Waiting {})) });
                return Ok(AttemptResult::Sighting(Box::new(Sighting {
                    queue,
                    ..sync::sighting(order, found)
                })));
            }
            ForgeMerge::NeedsQueue => refused(format!(
                "the merge queue of {} would not wait for the gates; have it require their statuses",
                order.base
            )),
            ForgeMerge::NotYet(reason) => self.not_yet(reason),
            ForgeMerge::Refused(reason) => refused(reason),
        };
        or_end!(self.look());
        Ok(result)
    }

    /// Reports the pull request as it is. If we have had it merged, that says whether the base has got the
    /// gated tree, since a rule that could not be read may be missing.
    async fn report(&mut self, found: PullRequest) -> Result<AttemptResult> {
        let mut seen = sync::sighting(self.order, found);
        let is_ours = seen.head == self.gated.commit && self.order.wants_all_news;
        if let Some(commit) = seen.merge_commit.clone().filter(|_| is_ours)
            && let Ok(tip) = self.workspace.fetch_base(self.gated).await
            && self.workspace.holds(&tip, &commit).await?
        {
            seen.is_ungated = !self.workspace.have_same_files(&commit, &seen.head).await?;
        }
        Ok(AttemptResult::Sighting(Box::new(seen)))
    }

    fn not_yet(&self, reason: String) -> AttemptResult {
        match Duration::from_millis(self.step.waited_ms) < PATIENCE {
            true => AttemptResult::Postponed(Unavailable::because(reason)),
            false => refused(format!("the merge has waited for two hours, and {reason}")),
        }
    }
}

fn refused(reason: String) -> AttemptResult {
    AttemptResult::Merge(Outcome::Refused(reason))
}
