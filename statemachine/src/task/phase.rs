//! Where a task stands: its phase for the rules, and its status for users.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{BaseWait, GateName, Reason, Step};

/// Where a task stands, as the rules see it. Users see a [`Status`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// It waits for a task in `spec.after`.
    Backlog,
    /// It has a step, which is delayed, queued or running.
    Active(Step),
    /// Every gate has approved, and it waits for a person to merge it.
    AwaitingUser,
    /// A gate, a person or a conflict asked for changes, and there is no agent to make them.
    ChangesRequested(GateName),
    /// The base fails a check by itself, and another task is to mend that.
    AwaitingBase(BaseWait),
    Blocked(Block),
    Done,
    Cancelled,
}

/// Why a task cannot go on until a person acts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Block {
    pub origin: BlockOrigin,
    pub reason: Reason,
}

/// The kind of cause that a block has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BlockOrigin {
    Gate,
    Agent,
    Budget,
    Infra,
    Operator,
    /// The agent has asked a question, which is the block's reason.
    Question,
}

/// The status that users see.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Status {
    Todo,
    Working,
    Awaiting(GateName),
    Publishing,
    AwaitingUser,
    Merging,
    ChangesRequested,
    Blocked,
    Done,
    Cancelled,
}

impl Block {
    /// Whether the block may show that the agent fails at its work.
    pub(crate) fn counts_toward_a_halt(&self) -> bool {
        self.origin != BlockOrigin::Question && !matches!(self.reason, Reason::PushRefused { .. })
    }
}

impl Status {
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Done | Self::Cancelled)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Awaiting(gate) => return write!(f, "awaiting_{gate}"),
            Self::Todo => "todo",
            Self::Working => "working",
            Self::Publishing => "publishing",
            Self::AwaitingUser => "awaiting_user",
            Self::Merging => "merging",
            Self::ChangesRequested => "changes_requested",
            Self::Blocked => "blocked",
            Self::Done => "done",
            Self::Cancelled => "cancelled",
        })
    }
}

impl fmt::Display for BlockOrigin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Gate => "gate",
            Self::Agent => "agent",
            Self::Budget => "budget",
            Self::Infra => "infra",
            Self::Operator => "operator",
            Self::Question => "question",
        })
    }
}
