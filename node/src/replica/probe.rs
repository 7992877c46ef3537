//! Lets the simulation watch a replica, and hold its leader at exact points.
//! The `gateraft` binary is built without this.

use async_trait::async_trait;
use gateraft_statemachine::{Command, Entry, Outcome, State, Token};

#[derive(Clone, Debug)]
pub enum Point {
    /// A worker's or a client's command has arrived, and is not yet proposed.
    Received(Command),
    /// That command is committed and applied, and its caller is not yet answered.
    Committed(Command),
    /// The dispatcher and the rescuer are about to propose these.
    Decided { term: u64, commands: Vec<Command> },
    /// A committed assignment is about to be sent to its worker.
    Delivering(Token),
    /// A heartbeat has acknowledged this assignment.
    Acknowledged(Token),
}

#[async_trait]
pub trait Probe: Send + Sync {
    /// The code that has reached the point waits until this returns.
    async fn reach(&self, point: Point);
    fn applied(&self, term: u64, index: u64, entry: &Entry, outcomes: &[Outcome], state: &State);
    fn restored(&self, state: &State);
}
