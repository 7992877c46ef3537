//! Following many tasks of a project until none can go on without a person.

use std::collections::{BTreeMap, BTreeSet};

use gateraft_proto::v1::{TaskRef, TaskSummary};
use gateraft_proto::{Client, ClientError};
use serde_json::{Value, json};

use super::Clock;
use crate::api::{projects, tasks};
use crate::output::task_json::summary_json;
use crate::output::terminal::{self, one_line};

/// The most ids that one line of the conclusion names.
const IDS_NAMED: usize = 20;

/// Where a task stands for someone who waits for it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Done,
    Ready,
    Concerns,
    /// It waits for an approved task to be merged.
    BehindApproved,
    Cancelled,
    /// It is blocked, or needs changes that no agent can make.
    Stopped,
    /// Its module's agents have halted or crashed.
    WithoutAgent,
    /// It waits for a task that is stopped or cancelled.
    BehindStopped,
    Moving,
}

/// The tasks that are followed, as they were at the last look.
pub struct Backlog {
    project: String,
    /// Whether tasks that the project gains are followed too.
    takes_all: bool,
    tasks: BTreeMap<String, (TaskSummary, Standing)>,
    /// What has been said of whatever keeps the project's agents from working.
    holds: Vec<String>,
}

/// Follows these tasks or, if there are none, all of the project's that are not finished.
pub async fn follow(
    client: &Client,
    project: &str,
    ids: &[String],
    clock: Clock,
) -> Result<Backlog, ClientError> {
    let unread = |id: &String| (id.clone(), (TaskSummary::default(), Standing::Moving));
    let tasks = ids.iter().map(unread).collect();
    let mut backlog =
        Backlog { project: project.into(), takes_all: ids.is_empty(), tasks, holds: Vec::new() };
    backlog.look(client, &clock).await?;
    while backlog.count(Standing::Moving) > 0 && !clock.is_over() {
        clock.pause().await;
        match backlog.look(client, &clock).await {
            Err(error @ ClientError::Unavailable { .. }) => {
                terminal::warn(&format!("still trying: {error}"))
            }
            looked => looked?,
        }
    }
    Ok(backlog)
}

impl Backlog {
    async fn look(&mut self, client: &Client, clock: &Clock) -> Result<(), ClientError> {
        let all = self.read(client).await?;
        let standings = standings(&all);
        let is_followed = |task: &&TaskSummary| {
            self.tasks.contains_key(&task.id) || self.takes_all && !has_ended(task)
        };
        let mut news = Vec::new();
        for task in Vec::from_iter(all.values().filter(is_followed)) {
            let old = self.tasks.insert(task.id.clone(), (task.clone(), standings[&*task.id]));
            let said = old.map(|(old, _)| state_of(&old));
            news.extend((said != Some(state_of(task)) && task.status != "todo").then_some(task));
        }
        let (all, moving) = (self.tasks.len(), self.count(Standing::Moving));
        for task in news {
            clock.say(&format!("[{}/{all}] {} is {}", all - moving, task.id, state_of(task)));
        }
        let holds = projects::holds(client, &self.project).await?;
        holds.iter().filter(|hold| !self.holds.contains(hold)).for_each(|hold| clock.say(hold));
        self.holds = holds;
        Ok(())
    }

    /// The project's open tasks, and the ended ones that are followed or that an open one waits for.
    async fn read(&self, client: &Client) -> Result<BTreeMap<String, TaskSummary>, ClientError> {
        let open = tasks::list(client, &self.project, None, true).await?;
        let awaited = open.iter().flat_map(|task| &task.awaited_tasks);
        let wanted = BTreeSet::from_iter(awaited.chain(self.tasks.keys()).cloned());
        let mut all = BTreeMap::from_iter(open.into_iter().map(|task| (task.id.clone(), task)));
        for id in wanted {
            let task = match self.tasks.get(&id) {
                _ if all.contains_key(&id) => continue,
                Some((known, _)) if has_ended(known) => known.clone(),
                _ => {
                    let name = TaskRef { project: self.project.clone(), id: id.clone() };
                    let task = tasks::get(client, &name, None).await?;
                    let (title, status, spent_micros) =
                        (task.title, task.status, task.spent_micros);
                    TaskSummary { id: task.id, title, status, spent_micros, ..Default::default() }
                }
            };
            all.insert(id, task);
        }
        Ok(all)
    }

    pub fn count(&self, standing: Standing) -> usize {
        self.tasks.values().filter(|(_, its)| *its == standing).count()
    }

    /// Whether a task has stopped short of its approval.
    pub fn has_stopped_task(&self) -> bool {
        [Standing::Cancelled, Standing::Stopped, Standing::WithoutAgent, Standing::BehindStopped]
            .iter()
            .any(|it| self.count(*it) > 0)
    }

    pub fn to_json(&self) -> Value {
        let tasks = self.tasks.values().map(|(task, _)| summary_json(task.clone()));
        let still_moving = self.count(Standing::Moving);
        json!({"tasks": Value::from_iter(tasks), "still_moving": still_moving, "holds": self.holds})
    }

    /// The tasks by where they stand, each group with the command that comes next.
    pub fn conclusion(&self) -> String {
        let mut groups = BTreeMap::<Standing, Vec<&str>>::new();
        self.tasks
            .iter()
            .for_each(|(id, (_, standing))| groups.entry(*standing).or_default().push(id));
        let project = &self.project;
        let describe = |(standing, ids): (&Standing, &Vec<&str>)| {
            let on_first = |verb| Some(format!("gateraft task {verb} {project} {}", ids[0]));
            let (words, next) = match standing {
                Standing::Done => ("Done", None),
                Standing::Ready => {
                    ("Ready to merge", Some(format!("gateraft task merge {project} --all --wait")))
                }
                Standing::Concerns => {
                    ("Approved, with concerns for you to judge", on_first("show"))
                }
                Standing::BehindApproved => ("Waiting for those to be merged", None),
                Standing::Cancelled => ("Cancelled", on_first("reopen")),
                Standing::Stopped => ("Stopped until you act", on_first("show")),
                Standing::WithoutAgent => {
                    ("Without an agent until you rearm one", on_first("show"))
                }
                Standing::BehindStopped => {
                    ("Held up by a stopped or cancelled task", on_first("show"))
                }
                Standing::Moving => ("Still under way", None),
            };
            let more = if ids.len() > IDS_NAMED { ", ..." } else { "" };
            let named = one_line(&ids[..ids.len().min(IDS_NAMED)].join(", "));
            let next = next.map(|command| format!("  {command}\n")).unwrap_or_default();
            format!("{words} ({}): {named}{more}\n{next}", ids.len())
        };
        match groups.is_empty() {
            true => {
                format!("{project} has no open task; add some with `gateraft task import FILE`\n")
            }
            false => format!("\n{}", String::from_iter(groups.iter().map(describe))),
        }
    }
}

fn has_ended(task: &TaskSummary) -> bool {
    matches!(&*task.status, "done" | "cancelled")
}

fn state_of(task: &TaskSummary) -> String {
    match task.suspended.as_ref().and_then(|it| it.approval.as_ref()) {
        Some(id) => format!("suspended until `gateraft approval allow {id}` or `deny`"),
        None if task.concerns > 0 && task.status == "awaiting_user" => {
            "awaiting_user, with concerns".into()
        }
        None => task.status.clone(),
    }
}

/// Each task's standing. A task stands still if any that it waits for does.
fn standings(tasks: &BTreeMap<String, TaskSummary>) -> BTreeMap<&str, Standing> {
    let own = |task: &TaskSummary| match &*task.status {
        "done" => Standing::Done,
        "awaiting_user" if task.concerns > 0 => Standing::Concerns,
        "awaiting_user" => Standing::Ready,
        "cancelled" => Standing::Cancelled,
        "blocked" | "changes_requested" => Standing::Stopped,
        _ if task.awaits_rearm => Standing::WithoutAgent,
        _ => Standing::Moving,
    };
    let mut all = BTreeMap::from_iter(tasks.iter().map(|(id, task)| (&**id, own(task))));
    let mut waiting_for = BTreeMap::<&str, Vec<&str>>::new();
    for task in tasks.values() {
        task.awaited_tasks.iter().for_each(|id| waiting_for.entry(id).or_default().push(&task.id));
    }
    for (causes, effect) in [
        (
            &[Standing::Stopped, Standing::Cancelled, Standing::WithoutAgent][..],
            Standing::BehindStopped,
        ),
        (&[Standing::Ready, Standing::Concerns], Standing::BehindApproved),
    ] {
        let mut unvisited =
            Vec::from_iter(all.iter().filter(|(_, it)| causes.contains(it)).map(|(id, _)| *id));
        while let Some(id) = unvisited.pop() {
            for &next in waiting_for.get(id).into_iter().flatten() {
                if all[next] == Standing::Moving {
                    all.insert(next, effect);
                    unvisited.push(next);
                }
            }
        }
    }
    all
}
