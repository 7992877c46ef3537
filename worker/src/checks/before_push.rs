//! Runs the project's secret checks on all that a push would send: each commit and its message.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gateraft_proto::short;
use gateraft_proto::v1::check::Kind;
use gateraft_proto::v1::scan::Scanner;
use gateraft_proto::v1::{Check, Finding, Gate, Revision, Scan};

use super::additions::CommitRange;
use super::builtin::Builtin;
use super::findings;
use crate::PathPatterns;
use crate::files::removal::remove_folder;
use crate::git::diff;
use crate::process::child::Exit;
use crate::secrets::scan_change;
use crate::workspace::{LocalWorkspace, commands};

/// The number of findings after which no further commit is searched.
const ENOUGH_FINDINGS: usize = 200;

struct Commit {
    id: String,
    parents: Vec<String>,
    /// Its author, its committer and its message.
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
    let commits = new_commits(workspace, revision).await?;
    if !workspace.is_dev {
        fetch_large_files(workspace, revision, &commits).await;
    }
    let mut findings = Vec::from_iter(commits.iter().filter_map(|it| in_message(&first.name, it)));
    for (gate, check) in &checks {
        match in_commits(workspace, revision, &commits, gate, check).await {
            Err(_) if check.optional && !workspace.stop.is_cancelled() => {}
            found => findings.extend(
                found.with_context(|| format!("nothing was pushed: check {}", check.name))?,
            ),
        }
    }
    findings::mask(&mut findings, |text| workspace.secrets.mask(text));
    workspace.last_secret_scan = Some((revision.commit.clone(), findings.clone()));
    Ok(findings)
}

/// Fails unless this worker has the scanners, so that no agent is paid for work that cannot be pushed.
pub(crate) async fn ensure_scanners(workspace: &mut LocalWorkspace) -> Result<()> {
    let checks = workspace.settings.secret_checks.iter().flat_map(|gate| gate.checks.clone());
    for check in Vec::from_iter(checks.filter(|check| !check.optional)) {
        if let Some(Kind::Scan(Scan { scanner: Some(Scanner::Preset(name)), .. })) = &check.kind {
            let mut script = workspace.worktree()?.script(r#"command -v "$@""#, None);
            script.args.push(name.into());
            let (shared, time) = (workspace.folder.shared("report")?, check.timeout_ms());
            let ran =
                commands::run(workspace, "looking", script, &shared, Duration::from_millis(time));
            ensure!(
                ran.await?.exit == Exit::Status(0),
                "the check {} runs before each push, and this worker has no {name}; install it",
                check.name
            );
        }
    }
    Ok(())
}

/// Fetches the commits' objects in Git LFS. One that no remote has is missed only if a check needs
/// it, and the check then says so.
async fn fetch_large_files(workspace: &LocalWorkspace, revision: &Revision, commits: &[Commit]) {
    for commit in commits {
        let in_clone = workspace.revision(commit.id.clone(), revision.base_commit.clone());
        workspace.large_files(&in_clone).fetch(&workspace.settings.handoff_repo).await.ok();
    }
}

/// What one check finds in the whole change, as its gate would, and then in each commit alone.
async fn in_commits(
    workspace: &mut LocalWorkspace,
    revision: &Revision,
    commits: &[Commit],
    gate: &str,
    check: &Check,
) -> Result<Vec<Finding>> {
    let Revision { commit: tip, base_commit, .. } = revision;
    let (mut findings, mut in_whole) = (Vec::new(), BTreeSet::new());
    let applies_to_whole = applies(workspace, check, base_commit, tip).await?;
    if applies_to_whole && !commits.is_empty() {
        findings = run(workspace, base_commit, tip, gate, check).await?;
        in_whole.extend(findings.iter().map(place));
    }
    for commit in commits {
        let (first, others) = commit.parents.split_first().unwrap_or((base_commit, &[]));
        let is_whole = commit.id == *tip && first == base_commit;
        if is_whole
            || findings.len() >= ENOUGH_FINDINGS
            || !(applies_to_whole || applies(workspace, check, first, &commit.id).await?)
        {
            continue;
        }
        let mut found = run(workspace, first, &commit.id, gate, check).await?;
        found.retain(|it| !in_whole.contains(&place(it)));
        // A merge adds only what none of its parents had.
        for parent in others {
            if !found.is_empty() {
                let again = run(workspace, parent, &commit.id, gate, check).await?;
                let again = BTreeSet::from_iter(again.iter().map(place));
                found.retain(|it| again.contains(&place(it)));
            }
        }
        for mut finding in found {
            finding.message = format!("in the commit {}, {}", short(&commit.id), finding.message);
            findings.push(finding);
        }
    }
    Ok(findings)
}

fn place(finding: &Finding) -> (Option<String>, Option<u32>) {
    (finding.file.clone(), finding.line)
}

/// Whether the change between two commits touches the check's `paths`, if it has any.
async fn applies(workspace: &LocalWorkspace, check: &Check, from: &str, to: &str) -> Result<bool> {
    if check.paths.is_empty() {
        return Ok(true);
    }
    let paths = PathPatterns::new(&check.paths)?;
    let changed = diff::changed_paths(&workspace.clone, from, to).await?;
    Ok(changed.iter().any(|path| paths.contains(&path.to_string_lossy())))
}

/// The commits of the revision that the remotes may lack, newest first.
async fn new_commits(workspace: &LocalWorkspace, revision: &Revision) -> Result<Vec<Commit>> {
    let settings = &workspace.settings;
    // What a person has pushed to the pull request is in the repository, and new commits must keep it.
    let kept = workspace.kept.iter().filter(|kept| kept.commit != revision.commit);
    let kept = kept.filter(|_| settings.handoff_repo == settings.repo).map(|kept| &kept.commit);
    let options = [
        "--ignore-missing",
        "--no-commit-header",
        "--encoding=UTF-8",
        "--format=%x00%H %P%x00%an %ae %cn %ce%n%B",
    ];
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

/// Runs a check on the change from one commit to another.
async fn run(
    workspace: &mut LocalWorkspace,
    base_commit: &str,
    commit: &str,
    gate: &str,
    check: &Check,
) -> Result<Vec<Finding>> {
    if let Some(Kind::Builtin(name)) = &check.kind {
        let change = CommitRange { clone: &workspace.clone, base_commit, commit };
        return Builtin(name).run_on(check, change).await;
    }
    // A scanner reads the workspace's worktree, so one of this commit takes its place for a while.
    let folder = workspace.folder.fresh("before-push")?;
    let place = workspace.caches.take(&workspace.task.project, &folder);
    place.empty_for_copy().await?;
    let worktree = workspace.create_worktree(&folder, commit, base_commit, place.clone()).await?;
    let revision = workspace.revision(commit.into(), base_commit.into());
    let own = workspace.worktree.replace(Arc::new(worktree));
    let found = match super::run(workspace, &revision, gate, check).await {
        // A gate would be tried again, and here a paid run may hang on it.
        Err(_) => super::run(workspace, &revision, gate, check).await,
        found => found,
    };
    workspace.worktree = own;
    place.tidy().await?;
    tokio::task::spawn_blocking(move || remove_folder(&folder)).await?;
    Ok(found?.findings)
}
