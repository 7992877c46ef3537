//! The API's calls, each as a method of [`Client`] that retries. `with request_id` marks a write
//! whose id the client fills in.

use tonic::Streaming;

use super::{Client, ClientError};
use crate::v1::access_service_client::AccessServiceClient;
use crate::v1::admin_service_client::AdminServiceClient;
use crate::v1::agent_service_client::AgentServiceClient;
use crate::v1::approval_service_client::ApprovalServiceClient;
use crate::v1::cluster_service_client::ClusterServiceClient;
use crate::v1::event_service_client::EventServiceClient;
use crate::v1::project_service_client::ProjectServiceClient;
use crate::v1::task_service_client::TaskServiceClient;
use crate::v1::worker_service_client::WorkerServiceClient;
use crate::v1::*;

/// The largest answer that the client accepts. It is more than the largest task that the cluster's
/// limits allow.
const ANSWER_BYTES: usize = 64 * 1024 * 1024;

macro_rules! calls {
    ($($stub:ident { $($method:ident($request:ident $(with $id:ident)?) -> $response:ty;)* })*) => {
        $($(
            pub async fn $method(&self, request: $request) -> Result<$response, ClientError> {
                $(let request = $request { $id: self.request_id(&request.$id), ..request };)?
                self.call(|channel| {
                    let request = self.authorized(Clone::clone(&request));
                    let mut stub = $stub::new(channel).max_decoding_message_size(ANSWER_BYTES);
                    // Boxed, since it is kilobytes large, and would be part of every caller's future.
                    Box::pin(async move { stub.$method(request).await })
                })
                .await
            }
        )*)*
    };
}

impl Client {
    calls! {
        AdminServiceClient {
            who_am_i(WhoAmIRequest) -> WhoAmIResponse;
        }
        AccessServiceClient {
            create_token(CreateTokenRequest with request_id) -> CreateTokenResponse;
            revoke_token(RevokeTokenRequest with request_id) -> RevokeTokenResponse;
            list_tokens(ListTokensRequest) -> ListTokensResponse;
        }
        ClusterServiceClient {
            remove_member(RemoveMemberRequest) -> RemoveMemberResponse;
            transfer_leader(TransferLeaderRequest) -> TransferLeaderResponse;
            backup(BackupRequest) -> Streaming<BackupResponse>;
            verify(VerifyRequest) -> Streaming<VerifyResponse>;
            examine_worker(ExamineWorkerRequest) -> Streaming<ExamineWorkerResponse>;
            set_cluster_paused(SetClusterPausedRequest with request_id) -> SetClusterPausedResponse;
            configure_cluster(ConfigureClusterRequest with request_id) -> ConfigureClusterResponse;
        }
        EventServiceClient {
            watch(WatchRequest) -> Streaming<WatchResponse>;
            set_webhook(SetWebhookRequest with request_id) -> SetWebhookResponse;
            remove_webhook(RemoveWebhookRequest with request_id) -> RemoveWebhookResponse;
            list_webhooks(ListWebhooksRequest) -> ListWebhooksResponse;
        }
        ProjectServiceClient {
            apply_project(ApplyProjectRequest with request_id) -> ApplyProjectResponse;
            set_project_paused(SetProjectPausedRequest with request_id) -> SetProjectPausedResponse;
            list_projects(ListProjectsRequest) -> ListProjectsResponse;
            compare_project(CompareProjectRequest) -> CompareProjectResponse;
            remove_project(RemoveProjectRequest with request_id) -> RemoveProjectResponse;
            get_project_report(GetProjectReportRequest) -> GetProjectReportResponse;
        }
        AgentServiceClient {
            list_agents(ListAgentsRequest) -> ListAgentsResponse;
            parallelize_agent(ParallelizeAgentRequest with request_id) -> ParallelizeAgentResponse;
            retire_agent(RetireAgentRequest with request_id) -> RetireAgentResponse;
            rearm_agents(RearmAgentsRequest with request_id) -> RearmAgentsResponse;
        }
        ApprovalServiceClient {
            list_approvals(ListApprovalsRequest) -> ListApprovalsResponse;
            answer_approval(AnswerApprovalRequest with request_id) -> AnswerApprovalResponse;
        }
        TaskServiceClient {
            submit_task(SubmitTaskRequest with request_id) -> SubmitTaskResponse;
            import_tasks(ImportTasksRequest with request_id) -> ImportTasksResponse;
            cancel_task(CancelTaskRequest with request_id) -> CancelTaskResponse;
            unblock_task(UnblockTaskRequest with request_id) -> UnblockTaskResponse;
            update_task(UpdateTaskRequest with request_id) -> UpdateTaskResponse;
            retry_task(RetryTaskRequest with request_id) -> RetryTaskResponse;
            retry_blocked_tasks(RetryBlockedTasksRequest with request_id) -> RetryBlockedTasksResponse;
            merge_task(MergeTaskRequest with request_id) -> MergeTaskResponse;
            merge_tasks(MergeTasksRequest with request_id) -> MergeTasksResponse;
            get_merge_line(GetMergeLineRequest) -> GetMergeLineResponse;
            answer_task(AnswerTaskRequest with request_id) -> AnswerTaskResponse;
            request_changes(RequestChangesRequest with request_id) -> RequestChangesResponse;
            mark_task_done(MarkTaskDoneRequest with request_id) -> MarkTaskDoneResponse;
            preview_import(PreviewImportRequest) -> PreviewImportResponse;
            edit_task(EditTaskRequest with request_id) -> EditTaskResponse;
            reopen_task(ReopenTaskRequest with request_id) -> ReopenTaskResponse;
            get_review_queue(GetReviewQueueRequest) -> GetReviewQueueResponse;
            get_task(GetTaskRequest) -> GetTaskResponse;
            list_tasks(ListTasksRequest) -> ListTasksResponse;
            search_tasks(SearchTasksRequest) -> SearchTasksResponse;
            list_gate_states(ListGateStatesRequest) -> ListGateStatesResponse;
            read_log(ReadLogRequest) -> ReadLogResponse;
            read_diff(ReadDiffRequest) -> ReadDiffResponse;
        }
        WorkerServiceClient {
            register_worker(RegisterWorkerRequest) -> RegisterWorkerResponse;
            sign_off(SignOffRequest) -> SignOffResponse;
            drain_worker(DrainWorkerRequest with request_id) -> DrainWorkerResponse;
            confirm_attempt(ConfirmAttemptRequest) -> ConfirmAttemptResponse;
            pin_revision(PinRevisionRequest) -> PinRevisionResponse;
            record_revision(RecordRevisionRequest) -> RecordRevisionResponse;
            record_gate_verdict(RecordGateVerdictRequest) -> RecordGateVerdictResponse;
            record_landing(RecordLandingRequest) -> RecordLandingResponse;
            record_merge(RecordMergeRequest) -> RecordMergeResponse;
            record_pull_request(RecordPullRequestRequest) -> RecordPullRequestResponse;
            record_failure(RecordFailureRequest) -> RecordFailureResponse;
            record_spend(RecordSpendRequest) -> RecordSpendResponse;
            ask_permission(AskPermissionRequest) -> AskPermissionResponse;
            record_draft(RecordDraftRequest) -> RecordDraftResponse;
            find_check_run(FindCheckRunRequest) -> FindCheckRunResponse;
            record_check_run(RecordCheckRunRequest) -> RecordCheckRunResponse;
            record_rate_limit(RecordRateLimitRequest) -> RecordRateLimitResponse;
            end_wait(EndWaitRequest) -> EndWaitResponse;
            find_released_refs(FindReleasedRefsRequest) -> FindReleasedRefsResponse;
        }
    }

    /// A diff from the request's offset on, until it ends or has passed `most_bytes`.
    pub async fn diff(
        &self,
        request: ReadDiffRequest,
        most_bytes: usize,
    ) -> Result<Vec<u8>, ClientError> {
        let mut diff = Vec::new();
        while diff.len() <= most_bytes {
            let offset = request.offset + diff.len() as u64;
            match self.read_diff(ReadDiffRequest { offset, ..request.clone() }).await?.data {
                piece if piece.is_empty() => break,
                piece => diff.extend_from_slice(&piece),
            }
        }
        Ok(diff)
    }

    /// All projects, from every page of the list.
    pub async fn projects(&self) -> Result<Vec<ProjectSummary>, ClientError> {
        let (mut all, mut page_token) = (Vec::new(), String::new());
        loop {
            let page = self.list_projects(ListProjectsRequest { page_token }).await?;
            all.extend(page.projects);
            page_token = page.next_page_token;
            if page_token.is_empty() {
                return Ok(all);
            }
        }
    }
}
