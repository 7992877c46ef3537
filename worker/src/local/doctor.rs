//! Trying what a project needs of this machine, for `gateraft doctor`. It runs none of the
//! project's commands.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gateraft_proto::short;
use gateraft_proto::v1::{Examination, Health, Observation, Tool};
use gateraft_sandbox::{Mirrors, Protection, Reach};
use tokio::time::timeout;

use super::LocalHost;
use crate::forge::rights;
use crate::git::clone::ProjectClone;
use crate::git::failure::GitFailure;
use crate::output::text::shorten;
use crate::process::environment;
use crate::process::sandbox::Sandbox;
use crate::process::supervisor::{Mode, supervised};
use crate::secrets::mask;

const OLDEST_GIT: (u32, u32) = (2, 38);
const DETAIL_BYTES: usize = 1000;
const PUSH_TIME: Duration = Duration::from_secs(30);
const LEAST_FREE_BYTES: u64 = 16 * 1024 * 1024;
/// How git and the system say that a disk is full.
const FULL_DISK: [&str; 3] = ["No space left on device", "Disk quota exceeded", "Out of diskspace"];
const MAKE_ROOM: &str =
    "make room on the disk of the worker's --work-dir, or start it with a smaller --cache-size";
/// A script that prints a program's path, or a shell builtin's name. It tests the file too, since
/// `command -v` accepts any path that exists, even one that the sandbox keeps closed.
const LOOK_UP: &str = r#"it=$(command -v -- "$1") && echo "$it" &&
    case $it in /*) test -f "$it" && test -x "$it" && : < "$it"; esac"#;
const NOT_LOOKED_FOR: &str = "not looked for, since only a run can tell";

pub(crate) async fn observe(
    local: &LocalHost,
    examination: &Examination,
) -> Result<Vec<Observation>> {
    let clone = local.clone_of(&examination.project)?;
    let (major, minor) = OLDEST_GIT;
    let mut observations =
        vec![observation("git", git().await, &format!("install git {major}.{minor} or later"))];
    let fetched = tokio::select! {
        fetched = clone.fetch_branch(&examination.repo, &examination.base) => fetched,
        stall = clone.until_fetches_stall() => Err(stall.into()),
    };
    observations.push(free_space(&local.folder));
    let tip = fetched.as_ref().ok().cloned();
    observations.push(observation(
        "fetch",
        fetched.map(|tip| format!("{} is at {}", examination.base, short(&tip))),
        "correct `repo` or `base`, or give the worker's user git credentials that need no \
         prompt",
    ));
    let handoff = Some(("handoff_repo", &examination.handoff_repo))
        .filter(|_| examination.handoff_repo != examination.repo);
    for (key, remote) in [("repo", &examination.repo)].into_iter().chain(handoff) {
        let Some(tip) = &tip else { break };
        let advice = format!("let the worker's user create and delete refs/gateraft/* in `{key}`");
        observations.push(observation(
            &format!("push to {key}"),
            timeout(PUSH_TIME, push(local, &clone, remote, tip))
                .await
                .unwrap_or_else(|_| Err(GitFailure::stall("push", PUSH_TIME).into())),
            &advice,
        ));
    }
    let sandbox = local.settings.sandbox.as_ref();
    observations.push(describe_sandbox(sandbox));
    let reach = sandbox.map(|it| it.common_reach(&Mirrors::of(&it.account, "")));
    for tool in &examination.tools {
        observations.push(look_for(local, reach.as_ref(), tool).await?);
    }
    observations.extend(examination.pass_env.iter().filter(|name| !environment::is_set(name)).map(
        |name| {
            let advice = "set it where the worker starts, or take it out of `pass_env`";
            Observation::new(Health::Warning, "pass_env", format!("{name} is not set"), advice)
        },
    ));
    if let Some(settings) = &examination.github {
        let (name, repository) = (settings.forge_name(), &settings.repository);
        let advice = format!(
            "check `repository` and `api_url`, and give the worker a token that may write to {repository} in {}",
            settings.token_env()
        );
        let observed =
            async { rights::observe(&*local.forges.forge(settings)?, name, examination).await };
        let failed = |error| vec![observation(name, Err(error), &advice)];
        observations.extend(observed.await.unwrap_or_else(failed));
    }
    Ok(observations)
}

async fn push(local: &LocalHost, clone: &ProjectClone, remote: &str, tip: &str) -> Result<String> {
    let name = format!("refs/gateraft/doctor-{}", local.settings.name);
    let left_over = clone.remote_tip(remote, &name).await?;
    clone.push(remote, &name, left_over.as_deref(), tip).await?;
    clone.delete_refs(remote, std::slice::from_ref(&name)).await?;
    Ok(format!("made and deleted {name}; branches are not tried"))
}

fn free_space(work_folder: &Path) -> Observation {
    let disk = match rustix::fs::statvfs(work_folder) {
        Ok(disk) => disk,
        Err(error) => return observation("disk", Err(error.into()), "mend the work folder's disk"),
    };
    let free = disk.f_bavail * disk.f_frsize;
    let detail = format!("{} MiB are free in the work folder", free >> 20);
    match free {
        // Some file systems do not count their files.
        _ if disk.f_files > 0 && disk.f_favail == 0 => Observation::new(
            Health::Problem,
            "disk",
            "the work folder can hold no more files",
            MAKE_ROOM,
        ),
        ..LEAST_FREE_BYTES => Observation::new(Health::Problem, "disk", detail, MAKE_ROOM),
        _ => Observation::ok("disk", detail),
    }
}

fn describe_sandbox(sandbox: Option<&Sandbox>) -> Observation {
    let Some(sandbox) = sandbox else {
        let detail =
            "none, as `--sandbox` asks: commands have all the rights of the worker's account";
        return Observation::ok("sandbox", detail);
    };
    let protections = sandbox.protections();
    let names = Vec::from_iter(protections.iter().map(|it| it.name())).join(", ");
    let detail = format!("{} protects {names}", sandbox.name());
    let is_whole =
        [Protection::FileAttributes, Protection::Signals].iter().all(|it| protections.contains(it));
    if is_whole && !protections.contains(&Protection::OwnUnixSockets) {
        return Observation::ok("sandbox", detail);
    }
    let advice = "this kernel or container limits Landlock, as docs/sandbox.md explains; \
                  `--sandbox bubblewrap` has no such limit";
    Observation::new(Health::Warning, "sandbox", detail, advice)
}

/// The real path of a program that exists, and that the sandbox keeps closed.
fn closed_program(sandbox: &Sandbox, reach: &Reach, program: &str) -> Option<PathBuf> {
    let file =
        if program.contains('/') { program.into() } else { sandbox.account.program(program)? };
    file.canonicalize().ok().filter(|file| !reach.can_read(file))
}

async fn look_for(
    local: &LocalHost,
    reach: Option<&Reach>,
    Tool { used_by, command, optional }: &Tool,
) -> Result<Observation> {
    let Some(program) = first_program(command) else {
        return Ok(Observation::ok(used_by, NOT_LOOKED_FOR));
    };
    let mut shell = match local.settings.sandbox.as_ref().zip(reach) {
        Some((sandbox, reach)) => sandbox.shell(reach, Path::new("/"), false, Mode::Command, &[]),
        None => supervised("sh", Mode::Command),
    };
    let shell = shell.args(["-c", LOOK_UP, "sh", &program]).stdout(Stdio::piped());
    let mut shell = shell.stderr(Stdio::null()).spawn().context("cannot run sh")?;
    let _control_pipe = shell.stdin.take();
    let found = shell.wait_with_output().await?;
    let path = String::from_utf8_lossy(&found.stdout);
    let path = path.trim();
    if found.status.success() {
        return Ok(Observation::ok(
            used_by,
            if path.contains('/') { path } else { NOT_LOOKED_FOR },
        ));
    }
    let confined = local.settings.sandbox.as_ref().zip(reach);
    let closed = confined.and_then(|(sandbox, reach)| closed_program(sandbox, reach, &program));
    let (fault, advice) = match (&*program, path) {
        _ if let Some(folder) = closed.as_deref().and_then(Path::parent) => (
            "is outside the sandbox",
            format!("start the worker with `--sandbox-read {}`", folder.display()),
        ),
        ("source", _) => ("is not found", "write `.` for it, since commands run in sh".into()),
        (_, "") => ("is not found", "install it on the worker's PATH".into()),
        _ => ("is not a file that can be run", "run `chmod +x` on it".into()),
    };
    let health = if *optional { Health::Warning } else { Health::Problem };
    Ok(Observation::new(health, used_by, format!("{program} {fault}"), advice))
}

fn observation(subject: &str, outcome: Result<String>, advice: &str) -> Observation {
    match outcome {
        Ok(detail) => Observation::ok(subject, detail),
        Err(error) => {
            let text = format!("{error:#}");
            let advice = match FULL_DISK.iter().any(|words| text.contains(words)) {
                true if text.contains("remote: ") => "make room on the disk of the git remote",
                true => MAKE_ROOM,
                false if GitFailure::is_stall(&error) => {
                    "mend the git server, or the network or proxy on the way to it"
                }
                false => advice,
            };
            let detail = shorten(mask(&text), DETAIL_BYTES);
            Observation::new(Health::Problem, subject, detail, advice)
        }
    }
}

async fn git() -> Result<String> {
    let said = tokio::process::Command::new("git").arg("version").output().await;
    let said = String::from_utf8_lossy(&said.context("cannot run git")?.stdout).trim().to_owned();
    let mut numbers = said.split([' ', '.']).filter_map(|word| word.parse().ok());
    ensure!(numbers.next().zip(numbers.next()) >= Some(OLDEST_GIT), "{said} is too old");
    Ok(said)
}

/// The program that a command starts with. `None` if it is a file of the worktree, or is known only
/// once the shell has run something.
fn first_program(command: &str) -> Option<String> {
    let is_plain = |c: char| c.is_alphanumeric() || "/._+- ".contains(c);
    let mut words = shlex::Shlex::new(command);
    let mut word = words.next()?;
    while word.contains('=') || word == "exec" {
        if word.starts_with("PATH=") || word.contains(['(', '`']) {
            return None;
        }
        word = words.next()?;
    }
    let word = word.split([';', '&', '|', '<', '>']).next()?;
    let is_relative = word.contains('/') && !word.starts_with('/');
    (!word.is_empty() && word.chars().all(is_plain) && !is_relative).then(|| word.into())
}

#[cfg(test)]
mod tests {
    use super::first_program;

    #[test]
    fn only_a_program_that_the_shell_would_look_for_is_looked_for() {
        for (command, program) in [
            ("cargo test", Some("cargo")),
            ("# Lint first.\nCI=1 exec npm test", Some("npm")),
            ("make; make check", Some("make")),
            ("'/opt/my tools/scan' .", Some("/opt/my tools/scan")),
            (".venv/bin/pytest", None),
            ("$HOME/agent", None),
            ("(cd web && npm test)", None),
            ("PATH=node_modules/.bin:$PATH jest", None),
            ("N=$(nproc --all) make", None),
        ] {
            assert_eq!(first_program(command).as_deref(), program, "{command}");
        }
    }
}
