//! `ApprovalService`: lists agents' permission requests, and takes a person's answers to them.

use gateraft_proto::v1::approval_service_server::ApprovalService;
use gateraft_proto::v1::*;
use gateraft_statemachine::{ClientCommand, PermissionId, ProjectId};
use tonic::Request;

use super::{Answer, Api, ROWS_PER_PAGE, next_page};
use crate::convert::{self, parse};
use crate::errors;

#[async_trait::async_trait]
impl ApprovalService for Api {
    async fn list_approvals(
        &self,
        request: Request<ListApprovalsRequest>,
    ) -> Answer<ListApprovalsResponse> {
        let ListApprovalsRequest { project, page_token } = request.into_inner();
        let project: Option<ProjectId> = project.as_deref().map(parse).transpose()?;
        let last: Option<PermissionId> =
            (!page_token.is_empty()).then(|| parse(&page_token)).transpose()?;
        let (state, now) = (self.replica.read().await?, self.replica.now());
        project.as_ref().map(|id| state.project(id)).transpose().map_err(errors::rejected)?;
        let wanted = state.permission_requests().filter(|(id, running, _)| {
            last.is_none_or(|last| id.attempt > last.attempt)
                && project.as_ref().is_none_or(|project| running.task.project == *project)
        });
        let approvals: Vec<_> =
            wanted.take(ROWS_PER_PAGE).map(|row| convert::approval(row, now)).collect();
        let next_page_token = next_page(&approvals, |last| last.id.clone());
        Ok(ListApprovalsResponse { approvals, next_page_token }.into())
    }

    async fn answer_approval(
        &self,
        request: Request<AnswerApprovalRequest>,
    ) -> Answer<AnswerApprovalResponse> {
        let AnswerApprovalRequest { request_id, id, allow } = request.into_inner();
        let write = ClientCommand::AnswerApproval { id: parse(&id)?, allowed: allow };
        self.write_once(&request_id, write).await?;
        Ok(AnswerApprovalResponse {}.into())
    }
}
