//! `gateraft token`.

use crate::command_line::group;

group! {
    /// Grant and revoke access
    create,
    revoke,
    list,
}
