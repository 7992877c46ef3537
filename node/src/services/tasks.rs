//! `TaskService`: submits and changes tasks, and reads them with their logs and diffs.

use std::time::Duration;

use gateraft_guards::guard;
use gateraft_proto::v1::task_service_server::TaskService;
use gateraft_proto::v1::*;
use gateraft_raft::run_blocking;
use gateraft_statemachine::{
    ClientCommand, Feature, GateName, Invalid, State, SubmittedPullRequest, TaskId, TaskKey,
    TaskSpec,
};
use tokio::time::timeout;
use tonic::{Request, Status};

use super::{Answer, Api, LONG_POLL, ROWS_PER_PAGE, next_page};
use crate::admission::check_client_command;
use crate::leader::Polled;
use crate::{convert, errors};

/// How long a command that stops an agent waits for that agent's last draft. It must fit in a call.
const LAST_DRAFT_WAIT: Duration = Duration::from_secs(2);

const FIXED_STATUSES: [&str; 9] = [
    "todo",
    "working",
    "publishing",
    "awaiting_user",
    "merging",
    "changes_requested",
    "blocked",
    "done",
    "cancelled",
];

impl Api {
    async fn change(
        &self,
        request_id: &str,
        write: ClientCommand,
    ) -> Result<Option<TaskChange>, Status> {
        convert::change(self.write_once(request_id, write).await?).map(Some)
    }

    /// Has the task's agent's files saved, if one is running, since an attempt that has lost its step can
    /// record no draft. If that fails, the draft before it stands.
    async fn save_before_stopping(&self, key: &TaskKey) {
        let running = {
            let state = self.replica.state.borrow();
            let task = state.active_task(key).filter(|_| state.has(Feature::Drafts));
            let task = task.filter(|it| it.step().is_some_and(|step| step.kind.is_dev()));
            task.and_then(|it| {
                it.attempt(it.running()?).map(|it| (it.attempt_id, it.worker.clone()))
            })
        };
        if let Some((attempt_id, worker)) = running.filter(|_| guard!("draft-before-a-stop"))
            && let Some(link) = self.leading().ok().and_then(|leader| leader.link(&worker))
        {
            let subject = read::Subject::SaveDraft(convert::attempt_id_out(attempt_id));
            link.ask(subject, 0, LAST_DRAFT_WAIT).await.ok();
        }
    }

    async fn wait_for_event(&self, key: &TaskKey, after: u64) {
        let has_news = |state: &State| state.last_event_number(key).is_none_or(|last| last > after);
        timeout(LONG_POLL, self.replica.state.clone().wait_for(has_news)).await.ok();
    }
}

#[async_trait::async_trait]
impl TaskService for Api {
    async fn submit_task(&self, request: Request<SubmitTaskRequest>) -> Answer<SubmitTaskResponse> {
        let SubmitTaskRequest {
            request_id,
            task,
            title,
            prompt,
            branch,
            module,
            after,
            pull_request,
            allow_fork,
            merge,
            priority,
            budget,
        } = request.into_inner();
        let new = NewTask {
            id: String::new(),
            title,
            prompt,
            branch,
            module,
            after,
            merge,
            priority,
            budget,
        };
        let pull_request =
            pull_request.map(|number| SubmittedPullRequest { number, allows_fork: allow_fork });
        let spec = TaskSpec { pull_request, ..convert::spec(new).map_err(errors::invalid)? }.into();
        let write = ClientCommand::Submit { task: convert::task_key(task)?, spec };
        Ok(SubmitTaskResponse { change: self.change(&request_id, write).await? }.into())
    }

    async fn import_tasks(
        &self,
        request: Request<ImportTasksRequest>,
    ) -> Answer<ImportTasksResponse> {
        let mut request = request.into_inner();
        // Until the upgrade is finished, an import can still add tasks.
        if request.mode() != ImportMode::Unspecified && !self.replica.has(Feature::Editing).await? {
            request.set_mode(ImportMode::Unspecified);
        }
        let request_id = std::mem::take(&mut request.request_id);
        let write = convert::import(request).map_err(errors::invalid)?;
        Ok(convert::imported(self.write_once(&request_id, write).await?)?.into())
    }

    async fn preview_import(
        &self,
        request: Request<PreviewImportRequest>,
    ) -> Answer<PreviewImportResponse> {
        let import = convert::import(request.into_inner().import.unwrap_or_default());
        let import = import
            .and_then(|it| check_client_command(&it).map(|()| it))
            .map_err(errors::invalid)?;
        if !self.replica.has(Feature::Editing).await? {
            return Err(errors::needs_upgrade("a dry run"));
        }
        let state = self.replica.read().await?;
        let reply = run_blocking(move || state.preview(import)).map_err(errors::rejected)?;
        Ok(PreviewImportResponse { import: Some(convert::imported(reply)?) }.into())
    }

    async fn edit_task(&self, request: Request<EditTaskRequest>) -> Answer<EditTaskResponse> {
        let request_id = request.get_ref().request_id.clone();
        let write = convert::edit(request.into_inner())?;
        if let ClientCommand::Edit { task, edit } = &write
            && edit.restarts
        {
            self.save_before_stopping(task).await;
        }
        Ok(EditTaskResponse { change: self.change(&request_id, write).await? }.into())
    }

    async fn reopen_task(&self, request: Request<ReopenTaskRequest>) -> Answer<ReopenTaskResponse> {
        let ReopenTaskRequest { request_id, task } = request.into_inner();
        let write = ClientCommand::Reopen { task: convert::task_key(task)? };
        Ok(ReopenTaskResponse { change: self.change(&request_id, write).await? }.into())
    }

    async fn cancel_task(&self, request: Request<CancelTaskRequest>) -> Answer<CancelTaskResponse> {
        let CancelTaskRequest { request_id, task } = request.into_inner();
        let task = convert::task_key(task)?;
        self.save_before_stopping(&task).await;
        let write = ClientCommand::Cancel { task };
        Ok(CancelTaskResponse { change: self.change(&request_id, write).await? }.into())
    }

    async fn unblock_task(
        &self,
        request: Request<UnblockTaskRequest>,
    ) -> Answer<UnblockTaskResponse> {
        let UnblockTaskRequest { request_id, task, budget, max_gate_corrections, note, fresh } =
            request.into_inner();
        let budget = budget.map(convert::budget).transpose().map_err(errors::invalid)?;
        let (task, note) = (convert::task_key(task)?, note.map(Into::into));
        let write = ClientCommand::Unblock { task, budget, max_gate_corrections, note, fresh };
        Ok(UnblockTaskResponse { change: self.change(&request_id, write).await? }.into())
    }

    async fn answer_task(&self, request: Request<AnswerTaskRequest>) -> Answer<AnswerTaskResponse> {
        let AnswerTaskRequest { request_id, task, text } = request.into_inner();
        let write = ClientCommand::Answer { task: convert::task_key(task)?, text: text.into() };
        Ok(AnswerTaskResponse { change: self.change(&request_id, write).await? }.into())
    }

    async fn update_task(&self, request: Request<UpdateTaskRequest>) -> Answer<UpdateTaskResponse> {
        let UpdateTaskRequest { request_id, task, branch } = request.into_inner();
        let write = ClientCommand::Update {
            task: convert::task_key(task)?,
            branch: convert::parse(&branch)?,
        };
        Ok(UpdateTaskResponse { change: self.change(&request_id, write).await? }.into())
    }

    async fn retry_task(&self, request: Request<RetryTaskRequest>) -> Answer<RetryTaskResponse> {
        let RetryTaskRequest { request_id, task, fresh } = request.into_inner();
        let write = ClientCommand::Retry { task: convert::task_key(task)?, fresh };
        Ok(RetryTaskResponse { change: self.change(&request_id, write).await? }.into())
    }

    async fn retry_blocked_tasks(
        &self,
        request: Request<RetryBlockedTasksRequest>,
    ) -> Answer<RetryBlockedTasksResponse> {
        let RetryBlockedTasksRequest { request_id, project } = request.into_inner();
        let write = ClientCommand::RetryBlocked { project: convert::parse(&project)? };
        let retried = convert::count(self.write_once(&request_id, write).await?)?;
        Ok(RetryBlockedTasksResponse { retried }.into())
    }

    async fn merge_task(&self, request: Request<MergeTaskRequest>) -> Answer<MergeTaskResponse> {
        let MergeTaskRequest { request_id, task, commit, accept_concerns } = request.into_inner();
        let commit = commit.map(|commit| commit.to_ascii_lowercase());
        let task = convert::task_key(task)?;
        let write = ClientCommand::Merge { task, commit, accepts_concerns: accept_concerns };
        Ok(MergeTaskResponse { change: self.change(&request_id, write).await? }.into())
    }

    async fn merge_tasks(&self, request: Request<MergeTasksRequest>) -> Answer<MergeTasksResponse> {
        let write = convert::merge_many(request.get_ref()).map_err(errors::invalid)?;
        Ok(convert::merges(self.write_once(&request.get_ref().request_id, write).await?)?.into())
    }

    async fn get_merge_line(
        &self,
        request: Request<GetMergeLineRequest>,
    ) -> Answer<GetMergeLineResponse> {
        let (project, state) =
            (convert::parse(&request.get_ref().project)?, self.replica.read().await?);
        let base = state.project(&project).map_err(errors::rejected)?.current().target();
        Ok(GetMergeLineResponse { line: Some(convert::merge_line(&state, &base)) }.into())
    }

    async fn request_changes(
        &self,
        request: Request<RequestChangesRequest>,
    ) -> Answer<RequestChangesResponse> {
        let RequestChangesRequest { request_id, task, comment } = request.into_inner();
        let write = ClientCommand::RequestChanges {
            task: convert::task_key(task)?,
            comment: comment.into(),
        };
        Ok(RequestChangesResponse { change: self.change(&request_id, write).await? }.into())
    }

    async fn mark_task_done(
        &self,
        request: Request<MarkTaskDoneRequest>,
    ) -> Answer<MarkTaskDoneResponse> {
        let MarkTaskDoneRequest { request_id, task } = request.into_inner();
        let write = ClientCommand::MarkDone { task: convert::task_key(task)? };
        Ok(MarkTaskDoneResponse { change: self.change(&request_id, write).await? }.into())
    }

    async fn get_task(&self, request: Request<GetTaskRequest>) -> Answer<GetTaskResponse> {
        let GetTaskRequest { task, wait_after_event } = request.into_inner();
        let key = convert::task_key(task)?;
        if let Some(after) = wait_after_event {
            self.wait_for_event(&key, after).await;
        }
        let state = self.replica.read().await?;
        let mut task = convert::task(&state, &*state.task(&key).map_err(errors::rejected)?);
        let problem = |polled| self.leading().ok()?.poll_problems().get(&polled).cloned();
        if let Some(found) = &mut task.pull_request {
            found.problem = problem(Polled::PullRequest(key.clone()));
        }
        if let Some(issue) = &mut task.issue {
            issue.problem = problem(Polled::Issue(key));
        }
        Ok(GetTaskResponse { task: Some(task) }.into())
    }

    async fn list_tasks(&self, request: Request<ListTasksRequest>) -> Answer<ListTasksResponse> {
        let ListTasksRequest { project, status, page_token, only_open } = request.into_inner();
        status.as_deref().map(check_status).transpose().map_err(errors::invalid)?;
        let (project, after) = (convert::parse(&project)?, page_start(&page_token)?);
        let state = self.replica.read().await?;
        let tasks = run_blocking(move || {
            let page = state.tasks(&project, after, |its, _| {
                !(only_open && its.is_final())
                    && status.as_ref().is_none_or(|it| *it == its.to_string())
            });
            page.map(|all| {
                Vec::from_iter(all.take(ROWS_PER_PAGE).map(|it| convert::summary(&state, &it)))
            })
        });
        let tasks = tasks.map_err(errors::rejected)?;
        let next_page_token = next_page(&tasks, |last| last.id.clone());
        Ok(ListTasksResponse { tasks, next_page_token }.into())
    }

    async fn search_tasks(
        &self,
        request: Request<SearchTasksRequest>,
    ) -> Answer<SearchTasksResponse> {
        let project = convert::parse(&request.get_ref().project)?;
        let search =
            convert::search(request.into_inner(), ROWS_PER_PAGE).map_err(errors::invalid)?;
        search.status.as_deref().map(check_status).transpose().map_err(errors::invalid)?;
        let state = self.replica.read().await?;
        // A large project takes long enough to hold up heartbeats.
        let groups = run_blocking(move || {
            let found = state.search(&project, &search).map_err(errors::rejected);
            found.map(|all| all.into_iter().map(|each| convert::task_group(&state, each)).collect())
        })?;
        Ok(SearchTasksResponse { groups }.into())
    }

    async fn get_review_queue(
        &self,
        _: Request<GetReviewQueueRequest>,
    ) -> Answer<GetReviewQueueResponse> {
        let state = self.replica.read().await?;
        Ok(run_blocking(move || convert::review_queue(&state)).into())
    }

    async fn list_gate_states(
        &self,
        request: Request<ListGateStatesRequest>,
    ) -> Answer<ListGateStatesResponse> {
        let ListGateStatesRequest { project, page_token } = request.into_inner();
        let (state, now) = (self.replica.read().await?, self.replica.now());
        let all = state.gate_states(&convert::parse(&project)?, page_start(&page_token)?);
        let page = all.map_err(errors::rejected)?.take(ROWS_PER_PAGE);
        let gate_states: Vec<_> =
            page.map(|(key, row)| convert::gate_state(&state, key, row, now)).collect();
        let next_page_token = next_page(&gate_states, |last| last.task.clone());
        Ok(ListGateStatesResponse { gate_states, next_page_token }.into())
    }

    async fn read_log(&self, request: Request<ReadLogRequest>) -> Answer<ReadLogResponse> {
        let ReadLogRequest { task, attempt, offset } = request.into_inner();
        let (key, attempt_id) = (convert::task_key(task)?, convert::attempt_id(attempt)?);
        let state = self.replica.read().await?;
        let task = state.task(&key).map_err(errors::rejected)?;
        let unknown = || Status::not_found(format!("task {key} has no attempt {attempt_id}"));
        let worker = &task.attempt(attempt_id).ok_or_else(unknown)?.worker;
        let link = self.leading()?.find_link(|_| Some(worker.clone())).await.ok_or_else(|| {
            Status::failed_precondition(format!(
                "the output is on worker {worker}, which is not connected"
            ))
        })?;
        let data =
            link.read(read::Subject::Log(convert::attempt_id_out(attempt_id)), offset).await?;
        Ok(ReadLogResponse { data }.into())
    }

    async fn read_diff(&self, request: Request<ReadDiffRequest>) -> Answer<ReadDiffResponse> {
        Ok(ReadDiffResponse { data: self.piece_of_diff(request.into_inner()).await? }.into())
    }
}

fn page_start(page_token: &str) -> Result<Option<TaskId>, Status> {
    let parse =
        || page_token.parse().map_err(|invalid: Invalid| errors::invalid(invalid.at("page_token")));
    (!page_token.is_empty()).then(parse).transpose()
}

/// Checks a status that a list is filtered by, so that a misspelt one gives an error and not an empty list.
fn check_status(status: &str) -> Result<(), Invalid> {
    let is_gate =
        status.strip_prefix("awaiting_").is_some_and(|gate| gate.parse::<GateName>().is_ok());
    if is_gate || FIXED_STATUSES.contains(&status) {
        return Ok(());
    }
    let known = FIXED_STATUSES.join(", ");
    Err(Invalid::new("status", format!("{status:?} is none of {known} or awaiting_<gate>")))
}
