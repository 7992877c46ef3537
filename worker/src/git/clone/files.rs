//! The files of a bare clone that gateraft writes itself, and the stale files that a killed git
//! leaves.
//!
//! The same writes make a clone and repair it, so the next start can cope with a kill at any
//! moment.

use std::fs;
use std::io;
use std::path::Path;

use walkdir::{DirEntry, WalkDir};

const HEAD: &str = "ref: refs/heads/unused\n";
const FOLDERS: [&str; 2] = ["objects", "refs"];
/// A file that must not exist, since it would make git read another folder's config.
const REDIRECTION: &str = "commondir";

/// How a repository names its objects. git fetches only between repositories that agree on it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ObjectFormat {
    Sha1,
    Sha256,
}

impl ObjectFormat {
    const SHA256_CONFIG: &str = "[extensions]\n\tobjectformat = sha256\n";

    pub fn of_id(id: &str) -> Self {
        if id.len() == 64 { Self::Sha256 } else { Self::Sha1 }
    }

    /// The clone's format. One that does not exist yet starts with SHA-1.
    pub fn of_clone(clone: &Path) -> Self {
        let config = fs::read_to_string(clone.join("config")).unwrap_or_default();
        if config.contains(Self::SHA256_CONFIG) { Self::Sha256 } else { Self::Sha1 }
    }
}

/// Whether these files are exactly as gateraft wrote them. A command can reach the clone, and a
/// config can name programs.
pub(crate) fn is_intact(clone: &Path) -> bool {
    let holds =
        |name, text: &str| fs::read(clone.join(name)).is_ok_and(|read| read == text.as_bytes());
    holds("HEAD", HEAD)
        && holds("config", &config(clone, ObjectFormat::of_clone(clone)))
        && FOLDERS.iter().all(|name| clone.join(name).is_dir())
        && !clone.join(REDIRECTION).exists()
}

/// Writes these files. Other steps' gits may be reading the clone, so each file is replaced whole.
pub(crate) fn write(clone: &Path, format: ObjectFormat) -> io::Result<()> {
    let replace = |name, text: &str| {
        let draft = clone.join("draft");
        fs::write(&draft, text).and_then(|()| fs::rename(&draft, clone.join(name)))
    };
    FOLDERS.iter().try_for_each(|name| fs::create_dir_all(clone.join(name)))?;
    if clone.join(REDIRECTION).exists() {
        fs::remove_file(clone.join(REDIRECTION))?;
    }
    replace("HEAD", HEAD)?;
    replace("config", &config(clone, format))
}

fn config(clone: &Path, format: ObjectFormat) -> String {
    // git-lfs would add its section if it were missing.
    start_of_config(clone, format, "bare = true") + "[lfs]\n\trepositoryformatversion = 0\n"
}

/// What `git init` would write for a repository whose `HEAD` exists. `kind` is one more setting.
pub(crate) fn start_of_config(git_dir: &Path, format: ObjectFormat, kind: &str) -> String {
    let ignores_case = git_dir.join("head").exists();
    let (version, extensions) = match format {
        ObjectFormat::Sha1 => (0, ""),
        ObjectFormat::Sha256 => (1, ObjectFormat::SHA256_CONFIG),
    };
    format!(
        "[core]\n\trepositoryformatversion = {version}\n\t{kind}\n\tprecomposeunicode = true\n\
         \tignorecase = {ignores_case}\n{extensions}"
    )
}

/// Removes locks and empty objects, and says whether there were any. No git may be writing refs.
pub(crate) fn remove_stale_files(clone: &Path) -> bool {
    let is_stale = |entry: &DirEntry| {
        let name = entry.file_name().as_encoded_bytes();
        let is_object = matches!(name.len(), 38 | 62) && name.iter().all(u8::is_ascii_hexdigit);
        name.ends_with(b".lock") || is_object && entry.metadata().is_ok_and(|file| file.len() == 0)
    };
    let stale = WalkDir::new(clone).into_iter().flatten().filter(is_stale);
    stale.filter(|entry| fs::remove_file(entry.path()).is_ok()).count() > 0
}
