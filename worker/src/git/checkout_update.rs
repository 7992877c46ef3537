//! Landing on a branch that is checked out in a repository on this machine, as with `gateraft dev`.
//!
//! git refuses such a push, or with a setting takes it only if the checkout is clean. So that one push is
//! received with a hook of ours, which updates the files as a fast-forward would. The repository's own
//! settings and hooks stay as they are.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::Result;

use super::command::{Git, local_path};
use super::settings::DURABLE;

/// What starts each line in which the hook says why it has refused.
const MARK: &str = "gateraft-checkout: ";

/// One push to a branch that may be checked out.
pub(crate) struct CheckoutUpdate<'a> {
    /// An empty folder for the hooks.
    pub hooks: PathBuf,
    pub branch: &'a str,
    pub from: &'a str,
    pub to: &'a str,
}

impl CheckoutUpdate<'_> {
    /// Whether the remote is a repository on this machine.
    pub fn is_possible_at(remote: &str) -> bool {
        local_path(remote).is_some()
    }

    /// Writes the hook, and has the push use it.
    pub(super) fn prepare(&self, push: Git) -> Result<Git> {
        fs::write(self.hooks.join("receive.sh"), include_str!("checkout_update/receive.sh"))?;
        let hook = self.hooks.join("push-to-checkout");
        fs::write(&hook, include_str!("checkout_update/push-to-checkout.sh"))?;
        fs::set_permissions(hook, fs::Permissions::from_mode(0o700))?;
        let push = push.envs([("GATERAFT_HOOKS", &self.hooks)]).envs([
            ("GATERAFT_BRANCH", self.branch),
            ("GATERAFT_FROM", self.from),
            ("GATERAFT_DURABLE", DURABLE),
        ]);
        Ok(push.args([r#"--receive-pack=sh "$GATERAFT_HOOKS/receive.sh""#]))
    }
}

/// What the user can do, if git's words say that a checkout is why the push was refused.
pub(crate) fn explain_refusal(branch: &str, said: &str) -> Option<String> {
    // git's own advice for this would leave the checkout out of step with its branch.
    if said.contains("branch is currently checked out") {
        return Some(format!(
            "{branch} is checked out in the repository, so git refused the push; switch to another \
             branch there, or run `git config receive.denyCurrentBranch updateInstead`"
        ));
    }
    let lines = said.lines().filter_map(|line| Some(line.split_once(MARK)?.1));
    Some(Vec::from_iter(lines.map(str::trim_end)).join("\n")).filter(|text| !text.is_empty())
}
