//! Searching what a change adds, file by file. It reads git's objects, so that no attribute, ignore
//! file or earlier check can hide a file.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use gateraft_proto::v1::Finding;

use super::findings::Exceptions;
use crate::git::clone::ProjectClone;
use crate::git::diff::{Blobs, FILE_BYTES, diff_entries, ensure_readable, is_blob};
use crate::git::lfs;
use crate::secrets::mask;

/// The number of findings at which the search stops. It is far more than a verdict holds, and the
/// change is refused either way.
const ENOUGH_FINDINGS: usize = 10_000;

/// The difference between two commits.
#[derive(Clone, Copy)]
pub(crate) struct CommitRange<'a> {
    pub clone: &'a ProjectClone,
    pub base_commit: &'a str,
    pub commit: &'a str,
}

/// Finds something in a text's new bytes that its old ones lack, and gives its line and its message.
pub(crate) type Search = Arc<dyn Fn(&[u8], &[u8]) -> Vec<(u32, String)> + Send + Sync>;

/// Searches the name and the content of each file that the change adds or alters. Without
/// `exceptions`, through which a project could exempt it, a file over the limit is passed over.
pub(crate) async fn find(
    change: CommitRange<'_>,
    check: &str,
    exceptions: Option<&Exceptions<'_>>,
    search: Search,
) -> Result<Vec<Finding>> {
    let CommitRange { clone, base_commit, commit } = change;
    let diff =
        clone.git("diff-tree").await?.args(["-r", "-z", "--find-renames", base_commit, commit]);
    let changes = diff.bytes().await?;
    let (mut blobs, mut findings) = (Blobs::open(clone).await?, Vec::new());
    for entry in diff_entries(&changes).filter(|entry| is_blob(entry.new_mode)) {
        let file = mask(&String::from_utf8_lossy(entry.path));
        let is_exempt = match exceptions {
            Some(exceptions) => exceptions.cover(None, Some(&file)),
            None => is_too_large(clone, &mut blobs, entry.new_id).await?,
        };
        if is_exempt {
            continue;
        }
        let unreadable = || format!("cannot scan {file}");
        let new = blobs.read(entry.new_id).await.with_context(unreadable)?;
        let has_old = is_blob(entry.old_mode) && blobs.size(entry.old_id).await? <= FILE_BYTES;
        let (old_path, old) = match has_old {
            true => (entry.old_path, blobs.read(entry.old_id).await.with_context(unreadable)?),
            false => Default::default(),
        };
        let mut versions = Vec::new();
        if let Some(content) = behind_pointer(clone, &new).await.with_context(unreadable)? {
            // Without the old content, all of the new one counts as added.
            let old_content = behind_pointer(clone, &old).await.ok().flatten();
            versions.push((old_content.unwrap_or_else(|| old.clone()), content));
        } else if exceptions.is_some()
            && lfs::object_id(&new).is_some()
            && lfs::is_used(clone, commit).await?
        {
            bail!("{}: its Git LFS object is missing", unreadable());
        }
        versions.push((old, new));
        let in_name = search(old_path, entry.path).into_iter();
        let in_name = in_name.map(|(_, message)| (None, format!("in the file's name, {message}")));
        let search = search.clone();
        let scan = move || versions.iter().flat_map(|(old, new)| search(old, new)).collect();
        let in_content: Vec<_> = tokio::task::spawn_blocking(scan).await?;
        let all =
            in_name.chain(in_content.into_iter().map(|(line, message)| (Some(line), message)));
        findings.extend(all.take(ENOUGH_FINDINGS).map(|(line, message)| Finding {
            check: check.into(),
            message,
            file: Some(file.clone()),
            line,
            ..Finding::default()
        }));
        if findings.len() >= ENOUGH_FINDINGS {
            break;
        }
    }
    Ok(findings)
}

async fn is_too_large(clone: &ProjectClone, blobs: &mut Blobs, id: &str) -> Result<bool> {
    let size = blobs.size(id).await?;
    if size > lfs::POINTER_BYTES {
        return Ok(size > FILE_BYTES);
    }
    let object = lfs::object_id(&blobs.read(id).await?).map(|id| lfs::object_path(clone, id));
    Ok(object.and_then(|path| path.metadata().ok()).is_some_and(|file| file.len() > FILE_BYTES))
}

/// The content that a blob stands for, if it is a Git LFS pointer and the clone has its object.
async fn behind_pointer(clone: &ProjectClone, blob: &[u8]) -> Result<Option<Vec<u8>>> {
    let path = lfs::object_id(blob).map(|id| lfs::object_path(clone, id));
    let Some(path) = path.filter(|path| path.is_file()) else { return Ok(None) };
    ensure_readable(path.metadata()?.len())?;
    Ok(Some(tokio::fs::read(path).await?))
}
