//! What `base.html` shows around every page.

use gateraft_proto::v1::ProjectSummary;

#[derive(Default)]
pub(crate) struct Layout {
    pub projects: Vec<ProjectSummary>,
    /// The project that this page belongs to.
    pub current_project: Option<String>,
    /// The name of the visitor's token.
    pub token_name: Option<String>,
    /// Whether to show the buttons that change something. The API decides what is allowed.
    pub may_act: bool,
}

impl Layout {
    pub fn is_at(&self, project: &ProjectSummary) -> bool {
        self.current_project.as_ref() == Some(&project.name)
    }
}
