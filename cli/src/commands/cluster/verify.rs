//! `gateraft cluster verify`.

use anyhow::{Context, Result, bail, ensure};
use gateraft_proto::v1::{MemberDigest, VerifyRequest, VerifyResponse};
use serde_json::json;

use crate::command_line::Globals;
use crate::output::terminal::{self, Format};

/// Check that every replica holds the same state
#[derive(clap::Args)]
#[command(after_help = "gateraft cluster verify")]
pub struct Args;

pub async fn run(_: Args, globals: &Globals) -> Result<()> {
    let (client, format) = (&globals.client()?, globals.format());
    let answer = client.verify(VerifyRequest {}).await?.message().await;
    let answer =
        answer.map_err(|status| anyhow::anyhow!("{}; run the command again", status.message()))?;
    let VerifyResponse { index, members } = answer.context("the leader gave no answer")?;
    let digests: std::collections::BTreeSet<_> =
        members.iter().filter_map(|member| member.digest).collect();
    let without_digest: Vec<_> = members
        .iter()
        .filter(|member| member.digest.is_none())
        .map(|member| &*member.name)
        .collect();
    let digest = |member: &MemberDigest| member.digest.map(|digest| format!("{digest:016x}"));
    let agree = digests.len() == 1 && without_digest.is_empty();
    if format == Format::Json {
        let rows: Vec<_> = members
            .iter()
            .map(|m| json!({"name": m.name, "digest": digest(m), "problem": m.problem}))
            .collect();
        terminal::json(&json!({"agree": agree, "index": index, "members": rows}))?;
    } else {
        let rows = members
            .iter()
            .map(|m| [m.name.clone(), digest(m).unwrap_or(format!("none: {}", m.problem()))]);
        terminal::table_with_header(["REPLICA", &format!("DIGEST AT ENTRY {index}")], rows)?;
        if agree {
            terminal::line("\nEvery replica holds the same state.")?;
        }
    }
    if digests.len() > 1 {
        bail!(
            "THE REPLICAS DIFFER; keep a copy of each data folder, and start the odd one with an \
             empty folder"
        );
    }
    ensure!(agree, "not compared: {}", without_digest.join(", "));
    Ok(())
}
