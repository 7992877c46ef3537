//! What an interrupted start leaves in a data folder, and how that differs from damage.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use tempfile::TempDir;

use crate::offline;
use crate::{Disk, Key, Member, SledDisk};

type Records = BTreeMap<Key, Bytes>;

/// Opens the folder, writes `new`, and closes it. Returns the records that were there before.
async fn start(folder: &Path, new: Records) -> io::Result<Records> {
    wait_for_locks(folder);
    let disk = SledDisk::open(folder)?;
    let records = disk.load().await?;
    for (key, value) in new {
        disk.commit([(key, Some(value))].into()).await?;
    }
    Ok(records)
}

/// Waits until the folder's locks are free. Other threads release them a moment after the last
/// handle is dropped.
fn wait_for_locks(folder: &Path) {
    for file in [folder, &folder.join("log/db")].into_iter().flat_map(File::open) {
        file.lock().unwrap();
    }
}

fn entries(indexes: std::ops::Range<u64>) -> Records {
    indexes.map(|index| (Key::Entry(index), vec![index as u8; 100_000].into())).collect()
}

/// A folder with `entries(0..8)`, and the path of the index that sled wrote for them.
async fn used_folder() -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    start(folder.path(), entries(0..8)).await.unwrap();
    start(folder.path(), Records::new()).await.unwrap();
    let files = fs::read_dir(folder.path().join("log")).unwrap().map(Result::unwrap);
    let mut indexes = files.filter(|file| file.file_name().to_str().unwrap().starts_with("snap."));
    (folder, indexes.next().unwrap().path())
}

#[tokio::test]
async fn an_unfinished_index_of_sleds_is_removed() {
    let (folder, index) = used_folder().await;
    let whole = fs::read(&index).unwrap();
    let draft = folder.path().join("log/snap.7FFFFFFFFFFFFFFF.generating");
    let with_a_hole = [&[0; 8], &whole[8..]].concat();
    let cuts = [0, 12, whole.len() / 2, whole.len() - 12, whole.len() - 4, whole.len() - 1];

    for bytes in cuts.map(|length| &whole[..length]).into_iter().chain([&with_a_hole[..]]) {
        fs::write(&draft, bytes).unwrap();
        assert!(start(folder.path(), Records::new()).await.unwrap() == entries(0..8));
        assert!(!draft.exists());
    }
}

#[tokio::test]
async fn an_index_that_lacks_only_its_name_is_kept() {
    let (folder, index) = used_folder().await;
    let (whole, draft) = (fs::read(&index).unwrap(), index.with_added_extension("generating"));
    fs::rename(&index, &draft).unwrap();

    crate::storage::sled_files::prepare(&folder.path().join("log")).unwrap();

    assert!(fs::read(&index).unwrap() == whole && !draft.exists());
    assert!(start(folder.path(), Records::new()).await.unwrap() == entries(0..8));
}

#[tokio::test]
async fn a_first_start_that_ended_within_sleds_settings_can_be_repeated() {
    let folder = TempDir::new().unwrap();
    let (conf, db) = (folder.path().join("log/conf"), folder.path().join("log/db"));
    start(folder.path(), Records::new()).await.unwrap();
    let whole = fs::read(&conf).unwrap();

    for length in [0, whole.len() / 2, whole.len() - 4, whole.len() - 2] {
        fs::remove_dir_all(db.parent().unwrap()).unwrap();
        fs::create_dir_all(db.with_file_name("blobs")).unwrap();
        fs::write(&conf, &whole[..length]).unwrap();
        assert!(start(folder.path(), Records::new()).await.unwrap().is_empty());
        assert_eq!(fs::read(&conf).unwrap(), whole);
    }
}

#[tokio::test]
async fn a_draft_of_a_snapshot_gives_its_room_back() {
    let (folder, _) = used_folder().await;
    let draft = folder.path().join("snapshot.new");
    fs::write(&draft, "half of a state").unwrap();

    assert!(start(folder.path(), Records::new()).await.unwrap() == entries(0..8));
    assert!(!draft.exists());
}

#[tokio::test]
async fn lost_writes_are_refused_beside_a_leftover_too() {
    let harms: [fn(&Path) -> io::Result<()>; 4] = [
        |log| fs::remove_file(log.join("db")),
        |log| fs::write(log.join("db"), ""),
        |log| File::options().write(true).open(log.join("db"))?.set_len(300_000),
        |log| fs::remove_dir_all(log).and_then(|()| fs::create_dir(log)),
    ];
    for harm in harms {
        let (folder, _) = used_folder().await;
        let log = folder.path().join("log");
        wait_for_locks(folder.path());
        harm(&log).unwrap();
        fs::write(log.join("snap.7FFFFFFFFFFFFFFF.generating"), "").unwrap();

        // It is opened twice, since the first refusal must not change the folder so that it opens.
        for _ in 0..2 {
            let error = start(folder.path(), Records::new()).await.err().unwrap().to_string();
            assert!(error.contains("it is damaged"), "{error}");
        }
    }
}

#[tokio::test]
async fn an_unfinished_restore_is_no_cluster_and_can_be_repeated_but_a_finished_one_cannot() {
    let folder = TempDir::new().unwrap();
    let found = async || {
        wait_for_locks(folder.path());
        let member = Member { name: "n1".into(), address: "127.0.0.1:1".into() };
        let disk = SledDisk::begin_restore(folder.path())?;
        offline::create_cluster(&disk, member, [1, 2], 1, b"state").await?;
        disk.finish_restore().await
    };
    let unfinished = SledDisk::begin_restore(folder.path()).unwrap();
    unfinished.commit([(Key::Entry(7), Some("stale".into()))].into()).await.unwrap();
    drop(unfinished);

    let error = start(folder.path(), Records::new()).await.err().unwrap().to_string();
    assert!(error.ends_with("run that command again"), "{error}");
    found().await.unwrap();
    let error = found().await.unwrap_err().to_string();
    assert!(error.contains("is not empty"), "{error}");

    let records = start(folder.path(), Records::new()).await.unwrap();
    assert!(records.into_keys().eq([Key::Identity, Key::Vote, Key::Purged]));
}

#[tokio::test]
async fn a_record_that_sled_has_lost_is_noticed() {
    let (folder, _) = used_folder().await;
    wait_for_locks(folder.path());
    let db = sled::open(folder.path().join("log")).unwrap();
    let last_entry = [&b"e"[..], &7u64.to_be_bytes()].concat();
    for piece in db.scan_prefix(last_entry).keys() {
        db.remove(piece.unwrap()).unwrap();
    }
    db.flush().unwrap();
    drop(db);

    let error = start(folder.path(), Records::new()).await.err().unwrap().to_string();

    assert!(error.contains("has lost a record"), "{error}");
}
