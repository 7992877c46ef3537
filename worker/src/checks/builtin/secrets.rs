//! The built-in check `secrets`, which finds the keys and passwords that a change adds.

use std::sync::Arc;

use anyhow::Result;
use gateraft_proto::v1::{Check, Finding};

use super::BuiltinCheck;
use crate::checks::additions::{self, CommitRange};
use crate::checks::findings::Exceptions;
use crate::secrets::scan_change;

pub(super) const CHECK: BuiltinCheck =
    BuiltinCheck { name: "secrets", run: |check, change| Box::pin(run(check, change)) };

async fn run(check: &Check, change: CommitRange<'_>) -> Result<Vec<Finding>> {
    let describe = |(line, kind)| {
        let advice =
            "remove it (from the history too, if you committed it), and revoke it if it is real";
        (line, format!("this line adds what looks like {kind}; {advice}"))
    };
    let search =
        move |old: &[u8], new: &[u8]| scan_change(old, new).into_iter().map(describe).collect();
    additions::find(change, &check.name, Some(&Exceptions::new(&check.ignore)?), Arc::new(search))
        .await
}
