//! semgrep and gitleaks, set up so that nothing in the scanned tree steers them.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use gateraft_proto::v1::{Scan, Severity};

use crate::local::command::Script;
use crate::local::named_files::{for_each_named, set_aside};
use crate::local::process::{Exit, Ran};
use crate::local::step_folder::Exchange;
use crate::reports::sarif::Report;

const SEMGREP: &str = "semgrep scan --metrics=off --disable-version-check --disable-nosem \
    --no-git-ignore --max-target-bytes=0 --timeout=0 --no-rewrite-rule-ids --quiet --sarif --output";
const GITLEAKS: &str = "gitleaks dir --ignore-gitleaks-allow --redact --no-banner --no-color \
    --exit-code 0 --report-format sarif --report-path";

/// Anything else is a path on the worker, or a name in semgrep's registry.
pub(super) fn is_in_repository(rules: &str) -> bool {
    !["/", "p/", "r/", "https://"].iter().any(|start| rules.starts_with(start))
}

pub(super) async fn equip(
    script: &mut Script,
    name: &str,
    scan: &Scan,
    base: Option<&Path>,
    exchange: &Exchange,
) -> Result<()> {
    let mut configs = Vec::<OsString>::new();
    for rules in &scan.rules {
        configs.push(match base.filter(|_| is_in_repository(rules)) {
            Some(base) => {
                let path = Some(base.join(rules)).filter(|path| path.exists());
                path.with_context(|| {
                    format!(
                        "the base commit has no {rules}, and rules are never read from the change"
                    )
                })?
                .into()
            }
            None => rules.into(),
        });
    }
    script.reach.read.extend(base.filter(|base| *base != script.folder).map(Into::into));
    let words = match name {
        "semgrep" => {
            for_each_named(&script.folder, ".semgrepignore", set_aside).await?;
            // Without one of its own, it leaves out folders such as tests/ and vendor/.
            fs::write(script.folder.join(".semgrepignore"), "")?;
            SEMGREP
        }
        "gitleaks" => {
            // No flag keeps it from reading this file.
            for_each_named(&script.folder, ".gitleaksignore", set_aside).await?;
            if configs.is_empty() {
                configs.push(exchange.0.join("gitleaks.toml").into());
                fs::write(&configs[0], "[extend]\nuseDefault = true\n")?;
            }
            GITLEAKS
        }
        _ => bail!("this worker is too old for the preset {name}"),
    };
    script.text = r#"exec "$@""#.into();
    script.args = words.split(' ').map(Into::into).chain([exchange.report().into()]).collect();
    script.args.extend(configs.into_iter().flat_map(|config| ["--config".into(), config]));
    script.args.extend(scan.args.iter().map(Into::into).chain([".".into()]));
    Ok(())
}

/// Both write a report that looks clean after some failures.
pub(super) fn ensure_complete(name: &str, ran: &Ran, report: &Report) -> Result<()> {
    let errors = report.notices.iter().filter(|notice| notice.severity == Severity::Error);
    let said: String = errors.take(3).map(|notice| format!("\n{}", notice.message)).collect();
    let has_logged_error = [" ERR ", " FTL "].iter().any(|level| ran.excerpt.contains(level));
    ensure!(
        ran.exit == Exit::Status(0) && !(name == "gitleaks" && has_logged_error),
        "{}{said}",
        ran.describe(name)
    );
    ensure!(name != "semgrep" || report.rules > 0, "semgrep found no rule to run");
    Ok(())
}
