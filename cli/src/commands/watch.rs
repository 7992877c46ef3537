//! `gateraft watch`.

use anyhow::Result;
use futures::TryStreamExt;
use gateraft_proto::v1::{ClusterEvent, WatchRequest};

use crate::api::events;
use crate::command_line::Globals;
use crate::output::terminal::{self, Format};

/// Print events as they happen
#[derive(clap::Args)]
#[command(after_help = "gateraft watch shop --json")]
pub struct Args {
    /// Only this project's
    project: Option<String>,
    /// Start after the event with this id, or at `oldest` [default: now]
    #[arg(long, value_name = "ID")]
    cursor: Option<String>,
}

pub async fn run(Args { project, cursor }: Args, globals: &Globals) -> Result<()> {
    let (client, format) = (&globals.client_for(project.as_deref())?, globals.format());
    let request = WatchRequest { project, cursor: cursor.unwrap_or_default(), types: Vec::new() };
    let mut events = events::follow(client, request).await?;
    while let Some(events) = events.try_next().await? {
        events.iter().try_for_each(|event| print(event, format))?;
    }
    Ok(())
}

fn print(event: &ClusterEvent, format: Format) -> std::io::Result<()> {
    if format == Format::Json {
        return terminal::json_line(&event.to_json());
    }
    let subject: Vec<_> =
        [&event.project, &event.task].into_iter().flatten().map(String::as_str).collect();
    let subject = if subject.is_empty() { "cluster".into() } else { subject.join("/") };
    terminal::line(&format!(
        "{}  {subject}  {}",
        terminal::time(event.unix_ms),
        terminal::event_line(&event.message, &event.by)
    ))
}
