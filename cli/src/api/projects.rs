//! Reading projects, and what holds them back.

use gateraft_proto::v1::{CompareProjectRequest, ListAgentsRequest, Project, ProjectSummary};
use gateraft_proto::{Client, ClientError};

/// All projects, or only the one with this name.
pub async fn list(client: &Client, only: Option<&str>) -> Result<Vec<ProjectSummary>, ClientError> {
    let mut projects = client.projects().await?;
    projects.retain(|project| only.is_none_or(|name| project.name == name));
    Ok(projects)
}

/// Whatever keeps the project's agents from working, in words.
pub async fn holds(client: &Client, project: &str) -> Result<Vec<String>, ClientError> {
    let request = ListAgentsRequest { project: project.into(), ..Default::default() };
    Ok(client.list_agents(request).await?.holds)
}

/// Whether these settings differ from those that the cluster has for their project.
pub async fn differs(client: &Client, settings: &Project) -> Result<bool, ClientError> {
    let request = CompareProjectRequest { project: Some(settings.clone()) };
    Ok(client.compare_project(request).await?.differs)
}
