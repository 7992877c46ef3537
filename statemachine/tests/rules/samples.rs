//! Sample names, commits, verdicts and commands.

use std::sync::Arc;

use gateraft_statemachine::*;

/// The Raft term of every entry.
pub const TERM: u64 = 7;
pub const DAY_MS: u64 = 86_400_000;

/// Parses a name or an id.
pub fn id<T: std::str::FromStr<Err = Invalid>>(text: &str) -> T {
    text.parse().unwrap()
}

/// The key of a task of the project `shop`.
pub fn key(task: &str) -> TaskKey {
    TaskKey { project: id("shop"), task: id(task) }
}

pub fn commit(number: u64) -> CommitId {
    id(&format!("{number:040x}"))
}

pub fn usd(dollars: u64) -> Money {
    Money { micros: dollars * 1_000_000 }
}

pub fn worker(name: &str, incarnation: u64) -> WorkerId {
    WorkerId { name: id(name), incarnation: Incarnation(incarnation) }
}

/// An attempt's work. The commit's id is the attempt's sequence number.
pub fn revision(attempt_id: AttemptId) -> Revision {
    Revision { commit: commit(attempt_id.sequence), base_commit: commit(0), attempt_id }
}

/// A draft on the remote, whose commit has this number.
pub fn pushed(attempt_id: AttemptId, number: u64) -> SavedWork {
    SavedWork::Pushed(Revision { commit: commit(number), ..revision(attempt_id) })
}

pub fn labels(names: &[&str]) -> Labels {
    names.iter().map(|name| id(name)).collect()
}

pub fn capabilities(names: &[&str]) -> Capabilities {
    names.iter().map(|name| id(name)).collect()
}

/// Pull request 1, from the branch `fix`, without reviews.
pub fn observed(head: CommitId, state: PullRequestState) -> ObservedPullRequest {
    let (url, branch) = ("https://git.example/pull/1".into(), Some(id("fix")));
    let pull_request = PullRequest { number: 1, url, state, head, branch };
    ObservedPullRequest {
        pull_request,
        reviews: Vec::new(),
        review_text: "".into(),
        other: Default::default(),
    }
}

pub fn spec() -> TaskSpec {
    TaskSpec { title: "Add".into(), ..TaskSpec::default() }
}

/// The options of a task that is submitted with `--merge`.
pub const MERGES: TaskOptions = TaskOptions { merges: true, priority: 0, budget: None };

/// A verdict, with one finding if it asks for changes.
pub fn verdict(
    attempt_id: AttemptId,
    gate: &str,
    commit: CommitId,
    decision: Decision,
) -> Arc<Verdict> {
    let finding = Finding {
        check: id("tests"),
        message: "2 + 2 is 5".into(),
        file: Some("a.rs".into()),
        line: Some(3),
        rule: Some("sum".into()),
        severity: Some(Severity::Error),
    };
    let findings = if decision == Decision::Approved { vec![] } else { vec![finding] };
    Arc::new(Verdict {
        attempt_id,
        gate: id(gate),
        commit,
        decision,
        findings,
        skipped: Vec::new(),
        evidence: Evidence::default(),
    })
}

/// The result of a merge or a rebase that has moved the change to a newer base.
pub fn rebased(attempt_id: AttemptId) -> MergeResult {
    MergeResult::Rebased(revision(attempt_id))
}

pub fn landed(_: AttemptId) -> MergeResult {
    MergeResult::Landed { by_others: false }
}

/// A rescue from a worker that has gone silent.
pub fn silent(attempt_id: AttemptId) -> Command {
    Command::Rescue { attempt_id, cause: RescueCause::Silent, term: TERM }
}

pub fn grant(name: &str, role: Role, secret: u8) -> Grant {
    Grant { name: id(name), role, hash: id(&format!("{secret:064}")) }
}

pub fn set_webhook(format: WebhookFormat) -> ClientCommand {
    let target =
        WebhookTarget { url: "http://tracker".into(), secret: vec![7; 32], format, project: None };
    ClientCommand::SetWebhook { name: id("hook"), target: target.into() }
}
