//! A user's shell command, and what it is given.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use super::sandbox::{Confinement, SandboxAccess};

pub(crate) type Variables = Vec<(&'static str, OsString)>;

pub(crate) struct Script {
    /// The text for `sh -c`, which gets `args` as its `"$@"`.
    pub text: String,
    pub args: Vec<OsString>,
    pub folder: PathBuf,
    pub variables: Variables,
    pub pass_env: Vec<String>,
    pub python_path: Vec<PathBuf>,
    /// The worker's variables that it does not get, although they are passed.
    pub withheld_env: Vec<&'static str>,
    /// `None` on a worker without a sandbox.
    pub confinement: Option<Arc<Confinement>>,
    pub sandbox_access: SandboxAccess,
}
