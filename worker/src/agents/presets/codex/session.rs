//! The file in which Codex records a run. After each call of the model it gains a line with all the
//! tokens that the run has used.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;

use serde_json::Value;
use walkdir::WalkDir;

use crate::files::plain_file;

/// The longest line that may be a count of tokens. Others can hold a command's whole output.
const LINE_BYTES: u64 = 64 * 1024;
/// The most that is read at one look, so that a file which grows without end cannot hold the worker.
const LOOK_BYTES: u64 = 64 * 1024 * 1024;

/// One run's file. It is deleted when this is dropped, since nothing resumes the session.
pub(super) struct SessionFile {
    folder: PathBuf,
    name_ending: String,
    opened: Option<(PathBuf, BufReader<File>)>,
    /// The start of a line that Codex has not finished.
    line: Vec<u8>,
    has_usage: bool,
    /// Whether the file is left for the removal of a confined agent's home, and not deleted here.
    /// That agent could have linked the folder to one of the account's.
    pub is_left: bool,
}

impl SessionFile {
    pub fn new(folder: PathBuf, thread_id: &str) -> Self {
        let name_ending = format!("-{thread_id}.jsonl");
        Self {
            folder,
            name_ending,
            opened: None,
            line: Vec::new(),
            has_usage: false,
            is_left: false,
        }
    }

    pub fn has_usage(&self) -> bool {
        self.has_usage
    }

    /// The run's count of tokens, if the file has gained one since the last call.
    pub fn newer_usage(&mut self) -> Option<Value> {
        if self.opened.is_none() {
            self.opened = self.open();
        }
        let mut unread = (&mut self.opened.as_mut()?.1).take(LOOK_BYTES);
        let mut newest = None;
        while (&mut unread).take(LINE_BYTES).read_until(b'\n', &mut self.line).unwrap_or(0) > 0 {
            if self.line.ends_with(b"\n") || self.line.len() as u64 >= LINE_BYTES {
                newest = usage_in(&std::mem::take(&mut self.line)).or(newest);
            }
        }
        self.has_usage |= newest.is_some();
        newest
    }

    /// Finds the file. It is `YEAR/MONTH/DAY/rollout-TIME-THREAD.jsonl`, so the newest come first.
    fn open(&self) -> Option<(PathBuf, BufReader<File>)> {
        let all = WalkDir::new(&self.folder).max_depth(4);
        let all = all.sort_by(|a, b| b.file_name().cmp(a.file_name())).into_iter().flatten();
        let mut paths = all.map(walkdir::DirEntry::into_path);
        let path = paths.find(|path| path.to_string_lossy().ends_with(&self.name_ending))?;
        let file = plain_file::open(&path).ok()??;
        Some((path, BufReader::new(file)))
    }
}

impl Drop for SessionFile {
    fn drop(&mut self) {
        if !self.is_left
            && let Some((path, _)) = self.opened.take().or_else(|| self.open())
        {
            fs::remove_file(path).ok();
        }
    }
}

fn usage_in(line: &[u8]) -> Option<Value> {
    let record: Value = serde_json::from_slice(line).ok()?;
    let payload = Some(&record["payload"]).filter(|payload| payload["type"] == "token_count")?;
    payload["info"].get("total_token_usage").cloned()
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use serde_json::json;

    use super::*;

    #[test]
    fn the_newest_count_is_read_once_as_the_file_grows_and_only_that_file_is_deleted() {
        let folder = tempfile::tempdir().unwrap();
        let day = folder.path().join("2026/01/02");
        let mut session = SessionFile::new(folder.path().into(), "b2");
        assert_eq!(session.newer_usage(), None);
        fs::create_dir_all(&day).unwrap();
        let count = |total: u64| {
            let info = json!({"total_token_usage": total});
            json!({"payload": {"type": "token_count", "info": info}}).to_string() + "\n"
        };
        fs::write(day.join("rollout-9-c3.jsonl"), count(99)).unwrap();
        let mut file = File::create(day.join("rollout-1-b2.jsonl")).unwrap();
        let third = count(3);
        let long = "x".repeat(200_000) + "\n";

        let seen = [&(count(1) + &long + &count(2)), &third[..9], &third[9..], ""].map(|more| {
            file.write_all(more.as_bytes()).unwrap();
            session.newer_usage()
        });

        assert_eq!(seen, [Some(json!(2)), None, Some(json!(3)), None]);
        drop(session);
        assert!(day.join("rollout-9-c3.jsonl").exists() && fs::read_dir(day).unwrap().count() == 1);
    }
}
