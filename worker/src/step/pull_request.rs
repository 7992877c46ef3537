//! The steps that talk to a forge. Each begins by reading the pull request, so an attempt that
//! follows a lost one finds what that one did.

use anyhow::{Context, Result, bail};
use gateraft_proto::v1::record_merge_request::Outcome;
use gateraft_proto::v1::*;

use super::merge::catch_up;
use super::{Report, Step};
use crate::forge::{Forge, Merge, PullRequest, Unavailable, sync};
use crate::{Bench, Host};

impl Step {
    pub(super) async fn open_pull_request(
        &self,
        bench: &mut dyn Bench,
        host: &dyn Host,
        step: &PublishStep,
    ) -> Result<Report> {
        let order = step.order.as_ref().context("the assignment has no order")?;
        let forge = &*sync::forge_of(host, order)?;
        let commit = self.assignment.revision.as_ref().map_or("", |revision| &revision.commit);
        let found = match self.ask(sync::find(forge, order)).await? {
            Some(found) => found,
            None => {
                self.confirm().await?;
                self.ask(sync::open(forge, order, commit)).await?
            }
        };
        bench.note(&format!("the pull request is {}", found.url));
        if step.first_look {
            return Ok(Report::Sighting(self.ask(sync::first_look(forge, order, found)).await?));
        }
        ensure_current(bench, &found, commit).await?;
        Ok(Report::Sighting(self.ask(sync::align(forge, order, found)).await?))
    }

    /// The call names the gated commit, so however many attempts make it, nothing else is merged.
    pub(super) async fn merge_pull_request(
        &self,
        bench: &mut dyn Bench,
        host: &dyn Host,
        step: &MergeStep,
        order: &PullRequestOrder,
    ) -> Result<Report> {
        let gated = self.assignment.revision.as_ref().context("there is nothing to merge")?;
        let forge = &*sync::forge_of(host, order)?;
        let found = match self.look_before_merging(bench, forge, order, gated).await? {
            Ok(found) => found,
            Err(report) => return Ok(report),
        };
        let tip = loop {
            match bench.fetch_base(gated).await {
                Err(_) if bench.outwait_repo().await => {}
                fetched => break fetched?,
            }
        };
        // A fork cannot be brought up to date from here, so that is left to the branch's protection.
        if found.branch.is_some() && gated.base_commit != tip {
            // What has moved the base may be this very merge, by an earlier attempt.
            return match self.look_before_merging(bench, forge, order, gated).await? {
                Ok(_) => catch_up(bench, gated, &tip, step).await,
                Err(report) => Ok(report),
            };
        }
        if step.landing.is_none() {
            self.record_landing(Revision { base_commit: tip, ..gated.clone() }).await?;
        }
        self.confirm().await?;
        bench.note(&format!("merging {} at {}", found.url, gated.commit));
        match self.ask(forge.merge(found.number, &gated.commit)).await? {
            Merge::Done(merge_commit) => {
                let merged = PullRequest { state: PullRequestState::Merged, merge_commit, ..found };
                Ok(Report::Sighting(sync::sighting(order, merged)))
            }
            Merge::Refused(reason) => {
                let looked = self.look_before_merging(bench, forge, order, gated).await?;
                Ok(looked.err().unwrap_or(Report::Merge(Outcome::Refused(reason))))
            }
        }
    }

    /// The inner error is the step's result, if the pull request is not open at the gated commit.
    async fn look_before_merging(
        &self,
        bench: &mut dyn Bench,
        forge: &dyn Forge,
        order: &PullRequestOrder,
        gated: &Revision,
    ) -> Result<Result<PullRequest, Report>> {
        let found = self.ask(forge.get(order.number())).await?;
        ensure_current(bench, &found, &gated.commit).await?;
        if found.state != PullRequestState::Open || found.head != gated.commit {
            return Ok(Err(Report::Sighting(sync::sighting(order, found))));
        }
        Ok(match sync::ensure_on_base(order, &found) {
            Ok(()) => Ok(found),
            Err(error) => Err(Report::Merge(Outcome::Refused(error.to_string()))),
        })
    }
}

/// The API learns of a push a moment after git, and its old head would look like a person's push.
async fn ensure_current(bench: &mut dyn Bench, found: &PullRequest, commit: &str) -> Result<()> {
    let differs = found.state == PullRequestState::Open && found.head != commit;
    let Some(branch) = found.branch.as_ref().filter(|_| differs) else { return Ok(()) };
    let tip = loop {
        match bench.branch_tip(branch).await {
            Err(_) if bench.outwait_repo().await => {}
            read => break read?,
        }
    };
    match tip {
        Some(tip) if tip == found.head => Ok(()),
        Some(tip) => bail!(Unavailable::because(format!(
            "{branch} is at {tip}, and the pull request does not show that yet"
        ))),
        None => {
            bail!("the project's `repo` has no branch {branch}, which the pull request is from")
        }
    }
}
