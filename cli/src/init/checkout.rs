//! The files of the user's checkout, which `init` only reads.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::git;

/// A checkout, with the list of its tracked files.
pub struct Checkout {
    top: PathBuf,
    /// The paths in git's index. A worktree has no others.
    tracked: BTreeSet<String>,
}

impl Checkout {
    pub fn read(top: &Path) -> Result<Self> {
        let listed = git::run(top, &["ls-files", "-z"]).context("cannot list the files")?;
        Ok(Self {
            top: top.into(),
            tracked: listed.split_terminator('\0').map(Into::into).collect(),
        })
    }

    pub fn top(&self) -> Folder<'_> {
        Folder { checkout: self, prefix: "" }
    }
}

/// A folder of the checkout. The paths that its methods take and return are relative to it.
#[derive(Clone, Copy)]
pub struct Folder<'a> {
    checkout: &'a Checkout,
    /// Its path from the top with a closing slash, or nothing for the top.
    pub prefix: &'a str,
}

impl<'a> Folder<'a> {
    pub fn is_top(self) -> bool {
        self.prefix.is_empty()
    }

    /// The prefix of `other` as seen from here, if it is a folder below this one.
    pub fn relative_prefix(self, other: Self) -> Option<&'a str> {
        other.prefix.strip_prefix(self.prefix).filter(|relative| !relative.is_empty())
    }

    pub fn path(self, file: &str) -> PathBuf {
        self.checkout.top.join(self.prefix).join(file)
    }

    /// Whether the file is there, tracked or not.
    pub fn has(self, file: &str) -> bool {
        self.path(file).is_file()
    }

    pub fn tracks(self, file: &str) -> bool {
        self.checkout.tracked.contains(&format!("{}{file}", self.prefix))
    }

    /// The tracked files, at any depth.
    pub fn files(self) -> impl Iterator<Item = &'a str> {
        let from_here = self.checkout.tracked.range(self.prefix.to_owned()..);
        from_here.map_while(move |file| file.strip_prefix(self.prefix))
    }

    /// The submodules, at any depth. They are the only folders that git tracks by name.
    pub fn submodules(self) -> impl Iterator<Item = &'a str> {
        self.files()
            .filter(move |file| self.path(file).symlink_metadata().is_ok_and(|it| it.is_dir()))
    }

    /// This folder if it has one of the files, and then each below it that tracks one.
    pub fn folders_with(self, names: &[&str]) -> Vec<Self> {
        let here = names.iter().any(|name| self.has(name)).then_some(self.prefix);
        let named = self.checkout.tracked.iter().filter(|file| names.contains(&file_name(file)));
        let prefixes = named.map(|file| &file[..file.len() - file_name(file).len()]);
        let prefixes: BTreeSet<_> =
            prefixes.filter(|prefix| prefix.starts_with(self.prefix)).chain(here).collect();
        prefixes.into_iter().map(|prefix| Self { prefix, ..self }).collect()
    }

    /// The text of a file, or nothing if there is no such file.
    pub fn text(self, file: &str) -> String {
        let bytes = fs::read(self.path(file)).unwrap_or_default();
        encoding_rs::UTF_8.decode(&bytes).0.into()
    }

    /// Parses a file as JSON or TOML, as its name says. The result is null if there is no such
    /// file. It is also null if a file in a subfolder does not parse, since that is a template or a
    /// sample.
    pub fn manifest(self, file: &str) -> Result<serde_json::Value> {
        let text = self.text(file);
        let parsed = match file.ends_with(".json") {
            _ if text.trim().is_empty() => return Ok(serde_json::Value::Null),
            true => serde_json::from_str(&text).map_err(anyhow::Error::from),
            false => toml::from_str(&text).map_err(anyhow::Error::from),
        };
        let parsed = if self.is_top() { parsed } else { Ok(parsed.unwrap_or_default()) };
        parsed.with_context(|| format!("cannot read {}", self.path(file).display()))
    }

    /// The parts of the tracked files in `pathspecs` that match the regular expression.
    pub fn grep(self, pattern: &str, pathspecs: &[&str]) -> String {
        let plain = ["--no-color", "--no-line-number", "--no-column", "-h", "-I", "-o"];
        let args = [&["grep"][..], &plain, &["-E", pattern, "--"], pathspecs].concat();
        git::run(&self.path(""), &args).unwrap_or_default()
    }

    /// Whether a workspace's patterns name `member`. A pattern that starts with `!` excludes
    /// folders.
    pub fn lists(self, patterns: &[String], member: Self) -> bool {
        let Some(relative) = self.relative_prefix(member) else { return false };
        let matches = |pattern: &str| {
            let pattern = pattern.trim_start_matches("./").trim_end_matches('/');
            let glob = globset::GlobBuilder::new(pattern).literal_separator(true).build();
            glob.is_ok_and(|glob| glob.compile_matcher().is_match(relative.trim_end_matches('/')))
        };
        patterns.iter().any(|pattern| matches(pattern))
            && !patterns.iter().filter_map(|pattern| pattern.strip_prefix('!')).any(matches)
    }
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The strings in a manifest's list.
pub fn strings(list: &serde_json::Value) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(|item| item.as_str()).map(Into::into).collect()
}

/// Whether the path is in a folder of tests, samples or other people's code. A manifest there is
/// no project that QA must pass.
pub fn is_auxiliary(path: &str) -> bool {
    const NAMES: &str = "test tests testing __tests__ e2e fixtures __fixtures__ testdata test-data \
        test_data example examples sample samples demo demos template templates doc docs bench \
        benches benchmark benchmarks fuzz vendor third_party third-party node_modules";
    path.split('/').rev().skip(1).any(|folder| {
        NAMES.split(' ').any(|name| name == folder)
            || folder.starts_with(['.', '_'])
            || folder.contains("{{")
    })
}
