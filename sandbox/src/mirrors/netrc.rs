//! The mirrors' own entries of `.netrc`, where pip, uv and Go look for logins.

use super::{Mirrors, text_of};
use crate::Account;

/// The hosts whose entry is the account's login for git, even if a package index is kept there.
const FORGES: [&str; 3] = ["github.com", "gitlab.com", "bitbucket.org"];

/// Keeps the entries of the mirrors that have been found so far. That of the host of the project's
/// `remote` could push, and is left out.
pub(super) fn read(account: &Account, remote: &str, mirrors: &mut Mirrors) {
    let text = text_of(account.path_or("NETRC", ".netrc"));
    let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    let mut words = lines.flat_map(str::split_whitespace);
    let (mut kept, mut is_for_mirror) = (String::new(), false);
    while let Some(key) = words.next() {
        let value = if key == "default" { "" } else { words.next().unwrap_or_default() };
        if matches!(key, "machine" | "default" | "macdef") {
            let host = value.split(':').next().unwrap_or_default();
            let is_forge = FORGES.contains(&host)
                || remote.split(['/', '@', ':']).any(|part| part.eq_ignore_ascii_case(host));
            is_for_mirror = key == "machine" && mirrors.hosts.contains(host) && !is_forge;
        }
        if is_for_mirror {
            kept += &format!("{key} {value}\n");
        }
        if is_for_mirror && key == "password" {
            mirrors.note_login(value);
        }
    }
    mirrors.add_file(".netrc", kept);
}
