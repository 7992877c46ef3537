//! Methods of the generated messages.

use std::fmt;

use crate::v1::*;

impl Task {
    /// Why the last poll of its pull request or its issue failed, if one did.
    pub fn poll_problem(&self) -> Option<&str> {
        let of_issue = || self.issue.as_ref()?.problem.as_deref();
        self.pull_request.as_ref().and_then(|found| found.problem.as_deref()).or_else(of_issue)
    }
}

impl GitHub {
    /// The forge's name, for messages.
    pub fn forge_name(&self) -> &'static str {
        if self.is_gitea { "Gitea" } else { "GitHub" }
    }

    /// The name of its table in `gateraft.toml`.
    pub fn table(&self) -> &'static str {
        if self.is_gitea { "gitea" } else { "github" }
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}-{}", self.cluster, self.sequence)
    }
}

impl Severity {
    /// The severity's name, as in SARIF and in `gateraft.toml`.
    pub fn word(self) -> Option<&'static str> {
        match self {
            Self::Unspecified => None,
            Self::Note => Some("note"),
            Self::Warning => Some("warning"),
            Self::Error => Some("error"),
        }
    }
}

impl CheckOutcome {
    /// Its name in JSON.
    pub fn word(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Flaky => "flaky",
            Self::FailsOnBase => "fails_on_base",
            Self::Skipped => "skipped",
            Self::NoVerdict | Self::Unspecified => "no_verdict",
            Self::NotRun => "not_run",
        }
    }

    pub fn in_words(self) -> &'static str {
        match self {
            Self::Flaky => "passed, but flaky",
            Self::FailsOnBase => "failed, as on the base",
            Self::NoVerdict | Self::Unspecified => "no verdict",
            Self::NotRun => "not run",
            other => other.word(),
        }
    }

    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::FailsOnBase)
    }
}

impl CheckResult {
    /// Its time, tests and cost, and whether it is reused, such as `2.1 s; tests: 40 passed`.
    pub fn details(&self) -> String {
        let has_run = !matches!(self.outcome(), CheckOutcome::Skipped | CheckOutcome::NotRun);
        let parts = [
            self.reused.then(|| "reused".into()),
            has_run.then(|| crate::duration(self.duration_ms)),
            self.tests.map(|tests| format!("tests: {tests}")),
            self.test_changes
                .map(|TestChanges { added, removed }| format!("{added} added, {removed} removed")),
            self.cost_micros.map(crate::money::usd),
        ];
        Vec::from_iter(parts.into_iter().flatten()).join("; ")
    }
}

impl fmt::Display for TestCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} passed", self.passed)?;
        let others = [(self.failed, "failed"), (self.skipped, "skipped")];
        others
            .iter()
            .filter(|(count, _)| *count > 0)
            .try_for_each(|(n, it)| write!(f, ", {n} {it}"))
    }
}

impl FlakyTest {
    /// The test's id, or words for a check that names no tests.
    pub fn subject(&self) -> &str {
        if self.test.is_empty() { "the whole check" } else { &self.test }
    }
}

impl Check {
    /// Its shell command, if its exit status decides.
    pub fn command(&self) -> Option<&str> {
        match self.kind.as_ref()? {
            check::Kind::Run(command) | check::Kind::Junit(command) => Some(command),
            _ => None,
        }
    }

    pub fn is_review(&self) -> bool {
        matches!(self.kind, Some(check::Kind::Review(_)))
    }
}

impl Observation {
    pub fn ok(subject: impl ToString, detail: impl ToString) -> Self {
        Self::new(Health::Ok, subject, detail, "")
    }

    pub fn new(
        health: Health,
        subject: impl ToString,
        detail: impl ToString,
        cure: impl ToString,
    ) -> Self {
        let (subject, detail, cure) = (subject.to_string(), detail.to_string(), cure.to_string());
        Self { subject, health: health.into(), detail, cure }
    }
}

impl Task {
    /// The question that the task waits to have answered, if it does.
    pub fn question(&self) -> Option<&str> {
        self.blocked.as_ref().filter(|block| block.origin == "question").map(|block| &*block.reason)
    }

    /// The last attempt whose log is worth reading. Publishing and merging print little, unless they fail.
    pub fn last_attempt_with_output(&self) -> Option<&Attempt> {
        self.attempts.iter().rfind(|attempt| {
            attempt.outcome == "failed"
                || !matches!(&*attempt.step, "publish" | "merge" | "build_candidate")
        })
    }

    /// The attempts in which an agent gave the task a commit, oldest first.
    pub fn revisions(&self) -> impl DoubleEndedIterator<Item = &Attempt> {
        self.attempts.iter().filter(|attempt| attempt.is_dev() && attempt.commit.is_some())
    }
}

impl Attempt {
    /// The number by which people name it.
    pub fn number(&self) -> u64 {
        self.token.unwrap_or_default().sequence
    }

    /// Whether it is of a step that runs the dev agent.
    pub fn is_dev(&self) -> bool {
        matches!(&*self.step, "write" | "correct")
    }

    /// Which agent it is given to, in words.
    pub fn writer(&self) -> &'static str {
        if self.by_fallback { "the fallback agent" } else { "the agent" }
    }
}

impl TaskDraft {
    /// The ref that has it, unless only a worker does.
    pub fn git_ref(&self) -> Option<&str> {
        match self.place.as_ref()? {
            task_draft::Place::GitRef(git_ref) => Some(git_ref),
            task_draft::Place::Worker(_) => None,
        }
    }
}

impl PullRequestState {
    pub fn word(self) -> &'static str {
        match self {
            Self::Unspecified | Self::Open => "open",
            Self::Merged => "merged",
            Self::Closed => "closed",
        }
    }
}

impl ClusterEvent {
    /// The event as a webhook gets it, and as `gateraft watch --json` prints it.
    pub fn to_json(&self) -> serde_json::Value {
        let Self { id, unix_ms, r#type, message, by, project, task, number, status } = self;
        let data = serde_json::json!({
            "id": id,
            "message": message,
            "by": by,
            "project": project,
            "task": task,
            "number": number,
            "status": status,
        });
        serde_json::json!({"type": r#type, "timestamp": crate::time(*unix_ms), "data": data})
    }
}

impl fmt::Display for TaskRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.project, self.id)
    }
}

impl MergeCandidate {
    /// Which changes it has, in words.
    pub fn contents(&self) -> String {
        let last = self.task.as_ref().map_or("", |task| &task.id);
        match self.changes {
            1 => last.into(),
            changes => format!("{changes} changes, up to {last}"),
        }
    }
}

impl StageTime {
    pub fn in_words(&self) -> String {
        match &*self.stage {
            "backlog" => "Waiting to start".into(),
            "queued" => "Waiting between steps".into(),
            "agent" => "The agent".into(),
            "gate" => format!("The gate {}", self.gate()),
            "merge" => "Rebases and merges".into(),
            "person" => "Waiting for a person".into(),
            other => other.into(),
        }
    }
}
