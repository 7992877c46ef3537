//! Finding tasks. A search unpacks only the tasks on the page that it returns.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;

use crate::state::rows_of;
use crate::{ProjectId, Rejection, State, Status, Task, TaskId, TaskKey, Timestamp};

/// What to look for among a project's tasks.
pub struct Search {
    /// Words that must all be in the id or the title.
    pub text: String,
    /// The only status to return, if any.
    pub status: Option<String>,
    /// The time of the last change and the id of the last task on the page before.
    pub after: Option<(Timestamp, TaskId)>,
    pub page_size: usize,
}

/// The matches that have one status.
pub struct Matches {
    pub status: Status,
    pub count: u64,
    /// One page of the matches. The task that changed last comes first.
    pub page: Vec<Arc<Task>>,
    pub has_more: bool,
}

/// The matches of one status, while the search collects them.
#[derive(Default)]
struct StatusMatches<'a> {
    count: u64,
    /// The first matches after the page before. It holds one more than a page, to tell whether more
    /// follow.
    first: BinaryHeap<(Reverse<Timestamp>, &'a TaskKey)>,
}

impl State {
    /// The project's tasks that match, grouped by status.
    pub fn search(&self, project: &ProjectId, search: &Search) -> Result<Vec<Matches>, Rejection> {
        self.project(project)?;
        let text = search.text.to_lowercase();
        let words: Vec<_> = text.split_whitespace().collect();
        let after = search.after.as_ref().map(|(updated, id)| (Reverse(*updated), id));
        let mut by_status = BTreeMap::<Status, StatusMatches>::new();
        for (key, row) in rows_of(&self.tasks, project, None) {
            if !words.is_empty() {
                let both = [key.task.as_str(), " ", row.title()].concat().to_lowercase();
                if !words.iter().all(|word| both.contains(word)) {
                    continue;
                }
            }
            let (of_status, updated) =
                (by_status.entry(row.status()).or_default(), Reverse(row.updated()));
            of_status.count += 1;
            if Some((updated, &key.task)) > after {
                of_status.first.push((updated, key));
                if of_status.first.len() > search.page_size + 1 {
                    of_status.first.pop();
                }
            }
        }
        by_status
            .retain(|status, _| search.status.as_ref().is_none_or(|it| *it == status.to_string()));
        let matches = by_status.into_iter().map(|(status, StatusMatches { count, first })| {
            let has_more = first.len() > search.page_size;
            let keys = first.into_sorted_vec().into_iter().take(search.page_size);
            let page = keys.map(|(_, key)| self.tasks[key].task()).collect();
            Matches { status, count, page, has_more }
        });
        Ok(matches.collect())
    }
}
