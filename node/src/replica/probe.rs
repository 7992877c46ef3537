//! Lets the simulation watch a replica, and hold its leader at exact points.
//! The `gateraft` binary is built without this.

use async_trait::async_trait;
use gateraft_statemachine::{AttemptId, Command, Entry, Outcome, State};

/// A point in the leader's code at which the simulation can hold it.
#[derive(Clone, Debug)]
pub enum Point {
    /// A worker's or a client's command has arrived, and is not yet proposed.
    Received(Command),
    /// A worker's or a client's command is committed and applied, and its caller is not yet answered.
    Committed(Command),
    /// The leader is about to propose these commands of its own, such as assignments and rescues.
    Decided { term: u64, commands: Vec<Command> },
    /// Every member has said that it knows this format, and the barrier is about to be proposed.
    RaisingFormat { term: u64, to: u16 },
    /// A committed assignment is about to be sent to its worker.
    Delivering(AttemptId),
    /// A heartbeat has acknowledged this assignment.
    Acknowledged(AttemptId),
    /// It is about to confirm that this attempt owns its step.
    Confirming(AttemptId),
    /// It is about to acknowledge a heartbeat.
    Leasing { term: u64 },
}

/// The simulation's observer of one replica.
#[async_trait]
pub trait Probe: Send + Sync {
    /// Called when the leader reaches `point`. The code there waits until this returns.
    async fn reach(&self, point: Point);
    fn applied(&self, term: u64, index: u64, entry: &Entry, outcomes: &[Outcome], state: &State);
    fn restored(&self, state: &State);
}
