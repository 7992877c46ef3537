//! A gate cycle.

use anyhow::{Context, Result, bail, ensure};
use gateraft_proto::v1::*;

use super::checks::{Tally, trespasses};
use super::{Liaison, Report, Step, is_superseded};
use crate::{Bench, findings};

impl Step {
    pub(super) async fn judge(&self, bench: &mut dyn Bench, step: &GateStep) -> Result<Report> {
        let gate = step.gate.as_ref().context("the assignment names no gate")?;
        let revision = match &self.assignment.revision {
            Some(revision) => revision.clone(),
            None => self.pin(bench, step.source_branch()).await?,
        };
        let Tally { findings, skipped, undecided, unpaid } =
            self.examine(bench, step, &revision).await?;
        // One check that asks for changes decides the gate, even if another reached no verdict.
        let findings = findings::fit(findings);
        let decision =
            if findings.is_empty() { Decision::Approved } else { Decision::ChangesRequested };
        if decision == Decision::Approved {
            if let Some(check) = unpaid.first() {
                let reason = format!("the budget is used up, so the check {check} has no verdict");
                return Ok(Report::Failure(Failure::OverBudget, reason));
            }
            ensure!(undecided.is_empty(), undecided.join("\n"));
            if let Some(publish) = &step.publish {
                while let Err(error) = self.publish(bench, publish, &revision.commit).await {
                    if is_superseded(&error) || !bench.outwait_repo().await {
                        return Err(error);
                    }
                }
            }
        }
        let (gate, commit) = (gate.name.clone(), revision.commit);
        Ok(Report::Verdict(Verdict { gate, decision: decision.into(), commit, findings, skipped }))
    }

    async fn examine(
        &self,
        bench: &mut dyn Bench,
        step: &GateStep,
        revision: &Revision,
    ) -> Result<Tally> {
        let has_paths = step.gate.iter().flat_map(|gate| &gate.checks).any(|c| !c.paths.is_empty());
        let changed = match has_paths || !step.protected_paths.is_empty() {
            true => bench.changed_paths(revision).await?,
            false => Vec::new(),
        };
        // A protected file may be a script that `setup` or a check would run.
        let trespasses = trespasses(&step.protected_paths, &changed)?;
        if !trespasses.is_empty() {
            bench.note("the change touches protected paths, so no check runs");
            return Ok(Tally { findings: vec![trespasses], ..Tally::default() });
        }
        bench.check_out(Some(revision)).await?;
        let liaison = Liaison::new(self, step.budget_left);
        let tally = self.run_checks(bench, step, &changed, &liaison).await;
        (self.on_check)(None);
        liaison.settle(false).await;
        tally
    }

    async fn pin(&self, bench: &mut dyn Bench, branch: &str) -> Result<Revision> {
        let revision = bench.pin(branch, &[]).await?;
        let (commit, base_commit) = (revision.commit.clone(), revision.base_commit.clone());
        let request = PinRevisionRequest { attempt: self.attempt(), commit, base_commit };
        self.ask(self.client.pin_revision(request)).await?;
        Ok(revision)
    }

    /// Reads the branch, confirms the token, and then swaps. An attempt that is superseded before
    /// the confirmation moves nothing. One that is superseded after it can only lose the swap, or
    /// put there an accepted commit that has just passed every gate.
    async fn publish(&self, bench: &mut dyn Bench, publish: &Publish, commit: &str) -> Result<()> {
        let branch = &publish.branch;
        let tip = bench.branch_tip(branch).await?;
        match &tip {
            Some(tip) if tip == commit => return Ok(()),
            Some(tip) if publish.yields && !publish.replaceable.contains(tip) => return Ok(()),
            // The pull request has been merged or closed with it, and its poll will say so.
            None if publish.yields => return Ok(()),
            Some(tip) if !publish.replaceable.contains(tip) => bail!(
                "the branch {branch} is at {tip}, which gateraft did not put there; \
                 delete or rename it, or gate it with `gateraft task update`"
            ),
            _ => {}
        }
        self.confirm().await?;
        bench.move_branch(branch, tip.as_deref(), commit).await
    }
}
