//! What a person asks for with a task.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{BranchName, Budget, ModuleName, SubmittedPullRequest, TaskId};

/// A task as it was submitted, or as it was last edited.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskSpec {
    pub title: String,
    pub prompt: String,
    /// A branch to gate, in place of work that an agent writes.
    pub branch: Option<BranchName>,
    pub module: Option<ModuleName>,
    /// The task's dependencies, which must be done before it starts, or approved in a stack.
    pub after: Vec<TaskId>,
    #[serde(default)]
    pub pull_request: Option<SubmittedPullRequest>,
    #[serde(default, skip_serializing_if = "TaskOptions::is_default")]
    pub options: TaskOptions,
}

/// The parts of a submission that format 1 lacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskOptions {
    /// Whether the submission is also the person's command to merge.
    pub merges: bool,
    /// The steps of a task with a higher one start first.
    pub priority: i32,
    /// The task's budget, in place of the project's.
    pub budget: Option<Budget>,
}

/// A part of a task that a person can change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TaskField {
    Title,
    Prompt,
    Branch,
    Module,
    After,
    Merge,
    Priority,
    Budget,
}

impl TaskOptions {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

impl TaskSpec {
    pub(crate) fn differences(&self, other: &Self) -> Vec<TaskField> {
        let fields = [
            (TaskField::Title, self.title != other.title),
            (TaskField::Prompt, self.prompt != other.prompt),
            (TaskField::Branch, self.branch != other.branch),
            (TaskField::Module, self.module != other.module),
            (TaskField::After, self.after != other.after),
            (TaskField::Merge, self.options.merges != other.options.merges),
            (TaskField::Priority, self.options.priority != other.options.priority),
            (TaskField::Budget, self.options.budget != other.options.budget),
        ];
        fields.into_iter().filter_map(|(field, differs)| differs.then_some(field)).collect()
    }

    /// What the agent is asked to do: the prompt, or the title of a task that has none.
    pub(crate) fn instructions(&self) -> &str {
        if self.prompt.is_empty() { &self.title } else { &self.prompt }
    }
}

/// The field's key in a backlog file.
impl fmt::Display for TaskField {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Title => "title",
            Self::Prompt => "prompt",
            Self::Branch => "branch",
            Self::Module => "module",
            Self::After => "after",
            Self::Merge => "merge",
            Self::Priority => "priority",
            Self::Budget => "budget_usd",
        })
    }
}
