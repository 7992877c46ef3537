//! The settings with which the account's package managers reach their mirrors and proxies.
//!
//! A command gets copies. They leave out the account's caches, which it may not write, and every login
//! but a mirror's own: the same files often hold a token that can publish packages.

mod cargo;
mod go;
mod netrc;
mod node;
mod python;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use crate::{Account, Reach};

/// The names of the public registries, as they stand before the last dot of a host. A login there
/// is for publishing.
const PUBLIC: [&str; 4] = ["npmjs", "yarnpkg", "pypi", "crates"];

/// The package managers' settings, as commands get them.
#[derive(Default)]
pub struct Mirrors {
    /// Each file's path in a home folder, and its text.
    pub(crate) files: Vec<(&'static str, String)>,
    pub(crate) variables: Vec<(String, String)>,
    /// The files and folders that the settings name, such as certificates and local mirrors.
    paths: Vec<PathBuf>,
    hosts: BTreeSet<String>,
    logins: Vec<String>,
}

impl Mirrors {
    /// The account's settings, for a project whose repository has the address `remote`.
    pub fn of(account: &Account, remote: &str) -> Self {
        let mut mirrors = Self::default();
        python::read(account, &mut mirrors);
        go::read(account, &mut mirrors);
        // Only the tools above read `.netrc`, so the hosts of the others get no entry of it.
        netrc::read(account, remote, &mut mirrors);
        node::read(account, &mut mirrors);
        cargo::read(account, &mut mirrors);
        let home = account.home().and_then(|home| home.canonicalize().ok()).unwrap_or_default();
        mirrors.paths.retain(|path| !path.canonicalize().is_ok_and(|real| home.starts_with(real)));
        mirrors
    }

    /// The passwords and tokens that commands are given with these settings.
    pub fn logins(&self) -> &[String] {
        &self.logins
    }

    /// Allows reading the files and folders that the settings name.
    pub fn allow_paths(&self, reach: &mut Reach) {
        self.paths.iter().for_each(|path| reach.allow_read(path));
    }

    /// Takes note of a setting's value that lists addresses or paths to fetch from.
    fn note_sources(&mut self, value: &str) {
        let whole = PathBuf::from(unquoted(value));
        self.paths.extend((whole.is_absolute() && whole.exists()).then_some(whole));
        for source in value.split([' ', '\t', ',', '|']).map(unquoted) {
            match source.split_once("://") {
                Some((scheme, path)) if scheme.ends_with("file") => self.paths.push(path.into()),
                Some((_, rest)) => {
                    let login = rest.split('/').next().and_then(|it| it.rsplit_once('@'));
                    let secret = login.and_then(|(login, _)| login.rsplit(':').next());
                    secret.inspect(|secret| self.note_login(secret));
                    self.hosts.extend(mirror_host(source));
                }
                None => self.paths.extend(source.starts_with('/').then(|| source.into())),
            }
        }
    }

    fn note_login(&mut self, secret: &str) {
        // A shorter one would also match ordinary text.
        self.logins.extend(Some(unquoted(secret).to_owned()).filter(|secret| secret.len() >= 8));
    }

    fn pass(&mut self, name: &str, value: &str) {
        self.variables.push((name.into(), value.into()));
    }

    fn add_file(&mut self, path: &'static str, text: String) {
        self.files.extend((!text.trim().is_empty()).then_some((path, text)));
    }
}

/// The host of an address, unless it is a public registry's. The address may start with `//`.
fn mirror_host(address: &str) -> Option<String> {
    let authority = unquoted(address).split_once("//")?.1.split('/').next()?;
    let host = authority.rsplit('@').next()?.split(':').next()?.to_lowercase();
    let is_public = host.rsplit('.').nth(1).is_some_and(|name| PUBLIC.contains(&name));
    (!is_public && !host.is_empty()).then_some(host)
}

fn unquoted(value: &str) -> &str {
    value.trim().trim_matches(['"', '\''])
}

/// A file's text, which is empty if there is no such file.
fn text_of(file: Option<PathBuf>) -> String {
    file.and_then(|file| fs::read_to_string(file).ok()).unwrap_or_default()
}

/// Whether the word is among those of a list that has spaces between them.
fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}
