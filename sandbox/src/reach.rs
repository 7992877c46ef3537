//! What one command may read and write, whichever sandbox enforces it.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};

/// How many links may lie on the way to a file, as in Linux.
const LINK_LIMIT: usize = 40;

/// What one command may read and write. Each path counts with all that is below it, and the longest
/// that fits a file decides. The paths are real ones: links are followed when a path is added, and
/// one that does not exist is left out.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reach {
    pub(crate) read: BTreeSet<PathBuf>,
    pub(crate) write: BTreeSet<PathBuf>,
    /// What stays closed, although a folder above it may be read.
    pub(crate) hidden: BTreeSet<PathBuf>,
    /// The links that were followed, which bubblewrap must make again.
    pub(crate) links: BTreeSet<PathBuf>,
    /// The command's home, and the account's.
    pub(crate) homes: Option<[PathBuf; 2]>,
    pub network: bool,
}

impl Reach {
    pub fn allow_read(&mut self, path: &Path) {
        let real = self.follow(path);
        self.read.extend(real);
    }

    pub fn allow_write(&mut self, path: &Path) {
        let real = self.follow(path);
        self.write.extend(real);
    }

    /// Closes a path, and takes back what has been allowed inside it so far.
    pub fn hide(&mut self, path: &Path) {
        let Ok(real) = path.canonicalize() else { return };
        for allowed in [&mut self.read, &mut self.write] {
            allowed.retain(|allowed| !allowed.starts_with(&real));
        }
        self.hidden.insert(real);
    }

    /// Whether a command may read this real path.
    pub fn can_read(&self, path: &Path) -> bool {
        let is_allowed = |above: &Path| self.read.contains(above);
        let decides = |above: &&Path| is_allowed(above) || self.hidden.contains(*above);
        self.can_write(path) || path.ancestors().find(decides).is_some_and(is_allowed)
    }

    /// Whether a command may write this real path.
    pub fn can_write(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.write.contains(above))
    }

    /// The paths to read, without those that another already covers.
    pub(crate) fn outermost_reads(&self) -> impl Iterator<Item = &Path> {
        let is_covered = |path: &Path| {
            !self.hidden.contains(path) && path.parent().is_some_and(|it| self.can_read(it))
        };
        self.read.iter().map(PathBuf::as_path).filter(move |path| !is_covered(path))
    }

    /// The real path, if there is one. It notes the links on the way.
    pub(crate) fn follow(&mut self, path: &Path) -> Option<PathBuf> {
        let mut path = std::path::absolute(path).ok().filter(|path| path.exists())?;
        for _ in 0..LINK_LIMIT {
            let (mut real, mut parts) = (PathBuf::new(), path.components());
            let target = loop {
                match parts.next() {
                    None => return Some(real),
                    Some(Component::ParentDir) => _ = real.pop(),
                    Some(part) => real.push(part),
                }
                if let Ok(target) = fs::read_link(&real) {
                    break target;
                }
            };
            path = real.parent()?.join(target).components().chain(parts).collect();
            self.links.insert(real);
        }
        None
    }

    /// The reach as a program's arguments, which end with `--`. They leave out the links.
    pub fn to_words(&self) -> Vec<OsString> {
        let word = |kind: &str, path: &Path| {
            OsString::from_vec([kind.as_bytes(), path.as_os_str().as_bytes()].concat())
        };
        let mut words: Vec<_> = self.outermost_reads().map(|path| word("read=", path)).collect();
        words.extend(self.write.iter().map(|path| word("write=", path)));
        words.extend(self.hidden.iter().map(|path| word("hide=", path)));
        words.extend(self.network.then(|| "network=".into()));
        words.push("--".into());
        words
    }

    /// Reads what [`Self::to_words`] wrote, and leaves the words that follow.
    pub fn from_words(words: &mut impl Iterator<Item = OsString>) -> Option<Self> {
        let mut reach = Self::default();
        loop {
            let word = words.next()?.into_vec();
            let mut parts = word.splitn(2, |byte| *byte == b'=');
            let (kind, path) = (parts.next()?, parts.next().unwrap_or_default());
            let path = PathBuf::from(OsString::from_vec(path.into()));
            match kind {
                b"read" => _ = reach.read.insert(path),
                b"write" => _ = reach.write.insert(path),
                b"hide" => _ = reach.hidden.insert(path),
                b"network" => reach.network = true,
                b"--" => return Some(reach),
                _ => return None,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_path_decides_and_survives_being_passed_as_words() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().canonicalize().unwrap().join(name);
        for name in ["all/work/mine", "all/work/early", "all/a=b"] {
            fs::create_dir_all(at(name)).unwrap();
        }
        std::os::unix::fs::symlink("all/work/..", at("link")).unwrap();
        let mut reach = Reach::default();
        ["link", "all/work/early", "missing"].iter().for_each(|name| reach.allow_read(&at(name)));
        reach.hide(&at("all/work"));
        reach.allow_read(&at("all/work/mine"));
        reach.allow_write(&at("all/a=b"));

        let passed = Reach::from_words(&mut reach.to_words().into_iter()).unwrap();

        let readable = ["all/file", "all/work/mine/file", "all/work/early", "all/work", "missing"]
            .map(|name| passed.can_read(&at(name)));
        assert_eq!(readable, [true, true, false, false, false]);
        assert_eq!(passed.write, [at("all/a=b")].into());
        assert_eq!(reach.links, [at("link")].into());
    }
}
