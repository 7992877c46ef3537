//! `gateraft cluster status`.

use std::io;

use anyhow::Result;
use bytesize::ByteSize;
use gateraft_proto::Client;
use gateraft_proto::capability;
use gateraft_proto::v1::{ClusterStatusResponse, GateStateCount, Member, Worker};
use serde_json::{Value, json};

use crate::command_line::Globals;
use crate::output::terminal::{self, Format};

const DAY_MS: u64 = 24 * 60 * 60 * 1000;

/// Show the leader, each replica, the workers and the gate cycles; works without a quorum
#[derive(clap::Args)]
#[command(after_help = "gateraft cluster status")]
pub struct Args;

pub async fn run(_: Args, globals: &Globals) -> Result<()> {
    show(&globals.client()?, globals.format()).await
}

pub async fn show(client: &Client, format: Format) -> Result<()> {
    let status = client.cluster_status().await?;
    Ok(match format {
        Format::Json => terminal::json(&to_json(status)),
        Format::Text => print(status),
    }?)
}

fn print(status: ClusterStatusResponse) -> io::Result<()> {
    let ClusterStatusResponse { term, answered_by, .. } = &status;
    if status.members.is_empty() {
        return terminal::line(&format!(
            "No leader: {answered_by} is not in a cluster yet. {}",
            status.problem()
        ));
    }
    terminal::line(&match &status.leader {
        Some(leader) => format!("Leader {leader}, term {term}\n"),
        None => {
            format!("No leader has a quorum. This is what {answered_by} knows, in term {term}.\n")
        }
    })?;
    let upgrade = status.upgrade();
    let number = |number: Option<u64>| number.map_or("-".into(), |number| number.to_string());
    let member = |m: Member| {
        let format = number(m.known_format().map(Into::into));
        let reachable = m.problem.map_or("yes".into(), |problem| format!("no: {problem}"));
        [
            m.name,
            m.address,
            m.role,
            m.log_term
                .zip(m.log_index)
                .map_or("-".into(), |(term, index)| format!("{index} in term {term}")),
            number(m.applied),
            number(m.lag),
            m.version.unwrap_or("-".into()),
            format,
            reachable,
        ]
    };
    let header = [
        "REPLICA",
        "ADDRESS",
        "ROLE",
        "LOG ENDS AT",
        "APPLIED",
        "LAG",
        "VERSION",
        "KNOWS FORMAT",
        "REACHABLE",
    ];
    terminal::table_with_header(header, status.members.iter().cloned().map(member))?;
    for (name, ms) in status.members.iter().filter_map(|it| Some((&it.name, it.slow_sync_ms?))) {
        terminal::line(&format!("SLOW DISK: each sync of {name} takes {ms} ms or more."))?;
    }
    terminal::line(&match upgrade {
        Some(upgrade) => format!("\nUPGRADING: {upgrade}."),
        None => format!("\nThe cluster's data has format {}.", status.format),
    })?;

    terminal::line("")?;
    if status.workers.is_empty() {
        terminal::line("No workers; start one with `gateraft worker`.")?;
    } else {
        let worker = |w: Worker| {
            let sandbox = match sandbox_of(&w) {
                (None, _) => "unknown".into(),
                (Some(kind), protects) if protects.is_empty() => kind.into(),
                (Some(kind), protects) => format!("{kind}: {}", protects.join(",")),
            };
            [
                w.name,
                format!(
                    "{} of {}{}",
                    w.running,
                    w.slots,
                    if w.draining { ", draining" } else { "" }
                ),
                if w.connected { "yes" } else { "no" }.into(),
                w.labels.join(","),
                sandbox,
            ]
        };
        let header = ["WORKER", "STEPS", "CONNECTED", "LABELS", "SANDBOX"];
        terminal::table_with_header(header, status.workers.into_iter().map(worker))?;
    }
    let [running, pending] = [status.in_progress, status.dispatch_pending].map(|rows| {
        let GateStateCount { count, oldest_age_ms } = rows.unwrap_or_default();
        oldest_age_ms
            .map_or(count.to_string(), |ms| format!("{count} (oldest {})", terminal::age(ms)))
    });
    terminal::line(&format!("\nGate cycles: in_progress {running}, dispatch_pending {pending}"))?;
    let [used, quota] = [status.task_bytes, status.quota_bytes].map(ByteSize);
    let kept = match status.retention_ms {
        ms if ms.is_multiple_of(DAY_MS) => format!("{}d", ms / DAY_MS),
        ms => terminal::age(ms),
    };
    terminal::line(&format!("Tasks hold {used} of {quota}; finished ones are kept for {kept}."))?;
    if status.paused {
        terminal::line("PAUSED: no step starts until `gateraft cluster resume`.")?;
    }
    Ok(())
}

/// A worker's sandbox, unless it is too old to say, and what that enforces on its machine.
fn sandbox_of(worker: &Worker) -> (Option<&str>, Vec<&str>) {
    let named = |start| worker.capabilities.iter().filter_map(move |it| it.strip_prefix(start));
    (named(capability::SANDBOX).next(), named(capability::PROTECTS).collect())
}

fn to_json(status: ClusterStatusResponse) -> Value {
    let upgrade = status.upgrade().map(|it| json!({"to": it.to, "waits_for": it.waits_for()}));
    let member = |m: Member| {
        json!({
            "name": m.name,
            "address": m.address,
            "role": m.role,
            "reachable": m.reachable,
            "applied": m.applied,
            "lag": m.lag,
            "problem": m.problem,
            "version": m.version,
            "format": m.known_format(),
            "log_term": m.log_term,
            "log_index": m.log_index,
            "slow_sync_ms": m.slow_sync_ms,
        })
    };
    let worker = |w: Worker| {
        let (sandbox, protects) = sandbox_of(&w);
        json!({
            "name": w.name,
            "slots": w.slots,
            "running": w.running,
            "connected": w.connected,
            "draining": w.draining,
            "labels": w.labels,
            "capabilities": w.capabilities,
            "sandbox": sandbox,
            "protects": protects,
        })
    };
    let [running, pending] = [status.in_progress, status.dispatch_pending].map(|rows| {
        let GateStateCount { count, oldest_age_ms } = rows.unwrap_or_default();
        json!({"count": count, "oldest_age_ms": oldest_age_ms})
    });
    json!({
        "leader": status.leader,
        "term": status.term,
        "answered_by": status.answered_by,
        "problem": status.problem,
        "members": status.members.into_iter().map(member).collect::<Value>(),
        "workers": status.workers.into_iter().map(worker).collect::<Value>(),
        "paused": status.paused,
        "retention_ms": status.retention_ms,
        "quota_bytes": status.quota_bytes,
        "task_bytes": status.task_bytes,
        "format": status.format,
        "upgrade": upgrade,
        "gate_states": {"in_progress": running, "dispatch_pending": pending},
    })
}
