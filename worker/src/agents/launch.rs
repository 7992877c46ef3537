//! Starting an agent of any kind, and following it to its end.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, Result, bail};
use futures::{SinkExt, Stream, StreamExt, TryStreamExt};
use gateraft_proto::money::plain_usd;
use gateraft_proto::v1::agent_tool::Program;
use gateraft_proto::v1::{Access, AgentTool};
use tokio::process::ChildStdout;
use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead, FramedWrite, LinesCodec};

use super::clouds::Cloud;
use super::ending::{final_result, read_agents_report};
use super::monitor::Monitor;
use super::presets::{self, LaunchInput, Transcript};
use super::prompt::SCHEMA;
use super::{EventSender, RunEvent, acp, lending, never_started, own_checks, reply};
use crate::files::removal::remove_folder;
use crate::output::capture::Capture;
use crate::process::child::Exit;
use crate::process::environment;
use crate::process::sandbox::Sandbox;
use crate::process::script::Script;
use crate::process::supervisor::Mode;
use crate::workspace::attempt_folder::SharedFolder;
use crate::workspace::{LocalWorkspace, commands};
use crate::{AgentEnd, AgentJob, AgentReporter, AgentRun};

/// The longest line of an agent's output. One line may hold a whole file, or an image.
const LINE_BYTES: usize = 64 * 1024 * 1024;
/// How often the cost is read from the report of a `run` agent.
const REPORT_INTERVAL: Duration = Duration::from_secs(1);

/// What the dev step or a review gives to one run of an agent.
pub(crate) struct AgentInvocation<'a> {
    pub tool: &'a AgentTool,
    pub access: Option<&'a Access>,
    pub prompt: String,
    /// The files that the agent works on.
    pub checkout: PathBuf,
    /// The agent's folder, variables and access. [`run`] fills in the command itself.
    pub script: Script,
    pub time_limit: Duration,
}

/// Where the worker learns what the agent does.
enum Source {
    /// The report file of a `run` agent.
    Report,
    /// A preset's output. The second field is the preset's `scratch_paths`.
    Transcript(Box<dyn Transcript>, &'static [&'static str]),
    Acp,
}

/// Runs the agent to its end. An error means that it never started.
pub(crate) async fn run(
    workspace: &mut LocalWorkspace,
    job: AgentJob<'_>,
    mut invocation: AgentInvocation<'_>,
    reporter: &dyn AgentReporter,
) -> Result<AgentRun> {
    let shared = workspace.folder.shared_with_agent(reporter.spent())?;
    let (sandbox, budget) = (workspace.host.sandbox.as_ref(), reporter.budget_left());
    let checks = match job {
        AgentJob::Develop(step) => own_checks::path(step, &shared.0).zip(Some(step)),
        AgentJob::Review(..) => None,
    };
    if let Some((path, step)) = &checks {
        own_checks::write(step, path, &invocation.checkout).context("cannot write the checks")?;
        invocation.script.variables.push(("GATERAFT_CHECKS", path.into()));
    }
    let checks = checks.map(|(path, _)| own_checks::command_line(&path));
    let mut source =
        complete_script(&mut invocation, &shared, job, budget, sandbox, checks.as_deref())?;
    let loan = lending::lend(workspace, invocation.tool, &mut invocation.script).await?;
    let AgentInvocation { tool, prompt, checkout, script, time_limit, .. } = invocation;
    let label = job.check().map_or("the agent".into(), |check| format!("check {}", check.name));
    let mode = if matches!(source, Source::Acp) { Mode::Dialogue } else { Mode::Command };
    let is_run_agent = matches!(source, Source::Report);
    let given = commands::inherited(workspace, &script.pass_env).into_iter().collect();
    let command = script.text.clone();
    let mut process = commands::start(workspace, &label, script, &shared, mode, !is_run_agent)?;

    let (sender, receiver) = mpsc::unbounded_channel();
    let (events, has_spoken) = (EventSender(sender), Arc::new(AtomicBool::new(false)));
    let stdout = process.transcript.take().map(|stdout| lines(stdout, has_spoken.clone()));
    let stdin = process.control_pipe.take_if(|_| mode == Mode::Dialogue);
    let (mut answer, mut is_done) = (None, false);
    let listening = async {
        match (&mut source, stdout, stdin) {
            (Source::Transcript(transcript, _), Some(stdout), _) => {
                follow(&mut **transcript, stdout, &mut is_done, &events).await;
            }
            (_, Some(stdout), Some(stdin)) => {
                let to_agent = FramedWrite::new(stdin, LinesCodec::new());
                let to_agent = SinkExt::<String>::sink_map_err(to_agent, io::Error::other);
                let (mut tool, checkout) = (tool.clone(), checkout.clone());
                let patterns =
                    checks.iter().flat_map(|script| [script.clone(), format!("{script} *")]);
                tool.allowed_tools.extend(patterns.map(|pattern| format!("execute({pattern})")));
                answer =
                    acp::converse(to_agent, stdout, tool, checkout, prompt, given, events.clone())
                        .await;
            }
            _ => loop {
                sleep(REPORT_INTERVAL).await;
                shared
                    .cost_micros()
                    .into_iter()
                    .flatten()
                    .for_each(|cost| events.send(RunEvent::Cost(cost)));
            },
        }
    };
    let capture = Capture::new(&mut workspace.log, workspace.secrets.clone());
    let (folder, secrets, stop) = (&workspace.folder, &*workspace.secrets, &workspace.stop);
    let cap = tool.max_iterations;
    let monitor = Monitor { job, reporter, folder, secrets, stop, cap, time_limit, is_run_agent };
    let reach = process.reach.take();
    let (stop_cause, mut ran) = monitor.watch(process, capture, listening, receiver).await;
    lending::take_back(workspace, loan).await;
    // A program that never started has cost nothing. One that did may end with the same status.
    let is_free = matches!(ran.exit, Exit::Status(126 | 127))
        && match is_run_agent {
            true => never_started::is_shown_by(&command, &ran.excerpt),
            false => !has_spoken.load(Ordering::Relaxed),
        };
    commands::explain_denials(workspace, reach, &mut ran);

    let conclusion = match source {
        Source::Report => read_agents_report(workspace, &shared, job, &ran, reporter),
        Source::Transcript(mut transcript, scratch_paths) => {
            scratch_paths.iter().for_each(|name| remove_folder(&checkout.join(name)));
            // A success does not count if the agent died while more of its work was under way.
            let is_whole = is_done || ran.exit == Exit::Status(0);
            let stands = |run: &AgentRun| is_whole || !matches!(run.end, AgentEnd::Finished(_));
            transcript.conclude(&ran.excerpt).filter(stands)
        }
        Source::Acp => answer,
    };
    let conclusion = conclusion.map(|run| match (&run.end, job) {
        (AgentEnd::Finished(last), AgentJob::Develop(_))
            if !is_run_agent && let Some(question) = reply::marked_question(last) =>
        {
            AgentRun { end: AgentEnd::Asked(question.into()), ..run }
        }
        _ => run,
    });
    workspace.last_output = if is_run_agent { ran.excerpt.clone() } else { String::new() };
    let mut run = final_result(workspace, conclusion, stop_cause, &ran, is_run_agent);
    run.cost_is_known |= is_free;
    if !run.cost_is_known && !is_run_agent && tool.price.is_none() {
        workspace.note("an agent that reports only tokens needs a `price`");
    }
    Ok(run)
}

/// Writes the prompt, and fills in the script's command for this kind of agent.
fn complete_script(
    invocation: &mut AgentInvocation,
    shared: &SharedFolder,
    job: AgentJob,
    budget_micros: Option<u64>,
    sandbox: Option<&Sandbox>,
    checks: Option<&str>,
) -> Result<Source> {
    let AgentInvocation { tool, access, prompt, checkout, script, .. } = invocation;
    let [prompt_file, schema_file] = ["prompt.md", "schema.json"].map(|name| shared.0.join(name));
    fs::write(&prompt_file, prompt)
        .and(fs::write(&schema_file, SCHEMA))
        .context("cannot write the prompt")?;
    script.variables.extend([
        ("GATERAFT_PROMPT_FILE", prompt_file.clone().into()),
        ("GATERAFT_BUDGET_USD", budget_micros.map_or("unlimited".into(), plain_usd).into()),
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
            let Some(preset) = presets::find(name) else {
                bail!("this worker is too old for the preset {name}");
            };
            let reviews = job.check().is_some();
            let network = access.and_then(|access| access.network);
            let environment = &environment::of_worker().collect();
            let input = LaunchInput {
                tool,
                environment,
                reviews,
                checks,
                asks_for_network: network == Some(true),
                home: script.confinement.as_ref().map(|it| &it.home),
                is_under_landlock: sandbox.is_some_and(Sandbox::is_landlock),
                checkout,
                scratch: &shared.0,
                prompt_file: &prompt_file,
                schema_file: &schema_file,
                budget_micros,
            };
            let launch =
                (preset.launch)(&input).with_context(|| format!("cannot set up {name}"))?;
            (script.text, script.args) = (preset.script.into(), launch.args);
            script.variables.extend(launch.variables);
            let of_clouds =
                (preset.clouds)(tool, environment).into_iter().flat_map(Cloud::variables);
            script.pass_env.extend(of_clouds.chain(preset.pass_env).map(|name| name.to_string()));
            script.sandbox_access.network = network.or(Some(true));
            script.sandbox_access.nests = preset.has_sandbox;
            Source::Transcript(launch.transcript, preset.scratch_paths)
        }
    };
    script.args.extend(tool.args.iter().map(Into::into));
    Ok(source)
}

/// The lines of an agent's output. The first sets `has_spoken`.
fn lines(
    stdout: ChildStdout,
    has_spoken: Arc<AtomicBool>,
) -> impl Stream<Item = io::Result<String>> + Send + Unpin {
    let codec = AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), LINE_BYTES);
    let lines = FramedRead::new(stdout, codec).map_err(io::Error::other);
    let lines = lines.inspect(move |_| has_spoken.store(true, Ordering::Relaxed));
    lines.map_ok(|line| String::from_utf8_lossy(&line).into_owned())
}

/// Reads the transcript to its end, and keeps `is_done` up to date.
async fn follow(
    transcript: &mut dyn Transcript,
    mut lines: impl Stream<Item = io::Result<String>> + Unpin,
    is_done: &mut bool,
    events: &EventSender,
) {
    while let Some(line) = lines.next().await {
        let line = match line {
            Ok(line) => line,
            Err(error) => {
                return events.send(RunEvent::Log(format!("its output cannot be read: {error}")));
            }
        };
        if transcript.read(&line, events) != *is_done {
            *is_done = !*is_done;
            events.send(RunEvent::Done(*is_done));
        }
    }
}
