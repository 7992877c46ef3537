//! The `gateraft` binary: arguments, config files and output.

mod args;
mod bench;
mod connect;
mod daemons;
mod demo;
mod dev;
mod doctor;
mod files;
mod git;
mod init;
mod operate;
mod process;
mod query;
mod stage;
mod terminal;
mod write;

use std::io;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::FromArgMatches;
use gateraft_proto::Client;
use gateraft_proto::v1::TaskRef;

use crate::args::*;
use crate::terminal::Format;
use crate::write::{agents, approvals, projects, tasks, workers};

/// The system's allocator is slower: see docs/performance.md.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    if let Some(status) = gateraft_worker::supervise_if_asked() {
        return status.into();
    }
    let cli = Cli::from_arg_matches(&command().get_matches()).unwrap_or_else(|error| error.exit());
    let result = tokio::runtime::Runtime::new()
        .map_err(Into::into)
        .and_then(|runtime| runtime.block_on(run(cli)));
    match result {
        Ok(code) => code,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::error(&format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

/// As in `gateraft task logs shop t1 | head`.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe)
}

async fn run(cli: Cli) -> Result<ExitCode> {
    let credentials = cli.credentials.as_deref();
    let client = || connect::as_user(&cli.endpoints, credentials);
    let format = if cli.json { Format::Json } else { Format::Text };
    match cli.command {
        Command::Demo { keep } => demo::run(keep).await,
        Command::Doctor { project } => return doctor::run(&client()?, project, format).await,
        Command::Schema => Ok(terminal::json(&files::config::schema())?),
        Command::Completions { shell } => {
            // It would panic at a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command(), "gateraft", &mut script);
            Ok(terminal::print(&String::from_utf8(script)?)?)
        }
        Command::Init => init::run(),
        Command::Bench(args) => bench::run(args, &cli.endpoints, credentials, format).await,
        Command::Dev(args) => dev::run(args).await,
        Command::Serve(args) => daemons::serve(args, credentials).await,
        Command::Worker { command: Some(WorkerCommand::Drain { name }), .. } => {
            workers::drain(&client()?, name, format).await
        }
        Command::Worker { run, machine, logging, .. } => {
            daemons::work(
                run.context("a worker needs --name and --work-dir")?,
                machine,
                &logging,
                &client()?,
            )
            .await
        }
        Command::Project(command) => run_project(&client()?, command, format).await,
        Command::Agent(command) => run_agent(&client()?, command, format).await,
        Command::Task(command) => return run_task(&client()?, command, format).await,
        Command::Approval(command) => run_approval(&client()?, command, format).await,
        Command::Gate(GateCommand::List { project }) => {
            query::gates(&client()?, project, format).await
        }
        Command::Watch { project, cursor } => {
            query::watch(&client()?, project, cursor.unwrap_or_default(), format).await
        }
        Command::Cluster(command) => operate::cluster(client, command, format).await,
        Command::Token(command) => operate::tokens(&client()?, credentials, command, format).await,
        Command::Webhook(command) => operate::webhooks(&client()?, command, format).await,
    }?;
    Ok(ExitCode::SUCCESS)
}

async fn run_project(client: &Client, command: ProjectCommand, format: Format) -> Result<()> {
    match command {
        ProjectCommand::Apply { file } => projects::apply(client, &file, format).await,
        ProjectCommand::Pause { project } => {
            projects::set_paused(client, project, true, format).await
        }
        ProjectCommand::Resume { project } => {
            projects::set_paused(client, project, false, format).await
        }
    }
}

async fn run_agent(client: &Client, command: AgentCommand, format: Format) -> Result<()> {
    match command {
        AgentCommand::List { project, events } => {
            query::agents(client, project, events, format).await
        }
        AgentCommand::Parallelize { project, module } => {
            agents::parallelize(client, project, module, format).await
        }
        AgentCommand::Retire { project, agent } => {
            agents::retire(client, project, agent, format).await
        }
        AgentCommand::Rearm { project, agent } => {
            agents::rearm(client, project, agent, format).await
        }
    }
}

async fn run_approval(client: &Client, command: ApprovalCommand, format: Format) -> Result<()> {
    match command {
        ApprovalCommand::List { project } => query::approvals(client, project, format).await,
        ApprovalCommand::Allow { id } => approvals::answer(client, id, true, format).await,
        ApprovalCommand::Deny { id } => approvals::answer(client, id, false, format).await,
    }
}

async fn run_task(client: &Client, command: TaskCommand, format: Format) -> Result<ExitCode> {
    match command {
        TaskCommand::Submit(args) => tasks::submit(client, args, format).await,
        TaskCommand::Cancel(task) => tasks::cancel(client, task.into(), format).await,
        TaskCommand::Import { project, file } => {
            tasks::import(client, project, &file, format).await
        }
        TaskCommand::Unblock(args) => tasks::unblock(client, args, format).await,
        TaskCommand::Retry { project, id: Some(id), .. } => {
            tasks::retry(client, TaskRef { project, id }, format).await
        }
        TaskCommand::Retry { project, .. } => tasks::retry_blocked(client, project, format).await,
        TaskCommand::Merge { task, commit } => {
            tasks::merge(client, task.into(), commit, format).await
        }
        TaskCommand::RequestChanges(args) => tasks::request_changes(client, args, format).await,
        TaskCommand::Update { task, branch } => {
            tasks::update(client, task.into(), branch, format).await
        }
        TaskCommand::Done(task) => tasks::done(client, task.into(), format).await,
        TaskCommand::Show(task) => query::show(client, task.into(), format).await,
        TaskCommand::Wait { task, timeout } => {
            return query::wait(client, task.into(), timeout, format).await;
        }
        TaskCommand::Logs { task, follow, attempt } => {
            query::logs(client, task.into(), follow, attempt, format).await
        }
        TaskCommand::Diff(task) => query::diff(client, task.into(), format).await,
        TaskCommand::List { project, status } => {
            query::tasks(client, project, status, format).await
        }
    }?;
    Ok(ExitCode::SUCCESS)
}
