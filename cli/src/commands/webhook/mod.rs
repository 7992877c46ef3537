//! `gateraft webhook`.

use crate::command_line::group;

group! {
    /// Send events to trackers and to Slack
    set,
    remove,
    list,
}
