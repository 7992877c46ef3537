//! `gateraft approval`, and what its commands share.

use anyhow::Result;
use gateraft_proto::v1::AnswerApprovalRequest;
use serde_json::json;

use crate::api::errors::explain;
use crate::command_line::{Globals, group};

group! {
    /// Answer agents that ask for a permission
    list,
    allow,
    deny,
}

async fn answer(id: String, allow: bool, globals: &Globals) -> Result<()> {
    let (client, format) = (&globals.client()?, globals.format());
    let request = AnswerApprovalRequest { id: id.clone(), allow, ..Default::default() };
    let answered = client.answer_approval(request).await;
    answered.map_err(|error| explain(error, "see `gateraft approval list`"))?;
    let text =
        format!("{id} is {}, and its step goes on", if allow { "allowed" } else { "denied" });
    Ok(format.print(&text, json!({"id": id, "allowed": allow}))?)
}
