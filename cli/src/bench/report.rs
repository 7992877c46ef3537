//! What a run under load has measured. The fields are those of its JSON.

use anyhow::Result;
use bytesize::ByteSize;
use serde::Serialize;

use super::times::Times;
use crate::output::terminal::{self, Format};

#[derive(Default, Serialize)]
pub struct LoadReport {
    pub tasks: u64,
    pub seconds: f64,
    pub tasks_per_second: f64,
    pub in_flight: u32,
    pub workers: u32,
    pub task: Times,
    pub write: Times,
    pub write_in_snapshot: Times,
    pub elections: u64,
    pub rescues: u64,
    pub empty_memory_bytes: Option<u64>,
    pub peak_memory_bytes: Option<u64>,
    pub samples: Vec<Sample>,
}

#[derive(Serialize)]
pub struct Sample {
    pub seconds: f64,
    pub tasks: u64,
    pub memory_bytes: Option<u64>,
    pub disk_bytes: Option<u64>,
}

impl LoadReport {
    pub fn print(&self, format: Format) -> Result<()> {
        if let Format::Json = format {
            return Ok(terminal::json(&serde_json::to_value(self)?)?);
        }
        let Self { tasks, seconds, tasks_per_second, in_flight, workers, .. } = self;
        let mut rows = vec![
            ("Tasks a second", format!("{tasks_per_second:.0}: {tasks} in {seconds:.1} s")),
            ("In flight; workers", format!("{in_flight}; {workers}")),
            ("A task", self.task.to_string()),
            ("A write", self.write.to_string()),
            ("Elections; rescues", format!("{}; {}", self.elections, self.rescues)),
        ];
        if let Some(disk) = self.samples.last().and_then(|last| last.disk_bytes) {
            rows.insert(4, ("In the leader's snapshot", self.write_in_snapshot.to_string()));
            rows.push(("A replica's disk", ByteSize(disk).display().si().to_string()));
        }
        if let Some((empty, peak)) = self.empty_memory_bytes.zip(self.peak_memory_bytes) {
            let [empty, peak] = [empty, peak].map(|bytes| ByteSize(bytes).display().si());
            rows.push(("A replica's memory", format!("{empty} empty, {peak} at most")));
        }
        Ok(terminal::table(rows.into_iter().map(|(name, value)| [name.into(), value]))?)
    }
}
