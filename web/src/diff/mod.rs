//! A task's diff in colour, with the gates' findings at their lines.

mod colour;
mod parse;

use askama::Template;
use axum::extract::{Path, Query};
use axum::http::StatusCode;
use axum::response::Html;
use futures::try_join;
use gateraft_proto::v1::{Concern, Finding, GetTaskRequest, ReadDiffRequest, Task, TaskRef};
use serde::Deserialize;
use tokio::sync::Semaphore;

use self::parse::{File, Line};
use crate::display;
use crate::error::{ErrorPage, PageResult, render};
use crate::evidence::Evidence;
use crate::visitor::Visitor;

const MOST_BYTES_READ: usize = 8 << 20;
const MOST_FILES: usize = 1000;

/// Turns at colouring a diff. There are few, so that visitors cannot take the replica's cores.
static TURNS: Semaphore = Semaphore::const_new(2);

#[derive(Template)]
#[template(path = "diff.html")]
struct Diff<'a> {
    task: &'a TaskRef,
    files: Vec<File<'a>>,
    findings: Vec<&'a Finding>,
    concerns: &'a [Concern],
    is_cut: bool,
    /// Whether it starts at an earlier commit of the task, and not at the base.
    is_partial: bool,
}

#[derive(Deserialize)]
pub(crate) struct DiffQuery {
    since: Option<String>,
}

pub(crate) async fn show(
    Visitor { client, .. }: Visitor,
    Path((project, id, commit)): Path<(String, String, String)>,
    Query(DiffQuery { since }): Query<DiffQuery>,
) -> PageResult {
    let name = TaskRef { project, id };
    let request = ReadDiffRequest { task: Some(name.clone()), commit, offset: 0, since };
    let (bytes, found) = try_join!(
        client.diff(request.clone(), MOST_BYTES_READ),
        client.get_task(GetTaskRequest { task: Some(name.clone()), wait_after_event: None }),
    )?;
    let turn = TURNS.acquire().await;
    let page = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        draw(&name, &found.task.unwrap_or_default(), &request, &bytes)
    });
    page.await.map_err(|error| ErrorPage::new(StatusCode::INTERNAL_SERVER_ERROR, error))
}

fn draw(name: &TaskRef, task: &Task, request: &ReadDiffRequest, bytes: &[u8]) -> Html<String> {
    let text = String::from_utf8_lossy(bytes);
    let mut files = parse::files(&text);
    let is_cut = bytes.len() > MOST_BYTES_READ || files.len() > MOST_FILES;
    files.truncate(MOST_FILES);
    colour::paint(&mut files);
    let findings = Evidence::of(task).on(&request.commit).flat_map(|it| &it.findings).collect();
    let concerns = if task.commit() == request.commit { &task.concerns[..] } else { &[] };
    let is_partial = request.since.is_some();
    render(&Diff { task: name, files, findings, concerns, is_cut, is_partial })
}

impl Diff<'_> {
    fn findings_in(&self, file: &File) -> Vec<&Finding> {
        self.findings.iter().copied().filter(|it| it.file.as_ref() == Some(&file.path)).collect()
    }

    fn concerns_in(&self, file: &File) -> Vec<&Concern> {
        self.concerns.iter().filter(|concern| concern.file == file.path).collect()
    }

    fn added(&self) -> usize {
        self.files.iter().map(|file| file.added).sum()
    }

    fn removed(&self) -> usize {
        self.files.iter().map(|file| file.removed).sum()
    }
}

impl Line<'_> {
    fn has(&self, finding: &Finding) -> bool {
        self.new_number().is_some_and(|number| finding.line.map(u64::from) == Some(number))
    }
}

impl File<'_> {
    fn shows_line_of(&self, finding: &Finding) -> bool {
        self.lines.iter().any(|line| line.has(finding))
    }
}
