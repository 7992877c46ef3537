//! The account's choice of its tools' versions, which a version manager looks for in the home folder.

use std::fs;
use std::path::PathBuf;

use crate::Account;

/// Each file for a command's home, with its text.
pub(super) fn files(account: &Account) -> impl Iterator<Item = (&'static str, String)> {
    let read = |file: Option<PathBuf>| fs::read_to_string(file?).ok();
    let of_asdf = read(account.in_home(".tool-versions"));
    let of_mise = read(account.in_config("mise/config.toml")).and_then(|text| tools_in(&text));
    let files = [(".tool-versions", of_asdf), (".config/mise/config.toml", of_mise)];
    files.into_iter().filter_map(|(name, text)| Some((name, text?)))
}

/// The table of tools in mise's settings. The others may hold secrets.
fn tools_in(settings: &str) -> Option<String> {
    let mut settings: toml::Table = settings.parse().ok()?;
    settings.retain(|name, _| name == "tools");
    toml::to_string(&settings).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_gets_the_versions_in_mises_settings_and_nothing_else() {
        let home = tempfile::tempdir().unwrap();
        let settings = home.path().join(".config/mise/config.toml");
        fs::create_dir_all(settings.parent().unwrap()).unwrap();
        fs::write(settings, "env.KEY = 'dummy'\n[tools]\nnode = '22'").unwrap();

        let files = Vec::from_iter(files(&Account::from_iter([("HOME", home.path())])));

        assert_eq!(files, [(".config/mise/config.toml", "[tools]\nnode = \"22\"\n".into())]);
    }
}
