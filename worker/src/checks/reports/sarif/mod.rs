//! Reading SARIF 2.1.0. Its suppressions are ignored, since they come from the change under review.

mod objects;
mod rules;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use gateraft_proto::v1::Severity;

use self::objects::{ArtifactLocation, Header, Item, Log, PhysicalLocation, Region, Run, nth};
use self::rules::{Meaning, Rules, level};
use super::files;
use crate::output::text::shortened;

/// How far a chain of base URIs is followed.
const BASE_DEPTH: usize = 8;
/// The limit on a message, a rule's id and a URI.
const TEXT_BYTES: usize = 4096;

/// What the reports of one scan say.
#[derive(Default)]
pub(crate) struct SarifReport {
    pub results: Vec<SarifEntry>,
    /// What the tool says of its own run, such as that it could not parse a file.
    pub notices: Vec<SarifEntry>,
    /// Why the results may be incomplete, in which case the report cannot approve.
    pub failure: Option<String>,
    pub rules: usize,
    runs: usize,
}

/// A result or a notice.
#[derive(Clone, Debug)]
pub(crate) struct SarifEntry {
    /// The number of its run. Each run may have been in a folder of its own.
    pub run: usize,
    pub rule: Option<String>,
    pub severity: Severity,
    pub message: String,
    /// The file's URI as the tool wrote it, with any base URI in front.
    pub uri: Option<String>,
    pub lines: Option<RangeInclusive<u32>>,
}

/// Reads a report, or a folder of reports.
pub(crate) fn read(path: &Path) -> Result<SarifReport> {
    let mut report = SarifReport::default();
    files::for_each(path, &["sarif", "json"], |text| report.add(text))?;
    Ok(report)
}

impl SarifReport {
    pub fn add(&mut self, text: &str) -> Result<()> {
        // Older versions have another shape, which would hide the cause.
        let header: Header =
            serde_json::from_str(text).context("it is not SARIF, or is cut off")?;
        let version = header.version.context("it is not SARIF, since it names no version")?;
        ensure!(
            version == "2.1" || version.starts_with("2.1."),
            "it is SARIF {}; have the scanner write 2.1.0",
            shortened(&version, 64)
        );
        let log: Log = serde_json::from_str(text).context("it does not fit the standard")?;
        for run in log.runs.filter(|runs| !runs.is_empty()).context("it holds no run")? {
            self.add_run(&run);
            self.runs += 1;
        }
        Ok(())
    }

    fn add_run(&mut self, run: &Run) {
        let invocations = || run.invocations.iter().flatten();
        let overrides = invocations().flat_map(|it| &it.rule_configuration_overrides).flatten();
        let rules = Rules::new(&run.tool, |component| &component.rules, overrides);
        self.rules += rules.count();
        for item in run.results.iter().flatten().filter(|item| item.is_a_problem()) {
            let entry = run.entry(self.runs, item, &rules.explain(item), item.places().next());
            self.results.push(entry);
        }

        let overrides = invocations().flat_map(|it| &it.notification_configuration_overrides);
        let kinds =
            Rules::new(&run.tool, |component| &component.notifications, overrides.flatten());
        let lists = invocations().flat_map(|it| {
            it.tool_execution_notifications.iter().chain(&it.tool_configuration_notifications)
        });
        let mut notices = Vec::new();
        for item in lists.flatten() {
            let (meaning, mut places) = (kinds.explain(item), item.places());
            let each = [places.next()].into_iter().chain(places.map(Some));
            notices.extend(each.map(|place| run.entry(self.runs, item, &meaning, place)));
        }

        if let Some(failure) = run.failure().filter(|_| self.failure.is_none()) {
            let error = notices.iter().find(|notice| notice.severity == Severity::Error);
            let said = error.iter().flat_map(|error| error.uri.iter().chain([&error.message]));
            self.failure = Some(said.fold(failure.into(), |text, part| format!("{text}: {part}")));
        }
        self.notices.extend(notices);
    }
}

impl Run {
    fn failure(&self) -> Option<&'static str> {
        let mut elsewhere = self
            .external_property_file_references
            .iter()
            .flat_map(|files| files.results.iter().chain(&files.invocations).flatten());
        if self.invocations.iter().flatten().any(|it| it.execution_successful == Some(false)) {
            Some("it says that its run failed")
        } else if elsewhere.next().is_some() {
            Some("it keeps its results or its outcome in other files")
        } else {
            // In the standard, an empty list means that nothing was found, and no list that nothing
            // was scanned.
            self.results.is_none().then_some("it has no list of results")
        }
    }

    fn entry(
        &self,
        run: usize,
        item: &Item,
        meaning: &Meaning,
        place: Option<&PhysicalLocation>,
    ) -> SarifEntry {
        let file = place.and_then(|place| place.artifact_location.as_ref());
        SarifEntry {
            run,
            rule: meaning.rule.clone(),
            severity: meaning.severity,
            message: meaning.message.clone(),
            uri: file.or(item.analysis_target.as_deref()).and_then(|file| self.uri(file)),
            lines: place.and_then(|place| place.region.as_ref()?.lines()),
        }
    }

    fn uri<'a>(&'a self, mut file: &'a ArtifactLocation) -> Option<String> {
        if file.uri.is_none() {
            file = nth(&self.artifacts, file.index)?.location.as_ref()?;
        }
        let mut uri = shortened(file.uri.as_ref().filter(|uri| !uri.is_empty())?, TEXT_BYTES);
        for _ in 0..BASE_DEPTH {
            let id = file.uri_base_id.as_ref().filter(|id| id.len() < TEXT_BYTES);
            let bases = self.original_uri_base_ids.as_ref().zip(id);
            let is_relative = !uri.starts_with('/') && !uri.starts_with("file:");
            match bases.and_then(|(bases, id)| bases.get(id)).filter(|_| is_relative) {
                Some(base) => file = base,
                None => break,
            }
            if let Some(base) = file.uri.as_ref().filter(|uri| (1..TEXT_BYTES).contains(&uri.len()))
            {
                uri = format!("{}/{uri}", base.strip_suffix('/').unwrap_or(base));
            }
        }
        Some(uri)
    }
}

impl Item {
    /// Whether the result is a problem. It may also tell of a check that passed, or of a problem
    /// that is gone.
    fn is_a_problem(&self) -> bool {
        self.baseline_state.as_deref() != Some("absent")
            && match self.kind.as_deref() {
                Some("pass" | "notApplicable") => false,
                Some("informational") => level(&self.level) > Some(Severity::Note),
                _ => true,
            }
    }

    fn places(&self) -> impl Iterator<Item = &PhysicalLocation> {
        self.locations.iter().flatten().filter_map(|at| at.physical_location.as_ref())
    }
}

impl Region {
    /// The region's lines. `None` for the whole file, which dependency scanners write as an empty
    /// region at its start.
    fn lines(&self) -> Option<RangeInclusive<u32>> {
        let line = |line: Option<i64>| u32::try_from(line?).ok().filter(|line| *line > 0);
        let start = line(self.start_line)?;
        let end = line(self.end_line).unwrap_or(start).max(start);
        let is_placeholder = end == 1 && [self.start_column, self.end_column] == [Some(1); 2];
        (!is_placeholder).then_some(start..=end)
    }
}
