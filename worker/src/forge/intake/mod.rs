//! Issues that have the project's label: which may become tasks, and the one comment that each gets.
//! Each write follows a read that found it missing, so all of this is safe to repeat.

mod comment;
mod prompt;
mod trust;

use anyhow::Result;
use gateraft_guards::{guard, planted};
use gateraft_proto::report_limits::NOTE_BYTES;
use gateraft_proto::v1::issue_order::Shows;
use gateraft_proto::v1::issue_result::{List, News, Offer, Withdrawn};
use gateraft_proto::v1::{IssueOrder, IssueResult, IssueSearch, IssueTask};

use self::comment::Mark;
use super::{EventKind, Forge, Issue, IssueEvent, Unavailable};
use crate::output::text::plain;
use crate::secrets::mask;

/// One look at an issue.
struct Visit<'a> {
    forge: &'a dyn Forge,
    order: &'a IssueOrder,
    events: Vec<IssueEvent>,
    has_written: bool,
}

/// A comment that gateraft has written.
struct OwnComment {
    id: u64,
    body: String,
    mark: Mark,
}

pub(crate) async fn search(forge: &dyn Forge, search: &IssueSearch) -> Result<IssueResult> {
    let listed = async {
        forge.check_reserve().await?;
        forge.labelled(&search.label).await
    };
    result(listed.await.map(|versions| Some(News::List(List { versions }))), false)
}

pub(crate) async fn visit(forge: &dyn Forge, order: &IssueOrder) -> Result<IssueResult> {
    let mut visit = Visit { forge, order, events: Vec::new(), has_written: false };
    result(visit.run().await, visit.has_written)
}

fn result(news: Result<Option<News>>, has_written: bool) -> Result<IssueResult> {
    let limited = |error| Unavailable::rate_limit_in(error).map(News::RateLimited).map(Some);
    Ok(IssueResult { news: news.or_else(limited)?, has_written })
}

impl Visit<'_> {
    async fn run(&mut self) -> Result<Option<News>> {
        let IssueOrder { number, label, project, shows, .. } = self.order;
        // The text is read last, so that no edit can come between it and the events unseen.
        self.events = self.forge.events(*number).await?;
        let Some(issue) = self.forge.issue(*number).await? else {
            return Ok(Some(News::Withdrawn(Withdrawn {})));
        };
        let mut own = self.own_comments().await?;
        let is_wanted = issue.is_open && issue.has_label(label);
        // The comment tells of a task that a restored cluster has forgotten, or that another project has.
        let is_taken = own.iter().any(|it| it.mark.task.is_some());
        own.retain(|it| it.mark.project == *project);
        let body = match shows {
            Some(Shows::Task(task)) => return self.show_task(task, &issue, &own).await,
            _ if !is_wanted || is_taken && guard!("issue-with-a-comment-is-taken") => {
                return Ok(None);
            }
            Some(Shows::Refusal(reason)) => comment::refusal(project, reason),
            None => match trust::distrust(self.forge, &issue, label, &self.events).await? {
                Some(cause) if !planted!("label-is-trusted") => {
                    comment::distrust(project, label, cause)
                }
                _ => {
                    let (title, prompt) = prompt::of(&issue);
                    return Ok(Some(News::Offer(Offer { title, prompt, url: issue.url })));
                }
            },
        };
        self.show(newest(&own), &own, &body).await.map(|()| None)
    }

    async fn show_task(
        &mut self,
        task: &IssueTask,
        issue: &Issue,
        own: &[OwnComment],
    ) -> Result<Option<News>> {
        let is_wanted = issue.is_open && issue.has_label(&self.order.label);
        // A question gets a new comment, since only the order of comments tells exactly what came after it.
        let kept = match task.question {
            Some(_) => own.iter().find(|it| it.mark.question == Some(task.question_number)),
            None => newest(own),
        };
        self.show(kept, own, &comment::of_task(&self.order.project, task)).await?;
        if task.close && issue.is_open {
            self.has_written = true;
            self.forge.close_issue(issue.number).await?;
        }
        if !is_wanted {
            return Ok(Some(News::Withdrawn(Withdrawn {})));
        }
        let mut replies = Vec::new();
        for (id, body, event) in comments(&self.events).filter(|_| task.question.is_some()) {
            let is_later =
                kept.is_some_and(|asked| id > asked.id) || planted!("reply-follows-its-question");
            let is_reply = is_later && Mark::read(body).is_none() && !event.is_by_app;
            if is_reply
                && (self.forge.may_write(&event.by).await? || planted!("answer-is-a-writers"))
            {
                replies.push(prompt::visible(body));
            }
        }
        let answer = plain(&mask(&replies.join("\n\n")), NOTE_BYTES);
        Ok((!answer.is_empty()).then_some(News::Answer(answer)))
    }

    /// Makes the issue have one comment of this project, with this text: `kept`, or else a new one. Others
    /// are from before a question, or from a write that was given up and got through late.
    async fn show(
        &mut self,
        kept: Option<&OwnComment>,
        own: &[OwnComment],
        body: &str,
    ) -> Result<()> {
        let is_shown = kept.is_some_and(|it| it.body.replace("\r\n", "\n").trim() == body.trim());
        self.has_written |= !is_shown || own.len() > 1;
        match kept {
            _ if is_shown => {}
            Some(kept) => self.forge.edit_comment(kept.id, body).await?,
            None => self.forge.add_comment(self.order.number, body).await?,
        }
        let others = own.iter().filter(|it| kept.is_none_or(|kept| kept.id != it.id));
        for other in others.filter(|_| guard!("one-comment")) {
            self.forge.delete_comment(other.id).await?;
        }
        Ok(())
    }

    /// Anyone can write a mark, so it counts only in the comment of an App or of a writer.
    async fn own_comments(&self) -> Result<Vec<OwnComment>> {
        let mut own = Vec::new();
        for (id, body, event) in comments(&self.events) {
            if let Some(mark) = Mark::read(body)
                && (event.is_by_app || self.forge.may_write(&event.by).await?)
            {
                own.push(OwnComment { id, body: body.into(), mark });
            }
        }
        Ok(own)
    }
}

/// The comment to keep. The deletion of one from before a question may still be on its way.
fn newest(own: &[OwnComment]) -> Option<&OwnComment> {
    own.iter().max_by_key(|it| it.mark.question)
}

fn comments(events: &[IssueEvent]) -> impl Iterator<Item = (u64, &str, &IssueEvent)> + Send {
    events.iter().filter_map(|event| match &event.kind {
        EventKind::Comment { id, body } => Some((*id, &**body, event)),
        _ => None,
    })
}
