//! What a person can ask for.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    Actor, BranchName, Budget, Grant, ImportMode, ModuleName, OperatorAction, PermissionId,
    ProjectId, StoredConfig, TaskEdit, TaskId, TaskKey, TaskSpec, WebhookName, WebhookTarget,
    WorkerName,
};

/// A write that a person asks for, through the command line, the page or the API.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ClientCommand {
    ApplyProject {
        project: ProjectId,
        #[serde(rename = "pipeline")]
        config: StoredConfig,
    },
    Submit {
        task: TaskKey,
        spec: Arc<TaskSpec>,
    },
    Cancel {
        task: TaskKey,
    },
    /// Submits a backlog: all of its tasks, or none.
    Import {
        project: ProjectId,
        tasks: Arc<[(TaskId, Arc<TaskSpec>)]>,
        #[serde(default, skip_serializing_if = "ImportMode::only_adds")]
        mode: ImportMode,
    },
    Edit {
        task: TaskKey,
        edit: Arc<TaskEdit>,
    },
    /// Starts a cancelled task again.
    Reopen {
        task: TaskKey,
    },
    /// Deletes a project with its tasks. Only with `force` may some of those be unfinished.
    RemoveProject {
        project: ProjectId,
        force: bool,
    },
    Unblock {
        task: TaskKey,
        budget: Option<Budget>,
        max_gate_corrections: Option<u32>,
        note: Option<Arc<str>>,
        /// Whether the task's draft is dropped.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        fresh: bool,
    },
    /// Answers the question that the task's agent has asked.
    Answer {
        task: TaskKey,
        text: Arc<str>,
    },
    /// Gates a person's branch in place of the task's work.
    Update {
        task: TaskKey,
        branch: BranchName,
    },
    MarkDone {
        task: TaskKey,
    },
    Retry {
        task: TaskKey,
        /// Whether the task's draft is dropped.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        fresh: bool,
    },
    RetryBlocked {
        project: ProjectId,
    },
    /// Merges an approved task. `commit` is the id of the commit that the person saw, or its first
    /// digits.
    Merge {
        task: TaskKey,
        commit: Option<String>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        accepts_concerns: bool,
    },
    /// Merges all of these approved tasks, or none.
    MergeNamed {
        project: ProjectId,
        tasks: Arc<[TaskId]>,
        /// The commits that the person saw, as in `Merge`.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        seen: BTreeMap<TaskId, String>,
    },
    /// Merges every approved task of the project that has no concern.
    MergeAll {
        project: ProjectId,
    },
    RequestChanges {
        task: TaskKey,
        comment: Arc<str>,
    },
    SetPaused {
        project: ProjectId,
        paused: bool,
    },
    /// Adds a dev agent to a module.
    Parallelize {
        project: ProjectId,
        module: ModuleName,
    },
    /// Removes a dev agent that `Parallelize` added.
    Retire {
        project: ProjectId,
        agent: String,
    },
    /// Ends the halt of an agent or the stop of a module. Without a name, it ends all of them.
    Rearm {
        project: ProjectId,
        agent: Option<String>,
    },
    Drain {
        worker: WorkerName,
    },
    /// Allows or denies an agent's permission request.
    AnswerApproval {
        id: PermissionId,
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
    /// Changes those of the cluster's settings that are given.
    Configure {
        retention_ms: Option<u64>,
        quota_bytes: Option<u64>,
    },
    /// Records an action in the journal. The replicas carry it out, and not the state machine.
    #[serde(rename = "Order")]
    OperatorAction(OperatorAction),
}

impl ClientCommand {
    /// A key that tells this request from another that came with the same id by mistake. It is
    /// stored and never shown to a user, so its text must not change.
    pub fn subject(&self) -> String {
        match self {
            Self::ApplyProject { project, .. } => format!("apply {project}"),
            Self::Submit { task, .. } => format!("submit {task}"),
            Self::Cancel { task } => format!("cancel {task}"),
            Self::Unblock { task, .. } => format!("unblock {task}"),
            Self::Update { task, branch } => format!("update {task} {branch}"),
            Self::MarkDone { task } => format!("done {task}"),
            Self::Edit { task, .. } => format!("edit {task}"),
            Self::Reopen { task } => format!("reopen {task}"),
            Self::RemoveProject { project, .. } => format!("remove the project {project}"),
            Self::Import { project, tasks, .. } => format!("import {} into {project}", tasks.len()),
            Self::Retry { task, .. } => format!("retry {task}"),
            Self::Answer { task, .. } => format!("answer {task}"),
            Self::RetryBlocked { project } => format!("retry the blocked of {project}"),
            Self::Merge { task, .. } => format!("merge {task}"),
            Self::MergeNamed { project, tasks, .. } => {
                format!("merge {} of {project}", tasks.len())
            }
            Self::MergeAll { project } => format!("merge all of {project}"),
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
            Self::OperatorAction(OperatorAction::Remove(name)) => format!("remove {name}"),
            Self::OperatorAction(OperatorAction::TransferLeader(name)) => {
                format!("let {name} lead")
            }
            Self::OperatorAction(OperatorAction::Backup) => "back up".into(),
        }
    }
}
