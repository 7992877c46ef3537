//! Keeping a folder in which commands work the same as a saved one, and copying only what differs.
//!
//! A copy counts as untouched while it has the inode and the change time that it had when it was made.
//! No command can set a change time. The stamps are in memory alone.

use std::collections::{HashMap, HashSet};
use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, utimensat};
use walkdir::WalkDir;

use super::move_into;

/// Says which paths take part. It is asked about a folder before its entries.
pub(super) type Filter<'a> = &'a dyn Fn(&Path) -> bool;

/// What shows that a file or a folder is as it was when it was copied.
#[derive(Clone, Copy, PartialEq)]
enum Stamp {
    Folder,
    File { inode: u64, changed: (i64, i64) },
}

/// What is known to be the same in the live folder and the saved one, by its path within both.
#[derive(Default)]
pub(super) struct Stamps(HashMap<PathBuf, Stamp>);

/// A live folder and its saved copy. What is thrown away goes into `bin`.
pub(super) struct Mirror<'a> {
    pub live: &'a Path,
    pub saved: &'a Path,
    pub bin: &'a Path,
    pub stamps: &'a mut Stamps,
}

impl Stamp {
    /// The stamp of a file or a folder. `None` on a file system whose times are in whole seconds,
    /// where a change may not show.
    fn of(found: &Metadata) -> Option<Self> {
        if found.is_dir() {
            return Some(Self::Folder);
        }
        let changed = (found.ctime(), found.ctime_nsec());
        (changed.1 != 0).then_some(Self::File { inode: found.ino(), changed })
    }
}

impl Mirror<'_> {
    /// Throws away all that is below these roots of the live folder and is no untouched copy.
    pub fn discard_changes(&mut self, roots: &[&str], wanted: Filter) -> io::Result<()> {
        let mut before = std::mem::take(&mut self.stamps.0);
        let mut pending = Vec::from_iter(roots.iter().map(PathBuf::from));
        while let Some(path) = pending.pop() {
            let file = self.live.join(&path);
            let Ok(found) = file.symlink_metadata() else { continue };
            let stamp =
                before.remove(&path).filter(|it| Some(*it) == Stamp::of(&found) && wanted(&path));
            let Some(stamp) = stamp else {
                move_into(self.bin, &file)?;
                continue;
            };
            if stamp == Stamp::Folder {
                open_up(&file, &found)?;
                for entry in fs::read_dir(&file)? {
                    pending.push(path.join(entry?.file_name()));
                }
            }
            self.stamps.0.insert(path, stamp);
        }
        Ok(())
    }

    /// Copies to the live folder what it lacks of the saved one. Call [`Self::discard_changes`] first.
    pub fn fill(&mut self, roots: &[&str], wanted: Filter) -> io::Result<()> {
        for root in roots.iter().map(|root| self.saved.join(root)).filter(|root| root.exists()) {
            for entry in walk(self.saved, &root, wanted) {
                let (path, entry) = entry?;
                if !self.stamps.0.contains_key(&path) {
                    let copy = self.live.join(&path);
                    copy_entry(entry.path(), &entry.metadata()?, &copy)?;
                    self.stamps.0.extend(Stamp::of(&copy.symlink_metadata()?).map(|it| (path, it)));
                }
            }
        }
        Ok(())
    }

    /// Makes the saved folder hold just these paths of the live one, and returns their size. It fails
    /// as soon as that passes the limit.
    pub fn save(&mut self, paths: &[PathBuf], wanted: Filter, limit_bytes: u64) -> io::Result<u64> {
        let (before, mut bytes) = (std::mem::take(&mut self.stamps.0), 0);
        let mut kept = HashSet::new();
        for top in paths {
            let above = Vec::from_iter(top.ancestors().skip(1));
            for folder in above.into_iter().rev().filter(|it| kept.insert(it.to_path_buf())) {
                let (from, to) = (self.live.join(folder), self.saved.join(folder));
                self.replace(&from, &from.symlink_metadata()?, &to)?;
                self.stamps.0.insert(folder.into(), Stamp::Folder);
            }
            for entry in walk(self.live, &self.live.join(top), wanted) {
                let (path, entry) = entry?;
                let found = entry.metadata()?;
                let stamp = Stamp::of(&found);
                bytes += found.len().next_multiple_of(4096);
                if bytes > limit_bytes {
                    return Err(io::Error::other("it is larger than --cache-size allows"));
                }
                if stamp.is_none() || before.get(&path) != stamp.as_ref() {
                    self.replace(entry.path(), &found, &self.saved.join(&path))?;
                }
                self.stamps.0.extend(stamp.map(|stamp| (path.clone(), stamp)));
                kept.insert(path);
            }
        }
        let mut old = WalkDir::new(self.saved).min_depth(1).into_iter();
        while let Some(entry) = old.next().transpose()? {
            if !kept.contains(entry.path().strip_prefix(self.saved).map_err(io::Error::other)?) {
                if entry.file_type().is_dir() {
                    old.skip_current_dir();
                }
                move_into(self.bin, entry.path())?;
            }
        }
        Ok(bytes)
    }

    fn replace(&self, from: &Path, found: &Metadata, to: &Path) -> io::Result<()> {
        if found.is_dir() && to.symlink_metadata().is_ok_and(|it| it.is_dir()) {
            return Ok(());
        }
        move_into(self.bin, to)?;
        copy_entry(from, found, to)
    }
}

/// The files, links and folders from `start` down, each with its path from `top`. No link is followed.
fn walk<'a>(
    top: &'a Path,
    start: &Path,
    wanted: Filter<'a>,
) -> impl Iterator<Item = io::Result<(PathBuf, walkdir::DirEntry)>> + use<'a> {
    let inside =
        move |entry: &walkdir::DirEntry| entry.path().strip_prefix(top).unwrap_or(top).to_owned();
    let entries =
        WalkDir::new(start).follow_root_links(false).into_iter().filter_entry(move |entry| {
            let kind = entry.file_type();
            (kind.is_file() || kind.is_dir() || kind.is_symlink()) && wanted(&inside(entry))
        });
    entries.map(move |entry| Ok(entry.map(|entry| (inside(&entry), entry))?))
}

/// Copies a file or a link with its time, or makes a folder.
fn copy_entry(from: &Path, found: &Metadata, to: &Path) -> io::Result<()> {
    if found.is_dir() {
        return fs::create_dir(to);
    } else if found.is_symlink() {
        symlink(fs::read_link(from)?, to)?;
    } else {
        fs::copy(from, to)?;
    }
    set_modified(to, (found.mtime(), found.mtime_nsec()))
}

/// Sets the time of a file, a folder or a link itself.
pub(super) fn set_modified(path: &Path, (tv_sec, tv_nsec): (i64, i64)) -> io::Result<()> {
    let time = Timespec { tv_sec, tv_nsec };
    let times = Timestamps { last_access: time, last_modification: time };
    Ok(utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW)?)
}

/// Lets the worker read, write and move a folder that a command has closed, as Go does with its own.
pub(super) fn open_up(folder: &Path, found: &Metadata) -> io::Result<()> {
    match found.mode() & 0o700 {
        0o700 => Ok(()),
        _ => fs::set_permissions(folder, Permissions::from_mode(found.mode() | 0o700)),
    }
}
