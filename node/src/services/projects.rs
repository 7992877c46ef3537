//! `ProjectService`: applies a project's config, lists projects, and pauses or resumes one.

use gateraft_proto::v1::project_service_server::ProjectService;
use gateraft_proto::v1::*;
use gateraft_statemachine::{ClientCommand, Reply};
use tonic::Request;

use super::{Answer, Api, ROWS_PER_PAGE, next_page};
use crate::admission::admit_project;
use crate::leader::Polled;
use crate::{convert, errors};

#[async_trait::async_trait]
impl ProjectService for Api {
    async fn apply_project(
        &self,
        request: Request<ApplyProjectRequest>,
    ) -> Answer<ApplyProjectResponse> {
        let ApplyProjectRequest { request_id, project } = request.into_inner();
        let admitted = admit_project(project.unwrap_or_default(), self.replica.config.check_tools);
        let (project, config) = admitted.map_err(errors::invalid)?;
        let config = match self.replica.view().config_to_store(config.clone()) {
            // This replica may not have heard of the barrier yet.
            None => self.replica.read().await?.config_to_store(config),
            stored => stored,
        };
        let config = config.ok_or_else(|| errors::needs_upgrade("this config"))?;
        let write = ClientCommand::ApplyProject { project, config };
        match self.write_once(&request_id, write).await? {
            Reply::Project { version, changed } => {
                Ok(ApplyProjectResponse { version, changed }.into())
            }
            other => Err(errors::unexpected(other)),
        }
    }

    async fn list_projects(
        &self,
        request: Request<ListProjectsRequest>,
    ) -> Answer<ListProjectsResponse> {
        let (last, state) = (request.into_inner().page_token, self.replica.read().await?);
        let later =
            convert::project_summaries(&state, self.replica.now()).filter(|it| it.name > last);
        let problem = |name: &str| {
            let polled = Polled::Intake(name.parse().ok()?);
            self.leading().ok()?.poll_problems().get(&polled).cloned()
        };
        let projects = later.map(|it| ProjectSummary { intake_problem: problem(&it.name), ..it });
        let projects: Vec<_> = projects.take(ROWS_PER_PAGE).collect();
        let next_page_token = next_page(&projects, |project| project.name.clone());
        Ok(ListProjectsResponse { projects, next_page_token }.into())
    }

    async fn set_project_paused(
        &self,
        request: Request<SetProjectPausedRequest>,
    ) -> Answer<SetProjectPausedResponse> {
        let SetProjectPausedRequest { request_id, project, paused } = request.into_inner();
        let write = ClientCommand::SetPaused { project: convert::parse(&project)?, paused };
        match self.write_once(&request_id, write).await? {
            Reply::Project { changed, .. } => Ok(SetProjectPausedResponse { changed }.into()),
            other => Err(errors::unexpected(other)),
        }
    }
}
