//! Running a gate's checks, and adding up what they say.

use anyhow::{Result, bail};
use gateraft_proto::report_limits::SKIP_REASON_BYTES;
use gateraft_proto::v1::{Check, Finding, GateStep, Skip, check};

use super::{Liaison, Step, is_superseded};
use crate::findings::{self, shorten};
use crate::reports::review;
use crate::{AgentEnd, Bench, Job, Paths};

#[derive(Default)]
pub(super) struct Tally {
    /// For each check that reached a verdict.
    pub findings: Vec<Vec<Finding>>,
    pub skipped: Vec<Skip>,
    pub undecided: Vec<String>,
    /// The reviewers that the budget did not reach.
    pub unpaid: Vec<String>,
}

/// A finding for each protected file that the change touches.
pub(super) fn trespasses(protected: &[String], changed: &[String]) -> Result<Vec<Finding>> {
    // An attribute such as `eol` changes how a protected file is checked out.
    let attributes = protected.first().map(|_| ".gitattributes".to_owned());
    let protected =
        Paths::new(&Vec::from_iter(attributes.into_iter().chain(protected.iter().cloned())))?;
    let finding = |path: &String| {
        let message = "a change may not touch this path; put it back as it is on the base branch";
        Finding { file: Some(path.clone()), ..findings::plain("protected_paths", message.into()) }
    };
    Ok(changed.iter().filter(|path| protected.contains(path)).map(finding).collect())
}

impl Step {
    pub(super) async fn run_checks(
        &self,
        bench: &mut dyn Bench,
        step: &GateStep,
        changed: &[String],
        liaison: &Liaison<'_>,
    ) -> Result<Tally> {
        let mut tally = Tally::default();
        for check in step.gate.iter().flat_map(|gate| &gate.checks) {
            let mut skip = |bench: &mut dyn Bench, reason: String| {
                bench.note(&format!("skipping the check {}: {reason}", check.name));
                let reason = shorten(bench.mask(&reason), SKIP_REASON_BYTES);
                tally.skipped.push(Skip { check: check.name.clone(), reason });
            };
            let paths = Paths::new(&check.paths)?;
            if !check.paths.is_empty() && !changed.iter().any(|path| paths.contains(path)) {
                skip(bench, "it does not apply: the change touches none of its paths".into());
                continue;
            }
            (self.on_check)(Some(&check.name));
            let outcome = match check.kind {
                Some(check::Kind::Review(_)) => run_reviewer(bench, step, check, liaison).await,
                _ => run_with_retries(bench, step, check).await.map(Some),
            };
            match outcome {
                Ok(Some(mut findings)) => {
                    for Finding { message, file, rule, .. } in &mut findings {
                        [message]
                            .into_iter()
                            .chain(file)
                            .chain(rule)
                            .for_each(|text| *text = bench.mask(text));
                    }
                    tally.findings.push(findings);
                }
                Ok(None) => tally.unpaid.push(check.name.clone()),
                Err(error) if self.stop.is_cancelled() || is_superseded(&error) => {
                    return Err(error);
                }
                Err(error) if check.optional => {
                    skip(bench, format!("it is optional, and reached no verdict: {error:#}"));
                }
                Err(error) => {
                    tally.undecided.push(bench.mask(&format!("check {}: {error:#}", check.name)))
                }
            }
        }
        Ok(tally)
    }
}

/// `None` if the budget ran out first.
async fn run_reviewer(
    bench: &mut dyn Bench,
    step: &GateStep,
    check: &Check,
    liaison: &Liaison<'_>,
) -> Result<Option<Vec<Finding>>> {
    match liaison.run(bench, Job::Review(step, check)).await? {
        AgentEnd::Finished(reply) => review::read(&check.name, &reply).map(Some),
        AgentEnd::OverBudget => Ok(None),
        AgentEnd::RateLimited(reason) => bail!("the rate limit never ended: {reason}"),
        AgentEnd::Failed(reason) | AgentEnd::Crashed(reason) => bail!(reason),
    }
}

/// The last run counts. A run without a verdict ends the tries, since the whole gate is then retried.
async fn run_with_retries(
    bench: &mut dyn Bench,
    step: &GateStep,
    check: &Check,
) -> Result<Vec<Finding>> {
    let gate = step.gate.as_ref().map_or("", |gate| &gate.name);
    let mut findings = bench.run_check(gate, check).await?;
    for retry in 1..=check.retries {
        if findings.is_empty() {
            break;
        }
        bench.note(&format!("retry {retry} of {} of the check {}", check.retries, check.name));
        findings = bench.run_check(gate, check).await?;
    }
    Ok(findings)
}
