//! The demo's sample repository.

use std::fs;
use std::path::Path;

use anyhow::Result;

use crate::git;

const FILES: [(&str, &str); 3] = [
    ("agent.sh", include_str!("agent.sh")),
    ("run-tests.sh", include_str!("run-tests.sh")),
    ("gateraft.toml", include_str!("gateraft.toml")),
];

pub fn make(path: &Path) -> Result<()> {
    fs::create_dir(path)?;
    for (name, content) in FILES {
        fs::write(path.join(name), content)?;
    }
    // The user's own git settings, such as signing and hooks, must not affect the sample.
    let settings = [
        "user.name=demo",
        "user.email=demo@gateraft.invalid",
        "commit.gpgSign=false",
        "core.hooksPath=/dev/null",
    ];
    let settings = settings.into_iter().flat_map(|setting| ["-c", setting]);
    for args in [
        ["init", "--initial-branch", "main"],
        ["add", "--force", "."],
        ["commit", "-m", "Open the shop"],
    ] {
        git::run(path, &settings.clone().chain(args).collect::<Vec<_>>())?;
    }
    Ok(())
}
