use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use bytes::Bytes;
use openraft::storage::{RaftLogStorage, RaftLogStorageExt, RaftStateMachine};
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::{EntryPayload, RaftLogReader, RaftSnapshotBuilder, StorageError};
use rand::prelude::*;
use tempfile::TempDir;

use crate::state_machine::StateMachineAdapter;
use crate::storage::group_commit::Writer;
use crate::storage::log::LogStore;
use crate::storage::snapshot_file;
use crate::types::{Entry, LeaderId, LogId, Runtime, SnapshotMeta, Types};
use crate::{Batch, Contents, Disk, Key, Reply, SledDisk, StateMachine};

pub(crate) struct Stateless;

impl StateMachine for Stateless {
    fn apply(&self, _: u64, _: u64, _: &[u8]) -> io::Result<Reply> {
        Ok(Box::new(()))
    }
    fn freeze(&self) -> Contents {
        Box::new(|_| Ok(()))
    }
    fn restore(&self, _: &[u8]) -> io::Result<()> {
        Ok(())
    }
    fn format(&self) -> u32 {
        1
    }
}

pub(crate) fn new_disk() -> (TempDir, SledDisk) {
    let folder = TempDir::new().unwrap();
    let disk = SledDisk::open(folder.path()).unwrap();
    (folder, disk)
}

/// Closes the disk and opens it again. sled's background threads release its lock a moment after
/// the last handle is dropped.
async fn reopen(folder: &TempDir, disk: SledDisk) -> SledDisk {
    drop(disk);
    let db = std::fs::File::open(folder.path().join("log/db")).unwrap();
    db.lock().unwrap();
    db.unlock().unwrap();
    SledDisk::open(folder.path()).unwrap()
}

fn id(index: u64) -> LogId {
    LogId::new(LeaderId { term: 1, node_id: 1 }, index)
}

fn blank(index: u64) -> Entry {
    Entry { log_id: id(index), payload: EntryPayload::Blank }
}

async fn open_log(disk: &Arc<SledDisk>) -> io::Result<LogStore> {
    LogStore::open(disk.load().await?, Writer::spawn(disk.clone()))
}

struct OnSled;

impl StoreBuilder<Types, LogStore, StateMachineAdapter, TempDir> for OnSled {
    async fn build(&self) -> Result<(TempDir, LogStore, StateMachineAdapter), StorageError<Types>> {
        let (folder, disk) = new_disk();
        let disk = Arc::new(disk);
        let log = open_log(&disk).await.unwrap();
        Ok((folder, log, StateMachineAdapter::open(Arc::new(Stateless), disk, 100).await.unwrap()))
    }
}

#[tokio::test]
async fn passes_openraft_storage_suite() {
    Runtime::scope(0, Suite::test_all(OnSled)).await.unwrap();
}

#[tokio::test]
async fn large_values_come_back_whole_and_make_no_unsynced_blob() {
    let (folder, disk) = new_disk();
    let value = |index: u64, bytes: usize| Bytes::from(vec![index as u8; bytes]);
    let mut expected = std::collections::BTreeMap::new();
    for round in 0..40 {
        // Each round also overwrites the last round's entries with values of other sizes.
        let sizes = [0, 4088, 4096, 16 << 10, 1 << 20, 100, 300 << 10];
        let batch: Vec<_> =
            (0..7).map(|n| (Key::Entry(round * 3 + n), value(round, sizes[n as usize]))).collect();
        expected.extend(batch.clone());
        disk.commit(batch.into_iter().map(|(key, value)| (key, Some(value))).collect())
            .await
            .unwrap();
        assert_eq!(std::fs::read_dir(folder.path().join("log/blobs")).unwrap().count(), 0);
    }
    disk.commit((0..60).map(|index| (Key::Entry(index), None)).collect()).await.unwrap();
    assert_eq!(std::fs::read_dir(folder.path().join("log/blobs")).unwrap().count(), 0);

    let disk = reopen(&folder, disk).await;
    assert!(disk.load().await.unwrap() == expected.split_off(&Key::Entry(60)));
}

#[tokio::test]
async fn compacted_entries_leave_the_disk_with_later_writes_even_after_a_restart() {
    let (_folder, disk) = new_disk();
    let disk = Arc::new(disk);
    let open = async || open_log(&disk).await.unwrap();
    let on_disk = async || disk.load().await.unwrap().split_off(&Key::Entry(0)).len();

    Runtime::scope(0, async {
        let mut log = open().await;
        log.blocking_append((0..200).map(blank)).await.unwrap();
        log.purge(id(189)).await.unwrap();
        log.blocking_append([blank(200)]).await.unwrap();
        assert!(on_disk().await > 100);

        let mut log = open().await;
        assert_eq!(log.try_get_log_entries(..).await.unwrap().len(), 11);
        log.blocking_append((201..301).map(blank)).await.unwrap();
        assert_eq!(on_disk().await, 111);
    })
    .await;
}

#[tokio::test]
async fn truncated_entries_stay_gone_and_a_log_with_a_gap_is_refused() {
    let (_folder, disk) = new_disk();
    let disk = Arc::new(disk);

    Runtime::scope(0, async {
        let mut log = open_log(&disk).await.unwrap();
        log.blocking_append((0..9).map(blank)).await.unwrap();
        log.truncate_after(Some(id(4))).await.unwrap();
        assert_eq!(open_log(&disk).await.unwrap().last_id(), Some(id(4)));

        disk.commit([(Key::Entry(2), None)].into()).await.unwrap();
        assert!(open_log(&disk).await.is_err_and(|it| it.to_string().contains("lacks entry 2")));
    })
    .await;
}

#[tokio::test]
async fn a_snapshot_that_was_being_built_does_not_replace_a_newer_one_from_the_leader() {
    let (_folder, _, mut machine) = OnSled.build().await.unwrap();
    let mut older = machine.get_snapshot_builder().await;
    let newer = SnapshotMeta { last_log_id: Some(id(9)), ..SnapshotMeta::default() };

    machine.install_snapshot(&newer, Bytes::new()).await.unwrap();
    older.build_snapshot().await.unwrap();

    assert_eq!(machine.get_current_snapshot().await.unwrap().unwrap().meta, newer);
}

#[test]
fn a_folder_in_use_or_of_another_format_is_refused() {
    let (folder, disk) = new_disk();
    let error = || SledDisk::open(folder.path()).err().unwrap().to_string();
    assert!(error().ends_with("another replica is using it"));

    drop(disk);
    std::fs::write(folder.path().join("format"), "gateraft data folder, format 99\n").unwrap();
    assert!(error().ends_with("run a newer gateraft"));
}

#[test]
fn every_flipped_byte_and_every_cut_of_a_snapshot_is_caught() {
    let file = snapshot_file::encode(&SnapshotMeta::default(), b"state");
    assert_eq!(snapshot_file::decode(file.clone()).unwrap().snapshot, "state");
    for at in 0..file.len() {
        let mut flipped = file.to_vec();
        flipped[at] ^= 1;
        assert!(snapshot_file::decode(flipped.into()).is_err());
        assert!(snapshot_file::decode(file.slice(..at)).is_err());
    }
}

/// A disk that counts commits, and fails the one that deletes the vote.
#[derive(Default)]
struct Counting(AtomicUsize);

#[async_trait::async_trait]
impl Disk for Counting {
    async fn format(&self) -> io::Result<u32> {
        Ok(1)
    }
    async fn raise_format(&self, _: u32) -> io::Result<()> {
        Ok(())
    }
    async fn load(&self) -> io::Result<std::collections::BTreeMap<Key, Bytes>> {
        Ok(Default::default())
    }
    async fn commit(&self, batch: Batch) -> io::Result<()> {
        self.0.fetch_add(1, SeqCst);
        if batch.contains_key(&Key::Vote) { Err(io::Error::other("disk full")) } else { Ok(()) }
    }
    async fn load_snapshot(&self) -> io::Result<Option<Bytes>> {
        Ok(None)
    }
    async fn save_snapshot(&self, _: Contents) -> io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn waiting_writes_share_a_sync_and_none_succeeds_after_a_failure() {
    let disk = Arc::new(Counting::default());
    let writer = Writer::spawn(disk.clone());
    let write = |key| writer.write([(key, None)].into());

    futures::future::try_join_all((0..20).map(|index| write(Key::Entry(index)))).await.unwrap();
    assert_eq!(disk.0.load(SeqCst), 1);

    assert!(write(Key::Vote).await.is_err());
    assert_eq!(write(Key::Entry(20)).await.unwrap_err().to_string(), "disk full");
    assert_eq!(disk.0.load(SeqCst), 2);
}

#[tokio::test]
async fn a_flipped_byte_or_a_cut_in_any_file_is_refused_or_loses_nothing() {
    let (folder, disk) = new_disk();
    let mut expected = std::collections::BTreeMap::new();
    for index in 0..40 {
        let value = Bytes::from(vec![index as u8; 300 * (index as usize % 20)]);
        let batch = [(Key::Entry(index), value.clone()), (Key::Vote, value)];
        expected.extend(batch.clone());
        disk.commit(batch.map(|(key, value)| (key, Some(value))).into()).await.unwrap();
    }
    // Now sled has a file of its own that says where its pages are.
    drop(reopen(&folder, disk).await);
    let files = |name| {
        std::fs::read_dir(folder.path().join(name)).unwrap().map(|entry| entry.unwrap().path())
    };
    let files: Vec<_> = files("")
        .chain(files("log"))
        .filter(|path| path.is_file())
        .map(|path| (std::fs::read(&path).unwrap(), path))
        .collect();
    let (mut rng, mut refused) = (StdRng::seed_from_u64(1), 0);
    for round in 0..12 * files.len() {
        let copy = TempDir::new().unwrap();
        std::fs::create_dir_all(copy.path().join("log/blobs")).unwrap();
        for (number, (bytes, path)) in files.iter().enumerate() {
            let (mut bytes, written) =
                (bytes.clone(), bytes.iter().rposition(|byte| *byte != 0).unwrap());
            match rng.random_range(0..=written) {
                _ if number != round % files.len() => {}
                at if rng.random() => bytes[at] ^= 0x10,
                at => bytes.truncate(at),
            }
            std::fs::write(copy.path().join(path.strip_prefix(folder.path()).unwrap()), bytes)
                .unwrap();
        }
        match async { SledDisk::open(copy.path())?.load().await }.await {
            Ok(records) => assert!(records == expected, "round {round}"),
            Err(error) => {
                assert!(
                    ["damaged", "newer"].iter().any(|word| error.to_string().contains(word)),
                    "{error}"
                );
                refused += 1;
            }
        }
    }
    assert!(refused > 24, "{refused}");
}
