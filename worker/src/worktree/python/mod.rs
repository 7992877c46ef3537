//! Keeping Python from importing the user's checkout in place of the worktree.
//!
//! After `pip install -e .`, an environment names the checkout's folders. Commands inherit that
//! environment through `PATH`, so they would test code that the change has not touched.

use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::files::listing::paths_in;
use crate::git::command::local_path;

/// Prepares a new worktree, and returns what its commands must have first on `PYTHONPATH`. That is
/// nothing unless `repo` is a path, and a Python environment of the worker's imports from there.
pub(crate) fn redirect(repo: &str, worktree: &Path) -> io::Result<Vec<PathBuf>> {
    let Some(top) = local_path(repo).and_then(|path| path.canonicalize().ok()) else {
        return Ok(Vec::new());
    };
    let folders = folders_in(&top);
    if folders.is_empty() {
        return Ok(folders);
    }
    let hook = worktree.join(".git/python");
    fs::create_dir(&hook)?;
    fs::write(hook.join("sitecustomize.py"), include_str!("sitecustomize.py"))?;
    let sources =
        folders.iter().map(|folder| top.components().chain(folder.components()).collect());
    let listed = [top.clone(), worktree.into()].into_iter().chain(sources);
    let listed: Vec<_> = listed.map(|path| path.into_os_string().into_vec()).collect();
    fs::write(hook.join("folders"), listed.join(&0))?;
    Ok([hook].into_iter().chain(folders.iter().map(|folder| worktree.join(folder))).collect())
}

/// The folders from which the worker's Python environments import, counted from the checkout's top.
fn folders_in(top: &Path) -> Vec<PathBuf> {
    let programs = env::var_os("PATH").unwrap_or_default();
    let prefixes = env::split_paths(&programs).filter_map(|bin| Some(bin.parent()?.to_owned()));
    let pythons = prefixes.flat_map(|prefix| {
        // Only Python's are listed further, since a system's `lib` is large.
        paths_in(&prefix.join("lib")).filter(|it| name(it).starts_with("python3"))
    });
    let installed = pythons.flat_map(|python| paths_in(&python.join("site-packages")));
    let mut folders = Vec::new();
    for source in installed.flat_map(|entry| sources(&entry)) {
        let inside =
            source.canonicalize().ok().and_then(|it| Some(it.strip_prefix(top).ok()?.into()));
        folders.extend(inside.filter(|folder| !folders.contains(folder)));
    }
    folders
}

/// The folders that an entry of `site-packages` leads to.
fn sources(entry: &Path) -> Vec<PathBuf> {
    let read = |file: &Path| fs::read_to_string(file).unwrap_or_default();
    if name(entry).ends_with(".pth") {
        return read(entry).lines().filter(|line| line.starts_with('/')).map(Into::into).collect();
    }
    // Some installers load a project through code of their own, and only this record names its folder.
    let record: Value =
        serde_json::from_str(&read(&entry.join("direct_url.json"))).unwrap_or_default();
    let url = record["url"].as_str().and_then(|url| url.strip_prefix("file://"));
    let project = url.map(|url| PathBuf::from(&*percent_decode_str(url).decode_utf8_lossy()));
    project.into_iter().flat_map(|project| [project.join("src"), project]).collect()
}

fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}
