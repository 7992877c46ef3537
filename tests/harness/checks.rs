//! Taking a change through one check.

use serde_json::Value;

use super::{Cluster, findings, git, text};

impl Cluster {
    /// One replica and one worker.
    pub fn small() -> Self {
        let mut cluster = Self::start(1);
        cluster.start_worker("w1", 4);
        cluster
    }

    /// Applies `shop` with one gate, `qa`, and in it one check, `check`.
    pub fn apply_check(&self, project: &str, check: &str) {
        let gate = "[[gate]]\nname = 'qa'\n[[gate.check]]\nname = 'check'";
        self.apply("shop", &format!("{project}\n{gate}\n{check}"));
    }

    /// Submits a branch that has these files on top of `main`.
    pub fn submit_change(&self, id: &str, files: &[(&str, &str)]) {
        git(&self.repo.checkout, &["reset", "--hard", &self.repo.tip("main")]);
        self.repo.push(id, files);
        self.submit(id, &["--branch", id]);
    }

    #[track_caller]
    pub fn approves(&self, id: &str, files: &[(&str, &str)]) -> Value {
        self.submit_change(id, files);
        self.settles_at(id, "awaiting_user")
    }

    /// Submits the change, requires a request for changes, and returns its findings.
    #[track_caller]
    pub fn sends_back(&self, id: &str, files: &[(&str, &str)]) -> Vec<String> {
        self.submit_change(id, files);
        findings(&self.settles_at(id, "changes_requested")["verdicts"][0])
    }

    /// Checks that the task is blocked without a verdict, and why.
    #[track_caller]
    pub fn blocks(&self, id: &str, origin: &str, cause: &str) -> Value {
        let task = self.settles_at(id, "blocked");
        let (block, verdicts) = (&task["blocked"], task["verdicts"].as_array().unwrap());
        let fits = block["origin"] == origin && text(&block["reason"]).contains(cause);
        assert!(fits && verdicts.is_empty(), "{cause}: {task:#}");
        task
    }

    pub fn log_of(&self, id: &str) -> String {
        self.run(&["task", "logs", "shop", id]).ok()
    }
}

/// Commits these files on the tip of `main`.
pub fn push_to_main(cluster: &Cluster, files: &[(&str, &str)]) {
    let remote = cluster.repo.remote.to_str().unwrap();
    git(&cluster.repo.checkout, &["fetch", remote, "main"]);
    git(&cluster.repo.checkout, &["reset", "--hard", "FETCH_HEAD"]);
    cluster.repo.push("main", files);
}
