//! What `base.html` shows around every page.

use gateraft_proto::v1::ProjectSummary;

#[derive(Default)]
pub(crate) struct Layout {
    pub projects: Vec<ProjectSummary>,
    /// The project that this page belongs to.
    pub current_project: Option<String>,
    /// The path of this page's address.
    pub path: String,
    /// The name of the visitor's token.
    pub token_name: Option<String>,
    /// Whether to show the buttons that change something. The API decides what is allowed.
    pub may_act: bool,
}

impl Layout {
    pub fn is_at(&self, project: &ProjectSummary) -> bool {
        self.current_project.as_ref() == Some(&project.name)
    }

    /// The name and the address of each view of the current project.
    pub fn views(&self) -> Vec<(&'static str, String)> {
        let Some(project) = &self.current_project else { return Vec::new() };
        let views = [("Board", ""), ("Graph", "/graph"), ("Report", "/report")];
        views.map(|(name, end)| (name, format!("/projects/{project}{end}"))).into()
    }

    pub fn shows(&self, path: &str) -> bool {
        self.path == path
    }
}
