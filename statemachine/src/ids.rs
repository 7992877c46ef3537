//! Names and identifiers. Each is checked when it is parsed, so it is safe in a git ref or a path.

use std::fmt;
use std::str::FromStr;

use ecow::EcoString;
use serde::{Deserialize, Serialize};

use crate::{Invalid, limits};

/// Defines a string type that is checked when it is parsed. `$field` is its name in an error.
macro_rules! text_id {
    ($(#[$doc:meta])* $name:ident, $field:literal, $max_bytes:expr, $check:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(EcoString);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = Invalid;

            fn from_str(text: &str) -> Result<Self, Invalid> {
                Invalid::unless_filled($field, text, $max_bytes)?;
                $check(text).map_err(|rule| Invalid::new($field, format!("{text:?} {rule}")))?;
                Ok(Self(text.into()))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

text_id!(ProjectId, "project", limits::NAME_BYTES, ref_component);
text_id!(TaskId, "task id", limits::NAME_BYTES, ref_component);
text_id!(ModuleName, "module", limits::NAME_BYTES, ref_component);
text_id!(WorkerName, "worker name", limits::NAME_BYTES, ref_component);
text_id!(Label, "label", limits::NAME_BYTES, ref_component);
text_id!(
    /// Something that a worker's program can do, such as `preset.claude`.
    Capability, "capability", limits::CAPABILITY_BYTES, ref_component);
text_id!(WebhookName, "webhook name", limits::NAME_BYTES, ref_component);
text_id!(
    /// The name of an access token, or of a worker.
    Actor, "token name", limits::NAME_BYTES, ref_component);
text_id!(TokenHash, "sha256", 64, sha256);
text_id!(
    /// A hash of all that a check's result depends on.
    CheckKey, "key", 64, sha256);
text_id!(
    /// A hash that is the same for the same failure of the base, on any of its commits.
    FailureKey, "failure", 64, sha256);
text_id!(ConcernKind, "kind", limits::NAME_BYTES, ref_component);
text_id!(CheckName, "check name", limits::NAME_BYTES, one_line);
text_id!(GateName, "gate name", limits::NAME_BYTES, gate_name);
text_id!(BranchName, "branch", limits::BRANCH_BYTES, branch_name);
text_id!(RequestId, "request id", limits::REQUEST_ID_BYTES, one_line);
text_id!(
    /// A full SHA-1 or SHA-256 object id.
    CommitId,
    "commit",
    64,
    object_id
);

/// The labels that a worker has, or that a step needs.
pub type Labels = std::collections::BTreeSet<Label>;

/// The result of checking a name. An error is the rule that the name breaks.
type Rule = Result<(), &'static str>;

fn require(holds: bool, rule: &'static str) -> Rule {
    if holds { Ok(()) } else { Err(rule) }
}

fn one_line(text: &str) -> Rule {
    require(!text.contains(char::is_control), "must not hold control characters")
}

/// Checks that a name can be one part of a git ref or of a path.
fn ref_component(text: &str) -> Rule {
    require(
        text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)),
        "must start with a letter or digit, and hold only A-Z, a-z, 0-9, '.', '_' and '-'",
    )?;
    require(
        !text.contains("..") && !text.ends_with('.') && !text.ends_with(".lock"),
        "must not hold '..', or end in '.' or '.lock'",
    )
}

fn gate_name(text: &str) -> Rule {
    require(
        text.starts_with(|c: char| c.is_ascii_lowercase())
            && text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_' | '-')),
        "must start with a lower-case letter, and hold only a-z, 0-9, '_' and '-'",
    )?;
    require(text != "user", "is taken by the status awaiting_user")?;
    require(text != "merge", "is kept for the corrections that a conflict asks for")
}

/// Checks a name by the rules of `git check-ref-format --branch`.
fn branch_name(text: &str) -> Rule {
    let bad_part = |part: &str| part.is_empty() || part.starts_with('.') || part.ends_with(".lock");
    let invalid = text.split('/').any(bad_part)
        || text.contains(|c: char| c.is_control() || " ~^:?*[\\".contains(c))
        || text.contains("..")
        || text.contains("@{")
        || text.starts_with('-')
        || text.ends_with('.')
        || text == "HEAD";
    require(!invalid, "is not a valid git branch name")
}

fn object_id(text: &str) -> Rule {
    require(
        matches!(text.len(), 40 | 64) && text.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f')),
        "must be a full git object id in lower case",
    )
}

fn sha256(text: &str) -> Rule {
    require(text.len() == 64 && object_id(text).is_ok(), "must be 64 hex digits in lower case")
}

impl From<&WorkerName> for Actor {
    fn from(worker: &WorkerName) -> Self {
        Self(worker.0.clone())
    }
}

impl Capability {
    /// A capability whose name is a constant of this crate, and so needs no check.
    pub(crate) fn known(name: &str) -> Self {
        Self(name.into())
    }
}

impl ModuleName {
    /// The module of a project that names none.
    pub fn main() -> Self {
        Self("main".into())
    }
}

impl CommitId {
    /// The first ten digits, which messages show.
    pub fn short(&self) -> &str {
        self.0.get(..10).unwrap_or(&self.0)
    }
}

impl GateName {
    /// The name that a correction has in place of a gate's, if a person asked for it.
    pub fn user() -> Self {
        Self("user".into())
    }

    /// The name that a correction has in place of a gate's, if a conflict with the base caused it.
    pub fn merge() -> Self {
        Self("merge".into())
    }

    /// The name that a verdict has in place of a gate's, if it is that of the forge's own checks. No
    /// gate can have it.
    pub fn forge() -> Self {
        Self("CI".into())
    }
}

impl TaskId {
    const BRANCH_PREFIX: &str = "gateraft/";

    /// The branch that holds the task's approved commit.
    pub fn branch(&self) -> String {
        format!("{}{self}", Self::BRANCH_PREFIX)
    }

    /// The task whose branch has this name.
    pub(crate) fn of_branch(branch: &str) -> Option<Self> {
        branch.strip_prefix(Self::BRANCH_PREFIX)?.parse().ok()
    }
}

/// A task's full name, which is unique in the cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TaskKey {
    pub project: ProjectId,
    pub task: TaskId,
}

impl TaskKey {
    /// A key that sorts before every task of the project.
    pub(crate) fn before_all(project: &ProjectId) -> Self {
        Self { project: project.clone(), task: TaskId("".into()) }
    }

    /// The key of another task of the same project.
    pub fn sibling(&self, task: &TaskId) -> Self {
        Self { project: self.project.clone(), task: task.clone() }
    }
}

impl fmt::Display for TaskKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.project, self.task)
    }
}

/// A random number that identifies a cluster until it is restored, or one run of a worker process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Incarnation(pub u64);

impl fmt::Display for Incarnation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// One run of a worker process.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct WorkerId {
    pub name: WorkerName,
    pub incarnation: Incarnation,
}

/// The id of one attempt at one step, which the API calls its token. A cluster issues each sequence
/// number once, in rising order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AttemptId {
    /// The attempt's number. It is the first field, so that ids keep their order across a restore.
    pub sequence: u64,
    pub cluster: Incarnation,
}

impl fmt::Display for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.cluster, self.sequence)
    }
}

/// Milliseconds since 1970 on the leader's wall clock. That clock may jump, so expiry goes by the
/// cluster's `Age` instead.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Timestamp(pub u64);

impl Timestamp {
    /// Days since 1970, in UTC.
    pub fn day(self) -> u64 {
        self.0 / (24 * 60 * 60 * 1000)
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Later years do not fit the form, and a wrong clock on the leader can name one.
        const END_OF_9999_MS: u64 = 253_402_300_799_000;
        let since_1970 = std::time::Duration::from_millis(self.0.min(END_OF_9999_MS));
        humantime::format_rfc3339_seconds(std::time::UNIX_EPOCH + since_1970).fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn task_ids_are_safe_in_refs_and_paths() {
        for good in ["t1", "PROJ-42", "v1.2_fix"] {
            assert!(good.parse::<TaskId>().is_ok(), "{good}");
        }
        for bad in ["", "-x", ".x", "a/b", "a..b", "a.", "a.lock", "a b", "é", &"x".repeat(65)] {
            assert!(bad.parse::<TaskId>().is_err(), "{bad}");
        }
    }

    #[test]
    fn branch_names_follow_git() {
        for good in ["main", "feature/#12-café", "a@b", "release/1.0"] {
            assert!(good.parse::<BranchName>().is_ok(), "{good}");
        }
        for bad in ["--upload-pack=x", "a:b", "a b", "a//b", "a/", "a/.b", "a*", "a@{1}", "HEAD"] {
            assert!(bad.parse::<BranchName>().is_err(), "{bad}");
        }
    }
}
