//! `gateraft task request-changes`.

use std::path::PathBuf;

use anyhow::Result;
use gateraft_proto::v1::RequestChangesRequest;

use super::{TaskArgs, print_change};
use crate::command_line::Globals;
use crate::files;

/// Send an approved task back to the agent
#[derive(clap::Args)]
#[command(after_help = "gateraft task request-changes shop vat --comment 'Round to cents.'")]
pub struct Args {
    #[command(flatten)]
    task: TaskArgs,
    /// What the agent is to change
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    #[arg(required_unless_present = "comment_file", conflicts_with = "comment_file")]
    comment: Option<String>,
    /// A file that holds the comment, or - for standard input
    #[arg(long, value_name = "FILE")]
    comment_file: Option<PathBuf>,
}

pub async fn run(Args { task, comment, comment_file }: Args, globals: &Globals) -> Result<()> {
    let ((client, task), format) = (task.open(globals)?, globals.format());
    let comment = files::text_or_file(comment, comment_file)?.unwrap_or_default();
    let request = RequestChangesRequest { task: Some(task.clone()), comment, ..Default::default() };
    print_change(&task, client.request_changes(request).await.map(|answer| answer.change), format)
}
