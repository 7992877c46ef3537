//! The replica and the worker, as processes.

mod replica;
mod worker;

pub use self::replica::{listen, run_replica, serve};
pub use self::worker::{run_worker, work};
