//! From the paths in a report to files of the repository.
//!
//! A tool gives paths from the folder in which it ran, and its report does not say which that was.
//! It is taken to be the folder that holds the most of those paths. Between equals, one that the
//! command enters comes first, then the top, then one that the command names. A command may enter a
//! folder for something else, so unless it does that once and for good, the top stays as likely.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use percent_encoding::percent_decode_str;
use regex::Regex;

use crate::worktree::Worktree;

const PATH_BYTES: usize = 4096;

/// The number of a tool's run, and a path or URI as that run wrote it.
pub(crate) type ReportedPath = (usize, String);
pub(crate) type Locations = HashMap<ReportedPath, Location>;

/// Finds the files of the repository that a command's report means by these paths.
pub(crate) async fn locate(
    worktree: &Worktree,
    command: &str,
    reported_paths: HashSet<ReportedPath>,
) -> Result<Locations> {
    if reported_paths.is_empty() {
        return Ok(Locations::new());
    }
    let list = worktree.top.clone.git("ls-tree").await?.args(["-r", "-z", "--name-only"]);
    let list = list.args([&worktree.top.commit]).bytes().await?;
    let (top, command) = (worktree.top.path.clone(), command.to_owned());
    let locate = move || {
        let files = list.split(|byte| *byte == 0).filter_map(|path| str::from_utf8(path).ok());
        Locator::new(&top, &command).locate(reported_paths, files)
    };
    Ok(tokio::task::spawn_blocking(locate).await?)
}

/// The files that a reported path may mean, the likeliest first. There is at least one.
#[derive(Clone)]
pub(crate) struct Location {
    pub possible: Vec<String>,
    /// How many of the first files are equally likely.
    best: usize,
    /// Whether the command shows where the tool ran.
    is_settled: bool,
}

impl Location {
    pub fn likeliest(&self) -> &[String] {
        &self.possible[..self.best]
    }

    /// Counts each possible file that the change alters as likely too, unless it is known where the
    /// tool ran. A script may have entered a folder that the command does not show.
    pub fn prefer_altered(&mut self, is_altered: impl Fn(&str) -> bool) {
        if !self.is_settled {
            let others = &mut self.possible[self.best..];
            others.sort_by_key(|file| !is_altered(file));
            self.best += others.partition_point(|file| is_altered(file));
        }
    }
}

/// Finds the files that a report means, in the checkout where its command ran. Folders count from the
/// top, which is the empty one.
struct Locator<'a> {
    top: &'a Path,
    entered: BTreeSet<String>,
    /// Whether the command enters one folder, before the scan, and never leaves it.
    stays_inside: bool,
    named: BTreeSet<String>,
}

/// A file that a path means if the tool ran in this folder. Some paths say nothing of the folder.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Reading {
    file: String,
    folder: Option<String>,
}

/// For a path, the folders that hold a committed file at that path.
type Holders<'a> = HashMap<String, Vec<&'a str>>;

impl<'a> Locator<'a> {
    pub fn new(top: &'a Path, command: &str) -> Self {
        static ENTERS: LazyLock<Regex> = LazyLock::new(|| {
            let folder = r#""([^"]+)"|'([^']+)'|([^\s;&|)"']+)"#;
            Regex::new(&format!(r"(?:\bcd|\bpushd|\s-C|--cwd|--prefix)[\s=]+(?:{folder})"))
                .expect("it is valid")
        });
        // The part of a word that is a folder here: `api` in `$PWD/api/...`.
        let folder = |word: &str| {
            let parts: Vec<_> = word.split('/').skip_while(|part| part.starts_with('$')).collect();
            let mut starts =
                (1..=parts.len()).rev().filter_map(|n| join("", &parts[..n].join("/")));
            starts.find(|start| top.join(start).is_dir()).filter(|start| !start.is_empty())
        };
        let entered = ENTERS.captures_iter(command).map(|found| found.extract::<1>().1[0]);
        let words = command.split(|c: char| c.is_whitespace() || "\"';&|()<>=:,".contains(c));
        let stays_inside = match Vec::from_iter(ENTERS.find_iter(command))[..] {
            [only] if only.as_str().starts_with("cd") => {
                let before = &command[..only.start()];
                let is_in_subshell = before.matches('(').count() > before.matches(')').count();
                !is_in_subshell && !before.contains("GATERAFT_REPORT")
            }
            _ => false,
        };
        Self {
            top,
            entered: entered.filter_map(folder).collect(),
            stays_inside,
            named: words.filter_map(folder).collect(),
        }
    }

    /// The files that each reported path may mean. `committed` are the commit's files. A path that
    /// means no file is left out.
    pub fn locate<'b>(
        &self,
        reported_paths: HashSet<ReportedPath>,
        committed: impl Iterator<Item = &'b str>,
    ) -> Locations {
        let paths = reported_paths.iter().flat_map(|(_, uri)| spellings(uri));
        let mut holders: Holders = paths.map(|path| (ending(&path), Vec::new())).collect();
        for file in committed {
            for (at, _) in file.match_indices('/') {
                holders.get_mut(&file[at + 1..]).into_iter().for_each(|it| it.push(&file[..at]));
            }
        }
        let mut runs = HashMap::<usize, Vec<String>>::new();
        for (run, uri) in reported_paths {
            runs.entry(run).or_default().push(uri);
        }
        let located = runs.into_iter().flat_map(|(run, uris)| {
            self.locate_run(uris, &holders)
                .into_iter()
                .map(move |(uri, location)| ((run, uri), location))
        });
        located.collect()
    }

    fn locate_run(&self, uris: Vec<String>, holders: &Holders) -> Vec<(String, Location)> {
        let read = |uri: &String| {
            let mut each = spellings(uri).into_iter().map(|path| self.readings(&path, holders));
            each.find(|readings| !readings.is_empty()).unwrap_or_default()
        };
        let readings: Vec<_> = uris.iter().map(read).collect();
        let mut votes = HashMap::<&str, usize>::new();
        for folder in readings.iter().flatten().filter_map(|reading| reading.folder.as_deref()) {
            *votes.entry(folder).or_default() += 1;
        }
        let rank = |folder: Option<&str>| {
            let Some(folder) = folder else { return (0, [false; 3]) };
            let hints =
                [self.entered.contains(folder), folder.is_empty(), self.named.contains(folder)];
            (votes[folder], hints)
        };
        let winner = votes.keys().copied().max_by_key(|folder| (rank(Some(folder)), *folder));
        let location = |(uri, readings): (String, &BTreeSet<Reading>)| {
            let mut ranked: Vec<_> =
                readings.iter().map(|it| (rank(it.folder.as_deref()), &it.file)).collect();
            ranked.sort_by_key(|(rank, _)| std::cmp::Reverse(*rank));
            let Some(&(first, _)) = ranked.first() else {
                // A file that a build has made, or one in a submodule.
                let file = spellings(&uri).iter().find_map(|path| self.file(winner?, path))?;
                return Some((uri, Location { possible: vec![file], best: 1, is_settled: true }));
            };
            ranked.retain(|((votes, _), _)| *votes == first.0);
            let is_likely = |rank @ (_, [is_entered, is_top, _]): (usize, [bool; 3])| {
                rank == first || !self.stays_inside && (is_entered || is_top)
            };
            let best = ranked.iter().filter(|(rank, _)| is_likely(*rank)).count();
            let possible = ranked.into_iter().map(|(_, file)| file.clone()).collect();
            Some((uri, Location { possible, best, is_settled: self.stays_inside }))
        };
        uris.into_iter().zip(&readings).filter_map(location).collect()
    }

    fn readings(&self, path: &str, holders: &Holders) -> BTreeSet<Reading> {
        let certain = |file| Reading { file, folder: None };
        let hinted = || [""].into_iter().chain(self.entered.union(&self.named).map(String::as_str));
        if let Ok(inside) = Path::new(path).strip_prefix(self.top) {
            return self.file("", &inside.to_string_lossy()).map(certain).into_iter().collect();
        }
        let reading = |folder: &str, path: &str| {
            Some(Reading { file: self.file(folder, path)?, folder: Some(folder.into()) })
        };
        // A tool in a container knows the repository, or its folder, under another root.
        let roots = path.match_indices('/').filter(|_| path.starts_with('/'));
        let mut endings = [path].into_iter().chain(roots.map(|(at, _)| &path[at..]));
        let at_hints = |path| hinted().filter_map(|folder| reading(folder, path)).collect();
        let mut readings: BTreeSet<_> = endings
            .find_map(|path| Some(at_hints(path)).filter(|it: &BTreeSet<_>| !it.is_empty()))
            .unwrap_or_default();
        let (ending, goes_up) = (ending(path), join("", path).is_none());
        if readings.is_empty() || !goes_up && !path.starts_with('/') {
            let folders = holders[&ending].iter().copied().chain(goes_up.then_some(""));
            let more = folders.filter_map(|folder| reading(folder, &ending));
            readings.extend(more.map(|it| if goes_up { certain(it.file) } else { it }));
        }
        readings
    }

    fn file(&self, folder: &str, path: &str) -> Option<String> {
        join(folder, path).filter(|file| self.top.join(file).is_file())
    }
}

/// The paths that a URI may stand for. The standard wants it percent-encoded, but semgrep and
/// gitleaks write it raw.
fn spellings(uri: &str) -> Vec<String> {
    let raw = uri.strip_prefix("file:").unwrap_or(uri);
    let decoded = percent_decode_str(raw).decode_utf8_lossy().into_owned();
    let forward = |path: &str| path.replace('\\', "/");
    let mut spellings = vec![raw.into(), forward(raw), decoded.clone(), forward(&decoded)];
    spellings.retain(|path| path.len() < PATH_BYTES);
    spellings.dedup();
    spellings
}

/// A path from the top with no `.` or `..`, unless it leads outside.
fn join(folder: &str, path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop()?,
            _ => parts.push(part),
        }
    }
    Some(parts.join("/"))
}

/// What a file's path must end in, from whichever folder this path counts.
fn ending(path: &str) -> String {
    let rest = || join("", path.rsplit_once("../")?.1);
    join("", path).or_else(rest).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The likeliest files for each reported path of one run, joined by spaces.
    fn locate(top: &Path, files: &[&str], command: &str, uris: &[&str]) -> Vec<String> {
        for file in files.iter().map(|file| top.join(file)) {
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, "").unwrap();
        }
        let reported_paths: Vec<ReportedPath> = uris.iter().map(|uri| (0, (*uri).into())).collect();
        let committed = files.iter().copied().filter(|file| !file.contains("generated"));
        let locations =
            Locator::new(top, command).locate(reported_paths.iter().cloned().collect(), committed);
        let words = |reported_path| {
            locations.get(reported_path).map(|it: &Location| it.likeliest().join(" "))
        };
        reported_paths
            .iter()
            .map(|reported_path| words(reported_path).unwrap_or_default())
            .collect()
    }

    #[test]
    fn every_spelling_of_a_file_is_found_and_nothing_outside() {
        let folder = tempfile::tempdir().unwrap();
        let (top, file) = (folder.path().join("my shop"), "app/café 100%20.py");
        std::fs::write(folder.path().join("outside"), "").unwrap();
        let encoded = "app/caf%C3%A9%20100%2520.py";
        for uri in [
            file.into(),
            encoded.into(),
            format!("./{file}"),
            format!("lib/../{file}"),
            format!("{}/{file}", top.display()),
            format!("file://{}/my%20shop/{encoded}", folder.path().display()),
            format!("file:///src/{encoded}"),
            encoded.replace('/', "\\"),
            file.replace('/', "\\"),
        ] {
            assert_eq!(locate(&top, &[file], "scan", &[&uri]), [file], "{uri}");
        }
        assert_eq!(locate(&top, &[file], "scan", &["../outside", "app", ""]), ["", "", ""]);
    }

    #[test]
    fn the_folder_of_a_run_follows_from_its_paths_and_its_command() {
        let folder = tempfile::tempdir().unwrap();
        let files = [
            "main.py",
            "api/main.py",
            "api/db.py",
            "api/util.py",
            "api/generated.py",
            "lib/util.py",
            "my app/main.py",
        ];
        let cases: [(_, &[_], &[_]); 14] = [
            ("scan", &["db.py"], &["api/db.py"]),
            ("scan", &["main.py"], &["main.py"]),
            ("scan api", &["main.py"], &["main.py"]),
            ("scan", &["main.py", "./db.py"], &["api/main.py", "api/db.py"]),
            ("scan", &["db.py", "generated.py"], &["api/db.py", "api/generated.py"]),
            ("scan", &["db.py", "../lib/util.py"], &["api/db.py", "lib/util.py"]),
            ("(cd ./api/; scan)", &["main.py", "../main.py"], &["api/main.py", "main.py"]),
            ("cd 'my app' && scan", &["main.py"], &["my app/main.py"]),
            ("(cd api && make) && scan", &["main.py"], &["api/main.py main.py"]),
            ("make -C api && scan", &["main.py"], &["api/main.py main.py"]),
            ("cd api && make && cd .. && scan", &["main.py"], &["api/main.py main.py"]),
            ("scan ./lib/...", &["util.py"], &["lib/util.py"]),
            ("box -v $PWD/lib:/src scan", &["/src/util.py"], &["lib/util.py"]),
            ("scan", &["util.py", "/usr/lib/python/db.py"], &["api/util.py lib/util.py", ""]),
        ];
        for (command, uris, expected) in cases {
            assert_eq!(
                locate(folder.path(), &files, command, uris),
                expected,
                "{command} {uris:?}"
            );
        }
    }
}
