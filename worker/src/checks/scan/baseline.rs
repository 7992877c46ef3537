//! Which findings a change brings in: those on its own lines, and those that the base does not have.
//! The second kind matters because removing a line can make another one unsafe.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::Result;

use super::{LocatedResult, ScanSpec, reported_path, run_scanner};
use crate::checks::clean_copy::{self, ChangedFile};
use crate::checks::findings::Exceptions;
use crate::checks::reports::locations::{Locations, locate};
use crate::checks::reports::sarif::SarifEntry;
use crate::workspace::LocalWorkspace;
use crate::worktree::Worktree;

/// A finding's rule, and its file and spot in the base.
type Key = (Option<String>, String, Spot);

#[derive(PartialEq, Eq, Hash)]
enum Spot {
    /// The finding's line. `None` if it has none, and is in a file that the change leaves alone.
    Line(Option<u32>),
    /// The message of a finding without a line, in a changed file such as a lock file.
    Message(String),
}

/// The findings of the base. Each is listed under several keys, and cancels at most one finding of
/// the change.
#[derive(Default)]
struct OldFindings {
    by_key: HashMap<Key, Vec<usize>>,
    is_used: Vec<bool>,
}

impl OldFindings {
    fn add(&mut self, LocatedResult { entry, paths }: LocatedResult) {
        let line = entry.lines.map(|lines| *lines.start());
        for path in paths {
            let message = line.is_none().then(|| Spot::Message(entry.message.clone()));
            for spot in [Spot::Line(line)].into_iter().chain(message) {
                let key = (entry.rule.clone(), path.clone(), spot);
                self.by_key.entry(key).or_default().push(self.is_used.len());
            }
        }
        self.is_used.push(false);
    }

    fn take(&mut self, key: &Key) -> bool {
        let Some(numbers) = self.by_key.get_mut(key) else { return false };
        std::iter::from_fn(|| numbers.pop())
            .any(|number| !std::mem::replace(&mut self.is_used[number], true))
    }
}

/// Lines that the change puts in place of others.
#[derive(Debug, PartialEq)]
struct Hunk {
    removed: u32,
    /// The first line of the new file that is in the hunk or after it.
    start: u32,
    added: u32,
}

/// Leaves out the results that the base has too.
pub(super) async fn keep_new(
    workspace: &mut LocalWorkspace,
    spec: &ScanSpec<'_>,
    found: Vec<LocatedResult>,
    files: &[ChangedFile],
    locations: &Locations,
    base: Option<Worktree>,
) -> Result<Vec<LocatedResult>> {
    let keys = keys_in_base(workspace, &found, files).await?;
    if keys.iter().all(Vec::is_empty) {
        return Ok(found);
    }
    workspace
        .note("some results are on lines that the change leaves alone, so the base is scanned too");
    let mut old = match scan_base(workspace, spec, files, locations, base).await {
        Ok(old) => old,
        Err(error) if workspace.stop.is_cancelled() => return Err(error),
        Err(error) => {
            workspace
                .note(&format!("the base cannot be scanned, so every result counts: {error:#}"));
            return Ok(found);
        }
    };
    let new = found.into_iter().zip(keys).filter(|(_, keys)| !keys.iter().any(|key| old.take(key)));
    Ok(new.map(|(found, _)| found).collect())
}

/// For each result, the keys under which the base would have it: one for each file that it may be
/// in. There are none if it may be on the change's own lines.
async fn keys_in_base(
    workspace: &LocalWorkspace,
    found: &[LocatedResult],
    files: &[ChangedFile],
) -> Result<Vec<Vec<Key>>> {
    let changed: HashMap<&Path, _> = files.iter().map(|file| (&*file.path, file)).collect();
    let mut hunks = HashMap::new();
    for path in found.iter().filter(|it| it.entry.lines.is_some()).flat_map(|it| &it.paths) {
        if let Some(ChangedFile { id, before: Some((_, old_id)), .. }) =
            changed.get(Path::new(path))
            && !hunks.contains_key(path)
        {
            hunks.insert(path, read_hunks(workspace, old_id, id).await?);
        }
    }
    let key = |SarifEntry { rule, message, lines, .. }: &SarifEntry, path: &String| {
        let Some(file) = changed.get(Path::new(path)) else {
            let line = lines.as_ref().map(|lines| *lines.start());
            return Some((rule.clone(), path.clone(), Spot::Line(line)));
        };
        let (old_path, _) = file.before.as_ref()?;
        let old_path = old_path.to_string_lossy().into_owned();
        let spot = match lines {
            Some(lines) => Spot::Line(Some(line_before(&hunks[path], lines)?)),
            None => Spot::Message(message.replace(path, &old_path)),
        };
        Some((rule.clone(), old_path, spot))
    };
    let keys = |LocatedResult { entry, paths }: &LocatedResult| {
        paths.iter().map(|path| key(entry, path)).collect::<Option<_>>().unwrap_or_default()
    };
    Ok(found.iter().map(keys).collect())
}

/// The hunks between two versions of a file. A line that differs only in white space does not count
/// as changed.
async fn read_hunks(
    workspace: &LocalWorkspace,
    old_blob: &str,
    new_blob: &str,
) -> Result<Vec<Hunk>> {
    let options = "--no-color --no-ext-diff --no-textconv --text --ignore-all-space --unified=0 --inter-hunk-context=0";
    let diff =
        workspace.clone.git("diff").await?.args(options.split(' ')).args([old_blob, new_blob]);
    Ok(diff.text().await?.lines().filter_map(hunk).collect())
}

async fn scan_base(
    workspace: &mut LocalWorkspace,
    spec: &ScanSpec<'_>,
    files: &[ChangedFile],
    locations_in_change: &Locations,
    base: Option<Worktree>,
) -> Result<OldFindings> {
    let base = match base {
        Some(base) => base,
        None => clean_copy::copy_of_base(workspace, files).await?,
    };
    super::suppressions::disable_markers(
        &base.top.path,
        files.iter().flat_map(|file| &file.before).map(|(path, _)| path),
    )?;
    let report = run_scanner(workspace, spec, &base, Some(&base)).await?;
    if let Some(failure) = &report.failure {
        workspace.note(&format!("the scan of the base may have missed some results: {failure}"));
    }
    let reported_paths = report.results.iter().filter_map(reported_path).collect();
    let mut locations = locate(&base, spec.command(), reported_paths).await?;
    // The two reports may suggest different folders, but a reported path must mean the same file in
    // both.
    for (reported_path, location) in &mut locations {
        let is_in_base = |path: &String| base.top.path.join(path).is_file();
        match locations_in_change.get(reported_path) {
            Some(same) if same.likeliest().iter().any(is_in_base) => location.clone_from(same),
            _ => {}
        }
    }
    // Ignored results are left out, so that code counts as new once it is moved out of an ignored
    // path.
    let exceptions = Exceptions::new(&spec.check.ignore)?;
    let severe = report.results.into_iter().filter(|it| it.severity >= spec.scan.severity());
    let found = severe.map(|entry| LocatedResult::new(entry, &locations));
    let mut old = OldFindings::default();
    found.filter(|found| !found.is_ignored(&exceptions)).for_each(|found| old.add(found));
    Ok(old)
}

/// Reads a line such as `@@ -3,2 +3 @@`.
fn hunk(line: &str) -> Option<Hunk> {
    let range = |text: &str| {
        let (start, count) = text.split_once(',').unwrap_or((text, "1"));
        start.parse::<u32>().ok().zip(count.parse::<u32>().ok())
    };
    let (old, new) = line.strip_prefix("@@ -")?.split_once(" @@")?.0.split_once(" +")?;
    let ((_, removed), (start, added)) = range(old).zip(range(new))?;
    // For a hunk that only removes, git names the line before it.
    Some(Hunk { removed, start: start + u32::from(added == 0), added })
}

/// Where the first of these lines was in the base, unless the change wrote one of them.
fn line_before(hunks: &[Hunk], lines: &RangeInclusive<u32>) -> Option<u32> {
    let mut line = i64::from(*lines.start());
    for Hunk { removed, start, added } in hunks.iter().take_while(|hunk| hunk.start <= *lines.end())
    {
        if start + added <= *lines.start() {
            line += i64::from(*removed) - i64::from(*added);
        } else if *added > 0 {
            return None;
        }
    }
    line.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_followed_back_through_additions_and_removals() {
        let diff = "@@ -0,0 +1,2 @@\n+@@ -9 +9 @@\n@@ -3,2 +4,0 @@ def f():\n@@ -7 +7 @@";
        let hunks: Vec<_> = diff.lines().filter_map(hunk).collect();
        let before: Vec<_> = (1..=8).map(|line| line_before(&hunks, &(line..=line))).collect();
        assert_eq!(before, [None, None, Some(1), Some(2), Some(5), Some(6), None, Some(8)]);
        assert_eq!([3..=6, 6..=8].map(|lines| line_before(&hunks, &lines)), [Some(1), None]);
    }
}
