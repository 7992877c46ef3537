//! Comparing the replicas' machines at one log index.
//!
//! An empty entry marks the index. Each replica keeps a frozen view from the last mark until it is
//! asked for its digest.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use tokio::sync::watch;
use tokio::time::timeout;
use xxhash_rust::xxh3::Xxh3;

use crate::machine::heavy;
use crate::{Contents, Group, Member, WriteError};

const CATCH_UP_WAIT: Duration = Duration::from_secs(10);

/// The last mark's index, and its view unless that has been taken.
pub(crate) type Marks = watch::Sender<(u64, Option<Contents>)>;

impl Group {
    /// The index of the mark, and each member's digest there.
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

    pub(crate) async fn digest_at(&self, index: u64) -> io::Result<u64> {
        timeout(CATCH_UP_WAIT, self.marks.subscribe().wait_for(|(last, _)| *last >= index))
            .await
            .ok();
        let mut view = None;
        self.marks.send_modify(|(last, frozen)| view = frozen.take_if(|_| *last == index));
        let encode = view.ok_or_else(|| io::Error::other("it is still catching up"))?;
        let mut digest = Xxh3::new();
        heavy(|| encode(&mut digest)).map(|()| digest.digest())
    }
}
