//! What a person can ask for, and the checks on it that need no state.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    Actor, ApprovalId, BranchName, Budget, Grant, Invalid, ModuleName, Order, Pipeline, ProjectId,
    TaskId, TaskKey, TaskSpec, WebhookName, WebhookTarget, WorkerName, limits,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Request {
    ApplyProject {
        project: ProjectId,
        pipeline: Arc<Pipeline>,
    },
    Submit {
        task: TaskKey,
        spec: Arc<TaskSpec>,
    },
    Cancel {
        task: TaskKey,
    },
    Import {
        project: ProjectId,
        tasks: Arc<[(TaskId, Arc<TaskSpec>)]>,
    },
    Unblock {
        task: TaskKey,
        budget: Option<Budget>,
        max_gate_corrections: Option<u32>,
        note: Option<Arc<str>>,
    },
    Update {
        task: TaskKey,
        branch: BranchName,
    },
    MarkDone {
        task: TaskKey,
    },
    Retry {
        task: TaskKey,
    },
    RetryBlocked {
        project: ProjectId,
    },
    /// `commit` may be the start of a commit's id.
    Merge {
        task: TaskKey,
        commit: Option<String>,
    },
    RequestChanges {
        task: TaskKey,
        comment: Arc<str>,
    },
    SetPaused {
        project: ProjectId,
        paused: bool,
    },
    Parallelize {
        project: ProjectId,
        module: ModuleName,
    },
    Retire {
        project: ProjectId,
        agent: String,
    },
    Rearm {
        project: ProjectId,
        agent: Option<String>,
    },
    Drain {
        worker: WorkerName,
    },
    AnswerApproval {
        id: ApprovalId,
        allowed: bool,
    },
    CreateToken(Grant),
    RevokeToken {
        name: Actor,
    },
    SetWebhook {
        name: WebhookName,
        target: Arc<WebhookTarget>,
    },
    RemoveWebhook {
        name: WebhookName,
    },
    SetClusterPaused {
        paused: bool,
    },
    Configure {
        retention_ms: Option<u64>,
        quota_bytes: Option<u64>,
    },
    /// Only puts it in the journal.
    Order(Order),
}

impl Request {
    pub fn validate(&self) -> Result<(), Invalid> {
        match self {
            Self::ApplyProject { pipeline, .. } => pipeline.validate(),
            Self::Submit { spec, .. } => spec.validate(),
            Self::Import { tasks, .. } => validate_import(tasks),
            Self::Unblock { budget, max_gate_corrections, note, .. } => {
                if budget.is_some_and(Budget::is_zero) {
                    return Err(Invalid::new("budget", "must be above zero"));
                }
                let corrections = max_gate_corrections.unwrap_or_default();
                Invalid::unless_in(
                    "max_gate_corrections",
                    corrections,
                    0..=limits::GATE_CORRECTIONS,
                )?;
                note.iter()
                    .try_for_each(|note| Invalid::unless_filled("note", note, limits::NOTE_BYTES))
            }
            Self::RequestChanges { comment, .. } => {
                Invalid::unless_filled("comment", comment, limits::NOTE_BYTES)
            }
            Self::Merge { commit: Some(commit), .. } => {
                let is_hex = commit.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f'));
                if is_hex && (7..=64).contains(&commit.len()) {
                    return Ok(());
                }
                Err(Invalid::new("commit", "must be a commit's id, or at least its first 7 digits"))
            }
            Self::Retire { agent, .. } | Self::Rearm { agent: Some(agent), .. } => {
                Invalid::unless_filled("agent", agent, 2 * limits::NAME_BYTES)
            }
            Self::SetWebhook { target, .. } => target.validate(),
            Self::Configure { retention_ms: Some(..limits::SHORTEST_RETENTION_MS), .. } => {
                Err(Invalid::new("retention", "must be at least a second"))
            }
            Self::Configure { quota_bytes: Some(bytes), .. }
                if !(1..=limits::LARGEST_QUOTA).contains(bytes) =>
            {
                Err(Invalid::new("quota", "must be above zero, and at most 8 GiB"))
            }
            Self::Order(Order::Remove(name) | Order::TransferLeader(name)) => {
                Invalid::unless_filled("name", name, limits::NAME_BYTES)
            }
            _ => Ok(()),
        }
    }

    /// Tells this request from another that came with the same id by mistake.
    pub fn subject(&self) -> String {
        match self {
            Self::ApplyProject { project, .. } => format!("apply {project}"),
            Self::Submit { task, .. } => format!("submit {task}"),
            Self::Cancel { task } => format!("cancel {task}"),
            Self::Unblock { task, .. } => format!("unblock {task}"),
            Self::Update { task, branch } => format!("update {task} {branch}"),
            Self::MarkDone { task } => format!("done {task}"),
            Self::Import { project, tasks } => format!("import {} into {project}", tasks.len()),
            Self::Retry { task } => format!("retry {task}"),
            Self::RetryBlocked { project } => format!("retry the blocked of {project}"),
            Self::Merge { task, .. } => format!("merge {task}"),
            Self::RequestChanges { task, .. } => format!("request changes to {task}"),
            Self::SetPaused { project, paused: true } => format!("pause {project}"),
            Self::SetPaused { project, paused: false } => format!("resume {project}"),
            Self::Parallelize { project, module } => format!("parallelize {project} {module}"),
            Self::Retire { project, agent } => format!("retire {project} {agent}"),
            Self::Rearm { project, agent } => {
                format!("rearm {project} {}", agent.as_deref().unwrap_or("*"))
            }
            Self::Drain { worker } => format!("drain {worker}"),
            Self::AnswerApproval { id, allowed: true } => format!("allow {id}"),
            Self::AnswerApproval { id, allowed: false } => format!("deny {id}"),
            Self::CreateToken(grant) => format!("create the token {}", grant.name),
            Self::RevokeToken { name } => format!("revoke {name}"),
            Self::SetWebhook { name, .. } => format!("set the webhook {name}"),
            Self::RemoveWebhook { name } => format!("remove the webhook {name}"),
            Self::SetClusterPaused { paused: true } => "pause the cluster".into(),
            Self::SetClusterPaused { paused: false } => "resume the cluster".into(),
            Self::Configure { .. } => "configure the cluster".into(),
            Self::Order(Order::Remove(name)) => format!("remove {name}"),
            Self::Order(Order::TransferLeader(name)) => format!("let {name} lead"),
            Self::Order(Order::Backup) => "back up".into(),
        }
    }
}

impl TaskSpec {
    fn validate(&self) -> Result<(), Invalid> {
        Invalid::unless_filled("title", &self.title, limits::TITLE_BYTES)?;
        Invalid::unless_within("prompt", self.prompt.len(), limits::PROMPT_BYTES)?;
        if self.pull_request.is_some() && self.branch.is_some() {
            return Err(Invalid::new("branch", "does not go with a pull request"));
        }
        Invalid::unless_counted("after", self.after.len(), "tasks", 0..=limits::DEPENDENCIES)
    }
}

/// An error's field is the key's path in a backlog file, such as `task.3.title`.
fn validate_import(tasks: &[(TaskId, Arc<TaskSpec>)]) -> Result<(), Invalid> {
    Invalid::unless_counted("the backlog", tasks.len(), "tasks", 1..=limits::IMPORTED_TASKS)?;
    let (mut ids, mut bytes) = (BTreeSet::new(), 0);
    for (index, (id, spec)) in tasks.iter().enumerate() {
        spec.validate().map_err(|invalid| invalid.within(&format!("task.{index}")))?;
        if !ids.insert(id) {
            return Err(Invalid::new(
                format!("task.{index}.id"),
                format!("\"{id}\" is used twice"),
            ));
        }
        let names = spec.after.iter().chain([id]).map(TaskId::as_str);
        let names = names.chain(spec.branch.iter().map(BranchName::as_str));
        let names = names.chain(spec.module.iter().map(ModuleName::as_str));
        bytes += spec.title.len() + spec.prompt.len() + names.map(|n| n.len() + 2).sum::<usize>();
    }
    Invalid::unless_within("the backlog's text", bytes, limits::IMPORT_BYTES)
}
