//! The settings that the worker gives to every git that it runs.

/// The setting that has git sync objects and refs. Without it, a power loss could take a commit
/// that the cluster's log names.
pub(crate) const DURABLE: &str = "core.fsync=objects,reference";

/// What `git lfs install` sets. It acts only on files whose attributes ask for it.
pub(crate) const LFS_FILTER: [&str; 4] = [
    "filter.lfs.clean=git-lfs clean -- %f",
    "filter.lfs.smudge=git-lfs smudge -- %f",
    "filter.lfs.process=git-lfs filter-process",
    "filter.lfs.required=true",
];

/// What decides the bytes and modes of checked-out files, and which of them git sees. A worktree's
/// own config has these too, so that a command's git agrees with the worker's.
pub(crate) const FILE_SETTINGS: [&str; 8] = [
    "core.autocrlf=false",
    "core.eol=lf",
    "core.safecrlf=false",
    "core.fileMode=true",
    "core.symlinks=true",
    "core.ignoreStat=false",
    "core.attributesFile=/dev/null",
    "core.excludesFile=/dev/null",
];

/// The other settings. They keep git from running hooks, and from doing work that was not asked
/// for.
pub(super) const SETTINGS: [&str; 9] = [
    "core.splitIndex=false",
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "lfs.fetchinclude=",
    "lfs.fetchexclude=",
    // The secret check looks for large files in the clone.
    "lfs.storage=lfs",
    "core.quotePath=false",
    // A collection in the background could drop objects that a step has not yet given a ref.
    "gc.auto=0",
    "maintenance.auto=false",
];
