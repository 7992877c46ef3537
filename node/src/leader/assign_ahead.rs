//! Puts a step's assignment in the same entry as the command that leads to it, which saves a commit
//! between any two steps of a quiet cluster.
//!
//! It plans on a copy of the state with the entry applied. A wrong guess does no harm: `Assign` checks
//! the real state, and nothing is delivered before it is committed.

use gateraft_guards::guard;
use gateraft_statemachine::{ClientCommand, Command, Entry};

use super::Leader;
use crate::replica::Replica;

/// The most commands that an entry may hold for assignments to be added to it. Larger entries mean
/// load. The dispatcher's own commands then share a commit anyway, and applying an entry twice
/// would cost more than it saves.
const LARGEST_ENTRY: usize = 4;

/// The assignments to add to `entry`. Call it only when no other entry is in flight, so that
/// `entry` follows directly on the committed state.
pub(super) fn assignments(replica: &Replica, leader: &Leader, entry: &Entry) -> Vec<Command> {
    let is_worth_it = replica.config.assigns_ahead
        && entry.commands.len() <= LARGEST_ENTRY
        && entry.commands.iter().all(leads_to_a_step)
        && replica.group.has_quorum(leader.term);
    if !is_worth_it {
        return Vec::new();
    }
    let mut state = replica.view();
    state.apply(leader.term, entry.clone());
    let mut commands = leader.workers().plan(&state, leader.term);
    // If the plan has a rescue, leave it all to the dispatcher: a rescue must be decided on
    // committed state, and the rescued step has the first claim to a free slot.
    if commands.iter().any(|command| matches!(command, Command::Rescue { .. }))
        && guard!("rescue-on-committed-state")
    {
        commands.clear();
    }
    commands
}

fn leads_to_a_step(command: &Command) -> bool {
    matches!(
        command,
        Command::Client { request: ClientCommand::Submit { .. }, .. }
            | Command::RecordRevision { .. }
            | Command::RecordGateVerdict { .. }
    )
}
