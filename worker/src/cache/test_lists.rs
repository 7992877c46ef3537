//! The lists of the tests that checks have run, by their keys. A list can be too large for the cluster.

use std::fs;
use std::io;
use std::path::PathBuf;

use gateraft_suite::TestRun;

use super::Caches;

/// The size of the lists that a worker keeps, over all its projects. The oldest go first.
const LISTS_BYTES: u64 = 64 << 20;

impl Caches {
    pub fn remember_tests(&self, project: &str, key: &str, tests: &TestRun) -> io::Result<()> {
        fs::create_dir_all(self.lists())?;
        fs::write(self.list(project, key), serde_json::to_vec(tests)?)?;
        let describe = |entry: fs::DirEntry| {
            let found = entry.metadata().ok()?;
            Some((found.modified().ok()?, found.len().next_multiple_of(64 << 10), entry.path()))
        };
        let mut lists = Vec::from_iter(fs::read_dir(self.lists())?.flatten().filter_map(describe));
        lists.sort();
        let mut total = 0;
        for (_, bytes, path) in lists.into_iter().rev() {
            if total > LISTS_BYTES {
                fs::remove_file(path)?;
            }
            total += bytes;
        }
        Ok(())
    }

    /// The list that is kept under this key. `None` also for a list that was not written whole.
    pub fn recall_tests(&self, project: &str, key: &str) -> Option<TestRun> {
        serde_json::from_slice(&fs::read(self.list(project, key)).ok()?).ok()
    }

    fn list(&self, project: &str, key: &str) -> PathBuf {
        self.lists().join(format!("{project}-{key}.json"))
    }

    fn lists(&self) -> PathBuf {
        self.folder.join(".tests")
    }
}
