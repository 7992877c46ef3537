//! The built-in check `secrets`, which finds the keys and passwords that a change adds.

use anyhow::{Context, Result, bail};
use gateraft_proto::v1::Finding;

use super::{BuiltinCheck, BuiltinInput};
use crate::checks::findings::Exceptions;
use crate::git::clone::ProjectClone;
use crate::git::diff::{Blobs, diff_entries, ensure_readable, is_blob};
use crate::git::lfs;
use crate::secrets::{mask, scan_change};

pub(super) const CHECK: BuiltinCheck =
    BuiltinCheck { name: "secrets", run: |input| Box::pin(run(input)) };

/// The number of findings at which the scan stops. It is far more than a verdict holds, and the
/// change is refused either way.
const ENOUGH_FINDINGS: usize = 10_000;

async fn run(input: BuiltinInput<'_>) -> Result<Vec<Finding>> {
    let BuiltinInput { check, clone, base_commit, commit } = input;
    let diff =
        clone.git("diff-tree").await?.args(["-r", "-z", "--find-renames", base_commit, commit]);
    let changes = diff.bytes().await?;
    let mut blobs = Blobs::open(clone).await?;
    let (mut findings, exceptions) = (Vec::new(), Exceptions::new(&check.ignore)?);
    for change in diff_entries(&changes).filter(|change| is_blob(change.new_mode)) {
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
