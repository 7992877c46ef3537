//! Comparing the replicas' states at one log index.
//!
//! An empty entry marks the index. Each replica keeps a copy of its state at the last mark, until
//! it is asked for the digest.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use tokio::sync::watch;
use tokio::time::timeout;
use xxhash_rust::xxh3::Xxh3;

use crate::state_machine::run_blocking;
use crate::{Contents, Group, Member, WriteError};

const CATCH_UP_WAIT: Duration = Duration::from_secs(10);

/// The index of the last mark, and the state there unless its digest has been taken.
pub(crate) type VerifyPoint = watch::Sender<(u64, Option<Contents>)>;

impl Group {
    /// Puts a mark in the log. Returns its index, and the digest of each member's state there.
    pub async fn digests(
        &self,
        term: u64,
    ) -> Result<(u64, Vec<(Member, io::Result<u64>)>), WriteError> {
        let _turn = self.comparing.lock().await;
        let index = *self
            .propose(term, Bytes::new())
            .await
            .await?
            .downcast()
            .map_err(|_| WriteError::Unknown)?;
        let ask = async |(&id, member): (&u64, &Member)| match id == self.identity.id {
            true => (member.clone(), self.digest_at(index).await),
            false => (member.clone(), self.peers.peer(id, member).digest(index).await),
        };
        Ok((index, join_all(self.membership().nodes().map(ask)).await))
    }

    /// The digest of this replica's state at the mark with this index. It can be taken only once.
    pub(crate) async fn digest_at(&self, index: u64) -> io::Result<u64> {
        timeout(CATCH_UP_WAIT, self.verify_point.subscribe().wait_for(|(last, _)| *last >= index))
            .await
            .ok();
        let mut view = None;
        self.verify_point.send_modify(|(last, frozen)| view = frozen.take_if(|_| *last == index));
        let encode = view.ok_or_else(|| io::Error::other("it is still catching up"))?;
        let mut digest = Xxh3::new();
        run_blocking(|| encode(&mut digest)).map(|()| digest.digest())
    }
}
