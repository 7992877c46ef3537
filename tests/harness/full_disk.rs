//! Filling a replica's disk.

use super::Cluster;

impl Cluster {
    /// Makes the replica the leader, and submits 5 MB. The replica must stop with `cause`, and
    /// every write must succeed.
    #[track_caller]
    pub fn fill_disk_of(&mut self, replica: &str, cause: &str) {
        self.await_voters(&["n1", "n2", "n3"]);
        self.run(&["cluster", "transfer-leader", replica]).ok();
        std::fs::write(self.path("prompt"), "x".repeat(250_000)).unwrap();
        (0..20).for_each(|number| self.submit(&format!("t{number}"), &["--prompt-file", "prompt"]));
        let error = self.exit_error(replica);
        assert!(error.contains(cause) && error.contains("data folder"), "{error}");
    }

    #[track_caller]
    pub fn assert_consistent_with(&self, tasks: usize) {
        self.await_voters(&["n1", "n2", "n3"]);
        self.run(&["cluster", "verify"]).ok();
        assert_eq!(self.task_ids().len(), tasks);
    }
}
