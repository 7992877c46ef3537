//! `gateraft project`.

use std::path::Path;

use anyhow::Result;
use gateraft_proto::Client;
use gateraft_proto::v1::*;
use serde_json::json;

use super::{explain, explain_repeatable};
use crate::files::config;
use crate::terminal::Format;

pub async fn apply(client: &Client, file: &Path, format: Format) -> Result<()> {
    let project = config::load(file)?;
    let name = project.name.clone();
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

pub async fn set_paused(client: &Client, name: String, paused: bool, format: Format) -> Result<()> {
    let request = SetProjectPausedRequest { project: name.clone(), paused, ..Default::default() };
    let changed = client.set_project_paused(request).await.map_err(explain_repeatable)?.changed;
    let what = match (paused, changed) {
        (true, true) => "is paused: its running steps finish, and no other starts",
        (true, false) => "was paused already",
        (false, true) => "is resumed",
        (false, false) => "was not paused",
    };
    let json = json!({"project": name, "paused": paused, "changed": changed});
    Ok(format.print(&format!("project {name} {what}"), json)?)
}
