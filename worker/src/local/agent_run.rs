//! Starting an agent of any kind, and making out how it ended.

use std::fs;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::{SinkExt, StreamExt, TryStreamExt};
use gateraft_proto::v1::agent_tool::Program;
use gateraft_proto::v1::{Access, AgentTool};
use tokio::process::ChildStdout;
use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead, FramedWrite, LinesCodec};

use super::bench::LocalBench;
use super::command::Script;
use super::environment;
use super::monitor::{Halt, Monitor};
use super::output::Capture;
use super::process::{Exit, Ran};
use super::removal::remove_folder;
use super::step_folder::{AGENT_REPORT_BYTES, Exchange};
use crate::agents::{self, Brief, Cloud, Event, Events, PRESETS, Transcript, acp};
use crate::reports::review::SCHEMA;
use crate::supervisor::Mode;
use crate::{AgentEnd, AgentRun, Bench, Job, Liaison};

/// One line may hold a whole file, or an image.
const LINE_BYTES: usize = 64 * 1024 * 1024;
const REPORT_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Errand<'a> {
    pub tool: &'a AgentTool,
    pub access: Option<&'a Access>,
    pub prompt: String,
    pub checkout: PathBuf,
    /// Without its text.
    pub script: Script,
    pub time_limit: Duration,
}

/// Where the worker learns what the agent does.
enum Source {
    Report,
    Transcript(Box<dyn Transcript>, &'static [&'static str]),
    Acp,
}

impl LocalBench {
    pub(super) async fn send_agent(
        &mut self,
        job: Job<'_>,
        mut errand: Errand<'_>,
        liaison: &Liaison<'_>,
    ) -> Result<AgentRun> {
        let exchange = self.folder.agents_exchange(liaison.spent())?;
        let mut source = equip(&mut errand, &exchange, job, liaison.budget_left())?;
        let Errand { tool, prompt, checkout, script, time_limit, .. } = errand;
        let label = job.check().map_or("the agent".into(), |check| format!("check {}", check.name));
        let mode = if matches!(source, Source::Acp) { Mode::Dialogue } else { Mode::Command };
        let is_plain = matches!(source, Source::Report);
        let given = self.inherited(&script.pass_env).into_iter().collect();
        let mut process = self.start(&label, script, &exchange, mode, !is_plain)?;

        let (sender, receiver) = mpsc::unbounded_channel();
        let (events, stdout) = (Events(sender), process.transcript.take());
        let stdin = process.lifeline.take_if(|_| mode == Mode::Dialogue);
        let (mut answer, mut is_done) = (None, false);
        let listening = async {
            match (&mut source, stdout, stdin) {
                (Source::Transcript(transcript, _), Some(stdout), _) => {
                    follow(&mut **transcript, stdout, &mut is_done, &events).await;
                }
                (_, Some(stdout), Some(stdin)) => {
                    let to_agent = FramedWrite::new(stdin, LinesCodec::new());
                    let to_agent = SinkExt::<String>::sink_map_err(to_agent, io::Error::other);
                    let (tool, checkout) = (tool.clone(), checkout.clone());
                    answer = acp::converse(
                        to_agent,
                        lines(stdout),
                        tool,
                        checkout,
                        prompt,
                        given,
                        events.clone(),
                    )
                    .await;
                }
                _ => loop {
                    sleep(REPORT_INTERVAL).await;
                    exchange
                        .cost_micros()
                        .into_iter()
                        .flatten()
                        .for_each(|cost| events.send(Event::Cost(cost)));
                },
            }
        };
        let capture = Capture::new(&mut self.log, self.secrets.clone());
        let (folder, secrets, stop) = (&self.folder, &*self.secrets, &self.stop);
        let cap = tool.max_iterations;
        let monitor = Monitor { job, liaison, folder, secrets, stop, cap, time_limit, is_plain };
        let (halt, ran) = monitor.watch(process, capture, listening, receiver).await;

        let conclusion = match source {
            Source::Report => self.read_agents_report(&exchange, job, &ran, liaison),
            Source::Transcript(mut transcript, litter) => {
                litter.iter().for_each(|name| remove_folder(&checkout.join(name)));
                // A result is not the whole if the agent died while more of its work was under way.
                let is_whole = is_done || ran.exit == Exit::Status(0);
                let stands = |run: &AgentRun| is_whole || !matches!(run.end, AgentEnd::Finished(_));
                transcript.conclude(&ran.excerpt).filter(stands)
            }
            Source::Acp => answer,
        };
        let run = self.sum_up(conclusion, halt, &ran, is_plain);
        if !run.cost_is_known && !is_plain && tool.price.is_none() {
            self.note("the cost is unknown; an agent that reports only tokens needs a `price`");
        }
        Ok(run)
    }

    fn read_agents_report(
        &mut self,
        exchange: &Exchange,
        job: Job,
        ran: &Ran,
        liaison: &Liaison,
    ) -> Option<AgentRun> {
        let cost = exchange.cost_micros().unwrap_or_else(|error| {
            self.note(&format!("the cost is unknown, since the report cannot be used: {error:#}"));
            None
        });
        cost.inspect(|micros| liaison.note_cost(*micros));
        let end = match (ran.exit, job) {
            (Exit::Status(0), Job::Develop(_)) => AgentEnd::Finished(String::new()),
            (Exit::Status(0), Job::Review(..)) => match exchange.read_up_to(AGENT_REPORT_BYTES) {
                Ok(Some(verdict)) => AgentEnd::Finished(verdict),
                Ok(None) => {
                    AgentEnd::Failed("the reviewer wrote no verdict at $GATERAFT_REPORT".into())
                }
                Err(error) => AgentEnd::Failed(format!("the reviewer's report: {error:#}")),
            },
            _ => by_exit(ran, ""),
        };
        Some(AgentRun { end, cost_is_known: cost.is_some() })
    }

    fn sum_up(
        &mut self,
        conclusion: Option<AgentRun>,
        halt: Option<Halt>,
        ran: &Ran,
        is_plain: bool,
    ) -> AgentRun {
        // What a `run` agent has reported stands, however it ended.
        let cost_is_known = conclusion
            .as_ref()
            .is_some_and(|run| run.cost_is_known && (is_plain || halt.is_none()));
        let end = match (halt, conclusion) {
            (Some(Halt::Budget), _) => AgentEnd::OverBudget,
            (Some(Halt::Iterations(cap)), _) => agents::out_of_iterations(cap),
            (None, Some(run)) => run.end,
            (Some(Halt::Exit(_)), _) | (None, None) => by_exit(ran, ", which gave no result,"),
        };
        self.note(&match &end {
            AgentEnd::Finished(_) => "the agent has finished".into(),
            AgentEnd::OverBudget => "the agent was stopped at the task's budget".into(),
            AgentEnd::RateLimited(why) | AgentEnd::Failed(why) | AgentEnd::Crashed(why) => {
                why.lines().next().unwrap_or_default().to_owned()
            }
        });
        let end = match end {
            AgentEnd::Finished(reply) => AgentEnd::Finished(reply),
            AgentEnd::OverBudget => AgentEnd::OverBudget,
            AgentEnd::RateLimited(why) => AgentEnd::RateLimited(self.secrets.mask(&why)),
            AgentEnd::Failed(why) => AgentEnd::Failed(self.secrets.mask(&why)),
            AgentEnd::Crashed(why) => AgentEnd::Crashed(self.secrets.mask(&why)),
        };
        AgentRun { end, cost_is_known }
    }
}

/// Completes the errand's script.
fn equip(
    errand: &mut Errand,
    exchange: &Exchange,
    job: Job,
    budget_micros: Option<u64>,
) -> Result<Source> {
    let Errand { tool, access, prompt, checkout, script, .. } = errand;
    let [prompt_file, schema_file] = ["prompt.md", "schema.json"].map(|name| exchange.0.join(name));
    fs::write(&prompt_file, prompt)
        .and(fs::write(&schema_file, SCHEMA))
        .context("cannot write the prompt")?;
    script.variables.extend([
        ("GATERAFT_PROMPT_FILE", prompt_file.clone().into()),
        ("GATERAFT_BUDGET_USD", budget_micros.map_or("unlimited".into(), agents::usd).into()),
    ]);
    let source = match tool.program.as_ref().context("the assignment names no agent")? {
        Program::Run(command) => {
            script.text.clone_from(command);
            Source::Report
        }
        Program::Acp(command) => {
            let more = if tool.args.is_empty() { "" } else { r#" "$@""# };
            script.text = format!("{}{more}", command.trim_end());
            // For an agent that wraps Claude Code, which would answer while its subagents still work.
            script.variables.push(("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1".into()));
            Source::Acp
        }
        Program::Preset(name) => {
            let Some(preset) = PRESETS.iter().find(|preset| preset.name == name) else {
                bail!("this worker is too old for the preset {name}");
            };
            let reviews = job.check().is_some();
            let network = access.and_then(|access| access.network);
            let environment = &environment::workers().collect();
            let brief = Brief {
                tool,
                environment,
                reviews,
                asks_for_network: network == Some(true),
                checkout,
                scratch: &exchange.0,
                prompt_file: &prompt_file,
                schema_file: &schema_file,
                budget_micros,
            };
            let launch =
                (preset.launch)(&brief).with_context(|| format!("cannot set up {name}"))?;
            (script.text, script.args) = (preset.script.into(), launch.args);
            script.variables.extend(launch.variables);
            let of_clouds =
                (preset.clouds)(tool, environment).into_iter().flat_map(Cloud::variables);
            script.pass_env.extend(of_clouds.chain(preset.pass_env).map(|name| name.to_string()));
            script.reach.network = network.unwrap_or(true);
            script.reach.nests = preset.has_sandbox;
            Source::Transcript(launch.transcript, preset.litter)
        }
    };
    script.args.extend(tool.args.iter().map(Into::into));
    Ok(source)
}

fn by_exit(ran: &Ran, remark: &str) -> AgentEnd {
    match ran.exit {
        Exit::Status(126 | 127 | 129..=192) | Exit::Stopped => {
            AgentEnd::Crashed(ran.describe("the agent"))
        }
        Exit::TimedOut(_) => AgentEnd::Failed(ran.describe("the agent")),
        Exit::Status(_) => AgentEnd::Failed(ran.describe(&format!("the agent{remark}"))),
    }
}

fn lines(stdout: ChildStdout) -> impl futures::Stream<Item = io::Result<String>> + Send + Unpin {
    let codec = AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), LINE_BYTES);
    let lines = FramedRead::new(stdout, codec).map_err(io::Error::other);
    lines.map_ok(|line| String::from_utf8_lossy(&line).into_owned())
}

/// Reads the transcript to its end, and keeps `is_done` up to date.
async fn follow(
    transcript: &mut dyn Transcript,
    stdout: ChildStdout,
    is_done: &mut bool,
    events: &Events,
) {
    let mut lines = lines(stdout);
    while let Some(line) = lines.next().await {
        let line = match line {
            Ok(line) => line,
            Err(error) => {
                return events.send(Event::Say(format!("its output cannot be read: {error}")));
            }
        };
        if transcript.read(&line, events) != *is_done {
            *is_done = !*is_done;
            events.send(Event::Done(*is_done));
        }
    }
}
