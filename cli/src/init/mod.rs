//! The config that `gateraft init` writes for a checkout.
//!
//! `plan.rs` finds the checkout's projects, and each toolchain has a module that writes its checks.
//! `tests/external/toolchains` runs those checks with the real tools.

mod agent;
mod cargo;
mod checkout;
mod forge;
mod go;
mod make;
mod node;
mod plan;
mod python;
mod script;
#[cfg(test)]
mod tests;

pub use self::agent::Agent;
pub use self::checkout::Checkout;
pub use self::forge::Forge;
use self::plan::Check;
pub use self::plan::Plan;

/// Where approved work goes.
pub enum Target {
    /// The checkout itself. A forge that its remote is on is only written as a comment.
    Checkout(Option<Forge>),
    PullRequests(Forge),
}

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

fn forge_tables(forge: &Forge) -> String {
    let api_url = forge.api_url.as_ref().map(|url| format!("api_url = {}\n", quoted(url)));
    format!(
        "[{}]\nrepository = {}\n{}",
        forge.table,
        quoted(&forge.repository),
        api_url.unwrap_or_default()
    )
}

/// The value of `repo`, and the lines about the forge.
fn render_target(target: &Target) -> (String, String) {
    let intake = "\n# With an agent, an issue becomes a task when someone with write access gives it this label.\n\
        # [intake]\n# label = \"gateraft\"\n\n";
    match target {
        Target::Checkout(None) => (quoted("."), String::new()),
        Target::Checkout(Some(forge)) => {
            let tables =
                String::from_iter(forge_tables(forge).lines().map(|line| format!("# {line}\n")));
            let (repo, token) = (quoted(&forge.repo), forge.token_variable());
            let text = format!(
                "# For pull requests, set `repo` to {repo}, and give workers a token in {token}.\n{tables}{intake}"
            );
            (quoted("."), text)
        }
        Target::PullRequests(forge) => {
            let (tables, token) = (forge_tables(forge), forge.token_variable());
            let text = format!(
                "# Approved work becomes a pull request. Workers need a token in {token}.\n{tables}{intake}"
            );
            (quoted(&forge.repo), text)
        }
    }
}

/// The text of the config.
pub fn render(project: &str, base: &str, plan: &Plan, target: &Target, agent: Agent) -> String {
    let ((repo, forge), agent) = (render_target(target), agent.table());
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
repo = {repo}
base = {base}
max_gate_corrections = 3
task_budget_usd = 5.0
# A task starts on the approved work of those that it comes after, before that is merged.
stack = true
# Runs in each new worktree, before the agent or the checks.
{setup}

{agent}
{forge}[[gate]]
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
