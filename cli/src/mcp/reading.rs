//! The tools that change nothing.

use std::time::Duration;

use anyhow::Context;
use gateraft_proto::RetryFor;
use gateraft_proto::v1::{
    GetProjectReportRequest, ListTasksRequest, ReadDiffRequest, ReadLogRequest,
};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::CallToolResult;
use rmcp::{tool, tool_router};
use serde_json::{Value, json};

use super::{Server, answer, arguments};
use crate::api::tasks::{self, DIFF_RETRY_TIME, ShownWork};
use crate::output::project::project_json;
use crate::output::report::report_json;
use crate::output::task_json::{summary_json, task_json};
use crate::output::terminal::Format;
use crate::progress::{Clock, backlog};

/// The most bytes of a diff or a log in one answer, which has to fit an assistant's context.
const TEXT_BYTES: usize = 50_000;
const WAIT_SECONDS: u64 = 50;
const MOST_WAIT_SECONDS: u64 = 3_600;

#[tool_router(router = reading_tools, vis = "pub(super)")]
impl Server {
    /// List the projects, each with its gates and its number of tasks in each status.
    #[tool(annotations(read_only_hint = true))]
    async fn list_projects(&self) -> CallToolResult {
        answer(async {
            let projects = self.globals.all_projects().await?;
            Ok(json!({"projects": Value::from_iter(projects.iter().map(project_json))}))
        })
        .await
    }

    /// How a project's tasks have fared: first tries at each gate, cost in millionths of a dollar, time,
    /// failing checks and flaky tests.
    #[tool(annotations(read_only_hint = true))]
    async fn get_project_report(
        &self,
        Parameters(given): Parameters<arguments::Report>,
    ) -> CallToolResult {
        answer(async {
            let (client, project) = self.open_project(given.project)?;
            let request = GetProjectReportRequest { project: project.clone(), days: given.days };
            Ok(report_json(
                &project,
                &client.get_project_report(request).await?.report.unwrap_or_default(),
            ))
        })
        .await
    }

    /// List a project's tasks, each with its status, its dependencies and those of them that it still waits for.
    #[tool(annotations(read_only_hint = true))]
    async fn list_tasks(&self, Parameters(given): Parameters<arguments::List>) -> CallToolResult {
        answer(async {
            let (client, project) = self.open_project(given.project)?;
            let request = ListTasksRequest { project, status: given.status, page_token: given.page, only_open: false };
            let page = client.list_tasks(request).await?;
            let next_page = Some(page.next_page_token).filter(|token| !token.is_empty());
            Ok(json!({"tasks": Value::from_iter(page.tasks.into_iter().map(summary_json)), "next_page": next_page}))
        })
        .await
    }

    /// Read a task: what it waits for, the agent's summary, its concerns, each verdict with its checks
    /// and findings, its attempts and its history.
    #[tool(annotations(read_only_hint = true))]
    async fn get_task(&self, Parameters(given): Parameters<arguments::Task>) -> CallToolResult {
        answer(async {
            let (client, name) = self.open_task(given.project, given.id)?;
            Ok(task_json(&tasks::get(&client, &name, None).await?))
        })
        .await
    }

    /// Wait until each of these tasks is approved, done or stopped. If `still_moving` is above 0, the time was
    /// up first: tell the user of any `holds` or a `suspended` task's approval, or else call it again.
    #[tool(annotations(read_only_hint = true))]
    async fn wait_for_tasks(
        &self,
        Parameters(given): Parameters<arguments::Wait>,
    ) -> CallToolResult {
        answer(async {
            let (client, project) = self.open_project(given.project)?;
            let seconds = given.timeout_seconds.unwrap_or(WAIT_SECONDS).min(MOST_WAIT_SECONDS);
            let clock = Clock::start(Some(Duration::from_secs(seconds)), Format::Json);
            Ok(backlog::follow(&client, &project, &given.ids, clock).await?.to_json())
        })
        .await
    }

    /// Read the change that a task makes to its base, or the agent's draft if it has one. A long diff comes in pieces.
    #[tool(annotations(read_only_hint = true))]
    async fn read_diff(&self, Parameters(given): Parameters<arguments::Diff>) -> CallToolResult {
        answer(async {
            let (client, name) = self.open_task(given.project, given.id)?;
            let ShownWork { commit, is_draft, .. } = ShownWork::of(&tasks::get(&client, &name, None).await?, true)?;
            let request = ReadDiffRequest { task: Some(name), commit: commit.clone(), offset: given.offset, since: None };
            let diff = client.retrying(RetryFor::Time(DIFF_RETRY_TIME)).diff(request, TEXT_BYTES).await?;
            let (diff, next_offset) = piece(&diff, given.offset);
            Ok(json!({"commit": commit, "draft": is_draft, "diff": diff, "next_offset": next_offset}))
        })
        .await
    }

    /// Read the output of one attempt of a task's agent or gates. A long log comes in pieces.
    #[tool(annotations(read_only_hint = true))]
    async fn read_log(&self, Parameters(given): Parameters<arguments::Log>) -> CallToolResult {
        answer(async {
            let (client, name) = self.open_task(given.project, given.id)?;
            let task = tasks::get(&client, &name, None).await?;
            let attempt = match given.attempt {
                Some(number) => task.attempts.iter().find(|attempt| attempt.number() == number)
                    .with_context(|| format!("task {name} has no attempt {number}; get_task lists its attempts")),
                None => task.last_attempt_with_output()
                    .with_context(|| format!("task {name} has no log yet; it is {}, and wait_for_tasks follows it", task.status)),
            }?;
            let request = ReadLogRequest { task: Some(name), attempt: attempt.token, offset: given.offset };
            let (log, next_offset) = piece(&client.read_log(request).await?.data, given.offset);
            Ok(json!({"attempt": attempt.number(), "step": attempt.step, "log": log, "next_offset": next_offset}))
        })
        .await
    }
}

/// The start of these bytes as text, and the offset of the rest if there is any. It ends between two characters.
fn piece(bytes: &[u8], offset: u64) -> (String, Option<u64>) {
    let mut text = String::with_capacity(TEXT_BYTES);
    let mut decoder = encoding_rs::UTF_8.new_decoder_without_bom_handling();
    let (_, read, _) = decoder.decode_to_string(bytes, &mut text, true);
    (text, (read < bytes.len()).then_some(offset + read as u64))
}
