//! `ProjectService`: applies a project's config, lists projects, reports on one, and pauses or removes one.

use gateraft_proto::v1::project_service_server::ProjectService;
use gateraft_proto::v1::*;
use gateraft_raft::run_blocking;
use gateraft_statemachine::{ClientCommand, Invalid, ProjectId, Reply};
use tonic::Request;

use super::{Answer, Api, ROWS_PER_PAGE, next_page};
use crate::admission::{admit_project, limits};
use crate::leader::Polled;
use crate::{convert, errors, report};

const USUAL_REPORT_DAYS: u32 = 30;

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

    async fn compare_project(
        &self,
        request: Request<CompareProjectRequest>,
    ) -> Answer<CompareProjectResponse> {
        let given = request.into_inner().project.unwrap_or_default();
        let (id, config) =
            admit_project(given, self.replica.config.check_tools).map_err(errors::invalid)?;
        let state = self.replica.read().await?;
        let differs = *state.project(&id).map_err(errors::rejected)?.current() != config;
        Ok(CompareProjectResponse { differs }.into())
    }

    async fn remove_project(
        &self,
        request: Request<RemoveProjectRequest>,
    ) -> Answer<RemoveProjectResponse> {
        let RemoveProjectRequest { request_id, project, force } = request.into_inner();
        let id: ProjectId = convert::parse(&project)?;
        let row = self.replica.state.borrow().project(&id).ok().cloned();
        let write = ClientCommand::RemoveProject { project: id.clone(), force };
        let tasks = convert::count(self.write_once(&request_id, write).await?)?;
        if let (Ok(leader), Some(row)) = (self.leading(), row) {
            leader.removed_projects().insert(id, row);
        }
        Ok(RemoveProjectResponse { tasks }.into())
    }

    async fn get_project_report(
        &self,
        request: Request<GetProjectReportRequest>,
    ) -> Answer<GetProjectReportResponse> {
        let GetProjectReportRequest { project, days } = request.into_inner();
        let (id, days) = (convert::parse(&project)?, days.unwrap_or(USUAL_REPORT_DAYS));
        Invalid::unless_in("days", days, 1..=limits::REPORT_DAYS).map_err(errors::invalid)?;
        let (state, now) = (self.replica.read().await?, self.replica.now());
        let report = run_blocking(move || report::of_project(&state, &id, days, now));
        Ok(GetProjectReportResponse { report: Some(report.map_err(errors::rejected)?) }.into())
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
