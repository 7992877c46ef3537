use gateraft_proto::v1::project_service_server::ProjectService;
use gateraft_proto::v1::*;
use gateraft_statemachine::{Reply, Request as Write};
use tonic::Request;

use super::{Answer, Api, ROWS_PER_PAGE, next_page};
use crate::{convert, errors};

#[async_trait::async_trait]
impl ProjectService for Api {
    async fn apply_project(
        &self,
        request: Request<ApplyProjectRequest>,
    ) -> Answer<ApplyProjectResponse> {
        let ApplyProjectRequest { request_id, project } = request.into_inner();
        let (project, pipeline) =
            convert::project(project.unwrap_or_default()).map_err(errors::invalid)?;
        let write = Write::ApplyProject { project, pipeline: pipeline.into() };
        match self.0.write_once(&request_id, write).await? {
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
        let (last, state) = (request.into_inner().page_token, self.0.read().await?);
        let later = convert::project_summaries(&state, self.0.now()).filter(|it| it.name > last);
        let projects: Vec<_> = later.take(ROWS_PER_PAGE).collect();
        let next_page_token = next_page(&projects, |project| project.name.clone());
        Ok(ListProjectsResponse { projects, next_page_token }.into())
    }

    async fn set_project_paused(
        &self,
        request: Request<SetProjectPausedRequest>,
    ) -> Answer<SetProjectPausedResponse> {
        let SetProjectPausedRequest { request_id, project, paused } = request.into_inner();
        let write = Write::SetPaused { project: convert::parse(&project)?, paused };
        match self.0.write_once(&request_id, write).await? {
            Reply::Project { changed, .. } => Ok(SetProjectPausedResponse { changed }.into()),
            other => Err(errors::unexpected(other)),
        }
    }
}
