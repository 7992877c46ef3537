//! `steps/<attempt>/`: the checkouts, and beside them the files that must never be committed.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};
use gateraft_proto::v1::{AttemptRef, RecordSpendRequest, TaskRef, Token};

use super::global_config;
use super::removal::remove_folder;
use crate::agents::micros;
use crate::reports::files;

pub(super) const AGENT_REPORT_BYTES: u64 = 1024 * 1024;

pub(super) struct StepFolder(pub PathBuf);

/// A folder that one command shares with the worker, and the name of its report there.
pub(super) struct Exchange(pub PathBuf, &'static str);

impl StepFolder {
    pub fn create(steps: &Path, token: Token, task: &TaskRef) -> io::Result<Self> {
        let folder = Self(steps.join(token.to_string()));
        fs::create_dir_all(&folder.0)?;
        fs::write(folder.0.join("task"), task.to_string())?;
        global_config::write(&folder.git_config())?;
        Ok(folder)
    }

    pub fn git_config(&self) -> PathBuf {
        self.0.join("gitconfig")
    }

    /// It is emptied first, so that no command can leave a report for the next.
    pub fn exchange(&self, report: &'static str) -> Result<Exchange> {
        Ok(Exchange(self.fresh("exchange")?, report))
    }

    /// The exchange of an agent that is about to start, in an attempt that has spent so much.
    pub fn agents_exchange(&self, spent: u64) -> Result<Exchange> {
        let exchange = Exchange(self.fresh("agent")?, "report.json");
        self.note_spend(spent, spent);
        Ok(exchange)
    }

    pub fn fresh(&self, name: &str) -> Result<PathBuf> {
        let path = self.0.join(name);
        remove_folder(&path);
        fs::create_dir(&path).with_context(|| format!("cannot make {}", path.display()))?;
        Ok(path)
    }

    /// For the next worker in this place, should this one be killed.
    pub fn note_spend(&self, before_this_run: u64, total: u64) {
        let draft = self.0.join("spent.draft");
        let written = fs::write(&draft, format!("{before_this_run} {total}"));
        written.and_then(|()| fs::rename(draft, self.0.join("spent"))).ok();
    }

    pub fn remove(self) {
        remove_folder(&self.0);
    }

    fn spend(&self, token: Token) -> Option<RecordSpendRequest> {
        let read = |name| fs::read_to_string(self.0.join(name)).ok();
        let (task, spent) = read("task").zip(read("spent"))?;
        let ((project, id), (before, total)) = task.split_once('/').zip(spent.split_once(' '))?;
        let [before, total]: [u64; 2] = [before.parse().ok()?, total.parse().ok()?];
        let reported = Exchange(self.0.join("agent"), "report.json").cost_micros().ok().flatten();
        let total_micros = total.max(before.saturating_add(reported.unwrap_or(0)));
        let task = Some(TaskRef { project: project.into(), id: id.into() });
        let attempt = Some(AttemptRef { task, token: Some(token) });
        let partial = reported.is_none();
        (total_micros > 0 || !partial).then_some(RecordSpendRequest {
            attempt,
            total_micros,
            partial,
        })
    }
}

impl Exchange {
    pub fn report(&self) -> PathBuf {
        self.0.join(self.1)
    }

    /// The report's text, or `None` if the command wrote none.
    pub fn read_up_to(&self, limit: u64) -> Result<Option<String>> {
        files::read_up_to(&self.report(), limit)
    }

    /// `None` if the agent wrote no report, or left the cost out of it.
    pub fn cost_micros(&self) -> Result<Option<u64>> {
        #[derive(serde::Deserialize)]
        struct Report {
            cost_usd: Option<f64>,
        }
        let Some(text) = self.read_up_to(AGENT_REPORT_BYTES)? else { return Ok(None) };
        let report: Report =
            serde_json::from_str(&text).context(r#"it is not JSON such as {"cost_usd": 0.12}"#)?;
        report.cost_usd.map(|usd| micros(usd).context("its cost_usd is negative")).transpose()
    }
}

/// Removes the steps that a killed worker left. One whose agent had reported a cost stays until the
/// cluster knows of that, and its spend is returned.
pub(super) fn clear_leftovers(steps: &Path) -> Vec<RecordSpendRequest> {
    let mut spend = Vec::new();
    for entry in fs::read_dir(steps).into_iter().flatten().flatten() {
        // Only what is named as an attempt is removed, in case the folder has other uses.
        if let Some(token) = token_of(&entry.path()) {
            let folder = StepFolder(entry.path());
            match folder.spend(token) {
                Some(unreported) => spend.push(unreported),
                None => folder.remove(),
            }
        }
    }
    spend
}

/// The token that a file or folder is named after.
pub(super) fn token_of(path: &Path) -> Option<Token> {
    let (cluster, sequence) =
        path.file_name()?.to_str()?.split_once('-').filter(|(hex, _)| hex.len() == 16)?;
    Some(Token {
        cluster: u64::from_str_radix(cluster, 16).ok()?,
        sequence: sequence.parse().ok()?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cost_is_exact_or_unknown_and_never_taken_for_zero() {
        let folder = tempfile::tempdir().unwrap();
        let exchange = Exchange(folder.path().into(), "report");
        assert_eq!(exchange.cost_micros().unwrap(), None);
        for (text, expected) in [
            (r#"{"cost_usd": 0.29}"#, Some(Some(290_000))),
            ("\u{feff}{\"cost_usd\": 2, \"turns\": 9}\r\n", Some(Some(2_000_000))),
            ("{}", Some(None)),
            (r#"{"cost_usd": -1}"#, None),
            (r#"{"cost_usd": "1"}"#, None),
            ("", None),
        ] {
            fs::write(exchange.report(), text).unwrap();
            assert_eq!(exchange.cost_micros().ok(), expected, "{text}");
        }
    }
}
