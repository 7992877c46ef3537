//! Runs the project's secret checks on all that a push would send: each commit and its message.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result};
use gateraft_proto::short;
use gateraft_proto::v1::check::Kind;
use gateraft_proto::v1::{Check, Finding, Gate, Revision};

use super::additions::Change;
use super::builtin::Builtin;
use super::findings;
use crate::PathPatterns;
use crate::files::removal::remove_folder;
use crate::git::diff;
use crate::secrets::scan_change;
use crate::workspace::LocalWorkspace;

/// The number of findings after which no further commit is searched.
const ENOUGH_FINDINGS: usize = 200;

struct Commit {
    id: String,
    parents: Vec<String>,
    message: String,
}

/// What the checks find in the commits that the revision has beyond its base.
pub(crate) async fn find(
    workspace: &mut LocalWorkspace,
    revision: &Revision,
) -> Result<Vec<Finding>> {
    let of_gate = |Gate { name, checks, .. }| checks.into_iter().map(move |it| (name.clone(), it));
    let checks = Vec::from_iter(workspace.settings.secret_checks.iter().cloned().flat_map(of_gate));
    let Some((_, first)) = checks.first() else { return Ok(Vec::new()) };
    if let Some((commit, findings)) = &workspace.last_secret_scan
        && *commit == revision.commit
    {
        return Ok(findings.clone());
    }
    let mut findings = Vec::new();
    for commit in new_commits(workspace, revision).await? {
        findings.extend(in_message(&first.name, &commit));
        for (gate, check) in &checks {
            let mut found = match added_by(workspace, &commit, revision, gate, check).await {
                Err(_) if check.optional && !workspace.stop.is_cancelled() => continue,
                found => {
                    found.with_context(|| format!("nothing was pushed: check {}", check.name))?
                }
            };
            for finding in found.iter_mut().filter(|_| commit.id != revision.commit) {
                finding.message =
                    format!("in the commit {}, {}", short(&commit.id), finding.message);
            }
            findings.extend(found);
        }
        if findings.len() >= ENOUGH_FINDINGS {
            break;
        }
    }
    findings::mask(&mut findings, |text| workspace.secrets.mask(text));
    workspace.last_secret_scan = Some((revision.commit.clone(), findings.clone()));
    Ok(findings)
}

/// The commits of the revision that the remotes may lack, newest first.
async fn new_commits(workspace: &LocalWorkspace, revision: &Revision) -> Result<Vec<Commit>> {
    let settings = &workspace.settings;
    // What a person has pushed to the pull request is in the repository, and new commits must keep it.
    let kept = workspace.kept.iter().filter(|kept| kept.commit != revision.commit);
    let kept = kept.filter(|_| settings.handoff_repo == settings.repo).map(|kept| &kept.commit);
    let options =
        ["--ignore-missing", "--no-commit-header", "--encoding=UTF-8", "--format=%x00%H %P%x00%B"];
    let list = workspace.clone.git("rev-list").await?.args(options);
    let list =
        list.args([&revision.commit, "--not", &revision.base_commit]).args(kept).bytes().await?;
    let list = String::from_utf8_lossy(&list);
    let fields: Vec<&str> = list.split('\0').skip(1).collect();
    let commits = fields.chunks_exact(2).filter_map(|fields| {
        let mut ids = fields[0].split_whitespace().map(String::from);
        Some(Commit { id: ids.next()?, parents: ids.collect(), message: fields[1].into() })
    });
    Ok(commits.collect())
}

fn in_message(check: &str, commit: &Commit) -> Option<Finding> {
    let (_, kind) = scan_change(b"", commit.message.as_bytes()).into_iter().next()?;
    let message = format!(
        "the message of the commit {} holds what looks like {kind}; reword it, and revoke the secret \
         if it is real",
        short(&commit.id)
    );
    Some(findings::plain(check, message))
}

/// What the check finds in a commit that none of its parents had. A commit without a parent is
/// compared with the base.
async fn added_by(
    workspace: &mut LocalWorkspace,
    commit: &Commit,
    revision: &Revision,
    gate: &str,
    check: &Check,
) -> Result<Vec<Finding>> {
    let (first, others) = commit.parents.split_first().unwrap_or((&revision.base_commit, &[]));
    let mut found = run(workspace, first, &commit.id, gate, check).await?;
    for parent in others {
        if found.is_empty() {
            break;
        }
        let again = run(workspace, parent, &commit.id, gate, check).await?;
        let places = BTreeSet::from_iter(again.into_iter().map(|it| (it.file, it.line)));
        found.retain(|it| places.contains(&(it.file.clone(), it.line)));
    }
    Ok(found)
}

/// Runs a check on the change from one commit to another.
async fn run(
    workspace: &mut LocalWorkspace,
    base_commit: &str,
    commit: &str,
    gate: &str,
    check: &Check,
) -> Result<Vec<Finding>> {
    if !check.paths.is_empty() {
        let paths = PathPatterns::new(&check.paths)?;
        let changed = diff::changed_paths(&workspace.clone, base_commit, commit).await?;
        if !changed.iter().any(|path| paths.contains(&path.to_string_lossy())) {
            return Ok(Vec::new());
        }
    }
    let in_clone = workspace.revision(commit.into(), base_commit.into());
    let large_files = workspace.large_files(&in_clone);
    // An object that no remote has is missed only if the check needs it, and the check then says so.
    if !workspace.is_dev {
        large_files.fetch(&workspace.settings.handoff_repo).await.ok();
    }
    if let Some(Kind::Builtin(name)) = &check.kind {
        let change = Change { clone: &workspace.clone, base_commit, commit };
        return Builtin(name).run_on(check, change).await;
    }
    // A scanner reads the workspace's worktree, so one of this commit takes its place for a while.
    let folder = workspace.folder.fresh("before-push")?;
    let cache = workspace.caches.take(&workspace.task.project, &folder).await?;
    let worktree = workspace.create_worktree(&folder, commit, base_commit, cache).await?;
    let own = workspace.worktree.replace(Arc::new(worktree));
    let found = super::run(workspace, gate, check).await;
    workspace.worktree = own;
    tokio::task::spawn_blocking(move || remove_folder(&folder)).await?;
    found
}
