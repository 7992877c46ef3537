//! Running git, and all that happens in a project's bare clone.

pub(crate) mod checkout_update;
pub(crate) mod clone;
pub(crate) mod command;
pub(crate) mod commits;
pub(crate) mod credit;
pub(crate) mod diff;
pub(crate) mod edited;
pub(crate) mod failure;
pub(crate) mod global_config;
pub(crate) mod landed;
pub(crate) mod lfs;
pub(crate) mod merges;
pub(crate) mod settings;
pub(crate) mod signing;
pub(crate) mod stall;
mod traced;
