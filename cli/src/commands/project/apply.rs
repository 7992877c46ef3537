//! `gateraft project apply`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use gateraft_proto::v1::{ApplyProjectRequest, ApplyProjectResponse};
use serde_json::json;

use crate::api::errors::explain;
use crate::command_line::Globals;
use crate::files::config;

/// Create a project from its config file, or replace its settings
#[derive(clap::Args)]
#[command(after_help = "gateraft project apply gateraft.toml")]
pub struct Args {
    /// [default: the gateraft.toml of the repository that you are in]
    file: Option<PathBuf>,
}

pub async fn run(Args { file }: Args, globals: &Globals) -> Result<()> {
    let is_own = file.is_none();
    let file = file
        .or_else(config::own_file)
        .context("there is no gateraft.toml here; `gateraft init` writes one")?;
    let project = config::load(&file)?;
    let name = project.name.clone();
    if is_own && let Some(other) = globals.foreign_dev(&name) {
        bail!(
            "this would go to the `gateraft dev` of {}; run `gateraft dev` here, or name the file to apply it there",
            other.checkout.display()
        );
    }
    let (client, format) = (globals.client_for(Some(&name))?, globals.format());
    let request = ApplyProjectRequest { project: Some(project), ..Default::default() };
    let answer = client.apply_project(request).await;
    let ApplyProjectResponse { version, changed } =
        answer.map_err(|error| explain(error, "apply the file again"))?;
    let text = match changed {
        true => format!("project {name} is now at version {version}"),
        false => format!("project {name} is unchanged, at version {version}"),
    };
    Ok(format.print(&text, json!({"project": name, "version": version, "changed": changed}))?)
}
