//! `gateraft task logs` and `gateraft task diff`. Workers hold this output; the leader relays it.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gateraft_proto::v1::{Attempt, ReadDiffRequest, ReadLogRequest, TaskRef};
use gateraft_proto::{Client, ClientError, Patience};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{Rest, get, last_event};
use crate::terminal::{self, Format};

const POLL_PAUSE: Duration = Duration::from_millis(200);
/// The worker may have to fetch the repository first.
const DIFF_PATIENCE: Duration = Duration::from_secs(120);

pub async fn logs(
    client: &Client,
    name: TaskRef,
    follow: bool,
    only: Option<u64>,
    format: Format,
) -> Result<()> {
    let mut task = get(client, &name, None).await?;
    let client = &if follow { client.with_patience(Patience::Endless) } else { client.clone() };
    let is_wanted = |attempt: &Attempt| only.is_none_or(|only| number(attempt) == only);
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
                    terminal::warn(&format!("attempt {}: {why}", number(&attempt)));
                    missing += 1;
                }
            },
            None if follow && only.is_none() && Rest::of(&task).is_none() => {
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

fn number(attempt: &Attempt) -> u64 {
    attempt.token.unwrap_or_default().sequence
}

/// The inner error says why the worker cannot give this attempt's log.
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
            // A live attempt may not have reached its worker yet, or that may be reconnecting.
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

/// JSON is one array of attempts or, when following, one object for each piece, a line each.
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
                number(attempt),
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
    json!({"attempt": number(attempt), "step": attempt.step, "worker": attempt.worker, "output": output})
}

pub async fn diff(client: &Client, name: TaskRef, format: Format) -> Result<()> {
    let task = get(client, &name, None).await?;
    let commit = task
        .commit
        .clone()
        .with_context(|| format!("task {name} has no commit yet; it is {}", task.status))?;
    let client = client.with_patience(Patience::For(DIFF_PATIENCE));
    let mut diff = Vec::new();
    loop {
        let request = ReadDiffRequest {
            task: Some(name.clone()),
            commit: commit.clone(),
            offset: diff.len() as u64,
        };
        let data = client.read_diff(request).await?.data;
        if data.is_empty() {
            break;
        }
        diff.extend(data);
    }
    let text = String::from_utf8_lossy(&diff);
    Ok(match format {
        Format::Json => terminal::json(
            &json!({"commit": commit, "base_commit": task.base_commit, "diff": text}),
        ),
        Format::Text if io::stdout().is_terminal() => terminal::print(&text),
        // A file or `git apply` needs the exact bytes.
        Format::Text => io::stdout().write_all(&diff),
    }?)
}
