//! The exit statuses, beside success, of a command that follows tasks.

/// A task has stopped short of what was waited for.
pub const STOPPED: u8 = 3;
/// The time was up while a task was still moving.
pub const TIMED_OUT: u8 = 4;
