//! What belongs to the whole cluster: its pause, its workers, and how long it keeps things.

pub(crate) mod abilities;
mod needs;
pub(crate) mod retention;
mod rules;
mod workers;
