//! `gateraft task wait`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use gateraft_proto::ClientError;
use gateraft_proto::v1::TaskRef;
use tokio::time::{Instant, timeout_at};

use super::TaskArgs;
use crate::api::tasks::{Settled, get, last_event};
use crate::command_line::Globals;
use crate::command_line::values::{DAY, duration_in};
use crate::output::task::{conclusion, describe_event, task_json};
use crate::output::terminal::{self, Format};

/// Show a task's progress until it needs a person
///
/// Exits with 0 at awaiting_user or done, 3 at blocked, changes_requested or cancelled, and 4 at
/// the time-out.
#[derive(clap::Args)]
#[command(after_help = "gateraft task wait shop vat --timeout 30m")]
pub struct Args {
    #[command(flatten)]
    task: TaskArgs,
    #[arg(long, value_name = "TIME", default_value = "60s")]
    #[arg(value_parser = duration_in(Duration::ZERO..=365 * DAY))]
    timeout: Duration,
}

pub async fn run(Args { task, timeout }: Args, globals: &Globals) -> Result<ExitCode> {
    let (client, format) = (&globals.client()?, globals.format());
    let name = TaskRef::from(task);
    let deadline = Instant::now() + timeout;
    // Errors in printing are ignored: the exit status must tell the task's state even if the pipe
    // is closed.
    let progress = |line: &str| drop((format == Format::Text).then(|| terminal::line(line)));
    let mut task = get(client, &name, None).await?;
    let (mut shown_event, mut shown_waiting) = (0, None);
    loop {
        let new_events: Vec<_> =
            task.events.iter().filter(|event| event.number > shown_event).collect();
        new_events.iter().for_each(|event| progress(&describe_event(event)));
        shown_event = last_event(&task);
        if Settled::of(&task).is_some() {
            break;
        }
        // What the task waits for is printed only after a whole poll without an event.
        if new_events.is_empty() && task.waiting_for != shown_waiting {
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
        Format::Json => drop(terminal::json(&task_json(&task))),
        Format::Text => drop(terminal::print(&conclusion(&name, &task))),
    }
    Ok(match Settled::of(&task) {
        Some(Settled::Passed) => ExitCode::SUCCESS,
        Some(Settled::Stopped) => 3.into(),
        None => {
            terminal::warn(&format!(
                "timed out after {}; the task goes on",
                humantime::format_duration(timeout)
            ));
            4.into()
        }
    })
}
