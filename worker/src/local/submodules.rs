//! A worktree's submodules. Once a command has run, their configs are its own, so from then on the
//! worker starts no git inside one that reads a file's content.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::checkout::Checkout;
use super::git::{Git, GitPath, local_path};
use super::worktree::Worktree;
use crate::plain_file::is_real_folder;

impl Worktree {
    /// A relative URL counts from `repo`.
    pub async fn check_out_submodules(&mut self, repo: &str) -> Result<()> {
        let declared = self.declared_submodules().await?;
        if declared.is_empty() {
            return Ok(());
        }
        let links = self.link_paths().await?.into_iter().filter(|link| declared.contains(link));
        let paths: Vec<_> = links.map(|link| [b":(literal)", &link[..]].concat()).collect();
        if paths.is_empty() {
            return Ok(());
        }
        let submodule = |settings: &[String], args: &[&str]| {
            Git::with_settings(&self.path.join(".git"), settings, "submodule")
                .work_tree(&self.path)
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
        self.note_submodules().await
    }

    /// Takes a private copy of each submodule's index, before any command can change it.
    async fn note_submodules(&mut self) -> Result<()> {
        let mut pending = self.link_paths().await?;
        while let Some(path) = pending.pop() {
            let name = format!("submodule-{}", self.submodules.len());
            let Some(checkout) = self.open_submodule(&path, &name).await? else { continue };
            let (own_index, index) = (checkout.own.join("index"), checkout.index());
            fs::copy(&own_index, &index)?;
            // By the index's time, git knows which files may have changed within the same second.
            File::options()
                .write(true)
                .open(index)?
                .set_modified(own_index.metadata()?.modified()?)?;
            link_large_files(&checkout).context("cannot link a submodule's Git LFS objects")?;
            let links = checkout.links().await?.into_iter();
            pending.extend(links.map(|link| [&path[..], b"/", &link.path].concat()));
            self.submodules.push(checkout);
        }
        Ok(())
    }

    /// The repository at that path, at its present commit. `None` if there is none that has one.
    /// `name` is for its private folder.
    pub async fn open_submodule(&self, path: &[u8], name: &str) -> Result<Option<Checkout>> {
        let path = self.top.file(path);
        let locate = self.top.git("rev-parse").await?.args(["--resolve-git-dir"]);
        let own = locate.args([path.join(".git")]).bytes().await.unwrap_or_default();
        let own = Path::new(OsStr::from_bytes(own.trim_ascii_end())).canonicalize();
        let Some(own) = own.ok().filter(|own| own.starts_with(&self.path) && is_real_folder(&path))
        else {
            return Ok(None);
        };
        let (objects, private) = (own.join("objects"), self.top.private.join(name));
        fs::create_dir_all(&private)?;
        let mut checkout = Checkout { path, own, objects, private, ..self.top.clone() };
        checkout.settings.push(format!("lfs.storage={}", checkout.private.join("lfs").display()));
        let head = checkout.own_git("rev-parse").args(["--verify", "HEAD^{commit}"]).text().await;
        Ok(head.ok().map(|commit| Checkout { commit, ..checkout }))
    }

    pub async fn ensure_no_new_submodule_url(&self) -> Result<()> {
        if self.declared_submodules().await?.is_empty() {
            return Ok(());
        }
        let in_base = format!("--blob={}:.gitmodules", self.base_commit);
        let known = self.submodule_settings(&in_base, "url").await?;
        let urls = self.submodule_settings("--file=.gitmodules", "url").await?;
        ensure!(
            urls.iter().all(|url| known.contains(url)),
            "the change gives a submodule an address that the base does not have, and a worker \
             with a sandbox fetches no such address; commit that to the base branch yourself"
        );
        Ok(())
    }

    pub async fn declared_submodules(&self) -> Result<Vec<GitPath>> {
        if !self.path.join(".gitmodules").is_file() {
            return Ok(Vec::new());
        }
        self.submodule_settings("--file=.gitmodules", "path").await
    }

    async fn submodule_settings(&self, source: &str, key: &str) -> Result<Vec<Vec<u8>>> {
        let query = ["-z", source, "--get-regexp", &format!(r"\.{key}$")];
        let entries = self.top.git("config").await?.args(query).records().await.unwrap_or_default();
        let value = |entry: &[u8]| Some(entry.splitn(2, |byte| *byte == b'\n').nth(1)?.to_vec());
        Ok(entries.iter().filter_map(|entry| value(entry)).collect())
    }

    /// `git add --all`, which left to itself runs `git status` in each submodule.
    pub async fn add_all_around_submodules(&self, left_out: &[GitPath]) -> Result<()> {
        let declared = self.declared_submodules().await?;
        let (mut present, mut absent) = (Vec::new(), Vec::new());
        for link in self.link_paths().await? {
            let folder = self.top.file(&link);
            if folder.join(".git").exists() {
                present.push(link);
            } else if !declared.contains(&link)
                && fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some())
            {
                // Plain files have taken its place.
                absent.push(link);
            }
        }
        let top = &self.top;
        top.update_index(&["--force-remove"], &absent).await?;
        top.update_index(&[], &present).await?;
        top.update_index(&["--assume-unchanged"], &present).await?;
        let left_out = left_out.iter().map(|path| [b":(exclude,literal)", &path[..]].concat());
        let add = top.git("add").await?.args(["--all", "--"]);
        add.args(left_out.map(OsString::from_vec)).bytes().await?;
        top.update_index(&["--no-assume-unchanged"], &present).await
    }

    async fn link_paths(&self) -> Result<Vec<GitPath>> {
        Ok(self.top.links().await?.into_iter().map(|link| link.path).collect())
    }
}

/// Gives the worker's git a store of its own, since a command could fill the submodule's with links.
fn link_large_files(checkout: &Checkout) -> Result<()> {
    for entry in WalkDir::new(checkout.own.join("lfs/objects")).into_iter().flatten() {
        let link = checkout.private.join(entry.path().strip_prefix(&checkout.own)?);
        match entry.file_type().is_dir() {
            true => fs::create_dir_all(link)?,
            false => fs::hard_link(entry.path(), link)?,
        }
    }
    Ok(())
}
