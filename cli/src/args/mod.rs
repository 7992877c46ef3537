//! The command line.

mod bench;
mod cluster;
mod examples;
mod task;

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};
use gateraft_node::Member;
use humantime::{format_duration, parse_duration};

pub use self::bench::{BenchArgs, BenchCommand, Blow, LoadArgs};
pub use self::cluster::{ClusterCommand, NewReplica, TokenCommand, WebhookCommand};
pub use self::examples::command;
pub use self::task::{RequestChangesArgs, SubmitArgs, TaskCommand, UnblockArgs};

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7420";
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// Takes the work of AI dev agents through review gates, and loses no step to a crash.
#[derive(Parser)]
#[command(name = "gateraft", version)]
pub struct Cli {
    /// Replicas to talk to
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
    pub json: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Watch a sample task pass its gates on three replicas, while the leader is killed
    Demo {
        /// Stay up afterwards, with more tasks to look at on the page
        #[arg(long)]
        keep: bool,
    },
    /// Write gateraft.toml for the repository that you are in
    Init,
    /// Run one replica and one worker for the repository that you are in
    Dev(DevArgs),
    /// Check the cluster, and each worker's git access and tools, and name the cures
    Doctor {
        /// Only what this project needs
        project: Option<String>,
    },
    /// Run a replica
    Serve(ServeArgs),
    /// Run a worker, which runs agents and checks, or drain one
    #[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
    Worker {
        #[command(flatten)]
        run: Option<WorkerArgs>,
        #[command(flatten)]
        machine: MachineArgs,
        #[command(flatten)]
        logging: Logging,
        #[command(subcommand)]
        command: Option<WorkerCommand>,
    },
    /// Set up projects
    #[command(subcommand)]
    Project(ProjectCommand),
    /// Submit, follow and steer tasks
    #[command(subcommand)]
    Task(TaskCommand),
    /// See and steer the dev agents
    #[command(subcommand)]
    Agent(AgentCommand),
    /// Answer agents that ask for a permission
    #[command(subcommand)]
    Approval(ApprovalCommand),
    /// See the gate cycles in flight
    #[command(subcommand)]
    Gate(GateCommand),
    /// Print events as they happen
    Watch {
        /// Only this project's
        project: Option<String>,
        /// Start after the event with this id, or at `oldest` [default: now]
        #[arg(long, value_name = "ID")]
        cursor: Option<String>,
    },
    /// See, secure, change and back up the cluster
    #[command(subcommand)]
    Cluster(ClusterCommand),
    /// Grant and revoke access
    #[command(subcommand)]
    Token(TokenCommand),
    /// Send events to trackers and to Slack
    #[command(subcommand)]
    Webhook(WebhookCommand),
    /// Print the JSON Schema of gateraft.toml, for an editor
    Schema,
    /// Print the script that completes commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Measure three new replicas, with tasks whose steps do nothing
    Bench(BenchArgs),
}

#[derive(Args)]
pub struct DevArgs {
    /// Where to keep tasks, clones and logs [default: in your user's data folder]
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// A loopback address to listen on
    #[arg(long, value_name = "HOST:PORT", default_value = DEFAULT_ADDRESS, value_parser = address)]
    pub listen: String,
    /// A loopback address for the page [default: 127.0.0.1:7430, or any port if that is taken]
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    pub http: Option<String>,
    #[command(flatten)]
    pub machine: MachineArgs,
}

#[derive(Args)]
pub struct ServeArgs {
    /// This replica's name, which stays with its data folder
    #[arg(long, value_parser = replica_name)]
    pub name: String,
    /// Where to keep the log and snapshots
    #[arg(long, value_name = "DIR")]
    pub data_dir: PathBuf,
    /// The address for clients, workers and other replicas
    #[arg(long, value_name = "HOST:PORT", default_value = DEFAULT_ADDRESS, value_parser = address)]
    pub listen: String,
    /// The address at which others reach this replica [default: as in --initial-cluster, or --listen]
    #[arg(long, value_name = "HOST:PORT", value_parser = reachable_address)]
    pub advertise: Option<String>,
    /// Every replica of a new cluster, this one included [default: a cluster of one]
    #[arg(long, value_name = "NAME=HOST:PORT,...", value_delimiter = ',', value_parser = member)]
    pub initial_cluster: Vec<Member>,
    /// Replicas of a running cluster to join, as a learner until it has caught up
    #[arg(long, value_name = "HOST:PORT,...", value_delimiter = ',', value_parser = address, conflicts_with = "initial_cluster")]
    pub join: Vec<String>,
    /// Where to serve the page, and /metrics, /healthz and /readyz, in plain HTTP
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    pub http: Option<String>,
    /// A name under which other machines may open the page [default: only this machine may]
    #[arg(long, value_name = "HOST", requires = "http", value_delimiter = ',', value_parser = host)]
    pub http_host: Vec<String>,
    /// Listen beyond loopback without --credentials, though whoever can connect can then run commands on every worker
    #[arg(long)]
    pub insecure: bool,
    #[command(flatten)]
    pub timers: Timers,
    #[command(flatten)]
    pub logging: Logging,
}

#[derive(Args, Default)]
pub struct Logging {
    /// How to write the log, which goes to standard error [default: text]
    #[arg(long, value_name = "FORMAT", env = "GATERAFT_LOG_FORMAT", value_parser = ["text", "json"])]
    pub log_format: Option<String>,
}

#[derive(Parser)]
pub struct Timers {
    /// How long a worker may be silent before its steps go to another
    #[arg(long, value_name = "TIME", default_value = "30s")]
    #[arg(value_parser = duration_in(Duration::from_millis(500)..=DAY))]
    pub rescue_stale_after: Duration,
    /// How often the leader looks for silent workers
    #[arg(long, value_name = "TIME", default_value = "1s")]
    #[arg(value_parser = duration_in(Duration::from_millis(10)..=DAY))]
    pub rescue_interval: Duration,
    /// How long followers wait for the leader; a round trip and a sync must fit in a third of it
    #[arg(long, value_name = "TIME", default_value = "150ms")]
    #[arg(value_parser = duration_in(Duration::from_millis(50)..=Duration::from_secs(10)))]
    pub election_timeout: Duration,
}

#[derive(Args)]
pub struct WorkerArgs {
    /// A name that no other running worker has
    #[arg(long)]
    pub name: String,
    /// Where to keep clones, worktrees and logs
    #[arg(long, value_name = "DIR")]
    pub work_dir: PathBuf,
}

/// What a worker offers to steps.
#[derive(Args)]
pub struct MachineArgs {
    /// How many steps to run at a time
    #[arg(long, default_value_t = 4)]
    pub slots: u32,
    /// Something that this machine has, which a project's `labels` can ask for
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    pub label: Vec<String>,
    /// A variable that every command gets, such as NPM_TOKEN; a name may end in *
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    pub pass_env: Vec<String>,
    /// Confine commands to their worktree, without the network unless the project allows it
    #[arg(long, value_name = "KIND", value_parser = ["bubblewrap"])]
    pub sandbox: Option<String>,
    /// A path that confined commands may read, such as a toolchain's
    #[arg(long, value_name = "PATH", requires = "sandbox")]
    pub sandbox_read: Vec<PathBuf>,
    /// A path that confined commands may write
    #[arg(long, value_name = "PATH", requires = "sandbox")]
    pub sandbox_write: Vec<PathBuf>,
}

#[derive(Subcommand)]
pub enum WorkerCommand {
    /// Give a worker no new step, and have it exit when those that it runs have finished
    Drain { name: String },
}

#[derive(Subcommand)]
pub enum ProjectCommand {
    /// Create a project from its config file, or replace its settings
    Apply { file: PathBuf },
    /// Start none of a project's steps until it is resumed; those that run finish
    Pause { project: String },
    /// Let a paused project's steps start again
    Resume { project: String },
}

#[derive(Subcommand)]
pub enum AgentCommand {
    /// List a project's dev agents, and say what holds them back or where more would help
    List {
        project: String,
        /// List what has happened to them instead
        #[arg(long)]
        events: bool,
    },
    /// Add an agent to a module, with the ceilings of its base agent
    Parallelize { project: String, module: String },
    /// Remove an agent that `parallelize` added, once its task is resolved
    Retire { project: String, agent: String },
    /// Let halted agents work again, and replace those that kept crashing
    Rearm {
        project: String,
        /// An agent, such as dev-main, or a module [default: all]
        agent: Option<String>,
    },
}

#[derive(Subcommand)]
pub enum ApprovalCommand {
    /// List the requests that wait for a person
    List { project: Option<String> },
    /// Let the agent do what it asks, this once
    Allow { id: String },
    /// Refuse it; the agent goes on without
    Deny { id: String },
}

#[derive(Subcommand)]
pub enum GateCommand {
    /// List a project's gate cycles that are running or wait for dispatch
    List { project: String },
}

fn host(text: &str) -> Result<String, &'static str> {
    let authority = text.trim().parse::<http::uri::Authority>();
    Ok(authority.map_err(|_| "expected a name such as gateraft.example.com")?.host().into())
}

fn address(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    let authority = text.parse::<http::uri::Authority>().ok();
    match authority.filter(|parsed| !parsed.host().is_empty() && parsed.port_u16().is_some()) {
        Some(_) => Ok(text.into()),
        None => Err("expected HOST:PORT, such as 127.0.0.1:7420"),
    }
}

fn reachable_address(text: &str) -> Result<String, &'static str> {
    match text.trim().parse::<std::net::SocketAddr>() {
        Ok(socket) if socket.ip().is_unspecified() => {
            Err("nobody can connect to that; give this machine's name or address")
        }
        _ => address(text),
    }
}

fn replica_name(text: &str) -> Result<String, &'static str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    match (1..=64).contains(&text.len()) && text.chars().all(is_plain) {
        true => Ok(text.into()),
        false => Err("a name is 1 to 64 of A-Z, a-z, 0-9, '.', '_' and '-'"),
    }
}

fn member(text: &str) -> Result<Member, &'static str> {
    let (name, at) = text.split_once('=').ok_or("expected NAME=HOST:PORT")?;
    Ok(Member { name: replica_name(name.trim())?, address: reachable_address(at)? })
}

fn duration_in(
    range: RangeInclusive<Duration>,
) -> impl Fn(&str) -> Result<Duration, String> + Clone {
    move |text| match parse_duration(text).map_err(|error| error.to_string())? {
        duration if range.contains(&duration) => Ok(duration),
        _ => Err(format!(
            "must be {} to {}",
            format_duration(*range.start()),
            format_duration(*range.end())
        )),
    }
}
