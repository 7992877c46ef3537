//! Running the git filters that `setup` has defined. Each runs as a command, and never in the worker's
//! own git: see [`crate::worktree::filters`].

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::attempt_folder::SharedFolder;
use super::{LocalWorkspace, commands};
use crate::files::plain_file;
use crate::git::command::{Git, GitPath};
use crate::git::diff::{self, FILE_BYTES};
use crate::git::settings::FILE_SETTINGS;
use crate::worktree::Worktree;
use crate::worktree::checkout::{index_entries, listed};
use crate::worktree::edits::{Edit, PATHS_PER_COMMAND};
use crate::worktree::filters::{Filters, files_of, is_secret};

/// A script that stores files through their filters. It gives the worker the blobs as a pack,
/// beside the list of their ids.
const STORE: &str = r#"git "$@" > "$GATERAFT_REPORT" &&
git pack-objects --quiet --stdout < "$GATERAFT_REPORT" > "$GATERAFT_REPORT.pack""#;

/// The filters that a command's git would use now.
pub(crate) async fn filters_in(workspace: &LocalWorkspace, worktree: &Worktree) -> Result<Filters> {
    if let Some(file) = worktree.confined_git_config() {
        // As its global config, a file that commands write could make git log to any other file.
        let global = workspace.clone.git("config").await?.args(["--file"]).args([file]);
        let own = Filters::read(worktree.top.untrusted_git("config")).await?;
        return Ok(Filters::read(global).await?.overridden_by(own));
    }
    let config = Git::as_account(&worktree.top.git_dir, &[], "config");
    Filters::read(config.envs([("GIT_CONFIG_GLOBAL", workspace.folder.git_config())])).await
}

/// Checks out again the files that have one of the account's filters, if the worktree was checked
/// out without those. It returns whether the account has any. No command may have run there yet.
pub(crate) async fn apply_accounts_filters(
    workspace: &mut LocalWorkspace,
    worktree: &Worktree,
) -> Result<bool> {
    if worktree.confinement.is_none() {
        return Ok(false);
    }
    let filters = Filters::of_account(&workspace.clone).await?;
    if filters.is_empty() {
        return Ok(false);
    }
    let entries = index_entries(worktree.top.git("ls-files").await?).await?.into_iter();
    let files = entries.filter(|entry| diff::is_file(&entry.mode)).map(|entry| entry.path);
    let (filtered, _) = filters.split(worktree, files.collect()).await?;
    // git does not write a file that it finds unchanged.
    filtered.iter().try_for_each(|path| std::fs::remove_file(worktree.top.file(path)))?;
    check_out_through_filters(workspace, worktree, &filters, &filtered).await?;
    Ok(true)
}

/// Why an edited file cannot be stored as the repository wants, if one cannot: its filter is not
/// among those that `setup` left, and must not be skipped.
pub(crate) async fn missing_filter(
    workspace: &LocalWorkspace,
    worktree: &Worktree,
    known: &Filters,
    edits: &[Edit],
) -> Result<Option<String>> {
    let paths = files_of(edits);
    let mut unknown = BTreeMap::<_, Vec<_>>::new();
    for (name, path) in worktree.top.attribute("filter", &paths).await?.into_iter().zip(&paths) {
        let is_none = matches!(&*name, "unspecified" | "unset" | "set" | "lfs");
        if !is_none && !known.has(&name) {
            unknown.entry(name).or_default().push(path);
        }
    }
    for (name, paths) in unknown {
        let is_agents = filters_in(workspace, worktree).await.is_ok_and(|it| it.has(&name));
        if is_secret(&name)
            || is_agents && is_named_by(workspace, &worktree.top.commit, &name).await?
        {
            return Ok(Some(format!(
                "the repository stores these files through the git filter `{name}`, and the \
                 project's `setup` does not set that up, so nothing was pushed:\n{}",
                listed(paths)
            )));
        }
    }
    Ok(None)
}

/// Gives each edited file that has a filter the blob that the repository's own git stores.
pub(crate) async fn store_through_filters(
    workspace: &mut LocalWorkspace,
    worktree: &Worktree,
    filters: &Filters,
    edits: &mut [Edit],
) -> Result<()> {
    let (filtered, _) = filters.split(worktree, files_of(edits)).await?;
    let mut stored = BTreeMap::new();
    for paths in filtered.chunks(PATHS_PER_COMMAND) {
        let (settings, args) = (filters.settings_to_store(), ["hash-object", "-w"]);
        let shared = run_git(workspace, worktree, STORE, settings, &args, paths).await?;
        let read = |file| plain_file::read(file, FILE_BYTES)?.context("it is missing");
        let (list, pack) = (shared.report(), shared.report().with_extension("pack"));
        let ids = String::from_utf8(read(&list).context("cannot read the filter's output")?)?;
        let pack = read(&pack).context("cannot read the filter's output")?;
        workspace.clone.git("unpack-objects").await?.args(["-q"]).input(pack).bytes().await?;
        ensure!(ids.lines().count() == paths.len(), "a git filter passed over some files");
        stored.extend(paths.iter().zip(ids.lines().map(String::from)));
    }
    for edit in edits {
        if let Some(id) = stored.remove(&edit.path) {
            // What the agent found is not the stored form, so the two cannot be merged.
            (edit.id, edit.found) = (id, None);
        }
    }
    Ok(())
}

/// Writes the commit's version of files that have a filter. The index in the worktree's `.git` must
/// be the commit's.
pub(crate) async fn check_out_through_filters(
    workspace: &mut LocalWorkspace,
    worktree: &Worktree,
    filters: &Filters,
    filtered: &[GitPath],
) -> Result<()> {
    for paths in filtered.chunks(PATHS_PER_COMMAND) {
        let args = ["checkout-index", "--force", "--index"];
        run_git(workspace, worktree, r#"git "$@""#, filters.settings(), &args, paths).await?;
    }
    Ok(())
}

async fn run_git(
    workspace: &mut LocalWorkspace,
    worktree: &Worktree,
    text: &str,
    settings: Vec<String>,
    args: &[&str],
    paths: &[GitPath],
) -> Result<SharedFolder> {
    let mut script = worktree.script(text, workspace.settings.access.as_ref());
    // The settings go in a variable and not in arguments, since a filter's command may hold a key.
    let settings = FILE_SETTINGS.map(String::from).into_iter().chain(settings);
    let quoted: Vec<_> = settings.map(|it| format!("'{}'", it.replace('\'', r"'\''"))).collect();
    script.variables.push(("GIT_CONFIG_PARAMETERS", quoted.join(" ").into()));
    script.args.extend(args.iter().chain(&["--"]).map(Into::into));
    script.args.extend(paths.iter().map(|path| OsStr::from_bytes(path).into()));
    let shared = workspace.folder.shared("blobs")?;
    let time_limit = Duration::from_millis(workspace.settings.setup_timeout_ms);
    let ran = commands::run(workspace, "git filter", script, &shared, time_limit).await?;
    ran.require_success("the repository's git filter")?;
    Ok(shared)
}

async fn is_named_by(workspace: &LocalWorkspace, commit: &str, filter: &str) -> Result<bool> {
    let search = ["--word-regexp", "-F", "-e", &format!("filter={filter}")];
    diff::has_attribute_line(&workspace.clone, commit, &search).await
}
