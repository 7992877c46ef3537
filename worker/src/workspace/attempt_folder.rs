//! `steps/<attempt>/`: the checkouts, and beside them the files that must never be committed.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};
use gateraft_proto::money::micros;
use gateraft_proto::v1::{AttemptRef, RecordSpendRequest, TaskRef};

use crate::AttemptId;
use crate::files::listing::{attempt_id_of, paths_in};
use crate::files::plain_file;
use crate::files::removal::remove_folder;
use crate::git::global_config;

pub(crate) const AGENT_REPORT_BYTES: u64 = 1024 * 1024;

const AGENTS_FOLDER: &str = "agent";

pub(crate) struct AttemptFolder(pub PathBuf);

/// A folder that one command shares with the worker, and the name of its report there.
pub(crate) struct SharedFolder(pub PathBuf, &'static str);

/// What a `run` agent's report says, apart from its cost.
#[derive(Default, serde::Deserialize)]
pub(crate) struct AgentReport {
    pub summary: Option<String>,
    pub question: Option<String>,
    /// What its model's provider said, if that is down or rate-limiting.
    pub outage: Option<String>,
    pub retry_after_seconds: Option<f64>,
}

impl AttemptFolder {
    pub fn create(steps: &Path, attempt_id: AttemptId, task: &TaskRef) -> io::Result<Self> {
        let folder = Self(steps.join(attempt_id.to_string()));
        fs::create_dir_all(&folder.0)?;
        fs::write(folder.0.join("task"), task.to_string())?;
        global_config::write(&folder.git_config())?;
        Ok(folder)
    }

    pub fn git_config(&self) -> PathBuf {
        self.0.join("gitconfig")
    }

    /// The folder that the next command shares with the worker. It is emptied first, so that no
    /// command can leave a report for the next.
    pub fn shared(&self, report: &'static str) -> Result<SharedFolder> {
        Ok(SharedFolder(self.fresh("exchange")?, report))
    }

    /// The same for an agent that is about to start. `spent` is what the attempt has cost so far.
    pub fn shared_with_agent(&self, spent: u64) -> Result<SharedFolder> {
        let shared = SharedFolder(self.fresh(AGENTS_FOLDER)?, "report.json");
        self.note_spend(spent, spent);
        Ok(shared)
    }

    /// Where [`Self::shared_with_agent`] makes its folder.
    pub fn of_agent(&self) -> PathBuf {
        self.0.join(AGENTS_FOLDER)
    }

    /// A folder inside this one, for work that goes on while the agent runs.
    pub fn beside_agent(&self) -> Result<Self> {
        let folder = Self(self.fresh("drafts")?);
        fs::copy(self.git_config(), folder.git_config())?;
        Ok(folder)
    }

    /// Makes an empty folder of this name.
    pub fn fresh(&self, name: &str) -> Result<PathBuf> {
        let path = self.0.join(name);
        remove_folder(&path);
        fs::create_dir(&path).with_context(|| format!("cannot make {}", path.display()))?;
        Ok(path)
    }

    /// Records the attempt's spend on disk, so that the next worker can report it if this one is
    /// killed.
    pub fn note_spend(&self, before_this_run: u64, total: u64) {
        let draft = self.0.join("spent.draft");
        let written = fs::write(&draft, format!("{before_this_run} {total}"));
        written.and_then(|()| fs::rename(draft, self.0.join("spent"))).ok();
    }

    pub fn remove(self) {
        remove_folder(&self.0);
    }

    fn spend(&self, attempt_id: AttemptId) -> Option<RecordSpendRequest> {
        let read = |name| fs::read_to_string(self.0.join(name)).ok();
        let (task, spent) = read("task").zip(read("spent"))?;
        let ((project, id), (before, total)) = task.split_once('/').zip(spent.split_once(' '))?;
        let [before, total]: [u64; 2] = [before.parse().ok()?, total.parse().ok()?];
        let reported = SharedFolder(self.of_agent(), "report.json").cost_micros().ok().flatten();
        let total_micros = total.max(before.saturating_add(reported.unwrap_or(0)));
        let task = Some(TaskRef { project: project.into(), id: id.into() });
        let attempt = Some(AttemptRef { task, token: Some(attempt_id) });
        let partial = reported.is_none();
        (total_micros > 0 || !partial).then_some(RecordSpendRequest {
            attempt,
            total_micros,
            partial,
        })
    }
}

impl SharedFolder {
    pub fn report(&self) -> PathBuf {
        self.0.join(self.1)
    }

    /// The report's text, or `None` if the command wrote none.
    pub fn read_up_to(&self, limit: u64) -> Result<Option<String>> {
        plain_file::read_text(&self.report(), limit)
    }

    /// The agent's report. It is empty if the agent wrote none.
    pub fn agent_report(&self) -> Result<AgentReport> {
        let text = self.read_up_to(AGENT_REPORT_BYTES)?;
        Ok(text.map(|text| serde_json::from_str(&text)).transpose()?.unwrap_or_default())
    }

    /// The cost in an agent's report. `None` if the agent wrote no report, or left the cost out of
    /// it.
    pub fn cost_micros(&self) -> Result<Option<u64>> {
        #[derive(serde::Deserialize)]
        struct CostReport {
            cost_usd: Option<f64>,
        }
        let Some(text) = self.read_up_to(AGENT_REPORT_BYTES)? else { return Ok(None) };
        let report: CostReport =
            serde_json::from_str(&text).context(r#"it is not JSON such as {"cost_usd": 0.12}"#)?;
        report.cost_usd.map(|usd| micros(usd).context("its cost_usd is negative")).transpose()
    }
}

/// Removes the steps that a killed worker left. One whose agent had reported a cost stays until the
/// cluster knows of that, and its spend is returned.
pub(crate) fn clear_leftovers(steps: &Path) -> Vec<RecordSpendRequest> {
    let mut spend = Vec::new();
    for path in paths_in(steps) {
        // Only what is named as an attempt is removed, in case the folder has other uses.
        if let Some(attempt_id) = attempt_id_of(&path) {
            let folder = AttemptFolder(path);
            match folder.spend(attempt_id) {
                Some(unreported) => spend.push(unreported),
                None => folder.remove(),
            }
        }
    }
    spend
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cost_is_exact_or_unknown_and_never_taken_for_zero() {
        let folder = tempfile::tempdir().unwrap();
        let shared = SharedFolder(folder.path().into(), "report");
        assert_eq!(shared.cost_micros().unwrap(), None);
        for (text, expected) in [
            (r#"{"cost_usd": 0.29}"#, Some(Some(290_000))),
            ("\u{feff}{\"cost_usd\": 2, \"turns\": 9}\r\n", Some(Some(2_000_000))),
            ("{}", Some(None)),
            (r#"{"cost_usd": -1}"#, None),
            (r#"{"cost_usd": "1"}"#, None),
            ("", None),
        ] {
            fs::write(shared.report(), text).unwrap();
            assert_eq!(shared.cost_micros().ok(), expected, "{text}");
        }
    }
}
