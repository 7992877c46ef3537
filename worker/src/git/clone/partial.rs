//! Recognising a repository on this machine that was cloned with `--filter`.

use crate::git::command::{Git, local_path};

/// The address from which the repository gets the objects that it lacks, if it is a partial clone.
pub(crate) async fn origin_of(remote: &str) -> Option<String> {
    let path = local_path(remote)?;
    let git_dir = [path.join(".git"), path.into()].into_iter().find(|it| it.exists())?;
    let config = || Git::new(&git_dir, "config");
    let promisors = config().args(["--type=bool", "--get-regexp", r"^remote\..*\.promisor$"]);
    let promisors = promisors.text().await.ok()?;
    let section = promisors.lines().find_map(|line| line.strip_suffix(".promisor true"))?;
    config().args([format!("{section}.url")]).text().await.ok()
}
