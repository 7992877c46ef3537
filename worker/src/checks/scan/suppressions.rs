//! Undoing what a change may have put in its tree to keep a scanner quiet.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use regex::bytes::{Captures, Regex};

use crate::checks::clean_copy::ChangeCopy;
use crate::files::by_name::{names, set_aside};
use crate::git::diff::Blobs;
use crate::workspace::LocalWorkspace;

/// Files that tell scanners what to leave out.
const IGNORE_FILES: &str = ".*ignore .trivyignore.yaml .gitattributes .gitleaks.toml .bandit \
    .semgrep.y*ml ruff.toml .ruff.toml .flake8 .eslintrc .eslintrc.*js .eslintrc.json .eslintrc.y*ml \
    eslint.config.*js eslint.config.*ts eslint-suppressions.json .golangci.y*ml .golangci.toml \
    .golangci.json .checkov.y*ml .checkov.baseline trivy.yaml trivy-secret.yaml .hadolint.y*ml \
    .shellcheckrc shellcheckrc sonar-project.properties codeql-config.yml .snyk osv-scanner.toml \
    brakeman.ignore brakeman.yml zizmor.y*ml .secrets.baseline .clang-tidy";

static MARKERS: LazyLock<Regex> = LazyLock::new(|| {
    let markers = r"nosec|nosem|noqa|nolint|nosonar|eslint-disable|eslint\s+[\w@/-]+\s*:|lint:ignore
        |(?:gitleaks|pragma):\s*(?:allow|whitelist)|(?:gosec|checkov|bridgecrew|trivy|tfsec|trufflehog|zizmor|pylint|rubocop|ruff):\s*(?:disable|skip|ignore)
        |hadolint\s+(?:global\s+)?ignore|shellcheck\s+disable|deepcode\s+ignore|(?:codeql|lgtm)\s*\[";
    Regex::new(&format!(r"(?ix-u)\b(?:{markers})")).expect("it is valid")
});

/// Disables the inline markers in the changed files, and puts back each ignore file as the base has
/// it.
pub(crate) async fn undo_suppressions(workspace: &LocalWorkspace, copy: &ChangeCopy) -> Result<()> {
    let (top, ignore_files) = (&copy.worktree.top.path, names(IGNORE_FILES)?);
    // Only a file's own name counts. Source in a folder of such a name must still be scanned.
    let is_setting = |path: &Path| {
        path.file_name().is_some_and(|name| ignore_files.contains(&name.to_string_lossy()))
    };
    disable_markers(top, copy.files.iter().map(|file| &file.path))?;
    let earlier = || copy.replaced.iter().filter(|(path, _)| is_setting(path));
    let later = copy.files.iter().map(|file| &file.path).filter(|path| is_setting(path));
    for file in later.chain(earlier().map(|(path, _)| path)).map(|path| top.join(path)) {
        if file.symlink_metadata().is_ok() {
            set_aside(&file)?;
        }
    }
    let mut blobs = Blobs::open(&workspace.clone).await?;
    for (path, id) in earlier() {
        let file = top.join(path);
        if file.parent().is_some_and(Path::is_dir) {
            fs::write(file, blobs.read(id).await?)?;
        }
    }
    Ok(())
}

/// Misspells each inline marker in these files, so that no scanner obeys it. That includes old
/// markers, since new code can be put under one. No line or column moves.
pub(crate) fn disable_markers<'a>(
    top: &Path,
    files: impl Iterator<Item = &'a PathBuf>,
) -> Result<()> {
    for file in files.map(|path| top.join(path)).filter(|file| file.is_file()) {
        let text = fs::read(&file)?;
        if MARKERS.is_match(&text) {
            fs::write(
                file,
                MARKERS.replace_all(&text, |found: &Captures| [b"x", &found[0][1..]].concat()),
            )?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markers_are_respelled_and_other_words_are_not() {
        let folder = tempfile::tempdir().unwrap();
        let (name, file) = (PathBuf::from("a"), folder.path().join("a"));
        fs::write(
            &file,
            b"\xff nanoseconds #nosec // NOLINT gitleaks:allow /* eslint no-eval: 0 */",
        )
        .unwrap();
        disable_markers(folder.path(), [&name].into_iter()).unwrap();
        assert_eq!(
            fs::read(file).unwrap(),
            b"\xff nanoseconds #xosec // xOLINT xitleaks:allow /* xslint no-eval: 0 */"
        );
    }
}
