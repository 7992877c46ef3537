//! Issues that become tasks, and what people do to them afterwards.

use std::sync::Arc;

use gateraft_guards::guard;
use serde::{Deserialize, Serialize};

use crate::state::rows_of;
use crate::{
    Block, BlockOrigin, Outcome, Phase, ProjectId, Reason, Rejection, Reply, Repository, State,
    Task, TaskEventKind, TaskKey, TaskSpec,
};

/// The issue that a task was made from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Issue {
    pub repository: Repository,
    pub number: u64,
    pub url: String,
    /// The label that it was given. To take that off cancels the task.
    pub label: String,
}

/// What a poll has found in a task's issue.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum IssueChange {
    /// It was closed or deleted, or has lost its label.
    Withdrawn,
    /// Someone with write access has answered the question with this number. See [`Task::question`].
    Answered { question: u64, text: Arc<str> },
    /// It shows how the task has ended, as of the task's event with this number.
    Settled { as_of: u64 },
}

/// What a task knows of its issue.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TrackedIssue {
    issue: Issue,
    /// Whether the issue shows how the task has ended, and so needs no more polls.
    is_settled: bool,
}

impl Task {
    pub fn issue(&self) -> Option<&Issue> {
        Some(&self.extras.as_ref()?.issue.as_ref()?.issue)
    }

    pub(crate) fn unsettled_issue(&self) -> Option<&Issue> {
        let tracked = self.extras.as_ref()?.issue.as_ref()?;
        (!tracked.is_settled).then_some(&tracked.issue)
    }

    /// Has the issue polled again, since the task has ended otherwise than it shows.
    pub(crate) fn unsettle_issue(&mut self) {
        let tracked = self.extras.iter_mut().flat_map(|extras| &mut extras.issue);
        tracked.for_each(|it| it.is_settled &= !guard!("late-push-reaches-the-issue"));
    }

    /// Has a reopened task follow its issue again, unless it was the issue that cancelled it.
    pub(crate) fn follow_issue_again(&mut self) {
        let is_withdrawn =
            self.all_events().any(|it| matches!(it.kind, TaskEventKind::IssueWithdrawn { .. }));
        let tracked = self.extras.iter_mut().flat_map(|extras| &mut extras.issue);
        tracked.for_each(|it| it.is_settled = is_withdrawn);
    }

    /// The question that the task is blocked by, with the number of the event that asked it.
    pub fn question(&self) -> Option<(u64, &str)> {
        let Phase::Blocked(Block { origin: BlockOrigin::Question, reason: Reason::Text(text) }) =
            &self.phase
        else {
            return None;
        };
        let asked = self.all_events().rfind(|it| matches!(it.kind, TaskEventKind::Blocked(_)))?;
        Some((asked.number, text))
    }

    /// Whether the task has finished, and no late merge of its pull request can change how.
    pub fn has_ended_for_good(&self) -> bool {
        self.is_final() && !self.is_watched()
    }
}

impl State {
    /// The project's tasks whose issues the leader has polled.
    pub fn unsettled_issues<'a>(
        &'a self,
        project: &ProjectId,
    ) -> impl Iterator<Item = (&'a TaskKey, &'a Issue)> + use<'a> {
        rows_of(&self.index.issues, project, None)
    }

    /// Whether the issue has ever had a task in this project.
    pub fn has_taken(&self, project: &ProjectId, repository: &Repository, number: u64) -> bool {
        let taken = self.projects.get(project).and_then(|it| it.taken_issues.get(repository));
        taken.is_some_and(|numbers| numbers.contains(&number))
    }

    /// Submits the task of an issue. Its id is `issue-<number>`, with a count if that is in use.
    pub(crate) fn take_issue(
        &mut self,
        project: ProjectId,
        issue: Issue,
        spec: Arc<TaskSpec>,
    ) -> Outcome {
        let Issue { repository, number, url, .. } = issue.clone();
        if self.project(&project)?.current().forge.iter().all(|forge| forge.id() != repository) {
            return Err(Rejection::outdated("the project has another repository"));
        }
        if self.has_taken(&project, &repository, number) && guard!("issue-once") {
            return Err(Rejection::outdated("the issue has had its task"));
        }
        let counted = (2..).map(|count: u64| format!("issue-{number}-{count}"));
        let ids = [format!("issue-{number}")].into_iter().chain(counted);
        let mut keys =
            ids.filter_map(|id| Some(TaskKey { project: project.clone(), task: id.parse().ok()? }));
        let key = keys.find(|key| !self.tasks.contains_key(key));
        let key = key.ok_or(Rejection::outdated("no id is free"))?;
        self.submit(key.clone(), spec)?;
        self.project_mut(&project).taken_issues.entry(repository).or_default().insert(number);
        let mut task = self.edit(&key)?;
        task.record(self.now, TaskEventKind::FromIssue { url });
        task.extras().issue = Some(TrackedIssue { issue, is_settled: false });
        self.store_and_reply(task)
    }

    pub(crate) fn note_issue(&mut self, key: &TaskKey, change: IssueChange) -> Outcome {
        let no_news = || Rejection::outdated("the poll has no news");
        let task = self.task(key)?;
        let number = task.unsettled_issue().ok_or_else(no_news)?.number;
        match change {
            IssueChange::Withdrawn if !task.is_final() => {
                let mut task = self.edit_unless_landing(key)?;
                task.record(self.now, TaskEventKind::IssueWithdrawn { number });
                self.set_cancelled(&mut task);
                self.store_and_reply(task)
            }
            IssueChange::Answered { question, text }
                if task.question().is_some_and(|(asked, _)| asked == question)
                    || !guard!("reply-answers-its-question") =>
            {
                self.answer(key, text)
            }
            IssueChange::Settled { as_of }
                if task.has_ended_for_good() && as_of == task.last_event_number() =>
            {
                let mut task = self.edit(key)?;
                task.extras().issue.iter_mut().for_each(|tracked| tracked.is_settled = true);
                self.store(task);
                Ok(Reply::Done)
            }
            _ => Err(no_news()),
        }
    }
}
