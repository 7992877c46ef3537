//! What a worker does with git, with commands and with agents.

mod clones;
mod commits;
mod crash;
mod git_filters;
mod isolation;
mod presets;
mod process_cleanup;
mod submodules_and_odd_names;
mod worktrees;
