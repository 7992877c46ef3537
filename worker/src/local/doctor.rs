//! Trying what a project needs of this machine, for `gateraft doctor`. It runs none of the
//! project's commands.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use gateraft_proto::short;
use gateraft_proto::v1::{Examination, GitHub, Health, Observation, Tool};

use super::LocalHost;
use crate::git::clone::ProjectClone;
use crate::output::text::shorten;
use crate::process::environment;
use crate::secrets::mask;

const OLDEST_GIT: (u32, u32) = (2, 38);
const DETAIL_BYTES: usize = 1000;
/// A script that prints a program's path, or a shell builtin's name. It tests the file too, since
/// `command -v` accepts any path that exists.
const LOOK_UP: &str = r#"it=$(command -v -- "$1") && echo "$it" &&
    case $it in /*) test -f "$it" && test -x "$it"; esac"#;
const NOT_LOOKED_FOR: &str = "not looked for, since only a run can tell";

pub(crate) async fn observe(
    local: &LocalHost,
    examination: &Examination,
) -> Result<Vec<Observation>> {
    let clone = local.clone_of(&examination.project)?;
    let (major, minor) = OLDEST_GIT;
    let mut observations =
        vec![observation("git", git().await, &format!("install git {major}.{minor} or later"))];
    let fetched = clone.fetch_branch(&examination.repo, &examination.base).await;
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
            push(local, &clone, remote, tip).await,
            &advice,
        ));
    }
    for tool in &examination.tools {
        observations.push(look_for(local, tool).await?);
    }
    observations.extend(examination.pass_env.iter().filter(|name| !environment::is_set(name)).map(
        |name| {
            let advice = "set it where the worker starts, or take it out of `pass_env`";
            Observation::new(Health::Warning, "pass_env", format!("{name} is not set"), advice)
        },
    ));
    if let Some(settings) = &examination.github {
        let advice = format!(
            "give the worker a token for {} in {}",
            settings.repository,
            settings.token_env()
        );
        observations.push(observation(
            "GitHub",
            read_pull_requests(local, settings).await,
            &advice,
        ));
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

async fn look_for(
    local: &LocalHost,
    Tool { used_by, command, optional }: &Tool,
) -> Result<Observation> {
    let Some(program) = first_program(command) else {
        return Ok(Observation::ok(used_by, NOT_LOOKED_FOR));
    };
    let sandbox = local.settings.sandbox.as_ref();
    let mut shell = sandbox.map_or_else(|| Command::new("sh"), |sandbox| sandbox.trial("sh"));
    shell.args(["-c", LOOK_UP, "sh", &program]);
    let found = tokio::process::Command::from(shell).output().await.context("cannot run sh")?;
    let path = String::from_utf8_lossy(&found.stdout);
    let path = path.trim();
    if found.status.success() {
        return Ok(Observation::ok(
            used_by,
            if path.contains('/') { path } else { NOT_LOOKED_FOR },
        ));
    }
    let more = if sandbox.is_some() { ", and give its folder to --sandbox-read" } else { "" };
    let (fault, advice) = match (&*program, path) {
        ("source", _) => ("is not found", "write `.` for it, since commands run in sh".into()),
        (_, "") => ("is not found", format!("install it on the worker's PATH{more}")),
        _ => ("is not a file that can be run", "run `chmod +x` on it".into()),
    };
    let health = if *optional { Health::Warning } else { Health::Problem };
    Ok(Observation::new(health, used_by, format!("{program} {fault}"), advice))
}

async fn read_pull_requests(local: &LocalHost, settings: &GitHub) -> Result<String> {
    local.forges.forge(settings)?.list_from("gateraft/doctor").await?;
    Ok("the token can read pull requests; writing is not tried".into())
}

fn observation(subject: &str, outcome: Result<String>, advice: &str) -> Observation {
    match outcome {
        Ok(detail) => Observation::ok(subject, detail),
        Err(error) => {
            let detail = shorten(mask(&format!("{error:#}")), DETAIL_BYTES);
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
