//! The frame around the commands: the flags that all of them take, and how they are registered.

mod examples;
mod project;
mod register;
pub mod values;

use std::path::PathBuf;

use anyhow::Result;
use clap::error::{ContextKind, ContextValue};
use clap::parser::ValueSource;
use clap::{CommandFactory, FromArgMatches};
use gateraft_proto::Client;
use gateraft_proto::v1::ProjectSummary;

pub use self::project::{ProjectArg, TasksArg, open_task};
pub(crate) use self::register::{group, subcommands};
use self::values::address;
use crate::api::connect;
use crate::commands::Subcommand;
use crate::dev::running::{self, RunningDev};
use crate::output::terminal::Format;

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7420";
pub const DEFAULT_PAGE_ADDRESS: &str = "127.0.0.1:7430";

/// Takes the work of AI dev agents through review gates, and loses no step to a crash.
#[derive(clap::Parser)]
#[command(name = "gateraft", version)]
#[command(after_help = "gateraft demo\ngateraft init\ngateraft help task submit")]
pub struct CommandLine {
    #[command(flatten)]
    pub globals: Globals,
    #[command(subcommand)]
    pub command: Subcommand,
}

/// The flags that every command takes.
#[derive(clap::Args, Clone)]
pub struct Globals {
    /// Replicas to talk to. By default, a `gateraft dev` for this repository or project is found on any port
    #[arg(long, global = true, env = "GATERAFT_ENDPOINTS", default_value = DEFAULT_ADDRESS)]
    #[arg(value_name = "HOST:PORT,...", value_delimiter = ',', value_parser = address, display_order = 100)]
    pub endpoints: Vec<String>,
    /// A folder from `cluster credentials` or `token create`; GATERAFT_TOKEN overrides its token
    #[arg(
        long,
        global = true,
        env = "GATERAFT_CREDENTIALS",
        value_name = "DIR",
        display_order = 100
    )]
    pub credentials: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long, global = true, display_order = 100)]
    json: bool,
    /// Whether `--endpoints` is on the command line, and not only in the environment.
    #[arg(skip)]
    pub names_endpoints: bool,
    /// Whether `--endpoints` is in neither place.
    #[arg(skip)]
    has_default_endpoints: bool,
}

impl Globals {
    /// A client of the cluster at `--endpoints`, with the user's credentials.
    pub fn client(&self) -> Result<Client> {
        self.client_for(None)
    }

    /// The same for a command about a project, which one of the account's `gateraft dev`s may serve.
    pub fn client_for(&self, project: Option<&str>) -> Result<Client> {
        let dev = running::choose(self.devs(), project).map(|dev| vec![dev.address.to_string()]);
        connect::as_user(dev.as_ref().unwrap_or(&self.endpoints), self.credentials.as_deref())
    }

    /// The running `gateraft dev`s, unless the user has named a cluster.
    pub fn devs(&self) -> Vec<RunningDev> {
        if self.has_default_endpoints && self.credentials.is_none() {
            running::all()
        } else {
            Vec::new()
        }
    }

    /// The `gateraft dev` of another checkout, if that is where a command for this project goes.
    pub fn foreign_dev(&self, project: &str) -> Option<RunningDev> {
        let is_at_endpoint = |dev: &RunningDev| self.endpoints.contains(&dev.address.to_string());
        let chosen = running::choose(self.devs(), Some(project));
        chosen.or_else(|| self.devs().into_iter().find(is_at_endpoint)).filter(|dev| !dev.is_here())
    }

    /// The projects of every running `gateraft dev`, or else those of the cluster.
    pub async fn all_projects(&self) -> Result<Vec<ProjectSummary>> {
        let devs = self.devs();
        if devs.is_empty() {
            return Ok(self.client()?.projects().await?);
        }
        let mut all = Vec::new();
        for dev in devs {
            all.extend(connect::as_user(&[dev.address.to_string()], None)?.projects().await?);
        }
        Ok(all)
    }

    pub fn format(&self) -> Format {
        if self.json { Format::Json } else { Format::Text }
    }
}

/// Every command, with its arguments and its help.
pub fn definition() -> clap::Command {
    examples::add_to_help(CommandLine::command())
}

/// Parses this process's arguments. It exits at `--help`, or if they are wrong.
pub fn parse() -> CommandLine {
    let matches = definition().try_get_matches().unwrap_or_else(|error| with_tip(error).exit());
    let mut line = CommandLine::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let source = matches.value_source("endpoints");
    line.globals.names_endpoints = source == Some(ValueSource::CommandLine);
    line.globals.has_default_endpoints = source == Some(ValueSource::DefaultValue);
    line
}

/// Suggests `task merge` for `merge` and the like, in place of a command that is only spelt alike.
fn with_tip(mut error: clap::Error) -> clap::Error {
    if let Some(ContextValue::String(word)) = error.get(ContextKind::InvalidSubcommand).cloned()
        && std::env::args_os().nth(1).is_some_and(|first| first == *word)
        && definition()
            .find_subcommand("task")
            .is_some_and(|it| it.find_subcommand(&word).is_some())
    {
        error.insert(
            ContextKind::SuggestedSubcommand,
            ContextValue::Strings(vec![format!("task {word}")]),
        );
    }
    error
}

/// Exits as for any other mistake in the arguments.
pub fn wrong_usage(message: &str) -> ! {
    clap::Error::raw(clap::error::ErrorKind::ArgumentConflict, format!("{message}\n")).exit()
}
