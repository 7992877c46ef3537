//! The built-in check `secrets`. It reads git's objects and not the checkout, so no attribute,
//! ignore file or earlier check can hide a file from it.

use anyhow::{Context, Result, bail};
use gateraft_proto::v1::{Check, Finding};

use super::changes::{Blobs, changes_of, ensure_readable, is_blob};
use super::clone::ProjectClone;
use super::lfs;
use crate::findings::Exceptions;
use crate::secrets::{mask, scan_change};

/// Far more than a verdict holds. The change is refused either way, so the scan stops here.
const ENOUGH_FINDINGS: usize = 10_000;

pub(super) async fn run(
    clone: &ProjectClone,
    check: &Check,
    base_commit: &str,
    commit: &str,
) -> Result<Vec<Finding>> {
    let diff =
        clone.git("diff-tree").await?.args(["-r", "-z", "--find-renames", base_commit, commit]);
    let changes = diff.bytes().await?;
    let mut blobs = Blobs::open(clone).await?;
    let (mut findings, exceptions) = (Vec::new(), Exceptions::new(&check.ignore)?);
    for change in changes_of(&changes).filter(|change| is_blob(change.new_mode)) {
        let file = mask(&String::from_utf8_lossy(change.path));
        if exceptions.cover(None, Some(&file)) {
            continue;
        }
        let unreadable = || format!("cannot scan {file}");
        let new = blobs.read(change.new_id).await.with_context(unreadable)?;
        let old = match is_blob(change.old_mode) {
            true => blobs.read(change.old_id).await.with_context(unreadable)?,
            false => Vec::new(),
        };
        let mut versions = Vec::new();
        if let Some(content) = behind_pointer(clone, &new).await.with_context(unreadable)? {
            // Without the old content, every secret in the new one counts as added.
            let old_content = behind_pointer(clone, &old).await.ok().flatten();
            versions.push((old_content.unwrap_or_else(|| old.clone()), content));
        } else if lfs::object_id(&new).is_some() && lfs::is_used(clone, commit).await? {
            bail!("{}: its Git LFS object is missing", unreadable());
        }
        versions.push((old, new));
        let scan = move || versions.iter().flat_map(|(old, new)| scan_change(old, new)).collect();
        let added: Vec<_> = tokio::task::spawn_blocking(scan).await?;
        findings.extend(added.into_iter().take(ENOUGH_FINDINGS).map(|(line, kind)| Finding {
            check: check.name.clone(),
            message: format!(
                "this line adds what looks like {kind}; remove it (from the history too, if you \
                 committed it), and revoke it if it is real"
            ),
            file: Some(file.clone()),
            line: Some(line),
            ..Finding::default()
        }));
        if findings.len() >= ENOUGH_FINDINGS {
            break;
        }
    }
    Ok(findings)
}

/// The content that a blob stands for, if it is a Git LFS pointer and the clone has its object.
async fn behind_pointer(clone: &ProjectClone, blob: &[u8]) -> Result<Option<Vec<u8>>> {
    let path = lfs::object_id(blob).map(|id| lfs::object_path(clone, id));
    let Some(path) = path.filter(|path| path.is_file()) else { return Ok(None) };
    ensure_readable(path.metadata()?.len())?;
    Ok(Some(tokio::fs::read(path).await?))
}
