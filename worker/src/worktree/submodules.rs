//! A worktree's submodules. Commands can write their configs, so once one has run, the worker
//! starts no git inside a submodule that reads a file's content.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::Worktree;
use super::checkout::Checkout;
use crate::files::plain_file::is_real_folder;
use crate::git::command::{Git, GitPath, local_path};

/// Checks out the submodules, at any depth. A relative URL counts from `repo`.
pub(crate) async fn check_out_submodules(worktree: &mut Worktree, repo: &str) -> Result<()> {
    let declared = declared_submodules(worktree).await?;
    if declared.is_empty() {
        return Ok(());
    }
    let links = link_paths(worktree).await?.into_iter().filter(|link| declared.contains(link));
    let paths: Vec<_> = links.map(|link| [b":(literal)", &link[..]].concat()).collect();
    if paths.is_empty() {
        return Ok(());
    }
    let submodule = |settings: &[String], args: &[&str]| {
        Git::with_settings(&worktree.top.path.join(".git"), settings, "submodule")
            .work_tree(&worktree.top.path)
            .args(["--quiet"].iter().chain(args).chain(&["--"]))
            .args(paths.iter().map(|path| OsStr::from_bytes(path)))
            .bytes()
    };
    // A repository from elsewhere must not be able to read this machine's repositories.
    let is_local = local_path(repo).is_some();
    let protocols = Vec::from_iter(is_local.then(|| "protocol.file.allow=always".into()));
    let check_out = async {
        // Settings reach the submodules' own gits, so only this call is told of an origin.
        submodule(&[format!("remote.origin.url={repo}")], &["init"]).await?;
        submodule(&protocols, &["update", "--init", "--recursive"]).await
    };
    check_out.await.context("cannot check out the submodules")?;
    note_submodules(worktree).await
}

/// Takes a private copy of each submodule's index, before any command can change it.
async fn note_submodules(worktree: &mut Worktree) -> Result<()> {
    let mut pending = link_paths(worktree).await?;
    while let Some(path) = pending.pop() {
        let name = format!("submodule-{}", worktree.submodules.len());
        let Some(checkout) = open_submodule(worktree, &path, &name).await? else { continue };
        let (own_index, index) = (checkout.git_dir.join("index"), checkout.index());
        fs::copy(&own_index, &index)?;
        // By the index's time, git knows which files may have changed within the same second.
        File::options().write(true).open(index)?.set_modified(own_index.metadata()?.modified()?)?;
        link_large_files(&checkout).context("cannot link a submodule's Git LFS objects")?;
        let links = checkout.links().await?.into_iter();
        pending.extend(links.map(|link| [&path[..], b"/", &link.path].concat()));
        worktree.submodules.push(checkout);
    }
    Ok(())
}

/// The repository at that path, at its present commit. `None` if there is none that has one.
/// `name` is for its private folder.
pub(crate) async fn open_submodule(
    worktree: &Worktree,
    path: &[u8],
    name: &str,
) -> Result<Option<Checkout>> {
    let path = worktree.top.file(path);
    let locate = worktree.top.git("rev-parse").await?.args(["--resolve-git-dir"]);
    let git_dir = locate.args([path.join(".git")]).bytes().await.unwrap_or_default();
    let git_dir = Path::new(OsStr::from_bytes(git_dir.trim_ascii_end())).canonicalize();
    let Some(git_dir) = git_dir
        .ok()
        .filter(|git_dir| git_dir.starts_with(&worktree.top.path) && is_real_folder(&path))
    else {
        return Ok(None);
    };
    let (objects, private) = (git_dir.join("objects"), worktree.top.private.join(name));
    fs::create_dir_all(&private)?;
    let mut checkout = Checkout { path, git_dir, objects, private, ..worktree.top.clone() };
    checkout.settings.push(format!("lfs.storage={}", checkout.private.join("lfs").display()));
    let head = checkout.untrusted_git("rev-parse").args(["--verify", "HEAD^{commit}"]).text().await;
    Ok(head.ok().map(|commit| Checkout { commit, ..checkout }))
}

pub(crate) async fn ensure_no_new_submodule_url(worktree: &Worktree) -> Result<()> {
    if declared_submodules(worktree).await?.is_empty() {
        return Ok(());
    }
    let in_base = format!("--blob={}:.gitmodules", worktree.base_commit);
    let known = submodule_settings(worktree, &in_base, "url").await?;
    let urls = submodule_settings(worktree, "--file=.gitmodules", "url").await?;
    ensure!(
        urls.iter().all(|url| known.contains(url)),
        "the change gives a submodule an address that the base does not have, and a worker \
         with a sandbox fetches no such address; commit that to the base branch yourself"
    );
    Ok(())
}

pub(crate) async fn declared_submodules(worktree: &Worktree) -> Result<Vec<GitPath>> {
    if !worktree.top.path.join(".gitmodules").is_file() {
        return Ok(Vec::new());
    }
    submodule_settings(worktree, "--file=.gitmodules", "path").await
}

async fn submodule_settings(worktree: &Worktree, source: &str, key: &str) -> Result<Vec<Vec<u8>>> {
    let query = ["-z", source, "--get-regexp", &format!(r"\.{key}$")];
    let entries = worktree.top.git("config").await?.args(query).records().await.unwrap_or_default();
    let value = |entry: &[u8]| Some(entry.splitn(2, |byte| *byte == b'\n').nth(1)?.to_vec());
    Ok(entries.iter().filter_map(|entry| value(entry)).collect())
}

/// Does `git add --all`, but keeps it from running `git status` in each submodule.
pub(crate) async fn add_all_around_submodules(
    worktree: &Worktree,
    left_out: &[GitPath],
) -> Result<()> {
    let declared = declared_submodules(worktree).await?;
    let (mut present, mut absent) = (Vec::new(), Vec::new());
    for link in link_paths(worktree).await? {
        let folder = worktree.top.file(&link);
        if folder.join(".git").exists() {
            present.push(link);
        } else if !declared.contains(&link)
            && fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some())
        {
            // Plain files have taken its place.
            absent.push(link);
        }
    }
    let top = &worktree.top;
    top.update_index(&["--force-remove"], &absent).await?;
    top.update_index(&[], &present).await?;
    top.update_index(&["--assume-unchanged"], &present).await?;
    let left_out = left_out.iter().map(|path| [b":(exclude,literal)", &path[..]].concat());
    let add = top.git("add").await?.args(["--all", "--"]);
    add.args(left_out.map(OsString::from_vec)).bytes().await?;
    top.update_index(&["--no-assume-unchanged"], &present).await
}

async fn link_paths(worktree: &Worktree) -> Result<Vec<GitPath>> {
    Ok(worktree.top.links().await?.into_iter().map(|link| link.path).collect())
}

/// Gives the worker's git its own store of a submodule's large files, since a command could fill
/// the submodule's store with links.
fn link_large_files(checkout: &Checkout) -> Result<()> {
    for entry in WalkDir::new(checkout.git_dir.join("lfs/objects")).into_iter().flatten() {
        let link = checkout.private.join(entry.path().strip_prefix(&checkout.git_dir)?);
        match entry.file_type().is_dir() {
            true => fs::create_dir_all(link)?,
            false => fs::hard_link(entry.path(), link)?,
        }
    }
    Ok(())
}
