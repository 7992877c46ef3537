//! The arguments of `gateraft task`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use gateraft_proto::v1::{Budget, TaskRef};

use super::{DAY, duration_in};

#[derive(Subcommand)]
pub enum TaskCommand {
    /// Give a task to the agent, or a branch or pull request to the gates, and print its id
    Submit(SubmitArgs),
    /// Submit every task of a backlog file, or none if one is refused
    #[command(allow_missing_positional = true)]
    Import {
        /// Needed only if the file names no project
        project: Option<String>,
        /// TOML, with a [[task]] table for each task, or - for standard input
        file: PathBuf,
    },
    /// Show a task, what it waits for, its verdicts and its history
    Show(TaskArgs),
    /// Show a task's progress until it needs a person
    ///
    /// Exits with 0 at awaiting_user or done, 3 at blocked, changes_requested or cancelled, and 4 at
    /// the time-out.
    Wait {
        #[command(flatten)]
        task: TaskArgs,
        #[arg(long, value_name = "TIME", default_value = "60s")]
        #[arg(value_parser = duration_in(Duration::ZERO..=365 * DAY))]
        timeout: Duration,
    },
    /// Print the output of a task's agent and checks, from the workers that ran them
    Logs {
        #[command(flatten)]
        task: TaskArgs,
        /// Go on printing until the task needs a person
        #[arg(long, short)]
        follow: bool,
        /// Only this attempt, by its number in `task show`
        #[arg(long, value_name = "NUMBER")]
        attempt: Option<u64>,
    },
    /// Print the change that the task makes to its base commit
    Diff(TaskArgs),
    /// List a project's tasks
    List {
        project: String,
        /// Only tasks with this status, such as awaiting_user or blocked
        #[arg(long)]
        status: Option<String>,
    },
    /// Gate a branch in place of the task's work
    Update {
        #[command(flatten)]
        task: TaskArgs,
        #[arg(long, value_name = "NAME")]
        branch: String,
    },
    /// Start a blocked task again, on the project's current settings and with fresh corrections
    Unblock(UnblockArgs),
    /// Gate a task's work again on the present base and settings, without spending a correction
    Retry {
        project: String,
        /// The task's id
        #[arg(required_unless_present = "all_blocked")]
        id: Option<String>,
        /// Every blocked task of the project
        #[arg(long, conflicts_with = "id")]
        all_blocked: bool,
    },
    /// Land an approved task on the base, or merge its pull request; `task wait` follows it
    Merge {
        #[command(flatten)]
        task: TaskArgs,
        /// Refuse unless the task is still at this commit
        #[arg(long, value_name = "SHA")]
        commit: Option<String>,
    },
    /// Send an approved task back to the agent
    RequestChanges(RequestChangesArgs),
    /// End a task, and stop what runs for it
    Cancel(TaskArgs),
    /// Close a task that you have merged by hand, and start those that come after it
    Done(TaskArgs),
}

#[derive(Args)]
pub struct TaskArgs {
    project: String,
    /// The task's id
    id: String,
}

impl From<TaskArgs> for TaskRef {
    fn from(TaskArgs { project, id }: TaskArgs) -> Self {
        Self { project, id }
    }
}

#[derive(Args)]
pub struct SubmitArgs {
    pub project: String,
    /// Submitting the same id with the same content again changes nothing [default: from the title]
    #[arg(long)]
    pub id: Option<String>,
    /// One line, which becomes the commit's subject
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    #[arg(required_unless_present = "pr")]
    pub title: Option<String>,
    /// What the agent is to do
    #[arg(long, value_name = "TEXT", conflicts_with = "prompt_file", allow_hyphen_values = true)]
    pub prompt: Option<String>,
    /// A file that holds the prompt, or - for standard input
    #[arg(long, value_name = "FILE")]
    pub prompt_file: Option<PathBuf>,
    /// Gate this branch of the project's repository, in place of a first draft by the agent
    #[arg(long, value_name = "NAME")]
    pub branch: Option<String>,
    /// Gate this pull request of the project's GitHub repository
    #[arg(long, value_name = "NUMBER", conflicts_with = "branch")]
    pub pr: Option<std::num::NonZeroU64>,
    /// Accept a pull request from a fork: its code runs on your workers, after later pushes too
    #[arg(long, requires = "pr")]
    pub allow_fork: bool,
    /// The module whose agent takes the task [default: the project's first]
    #[arg(long)]
    pub module: Option<String>,
    /// Start only once this task is done; may be repeated
    #[arg(long, value_name = "ID")]
    pub after: Vec<String>,
}

#[derive(Args)]
pub struct UnblockArgs {
    #[command(flatten)]
    pub task: TaskArgs,
    /// A new budget for the whole task, or "unlimited"
    #[arg(long, value_name = "USD", value_parser = gateraft_proto::money::parse_budget)]
    pub budget_usd: Option<Budget>,
    /// How often each gate may send the task back from now on
    #[arg(long, value_name = "NUMBER")]
    pub max_gate_corrections: Option<u32>,
    /// Advice that the agent gets with every later prompt of the task
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub note: Option<String>,
}

#[derive(Args)]
pub struct RequestChangesArgs {
    #[command(flatten)]
    pub task: TaskArgs,
    /// What the agent is to change
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    #[arg(required_unless_present = "comment_file", conflicts_with = "comment_file")]
    pub comment: Option<String>,
    /// A file that holds the comment, or - for standard input
    #[arg(long, value_name = "FILE")]
    pub comment_file: Option<PathBuf>,
}
