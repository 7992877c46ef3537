//! `gateraft init`: a first config for the checkout that the user is in.
//!
//! `plan.rs` finds the checkout's projects, and each toolchain has a module that writes its checks.
//! `tests/toolchains` runs those checks with the real tools.

mod cargo;
mod checkout;
mod go;
mod make;
mod node;
mod plan;
mod python;
mod script;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use self::checkout::Checkout;
use self::plan::{Check, Plan};
use crate::files::config::FILE_NAME;
use crate::{git, terminal};

pub fn run() -> Result<()> {
    let top = git::checkout()?;
    let path = top.join(FILE_NAME);
    ensure!(!path.exists(), "{} exists already; edit it, or delete it first", path.display());
    let project = name_from(&top.file_name().unwrap_or_default().to_string_lossy(), "project");
    let (base, plan) = (base_branch(&top)?, Plan::of(&Checkout::read(&top)?)?);
    let text = render(&project, &base, &plan);
    let written = File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes()));
    written.with_context(|| format!("cannot write {}", path.display()))?;

    let qa = match plan.summaries.is_empty() {
        true => "No test command was recognised: put yours in the gate qa.".into(),
        false => format!("QA runs {}, and SecOps looks for secrets.", plan.summaries.join(" and ")),
    };
    Ok(terminal::line(&format!(
        "Wrote {}. {qa}\nChanges are judged against the branch {base}; if that is not what you merge into, change `base`.\n\n\
         Next:\n  gateraft dev\n  gateraft task submit {project} --title \"My change\" --branch BRANCH\n\n\
         To have an agent write and correct changes, fill in [agent].",
        path.display()
    ))?)
}

/// A name that is safe in a git ref, from any text.
pub fn name_from(text: &str, otherwise: &str) -> String {
    let slug: String = slug::slugify(text).chars().take(40).collect();
    Some(slug.trim_end_matches('-')).filter(|slug| !slug.is_empty()).unwrap_or(otherwise).into()
}

/// The user may be on a feature branch, so the current branch is the last guess.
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

fn render(project: &str, base: &str, plan: &Plan) -> String {
    let quoted = |text: &str| toml::Value::from(text).to_string();
    let setup = match &plan.setup {
        Some(setup) => format!("setup = {}", quoted(setup)),
        None => "# setup = \"make deps\"".into(),
    };
    let check = |Check { name, run, path }: &Check| {
        let paths = path.as_ref().map(|path| format!("paths = [{}]\n", quoted(path)));
        let (paths, run) = (paths.unwrap_or_default(), quoted(run));
        format!("[[gate.check]]\nname = \"{name}\"\n{paths}run = {run}\ntimeout = \"30m\"\n")
    };
    let (base, checks) =
        (quoted(base), plan.checks.iter().map(check).collect::<Vec<_>>().join("\n"));
    format!(
        r#"project = "{project}"
# A git URL, or a path from this file. Workers fetch from it and push to it.
repo = "."
base = {base}
max_gate_corrections = 3
task_budget_usd = 5.0
# Runs in each new worktree, before the agent or the checks.
{setup}

# The agent edits the files in its current folder, as the file $GATERAFT_PROMPT_FILE asks.
# Without one, you submit branches and make the corrections yourself.
# [agent]
# run = 'my-agent < "$GATERAFT_PROMPT_FILE"'

[[gate]]
name = "qa"

# Exit status 0 approves, and 1 to 125 asks for changes.
{checks}
[[gate]]
name = "secops"

[[gate.check]]
name = "secrets"
builtin = "secrets"
"#
    )
}
