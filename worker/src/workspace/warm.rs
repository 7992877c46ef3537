//! Starting a worktree from the base's build, and saving that build after a run on the base.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use anyhow::Result;
use gateraft_guards::planted;
use gateraft_proto::short;
use gateraft_proto::v1::{Check, Revision};
use prost::Message;
use regex::Regex;
use xxhash_rust::xxh3::xxh3_64;

use super::LocalWorkspace;
use crate::cache::record::{BuiltCheck, Origin};
use crate::cache::staleness::Drift;
use crate::cache::{Place, WarmStart};
use crate::files::removal::remove_folder;
use crate::git::commits;
use crate::git::diff::{LINK_MODE, REMOVED, changes, diff_entries};
use crate::process::environment;
use crate::worktree::Worktree;

/// What an attempt has to do with saved builds.
#[derive(Default)]
pub(crate) struct WarmState {
    /// The place of its worktrees, once it has one.
    place: Option<Arc<Place>>,
    /// What the present worktree started from.
    pub start: WarmStart,
    /// Why the next worktree is to start without the build.
    pub wants_cold: Option<FailedCommand>,
    /// Why the present one has started without it.
    cold_because: Option<FailedCommand>,
    /// Whether this attempt was the first to meet a newer base than the build's.
    has_met_newer_base: bool,
    /// The values that only its checks were given. The agent starts from the same build, and lacks them.
    checks_secrets: Vec<String>,
}

/// Which command has failed when it started from the build.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FailedCommand {
    Setup,
    Check,
}

fn place(workspace: &mut LocalWorkspace) -> Arc<Place> {
    let LocalWorkspace { caches, task, folder, warmth, .. } = workspace;
    warmth.place.get_or_insert_with(|| caches.take(&task.project, &folder.0)).clone()
}

/// Gives up the worktree and its place.
pub(crate) async fn leave(workspace: &mut LocalWorkspace) {
    workspace.worktree = None;
    if let Some(place) = workspace.warmth.place.take() {
        // If this fails, the place's next step tries again.
        place.tidy().await.ok();
    }
}

/// Checks out the revision's commit in the attempt's place, over what the saved build has for it.
pub(super) async fn make_worktree(
    workspace: &mut LocalWorkspace,
    start: &Revision,
) -> Result<Worktree> {
    let (place, cold_because) = (place(workspace), workspace.warmth.wants_cold.take());
    let origin = usable_origin(workspace, &place).await?.filter(|_| cold_because.is_none());
    let mut drift = None;
    if let Some(origin) = &origin {
        drift = Some(drift_between(workspace, &origin.commit, &start.commit).await?);
    }
    let began = place.restore(&workspace.task.project, drift.clone()).await?;
    (workspace.warmth.start, workspace.warmth.cold_because) = (began, cold_because);
    let (commit, base) = (&start.commit, &start.base_commit);
    let worktree = workspace.create_worktree(place.path(), commit, base, place.clone()).await?;
    let (Some(origin), Some(drift), top) = (origin, drift, &worktree.top) else {
        return Ok(worktree);
    };
    if began.is_warm {
        workspace.note(&format!("starting from the build of {}", short(&origin.commit)));
        // This commit may not ignore all that the base does.
        for path in top.untracked().await? {
            std::fs::remove_file(top.file(&path))
                .unwrap_or_else(|_| remove_folder(&top.file(&path)));
        }
    }
    if place.restore_times(top.path.clone(), drift).await? {
        top.git("update-index").await?.args(["-q", "--refresh"]).bytes().await?;
        std::fs::copy(top.index(), top.git_dir.join("index"))?;
    }
    Ok(worktree)
}

/// Where the saved build comes from. One that was made with another `setup`, or from a commit that the
/// clone has lost, is dropped.
async fn usable_origin(workspace: &LocalWorkspace, place: &Arc<Place>) -> Result<Option<Origin>> {
    let Some(origin) = place.origin() else { return Ok(None) };
    if origin.setup == setup_hash(workspace)
        && commits::has_commit(&workspace.clone, &origin.commit).await?
    {
        return Ok(Some(origin));
    }
    start_over(place).await.map(|()| None)
}

async fn start_over(place: &Arc<Place>) -> Result<()> {
    place.learn(std::mem::take);
    place.forget().await
}

fn setup_hash(workspace: &LocalWorkspace) -> u64 {
    xxh3_64(workspace.settings.setup().as_bytes())
}

fn settings_hash(check: &Check) -> u64 {
    let Check { kind, access, .. } = check.clone();
    xxh3_64(&Check { kind, access, ..Check::default() }.encode_to_vec())
}

fn name_of(gate: &str, check: &Check) -> String {
    format!("{gate}/{}", check.name)
}

async fn drift_between(workspace: &LocalWorkspace, from: &str, to: &str) -> Result<Drift> {
    let changes = changes(&workspace.clone, from, to).await?;
    let mut drift = Drift::default();
    for change in diff_entries(&changes) {
        let is_link = [change.old_mode, change.new_mode].contains(&LINK_MODE);
        drift.add(Path::new(OsStr::from_bytes(change.path)), change.new_mode == REMOVED, is_link);
    }
    Ok(drift)
}

/// Whether a run of the check on the base would make later steps quicker. A build of an older base
/// serves one step, so that a base which moves with each merge is not built for each.
pub(crate) async fn lacks_build(
    workspace: &mut LocalWorkspace,
    base: &str,
    gate: &str,
    check: &Check,
    leaves_files: bool,
) -> Result<bool> {
    static BUILDS: LazyLock<Regex> = LazyLock::new(|| {
        let tools = "cargo|go|npm|pnpm|yarn|pip|uv|poetry|mvnw?|gradlew?|cmake";
        Regex::new(&format!(r"(?-u)\b({tools}) ")).expect("it is valid")
    });
    let place = place(workspace);
    let origin = usable_origin(workspace, &place).await?;
    let mut built = origin.as_ref().and_then(|origin| origin.checks.get(&name_of(gate, check)));
    if built.take_if(|built| built.settings != settings_hash(check)).is_some() {
        start_over(&place).await?;
    }
    let lessons = place.learn(|lessons| lessons.clone());
    if lessons.does_harm
        || lessons.failed_base.as_deref() == Some(base)
        || workspace.host.cache_bytes == 0
    {
        return Ok(false);
    }
    let Some(built) = built else {
        let commands = [workspace.settings.setup(), check.command().unwrap_or_default()];
        let builds = leaves_files || commands.iter().any(|command| BUILDS.is_match(command));
        return Ok(builds && is_trusted(workspace, base).await);
    };
    if built.commit == base
        || commits::is_ancestor(&workspace.clone, base, &built.commit).await?
        || !is_trusted(workspace, base).await
    {
        return Ok(false);
    }
    if lessons.newer_base.as_deref() != Some(base) {
        place.learn(|lessons| lessons.newer_base = Some(base.into()));
        workspace.warmth.has_met_newer_base = true;
    }
    Ok(!workspace.warmth.has_met_newer_base
        || drift_between(workspace, &built.commit, base).await?.is_large())
}

/// Whether the commit is on the base branch. In a stack, a change's base commit is another change, which
/// nobody has merged, and whose build must not reach other tasks.
async fn is_trusted(workspace: &LocalWorkspace, commit: &str) -> bool {
    let (repo, base) = (&workspace.settings.repo, &workspace.settings.base);
    let holds_it = workspace.unless_stopped(workspace.clone.branch_holds(repo, base, commit)).await;
    holds_it.unwrap_or(false) || planted!("only-the-base-is-saved")
}

pub(super) async fn note_setup_passed(workspace: &mut LocalWorkspace) -> Result<()> {
    note_passed(workspace, FailedCommand::Setup).await
}

/// Stops using the build, if the same command has just failed with it.
async fn note_passed(workspace: &mut LocalWorkspace, what: FailedCommand) -> Result<()> {
    if workspace.warmth.cold_because.take_if(|cold_because| *cold_because == what).is_some() {
        workspace.note("it passes only without the base's build, so later steps start without it");
        let place = place(workspace);
        place.forget().await?;
        place.learn(|lessons| lessons.does_harm = true);
    }
    Ok(())
}

/// Learns from a check's run in the worktree, and saves what it has built if that is the base's.
/// `has_passed` is `None` if it has no verdict. Returns whether the build may have caused a failure.
pub(crate) async fn note_check(
    workspace: &mut LocalWorkspace,
    gate: &str,
    check: &Check,
    has_passed: Option<bool>,
) -> Result<bool> {
    let (place, name) = (place(workspace), name_of(gate, check));
    let (worktree, is_warm) = (workspace.shared_worktree()?.0, workspace.warmth.start.is_warm);
    let passed = check.access.iter().flat_map(|access| &access.pass_env);
    workspace.warmth.checks_secrets.extend(environment::secrets(passed.map(String::as_str), &[]));
    let is_proven =
        place.origin().is_some_and(|it| it.checks.get(&name).is_some_and(|it| it.is_proven));
    match has_passed {
        None if worktree.top.commit == worktree.base_commit => {
            place.learn(|lessons| lessons.failed_base = Some(worktree.base_commit.clone()));
            return Ok(false);
        }
        None => return Ok(false),
        Some(true) if is_warm => place.prove(name.clone()).await?,
        Some(true) => note_passed(workspace, FailedCommand::Check).await?,
        Some(false) => {}
    }
    save_if_base(workspace, &worktree, Some((name, check))).await;
    Ok(has_passed == Some(false) && is_warm && !is_proven)
}

/// Saves what `setup` and the check have built, if the worktree is the base's. A failure costs only time.
pub(super) async fn save_if_base(
    workspace: &mut LocalWorkspace,
    worktree: &Worktree,
    check: Option<(String, &Check)>,
) {
    let (place, base) = (place(workspace), &worktree.base_commit);
    let lessons = place.learn(|lessons| lessons.clone());
    let has_failed = lessons.failed_base.as_ref() == Some(base);
    if worktree.top.commit != *base || has_failed || lessons.does_harm && check.is_some() {
        return;
    }
    if !is_trusted(workspace, base).await {
        return;
    }
    if let Err(error) = save(workspace, worktree, check, !lessons.does_harm).await {
        workspace.note(&format!("the base's build is not saved: {error:#}"));
        place.learn(|lessons| lessons.failed_base = Some(base.clone()));
    }
}

async fn save(
    workspace: &mut LocalWorkspace,
    Worktree { top, place, .. }: &Worktree,
    check: Option<(String, &Check)>,
    with_worktree: bool,
) -> Result<()> {
    let mut origin = place.origin().unwrap_or_default();
    if std::mem::take(&mut workspace.warmth.start.is_partial) {
        origin.checks.clear();
    }
    (origin.setup, origin.commit) = (setup_hash(workspace), top.commit.clone());
    if let Some((name, check)) = check {
        let is_proven = origin.checks.get(&name).is_some_and(|built| built.is_proven);
        let (settings, commit) = (settings_hash(check), top.commit.clone());
        origin.checks.insert(name, BuiltCheck { settings, commit, is_proven });
    }
    let list = async |options: &[&str]| -> Result<Vec<PathBuf>> {
        let paths = top.git("ls-files").await?.args(["-z"]).args(options).records().await?;
        Ok(paths
            .iter()
            .map(|path| Path::new(OsStr::from_bytes(path)).components().collect())
            .collect())
    };
    let mut ignored = list(&["--others", "--ignored", "--exclude-standard", "--directory"]).await?;
    // git lists a folder that holds only ignored files, and those files too.
    let listed = BTreeSet::from_iter(ignored.clone());
    ignored.retain(|path| with_worktree && path.ancestors().skip(1).all(|it| !listed.contains(it)));
    let altered = BTreeSet::from_iter(list(&["--modified"]).await?);
    let mut own = list(&["--cached"]).await?;
    own.retain(|path| !altered.contains(path));
    place
        .save(origin, top.path.clone(), [ignored, own], workspace.warmth.checks_secrets.clone())
        .await
}
