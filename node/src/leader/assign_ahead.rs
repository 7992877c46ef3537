//! Puts a step's assignment in the same entry as the command that leads to it, which saves a commit
//! between any two steps of a quiet cluster.
//!
//! It plans on a copy of the state with the entry applied. A wrong guess does no harm: `Assign` checks
//! the real state, and nothing is delivered before it is committed.

use gateraft_statemachine::{Command, Entry, Request};

use super::Leader;
use crate::node::Node;

/// Under load the dispatcher's own commands share a commit anyway, and applying twice would cost more.
const LARGEST_ENTRY: usize = 4;

/// For an entry that follows directly on committed state.
pub(super) fn assignments(node: &Node, leader: &Leader, entry: &Entry) -> Vec<Command> {
    let is_worth_it = node.config.assigns_ahead
        && entry.commands.len() <= LARGEST_ENTRY
        && entry.commands.iter().all(leads_to_a_step)
        && node.group.has_quorum(leader.term);
    if !is_worth_it {
        return Vec::new();
    }
    let mut state = node.view();
    state.apply(leader.term, entry.clone());
    let mut commands = leader.workers().plan(&state, leader.term);
    // A rescue must rest on committed state, and its step has the first claim to a free slot.
    if commands.iter().any(|command| matches!(command, Command::Rescue { .. })) {
        commands.clear();
    }
    commands
}

fn leads_to_a_step(command: &Command) -> bool {
    matches!(
        command,
        Command::Client { request: Request::Submit { .. }, .. }
            | Command::RecordRevision { .. }
            | Command::RecordGateVerdict { .. }
    )
}
