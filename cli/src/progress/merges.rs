//! Following tasks through their merge line, for `task merge --wait`.

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use gateraft_proto::v1::{Decision, GetMergeLineRequest, MergeLine, Task, TaskRef};
use gateraft_proto::{Client, ClientError, short};

use super::{Clock, exit_status};
use crate::api::tasks;
use crate::output::task::{conclusion, describe_candidate, describe_findings};
use crate::output::terminal::{self, Format};

const READS_AT_ONCE: usize = 8;

struct Follower<'a> {
    client: &'a Client,
    names: &'a [TaskRef],
    /// Each task as it was read last.
    tasks: Vec<Task>,
    /// The positions of the tasks that are still in line.
    waiting: BTreeSet<usize>,
    /// What has been said of the line as it was at the last look.
    said: BTreeSet<String>,
    clock: Clock,
}

/// Follows the tasks until none is in line. Returns them as they are then, with the exit status.
pub async fn follow(
    client: &Client,
    names: &[TaskRef],
    timeout: Option<Duration>,
    format: Format,
) -> Result<(Vec<Task>, ExitCode)> {
    let (tasks, waiting) = (vec![Task::default(); names.len()], (0..names.len()).collect());
    let (said, clock) = (BTreeSet::new(), Clock::start(timeout, format));
    let mut follower = Follower { client, names, tasks, waiting, said, clock };
    loop {
        let is_over = follower.clock.is_over();
        match follower.look(is_over).await {
            Err(error @ ClientError::Unavailable { .. }) if !is_over => {
                terminal::warn(&format!("still trying: {error}"))
            }
            looked => looked?,
        }
        if is_over || follower.waiting.is_empty() {
            let code = follower.conclude();
            return Ok((follower.tasks, code));
        }
        follower.clock.pause().await;
    }
}

impl Follower<'_> {
    /// Reads the line, and the tasks that may have left it. With `reads_all`, it reads the others too.
    async fn look(&mut self, reads_all: bool) -> Result<(), ClientError> {
        let request = GetMergeLineRequest { project: self.names[0].project.clone() };
        let line = self.client.get_merge_line(request).await?.line.unwrap_or_default();
        let listed = Vec::from_iter(line.tasks.iter().flat_map(|it| &it.task));
        let unlisted =
            self.waiting.iter().filter(|at| reads_all || !listed.contains(&&self.names[**at]));
        let (client, names) = (self.client, self.names);
        let read = |at: usize| async move { Ok((at, tasks::get(client, &names[at], None).await?)) };
        let mut reads =
            stream::iter(Vec::from_iter(unlisted.copied())).map(read).buffered(READS_AT_ONCE);
        while let Some((at, task)) = reads.try_next().await? {
            let is_in_line = task.merge_line.is_some();
            if !is_in_line {
                self.waiting.remove(&at);
                self.clock.say(&match &task.merged_as {
                    Some(commit) => format!("{} has landed as {}", names[at], short(commit)),
                    None => format!("{} has left the line, and is {}", names[at], task.status),
                });
            }
            self.tasks[at] = task;
            if is_in_line && !reads_all {
                // The line is longer than its list, and the later tasks are still further back.
                break;
            }
        }
        self.describe(&line);
        Ok(())
    }

    /// Says what is new of the candidates, and of tasks that are gated by themselves.
    fn describe(&mut self, line: &MergeLine) {
        // The first task merges by itself if no candidate is before it, or if a forge is to merge it.
        let is_first_alone = line.candidates.first().is_none_or(|it| it.stage == "passed");
        let apart = line.tasks.iter().enumerate();
        let apart =
            apart.filter(|(place, it)| it.status != "merging" || *place == 0 && is_first_alone);
        let apart = apart.filter_map(|(_, it)| {
            let text = format!("{} waits for {}", it.task.as_ref()?, it.waiting_for);
            Some((text.clone(), text))
        });
        // A candidate's contents shrink as those before it land, which is no news.
        let candidates = line.candidates.iter().map(|it| {
            (format!("{} {} {}", it.commit, it.stage, it.waiting_for()), describe_candidate(it))
        });
        let now = Vec::from_iter(candidates.chain(apart));
        now.iter()
            .filter(|(key, _)| !self.said.contains(key))
            .for_each(|(_, text)| self.clock.say(text));
        self.said = now.into_iter().map(|(key, _)| key).collect();
    }

    fn conclude(&self) -> ExitCode {
        let left = self.names.iter().zip(&self.tasks).enumerate();
        let left =
            left.filter(|(at, (_, task))| task.status != "done" && !self.waiting.contains(at));
        let left = Vec::from_iter(left.map(|(_, leaver)| leaver));
        let (all, waiting) = (self.names.len(), self.waiting.len());
        if self.clock.format == Format::Text {
            let landed = all - waiting - left.len();
            terminal::print(&format!("{}\n{landed} of {all} landed.\n", describe_leavers(&left)))
                .ok();
        }
        if waiting > 0 {
            terminal::warn(&format!("timed out with {waiting} in line; the merges go on"));
            return exit_status::TIMED_OUT.into();
        }
        if left.is_empty() { ExitCode::SUCCESS } else { exit_status::STOPPED.into() }
    }
}

/// Why these tasks have not landed. A cause that has blocked several merges is told once.
fn describe_leavers(left: &[(&TaskRef, &Task)]) -> String {
    fn cause(task: &Task) -> Option<&str> {
        task.blocked.as_ref().filter(|it| it.origin == "infra").map(|it| &*it.reason)
    }
    let describe = |&(name, task): &(&TaskRef, &Task)| {
        let alike = left.iter().filter(|(_, it)| cause(it).is_some() && cause(it) == cause(task));
        match &Vec::from_iter(alike.map(|(name, _)| &*name.id))[..] {
            [] | [_] => describe_leaver(name, task),
            ids @ [first, ..] if *first == name.id => format!(
                "{}The same has blocked {}. Once it is mended, `gateraft task merge {} --all --wait` takes them all.\n",
                describe_leaver(name, task),
                ids[1..].join(", "),
                name.project
            ),
            _ => String::new(),
        }
    };
    left.iter().map(describe).collect()
}

/// Why a task has not landed, and what comes next.
fn describe_leaver(name: &TaskRef, task: &Task) -> String {
    let mut text = conclusion(name, task);
    if task.status == "working" {
        let failed = task.verdicts.last().filter(|it| it.decision() != Decision::Approved);
        text.extend(
            failed.map(|it| {
                format!("It fails {} on the new base:\n{}", it.gate, describe_findings(it))
            }),
        );
        if !task.merges_when_approved {
            text.push_str("Its correction will wait for another `gateraft task merge`.\n");
        }
    }
    text
}
