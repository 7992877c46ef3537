//! Telling a repository on this machine that was cloned with `--filter`.

use std::path::Path;

use super::git::Git;

/// The address from which the repository gets the objects that it lacks, if it is a partial clone.
pub(super) async fn origin_of(remote: &str) -> Option<String> {
    let path = Path::new(remote.strip_prefix("file://").unwrap_or(remote));
    let git_dir =
        [path.join(".git"), path.into()].into_iter().find(|it| it.is_absolute() && it.exists())?;
    let config = || Git::new(&git_dir, "config");
    let promisors = config().args(["--type=bool", "--get-regexp", r"^remote\..*\.promisor$"]);
    let promisors = promisors.text().await.ok()?;
    let section = promisors.lines().find_map(|line| line.strip_suffix(".promisor true"))?;
    config().args([format!("{section}.url")]).text().await.ok()
}
