//! A worktree's submodules. Commands can write their configs, so once one has run, the worker
//! starts no git inside a submodule that reads a file's content.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::Worktree;
use super::checkout::Checkout;
use crate::files::plain_file::is_real_folder;
use crate::git::command::{Git, GitPath, local_path};

const OWN_FILE: &str = "--file=.gitmodules";

/// Checks out the submodules, at any depth. A relative URL counts from `repo`. Those at the paths in
/// `public` are fetched without the account's credentials.
pub(crate) async fn check_out_submodules(
    worktree: &mut Worktree,
    repo: &str,
    public: &[GitPath],
) -> Result<()> {
    let declared = declared_submodules(worktree).await?;
    if declared.is_empty() {
        return Ok(());
    }
    let links = link_paths(worktree).await?.into_iter().filter(|link| declared.contains(link));
    let (public, own): (Vec<_>, Vec<_>) = links.partition(|link| public.contains(link));
    let submodule = |links: &[GitPath], settings: &[String], args: &[&str]| {
        let paths = links.iter().map(|link| [b":(literal)", &link[..]].concat());
        Git::with_settings(&worktree.top.path.join(".git"), settings, "submodule")
            .work_tree(&worktree.top.path)
            .args(["--quiet"].iter().chain(args).chain(&["--"]))
            .args(paths.map(OsString::from_vec))
    };
    let update = ["update", "--init", "--recursive"];
    // A repository from elsewhere must not be able to read this machine's repositories.
    let is_local = local_path(repo).is_some();
    let protocols = Vec::from_iter(is_local.then(|| "protocol.file.allow=always".into()));
    let check_out = async {
        if !own.is_empty() {
            // Settings reach the submodules' own gits, so only this call is told of an origin.
            submodule(&own, &[format!("remote.origin.url={repo}")], &["init"]).bytes().await?;
            submodule(&own, &protocols, &update).bytes().await?;
        }
        if !public.is_empty() {
            submodule(&public, &[], &update).without_credentials().bytes().await?;
        }
        anyhow::Ok(())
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
        checkout.copy_index(&checkout.git_dir.join("index"))?;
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

/// The paths of the submodules whose address the base does not have. Fails unless each such address
/// is one of HTTP, since any other would be read with the account's rights.
pub(crate) async fn with_new_address(worktree: &Worktree) -> Result<Vec<GitPath>> {
    if declared_submodules(worktree).await?.is_empty() {
        return Ok(Vec::new());
    }
    let in_base = format!("--blob={}:.gitmodules", worktree.base_commit);
    let known = submodule_settings(worktree, &in_base, "url").await?;
    let mut new = submodule_settings(worktree, OWN_FILE, "url").await?;
    new.retain(|(_, url)| !known.iter().any(|(_, known)| known == url));
    ensure!(
        new.iter().all(|(_, url)| url.starts_with(b"https://") || url.starts_with(b"http://")),
        "the change gives a submodule an address that the base does not have, and a worker with a \
         sandbox fetches such an address only by HTTP and without a login; use the repository's \
         public address, or commit the submodule to the base branch yourself"
    );
    let mut paths = submodule_settings(worktree, OWN_FILE, "path").await?;
    paths.retain(|(name, _)| new.iter().any(|(new, _)| new == name));
    Ok(paths.into_iter().map(|(_, path)| path).collect())
}

pub(crate) async fn declared_submodules(worktree: &Worktree) -> Result<Vec<GitPath>> {
    if !worktree.top.path.join(".gitmodules").is_file() {
        return Ok(Vec::new());
    }
    let paths = submodule_settings(worktree, OWN_FILE, "path").await?;
    Ok(paths.into_iter().map(|(_, path)| path).collect())
}

/// Each value of the key, after the section that it stands in.
async fn submodule_settings(
    worktree: &Worktree,
    source: &str,
    key: &str,
) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
    let query = ["-z", source, "--get-regexp", &format!(r"\.{key}$")];
    let entries = worktree.top.git("config").await?.args(query).records().await.unwrap_or_default();
    let split = |entry: &[u8]| {
        let (name, value) = entry.split_at(entry.iter().position(|byte| *byte == b'\n')?);
        Some((name.strip_suffix(key.as_bytes())?.to_vec(), value[1..].to_vec()))
    };
    Ok(entries.iter().filter_map(|entry| split(entry)).collect())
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
    let add = top.storing_git("add").await?.args(["--all", "--"]);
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
