//! `gateraft cluster remove`, `transfer-leader` and `verify`.

use anyhow::{Context, Result, bail, ensure};
use gateraft_proto::Client;
use gateraft_proto::v1::*;
use serde_json::json;

use crate::terminal::{self, Format};
use crate::write::{explain, explain_repeatable};

pub async fn remove(client: &Client, name: String, format: Format) -> Result<()> {
    let members = client.cluster_status().await?.members;
    let id = members.iter().find(|member| member.name == name).map(|member| member.id);
    let removed = client.remove_member(RemoveMemberRequest { name: name.clone(), id }).await;
    removed.map_err(|error| explain(error, "see `gateraft cluster status`"))?;
    let text =
        format!("{name} is removed; it stops if it runs, and its data folder is of no further use");
    Ok(format.print(&text, json!({"removed": name}))?)
}

pub async fn transfer_leader(client: &Client, name: Option<String>, format: Format) -> Result<()> {
    let to = match name {
        Some(name) => name,
        None => {
            let members = client.cluster_status().await?.members.into_iter();
            let able = members.filter(|member| member.role == "follower" && member.reachable);
            able.min_by_key(|member| member.lag).context("no follower can be reached")?.name
        }
    };
    client
        .transfer_leader(TransferLeaderRequest { to: to.clone() })
        .await
        .map_err(explain_repeatable)?;
    Ok(format.print(&format!("{to} leads"), json!({"leader": to}))?)
}

pub async fn verify(client: &Client, format: Format) -> Result<()> {
    let answer = client.verify(VerifyRequest {}).await?.message().await;
    let answer =
        answer.map_err(|status| anyhow::anyhow!("{}; run the command again", status.message()))?;
    let VerifyResponse { index, members } = answer.context("the leader gave no answer")?;
    let digests: std::collections::BTreeSet<_> =
        members.iter().filter_map(|member| member.digest).collect();
    let silent: Vec<_> = members
        .iter()
        .filter(|member| member.digest.is_none())
        .map(|member| &*member.name)
        .collect();
    let digest = |member: &MemberDigest| member.digest.map(|digest| format!("{digest:016x}"));
    let agree = digests.len() == 1 && silent.is_empty();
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
        terminal::table(
            [["REPLICA".into(), format!("DIGEST AT ENTRY {index}")]].into_iter().chain(rows),
        )?;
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
    ensure!(agree, "not compared: {}", silent.join(", "));
    Ok(())
}
