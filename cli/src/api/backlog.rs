//! Importing a backlog.

use anyhow::Result;
use gateraft_proto::Client;
use gateraft_proto::v1::{ImportTasksRequest, PreviewImportRequest};

use super::errors::{ensure_upgraded, explain_repeatable};
use crate::output::import::ImportOutcome;

/// Imports a backlog or, in a dry run, asks what that would change.
pub async fn import(
    client: &Client,
    request: ImportTasksRequest,
    is_dry_run: bool,
) -> Result<ImportOutcome> {
    let (project, count) = (request.project.clone(), request.tasks.len());
    if request.tasks.iter().any(|task| task.budget.is_some()) {
        ensure_upgraded(client, "budget_usd").await?;
    }
    let answer = match is_dry_run {
        true => client.preview_import(PreviewImportRequest { import: Some(request) }).await?.import,
        false => Some(client.import_tasks(request).await.map_err(explain_repeatable)?),
    };
    Ok(ImportOutcome { project, count, answer: answer.unwrap_or_default(), is_dry_run })
}
