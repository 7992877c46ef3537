//! What a user's command is given, and running one to its end.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gateraft_proto::v1::Access;
use tokio::time::sleep;

use super::bench::LocalBench;
use super::environment;
use super::output::Capture;
use super::process::{Exit, Process, Ran};
use super::sandbox::{self, Reach};
use super::step_folder::Exchange;
use super::worktree::Worktree;
use crate::Bench;
use crate::supervisor::{Mode, supervised};

pub(super) type Variables = Vec<(&'static str, OsString)>;

pub(super) struct Script {
    /// For `sh -c`, with `args` as its `"$@"`.
    pub text: String,
    pub args: Vec<OsString>,
    pub folder: PathBuf,
    pub variables: Variables,
    pub pass_env: Vec<String>,
    pub python_path: Vec<PathBuf>,
    pub reach: Reach,
}

impl Script {
    pub fn new(text: &str, worktree: &Worktree, access: Option<&Access>) -> Self {
        let Access { pass_env, network } = access.cloned().unwrap_or_default();
        let write = vec![worktree.path.clone(), worktree.cache.path()];
        Self {
            text: text.into(),
            args: Vec::new(),
            folder: worktree.path.clone(),
            variables: vec![
                ("GATERAFT_COMMIT", worktree.commit.clone().into()),
                ("GATERAFT_BASE_COMMIT", worktree.base_commit.clone().into()),
                ("GATERAFT_CACHE_DIR", worktree.cache.path().into()),
            ],
            pass_env,
            python_path: worktree.python_path.clone(),
            reach: Reach { write, network: network.unwrap_or(false), ..Reach::default() },
        }
    }
}

impl LocalBench {
    pub(super) async fn run(
        &mut self,
        label: &str,
        script: Script,
        exchange: &Exchange,
        time_limit: Duration,
    ) -> Result<Ran> {
        let mut process = self.start(label, script, exchange, Mode::Command, false)?;
        let mut capture = Capture::new(&mut self.log, self.secrets.clone());
        let exit = tokio::select! {
            biased;
            exit = process.exit(&mut capture) => exit,
            () = self.stop.cancelled() => Exit::Stopped,
            () = sleep(time_limit) => Exit::TimedOut(time_limit),
        };
        process.end(&mut capture).await;
        let excerpt = capture.finish();
        self.note(&exit.to_string());
        Ok(Ran { exit, excerpt })
    }

    /// The worker's variables that a command with this `pass_env` gets.
    pub(super) fn inherited(&self, pass_env: &[String]) -> Vec<(String, OsString)> {
        let for_all = self.workspace.access.iter().flat_map(|access| &access.pass_env);
        let passed = pass_env.iter().chain(for_all).chain(&self.machine.pass_env);
        let mut inherited = environment::inherited(passed.map(String::as_str));
        inherited.retain(|(name, _)| !self.workspace.withheld_env.contains(name));
        inherited
    }

    pub(super) fn start(
        &mut self,
        label: &str,
        script: Script,
        exchange: &Exchange,
        mode: Mode,
        has_transcript: bool,
    ) -> Result<Process> {
        ensure!(!self.stop.is_cancelled(), Exit::Stopped);
        let Script { text, args, folder, variables, pass_env, python_path, mut reach } = script;
        let words: Vec<_> = args.iter().map(|arg| arg.to_string_lossy()).collect();
        let shown = text.rsplit_once(r#""$@""#).filter(|_| !words.is_empty());
        let shown =
            shown.map_or(text.clone(), |(start, end)| [start, &words.join(" "), end].concat());
        self.note(&format!("{label}: {shown}"));
        reach.read.push(self.clone.path.join("objects"));
        reach.write.push(exchange.0.clone());
        let started = self.machine.sandbox.as_ref().map(|_| exchange.0.join("started"));
        let mut command = supervised(started.as_ref().map_or("sh", |_| sandbox::PROGRAM), mode);
        if let Some((sandbox, started)) = self.machine.sandbox.as_ref().zip(started.as_ref()) {
            command.args(sandbox.args(&reach, &folder, started)).arg("sh");
        }
        command.args(["-c", &text, "sh"]).args(args).current_dir(folder);
        let mut inherited = self.inherited(&pass_env);
        if !python_path.is_empty() {
            let passed = inherited.iter().filter(|(name, _)| name == "PYTHONPATH");
            let passed = passed.flat_map(|(_, folders)| env::split_paths(folders));
            let folders = env::join_paths(python_path.into_iter().chain(passed));
            inherited.push(("PYTHONPATH".into(), folders.context("cannot set PYTHONPATH")?));
        }
        command.env_clear().envs(inherited);
        command.envs(self.variables.iter().cloned().chain(variables));
        command.env("GATERAFT_REPORT", exchange.report());
        Process::spawn(command, has_transcript, started)
            .with_context(|| format!("cannot start {label}"))
    }
}
