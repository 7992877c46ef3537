//! When a replica stands for election, beyond openraft's own timer: sooner if the leader's process
//! has ended, and later if elections keep failing.

pub(crate) mod backoff;
mod lost_leader;
