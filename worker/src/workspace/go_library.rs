//! Go's compiled standard library, for confined steps.
//!
//! Go compiles the library into its build cache, and a confined step starts with an empty one. So the
//! worker keeps a build cache in which no code of any change has run, and gives each step a copy.

use std::fs;
use std::time::Duration;

use anyhow::Result;

use super::{LocalWorkspace, commands};
use crate::worktree::Worktree;

const TIME_LIMIT: Duration = Duration::from_secs(10 * 60);
/// A module whose test needs what every test does. Running it is quick once that is compiled.
const MODULE: [(&str, &str); 2] = [
    ("go.mod", "module library\n"),
    ("a_test.go", "package library\nimport \"testing\"\nfunc Test(*testing.T) {}\n"),
];
const SCRIPT: &str = r#"test -e "$GOCACHE" || { GOCACHE=$1 go test > /dev/null && mkdir -p "$GOCACHE" && cp -R "$1/." "$GOCACHE"; }"#;

/// Fills the build cache, if the worktree has a Go module. No command may have run there yet.
pub(crate) async fn prepare(workspace: &mut LocalWorkspace, worktree: &Worktree) -> Result<()> {
    let sandbox = workspace.host.sandbox.as_ref();
    if sandbox.is_none_or(|sandbox| sandbox.account.program("go").is_none()) {
        return Ok(());
    }
    let modules = worktree.top.git("ls-files").await?.args(["--", "go.mod", "*/go.mod"]);
    if modules.bytes().await?.is_empty() {
        return Ok(());
    }
    let (shared, library) = (workspace.folder.shared("report")?, worktree.cache.go_library());
    fs::create_dir_all(&library)?;
    MODULE.iter().try_for_each(|(name, text)| fs::write(shared.0.join(name), text))?;
    let mut script = worktree.script(SCRIPT, None);
    (script.folder, script.args) = (shared.0.clone(), vec![library.clone().into()]);
    script.sandbox_access.write.push(library);
    // If it fails, the step compiles the library itself.
    commands::run(workspace, "Go's standard library", script, &shared, TIME_LIMIT).await.map(drop)
}
