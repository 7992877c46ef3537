//! Admits a config's `[[gate]]` table and its checks.

use std::mem::take;

use gateraft_proto::v1::agent_tool::Program;
use gateraft_proto::v1::check::Kind;
use gateraft_proto::v1::scan::Scanner;
use gateraft_proto::{capability, v1 as pb};
use gateraft_statemachine::{CheckName, GateConfig, Invalid};

use super::values::{
    admit_access, admit_labels, admit_timeout, check_args, check_list, check_shell_command,
};
use super::{Needs, agent, capabilities, encode};
use crate::admission::{check_unique, limits};
use crate::convert::parse_at;

const DEFAULT_TIMEOUT_MS: u64 = 30 * 60 * 1000;
const DEFAULT_REVIEWER_ITERATIONS: u32 = 60;

/// Checks a gate and fills in its defaults. `path` is the gate's path in the config, such as `gate.1`.
pub(super) fn admit(
    mut gate: pb::Gate,
    path: &str,
    mut needs: Needs,
) -> Result<GateConfig, Invalid> {
    let name = parse_at(&take(&mut gate.name), &format!("{path}.name"))?;
    let labels = admit_labels(&format!("{path}.labels"), take(&mut gate.labels))?;
    Invalid::unless_counted(path, gate.checks.len(), "checks", 1..=limits::CHECKS)?;
    needs.insert(capability::GATE_STEP.into());
    for (index, check) in gate.checks.iter_mut().enumerate() {
        admit_check(check, &mut needs).map_err(|it| it.within(&format!("{path}.check.{index}")))?;
    }
    let names = gate.checks.iter().map(|check| &check.name);
    check_unique(names, |index| format!("{path}.check.{index}.name"))?;
    let has_reviewer = needs.contains(capability::REVIEW_CHECK);
    let (capabilities, settings) = (capabilities(needs)?, encode(&gate));
    Ok(GateConfig { name, has_reviewer, labels, capabilities, settings })
}

fn admit_check(check: &mut pb::Check, needs: &mut Needs) -> Result<(), Invalid> {
    parse_at::<CheckName>(&check.name, "name")?;
    admit_timeout("timeout", &mut check.timeout_ms, DEFAULT_TIMEOUT_MS)?;
    Invalid::unless_in("retries", check.retries, 0..=limits::CHECK_RETRIES)?;
    check_list("paths", &check.paths)?;
    admit_access(&mut check.access)?;
    check_exceptions(&check.ignore)?;
    let kind = match &mut check.kind {
        Some(Kind::Run(_) | Kind::Junit(_) | Kind::Review(_)) if !check.ignore.is_empty() => {
            return Err(Invalid::new("ignore", "goes with a scanner or the secret check"));
        }
        Some(Kind::Review(_)) if check.retries > 0 => {
            return Err(Invalid::new("retries", "a reviewer is not asked again until it approves"));
        }
        Some(kind) => kind,
        None => {
            return Err(Invalid::new("run", "a check needs `run`, `preset`, `acp` or `builtin`"));
        }
    };
    let (admitted, need) = match kind {
        Kind::Run(run) => (check_shell_command("run", run), capability::RUN_CHECK.into()),
        Kind::Junit(run) => (check_shell_command("run", run), capability::JUNIT_CHECK.into()),
        Kind::Builtin(name) => (Ok(()), capability::builtin(name)),
        Kind::Scan(scan) => (admit_scan(scan, needs), capability::SCAN_CHECK.into()),
        Kind::Review(review) => (admit_review(review, needs), capability::REVIEW_CHECK.into()),
    };
    needs.insert(need);
    admitted
}

fn check_exceptions(exceptions: &[pb::Exception]) -> Result<(), Invalid> {
    Invalid::unless_counted("ignore", exceptions.len(), "entries", 0..=limits::LIST_ENTRIES)?;
    for (index, pb::Exception { rule, path }) in exceptions.iter().enumerate() {
        let field = format!("ignore.{index}");
        if rule.is_none() && path.is_none() {
            return Err(Invalid::new(field, "each entry needs a `rule`, a `path` or both"));
        }
        let mut texts = rule.iter().chain(path);
        texts.try_for_each(|text| Invalid::unless_filled(&field, text, limits::COMMAND_BYTES))?;
    }
    Ok(())
}

fn admit_scan(scan: &mut pb::Scan, needs: &mut Needs) -> Result<(), Invalid> {
    if scan.severity() == pb::Severity::Unspecified {
        scan.set_severity(pb::Severity::Warning);
    }
    check_args(&scan.args)?;
    check_list("rules", &scan.rules)?;
    match (&scan.scanner, scan.rules.len(), scan.args.len()) {
        (Some(Scanner::Preset(name)), ..) => {
            needs.insert(capability::preset(name));
            Ok(())
        }
        (Some(Scanner::Run(_)), 1.., _) => Err(Invalid::new("rules", "goes with a `preset`")),
        (Some(Scanner::Run(_)), _, 1..) => Err(Invalid::new("args", "goes with a `preset`")),
        (Some(Scanner::Run(command)), ..) => check_shell_command("run", command),
        (None, ..) => Err(Invalid::new("run", "a scan needs `run` or `preset`")),
    }
}

fn admit_review(review: &mut pb::Review, needs: &mut Needs) -> Result<(), Invalid> {
    let tool = review.agent.get_or_insert_default();
    agent::admit_tool(tool, needs)?;
    if !matches!(tool.program, Some(Program::Run(_))) {
        tool.max_iterations.get_or_insert(DEFAULT_REVIEWER_ITERATIONS);
    }
    if review.instructions.is_empty() {
        return Err(Invalid::new("instructions", "a reviewer needs them, or `instructions_file`"));
    }
    Invalid::unless_filled("instructions", &review.instructions, limits::INSTRUCTIONS_BYTES)
}
