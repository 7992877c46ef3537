//! Removing a folder in which commands have been at work.

use std::path::Path;

/// Removes the folder. A failure costs only disk space, so it is logged and fails no step.
pub(crate) fn remove_folder(folder: &Path) {
    if let Err(error) = gateraft_sandbox::remove_all(folder) {
        tracing::warn!("cannot remove {}: {error}", folder.display());
    }
}
