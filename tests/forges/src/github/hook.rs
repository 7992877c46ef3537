//! The `pre-receive` hook, with which the git remote refuses the pushes that GitHub would.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::Rules;
use super::repository::Repository;
use crate::git::output;

pub(super) struct Hook {
    folder: PathBuf,
    /// The shell variables that the hook was last given.
    variables: String,
}

impl Hook {
    pub fn install(remote: &Path) -> Self {
        let folder = remote.join("hooks");
        let (text, hook) = (folder.join("pre-receive.text"), folder.join("pre-receive"));
        fs::create_dir_all(&folder).unwrap();
        fs::write(&text, include_str!("pre-receive.sh")).unwrap();
        // `cp` writes the file. If this process had it open for writing while another test forked,
        // running it would fail with "text file busy".
        output(Command::new("cp").args([&text, &hook])).unwrap();
        fs::set_permissions(hook, fs::Permissions::from_mode(0o755)).unwrap();
        Self { folder, variables: String::new() }
    }
}

impl Repository {
    pub fn update_hook(&mut self) {
        let refusal = match self.settings.rules {
            _ if self.protection.is_none() || self.settings.allows_pushes => "",
            Rules::Ruleset => "GH013: Repository rule violations found",
            Rules::Classic => "GH006: Protected branch update failed",
        };
        let queued = self.queue.iter().map(|entry| &*self.pull(entry.number).source);
        let variables = format!(
            "refusal_of_main='{refusal}'\nrefuses_workflows={}\nqueued=' {} '\n",
            self.settings.refuses_workflows,
            Vec::from_iter(queued).join(" ")
        );
        if variables != self.hook.variables {
            let new = self.hook.folder.join("variables.new");
            fs::write(&new, &variables).unwrap();
            fs::rename(new, self.hook.folder.join("variables")).unwrap();
            self.hook.variables = variables;
        }
    }
}
