//! The names of the things that a worker can do. A step goes only to a worker that has all it needs.
//!
//! A worker ignores a field that it does not know. So a new key of the config that a worker must
//! obey gets a name here, and admission asks for it wherever the key is set.

pub const DEV_STEP: &str = "step.dev";
pub const GATE_STEP: &str = "step.gate";
pub const REBASE_STEP: &str = "step.rebase";
pub const MERGE_STEP: &str = "step.merge";
pub const GITHUB: &str = "github";
pub const SETUP: &str = "setup";
pub const PROTECTED_PATHS: &str = "protected_paths";
pub const RUN_AGENT: &str = "agent.run";
pub const ACP_AGENT: &str = "agent.acp";
pub const RUN_CHECK: &str = "check.run";
pub const JUNIT_CHECK: &str = "check.junit";
pub const SCAN_CHECK: &str = "check.scan";
pub const REVIEW_CHECK: &str = "check.review";
pub const SECRETS_BEFORE_PUSH: &str = "secrets_before_push";
pub const DRAFTS: &str = "drafts";
pub const EVIDENCE: &str = "evidence";
pub const MERGE_QUEUE: &str = "merge_queue";
pub const STACKS: &str = "stacks";
pub const FORGES: &str = "forges";

/// How the name starts that says which sandbox a worker has, as in `sandbox.landlock`.
pub const SANDBOX: &str = "sandbox.";
/// How each name starts that says what that sandbox enforces, as in `protects.signals`.
pub const PROTECTS: &str = "protects.";

/// All but those of sandboxes, presets and built-in checks.
pub const FIXED: [&str; 19] = [
    DEV_STEP,
    GATE_STEP,
    REBASE_STEP,
    MERGE_STEP,
    GITHUB,
    SETUP,
    PROTECTED_PATHS,
    RUN_AGENT,
    ACP_AGENT,
    RUN_CHECK,
    JUNIT_CHECK,
    SCAN_CHECK,
    REVIEW_CHECK,
    SECRETS_BEFORE_PUSH,
    DRAFTS,
    EVIDENCE,
    MERGE_QUEUE,
    STACKS,
    FORGES,
];

pub fn preset(name: &str) -> String {
    format!("preset.{name}")
}

pub fn builtin(name: &str) -> String {
    format!("builtin.{name}")
}
