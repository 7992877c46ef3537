//! What a scripted agent can do to a dummy account, with the default sandbox and without. It needs
//! Landlock, bubblewrap, strace and python3. `.ci/run` runs this and `cargo test` does not:
//! `cargo test --workspace --test confinement`.

mod deeds;
mod flags;
#[allow(dead_code, unused_imports)]
#[path = "../../harness/mod.rs"]
mod harness;
mod logins;
mod page;
mod submodules;
mod workers_git;

use std::fs;

use harness::*;

impl Cluster {
    /// One replica, and a worker with the default sandbox and these flags.
    fn confined(flags: &[&str]) -> Self {
        let mut cluster = Self::start(1);
        cluster.sandbox = None;
        cluster.spawn_worker("w1", flags, &[]);
        cluster
    }

    /// Writes files in the test's folder, which is the account's home.
    fn write(&self, files: &[(&str, &str)]) {
        for (name, text) in files {
            fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
            fs::write(self.path(name), text).unwrap();
        }
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The rest of each line of the task's log that starts in this way.
    fn logged(&self, id: &str, start: &str) -> Vec<String> {
        let log = self.run(&["task", "logs", "shop", id]).stdout;
        log.lines().filter_map(|line| line.strip_prefix(start)).map(Into::into).collect()
    }
}
