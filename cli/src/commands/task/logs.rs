//! `gateraft task logs`. Workers hold the logs, and the leader relays them.

use std::io;
use std::time::Duration;

use anyhow::{Result, ensure};
use gateraft_proto::v1::{Attempt, ReadLogRequest, TaskRef};
use gateraft_proto::{Client, ClientError, RetryFor};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::TaskArgs;
use crate::api::tasks::{Settled, get, last_event};
use crate::command_line::Globals;
use crate::output::terminal::{self, Format};

const POLL_PAUSE: Duration = Duration::from_millis(200);

/// Print the output of a task's agent and checks, from the workers that ran them
#[derive(clap::Args)]
#[command(after_help = "gateraft task logs shop vat --follow")]
pub struct Args {
    #[command(flatten)]
    task: TaskArgs,
    /// Go on printing until the task needs a person
    #[arg(long, short)]
    follow: bool,
    /// Only this attempt, by its number in `task show`
    #[arg(long, value_name = "NUMBER")]
    attempt: Option<u64>,
}

pub async fn run(Args { task, follow, attempt: only }: Args, globals: &Globals) -> Result<()> {
    let ((client, name), format) = (task.open(globals)?, globals.format());
    let mut task = get(&client, &name, None).await?;
    let client = &if follow { client.retrying(RetryFor::Ever) } else { client };
    let is_wanted = |attempt: &Attempt| only.is_none_or(|only| attempt.number() == only);
    ensure!(
        only.is_none() || task.attempts.iter().any(is_wanted),
        "task {name} has no such attempt"
    );
    let mut printer = Printer { format, follow, collected: Vec::new() };
    let (mut read, mut missing) = (0, 0);
    loop {
        let next =
            task.attempts.iter().filter(|attempt| is_wanted(attempt)).nth(read + missing).cloned();
        match next {
            Some(attempt) => match copy_log(client, &name, &attempt, &mut printer).await? {
                Ok(()) => read += 1,
                Err(why) => {
                    terminal::warn(&format!("attempt {}: {why}", attempt.number()));
                    missing += 1;
                }
            },
            None if follow && only.is_none() && Settled::of(&task).is_none() => {
                task = get(client, &name, Some(last_event(&task))).await?;
            }
            None => break,
        }
    }
    ensure!(read > 0 || missing == 0, "none of the output of task {name} can be read");
    if read == 0 {
        terminal::warn(&format!("task {name} has run no step"));
    }
    Ok(printer.finish()?)
}

/// Prints one attempt's log. The inner error says why the worker cannot give it, and the outer one
/// ends the command.
async fn copy_log(
    client: &Client,
    name: &TaskRef,
    attempt: &Attempt,
    printer: &mut Printer,
) -> Result<Result<(), ClientError>> {
    printer.begin(attempt)?;
    let mut decoder = encoding_rs::UTF_8.new_decoder_without_bom_handling();
    let mut is_live = printer.follow && attempt.outcome == "running";
    let mut offset = 0;
    loop {
        let request = ReadLogRequest { task: Some(name.clone()), attempt: attempt.token, offset };
        match client.read_log(request).await.map(|answer| answer.data) {
            Ok(data) if !data.is_empty() => {
                offset += data.len() as u64;
                // A piece may end inside a character, which the decoder keeps for the next.
                let mut text = String::with_capacity(3 * data.len() + 4);
                let _ = decoder.decode_to_string(&data, &mut text, false);
                printer.add(attempt, &text)?;
            }
            Err(error @ ClientError::Unavailable { .. }) => return Err(error.into()),
            // A running attempt may not have reached its worker yet, or the worker may be
            // reconnecting.
            _ if is_live => {
                sleep(POLL_PAUSE).await;
                let attempts = get(client, name, None).await?.attempts;
                is_live = attempts
                    .iter()
                    .any(|now| now.token == attempt.token && now.outcome == "running");
            }
            ended => return Ok(ended.map(drop)),
        }
    }
}

/// Prints logs. As JSON they are one array of attempts or, with `--follow`, one line for each
/// piece.
struct Printer {
    format: Format,
    follow: bool,
    collected: Vec<(Attempt, String)>,
}

impl Printer {
    fn begin(&mut self, attempt: &Attempt) -> io::Result<()> {
        self.collected.push((attempt.clone(), String::new()));
        match self.format {
            Format::Text => terminal::line(&format!(
                "== attempt {}: {} on {} ==",
                attempt.number(),
                attempt.step,
                attempt.worker
            )),
            Format::Json => Ok(()),
        }
    }

    fn add(&mut self, attempt: &Attempt, text: &str) -> io::Result<()> {
        match (self.format, self.collected.last_mut()) {
            (Format::Text, _) => terminal::print(text),
            (Format::Json, Some((_, output))) if !self.follow => {
                output.push_str(text);
                Ok(())
            }
            (Format::Json, _) => terminal::json_line(&to_json(attempt, text)),
        }
    }

    fn finish(self) -> io::Result<()> {
        if self.format == Format::Json && !self.follow {
            return terminal::json(
                &self.collected.iter().map(|(attempt, text)| to_json(attempt, text)).collect(),
            );
        }
        Ok(())
    }
}

fn to_json(attempt: &Attempt, output: &str) -> Value {
    json!({"attempt": attempt.number(), "step": attempt.step, "worker": attempt.worker, "output": output})
}
