//! Printing that several commands share.

pub mod task;
pub mod terminal;
