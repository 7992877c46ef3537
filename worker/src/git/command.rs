//! Running git: without a shell, a prompt or a hook, and with a time limit.
//!
//! Only a git that reaches a remote reads the account's settings, for its credentials. Dozens of
//! settings alter what a checkout, a merge or a commit holds, so every other git reads none.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::failure::{GitFailure, error_text};
use super::settings::{DURABLE, FILE_SETTINGS, LFS_FILTER, SETTINGS};
use super::stall::{Progress, StallLimit};
use crate::process::environment::GIT_REPOSITORY_VARIABLES;
use crate::process::supervisor::{Mode, supervised};

const TIME_LIMIT: Duration = Duration::from_secs(30 * 60);
/// How long a remote may send nothing at all. A git server that is at work sends a sign of life.
const STALL_TIME: Duration = Duration::from_secs(5 * 60);
const OUTPUT_BYTES: u64 = 64 * 1024 * 1024;

/// The variables that change what a path or an attribute means. No remote needs them.
const MEANING_VARIABLES: [&str; 6] = [
    "GIT_LITERAL_PATHSPECS",
    "GIT_GLOB_PATHSPECS",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
    "GIT_ATTR_SOURCE",
    "GIT_LFS_SKIP_SMUDGE",
];

const REMOTE_VERBS: [&str; 5] = ["fetch", "push", "ls-remote", "submodule", "lfs"];
/// The verbs that run under a supervisor, since they wait on a remote or start other gits. When
/// their step is stopped or the worker is killed, it ends them with a signal that lets git remove
/// its locks.
const SUPERVISED_VERBS: [&str; 6] = ["fetch", "push", "ls-remote", "submodule", "lfs", "gc"];

/// A path as git gives it, from the top of a checkout.
pub(crate) type GitPath = Vec<u8>;

#[derive(Debug, thiserror::Error)]
#[error("git {0} gave more than the limit of {limit} MiB", limit = OUTPUT_BYTES >> 20)]
pub(crate) struct TooMuchOutput(&'static str);

/// A git command that has not run yet.
pub(crate) struct Git {
    command: Command,
    verb: &'static str,
    input: Vec<u8>,
    is_supervised: bool,
    stall_limit: Option<StallLimit>,
}

impl Git {
    pub fn new(git_dir: &Path, verb: &'static str) -> Self {
        Self::with_settings(git_dir, &[], verb)
    }

    /// A git with more settings. Each is `name=value`, and overrides the usual ones.
    pub fn with_settings(git_dir: &Path, settings: &[String], verb: &'static str) -> Self {
        let mut git = Self::as_account(git_dir, settings, verb);
        if !REMOTE_VERBS.contains(&verb) {
            git.ignore_account_settings();
        }
        git
    }

    /// A git that reads the account's settings, whatever its verb.
    pub fn as_account(git_dir: &Path, settings: &[String], verb: &'static str) -> Self {
        let is_supervised = SUPERVISED_VERBS.contains(&verb);
        let mut command = if is_supervised {
            supervised("git", if verb == "push" { Mode::Push } else { Mode::Git })
        } else {
            let mut command = Command::new("git");
            // Its own group keeps a Ctrl-C for the worker from looking like a failure of the step.
            command.process_group(0).kill_on_drop(true);
            command
        };
        for variable in GIT_REPOSITORY_VARIABLES.into_iter().chain(MEANING_VARIABLES) {
            command.env_remove(variable);
        }
        let usual = SETTINGS.into_iter().chain(FILE_SETTINGS).chain(LFS_FILTER).chain([DURABLE]);
        let settings = usual.chain(settings.iter().map(String::as_str));
        command.args(settings.flat_map(|setting| ["-c", setting])).arg(verb);
        command.env("GIT_DIR", git_dir).env("GIT_NO_REPLACE_OBJECTS", "1");
        command.env("GIT_ATTR_NOSYSTEM", "1");
        command.env("GIT_TERMINAL_PROMPT", "0").env("GCM_INTERACTIVE", "never");
        // A desktop's askpass opens a window. One that the worker's environment requires is a script.
        if std::env::var_os("SSH_ASKPASS_REQUIRE").is_none() {
            command.env_remove("SSH_ASKPASS").env("SSH_ASKPASS_REQUIRE", "never");
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let stall_limit = REMOTE_VERBS.contains(&verb).then(|| StallLimit {
            time: STALL_TIME,
            bytes: 1,
            progress: Progress::default(),
        });
        Self { command, verb, input: Vec::new(), is_supervised, stall_limit }
    }

    /// Has this git reach only what anyone can: HTTP, with no login and none of the account's settings.
    pub fn without_credentials(mut self) -> Self {
        self.ignore_account_settings();
        let authorities = ["GIT_SSL_CAINFO", "GIT_SSL_CAPATH"].into_iter();
        self.command.envs(authorities.filter_map(|name| Some((name, std::env::var_os(name)?))));
        // curl would read the home folder's `.netrc`.
        self.command.env("HOME", "/nonexistent").env_remove("NETRC").env_remove("SSH_ASKPASS");
        self.command.env("GIT_ALLOW_PROTOCOL", "http:https");
        self
    }

    /// Has a supervised `shell` start this git, with none of the worker's variables but its `PATH`.
    /// It then takes no input.
    pub fn through(self, mut shell: Command) -> Self {
        let own = self.command.as_std();
        shell.args(["-c", r#"exec git "$@""#, "sh"]).args(own.get_args()).env_clear();
        shell.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        shell.envs(own.get_envs().filter_map(|(name, value)| Some((name, value?))));
        shell.stdout(Stdio::piped()).stderr(Stdio::piped());
        Self { command: shell, is_supervised: true, ..self }
    }

    fn ignore_account_settings(&mut self) {
        let ours: Vec<_> = self.command.as_std().get_envs().map(|(name, _)| name.into()).collect();
        for (name, _) in std::env::vars_os() {
            let is_gits = name.as_encoded_bytes().starts_with(b"GIT_") && name != "GIT_EXEC_PATH";
            if is_gits && !ours.contains(&name) {
                self.command.env_remove(name);
            }
        }
        self.command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
    }

    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn envs<K: AsRef<OsStr>, V: AsRef<OsStr>>(
        mut self,
        variables: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        self.command.envs(variables);
        self
    }

    pub fn work_tree(mut self, path: &Path) -> Self {
        self.command.env("GIT_WORK_TREE", path).current_dir(path);
        self
    }

    pub fn giving_up_at(self, limit: StallLimit) -> Self {
        Self { stall_limit: Some(limit), ..self }
    }

    pub fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    /// Gives paths to a verb that has `-z` and `--stdin`.
    pub fn paths(self, paths: &[GitPath]) -> Self {
        let input: Vec<u8> =
            paths.iter().flat_map(|path| path.iter().chain(&[0])).copied().collect();
        self.args(["-z", "--stdin"]).input(input)
    }

    pub fn spawn(&mut self) -> Result<Child> {
        self.command.spawn().context("cannot run git")
    }

    /// Runs git, and returns its output without the final line break.
    pub async fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes().await?).trim_end().into())
    }

    pub async fn bytes(self) -> Result<Vec<u8>> {
        Ok(self.run(0).await?.1)
    }

    /// The records of a git that was given `-z`.
    pub async fn records(self) -> Result<Vec<Vec<u8>>> {
        Ok(records(&self.bytes().await?))
    }

    /// Runs a git that says yes with the status 0 and no with 1, and returns that answer and its
    /// output.
    pub async fn yes_or_no(self) -> Result<(bool, Vec<u8>)> {
        self.run(1).await
    }

    async fn run(mut self, highest_status: i32) -> Result<(bool, Vec<u8>)> {
        let mut child = self.spawn()?;
        let (Self { verb, input, is_supervised, stall_limit, .. }, id) = (self, child.id());
        let stall = async {
            let (limit, id) = stall_limit.as_ref().zip(id)?;
            limit.reached_by(id).await;
            Some(limit.time)
        };
        let (mut stdin, stdout) =
            child.stdin.take().zip(child.stdout.take()).context("git has no pipes")?;
        let feed = async move {
            // If git stops reading, its exit status says why.
            stdin.write_all(&input).await.ok();
            // To a supervisor, the end of its input means stop.
            is_supervised.then_some(stdin)
        };
        let read = async move {
            let mut output = Vec::new();
            stdout.take(OUTPUT_BYTES + 1).read_to_end(&mut output).await.map(|_| output)
        };
        let all = async { tokio::join!(feed, read, child.wait_with_output()) };
        let ended = tokio::select! {
            ended = timeout(TIME_LIMIT, all) => ended,
            Some(silence) = stall => bail!(GitFailure::stall(verb, silence)),
        };
        stall_limit.inspect(|limit| limit.progress.end());
        let Ok((_, output, ended)) = ended else {
            let what = format!("took over {}", humantime::format_duration(TIME_LIMIT));
            ensure!(REMOTE_VERBS.contains(&verb), "git {verb} {what}");
            bail!(GitFailure { verb, what });
        };
        let (output, ended) = (output?, ended?);
        ensure!(output.len() as u64 <= OUTPUT_BYTES, TooMuchOutput(verb));
        let said = error_text(&ended.stderr);
        match ended.status.code() {
            Some(status) if status <= highest_status => Ok((status == 0, output)),
            Some(_) => bail!(GitFailure { verb, what: format!("failed: {said}") }),
            None => bail!("git {verb} was killed: {said}"),
        }
    }
}

/// Where a remote is, if that is on this machine.
pub(crate) fn local_path(remote: &str) -> Option<&Path> {
    remote.strip_prefix("file://").or(remote.starts_with('/').then_some(remote)).map(Path::new)
}

pub(crate) fn records(output: &[u8]) -> Vec<Vec<u8>> {
    let ended = output.split_inclusive(|byte| *byte == 0);
    ended.map(|record| record.strip_suffix(&[0]).unwrap_or(record).into()).collect()
}
