//! Finding tasks. It reads no more of a packed task than its title, until the task is on the page.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;

use crate::state::rows_of;
use crate::{ProjectId, Rejection, State, Status, Task, TaskId, TaskKey, Timestamp};

pub struct Search {
    /// Words that must all be in the id or the title.
    pub text: String,
    pub status: Option<String>,
    /// The last task of the page before.
    pub after: Option<(Timestamp, TaskId)>,
    pub page_size: usize,
}

/// The matches that have one status.
pub struct Matches {
    pub status: Status,
    pub count: u64,
    /// Those that changed last come first.
    pub page: Vec<Arc<Task>>,
    pub has_more: bool,
}

#[derive(Default)]
struct Tally<'a> {
    count: u64,
    /// One more than a page, at most.
    first: BinaryHeap<(Reverse<Timestamp>, &'a TaskKey)>,
}

impl State {
    pub fn search(&self, project: &ProjectId, search: &Search) -> Result<Vec<Matches>, Rejection> {
        self.project(project)?;
        let text = search.text.to_lowercase();
        let words: Vec<_> = text.split_whitespace().collect();
        let after = search.after.as_ref().map(|(updated, id)| (Reverse(*updated), id));
        let mut tallies = BTreeMap::<Status, Tally>::new();
        for (key, row) in rows_of(&self.tasks, project, None) {
            if !words.is_empty() {
                let both = [key.task.as_str(), " ", row.title()].concat().to_lowercase();
                if !words.iter().all(|word| both.contains(word)) {
                    continue;
                }
            }
            let (tally, updated) =
                (tallies.entry(row.status()).or_default(), Reverse(row.updated()));
            tally.count += 1;
            if Some((updated, &key.task)) > after {
                tally.first.push((updated, key));
                if tally.first.len() > search.page_size + 1 {
                    tally.first.pop();
                }
            }
        }
        tallies
            .retain(|status, _| search.status.as_ref().is_none_or(|it| *it == status.to_string()));
        let matches = tallies.into_iter().map(|(status, Tally { count, first })| {
            let has_more = first.len() > search.page_size;
            let keys = first.into_sorted_vec().into_iter().take(search.page_size);
            let page = keys.map(|(_, key)| self.tasks[key].task()).collect();
            Matches { status, count, page, has_more }
        });
        Ok(matches.collect())
    }
}
