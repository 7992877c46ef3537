//! The first page: all that waits for a person, over all projects, and what became of the rest.

use std::cmp::Reverse;

use askama::Template;
use futures::future::try_join_all;
use futures::try_join;
use gateraft_proto::v1::*;
use gateraft_proto::{Client, ClientError};

use crate::display;
use crate::error::{PageResult, render};
use crate::layout::Layout;
use crate::queue::{Entry, Need, Queue};
use crate::visitor::Visitor;

/// The most projects whose activity is shown. Each costs two calls at every refresh.
const MOST_PROJECTS: usize = 20;
/// The most tasks that are shown as under way, and as landed.
const MOST_RECENT: usize = 12;
const MOST_APPROVALS: usize = 20;

#[derive(Template)]
#[template(path = "review.html")]
struct ReviewPage {
    layout: Layout,
    approvals: Vec<Approval>,
    closer_look: Vec<Entry>,
    ready: Vec<Entry>,
    unlisted: u64,
    activity: Activity,
}

/// What goes on without a person.
#[derive(Default)]
struct Activity {
    lines: Vec<MergeLine>,
    under_way: Vec<Recent>,
    landed: Vec<Recent>,
}

/// A task that has changed lately.
struct Recent {
    project: String,
    task: TaskSummary,
    updated_unix_ms: u64,
}

pub(crate) async fn show(visitor: Visitor) -> PageResult {
    let (layout, client) = (visitor.layout(None).await?, &visitor.client);
    let (Queue { entries, unlisted }, approvals, activity) = try_join!(
        Queue::read(client),
        client.list_approvals(ListApprovalsRequest::default()),
        Activity::read(client, &layout.projects),
    )?;
    let (ready, closer_look) = entries.into_iter().partition(Entry::is_ready);
    let approvals = approvals.approvals;
    Ok(render(&ReviewPage { layout, approvals, closer_look, ready, unlisted, activity }))
}

impl Activity {
    async fn read(client: &Client, projects: &[ProjectSummary]) -> Result<Self, ClientError> {
        let mut projects = Vec::from_iter(projects.iter().filter(|it| !it.counts.is_empty()));
        projects.sort_by_key(|it| !it.counts.iter().any(|each| is_active(&each.status)));
        let reads = projects.iter().take(MOST_PROJECTS).map(|it| Self::of(client, &it.name));
        let mut all = Self::default();
        for Self { lines, under_way, landed } in try_join_all(reads).await? {
            // Projects may share a line.
            let first_tasks = Vec::from_iter(all.lines.iter().map(first_in_line));
            all.lines
                .extend(lines.into_iter().filter(|it| !first_tasks.contains(&first_in_line(it))));
            all.under_way.extend(under_way);
            all.landed.extend(landed);
        }
        for tasks in [&mut all.under_way, &mut all.landed] {
            tasks.sort_by_key(|recent| Reverse(recent.updated_unix_ms));
            tasks.truncate(MOST_RECENT);
        }
        Ok(all)
    }

    async fn of(client: &Client, project: &str) -> Result<Self, ClientError> {
        let page_size = MOST_RECENT as u32;
        let search =
            SearchTasksRequest { project: project.into(), page_size, ..Default::default() };
        let (found, line) = try_join!(
            client.search_tasks(search),
            client.get_merge_line(GetMergeLineRequest { project: project.into() }),
        )?;
        let tasks = |is_wanted: fn(&str) -> bool| {
            let groups = found.groups.iter().filter(|group| is_wanted(&group.status));
            Vec::from_iter(groups.flat_map(|group| &group.tasks).map(|found| Recent {
                project: project.into(),
                task: found.task.clone().unwrap_or_default(),
                updated_unix_ms: found.updated_unix_ms,
            }))
        };
        Ok(Self {
            lines: Vec::from_iter(line.line.filter(|line| line.length > 0)),
            under_way: tasks(|status| is_active(status) && status != "merging"),
            landed: tasks(|status| status == "done"),
        })
    }
}

/// Whether a task of this status has a step that runs, or is about to.
fn is_active(status: &str) -> bool {
    display::tone(status) == "busy"
}

fn first_in_line(line: &MergeLine) -> Option<TaskRef> {
    line.tasks.first()?.task.clone()
}

impl ReviewPage {
    fn closer_look_count(&self) -> usize {
        self.approvals.len() + self.closer_look.len()
    }

    fn waiting_count(&self) -> u64 {
        (self.closer_look_count() + self.ready.len()) as u64 + self.unlisted
    }

    fn mergeable_count(&self) -> usize {
        self.ready.iter().filter(|entry| entry.need == Need::Merge).count()
    }
}
