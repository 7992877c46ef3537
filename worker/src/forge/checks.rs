//! The checks that a forge requires beside the gates, such as the team's own CI.

use anyhow::Result;
use gateraft_proto::short;
use gateraft_proto::v1::{
    ApprovedCommit, CheckOutcome, CheckResult, Finding, PullRequestOrder, RedBase, Verdict,
};
use globset::Glob;
use ring::digest::{SHA256, digest};

use super::{BaseRules, Forge, OutsideCheck, OutsideChecks, summary};
use crate::mending::is_to_mend_base;
use crate::output::text::plain;
use crate::secrets::mask;

/// The most failed checks that one correction tells of, and the size of all their output together.
const FAILURES: usize = 8;
const OUTPUT_BYTES: usize = 48 * 1024;
const NAME_BYTES: usize = 64;

/// How the required checks stand on a commit.
#[derive(Default)]
pub(crate) struct RequiredChecks {
    pub failed: Vec<OutsideCheck>,
    pub running: Vec<String>,
    /// The patterns that no check matches yet.
    pub missing: Vec<String>,
    /// Whether a missing check may be one that the token cannot read.
    pub is_partial: bool,
}

impl RequiredChecks {
    pub fn has_passed(&self) -> bool {
        self.failed.is_empty() && self.running.is_empty() && self.missing.is_empty()
    }

    /// Whether they have passed as far as can be seen. The forge judges the rest.
    pub fn may_have_passed(&self) -> bool {
        self.failed.is_empty()
            && self.running.is_empty()
            && (self.missing.is_empty() || self.is_partial)
    }

    /// The names of the checks that have yet to pass.
    pub fn awaited(&self) -> String {
        let failed = self.failed.iter().map(|check| check.name.clone());
        let all = self.running.iter().chain(&self.missing).cloned().chain(failed);
        plain(&Vec::from_iter(all).join(", "), 1024)
    }
}

fn matches(pattern: &str, name: &str) -> bool {
    pattern == name || Glob::new(pattern).is_ok_and(|glob| glob.compile_matcher().is_match(name))
}

pub(crate) fn is_required(rules: &BaseRules, name: &str) -> bool {
    rules.required.iter().any(|pattern| matches(pattern, name))
}

/// Reads the required checks on a commit, apart from the gates' own statuses.
pub(crate) async fn standing(
    forge: &dyn Forge,
    order: &PullRequestOrder,
    rules: &BaseRules,
    commit: &str,
) -> Result<RequiredChecks> {
    let gates = order.summary.iter().flat_map(|summary| &summary.gates);
    let own = Vec::from_iter(gates.map(|gate| summary::status_name(gate)));
    if rules.required.iter().all(|pattern| own.contains(pattern)) {
        return Ok(RequiredChecks::default());
    }
    let OutsideChecks { seen: mut checks, is_whole } = forge.checks(commit).await?;
    checks.retain(|check| !own.contains(&check.name) && is_required(rules, &check.name));
    let names = || checks.iter().map(|check| &check.name).chain(&own);
    let missing = rules.required.iter().filter(|it| names().all(|name| !matches(it, name)));
    let running = checks.iter().filter(|check| check.passed.is_none());
    Ok(RequiredChecks {
        is_partial: !is_whole,
        missing: missing.cloned().collect(),
        running: running.map(|check| check.name.clone()).collect(),
        failed: checks.iter().filter(|check| check.passed == Some(false)).cloned().collect(),
    })
}

/// What to tell the cluster of the failed checks. `None` if there are none, or if it is too early to say
/// whether the base fails them too.
pub(crate) async fn verdict(
    forge: &dyn Forge,
    order: &PullRequestOrder,
    rules: &BaseRules,
    failed: &[OutsideCheck],
) -> Result<Option<Verdict>> {
    let Some(ApprovedCommit { commit, base_commit }) =
        order.approved.as_ref().filter(|_| !failed.is_empty())
    else {
        return Ok(None);
    };
    let (failed, of_base) =
        (&failed[..failed.len().min(FAILURES)], forge.checks(base_commit).await?.seen);
    let (mut verdict, mut shared) = (Verdict::default(), Vec::new());
    for check in failed {
        let on_base = of_base.iter().find(|it| job_name(&it.name) == job_name(&check.name));
        let name = mask(&check.name).replace(char::is_control, " ");
        let name = name[..name.floor_char_boundary(NAME_BYTES)].to_owned();
        let mut result = CheckResult { name: name.clone(), ..CheckResult::default() };
        let mut say = |message| {
            verdict.findings.push(Finding { check: name.clone(), message, ..Finding::default() })
        };
        match on_base.map(|it| it.passed) {
            Some(None) if rules.tip.as_ref() == Some(base_commit) => return Ok(None),
            Some(Some(false)) => {
                shared.push(job_name(&check.name));
                result.set_outcome(CheckOutcome::FailsOnBase);
                say(format!(
                    "The base commit {} fails this check too, so this change may not be the cause. \
                     Nothing can be merged until that is mended, without weakening a test.",
                    short(base_commit)
                ));
            }
            _ => result.set_outcome(CheckOutcome::Failed),
        }
        let output = forge.output(commit, check).await?;
        let url = check.url.as_deref().unwrap_or_default();
        let parts =
            ["The forge requires this check, and it has failed.", &check.description, url, &output];
        let message = Vec::from_iter(parts.into_iter().filter(|it| !it.is_empty())).join("\n");
        say(plain(&mask(&message), OUTPUT_BYTES / failed.len()));
        verdict.checks.push(result);
    }
    let title = order.summary.as_ref().map_or("", |summary| &summary.title);
    if shared.len() == failed.len() && !is_to_mend_base(title, &order.base) {
        shared.sort();
        let failure = hex::encode(digest(&SHA256, shared.join("\n").as_bytes()));
        let has_moved = rules.tip.as_ref().is_some_and(|tip| tip != base_commit);
        verdict.red_base = Some(RedBase { failure, has_moved });
    }
    Ok(Some(verdict))
}

/// A check's name without what Gitea's Actions add for the event that ran it.
fn job_name(name: &str) -> &str {
    name.trim_end_matches(" (pull_request)").trim_end_matches(" (push)")
}
