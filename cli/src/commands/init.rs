//! `gateraft init`: a first config for the checkout that the user is in.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::command_line::Globals;
use crate::dev::first_commands;
use crate::files::config::FILE_NAME;
use crate::git;
use crate::init::{Agent, Checkout, Forge, Plan, Target, render};
use crate::names::checkout_name;
use crate::output::terminal;

/// Write gateraft.toml for the repository that you are in
#[derive(clap::Args)]
#[command(after_help = "gateraft init")]
pub struct Args {
    /// Send approved work to the remote `origin` as pull requests, in place of merging it here
    #[arg(long)]
    pull_requests: bool,
    /// The agent that is to write changes [default: the first of these that is installed]
    #[arg(long, value_name = "NAME")]
    agent: Option<Agent>,
}

pub async fn run(args: Args, _: &Globals) -> Result<()> {
    let top = git::checkout()?;
    let path = top.join(FILE_NAME);
    ensure!(!path.exists(), "{} exists already; edit it, or delete it first", path.display());
    let project = checkout_name(&top);
    let (base, plan) = (base_branch(&top)?, Plan::of(&Checkout::read(&top)?)?);
    let origin = git::run(&top, &["config", "remote.origin.url"]).unwrap_or_default();
    let (target, forge) = match (Forge::of(&origin).await, args.pull_requests) {
        (None, true) if origin.is_empty() => bail!("this checkout has no remote `origin`"),
        (None, true) => {
            bail!("the remote `origin` is not on GitHub, Gitea or Forgejo, or does not answer")
        }
        (None, false) => (Target::Checkout(None), String::new()),
        (Some(forge), true) => {
            let (name, token) = (forge.name(), forge.token_variable());
            let said = format!("Approved work becomes a pull request on {name}, so set {token}.\n");
            (Target::PullRequests(forge), said)
        }
        (Some(forge), false) => {
            let (name, table) = (forge.name(), forge.table);
            let said = format!(
                "`origin` is on {name}. To have approved work become pull requests there, see [{table}].\n"
            );
            (Target::Checkout(Some(forge)), said)
        }
    };
    let installed = Agent::installed();
    let agent = args.agent.or(installed.first().copied()).unwrap_or(Agent::None);
    let text = render(&project, &base, &plan, &target, agent);
    let written = File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes()));
    written.with_context(|| format!("cannot write {}", path.display()))?;

    let qa = match plan.summaries.is_empty() {
        true => "No test command was recognised: put yours in the gate qa.".into(),
        false => format!("QA runs {}, and SecOps looks for secrets.", plan.summaries.join(" and ")),
    };
    let others = Vec::from_iter(installed.iter().filter(|it| **it != agent).map(|it| it.name()))
        .join(" and ");
    let others = if others.is_empty() { others } else { format!(" Also installed: {others}.") };
    let (advice, commands) = (agent.advice(), first_commands(agent != Agent::None));
    Ok(terminal::line(&format!(
        "Wrote {}. {qa}\nChanges are judged against the branch {base}; if that is not what you merge into, change `base`.\n{advice}{others}\n{forge}\n\
         Next:\n  gateraft doctor --gates    # do the checks pass now, and can they fail?\n  gateraft dev               # leave it running\n{commands}",
        path.display()
    ))?)
}

/// Guesses the branch that the user merges into. The current branch is the last choice, since it
/// may be a feature branch.
fn base_branch(top: &Path) -> Result<String> {
    let head_of = |name| git::run(top, &["symbolic-ref", "--short", name]).unwrap_or_default();
    let (of_origin, current) = (head_of("refs/remotes/origin/HEAD"), head_of("HEAD"));
    let exists = |name: &&str| {
        git::run(top, &["show-ref", "--verify", &format!("refs/heads/{name}")]).is_ok()
    };
    let base =
        [of_origin.trim_start_matches("origin/"), "main", "master", "trunk", "develop", &current]
            .into_iter()
            .find(exists);
    Ok(base
        .context("the repository has no branch with a commit yet; commit something first")?
        .into())
}
