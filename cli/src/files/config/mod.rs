//! Reads `gateraft.toml`.

mod forge;
mod tool;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use gateraft_proto::v1 as pb;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

use self::forge::{Forge, Intake};
use self::tool::{Agent, Check};
use super::{KeyError, budget, key_error};

pub const FILE_NAME: &str = "gateraft.toml";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "gateraft.toml")]
struct Project {
    /// The name used in commands.
    project: String,
    /// A git URL or path that every worker can fetch from and push to.
    repo: String,
    /// A private remote for attempts. Default: `repo`.
    handoff_repo: Option<String>,
    /// The branch that tasks start from. Default: main.
    base: Option<String>,
    /// How often each gate may send one task back. Default: 3.
    max_gate_corrections: Option<u32>,
    /// Dollars for one task over all its attempts. Default: 5.
    #[serde(default)]
    #[schemars(schema_with = "dollars")]
    task_budget_usd: Option<toml::Value>,
    /// Dollars for all the project's tasks in a day. Default: unlimited.
    #[serde(default)]
    #[schemars(schema_with = "dollars")]
    daily_budget_usd: Option<toml::Value>,
    /// Dollars that a run of an agent counts as when its cost is unknown. Default: 1.
    #[schemars(range(min = 0))]
    assumed_cost_usd: Option<f64>,
    /// A shell command that runs in each new worktree.
    setup: Option<String>,
    /// Default: 1h.
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    setup_timeout: Option<Duration>,
    /// Whether `setup` has a network in the sandbox.
    setup_network: Option<bool>,
    /// The worker's variables that every command gets.
    #[serde(default)]
    pass_env: Vec<String>,
    /// Patterns for files that no change may touch.
    #[serde(default)]
    protected_paths: Vec<String>,
    /// What a worker needs for any step.
    #[serde(default)]
    labels: Vec<String>,
    /// Whether a task starts on the approved work of those that it comes after. Default: false.
    #[serde(default)]
    stack: bool,
    /// How the changes in the merge line are gated.
    merge: Option<Merge>,
    /// The dev agent. Without it, tasks come as branches.
    agent: Option<Agent>,
    /// Makes approved work a pull request on GitHub.
    github: Option<Forge>,
    /// Makes approved work a pull request on Gitea or Forgejo.
    gitea: Option<Forge>,
    /// Makes tasks of the issues that get a label.
    intake: Option<Intake>,
    /// They run in this order.
    #[serde(default)]
    gate: Vec<Gate>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Gate {
    /// The gate `x` gives the status `awaiting_x`.
    name: String,
    /// What a worker needs for this gate.
    #[serde(default)]
    labels: Vec<String>,
    /// All must approve.
    #[serde(default)]
    check: Vec<Check>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Merge {
    /// The most changes that are gated as one. With 1, every commit of the base is gated. Default: 20.
    #[schemars(range(min = 1, max = 1000))]
    batch: Option<u32>,
}

pub fn load(path: &Path) -> Result<pb::Project> {
    super::load(path, Project::into_request)
}

/// The other files that the config at this path takes its settings from. One that cannot be read has none.
pub fn files_named_in(path: &Path) -> Vec<PathBuf> {
    let files = super::load(path, |project: Project, folder| {
        let checks = project.gate.into_iter().flat_map(|gate| gate.check);
        Ok(checks.filter_map(|check| check.instructions_file).map(|it| folder.join(it)).collect())
    });
    files.unwrap_or_default()
}

/// The config of the checkout that this process is in, or else of its folder, if there is one.
pub fn own_file() -> Option<PathBuf> {
    let here = std::env::current_dir().ok()?;
    let depth = here.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
    here.ancestors()
        .take(depth + 1)
        .map(|folder| folder.join(FILE_NAME))
        .find(|file| file.is_file())
}

/// The name of the project in [`own_file`], whatever mistakes its other keys have.
pub fn own_project() -> Result<Option<String>> {
    #[derive(Deserialize)]
    struct Named {
        project: String,
    }
    own_file().map(|file| super::load(&file, |named: Named, _| Ok(named.project))).transpose()
}

/// The JSON Schema of the file's keys and their types. Only `project apply` checks which keys go
/// together.
pub fn schema() -> serde_json::Value {
    // The newest draft that the editors' TOML extensions read.
    SchemaSettings::draft07().into_generator().into_root_schema_for::<Project>().into()
}

fn dollars(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": ["number", "string"], "exclusiveMinimum": 0, "examples": [5, "unlimited"]})
}

impl Project {
    fn into_request(self, folder: &Path) -> Result<pb::Project, KeyError> {
        let gates = self.gate.into_iter().enumerate().map(|(g, gate)| {
            let checks = gate.check.into_iter().enumerate();
            let checks = checks.map(|(c, check)| {
                within(&format!("gate.{g}.check.{c}"), check.into_request(folder))
            });
            Ok(pb::Gate {
                name: gate.name,
                checks: checks.collect::<Result<_, _>>()?,
                labels: gate.labels,
            })
        });
        let project = pb::Project {
            name: self.project,
            stack: self.stack,
            merge: self.merge.map(|Merge { batch }| pb::MergeSettings { batch }),
            repo: remote("repo", self.repo, folder)?,
            handoff_repo: self
                .handoff_repo
                .map(|repo| remote("handoff_repo", repo, folder))
                .transpose()?,
            base: self.base,
            max_gate_corrections: self.max_gate_corrections,
            task_budget: budget("task_budget_usd", self.task_budget_usd)?,
            daily_budget: budget("daily_budget_usd", self.daily_budget_usd)?,
            assumed_cost_micros: self.assumed_cost_usd.map(assumed_cost).transpose()?,
            setup_timeout_ms: self.setup_timeout.map(milliseconds),
            setup: self.setup,
            access: Some(pb::Access { pass_env: self.pass_env, network: self.setup_network }),
            protected_paths: patterns("protected_paths", self.protected_paths)?,
            labels: self.labels,
            agent: within("agent", self.agent.map(Agent::into_request).transpose())?,
            gates: gates.collect::<Result<_, KeyError>>()?,
            github: self.github.map(Forge::into_request),
            gitea: self.gitea.map(Forge::into_request),
            intake: self.intake.map(|Intake { label }| pb::Intake { label }),
        };
        gateraft_node::check_project(project.clone(), gateraft_worker::catalog::check_tools)
            .map(|()| project)
    }
}

fn within<T>(table: &str, result: Result<T, KeyError>) -> Result<T, KeyError> {
    result.or_else(|(path, cause)| key_error(format!("{table}.{path}"), cause))
}

fn patterns(key: &str, patterns: Vec<String>) -> Result<Vec<String>, KeyError> {
    match gateraft_worker::PathPatterns::new(&patterns) {
        Ok(_) => Ok(patterns),
        Err(error) => key_error(key, format!("{error:#}")),
    }
}

fn assumed_cost(usd: f64) -> Result<u64, KeyError> {
    let cause = "expected an amount of dollars, such as 0.5";
    gateraft_proto::money::micros(usd).map_or_else(|| key_error("assumed_cost_usd", cause), Ok)
}

pub fn milliseconds(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

/// A git remote as workers need it. They run in other folders, so a relative path is made absolute.
fn remote(key: &str, remote: String, folder: &Path) -> Result<String, KeyError> {
    // As for git, a colon before the first slash makes it a URL or an SSH address.
    let first_part = remote.split('/').next().unwrap_or_default();
    if first_part.is_empty() || first_part.contains(':') {
        return Ok(remote);
    }
    if first_part == "~" {
        return key_error(key, "only a shell knows `~`; write the whole path");
    }
    let path = folder.join(remote);
    match path.canonicalize() {
        Ok(path) => Ok(path.to_string_lossy().into()),
        Err(error) => key_error(key, format!("{}: {error}", path.display())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CONFIG: &str = r#"project = "shop"
repo = "git@git.example:shop.git"
task_budget_usd = 5
[agent]
run = "./agent"
[[gate]]
name = "qa"
[[gate.check]]
name = "tests"
run = """
echo café
make test"""
timeout = "10m"
[[gate]]
name = "secops"
[[gate.check]]
name = "secrets"
builtin = "secrets"
"#;

    #[test]
    fn the_published_schema_is_current() {
        let published = include_str!("../../../../docs/gateraft.schema.json");
        let published: serde_json::Value = serde_json::from_str(published).unwrap();
        assert!(published == schema(), "run `gateraft schema > docs/gateraft.schema.json`");
    }

    #[test]
    fn each_mistake_gets_its_line_and_cause() {
        for (right, wrong, line, cause) in [
            ("\"shop\"", "\"my shop\"", 1, "project: \"my shop\" must start with"),
            ("git@git.example:shop.git", "../nowhere", 2, "repo: /srv/x/../nowhere"),
            ("= 5", "= -1", 3, "task_budget_usd: expected an amount"),
            ("= 5", "= nan", 3, "task_budget_usd: expected an amount"),
            ("task_budget_usd = 5", "daily_budget_usd = 0", 3, "daily_budget_usd: expected an"),
            ("task_budget_usd = 5", "assumed_cost_usd = -1", 3, "assumed_cost_usd: expected an"),
            ("task_budget_usd = 5", "setup_timeout = \"0s\"", 3, "setup_timeout: must be above"),
            ("task_budget_usd = 5", "base = \"Gateraft/t1\"", 3, "base: gateraft/ is kept"),
            ("[agent]", "[agent]\nmodules = [\"a\", \"a-2\"]", 5, "agent.modules: dev-a-2 would"),
            ("timeout = \"10m\"", "retries = 11", 13, "gate.check.retries: is 11"),
            ("run = \"./agent\"", "preset = \"x\"", 5, "agent.preset: \"x\" does not fit"),
            (
                "run = \"./agent\"",
                "acp = 'a'\nallowed_tools = ['Bash']",
                6,
                "agent.allowed_tools: \"bash\" is none",
            ),
            (
                "run = \"./agent\"",
                "preset = 'claude'\nprice = {input = 1, output = 2}",
                6,
                "agent.price: needs",
            ),
            ("[agent]", "[agent]\nfallback = { preset = 'x' }", 5, "agent.fallback.preset: \"x\""),
            (
                "[agent]",
                "[agent]\nfallback = { run = 'a', parallel = 2 }",
                5,
                "agent.fallback.parallel: goes",
            ),
            (
                "[agent]",
                "[agent]\nfallback = { timeout = '1h' }",
                5,
                "agent.fallback.run: an agent needs",
            ),
            ("[agent]", "[agent]\nacp = 'a'", 5, "agent.acp: give only one"),
            ("[agent]", "[agent]\nmodel = 'a'", 5, "agent.model: goes with `preset`"),
            ("[agent]", "[agent]\npass_env = ['A=b']", 5, "agent.pass_env: takes names"),
            ("[agent]", "[agent]\npass_env = ['GATERAFT_*']", 5, "agent.pass_env: the worker's"),
            ("[agent]", "[agent]\nprice = {input = -1, output = 2}", 5, "agent.price: expected"),
            ("[agent]", "[agent]\nlabels = ['a b']", 5, "agent.labels: \"a b\" must start"),
            ("task_budget_usd = 5", "protected_paths = ['ci\\a.sh']", 3, "protected_paths: "),
            ("timeout = \"10m\"", "format = 'xml'", 13, "gate.check.format: expected"),
            ("timeout = \"10m\"", "severity = 'error'", 13, "gate.check.severity: goes with"),
            ("timeout = \"10m\"", "ignore = [{rule = 'a'}]", 13, "gate.check.ignore: goes with"),
            (
                "timeout = \"10m\"",
                "instructions_file = 'a'",
                13,
                "gate.check.instructions_file: can",
            ),
            ("builtin = \"secrets\"", "preset = 'Semgrep'", 16, "gate.check.rules: semgrep needs"),
            (
                "builtin = \"secrets\"",
                "preset = 'claude'",
                16,
                "gate.check.instructions: a reviewer",
            ),
            ("builtin = \"secrets\"", "preset = 'semgrp'", 18, "gate.check.preset: \"semgrp\""),
            ("run = \"./agent\"", "run = \"a\"\nparallel = 0", 6, "agent.parallel: is 0"),
            ("name = \"qa\"", "name = qa", 7, ""),
            ("name = \"qa\"", "name = \"QA\"", 7, "gate.name: \"QA\" must start with a lower-case"),
            ("timeout =", "timout =", 13, "unknown field `timout`"),
            ("\"10m\"", "\"soon\"", 13, "invalid value: string \"soon\", expected a duration"),
            ("\"10m\"", "\"0s\"", 13, "gate.check.timeout: must be above zero"),
            ("\"secops\"", "\"qa\"", 15, "gate.name: \"qa\" is used twice"),
            ("builtin = \"secrets\"", "", 16, "gate.check.run: a check needs"),
            ("builtin = \"secrets\"", "builtin = \"x\"", 18, "gate.check.builtin: there is no"),
        ] {
            let convert = |project: Project| project.into_request(Path::new("/srv/x"));
            let error = crate::files::parse(&CONFIG.replace(right, wrong), convert).unwrap_err();
            assert!(error.0 == line && error.1.starts_with(cause), "{wrong}: {error:?}");
        }
    }

    #[test]
    fn each_mistake_in_github_is_named_and_no_pasted_token_is_repeated() {
        for (wrong, cause) in [
            (
                "repository = 'https://github.com/acme/shop'",
                "github.repository: must be OWNER/NAME",
            ),
            ("repository = 'acme/..'", "github.repository: must be OWNER/NAME"),
            ("api_url = 'http://git.example'", "github.api_url: must be an https"),
            ("api_url = 'https://ghp_pasted@git.example'", "github.api_url: must be an https"),
            ("token_env = 'ghp_pasted'", "github.token_env: takes a variable's name"),
            ("token_env = 'NPM_TOKEN'", "github.token_env: is also in a `pass_env`"),
            ("merge_method = 'queue'", "github.merge_method: must be squash"),
            ("poll_interval = '10ms'", "github.poll_interval: must be from"),
        ] {
            let named = if wrong.starts_with("repository") { "" } else { "repository = 'a/b'" };
            let config = format!("pass_env = ['NPM_TOKEN']\n{CONFIG}[github]\n{wrong}\n{named}");
            let convert = |project: Project| project.into_request(Path::new("/srv/x"));
            let (line, error) = crate::files::parse(&config, convert).unwrap_err();
            assert!(line == 21 && error.starts_with(cause), "{wrong}: {line} {error}");
            assert!(!error.contains("pasted"), "{error}");
        }
    }

    #[test]
    fn what_pasting_leaves_is_named() {
        for (pasted, cause) in [
            ("project =\u{a0}\"shop\"", "no-break space"),
            ("project = “shop”", "curly quotes"),
            ("```toml", "Markdown fence"),
        ] {
            let (_, error) = crate::files::parse(pasted, |_: Project| Ok(())).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn every_example_is_accepted() {
        let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples");
        let files = std::fs::read_dir(examples).unwrap().map(|entry| entry.unwrap().path());
        let configs: Vec<_> =
            files.filter(|file| file.extension() == Some("toml".as_ref())).collect();
        assert!(configs.len() >= 4);
        configs.iter().for_each(|config| drop(load(config).unwrap()));
    }

    #[test]
    fn a_file_saved_on_windows_gives_the_same_project() {
        let folder = tempfile::tempdir().unwrap();
        let load_bytes = |bytes: &[u8]| {
            std::fs::write(folder.path().join(FILE_NAME), bytes).unwrap();
            load(&folder.path().join(FILE_NAME))
        };
        let clean = load_bytes(CONFIG.as_bytes()).unwrap();
        let windows = format!("\u{feff}{}", CONFIG.replace('\n', "\r\n"));
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();

        assert_eq!(clean.task_budget, gateraft_proto::money::parse_budget("5.0").ok());
        assert_eq!(load_bytes(windows.as_bytes()).unwrap(), clean);
        assert_eq!(load_bytes(&utf16).unwrap(), clean);
        let latin1 = load_bytes(&encoding_rs::WINDOWS_1252.encode(CONFIG).0);
        assert!(latin1.unwrap_err().to_string().ends_with("is not UTF-8; save it as that"));
    }
}
