//! Finding files by their names, and taking them out of a tool's way.

use std::path::Path;
use std::{fs, io};

use anyhow::Result;
use walkdir::{DirEntry, WalkDir};

use crate::PathPatterns;

/// Patterns from a list of names with spaces between them.
pub(crate) fn names(list: &str) -> Result<PathPatterns> {
    PathPatterns::new(&list.split_whitespace().map(Into::into).collect::<Vec<_>>())
}

/// Does something to the files and folders with these names, at any depth.
pub(crate) async fn for_each_named(
    top: &Path,
    list: &str,
    act: fn(&Path) -> io::Result<()>,
) -> Result<()> {
    let (top, names) = (top.to_owned(), names(list)?);
    let walk = move || {
        let is_named = |entry: &DirEntry| names.contains(&entry.file_name().to_string_lossy());
        let entries = WalkDir::new(top).min_depth(1).contents_first(true).into_iter();
        let named = entries.filter(|entry| entry.as_ref().map_or(true, is_named));
        named.collect::<Result<Vec<_>, _>>()?.iter().try_for_each(|entry| Ok(act(entry.path())?))
    };
    tokio::task::spawn_blocking(walk).await?
}

/// Renames a file, so that no scanner obeys it but what it holds is still scanned.
pub(crate) fn set_aside(path: &Path) -> io::Result<()> {
    let mut aside = path.to_owned();
    while aside.symlink_metadata().is_ok() {
        aside.as_mut_os_string().push("-set-aside");
    }
    fs::rename(path, aside)
}
