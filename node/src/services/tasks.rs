//! `TaskService`: submits and changes tasks, and reads them with their logs and diffs.

use gateraft_proto::v1::task_service_server::TaskService;
use gateraft_proto::v1::*;
use gateraft_raft::run_blocking;
use gateraft_statemachine::{
    Abilities, ClientCommand, GateName, Invalid, Labels, Rejection, State, SubmittedPullRequest,
    TaskId, TaskKey, TaskSpec,
};
use tokio::time::timeout;
use tonic::{Code, Request, Status};

use super::{Answer, Api, LONG_POLL, ROWS_PER_PAGE, next_page};
use crate::leader::Polled;
use crate::{convert, errors};

const WORKERS_ASKED_FOR_A_DIFF: usize = 3;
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
        } = request.into_inner();
        let new = NewTask { id: String::new(), title, prompt, branch, module, after, merge };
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
        let ImportTasksRequest { request_id, project, tasks } = request.into_inner();
        let write = convert::import(&project, tasks).map_err(errors::invalid)?;
        let added = convert::count(self.write_once(&request_id, write).await?)?;
        Ok(ImportTasksResponse { added }.into())
    }

    async fn cancel_task(&self, request: Request<CancelTaskRequest>) -> Answer<CancelTaskResponse> {
        let CancelTaskRequest { request_id, task } = request.into_inner();
        let write = ClientCommand::Cancel { task: convert::task_key(task)? };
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
        let ListTasksRequest { project, status, page_token } = request.into_inner();
        status.as_deref().map(check_status).transpose().map_err(errors::invalid)?;
        let state = self.replica.read().await?;
        let all = state.tasks(&convert::parse(&project)?, page_start(&page_token)?);
        let page = all.map_err(errors::rejected)?.take(ROWS_PER_PAGE);
        let mut tasks: Vec<_> = page.map(|task| convert::summary(&state, &task)).collect();
        let next_page_token = next_page(&tasks, |last| last.id.clone());
        tasks.retain(|task| status.as_ref().is_none_or(|wanted| task.status == *wanted));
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
        let ReadDiffRequest { task, commit, offset } = request.into_inner();
        let (key, commit) = (convert::task_key(task)?, convert::parse(&commit)?);
        let state = self.replica.read().await?;
        let task = state.task(&key).map_err(errors::rejected)?;
        let Some(subject) = convert::diff_subject(&state, &task, &commit) else {
            return Err(errors::rejected(Rejection::WrongCommit { task: key, commit }));
        };
        // The worker of the last attempt is likely to have the commit already.
        let holder = task.held_draft().map(|held| &held.worker);
        let last = holder.or(task.attempts.last().map(|attempt| &attempt.worker));
        let (leader, mut tried) = (self.leading()?, Vec::new());
        let needed = Abilities { labels: labels_for_diff(&state, &task)?, ..Default::default() };
        let able = || leader.workers_with(&state, &needed);
        let flags: String = needed.labels.iter().map(|label| format!(" --label {label}")).collect();
        let which = if flags.is_empty() { flags } else { format!(" with `{}`", flags.trim()) };
        let mut failure = Status::failed_precondition(format!(
            "a diff is made by a worker{which}, and none is connected"
        ));
        // Try several workers, since one may be unable to fetch from this remote, or may not make diffs.
        while tried.len() < WORKERS_ASKED_FOR_A_DIFF.min(able().len().max(1)) {
            let choose = |_| {
                let names = able().into_iter().map(|worker| worker.name);
                names.filter(|name| !tried.contains(name)).min_by_key(|name| Some(name) != last)
            };
            let Some(link) = leader.find_link(choose).await else { break };
            match link.read(subject.clone(), offset).await {
                Err(refusal) if refusal.code() == Code::FailedPrecondition => failure = refusal,
                answer => return Ok(ReadDiffResponse { data: answer? }.into()),
            }
            tried.push(link.worker.name.clone());
        }
        Err(failure)
    }
}

/// The labels that a worker needs to make this task's diff, for which it fetches the source. The
/// project's present labels say who may have the source. If the project has since moved to another
/// repository, the labels of the task's own config are needed too.
fn labels_for_diff(state: &State, task: &gateraft_statemachine::Task) -> Result<Labels, Status> {
    let present = state.project(&task.key.project).map_err(errors::rejected)?.current();
    let earlier = Some(state.config_of(task)).filter(|own| own.repo != present.repo);
    Ok(present.labels.iter().chain(earlier.iter().flat_map(|own| &own.labels)).cloned().collect())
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
