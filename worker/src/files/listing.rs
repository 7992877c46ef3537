//! Listing a folder that may be missing, and reading the names of its entries.

use std::fs;
use std::path::{Path, PathBuf};

use crate::AttemptId;

/// The paths of a folder's entries. It leaves out whatever cannot be read.
pub(crate) fn paths_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The attempt that a file or folder is named after.
pub(crate) fn attempt_id_of(path: &Path) -> Option<AttemptId> {
    let (cluster, sequence) =
        path.file_name()?.to_str()?.split_once('-').filter(|(hex, _)| hex.len() == 16)?;
    Some(AttemptId {
        cluster: u64::from_str_radix(cluster, 16).ok()?,
        sequence: sequence.parse().ok()?,
    })
}
