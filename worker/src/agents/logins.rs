//! Where each agent's tool keeps its login. A confined agent gets a copy of its own tool's, and of no
//! other.

use std::fs;
use std::path::{Path, PathBuf};

use gateraft_sandbox::{Account, AccountFile, Lent};
use serde_json::{Map, Value};

use super::presets;

/// The shortest text in a login that is taken for a token.
const SHORTEST_TOKEN: usize = 16;

#[derive(Clone, Copy)]
pub(crate) struct Login {
    /// The names of the programs that use it, for an agent that is no preset.
    pub programs: &'static [&'static str],
    /// The variable that names the folder of its files, if there is one.
    pub variable: Option<&'static str>,
    /// That folder's usual place in the home.
    pub folder: &'static str,
    /// Its files. A name that ends in `/` stands for all in that folder, and one that starts with
    /// `../` is beside the usual folder, or else inside the named one.
    pub files: &'static [(&'static str, Lent)],
    /// The variables that name further files, which it reads where they are.
    pub file_variables: &'static [&'static str],
}

const GEMINI: Login = Login {
    programs: &["gemini", "gemini-cli"],
    variable: None,
    folder: ".gemini",
    files: &[
        ("oauth_creds.json", Lent::Renewable),
        ("google_accounts.json", Lent::Whole),
        ("settings.json", Lent::Whole),
        (".env", Lent::Whole),
    ],
    file_variables: &[],
};

impl Login {
    pub fn files_of(&self, account: &Account) -> Vec<AccountFile> {
        let named = self.variable.and_then(|variable| account.path(variable));
        let usual = account.home().map(|home| home.join(self.folder));
        let mut files = Vec::new();
        for (name, lent) in self.files {
            let beside = name.strip_prefix("../");
            let (in_home, folder) = match beside {
                Some(name) => (name.into(), named.clone().or(account.home())),
                None => (Path::new(self.folder).join(name), named.clone().or(usual.clone())),
            };
            let Some(path) = folder.map(|folder| folder.join(beside.unwrap_or(name))) else {
                continue;
            };
            let file = |path, in_home| AccountFile { path, in_home, lent: *lent };
            match name.ends_with('/') {
                true => files.extend(
                    (fs::read_dir(path).into_iter().flatten().flatten())
                        .map(|entry| file(entry.path(), in_home.join(entry.file_name()))),
                ),
                false => files.push(file(path, in_home)),
            }
        }
        files
    }

    pub fn named_files(&self, account: &Account) -> Vec<PathBuf> {
        self.file_variables.iter().filter_map(|variable| account.path(variable)).collect()
    }
}

/// The logins of the tools that a `run` or `acp` command names, as in `npx @google/gemini-cli@1`.
pub(super) fn named_in(command: &str) -> Vec<Login> {
    let programs = command
        .split_whitespace()
        .filter_map(|word| word.trim_matches(['"', '\'']).rsplit('/').next()?.split('@').next());
    let is_named = |login: &Login| programs.clone().any(|it| login.programs.contains(&it));
    all().filter(is_named).collect()
}

/// The tokens in the account's logins, which must reach no log and no commit.
pub(crate) fn tokens(account: &Account) -> Vec<String> {
    let files = all().flat_map(|login| login.files_of(account));
    let renewable = files.filter(|file| matches!(file.lent, Lent::Renewable));
    let read = |file: AccountFile| serde_json::from_slice(&fs::read(file.path).ok()?).ok();
    let (mut pending, mut tokens): (Vec<Map<_, _>>, _) =
        (renewable.filter_map(read).collect(), Vec::new());
    while let Some(object) = pending.pop() {
        for (key, value) in object {
            let is_secret = ["token", "key"].iter().any(|end| key.to_lowercase().ends_with(end));
            match value {
                Value::Object(inner) => pending.push(inner),
                Value::String(text) if is_secret && text.len() >= SHORTEST_TOKEN => {
                    tokens.push(text)
                }
                _ => {}
            }
        }
    }
    tokens
}

fn all() -> impl Iterator<Item = Login> {
    presets::ALL.iter().map(|preset| preset.login).chain([GEMINI])
}
