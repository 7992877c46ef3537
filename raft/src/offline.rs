//! Reading and creating a data folder without running Raft.

use std::io;
use std::sync::Arc;

use gateraft_proto::peer as pb;
use openraft::EntryPayload;
use openraft::RaftLogReader;
use prost::Message;

use crate::membership::identity;
use crate::storage::group_commit::Writer;
use crate::storage::log::LogStore;
use crate::storage::snapshot_file;
use crate::types::{LeaderId, LogId, Membership, SnapshotMeta, StoredMembership};
use crate::wire;
use crate::{Disk, Key, Member, StateMachine};

/// Gives the state machine the disk's snapshot and all entries after it. That includes entries that
/// were not known to be committed, since any of them may have been acknowledged.
pub async fn replay(disk: Arc<dyn Disk>, machine: &dyn StateMachine) -> io::Result<()> {
    let mut log = LogStore::open(disk.load().await?, Writer::spawn(disk.clone()))?;
    let mut covered = None;
    if let Some(file) = disk.load_snapshot().await? {
        let snapshot = snapshot_file::decode(file)?;
        machine.restore(&snapshot.snapshot)?;
        covered = snapshot.meta.last_log_id;
    }
    log.ensure_it_follows(covered)?;
    // An entry of an older term than the snapshot's is skipped, since the snapshot was about to
    // replace it.
    for entry in log.try_get_log_entries(covered.map_or(0, |id| id.index + 1)..).await? {
        match entry.payload {
            EntryPayload::Normal(payload)
                if Some(entry.log_id) > covered && !payload.0.is_empty() =>
            {
                machine.apply(entry.log_id.leader_id.term, entry.log_id.index, &payload.0)?;
            }
            _ => {}
        }
    }
    Ok(())
}

/// Makes an empty disk the only member of a new cluster, whose machine starts from `snapshot`.
pub async fn create_cluster(
    disk: &dyn Disk,
    member: Member,
    [id, cluster_id]: [u64; 2],
    format: u32,
    snapshot: &[u8],
) -> io::Result<()> {
    disk.raise_format(format).await?;
    let first = LogId::new(LeaderId { term: 1, node_id: id }, 1);
    let identity = identity::of_first_member(&member.name, id, cluster_id);
    let members =
        Membership::new(vec![[id].into()], std::collections::BTreeMap::from([(id, member)]));
    let meta = SnapshotMeta {
        last_log_id: Some(first),
        last_membership: StoredMembership::new(Some(first), members.map_err(io::Error::other)?),
    };
    disk.save_snapshot(snapshot_file::contents(snapshot_file::encode(&meta, snapshot))).await?;
    let vote = pb::Vote { term: 1, node_id: id, committed: true };
    let records = [
        (Key::Identity, identity),
        (Key::Vote, vote.encode_to_vec()),
        (Key::Purged, wire::log_id_out(first).encode_to_vec()),
    ];
    disk.commit(records.map(|(key, bytes)| (key, Some(bytes.into()))).into()).await
}
