//! `gateraft task import`.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use crate::api::errors::explain_repeatable;
use crate::command_line::Globals;
use crate::files::backlog;

/// Submit every task of a backlog file, or none if one is refused
#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
#[command(after_help = "gateraft task import shop backlog.toml")]
pub struct Args {
    /// Needed only if the file names no project
    project: Option<String>,
    /// TOML, with a [[task]] table for each task, or - for standard input
    file: PathBuf,
}

pub async fn run(Args { project, file }: Args, globals: &Globals) -> Result<()> {
    let (client, format) = (&globals.client()?, globals.format());
    let request = backlog::load(&file, project)?;
    let (project, count) = (request.project.clone(), request.tasks.len() as u32);
    let added = client.import_tasks(request).await.map_err(explain_repeatable)?.added;
    let text = match count - added {
        0 => format!("tasks added to {project}: {added}"),
        known => format!("tasks added to {project}: {added}; there already or landed: {known}"),
    };
    Ok(format
        .print(&text, json!({"project": project, "added": added, "unchanged": count - added}))?)
}
