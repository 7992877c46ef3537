//! The presets and built-in checks that a worker of this version has, for those who check a project's
//! config before any worker sees it.

use gateraft_proto::{capability, v1 as pb};

use crate::agents;
use crate::checks::{self, CheckKind};
use crate::register::ConfigError;

/// The names that `preset` takes for a dev agent or a reviewer.
pub fn agent_presets() -> impl Iterator<Item = &'static str> {
    agents::presets::ALL.iter().map(|preset| preset.name)
}

/// The names that `preset` takes for a scanner.
pub fn scanner_presets() -> impl Iterator<Item = &'static str> {
    checks::scan::presets::ALL.iter().map(|preset| preset.name)
}

/// The names that `builtin` takes.
pub fn builtin_checks() -> impl Iterator<Item = &'static str> {
    checks::builtin::ALL.iter().map(|check| check.name)
}

/// All that this worker can do, as it tells the leader.
pub fn capabilities() -> Vec<String> {
    let presets = agent_presets().chain(scanner_presets()).map(capability::preset);
    let builtin = builtin_checks().map(capability::builtin);
    capability::FIXED.map(String::from).into_iter().chain(presets).chain(builtin).collect()
}

/// Checks that each preset and built-in check of the project exists, and has settings that it can use.
/// An error is the key's path in `gateraft.toml`, such as `gate.1.check.0.rules`, and the problem.
pub fn check_tools(project: &pb::Project) -> Result<(), (String, String)> {
    let fallback = project.agent.as_ref().and_then(|agent| agent.fallback.as_deref());
    for (table, agent) in [("agent", project.agent.as_ref()), ("agent.fallback", fallback)] {
        if let Some(tool) = agent.and_then(|agent| agent.tool.as_ref()) {
            agents::presets::validate(tool).map_err(|error| describe(table, error))?;
        }
    }
    for (gate_index, gate) in project.gates.iter().enumerate() {
        for (index, check) in gate.checks.iter().enumerate() {
            let table = format!("gate.{gate_index}.check.{index}");
            validate_check(check).map_err(|error| describe(&table, error))?;
        }
    }
    Ok(())
}

fn validate_check(check: &pb::Check) -> Result<(), ConfigError> {
    match checks::kind_of(check) {
        Some(CheckKind::Reviewer(review)) => {
            review.agent.iter().try_for_each(agents::presets::validate)
        }
        Some(CheckKind::Tool(tool)) => tool.validate(),
        None => Ok(()),
    }
}

fn describe(table: &str, error: ConfigError) -> (String, String) {
    let (key, problem) = match error {
        ConfigError::UnknownPreset(name) => {
            let (agents, scanners) = (in_words(agent_presets()), in_words(scanner_presets()));
            let known = format!("agents are {agents}, and scanners are {scanners}");
            ("preset", format!("{name:?} does not fit here: {known}"))
        }
        ConfigError::UnknownBuiltin(name) => {
            let verb = if builtin_checks().count() == 1 { "is" } else { "are" };
            let known = in_words(builtin_checks().map(|name| format!("{name:?}")));
            ("builtin", format!("there is no built-in check {name:?}; there {verb} {known}"))
        }
        ConfigError::Setting { key, problem } => (key, problem.into()),
    };
    (format!("{table}.{key}"), problem)
}

/// Joins names as in "a, b and c".
fn in_words(names: impl Iterator<Item: Into<String>>) -> String {
    let mut names: Vec<String> = names.map(Into::into).collect();
    let last = names.pop().unwrap_or_default();
    if names.is_empty() { last } else { format!("{} and {last}", names.join(", ")) }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use pb::agent_tool::Program;
    use pb::check::Kind;
    use pb::scan::Scanner;

    use super::*;

    fn agent(preset: &str) -> pb::AgentTool {
        let price = Some(pb::Price { cached_input_micros: Some(1), ..Default::default() });
        pb::AgentTool { program: Some(Program::Preset(preset.into())), price, ..Default::default() }
    }

    fn scan(preset: &str, rules: usize) -> Kind {
        let scanner = Some(Scanner::Preset(preset.into()));
        Kind::Scan(pb::Scan { scanner, rules: vec!["rules".into(); rules], ..Default::default() })
    }

    /// The error for a check of this kind, which follows a plain command in the first gate.
    fn error_of_check(kind: Kind) -> Option<String> {
        let check = |kind| pb::Check { kind: Some(kind), ..Default::default() };
        let checks = vec![check(Kind::Run("make".into())), check(kind)];
        let gates = vec![pb::Gate { checks, ..Default::default() }];
        let (field, problem) = check_tools(&pb::Project { gates, ..Default::default() }).err()?;
        Some(format!("{}: {problem}", field.strip_prefix("gate.0.check.1.").unwrap()))
    }

    /// The error for this agent, which must be the same whether it develops or reviews.
    fn error_of_agent(tool: pb::AgentTool) -> Option<String> {
        let agent = Some(pb::Agent { tool: Some(tool.clone()), ..Default::default() });
        let error = check_tools(&pb::Project { agent, ..Default::default() }).err();
        let error = error.map(|(field, problem)| {
            format!("{}: {problem}", field.strip_prefix("agent.").unwrap())
        });
        let review = pb::Review { agent: Some(tool), ..Default::default() };
        assert_eq!(error_of_check(Kind::Review(review)), error);
        error
    }

    #[test]
    fn each_preset_has_a_name_of_its_own_that_a_config_can_give() {
        let mut seen = BTreeSet::new();
        for name in agent_presets().chain(scanner_presets()) {
            assert!(seen.insert(name) && name == name.to_lowercase(), "{name}");
        }
        assert!(agent_presets().all(|name| error_of_agent(agent(name)).is_none()));
        assert!(builtin_checks().all(|name| error_of_check(Kind::Builtin(name.into())).is_none()));
    }

    #[test]
    fn an_unknown_name_is_refused_with_the_known_ones() {
        for error in [error_of_agent(agent("semgrep")), error_of_check(scan("claude", 1))] {
            let error = error.unwrap();
            assert!(error.starts_with("preset: \""), "{error}");
            assert!(error.contains("\" does not fit here: agents are "), "{error}");
            assert!(agent_presets().chain(scanner_presets()).all(|name| error.contains(name)));
        }
        let error = error_of_check(Kind::Builtin("x".into())).unwrap();
        assert!(error.starts_with("builtin: there is no built-in check \"x\"; there "), "{error}");
        assert!(builtin_checks().all(|name| error.contains(&format!("{name:?}"))), "{error}");
        assert_eq!(
            [1, 2, 3].map(|n| in_words(["a", "b", "c"].into_iter().take(n))),
            ["a", "a and b", "a, b and c"]
        );
    }

    #[test]
    fn an_agent_is_refused_a_setting_that_it_cannot_use() {
        let priced = |preset, cached_input_micros| {
            let price = Some(pb::Price { cached_input_micros, ..Default::default() });
            error_of_agent(pb::AgentTool { price, ..agent(preset) })
        };
        let problem = "price: needs `cached_input`, which is most of what Claude Code reads";
        assert_eq!(priced("claude", None).unwrap(), problem);
        assert_eq!([priced("claude", Some(1)), priced("codex", None)], [None, None]);

        let with_tools = |preset| {
            error_of_agent(pb::AgentTool { allowed_tools: vec!["Read".into()], ..agent(preset) })
        };
        let problem = Some("allowed_tools: this agent has no list of tools; use `args`".to_owned());
        assert_eq!(["claude", "codex", "aider"].map(with_tools), [None, problem.clone(), problem]);
    }

    #[test]
    fn an_agent_that_reports_only_tokens_is_refused_without_a_price() {
        for (program, is_refused) in [
            (Program::Preset("codex".into()), true),
            (Program::Preset("claude".into()), false),
            (Program::Preset("aider".into()), false),
            (Program::Acp("npx -y @zed-industries/codex-acp@1.2".into()), true),
            (Program::Acp("/opt/bin/gemini --acp".into()), true),
            (Program::Acp("opencode acp --model gemini-2.5-pro".into()), false),
        ] {
            let priced = pb::AgentTool { program: Some(program.clone()), ..agent("") };
            assert_eq!(error_of_agent(priced.clone()), None);
            let error = error_of_agent(pb::AgentTool { price: None, ..priced });
            let says_what_to_write = error.map(|error| error.contains("`price = { input = "));
            assert_eq!(says_what_to_write, is_refused.then_some(true), "{program:?}");
        }
    }

    #[test]
    fn a_scanner_is_refused_a_number_of_rules_that_it_cannot_use() {
        let semgrep = r#"rules: semgrep needs rules, such as ["ci/semgrep.yml"] or ["p/default"]"#;
        for (preset, rules, error) in [
            ("semgrep", 0, Some(semgrep)),
            ("semgrep", 2, None),
            ("gitleaks", 0, None),
            ("gitleaks", 1, None),
            ("gitleaks", 2, Some("rules: gitleaks takes one file")),
        ] {
            assert_eq!(error_of_check(scan(preset, rules)).as_deref(), error, "{preset} {rules}");
        }
    }
}
