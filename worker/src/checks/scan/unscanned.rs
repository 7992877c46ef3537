//! Findings for the changed files that a scanner could not read, since those may hold anything.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use gateraft_proto::v1::{Check, Finding, Severity};

use super::reported_path;
use crate::checks::clean_copy::ChangedFile;
use crate::checks::reports::locations::{Locations, ReportedPath};
use crate::checks::reports::sarif::{SarifEntry, SarifReport};

const RULE: &str = "unscanned";

/// The path that a notice names, and those in its message that may mean a changed file.
pub(crate) fn reported_paths(notice: &SarifEntry, files: &[ChangedFile]) -> Vec<ReportedPath> {
    if notice.severity <= Severity::Note {
        return Vec::new();
    }
    let paths = files.iter().filter_map(|file| file.path.to_str()).flat_map(|path| {
        // A scanner in a subfolder gives only the end of a path. A bare word is too common for that.
        let endings = path.match_indices('/').map(|(at, _)| &path[at + 1..]);
        [path].into_iter().chain(endings.filter(|ending| ending.contains(['.', '/'])))
    });
    let mentioned = paths.filter(|path| mentions(&notice.message, path));
    reported_path(notice)
        .into_iter()
        .chain(mentioned.map(|path| (notice.run, path.into())))
        .collect()
}

/// A finding for each changed file that the scanner could not read. An error that concerns no file
/// means that the whole run failed, which is noted in the report.
pub(crate) fn findings(
    check: &Check,
    report: &mut SarifReport,
    files: &[ChangedFile],
    locations: &Locations,
) -> Vec<Finding> {
    let finding = |path: &Path, message: String| Finding {
        file: Some(path.to_string_lossy().into()),
        rule: Some(RULE.into()),
        severity: Severity::Error.into(),
        ..crate::checks::findings::plain(&check.name, message)
    };
    let unnamable = files.iter().filter(|file| file.path.to_str().is_none());
    let cause = "scanners lose the findings of a file whose name is not UTF-8; rename it";
    let mut findings: Vec<_> = unnamable.map(|file| finding(&file.path, cause.into())).collect();
    let changed: HashSet<_> = files.iter().map(|file| &*file.path).collect();
    for notice in report.notices.iter().filter(|notice| notice.severity > Severity::Note) {
        let own = reported_path(notice).and_then(|reported_path| locations.get(&reported_path));
        let meant: Vec<_> = match own {
            Some(location) => vec![location],
            None => {
                reported_paths(notice, files).iter().filter_map(|it| locations.get(it)).collect()
            }
        };
        let paths = meant.iter().flat_map(|location| &location.possible).map(Path::new);
        let unread: BTreeSet<_> = paths.filter(|path| changed.contains(path)).collect();
        let message = &notice.message;
        if unread.is_empty() && own.is_none() && notice.severity == Severity::Error {
            let failure = format!("its SARIF report says that its run failed: {message}");
            report.failure.get_or_insert(failure);
        }
        let message = format!("the scanner could not read this file: {message}");
        findings.extend(unread.into_iter().map(|path| finding(path, message.clone())));
    }
    findings
}

fn mentions(message: &str, path: &str) -> bool {
    message.match_indices(path).any(|(at, _)| {
        let is_edge = |c: char| c.is_whitespace() || "\"'`:,()".contains(c);
        let before = message[..at].trim_end_matches("./").chars().next_back();
        let after = message[at + path.len()..].trim_start_matches('.').chars().next();
        before.is_none_or(is_edge) && after.is_none_or(is_edge)
    })
}
