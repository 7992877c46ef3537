//! The file of the access tokens that a cluster starts with.

use std::io;
use std::path::Path;

use gateraft_proto::credentials::{self, FIRST_TOKENS_FILE, in_file};
use gateraft_statemachine::{Grant, Role};

/// Reads the access tokens that a cluster starts with from a credentials folder.
pub fn read_first_tokens(folder: &Path) -> io::Result<Vec<Grant>> {
    let file = folder.join(FIRST_TOKENS_FILE);
    let text = credentials::read(&file)?;
    let grant = |line: &str| {
        let [name, role, hash] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Grant { name: name.parse().ok()?, role: Role::named(role)?, hash: hash.parse().ok()? })
    };
    let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    lines
        .map(|(number, line)| {
            grant(line)
                .ok_or_else(|| in_file(&file)(format!("line {number} is not NAME ROLE SHA256")))
        })
        .collect()
}
