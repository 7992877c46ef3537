//! Every rule of gateraft, as one deterministic function: [`State::apply`].
//!
//! This crate has no I/O, clock, randomness or hash order. A bad command yields a [`Rejection`]
//! and changes nothing; it never panics, because a panic would repeat on every replica.
//!
//! The serde names of the types here are the stored format: see [`codec`].

mod access;
mod agent;
mod check;
pub mod codec;
mod command;
mod event;
mod gate_states;
mod github;
mod ids;
mod index;
mod invariants;
mod journal;
pub mod limits;
mod merge;
mod money;
mod pipeline;
mod project;
mod pull_request;
mod ready;
mod refs;
mod rejection;
mod request;
mod request_window;
mod retention;
mod rules;
mod search;
mod state;
mod step;
mod suspension;
mod task;
mod task_row;
mod tool;
mod verdict;
mod waiting;
mod webhook;

pub use access::{AccessToken, Grant, Role};
pub use agent::{AgentEvent, AgentId, AgentStatus, Crashes, DevAgent, Tenure};
pub use check::{Check, CheckKind};
pub use command::{Command, Entry, Failure, Outcome, Reply, RescueCause};
pub use event::{Event, EventKind};
pub use gate_states::{Action, Correction, GateState, GateStep, Running};
pub use github::{GitHub, MergeMethod};
pub use ids::{
    Actor, BranchName, CheckName, CommitId, GateName, Incarnation, Label, Labels, ModuleName,
    ProjectId, RequestId, TaskId, TaskKey, Timestamp, Token, TokenHash, WebhookName, WorkerId,
    WorkerName,
};
pub use journal::{Happening, Journal, Notice, NoticeId, Order};
pub use merge::{Base, Merge, MergeResult};
pub use money::{Budget, Money};
pub use pipeline::{Agent, Ceilings, Gate, Pipeline};
pub use project::Project;
pub use pull_request::{News, Pull, PullRequest, PullState, Sighting, SubmittedPull};
pub use rejection::{Invalid, Rejection};
pub use request::Request;
pub use retention::{Age, Settings};
pub use search::{Matches, Search};
pub use state::{State, Worker};
pub use step::{Answer, Attempt, Ending, Place, Step, StepKind};
pub use suspension::{ApprovalId, Suspension, Wait, WaitCause, WaitStage};
pub use task::{Block, Origin, Phase, Revision, Status, Task, TaskSpec};
pub use tool::{Access, AgentTool, Exception, Price, Program, Scan, Scanner, Severity};
pub use verdict::{Decision, Finding, Skip, Verdict};
pub use waiting::Waiting;
pub use webhook::{Webhook, WebhookFormat, WebhookTarget};
