//! Lending a confined agent its logins for one run, and taking them back.

use std::time::Duration;

use anyhow::{Context, Result};
use gateraft_proto::v1::AgentTool;
use gateraft_proto::v1::agent_tool::Program;
use gateraft_sandbox::{AccountFile, Loan};
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::clouds::Cloud;
use super::{logins, presets};
use crate::process::child::Exit;
use crate::process::environment;
use crate::process::sandbox::Sandbox;
use crate::process::script::Script;
use crate::workspace::LocalWorkspace;

/// How often a run looks whether another has renewed its login.
const RENEWAL_INTERVAL: Duration = Duration::from_millis(100);

/// Gives a confined agent the logins of its tool, and of the clouds that this is set to use.
pub(super) async fn lend(
    workspace: &mut LocalWorkspace,
    tool: &AgentTool,
    script: &mut Script,
) -> Result<Option<Loan>> {
    let host = workspace.host.clone();
    let Some((Sandbox { account, .. }, confinement)) =
        host.sandbox.as_ref().zip(script.confinement.as_ref())
    else {
        return Ok(None);
    };
    let logins = match &tool.program {
        Some(Program::Preset(name)) if let Some(preset) = presets::find(name) => {
            let clouds = (preset.clouds)(tool, &environment::of_worker().collect());
            clouds.into_iter().map(Cloud::login).chain([preset.login]).collect()
        }
        Some(Program::Run(command) | Program::Acp(command)) => logins::named_in(command),
        _ => Vec::new(),
    };
    // Without its variable, a tool looks in the home folder, where the copies are.
    script.withheld_env.extend(logins.iter().filter_map(|login| login.variable));
    script.sandbox_access.read.extend(logins.iter().flat_map(|login| login.named_files(account)));
    let files = Vec::from_iter(logins.iter().flat_map(|login| login.files_of(account)));
    while files.iter().any(AccountFile::is_being_renewed) {
        workspace.stop.run_until_cancelled(sleep(RENEWAL_INTERVAL)).await.context(Exit::Stopped)?;
    }
    let loan = confinement.home.borrow(files).context("cannot copy the agent's login")?;
    learn_tokens(workspace);
    Ok(Some(loan))
}

/// Ends the loan, once the agent has ended.
pub(super) async fn take_back(workspace: &mut LocalWorkspace, loan: Option<Loan>) {
    if let Some(loan) = loan {
        spawn_blocking(|| drop(loan)).await.ok();
        learn_tokens(workspace);
    }
}

/// Adds to the attempt's secrets the tokens that have been renewed since it began.
pub(crate) fn learn_tokens(workspace: &mut LocalWorkspace) {
    if let Some(Sandbox { account, .. }) = &workspace.host.sandbox {
        workspace.secrets = workspace.secrets.with(logins::tokens(account)).into();
    }
}
