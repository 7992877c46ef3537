//! Submitting tasks, and waiting for them to settle.

use serde_json::Value;

use super::{Cluster, Output, items};

impl Cluster {
    pub fn submit(&self, id: &str, flags: &[&str]) {
        let args =
            [&["task", "submit", "shop", "--id", id, "--title", "Add a thing"], flags].concat();
        assert_eq!(self.run(&args).ok(), format!("{id}\n"));
    }

    pub fn submit_to(&self, project: &str, id: &str) {
        self.run(&["task", "submit", project, "--id", id, "--title", "Add a thing"]).ok();
    }

    pub fn task_ids(&self) -> Vec<String> {
        let tasks = self.json(&["task", "list", "shop"]);
        items(&tasks).map(|task| task["id"].as_str().unwrap().into()).collect()
    }

    pub fn task(&self, id: &str) -> Value {
        self.json(&["task", "show", "shop", id])
    }

    /// Waits until the task needs a person, and checks its status and the exit code of `task wait`.
    #[track_caller]
    pub fn settles_at(&self, id: &str, status: &str) -> Value {
        let (waited, task) = self.wait_for("shop", id);
        let code = if matches!(status, "awaiting_user" | "done") { 0 } else { 3 };
        assert!(
            task["status"] == status && waited.code == code,
            "{}{}",
            waited.stdout,
            waited.stderr
        );
        task
    }

    #[track_caller]
    pub fn merge(&self, id: &str, ends_at: &str) -> Value {
        self.run(&["task", "merge", "shop", id]).ok();
        self.settles_at(id, ends_at)
    }

    /// The paths in which the task's branch differs from `main`, one on each line.
    pub fn files_changed(&self, id: &str) -> String {
        self.repo.git(&["diff", "--no-renames", "--name-only", "main", &format!("gateraft/{id}")])
    }

    /// Waits until the agent's first run has blocked the task, and returns the reason.
    #[track_caller]
    pub fn agent_is_blocked(&self, project: &str, id: &str) -> String {
        let (_, task) = self.wait_for(project, id);
        let attempts = items(&task["attempts"]).len();
        assert!(task["blocked"]["origin"] == "agent" && attempts == 1, "{task:#}");
        task["blocked"]["reason"].as_str().unwrap().into()
    }

    /// Waits until a task of a project with one gate has passed it, and checks that no attempt failed.
    #[track_caller]
    pub fn passes_at_once(&self, project: &str, id: &str) {
        let (waited, task) = self.wait_for(project, id);
        assert!(waited.code == 0 && items(&task["attempts"]).len() == 2, "{task:#}");
    }

    /// Runs `task wait`, and returns its output and the task as it then is.
    #[track_caller]
    fn wait_for(&self, project: &str, id: &str) -> (Output, Value) {
        let waited = self.run(&["task", "wait", project, id, "--timeout", "90s"]);
        (waited, self.json(&["task", "show", project, id]))
    }
}
