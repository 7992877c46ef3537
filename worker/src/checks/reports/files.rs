//! The text of what a command left at `$GATERAFT_REPORT`: one report, or a folder of them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use crate::files::plain_file;

/// The limit on all the reports of a check together.
const REPORT_BYTES: u64 = 256 * 1024 * 1024;
const FOLDER_ENTRIES: usize = 100_000;
const FOLDER_DEPTH: usize = 32;

/// Gives each report's text to `read`. In a folder, the reports are the files with these extensions.
pub(super) fn for_each(
    path: &Path,
    extensions: &[&str],
    mut read: impl FnMut(&str) -> Result<()>,
) -> Result<()> {
    let text = |file: &Path| {
        plain_file::read_text(file, REPORT_BYTES)?
            .context("the command wrote none at $GATERAFT_REPORT")
    };
    if !path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        return read(&text(path)?);
    }
    let mut bytes = 0;
    for file in reports_in(path, extensions)? {
        bytes += file.symlink_metadata()?.len();
        ensure!(
            bytes <= REPORT_BYTES,
            "its files are over the limit of {} MiB",
            REPORT_BYTES >> 20
        );
        let name = file.strip_prefix(path)?.display();
        text(&file).and_then(|text| read(&text)).with_context(|| format!("in {name}"))?;
    }
    Ok(())
}

fn reports_in(folder: &Path, extensions: &[&str]) -> Result<Vec<PathBuf>> {
    let mut reports = Vec::new();
    for (count, entry) in WalkDir::new(folder).min_depth(1).into_iter().enumerate() {
        let entry = entry?;
        ensure!(count < FOLDER_ENTRIES, "its folder has over {FOLDER_ENTRIES} entries");
        ensure!(entry.depth() <= FOLDER_DEPTH, "its folder has over {FOLDER_DEPTH} levels");
        // Skipping a link could hide a failure, and following one could leave the sandbox.
        let name = entry.path().strip_prefix(folder)?.display();
        ensure!(!entry.path_is_symlink(), "{name} is a link; copy the reports instead");
        let extension = entry.path().extension().unwrap_or_default();
        if !entry.file_type().is_dir()
            && extensions.iter().any(|e| extension.eq_ignore_ascii_case(e))
        {
            reports.push(entry.into_path());
        }
    }
    ensure!(!reports.is_empty(), "it is a folder with no .{} file", extensions.join(" or ."));
    reports.sort();
    Ok(reports)
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};

    use super::*;

    fn texts(path: &Path) -> Result<Vec<String>, String> {
        let mut texts = Vec::new();
        let keep = |text: &str| {
            texts.push(text.to_owned());
            Ok(())
        };
        for_each(path, &["xml"], keep).map_err(|error| format!("{error:#}"))?;
        Ok(texts)
    }

    #[test]
    fn a_folder_gives_its_reports_at_any_depth_and_in_any_unicode_encoding() {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path();
        fs::create_dir_all(top.join("b.xml/unit")).unwrap();
        fs::write(top.join("a.xml"), "\u{feff}é").unwrap();
        fs::write(top.join("a.txt"), "").unwrap();
        fs::write(top.join("b.xml/unit/c.XML"), b"\xff\xfe\xfc\0").unwrap();

        assert_eq!(texts(top).unwrap(), ["é", "ü"]);
        assert_eq!(texts(&top.join("a.xml")).unwrap(), ["é"]);
    }

    #[test]
    fn a_folder_that_may_hide_a_report_is_refused_with_the_cause() {
        let refusal = |fill: fn(&Path) -> std::io::Result<()>| {
            let folder = tempfile::tempdir().unwrap();
            fill(folder.path()).unwrap();
            texts(folder.path()).unwrap_err()
        };
        assert_eq!(refusal(|_| Ok(())), "it is a folder with no .xml file");
        assert_eq!(refusal(|top| fs::write(top.join("a.xml"), "")), "in a.xml: it is empty");
        let link = refusal(|top| std::os::unix::fs::symlink(".", top.join("more")));
        assert_eq!(link, "more is a link; copy the reports instead");
        let deep = refusal(|top| fs::create_dir_all(top.join("a/".repeat(FOLDER_DEPTH + 1))));
        assert_eq!(deep, "its folder has over 32 levels");
        let large = refusal(|top| File::create(top.join("a.xml"))?.set_len(REPORT_BYTES + 1));
        assert_eq!(large, "its files are over the limit of 256 MiB");
    }
}
