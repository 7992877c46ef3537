//! `gateraft task wait`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use gateraft_proto::v1::{Task, TaskRef};
use gateraft_proto::{Client, ClientError};
use tokio::time::{Instant, timeout_at};

use super::show::{describe_event, describe_findings, to_json};
use super::{get, last_event};
use crate::terminal::{self, Format, indent};

/// How a task has come to rest, so that only a person can move it.
#[derive(Clone, Copy, PartialEq)]
pub enum Rest {
    Passed,
    Stopped,
}

impl Rest {
    pub fn of(task: &Task) -> Option<Self> {
        match &*task.status {
            "awaiting_user" | "done" => Some(Self::Passed),
            "blocked" | "changes_requested" | "cancelled" => Some(Self::Stopped),
            _ => None,
        }
    }
}

pub async fn wait(
    client: &Client,
    name: TaskRef,
    limit: Duration,
    format: Format,
) -> Result<ExitCode> {
    let deadline = Instant::now() + limit;
    // The exit status is this command's answer, so a closed pipe must not cut it short.
    let progress = |line: &str| drop((format == Format::Text).then(|| terminal::line(line)));
    let mut task = get(client, &name, None).await?;
    let (mut shown_event, mut shown_waiting) = (0, None);
    loop {
        let news: Vec<_> = task.events.iter().filter(|event| event.number > shown_event).collect();
        news.iter().for_each(|event| progress(&describe_event(event)));
        shown_event = last_event(&task);
        if Rest::of(&task).is_some() {
            break;
        }
        // Only a wait that has lasted a whole poll is worth a line.
        if news.is_empty() && task.waiting_for != shown_waiting {
            shown_waiting = task.waiting_for.clone();
            progress(&format!("{:22}waiting for {}", "", task.waiting_for()));
        }
        match timeout_at(deadline, get(client, &name, Some(shown_event))).await {
            Ok(Ok(newer)) => task = newer,
            Ok(Err(error @ ClientError::Unavailable { .. })) => {
                terminal::warn(&format!("still trying: {error}"))
            }
            Ok(Err(refused)) => return Err(refused.into()),
            Err(_) => break,
        }
    }
    match format {
        Format::Json => drop(terminal::json(&to_json(&task))),
        Format::Text => drop(terminal::print(&conclusion(&name, &task))),
    }
    Ok(match Rest::of(&task) {
        Some(Rest::Passed) => ExitCode::SUCCESS,
        Some(Rest::Stopped) => 3.into(),
        None => {
            terminal::warn(&format!(
                "timed out after {}; the task goes on",
                humantime::format_duration(limit)
            ));
            4.into()
        }
    })
}

fn conclusion(name: &TaskRef, task: &Task) -> String {
    let findings = || task.verdicts.last().map(describe_findings).unwrap_or_default();
    let cause = match &task.blocked {
        Some(block) if block.origin != "gate" => block.reason.clone(),
        Some(block) => format!("{}\n{}", block.reason, findings()),
        None if task.status == "changes_requested" => findings(),
        None => String::new(),
    };
    let waits = task.waiting_for.as_ref().map(|what| format!("It waits for {what}.\n"));
    format!("\nTask {name} is {}.\n{}{}", task.status, indent(&cause, 2), waits.unwrap_or_default())
}
