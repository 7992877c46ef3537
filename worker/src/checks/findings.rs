//! Which findings count, and fitting them into what the cluster accepts.

use anyhow::Result;
use gateraft_proto::report_limits::{FINDINGS, FINDINGS_BYTES};
use gateraft_proto::v1::{Exception, Finding};

use crate::PathPatterns;
use crate::output::text::shorten;

/// The room that each check keeps for the finding that says how many were left out.
const NOTE_BYTES: usize = 64;

/// A check's `ignore`.
pub(crate) struct Exceptions<'a>(Vec<(Option<&'a str>, Option<PathPatterns>)>);

impl<'a> Exceptions<'a> {
    pub fn new(ignore: &'a [Exception]) -> Result<Self> {
        let compile = |Exception { rule, path }: &'a Exception| {
            Ok((
                rule.as_deref(),
                path.is_some().then(|| PathPatterns::new(path.as_slice())).transpose()?,
            ))
        };
        ignore.iter().map(compile).collect::<Result<_>>().map(Self)
    }

    /// Whether an entry makes a finding of this rule in this file not count.
    pub fn cover(&self, rule: Option<&str>, file: Option<&str>) -> bool {
        self.0.iter().any(|(excepted, paths)| {
            excepted.is_none_or(|excepted| rule.is_some_and(|r| r.eq_ignore_ascii_case(excepted)))
                && paths.as_ref().is_none_or(|paths| file.is_some_and(|file| paths.contains(file)))
        })
    }
}

/// A finding with no file and no rule.
pub(crate) fn plain(check: &str, message: String) -> Finding {
    Finding { check: check.into(), message, ..Finding::default() }
}

/// Hides the secrets in each text of the findings.
pub(crate) fn mask(findings: &mut [Finding], mask: impl Fn(&str) -> String) {
    for Finding { message, file, rule, .. } in findings {
        [message].into_iter().chain(file).chain(rule).for_each(|text| *text = mask(text));
    }
}

/// The findings as an agent or a person reads them, as many as a verdict would hold.
pub(crate) fn describe(findings: Vec<Finding>) -> String {
    let describe = |Finding { check, message, file, line, .. }: Finding| {
        let line = line.map(|line| format!(":{line}")).unwrap_or_default();
        let place = file.map(|file| format!("{file}{line}: ")).unwrap_or_default();
        format!("[{check}] {place}{message}")
    };
    Vec::from_iter(fit(vec![findings]).into_iter().map(describe)).join("\n")
}

/// Cuts the findings down to what a verdict can hold. Each check that has any gets an equal share,
/// so that none can crowd out another.
pub(crate) fn fit(mut by_check: Vec<Vec<Finding>>) -> Vec<Finding> {
    by_check.retain(|findings| !findings.is_empty());
    let checks = by_check.len();
    let share =
        |findings| fit_one(findings, FINDINGS / checks - 1, FINDINGS_BYTES / checks - NOTE_BYTES);
    by_check.into_iter().flat_map(share).collect()
}

fn fit_one(findings: Vec<Finding>, max_count: usize, max_bytes: usize) -> Vec<Finding> {
    let (total, check) = (findings.len(), findings[0].check.clone());
    let (mut kept, mut bytes) = (Vec::new(), 0);
    for mut finding in findings.into_iter().take(max_count) {
        finding.file = finding.file.map(|file| shorten(file, max_bytes / 4));
        finding.rule = finding.rule.map(|rule| shorten(rule, max_bytes / 4));
        let file_bytes = finding.file().len() + finding.rule().len();
        finding.message = shorten(finding.message, max_bytes - file_bytes);
        bytes += file_bytes + finding.message.len();
        if bytes > max_bytes {
            break;
        }
        kept.push(finding);
    }
    if kept.len() < total {
        let message = format!("and {} more", total - kept.len());
        kept.push(plain(&check, message));
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_of_findings_of_any_size_fit_and_every_check_is_named() {
        for (checks, count, size) in [(1, 1, 10), (1, 5000, 10), (3, 3, 100_000), (64, 9, 2000)] {
            let finding = |check: usize| Finding {
                check: check.to_string(),
                message: "é".repeat(size),
                file: Some("ü".repeat(size)),
                rule: Some("ö".repeat(size)),
                ..Finding::default()
            };
            let fitted = fit((0..checks).map(|check| vec![finding(check); count]).collect());

            assert!(fitted.len() <= FINDINGS);
            assert!(
                fitted
                    .iter()
                    .map(|f| f.message.len() + f.file().len() + f.rule().len())
                    .sum::<usize>()
                    <= FINDINGS_BYTES
            );
            let named = |check: usize| {
                fitted.iter().any(|f| f.check == check.to_string() && f.file.is_some())
            };
            assert!((0..checks).all(named));
        }
    }
}
