//! Reading a change for what it does to the tests, and putting the base's tests back into it.

use std::collections::HashMap;

use anyhow::Result;
use gateraft_proto::v1::Revision;
use gateraft_suite::{Change, ChangedFile, Content, Restore};
use tokio::runtime::Handle;

use crate::git::diff::{Blobs, DiffEntry, REMOVED, changes, diff_entries, is_file};
use crate::git::edited::{Edit, commit_edits};
use crate::workspace::LocalWorkspace;

/// The largest file that is read. Of a larger one, only the id tells that it has changed.
const FILE_BYTES: u64 = 1024 * 1024;
/// The most that is read of one change.
const CHANGE_BYTES: u64 = 128 * 1024 * 1024;

pub(crate) async fn read(
    workspace: &LocalWorkspace,
    revision: &Revision,
    commands: &[String],
) -> Result<Change> {
    let (changes, mut blobs) = (
        changes(&workspace.clone, &revision.base_commit, &revision.commit).await?,
        Blobs::open(&workspace.clone).await?,
    );
    let (mut files, mut room) = (Vec::new(), CHANGE_BYTES);
    for change in diff_entries(&changes) {
        let mut sides = [None, None];
        for (side, (mode, id)) in sides
            .iter_mut()
            .zip([(change.old_mode, change.old_id), (change.new_mode, change.new_id)])
        {
            let mut bytes = None;
            if is_file(mode) && blobs.size(id).await? <= FILE_BYTES.min(room) {
                room -= bytes.insert(blobs.read(id).await?).len() as u64;
            }
            *side = (mode != REMOVED).then(|| Content { id: id.into(), bytes });
        }
        let [before, after] = sides;
        files.push(ChangedFile {
            path: String::from_utf8_lossy(change.path).into(),
            before,
            after,
        });
    }
    let (base, commands, runtime) =
        (revision.base_commit.clone(), commands.to_vec(), Handle::current());
    let mut read_base = move |path: &str| {
        let name = format!("{base}:{path}");
        runtime.block_on(async {
            let is_small =
                !path.contains(char::is_whitespace) && blobs.size(&name).await.ok()? <= FILE_BYTES;
            if is_small { blobs.read(&name).await.ok() } else { None }
        })
    };
    Ok(tokio::task::spawn_blocking(move || Change::new(files, &commands, &mut read_base)).await?)
}

/// A commit in the clone that has the revision's files, apart from these.
pub(crate) async fn commit_with(
    workspace: &LocalWorkspace,
    revision: &Revision,
    files: Vec<(String, Restore)>,
) -> Result<Revision> {
    let (changes, mut files) = (
        changes(&workspace.clone, &revision.base_commit, &revision.commit).await?,
        HashMap::<_, _>::from_iter(files),
    );
    let edit = |change: DiffEntry| {
        Some(match files.remove(&*String::from_utf8_lossy(change.path))? {
            Restore::AsInBase => Edit::object(change.path, change.old_mode, change.old_id),
            Restore::Remove => Edit::object(change.path, REMOVED, change.new_id),
            Restore::Write(bytes) => {
                let mode =
                    [change.new_mode, change.old_mode].into_iter().find(|mode| is_file(mode));
                Edit::content(change.path, mode.unwrap_or("100644"), bytes)
            }
        })
    };
    let edits = diff_entries(&changes).filter_map(edit).collect();
    let commit =
        commit_edits(&workspace.clone, &workspace.folder.fresh("edits")?, &revision.commit, edits)
            .await?;
    Ok(Revision { commit, ..revision.clone() })
}
