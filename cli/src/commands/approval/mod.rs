//! `gateraft approval allow` and `deny`.

use anyhow::Result;
use gateraft_proto::Client;
use gateraft_proto::v1::AnswerApprovalRequest;
use serde_json::json;

use super::explain;
use crate::terminal::Format;

pub async fn answer(client: &Client, id: String, allow: bool, format: Format) -> Result<()> {
    let request = AnswerApprovalRequest { id: id.clone(), allow, ..Default::default() };
    let answered = client.answer_approval(request).await;
    answered.map_err(|error| explain(error, "see `gateraft approval list`"))?;
    let text =
        format!("{id} is {}, and its step goes on", if allow { "allowed" } else { "denied" });
    Ok(format.print(&text, json!({"id": id, "allowed": allow}))?)
}
