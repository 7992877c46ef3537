//! The flags with which `worker` and `dev` confine commands.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use gateraft_worker::Sandbox;

/// The label of a worker that confines its commands. No other worker may have it, so a project can
/// require a sandbox with it.
const CONFINED_LABEL: &str = "confined";
/// The same for a worker with bubblewrap, which also keeps commands off the network.
const BUBBLEWRAP_LABEL: &str = "sandbox";

#[derive(clap::Args)]
pub struct SandboxArgs {
    /// What keeps agents and checks from the account's files and processes
    #[arg(long, value_name = "KIND", default_value = "landlock")]
    sandbox: Kind,
    /// A further path that confined commands may read
    #[arg(long, value_name = "PATH")]
    sandbox_read: Vec<PathBuf>,
    /// A further path that confined commands may write
    #[arg(long, value_name = "PATH")]
    sandbox_write: Vec<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    Landlock,
    Bubblewrap,
    None,
}

impl SandboxArgs {
    /// The sandbox, if one is asked for. No command can read `private`, nor the folders in which
    /// gateraft keeps the account's tokens and data.
    pub fn open<'a>(&self, private: impl IntoIterator<Item = &'a Path>) -> Result<Option<Sandbox>> {
        let mut sandbox = match self.sandbox {
            Kind::Landlock => Sandbox::landlock().map_err(|error| {
                anyhow!(
                    "commands cannot be confined: {error:#}; use `--sandbox bubblewrap`, or \
                     `--sandbox none` to give them all the rights of this account"
                )
            })?,
            Kind::Bubblewrap => Sandbox::bubblewrap()?,
            Kind::None => return Ok(None),
        };
        sandbox.open_paths(&self.sandbox_read, &self.sandbox_write)?;
        private.into_iter().try_for_each(|folder| sandbox.keep_private(folder))?;
        for folder in [dirs::state_dir(), dirs::data_local_dir()].into_iter().flatten() {
            sandbox.keep_private(&folder.join("gateraft"))?;
        }
        Ok(Some(sandbox))
    }
}

/// The worker's labels: those that it was given, and those that its sandbox earns it.
pub fn labels(mut given: Vec<String>, sandbox: Option<&Sandbox>) -> Result<Vec<String>> {
    for own in [CONFINED_LABEL, BUBBLEWRAP_LABEL] {
        let is_given = given.iter().any(|label| label.eq_ignore_ascii_case(own));
        ensure!(!is_given, "the label {own} comes only with --sandbox");
    }
    given.extend(sandbox.map(|_| CONFINED_LABEL.into()));
    given.extend(sandbox.filter(|it| !it.is_landlock()).map(|_| BUBBLEWRAP_LABEL.into()));
    Ok(given)
}
