//! Filling a replica's disk.

use super::Cluster;

impl Cluster {
    /// Submits 5 MB, with the replica as leader at first. It must stop, and every write succeed.
    #[track_caller]
    pub fn outgrow(&mut self, replica: &str, cause: &str) {
        self.await_voters(&["n1", "n2", "n3"]);
        self.run(&["cluster", "transfer-leader", replica]).ok();
        std::fs::write(self.path("prompt"), "x".repeat(250_000)).unwrap();
        (0..20).for_each(|number| self.submit(&format!("t{number}"), &["--prompt-file", "prompt"]));
        let words = self.last_words(replica);
        assert!(words.contains(cause) && words.contains("data folder"), "{words}");
    }

    #[track_caller]
    pub fn is_whole_with(&self, tasks: usize) {
        self.await_voters(&["n1", "n2", "n3"]);
        self.run(&["cluster", "verify"]).ok();
        assert_eq!(self.task_ids().len(), tasks);
    }
}
