//! Where each agent's tool keeps its login. A confined agent gets a copy of its own tool's, and of no
//! other.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use gateraft_sandbox::{Account, AccountFile, Lent};
use regex::Regex;

use super::clouds::Cloud;
use super::{presets, programs_in};

/// The files and variables with which one tool logs in.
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
        // Google's refresh token outlasts a renewal.
        ("oauth_creds.json", Lent::Whole),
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

/// The logins of the tools that a `run` or `acp` command names.
pub(super) fn named_in(command: &str) -> Vec<Login> {
    let is_named = |login: &Login| programs_in(command).any(|it| login.programs.contains(&it));
    all().filter(is_named).collect()
}

/// The tokens in the account's logins, which must reach no log and no commit.
pub(crate) fn tokens(account: &Account) -> Vec<String> {
    let logins = all().chain(Cloud::ALL.map(Cloud::login));
    let text_of = |file: AccountFile| {
        let text = fs::read_to_string(&file.path).ok()?;
        Some(if let Lent::InPart(part_of) = file.lent { part_of(&text) } else { text })
    };
    let texts = logins.flat_map(|login| login.files_of(account)).filter_map(text_of);
    texts.flat_map(|text| tokens_in(&text)).collect()
}

/// The long values that a file of any format gives to a secret's name.
fn tokens_in(text: &str) -> Vec<String> {
    static SETTING: LazyLock<Regex> = LazyLock::new(|| {
        let name = r"(?i:token|key|secret|password)";
        // aider's `api-key` is a list of `provider=key`.
        Regex::new(&format!(r#"{name}["']?\s*[:=][\s"'\[-]*(?:[a-z]+=)?([^\s"',\]]{{16,}})"#))
            .expect("it is valid")
    });
    // One such as `env_key` gives the name of a variable.
    let is_name = |value: &str| {
        value.bytes().all(|byte| byte.is_ascii_uppercase() || b"_${}".contains(&byte))
    };
    SETTING.captures_iter(text).map(|found| found[1].to_owned()).filter(|it| !is_name(it)).collect()
}

fn all() -> impl Iterator<Item = Login> {
    presets::ALL.iter().map(|preset| preset.login).chain([GEMINI])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_found_in_each_format_of_a_lent_file() {
        let token = "sixteen-or-more-1";
        for form in [
            r#"{"claudeAiOauth": {"accessToken":"@", "plan": "a-long-name-of-a-plan"}}"#,
            "export GEMINI_API_KEY=@\r\n",
            "env_key = 'A_LONG_VARIABLE_NAME'\nexperimental_bearer_token = \"@\"",
            "api-key:\n  - groq=@\n",
            "[default]\naws_secret_access_key = @\n",
        ] {
            assert_eq!(tokens_in(&form.replace('@', token)), [token], "{form}");
        }
    }
}
