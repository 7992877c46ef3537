//! Which findings a change brings in: those on its own lines, and those that the base does not have.
//! The second kind matters because removing a line can make another one unsafe.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::Result;

use super::{Found, Order, address};
use crate::Bench;
use crate::findings::Exceptions;
use crate::local::bench::LocalBench;
use crate::local::inspection::ChangedFile;
use crate::local::worktree::Worktree;
use crate::reports::place::Places;
use crate::reports::sarif::Entry;

/// A finding's rule, and its file and spot in the base.
type Key = (Option<String>, String, Spot);

#[derive(PartialEq, Eq, Hash)]
enum Spot {
    /// `None` for a finding without a line, in a file that the change leaves alone.
    Line(Option<u32>),
    /// For a finding without a line in a changed file, such as a lock file.
    Message(String),
}

/// The findings of the base. Each has several keys, and excuses one finding of the change.
#[derive(Default)]
struct OldFindings {
    by_key: HashMap<Key, Vec<usize>>,
    is_used: Vec<bool>,
}

impl OldFindings {
    fn add(&mut self, Found { entry, paths }: Found) {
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

impl LocalBench {
    pub(super) async fn keep_new(
        &mut self,
        order: &Order<'_>,
        found: Vec<Found>,
        files: &[ChangedFile],
        places: &Places,
        base: Option<Worktree>,
    ) -> Result<Vec<Found>> {
        let keys = self.keys_in_base(&found, files).await?;
        if keys.iter().all(Vec::is_empty) {
            return Ok(found);
        }
        self.note(
            "some results are on lines that the change leaves alone, so the base is scanned too",
        );
        let mut old = match self.scan_base(order, files, places, base).await {
            Ok(old) => old,
            Err(error) if self.stop.is_cancelled() => return Err(error),
            Err(error) => {
                self.note(&format!(
                    "the base cannot be scanned, so every result counts: {error:#}"
                ));
                return Ok(found);
            }
        };
        let new =
            found.into_iter().zip(keys).filter(|(_, keys)| !keys.iter().any(|key| old.take(key)));
        Ok(new.map(|(found, _)| found).collect())
    }

    /// A key for each file that a finding may be in, or none if it may be on the change's own lines.
    async fn keys_in_base(&self, found: &[Found], files: &[ChangedFile]) -> Result<Vec<Vec<Key>>> {
        let changed: HashMap<&Path, _> = files.iter().map(|file| (&*file.path, file)).collect();
        let mut hunks = HashMap::new();
        for path in found.iter().filter(|it| it.entry.lines.is_some()).flat_map(|it| &it.paths) {
            if let Some(ChangedFile { id, before: Some((_, old_id)), .. }) =
                changed.get(Path::new(path))
                && !hunks.contains_key(path)
            {
                hunks.insert(path, self.hunks(old_id, id).await?);
            }
        }
        let key = |Entry { rule, message, lines, .. }: &Entry, path: &String| {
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
        let keys = |Found { entry, paths }: &Found| {
            paths.iter().map(|path| key(entry, path)).collect::<Option<_>>().unwrap_or_default()
        };
        Ok(found.iter().map(keys).collect())
    }

    /// New line endings or indentation alone do not make a line the change's own.
    async fn hunks(&self, old_blob: &str, new_blob: &str) -> Result<Vec<Hunk>> {
        let options = "--no-color --no-ext-diff --no-textconv --text --ignore-all-space --unified=0 --inter-hunk-context=0";
        let diff =
            self.clone.git("diff").await?.args(options.split(' ')).args([old_blob, new_blob]);
        Ok(diff.text().await?.lines().filter_map(hunk).collect())
    }

    async fn scan_base(
        &mut self,
        order: &Order<'_>,
        files: &[ChangedFile],
        places_in_change: &Places,
        base: Option<Worktree>,
    ) -> Result<OldFindings> {
        let base = match base {
            Some(base) => base,
            None => self.copy_of_base(files).await?,
        };
        super::silencers::defuse(
            &base.path,
            files.iter().flat_map(|file| &file.before).map(|(path, _)| path),
        )?;
        let report = self.run_scanner(order, &base, Some(&base)).await?;
        if let Some(failure) = &report.failure {
            self.note(&format!("the scan of the base may have missed some results: {failure}"));
        }
        let addresses = report.results.iter().filter_map(address).collect();
        let mut places = self.place(&base, order.command(), addresses).await?;
        // The two reports may point to different folders, and an address must mean one file in both.
        for (address, place) in &mut places {
            let is_in_base = |path: &String| base.path.join(path).is_file();
            match places_in_change.get(address) {
                Some(same) if same.likeliest().iter().any(is_in_base) => place.clone_from(same),
                _ => {}
            }
        }
        // What only its path excused must count once it is moved.
        let exceptions = Exceptions::new(&order.check.ignore)?;
        let severe = report.results.into_iter().filter(|it| it.severity >= order.scan.severity());
        let found = severe.map(|entry| Found::new(entry, &places));
        let mut old = OldFindings::default();
        found.filter(|found| !found.is_excused(&exceptions)).for_each(|found| old.add(found));
        Ok(old)
    }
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
