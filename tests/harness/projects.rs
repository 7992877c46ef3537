//! Applying a project, and following and holding its scripts.

use std::fs;

use super::{Cluster, eventually};

/// Shell functions that every script can call. `note X` records a line, and `hold X` waits until
/// the test calls `release`.
const SCRIPT_TOOLS: [(&str, &str); 2] = [
    ("note", r#"echo "$*" >> "$TEST_FOLDER/notes""#),
    (
        "hold",
        r#"while [ -d "$TEST_FOLDER" ] && [ ! -e "$TEST_FOLDER/released-$1" ]; do sleep 0.05; done"#,
    ),
];

impl Cluster {
    /// Applies a project, on the test's repository unless it names another. Each `run` and `setup`
    /// may use the script tools.
    pub fn apply(&self, project: &str, config: &str) {
        let mut config: toml::Table = config.parse().unwrap();
        config.insert("project".into(), project.into());
        config.entry("repo").or_insert("shop.git".into());
        let mut config = toml::Value::Table(config);
        add_tools(&mut config);
        self.apply_text(&toml::to_string(&config).unwrap());
    }

    /// Applies `shop` with the usual two gates, each with one check.
    pub fn apply_shop(&self, agent: &str, qa: &str, secops: &str) {
        let gate = |name, run| {
            format!(
                "[[gate]]\nname = '{name}'\ncheck = [{{ name = '{name}-check', run = '''{run}''' }}]\n"
            )
        };
        self.apply(
            "shop",
            &format!("agent.run = '''{agent}'''\n{}{}", gate("qa", qa), gate("secops", secops)),
        );
    }

    /// Applies a project with one check on any remote. Its scripts have no script tools.
    pub fn apply_remote(&self, project: &str, repo: &str, more: &str, agent: &str, check: &str) {
        let config = format!(
            "project = '{project}'\nrepo = '{repo}'\n{more}\nagent.run = '''{agent}'''\n\
             [[gate]]\nname = 'qa'\n[[gate.check]]\nname = 'qa'\n{check}"
        );
        self.apply_text(&config);
    }

    /// The lines that scripts have recorded with `note`.
    pub fn notes(&self) -> Vec<String> {
        fs::read_to_string(self.path("notes")).unwrap_or_default().lines().map(Into::into).collect()
    }

    #[track_caller]
    pub fn await_notes(&self, count: usize) -> Vec<String> {
        eventually("a script to get that far", || {
            Some(self.notes()).filter(|notes| notes.len() >= count)
        })
    }

    pub fn release(&self, name: &str) {
        fs::write(self.path(format!("released-{name}")), "").unwrap();
    }

    fn apply_text(&self, config: &str) {
        fs::write(self.path("gateraft.toml"), config).unwrap();
        self.run(&["project", "apply", "gateraft.toml"]).ok();
    }
}

fn add_tools(value: &mut toml::Value) {
    match value {
        toml::Value::Array(items) => items.iter_mut().for_each(add_tools),
        toml::Value::Table(table) => {
            for (key, value) in table {
                match value {
                    toml::Value::String(script) if key == "run" || key == "setup" => {
                        let tools =
                            SCRIPT_TOOLS.map(|(name, body)| format!("{name}() {{ {body}; }}\n"));
                        *script = tools.concat() + script;
                    }
                    other => add_tools(other),
                }
            }
        }
        _ => {}
    }
}
