//! What the tools take. The doc comments are what an assistant reads of each argument.

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Task {
    /// Default: the project of the repository that the server was started in.
    pub project: Option<String>,
    /// The task's id.
    pub id: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Report {
    /// Default: the project of the repository that the server was started in.
    pub project: Option<String>,
    /// Cover the tasks on which anything has happened in this many days. Default: 30.
    pub days: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {
    /// Default: the project of the repository that the server was started in.
    pub project: Option<String>,
    /// Such as todo, working, awaiting_qa, awaiting_user, blocked, done or cancelled. Default: all.
    pub status: Option<String>,
    /// The `next_page` of the answer before.
    #[serde(default)]
    pub page: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Wait {
    /// Default: the project of the repository that the server was started in.
    pub project: Option<String>,
    /// Default: all of the project's open tasks.
    #[serde(default)]
    pub ids: Vec<String>,
    /// Default: 50, since a client may give up on a call after a minute. At most 3600.
    pub timeout_seconds: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Diff {
    /// Default: the project of the repository that the server was started in.
    pub project: Option<String>,
    /// The task's id.
    pub id: String,
    /// The `next_offset` of the answer before.
    #[serde(default)]
    pub offset: u64,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Log {
    /// Default: the project of the repository that the server was started in.
    pub project: Option<String>,
    /// The task's id.
    pub id: String,
    /// An `attempt` from get_task. Default: the last one of an agent or a gate.
    pub attempt: Option<u64>,
    /// The `next_offset` of the answer before.
    #[serde(default)]
    pub offset: u64,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Submission {
    /// Default: the project of the repository that the server was started in.
    pub project: Option<String>,
    /// Letters, digits and `-`. The same id with the same content again changes nothing. Default: made from the title.
    pub id: Option<String>,
    /// One line, which becomes the commit's subject.
    pub title: String,
    /// What the agent is to do. It sees the repository, and nothing of your conversation.
    #[serde(default)]
    pub prompt: String,
    /// The ids of the tasks whose changes this one needs.
    #[serde(default)]
    pub after: Vec<String>,
    /// From -1000 to 1000. A task with a higher one goes first.
    #[serde(default)]
    pub priority: i32,
    /// A branch of the repository to take through the gates, in place of work by the agent.
    pub branch: Option<String>,
    /// The module whose agent takes it. Default: the project's first.
    pub module: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Backlog {
    /// Default: the project of the repository that the server was started in.
    pub project: Option<String>,
    /// They may name each other in `after`, in any order.
    pub tasks: Vec<PlannedTask>,
    /// Only say what would change.
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub struct PlannedTask {
    /// Letters, digits and `-`.
    pub id: String,
    /// One line, which becomes the commit's subject.
    pub title: String,
    /// What the agent is to do. It sees the repository, and nothing of your conversation.
    pub prompt: Option<String>,
    /// The ids of the tasks whose changes this one needs.
    pub after: Option<Vec<String>>,
    /// From -1000 to 1000. A task with a higher one goes first.
    pub priority: Option<i32>,
    /// A branch of the repository to take through the gates, in place of work by the agent.
    pub branch: Option<String>,
    /// The module whose agent takes it. Default: the project's first.
    pub module: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Edit {
    /// Default: the project of the repository that the server was started in.
    pub project: Option<String>,
    /// The task's id.
    pub id: String,
    /// One line, which becomes the commit's subject unless that is written already.
    pub title: Option<String>,
    /// The whole new prompt.
    pub prompt: Option<String>,
    /// All the tasks that it comes after, in place of the present ones.
    pub after: Option<Vec<String>>,
    /// From -1000 to 1000. A task with a higher one goes first.
    pub priority: Option<i32>,
    /// Stop a task that is under way or approved, and have its work changed to fit. That costs a run of the agent.
    #[serde(default)]
    pub restart: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Changes {
    /// Default: the project of the repository that the server was started in.
    pub project: Option<String>,
    /// The task's id.
    pub id: String,
    /// What the agent is to change.
    pub comment: String,
}
