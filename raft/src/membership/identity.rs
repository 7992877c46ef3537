//! A data folder's name, Raft id and cluster. A new folder draws a new Raft id, so a replica that
//! has lost its disk can never vote under its old one.

use std::io;

use bytes::Bytes;
use prost::Message;
use tokio::sync::OnceCell;

use crate::Key;
use crate::storage::group_commit::Writer;

/// An identity as it is stored.
#[derive(Message)]
struct Record {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(fixed64, tag = "2")]
    id: u64,
    #[prost(fixed64, optional, tag = "3")]
    cluster_id: Option<u64>,
    #[prost(bool, tag = "4")]
    was_admitted: bool,
}

/// Who this replica is, and in which cluster.
pub(crate) struct Identity {
    pub name: String,
    pub id: u64,
    cluster_id: OnceCell<u64>,
    /// Set once this folder has been a member in a committed membership.
    admitted: OnceCell<()>,
    writer: Writer,
}

/// The stored identity of a restored cluster's only member.
pub(crate) fn of_first_member(name: &str, id: u64, cluster_id: u64) -> Vec<u8> {
    Record { name: name.into(), id, cluster_id: Some(cluster_id), was_admitted: true }
        .encode_to_vec()
}

impl Identity {
    pub async fn open(
        stored: Option<Bytes>,
        name: &str,
        new_id: u64,
        writer: Writer,
    ) -> io::Result<Self> {
        let is_new = stored.is_none();
        let Record { name: stored_name, id, cluster_id, was_admitted } = match stored {
            Some(bytes) => Record::decode(bytes)?,
            None => Record { name: name.into(), id: new_id, ..Record::default() },
        };
        if stored_name != name {
            return Err(io::Error::other(format!(
                "the data folder belongs to the replica {stored_name:?}, not to {name:?}; \
                 check --name and --data-dir"
            )));
        }
        let identity = Self {
            name: stored_name,
            id,
            cluster_id: OnceCell::new_with(cluster_id),
            admitted: OnceCell::new_with(was_admitted.then_some(())),
            writer,
        };
        if is_new {
            identity.save(None, false).await?;
        }
        Ok(identity)
    }

    pub fn cluster_id(&self) -> Option<u64> {
        self.cluster_id.get().copied()
    }

    /// Binds this folder to the cluster `offered` for good, unless it is in a cluster already.
    /// Returns the id of its cluster.
    pub async fn enter(&self, offered: u64) -> io::Result<u64> {
        let save = async || self.save(Some(offered), false).await.map(|()| offered);
        self.cluster_id.get_or_try_init(save).await.copied()
    }

    pub fn was_admitted(&self) -> bool {
        self.admitted.initialized()
    }

    /// Stores that this folder has been a member. It does nothing until the folder knows its
    /// cluster.
    pub async fn mark_admitted(&self) -> io::Result<()> {
        let Some(cluster_id) = self.cluster_id() else { return Ok(()) };
        self.admitted.get_or_try_init(|| self.save(Some(cluster_id), true)).await.copied()
    }

    async fn save(&self, cluster_id: Option<u64>, was_admitted: bool) -> io::Result<()> {
        let record = Record { name: self.name.clone(), id: self.id, cluster_id, was_admitted };
        self.writer.write([(Key::Identity, Some(record.encode_to_vec().into()))].into()).await
    }
}
