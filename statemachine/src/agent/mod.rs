//! The rows of dev agents, and what has happened to them.

pub(crate) mod fallback;
mod rules;

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Ceilings, ModuleName, TaskId, limits};

/// A dev agent's id, which is unique within its project.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AgentId {
    pub module: ModuleName,
    /// Its number within the module. The base agent has the number 1.
    pub number: u32,
}

/// A dev agent's row. It stands for no process: each of the agent's runs is a step, on whichever
/// worker is free.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DevAgent {
    pub ceilings: Ceilings,
    /// The task that it holds, until the task has passed its gates or has no step.
    pub task: Option<TaskId>,
    /// The tasks that have blocked while it held them, since one last passed its gates.
    pub blocked: Vec<TaskId>,
    #[serde(rename = "tenure")]
    pub origin: AgentOrigin,
}

/// Why an agent exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AgentOrigin {
    /// The project's config includes it, so a fresh agent replaces it if it crashes.
    Configured,
    /// `agent parallelize` added it.
    Added,
    /// It is no longer wanted, and stays only to finish its task.
    Retiring,
}

/// A dev agent's status, as users see it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AgentStatus {
    Idle,
    Working,
    AwaitingGate,
    Halted,
}

/// How often a module's agents have crashed since one last ended a run without a crash.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Crashes {
    pub count: u32,
    pub last_reason: String,
}

/// What happened to a project's agents.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AgentEvent {
    Started(AgentId),
    Parallelized(AgentId),
    Retired(AgentId),
    Halted(AgentId),
    Rearmed(AgentId),
    Crashed(AgentId, TaskId),
    /// The module's agents kept crashing, so it gets no fresh one.
    Stopped(ModuleName),
}

impl AgentId {
    /// The id of the module's first agent.
    pub fn base(module: &ModuleName) -> Self {
        Self { module: module.clone(), number: 1 }
    }
}

impl DevAgent {
    pub(crate) fn new(ceilings: Ceilings, origin: AgentOrigin) -> Self {
        Self { ceilings, task: None, blocked: Vec::new(), origin }
    }

    /// Whether it takes no more tasks, because too many in a row have blocked.
    pub fn is_halted(&self) -> bool {
        self.blocked.len() >= limits::BLOCKS_IN_A_ROW
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.task.is_none() && !self.is_halted()
    }
}

impl Crashes {
    /// Whether there were so many crashes that the module gets no fresh agent.
    pub fn stop_the_module(&self) -> bool {
        self.count >= limits::CRASHES_IN_A_ROW
    }
}

impl AgentEvent {
    /// The event's name in the API.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Started(_) => "started",
            Self::Parallelized(_) => "parallelized",
            Self::Retired(_) => "retired",
            Self::Halted(_) => "halted",
            Self::Rearmed(_) => "rearmed",
            Self::Crashed(..) => "crashed",
            Self::Stopped(_) => "stopped",
        }
    }
}

impl fmt::Display for AgentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.number {
            1 => write!(f, "dev-{}", self.module),
            number => write!(f, "dev-{}-{number}", self.module),
        }
    }
}

impl fmt::Display for AgentStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Idle => "idle",
            Self::Working => "working",
            Self::AwaitingGate => "awaiting_gate",
            Self::Halted => "halted",
        })
    }
}

impl fmt::Display for AgentEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Started(id) | Self::Retired(id) => write!(f, "{id} {}", self.name()),
            Self::Parallelized(id) => write!(f, "{id} was added"),
            Self::Rearmed(id) => write!(f, "{id} was rearmed"),
            Self::Halted(id) => {
                write!(f, "{id} halted after {} blocked tasks in a row", limits::BLOCKS_IN_A_ROW)
            }
            Self::Crashed(id, task) => write!(f, "{id} crashed on {task}"),
            Self::Stopped(module) => write!(
                f,
                "the module {module} gets no fresh agent after {} crashes in a row",
                limits::CRASHES_IN_A_ROW
            ),
        }
    }
}
