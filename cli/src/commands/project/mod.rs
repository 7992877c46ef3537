//! `gateraft project`, and what its commands share.

use anyhow::Result;
use gateraft_proto::v1::SetProjectPausedRequest;
use serde_json::json;

use crate::api::errors::explain_repeatable;
use crate::command_line::{Globals, ProjectArg, group};

group! {
    /// Set up projects, and see how they do
    apply,
    list,
    show,
    report,
    pause,
    resume,
    remove,
}

async fn set_paused(project: ProjectArg, paused: bool, globals: &Globals) -> Result<()> {
    let ((client, name), format) = (project.open(globals)?, globals.format());
    let request = SetProjectPausedRequest { project: name.clone(), paused, ..Default::default() };
    let changed = client.set_project_paused(request).await.map_err(explain_repeatable)?.changed;
    let what = match (paused, changed) {
        (true, true) => "is paused: its running steps finish, and no other starts",
        (true, false) => "was paused already",
        (false, true) => "is resumed",
        (false, false) => "was not paused; any step that waited for an outage tries again now",
    };
    let json = json!({"project": name, "paused": paused, "changed": changed});
    Ok(format.print(&format!("project {name} {what}"), json)?)
}
