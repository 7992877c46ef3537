//! The config that `gateraft init` writes for a checkout.
//!
//! `plan.rs` finds the checkout's projects, and each toolchain has a module that writes its checks.
//! `tests/external/toolchains` runs those checks with the real tools.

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

pub use self::checkout::Checkout;
use self::plan::Check;
pub use self::plan::Plan;

pub fn render(project: &str, base: &str, plan: &Plan) -> String {
    let quoted = |text: &str| toml::Value::from(text).to_string();
    let setup = match &plan.setup {
        Some(setup) => format!("setup = {}\nsetup_network = true", quoted(setup)),
        None => "# setup = \"make deps\"".into(),
    };
    let check = |Check { name, run, path }: &Check| {
        let paths = path.as_ref().map(|path| format!("paths = [{}]\n", quoted(path)));
        let (paths, run) = (paths.unwrap_or_default(), quoted(run));
        // It downloads dependencies, for which bubblewrap would give it no network.
        let rest = "timeout = \"30m\"\nnetwork = true";
        format!("[[gate.check]]\nname = \"{name}\"\n{paths}run = {run}\n{rest}\n")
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
# A task starts on the approved work of those that it comes after, before that is merged.
stack = true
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
