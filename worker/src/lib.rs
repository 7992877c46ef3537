//! A gateraft worker. It speaks only the public gRPC API, and shares no disk with anyone.
//!
//! [`run`] is the loop that takes steps and reports them. It does its git and runs its commands
//! through a [`Host`]: [`LocalHost`] in production, and another in the simulation.
//!
//! Each folder uses only those in the rows below its own:
//!
//! | Folders | Their job |
//! |---|---|
//! | `session/`, `local/` | The link to the leader; the real [`Host`] |
//! | `attempt/` | One attempt at a step, and its result |
//! | `checks/` | Each kind of check, and the reports that checks write |
//! | `agents/` | Running a dev agent or a reviewer |
//! | `workspace/`, `host/` | An attempt's folder, log and commands; the traits that stand for them |
//! | `worktree/`, `forge/` | The checked-out files; pull requests and issues |
//! | `git/`, `cache/` | Running git, and a project's bare clone; builds of the base |
//! | `process/` | A command's variables, sandbox and supervisor |
//! | `output/` | Logs, and the text that commands print |
//! | `files/`, `secrets/` | Reading and removing files safely; recognising secrets |

mod agents;
mod attempt;
mod cache;
pub mod catalog;
mod checks;
mod files;
pub mod forge;
#[cfg(test)]
mod fuzz;
mod git;
mod host;
mod local;
mod mending;
mod output;
mod process;
mod register;
mod secrets;
mod session;
mod workspace;
mod worktree;

/// The id of one attempt at a step. The API calls it a token.
pub use gateraft_proto::v1::Token as AttemptId;
pub use gateraft_sandbox::remove_all;

pub use self::files::patterns::PathPatterns;
pub use self::host::Host;
pub use self::host::agent::{AgentEnd, AgentJob, AgentReporter, AgentRun, ProviderOutage};
pub use self::host::candidates::{BaseCommit, Candidates};
pub use self::host::checks::{RunChecks, SetupFailure, ToolRun, Trees};
pub use self::host::workspace::{
    AgentWork, Branches, Develop, Drafts, FinishedWork, Merge, PushResult, RebaseResult, Shape,
    Workspace,
};
pub use self::local::LocalHost;
pub use self::process::sandbox::Sandbox;
pub use self::process::supervisor::supervise_if_asked;
pub use self::session::{Config, run};
pub use self::workspace::HostSettings;
