//! Starting a user's command in a workspace, and running one to its end.

use std::env;
use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::time::sleep;

use super::LocalWorkspace;
use super::attempt_folder::SharedFolder;
use crate::output::capture::Capture;
use crate::process::child::{CommandResult, Exit, Process};
use crate::process::script::Script;
use crate::process::supervisor::{Mode, supervised};
use crate::process::{environment, sandbox};

/// Runs a command until it exits, times out or is stopped. Its output goes to the log.
pub(crate) async fn run(
    workspace: &mut LocalWorkspace,
    label: &str,
    script: Script,
    shared: &SharedFolder,
    time_limit: Duration,
) -> Result<CommandResult> {
    let mut process = start(workspace, label, script, shared, Mode::Command, false)?;
    let mut capture = Capture::new(&mut workspace.log, workspace.secrets.clone());
    let exit = tokio::select! {
        biased;
        exit = process.exit(&mut capture) => exit,
        () = workspace.stop.cancelled() => Exit::Stopped,
        () = sleep(time_limit) => Exit::TimedOut(time_limit),
    };
    process.end(&mut capture).await;
    let excerpt = capture.finish();
    workspace.note(&exit.to_string());
    Ok(CommandResult { exit, excerpt })
}

/// The worker's variables that a command with this `pass_env` gets.
pub(crate) fn inherited(
    workspace: &LocalWorkspace,
    pass_env: &[String],
) -> Vec<(String, OsString)> {
    let for_all = workspace.settings.access.iter().flat_map(|access| &access.pass_env);
    let passed = pass_env.iter().chain(for_all).chain(&workspace.host.pass_env);
    let mut inherited = environment::inherited(passed.map(String::as_str));
    inherited.retain(|(name, _)| !workspace.settings.withheld_env.contains(name));
    inherited
}

/// Starts a command under a supervisor, and in the sandbox if there is one.
pub(crate) fn start(
    workspace: &mut LocalWorkspace,
    label: &str,
    script: Script,
    shared: &SharedFolder,
    mode: Mode,
    has_transcript: bool,
) -> Result<Process> {
    ensure!(!workspace.stop.is_cancelled(), Exit::Stopped);
    let Script { text, args, folder, variables, pass_env, python_path, mut sandbox_access } =
        script;
    let words: Vec<_> = args.iter().map(|arg| arg.to_string_lossy()).collect();
    let shown = text.rsplit_once(r#""$@""#).filter(|_| !words.is_empty());
    let shown = shown.map_or(text.clone(), |(start, end)| [start, &words.join(" "), end].concat());
    workspace.note(&format!("{label}: {shown}"));
    sandbox_access.read.push(workspace.clone.path.join("objects"));
    sandbox_access.write.push(shared.0.clone());
    let started = workspace.host.sandbox.as_ref().map(|_| shared.0.join("started"));
    let mut command = supervised(started.as_ref().map_or("sh", |_| sandbox::PROGRAM), mode);
    if let Some((sandbox, started)) = workspace.host.sandbox.as_ref().zip(started.as_ref()) {
        command.args(sandbox.args(&sandbox_access, &folder, started)).arg("sh");
    }
    command.args(["-c", &text, "sh"]).args(args).current_dir(folder);
    let mut inherited = inherited(workspace, &pass_env);
    if !python_path.is_empty() {
        let passed = inherited.iter().filter(|(name, _)| name == "PYTHONPATH");
        let passed = passed.flat_map(|(_, folders)| env::split_paths(folders));
        let folders = env::join_paths(python_path.into_iter().chain(passed));
        inherited.push(("PYTHONPATH".into(), folders.context("cannot set PYTHONPATH")?));
    }
    command.env_clear().envs(inherited);
    command.envs(workspace.variables.iter().cloned().chain(variables));
    command.env("GATERAFT_REPORT", shared.report());
    Process::spawn(command, has_transcript, started)
        .with_context(|| format!("cannot start {label}"))
}
