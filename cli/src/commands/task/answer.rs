//! `gateraft task answer`.

use anyhow::Result;
use gateraft_proto::v1::AnswerTaskRequest;

use super::{TaskArgs, print_change, warn_of_holds};
use crate::command_line::Globals;
use crate::dev::config_check;

/// Answer the agent's question, and let it go on from its draft
#[derive(clap::Args)]
#[command(after_help = "gateraft task answer shop vat --text 'Use the rate of the buyer.'")]
pub struct Args {
    #[command(flatten)]
    task: TaskArgs,
    /// The answer, which the agent gets with every later prompt of the task
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    text: String,
}

pub async fn run(Args { task, text }: Args, globals: &Globals) -> Result<()> {
    let ((client, task), format) = (task.open(globals)?, globals.format());
    config_check::warn_unless_applied(&client, &task.project, globals).await;
    let request = AnswerTaskRequest { task: Some(task.clone()), text, ..Default::default() };
    print_change(&task, client.answer_task(request).await.map(|answer| answer.change), format)?;
    warn_of_holds(&client, task.project).await
}
