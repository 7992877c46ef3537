//! `gateraft task wait`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use gateraft_proto::v1::TaskRef;
use gateraft_proto::{Client, ClientError};
use tokio::time::{Instant, timeout_at};

use crate::api::tasks::{Settled, get, last_event};
use crate::command_line::values::{DAY, duration_in};
use crate::command_line::{Globals, TasksArg, wrong_usage};
use crate::output::task::{conclusion, describe_event};
use crate::output::task_json::task_json;
use crate::output::terminal::{self, Format};
use crate::progress::backlog::{self, Standing};
use crate::progress::{Clock, exit_status};

const TIMEOUT_FOR_ONE: Duration = Duration::from_secs(60);

/// Show the progress of tasks until each is approved, done or stopped
///
/// Without an id, it follows all of the project's open tasks. At a permission request or a pause, it says
/// what to type and goes on waiting. It exits with 3 if a task is blocked,
/// changes_requested or cancelled, or if one of several is held up by such a one or by halted agents. It
/// exits with 4 at the time-out, and else with 0.
#[derive(clap::Args)]
#[command(override_usage = "gateraft task wait [OPTIONS] [PROJECT] [ID]...")]
#[command(after_help = "gateraft task wait shop vat --timeout 30m\ngateraft task wait shop")]
pub struct Args {
    #[command(flatten)]
    tasks: TasksArg,
    /// All of the project's open tasks, as without an id
    #[arg(long)]
    all: bool,
    /// Stop following after this time; the tasks go on [default: 60s for one task, and else never]
    #[arg(long, value_name = "TIME", value_parser = duration_in(Duration::ZERO..=365 * DAY))]
    timeout: Option<Duration>,
}

pub async fn run(Args { tasks, all, timeout }: Args, globals: &Globals) -> Result<ExitCode> {
    let ((client, project, ids), format) = (tasks.open(all, globals).await?, globals.format());
    if all && !ids.is_empty() {
        wrong_usage("--all does not go with a task's id");
    }
    if let [id] = &ids[..] {
        let name = TaskRef { project, id: id.clone() };
        return follow_one(&client, name, timeout.unwrap_or(TIMEOUT_FOR_ONE), format).await;
    }
    let tasks = backlog::follow(&client, &project, &ids, Clock::start(timeout, format)).await?;
    match format {
        Format::Json => drop(terminal::json(&tasks.to_json())),
        Format::Text => drop(terminal::print(&tasks.conclusion())),
    }
    Ok(match tasks.count(Standing::Moving) {
        0 if tasks.has_stopped_task() => exit_status::STOPPED.into(),
        0 => ExitCode::SUCCESS,
        moving => {
            terminal::warn(&format!("timed out with {moving} under way; the tasks go on"));
            exit_status::TIMED_OUT.into()
        }
    })
}

/// Prints one task's events.
async fn follow_one(
    client: &Client,
    name: TaskRef,
    timeout: Duration,
    format: Format,
) -> Result<ExitCode> {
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
        Some(Settled::Stopped) => exit_status::STOPPED.into(),
        None => {
            terminal::warn(&format!(
                "timed out after {}; the task goes on, and a longer --timeout follows it further",
                humantime::format_duration(timeout)
            ));
            exit_status::TIMED_OUT.into()
        }
    })
}
