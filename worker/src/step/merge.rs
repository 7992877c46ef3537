//! Landing a gated change on the base, and moving a change to a newer base.
//!
//! The landing commit is in the log before it is pushed, and the push succeeds only over its parent.
//! So however many attempts push it, it lands once; and when the base is at neither, it never will.

use anyhow::{Context, Result};
use gateraft_proto::v1::record_merge_request::{Landed, Outcome, Rebased};
use gateraft_proto::v1::*;

use super::{Report, Step};
use crate::{Bench, Push, Rebase};

impl Step {
    pub(super) async fn rebase(&self, bench: &mut dyn Bench, step: &RebaseStep) -> Result<Report> {
        let Some(revision) = &self.assignment.revision else {
            let pinned = bench.pin(step.source_branch(), &step.merged_commits).await?;
            return Ok(Report::Merge(rebased(pinned)));
        };
        let tip = bench.fetch_base(revision).await?;
        let outcome = match bench.rebase(revision, &tip, &step.title).await? {
            Rebase::Clean(revision) | Rebase::Empty(revision) => rebased(revision),
            Rebase::Conflict(diagnosis) => Outcome::Conflict(diagnosis),
        };
        Ok(Report::Merge(outcome))
    }

    pub(super) async fn merge(&self, bench: &mut dyn Bench, step: &MergeStep) -> Result<Report> {
        let gated = self.assignment.revision.as_ref().context("there is nothing to merge")?;
        let mut tip = bench.fetch_base(gated).await?;
        let landing = match &step.landing {
            Some(landing) => landing.clone(),
            None if bench.holds(&tip, gated).await? => return Ok(landed(true)),
            None => match bench.make_landing(gated, &tip, &step.title).await? {
                Some(landing) => self.record_landing(landing).await?,
                None => return catch_up(bench, gated, &tip, step).await,
            },
        };
        if tip == landing.base_commit {
            self.confirm().await?;
            let pushed = bench.push_landing(&landing).await;
            if let Ok(Push::Accepted) = pushed {
                return Ok(landed(false));
            }
            // The push may have gone through unanswered, or another's may have come first.
            tip = bench.fetch_base(gated).await?;
            if tip == landing.base_commit
                && let Push::Refused(reason) = pushed?
            {
                return Ok(Report::Merge(Outcome::Refused(reason)));
            }
        }
        if bench.holds(&tip, &landing).await? {
            return Ok(landed(false));
        }
        catch_up(bench, gated, &tip, step).await
    }

    pub(super) async fn record_landing(&self, landing: Revision) -> Result<Revision> {
        let (commit, parent) = (landing.commit.clone(), landing.base_commit.clone());
        let request = RecordLandingRequest { attempt: self.attempt(), commit, parent };
        self.ask(self.client.record_landing(request)).await?;
        Ok(landing)
    }
}

pub(super) async fn catch_up(
    bench: &mut dyn Bench,
    gated: &Revision,
    tip: &str,
    step: &MergeStep,
) -> Result<Report> {
    Ok(Report::Merge(match bench.rebase(gated, tip, &step.title).await? {
        Rebase::Clean(revision) => rebased(revision),
        Rebase::Empty(_) => return Ok(landed(true)),
        Rebase::Conflict(diagnosis) => Outcome::Conflict(diagnosis),
    }))
}

fn landed(by_others: bool) -> Report {
    Report::Merge(Outcome::Landed(Landed { by_others }))
}

fn rebased(Revision { commit, base_commit, .. }: Revision) -> Outcome {
    Outcome::Rebased(Rebased { commit, base_commit })
}
