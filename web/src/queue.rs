//! The tasks that wait for a person, in the order in which the page takes a person through them.

use std::collections::BTreeSet;

use gateraft_proto::v1::*;
use gateraft_proto::{Client, ClientError, money};

use crate::evidence::Totals;
use crate::{display, task};

#[derive(Default)]
pub(crate) struct Queue {
    /// Those that need a closer look come first.
    pub entries: Vec<Entry>,
    /// How many more tasks wait than the API lists.
    pub unlisted: u64,
}

/// One task of the queue.
pub(crate) struct Entry {
    pub name: TaskRef,
    pub need: Need,
    pub task: TaskSummary,
    pub commit: String,
    pub summary: Option<String>,
    pub evidence: Totals,
    pub updated_unix_ms: u64,
}

/// What a task needs of a person.
#[derive(Debug, PartialEq)]
pub(crate) enum Need {
    /// An answer to this question.
    Answer(String),
    /// A judgement of its concerns, of which this is the first.
    Consent(Concern),
    /// Help, since it has stopped for this reason.
    Help(String),
    /// A look, since it was approved without changing anything.
    Look,
    /// A decision on this task, which it stands on and which is not ready.
    DecisionBelow(String),
    Merge,
}

/// Where a task stands in the queue.
pub(crate) struct Place<'a> {
    /// Counted from 1. Absent if the task is not in the queue.
    pub number: Option<usize>,
    pub previous: Option<&'a Entry>,
    pub next: Option<&'a Entry>,
}

impl Queue {
    pub async fn read(client: &Client) -> Result<Self, ClientError> {
        Ok(Self::new(client.get_review_queue(GetReviewQueueRequest {}).await?))
    }

    fn new(GetReviewQueueResponse { items, count }: GetReviewQueueResponse) -> Self {
        let mut entries = Vec::from_iter(items.into_iter().map(Entry::new));
        while hold_stacked_tasks(&mut entries) {}
        entries.sort_by_key(|entry| (entry.is_ready(), entry.need != Need::Merge));
        Self { unlisted: count.saturating_sub(entries.len() as u64), entries }
    }

    /// The entries of those tasks of the project that have these ids.
    pub fn entries_of(&self, project: &str, ids: &[String]) -> Vec<&Entry> {
        let is_named = |it: &&Entry| it.name.project == project && ids.contains(&it.name.id);
        self.entries.iter().filter(is_named).collect()
    }

    pub fn place_of(&self, name: &TaskRef) -> Place<'_> {
        let index = self.entries.iter().position(|entry| entry.name == *name);
        Place {
            number: index.map(|index| index + 1),
            previous: index.and_then(|index| self.entries.get(index.checked_sub(1)?)),
            next: self.entries.get(index.map_or(0, |index| index + 1)),
        }
    }
}

/// Marks the tasks that stand right on one that cannot be merged yet, and says whether there were
/// any. The API would refuse a merge of many tasks for one of these.
fn hold_stacked_tasks(entries: &mut [Entry]) -> bool {
    let held = entries.iter().filter(|entry| entry.need != Need::Merge);
    let held = BTreeSet::from_iter(held.map(|it| (it.name.project.clone(), it.name.id.clone())));
    let mut has_marked = false;
    for entry in entries.iter_mut().filter(|entry| entry.need == Need::Merge) {
        let is_held = |id: &&String| held.contains(&(entry.name.project.clone(), (*id).clone()));
        if let Some(below) = entry.task.after.iter().find(is_held) {
            entry.need = Need::DecisionBelow(below.clone());
            has_marked = true;
        }
    }
    has_marked
}

impl Entry {
    fn new(item: ReviewItem) -> Self {
        let FoundTask { task, updated_unix_ms, waiting_for, blocked } =
            item.found.unwrap_or_default();
        let (task, reason) = (task.unwrap_or_default(), blocked.map(|block| block.reason));
        let waits = || format!("Waits for {}", waiting_for.unwrap_or_default());
        let need = match &*item.kind {
            "question" => Need::Answer(reason.unwrap_or_default()),
            "concerns" => Need::Consent(item.concern.unwrap_or_default()),
            "ready" if item.changes_nothing => Need::Look,
            "ready" => Need::Merge,
            _ => Need::Help(reason.unwrap_or_else(waits)),
        };
        Self {
            name: TaskRef { project: item.project, id: task.id.clone() },
            need,
            task,
            commit: item.commit.unwrap_or_default(),
            summary: item.summary,
            evidence: Totals::of(&item.checks),
            updated_unix_ms,
        }
    }

    /// Whether the gates have approved it, and found nothing for a person to judge.
    pub fn is_ready(&self) -> bool {
        matches!(self.need, Need::Merge | Need::DecisionBelow(_))
    }

    pub fn is_approved(&self) -> bool {
        self.task.status == "awaiting_user"
    }

    pub fn url(&self) -> String {
        task::url(&self.name)
    }

    /// The address of its page for a person who goes through the queue.
    pub fn review_url(&self) -> String {
        format!("{}?queue=true", self.url())
    }

    pub fn spent(&self) -> String {
        money::spent(self.task.spent_micros, self.task.spent_unknown)
    }

    pub fn age(&self) -> String {
        display::since(self.updated_unix_ms)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn item(project: &str, id: &str, kind: &str, after: &[&str]) -> ReviewItem {
        let after = after.iter().map(ToString::to_string).collect();
        let task = Some(TaskSummary { id: id.into(), after, ..Default::default() });
        let found = Some(FoundTask { task, ..Default::default() });
        ReviewItem { project: project.into(), kind: kind.into(), found, ..Default::default() }
    }

    #[test]
    fn what_stands_on_a_concern_comes_last_and_is_not_merged_with_the_rest() {
        let items = vec![
            item("shop", "low", "concerns", &[]),
            item("shop", "top", "ready", &["middle"]),
            item("shop", "middle", "ready", &["low"]),
            item("blog", "other", "ready", &["low"]),
            ReviewItem { changes_nothing: true, ..item("shop", "empty", "ready", &[]) },
            item("shop", "stuck", "stopped", &[]),
        ];
        let Queue { entries, unlisted } = Queue::new(GetReviewQueueResponse { items, count: 9 });
        let ids = entries.iter().map(|entry| &entry.name.id);
        assert!(ids.eq(["low", "empty", "stuck", "other", "top", "middle"]));
        let below = |id: &str| Need::DecisionBelow(id.into());
        let needs = entries[3..].iter().map(|entry| &entry.need);
        assert!(needs.eq(&[Need::Merge, below("middle"), below("low")]));
        assert_eq!(unlisted, 3);
    }
}
