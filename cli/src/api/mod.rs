//! Calls to a cluster that several commands share.

pub mod backlog;
pub mod connect;
pub mod errors;
pub mod events;
pub mod pages;
pub mod projects;
pub mod tasks;
pub mod tokens;
pub mod workers;
