//! Printing that several commands share.

pub mod import;
pub mod project;
pub mod report;
pub mod task;
pub mod task_json;
pub mod terminal;
