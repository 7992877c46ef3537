//! Checks of issues: which become tasks, which replies are answers, and what each issue shows in the end.

use std::collections::BTreeMap;

use gateraft_statemachine::{Command, IssueChange, Phase, Task, TaskEventKind, TaskKey};

use crate::checker::agent_model::Transition;
use crate::fakes::forge::{OURS, SimIssue, WRITER};
use crate::world::World;

pub(super) type IssueObservations = BTreeMap<u64, Record>;

/// What has really happened to one issue.
#[derive(Default)]
pub(super) struct Record {
    task: Option<TaskKey>,
    /// The title and the text that it had at each label of a writer.
    vouched: Vec<(String, String)>,
    /// When it last got its label, if that was from a writer.
    vouched_at: Option<i64>,
    /// Each text that a comment of ours has had.
    shown: Vec<String>,
    replies: Vec<Reply>,
    is_closed_by_person: bool,
    /// The newest visit that has read it.
    read_by: u64,
    /// Whether a write of an older visit has come after that.
    has_unseen_write: bool,
}

struct Reply {
    text: String,
    is_writers: bool,
    /// How many texts had been shown before it.
    after_shown: usize,
}

impl Record {
    fn answers(&self, reply: &Reply, question: &str) -> bool {
        reply.is_writers && self.shown[..reply.after_shown].iter().any(|it| it.contains(question))
    }
}

impl World {
    fn record(&mut self, number: u64) -> &mut Record {
        self.observed.forge.issues.entry(number).or_default()
    }

    pub fn saw_label(&mut self, number: u64, by: &str) {
        let (issue, now) = (self.forge.issues[&number].shown.clone(), self.forge_time());
        let record = self.record(number);
        record.vouched_at = (by == WRITER).then_some(now);
        record.vouched.extend((by == WRITER).then_some((issue.title, issue.body)));
    }

    /// Where the forge does not tell of edits, a writer's own text counts once the issue has a writer's label.
    pub fn saw_issue_edited(&mut self, number: u64) {
        let issue = self.forge.issues[&number].shown.clone();
        if !self.forge_params().tells_edits
            && issue.author == WRITER
            && self.record(number).vouched_at.is_some()
        {
            self.record(number).vouched.push((issue.title, issue.body));
        }
    }

    pub fn saw_reply(&mut self, number: u64, by: &str, text: &str) {
        let record = self.record(number);
        let after_shown = record.shown.len();
        record.replies.push(Reply { text: text.into(), is_writers: by == WRITER, after_shown });
    }

    pub fn saw_issue_read(&mut self, visit: u64, number: u64) {
        let record = self.record(number);
        if visit > record.read_by {
            (record.read_by, record.has_unseen_write) = (visit, false);
        }
    }

    pub fn saw_our_comment(&mut self, visit: u64, number: u64, body: &str) {
        self.log(format_args!("writes on issue {number}: {}", body.replace('\n', " ")));
        if body.contains("has not taken") {
            self.coverage.count("issue: its label was not trusted");
        }
        let record = self.record(number);
        record.shown.push(body.into());
        record.has_unseen_write |= visit < record.read_by;
    }

    pub fn saw_issue_closed(&mut self, number: u64, by: &str) {
        if by != OURS {
            return self.record(number).is_closed_by_person = true;
        }
        self.coverage.count("issue: closed, since its task was done");
        let task = self.record(number).task.clone().and_then(|key| self.history.task(&key).ok());
        if task.is_none_or(|task| task.phase != Phase::Done) {
            self.fail(format!("issue {number} is closed, and its task is not done"));
        }
    }

    /// The task that the issue has become.
    pub fn task_of_issue(&self, number: u64) -> Option<TaskKey> {
        self.observed.forge.issues.get(&number)?.task.clone()
    }

    pub(super) fn check_issue_command(&mut self, transition: &Transition) -> Result<(), String> {
        let Transition { command, before, after, .. } = *transition;
        match command {
            Command::TakeIssue { issue, spec, .. } => {
                self.coverage.count("issue: it became a task");
                let (number, record) = (issue.number, self.record(issue.number));
                let new = after.all_tasks().find(|task| before.task(&task.key).is_err());
                let key = new.ok_or("a taken issue has no task")?.key.clone();
                require!(
                    record.task.replace(key).is_none(),
                    "issue {number} becomes a second task"
                );
                require!(
                    record.vouched.contains(&(spec.title.clone(), spec.prompt.clone())),
                    "issue {number} becomes a task with a text that no writer has labelled"
                );
            }
            Command::NoteIssue { task: key, change } => {
                let task = before.task(key).map_err(|error| error.to_string())?;
                let number = task.issue().ok_or("the task has no issue")?.number;
                if let IssueChange::Answered { text, .. } = change {
                    self.coverage.count("issue: a reply answered a question");
                    let (_, question) = task.question().ok_or("an answer to no question")?;
                    let record = self.record(number);
                    for part in text.split("\n\n") {
                        let reply =
                            record.replies.iter().find(|it| it.text == part && it.is_writers);
                        let reply = reply.ok_or(format!("{key} is answered by no writer"))?;
                        require!(
                            record.answers(reply, question),
                            "{key} is answered by a reply from before its question was shown"
                        );
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn check_issues_settled(&self) -> Result<(), String> {
        for (number, record) in &self.observed.forge.issues {
            let issue = &self.forge.issues[number];
            match &record.task {
                Some(key) => check_taken(issue, record, &*self.history.task(key)?)?,
                None if issue.is_labelled_and_open() => {
                    check_untaken(issue, record, self.forge_params().tells_edits)?
                }
                None => {}
            }
        }
        Ok(())
    }
}

fn check_taken(issue: &SimIssue, record: &Record, task: &Task) -> Result<(), String> {
    // A task that its issue has cancelled no longer follows that issue once it is reopened.
    let events = task.events.iter().map(|event| &event.kind);
    let mut later = events.skip_while(|it| !matches!(it, TaskEventKind::IssueWithdrawn { .. }));
    if later.any(|it| *it == TaskEventKind::Reopened) {
        return Ok(());
    }
    let (number, status, comments) = (issue.shown.number, task.status(), issue.our_comments());
    // A forge has no way to refuse a write that comes after the last look of a finished task.
    if !(task.is_final() && record.has_unseen_write) {
        require!(comments.len() == 1, "issue {number} has {} comments of ours", comments.len());
        require!(
            comments[0].contains(&format!("`{status}`")),
            "issue {number} does not show that its task is {status}"
        );
    }
    require!(
        issue.shown.is_open != (task.phase == Phase::Done || record.is_closed_by_person),
        "issue {number} stays open, and its task is {status}"
    );
    require!(
        issue.is_labelled_and_open() || task.is_final(),
        "issue {number} is withdrawn, and its task is {status}"
    );
    if let Some((_, question)) = task.question() {
        require!(comments[0].contains(question), "issue {number} does not show its question");
        require!(
            !record.replies.iter().any(|it| record.answers(it, question)),
            "the answer on issue {number} is missed"
        );
    }
    Ok(())
}

fn check_untaken(issue: &SimIssue, record: &Record, tells_edits: bool) -> Result<(), String> {
    let (number, text) =
        (issue.shown.number, (issue.shown.title.clone(), issue.shown.body.clone()));
    let is_trusted = record.vouched_at > issue.edited_at
        && record.vouched.last() == Some(&text)
        && (tells_edits || record.vouched_at == Some(issue.shown.updated));
    require!(!is_trusted, "issue {number} has a writer's label, and no task");
    let comments = issue.our_comments().len();
    require!(comments == 1, "issue {number} has {comments} comments of ours");
    Ok(())
}
