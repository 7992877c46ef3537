//! Every rule of gateraft, as one deterministic function: [`State::apply`].
//!
//! This crate has no I/O, clock, randomness or hash order. A bad command yields a [`Rejection`]
//! and changes nothing; it never panics, because a panic would repeat on every replica.
//!
//! The serde names of the types here are the stored format: see [`format`].

mod agent;
mod apply;
mod auth;
mod cluster;
mod command;
mod config;
mod draft;
mod evidence;
mod follow_up;
pub mod format;
mod gate;
mod ids;
mod index;
mod invariants;
mod issue;
mod journal;
pub mod limits;
mod merge;
mod money;
mod outage;
mod project;
mod pull_request;
mod red_base;
mod stack;
mod state;
mod step;
mod store;
mod task;

pub use agent::fallback::FallbackCause;
pub use agent::{AgentEvent, AgentId, AgentOrigin, AgentStatus, Crashes, DevAgent};
pub use auth::{AccessToken, Grant, Role};
pub use cluster::abilities::{Abilities, Capabilities};
pub use cluster::retention::{Age, ClusterSettings};
pub use command::client::ClientCommand;
pub use command::invalid::Invalid;
pub use command::rejection::{Counted, Rejection, Wanted};
pub use command::{Command, Entry, Failure, Outcome, Reply, RescueCause};
pub use config::{
    AgentConfig, ApiBytes, Ceilings, FallbackConfig, ForgeConfig, ForgeKind, GateConfig,
    ProjectConfig, Repository, StoredConfig,
};
pub use draft::{Draft, HeldDraft, SavedWork};
pub use evidence::flaky::FlakyTest;
pub use evidence::runs::{CheckRun, KeptRun};
pub use evidence::{CheckOutcome, CheckResult, Concern, Evidence, TestChanges, TestCounts};
pub use format::upgrade::Feature;
pub use gate::states::{Action, Correction, GateState, GateStep, RegistryEntry};
pub use gate::verdict::{Decision, Finding, Severity, Skip, Verdict};
pub use ids::{
    Actor, AttemptId, BranchName, Capability, CheckKey, CheckName, CommitId, ConcernKind,
    FailureKey, GateName, Incarnation, Label, Labels, ModuleName, ProjectId, RequestId, TaskId,
    TaskKey, Timestamp, TokenHash, WebhookName, WorkerId, WorkerName,
};
pub use issue::{Issue, IssueChange};
pub use journal::webhook::{Webhook, WebhookFormat, WebhookTarget};
pub use journal::{ClusterEvent, ClusterEventId, ClusterEventKind, Journal, OperatorAction};
pub use merge::late::DoubtfulPush;
pub use merge::line::{Build, Link, MergeLine, Stage, Turn};
pub use merge::{Base, BuiltCommit, Candidate, CandidateStage, MergeResult, QueuedMerge, Way};
pub use money::{Budget, Money};
pub use outage::{Outage, OutageWait, Service};
pub use project::Project;
pub use pull_request::checks::FailedChecks;
pub use pull_request::poll::{ObservedPullRequest, OtherNews, PullRequestChange};
pub use pull_request::queue::{QueueCommit, QueuePlace};
pub use pull_request::{PullRequest, PullRequestState, SubmittedPullRequest, TrackedPullRequest};
pub use red_base::{BaseWait, RedBase};
pub use state::{State, Worker};
pub use step::suspension::{
    LastSuspension, PermissionId, Suspension, SuspensionCause, SuspensionStage,
};
pub use step::{Answer, Attempt, Ending, Step, StepKind, StepState};
pub use task::edit::TaskEdit;
pub use task::event::{TaskEvent, TaskEventKind};
pub use task::import::{ImportMode, Imported};
pub use task::phase::{Block, BlockOrigin, Phase, Status};
pub use task::reason::Reason;
pub use task::review::ReviewKind;
pub use task::search::{Matches, Search};
pub use task::spec::{TaskField, TaskOptions, TaskSpec};
pub use task::wait_reason::WaitReason;
pub use task::{Revision, Task};
