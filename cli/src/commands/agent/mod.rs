//! `gateraft agent`.

use crate::command_line::group;

group! {
    /// See and steer the dev agents
    list,
    parallelize,
    retire,
    rearm,
}
