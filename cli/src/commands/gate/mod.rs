//! `gateraft gate`.

use crate::command_line::group;

group! {
    /// See the gate cycles in flight
    list,
}
