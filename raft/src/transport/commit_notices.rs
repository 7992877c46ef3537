//! Saves most of the calls that only tell a follower of a commit.
//!
//! After each commit, openraft sends every follower a request without entries. The next entries
//! carry the same news, and the leader waits for neither, so such a notice is held back for a moment
//! in case they come.

use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use openraft::raft::AppendEntriesRequest;
use tokio::time::timeout;

use crate::types::Types;

/// The most that this delays a follower's applying of an entry.
const HOLD: Duration = Duration::from_millis(5);

type Request = AppendEntriesRequest<Types>;

/// The requests, less each notice that the next request follows within [`HOLD`]. A heartbeat is the
/// only request of its stream, and so is not held.
pub(super) fn merge_into_next(
    requests: impl Stream<Item = Request> + Unpin,
) -> impl Stream<Item = Request> {
    stream::unfold(requests.fuse(), |mut requests| async {
        let mut request = requests.next().await?;
        if request.entries.is_empty()
            && let Ok(Some(next)) = timeout(HOLD, requests.next()).await
        {
            request = next;
        }
        Some((request, requests))
    })
}

#[cfg(test)]
mod tests {
    use openraft::EntryPayload;
    use tokio::time::{Instant, sleep_until};

    use super::*;
    use crate::types::{Entry, LeaderId, LogId, Vote};

    /// Takes when each request is made, in ms, and whether it has an entry. Returns when each request
    /// that is left is sent, with its place in the input.
    async fn sent(made: &[(u64, bool)]) -> Vec<(u128, u64)> {
        let start = Instant::now();
        let requests =
            stream::iter(made.iter().zip(0..)).then(async |(&(at, has_entry), place)| {
                sleep_until(start + Duration::from_millis(at)).await;
                let log_id = LogId::new(LeaderId { term: 1, node_id: 1 }, place);
                let entry = has_entry.then_some(Entry { log_id, payload: EntryPayload::Blank });
                let (vote, entries) = (Vote::new_committed(1, 1), Vec::from_iter(entry));
                Request { vote, prev_log_id: None, entries, leader_commit: Some(log_id) }
            });
        let describe = |it: Request| (start.elapsed().as_millis(), it.leader_commit.unwrap().index);
        merge_into_next(Box::pin(requests)).map(describe).collect().await
    }

    #[tokio::test(start_paused = true)]
    async fn a_notice_gives_way_to_the_next_request_and_is_sent_if_none_comes_soon() {
        let made = [(0, true), (1, true), (2, false), (4, true), (6, false), (50, true)];
        assert_eq!(sent(&made).await, [(0, 0), (1, 1), (4, 3), (11, 4), (50, 5)]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_heartbeat_is_not_held_and_notices_do_not_hold_each_other_up() {
        assert_eq!(sent(&[(0, false)]).await, [(0, 0)]);
        assert_eq!(sent(&[(0, false), (4, false), (8, false)]).await, [(4, 1), (8, 2)]);
    }
}
