//! A forge's issues. Times are the forge's own, in whole seconds since 1970.

use std::collections::BTreeMap;

use anyhow::Result;
use async_trait::async_trait;

#[async_trait]
pub trait Issues {
    /// The open issues that have the label. With each number comes a value that changes when the issue does.
    async fn labelled(&self, label: &str) -> Result<BTreeMap<u64, u64>>;
    /// Whether an issue can be given the label.
    async fn knows_label(&self, _label: &str) -> Result<bool> {
        Ok(true)
    }
    /// Reads an issue. `None` if it has been deleted, or moved to another repository.
    async fn issue(&self, number: u64) -> Result<Option<Issue>>;
    /// What has happened to the issue, oldest first. An edit of its text is not among that.
    async fn events(&self, number: u64) -> Result<Vec<IssueEvent>>;
    async fn last_edit(&self, issue: &Issue) -> Result<LastEdit>;

    async fn add_comment(&self, number: u64, body: &str) -> Result<()>;
    async fn edit_comment(&self, id: u64, body: &str) -> Result<()>;
    async fn delete_comment(&self, id: u64) -> Result<()>;
    async fn close_issue(&self, number: u64) -> Result<()>;
}

#[derive(Clone, Default)]
pub struct Issue {
    pub number: u64,
    pub url: String,
    pub title: String,
    pub body: String,
    pub author: String,
    pub is_open: bool,
    pub labels: Vec<String>,
    /// When anything of it last changed.
    pub updated: i64,
}

#[derive(Clone)]
pub struct IssueEvent {
    pub by: String,
    /// Whether that is an App, which an administrator has let in.
    pub is_by_app: bool,
    pub at: i64,
    pub kind: EventKind,
}

#[derive(Clone)]
pub enum EventKind {
    Labelled(String),
    Renamed,
    Comment { id: u64, body: String },
    Other,
}

/// When an issue's text was last edited.
#[derive(Clone, Copy)]
pub enum LastEdit {
    Never,
    At(i64),
    /// The forge does not tell. Only the issue's author and people with write access can edit it.
    Unknown,
    /// The forge does not tell, and others can edit it too.
    ByAnyone,
}

impl Issue {
    pub(super) fn has_label(&self, label: &str) -> bool {
        self.labels.iter().any(|it| is_same_label(it, label))
    }
}

pub(super) fn is_same_label(one: &str, other: &str) -> bool {
    one.to_lowercase() == other.to_lowercase()
}
