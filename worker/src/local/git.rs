//! Running git: without a shell, a prompt or a hook, and with a time limit.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Stdio;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};
use tokio::time::timeout;

use crate::secrets::mask;
use crate::supervisor::{Mode, supervised};

const TIME_LIMIT: Duration = Duration::from_secs(30 * 60);
const OUTPUT_BYTES: u64 = 64 * 1024 * 1024;

/// If the worker itself was started from a git hook, these would point git at that repository.
pub(super) const REPOSITORY_VARIABLES: [&str; 7] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
];

/// These wait on a remote or start other gits, so they run under a supervisor. When their step is
/// stopped or the worker is killed, it ends them with a signal that lets git remove its locks.
const SUPERVISED_VERBS: [&str; 6] = ["fetch", "push", "ls-remote", "submodule", "lfs", "gc"];
/// By default git syncs neither, and a power loss could take a commit that the log names.
pub(super) const DURABLE: &str = "core.fsync=objects,reference";

/// What `git lfs install` sets. It acts only on files whose attributes ask for it.
pub(super) const LFS_FILTER: [&str; 4] = [
    "filter.lfs.clean=git-lfs clean -- %f",
    "filter.lfs.smudge=git-lfs smudge -- %f",
    "filter.lfs.process=git-lfs filter-process",
    "filter.lfs.required=true",
];

const SETTINGS: [&str; 10] = [
    "core.splitIndex=false",
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    // A checkout must hold the commit's bytes, whatever the worker's account prefers.
    "core.autocrlf=false",
    "lfs.fetchinclude=",
    "lfs.fetchexclude=",
    // The secret check looks for large files in the clone.
    "lfs.storage=lfs",
    "core.quotePath=false",
    // A collection in the background could drop objects that a step has not yet given a ref.
    "gc.auto=0",
    "maintenance.auto=false",
];

pub(super) struct Git {
    command: Command,
    verb: &'static str,
    input: Vec<u8>,
}

/// git ran to its end and failed, which says more than that it could not start or was killed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Refusal(String);

impl Git {
    pub fn new(git_dir: &Path, verb: &'static str) -> Self {
        Self::with_settings(git_dir, &[], verb)
    }

    /// Each setting is `name=value`, and overrides the usual ones.
    pub fn with_settings(git_dir: &Path, settings: &[String], verb: &'static str) -> Self {
        let mut command = if SUPERVISED_VERBS.contains(&verb) {
            supervised("git", if verb == "push" { Mode::Push } else { Mode::Git })
        } else {
            let mut command = Command::new("git");
            // Its own group keeps a Ctrl-C for the worker from looking like a failure of the step.
            command.process_group(0).kill_on_drop(true);
            command
        };
        for variable in REPOSITORY_VARIABLES {
            command.env_remove(variable);
        }
        let usual = SETTINGS.into_iter().chain(LFS_FILTER).chain([DURABLE]);
        let settings = usual.chain(settings.iter().map(String::as_str));
        command.args(settings.flat_map(|setting| ["-c", setting])).arg(verb);
        command.env("GIT_DIR", git_dir).env("GIT_NO_REPLACE_OBJECTS", "1");
        command.env_remove("GIT_LFS_SKIP_SMUDGE");
        command.env("GIT_TERMINAL_PROMPT", "0").env("GCM_INTERACTIVE", "never");
        // A desktop's askpass opens a window. One that the worker's environment requires is a script.
        if std::env::var_os("SSH_ASKPASS_REQUIRE").is_none() {
            command.env_remove("SSH_ASKPASS").env("SSH_ASKPASS_REQUIRE", "never");
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self { command, verb, input: Vec::new() }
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

    pub fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    pub fn spawn(&mut self) -> Result<Child> {
        self.command.spawn().context("cannot run git")
    }

    /// Its output, without the final line break.
    pub async fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes().await?).trim_end().into())
    }

    pub async fn bytes(self) -> Result<Vec<u8>> {
        Ok(self.run(0).await?.1)
    }

    /// For a git that says yes with the status 0 and no with 1. Its output comes with either.
    pub async fn answer(self) -> Result<(bool, Vec<u8>)> {
        self.run(1).await
    }

    async fn run(mut self, highest_status: i32) -> Result<(bool, Vec<u8>)> {
        let mut child = self.spawn()?;
        let Self { verb, input, .. } = self;
        let (mut stdin, stdout) =
            child.stdin.take().zip(child.stdout.take()).context("git has no pipes")?;
        let feed = async move {
            // If git stops reading, its exit status says why.
            stdin.write_all(&input).await.ok();
            // To a supervisor, the end of its input means stop.
            SUPERVISED_VERBS.contains(&verb).then_some(stdin)
        };
        let read = async move {
            let mut output = Vec::new();
            stdout.take(OUTPUT_BYTES + 1).read_to_end(&mut output).await.map(|_| output)
        };
        let all = async { tokio::join!(feed, read, child.wait_with_output()) };
        let late = || format!("git {verb} took over {}", humantime::format_duration(TIME_LIMIT));
        let (_, output, ended) = timeout(TIME_LIMIT, all).await.with_context(late)?;
        let (output, ended) = (output?, ended?);
        ensure!(
            output.len() as u64 <= OUTPUT_BYTES,
            "git {verb} gave over {} MiB",
            OUTPUT_BYTES >> 20
        );
        let said = without_credentials(String::from_utf8_lossy(&ended.stderr).trim());
        match ended.status.code() {
            Some(status) if status <= highest_status => Ok((status == 0, output)),
            Some(_) => bail!(Refusal(format!("git {verb} failed: {said}"))),
            None => bail!("git {verb} was killed: {said}"),
        }
    }
}

/// A URL can hold a secret in its login, even one with a slash in its password, and in its query.
fn without_credentials(message: &str) -> String {
    static URL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"://(?:[^/\s:]*:\S*@|[^/\s]+@)?([^\s?'"]*)(?:\?[^\s'"]*)?"#)
            .expect("it is valid")
    });
    mask(&URL.replace_all(message, "://$1"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_login_and_the_query_of_a_url_are_left_out_of_messages() {
        for url in [
            "https://bot:p@ss@git.example/shop.git/",
            "https://bot:p/ss@git.example/shop.git/",
            "https://token@git.example/shop.git/",
            "https://git.example/shop.git/?access=word&x=1",
        ] {
            let message = super::without_credentials(&format!("cannot reach '{url}': why?"));
            assert_eq!(message, "cannot reach 'https://git.example/shop.git/': why?");
        }
    }
}
