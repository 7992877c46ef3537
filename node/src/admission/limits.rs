//! The limits on input. `docs/limits.md` lists them for users.
//!
//! Any of these may be lowered. A replica of format 1 still checks them when it applies a command,
//! so a limit may be raised only for clusters that have passed the barrier.

use std::ops::RangeInclusive;

pub use gateraft_proto::report_limits::*;

pub const TITLE_BYTES: usize = 1024;
pub const PROMPT_BYTES: usize = 256 * 1024;
/// The most tasks that one task may depend on.
pub const DEPENDENCIES: usize = 100;
/// The highest priority. The lowest is as far below zero.
pub const PRIORITY: u32 = 1_000;
pub const REPORT_DAYS: u32 = 3_650;
pub const IMPORTED_TASKS: usize = 10_000;
/// The size of all the text in one import, which must fit in one message between replicas.
pub const IMPORT_BYTES: usize = 2 * 1024 * 1024;

/// The size of a whole config, as the API encodes it.
pub const PROJECT_BYTES: usize = 1024 * 1024;
pub const URL_BYTES: usize = 2048;
pub const COMMAND_BYTES: usize = 8 * 1024;
pub const INSTRUCTIONS_BYTES: usize = 64 * 1024;
/// The most entries in one list of a config, such as `args` or `paths`.
pub const LIST_ENTRIES: usize = 1_000;
pub const LABELS: usize = 64;
pub const GATES: usize = 16;
/// The most checks in all of a project's gates together.
pub const CHECKS: usize = 64;
/// The size of one check's result, as the API encodes it.
pub const CHECK_RUN_BYTES: usize = 128 * 1024;
pub const MODULES: usize = 64;
pub const ITERATIONS: u32 = 100_000;
pub const CHECK_RETRIES: u32 = 10;
pub const GATE_CORRECTIONS: u32 = 100;
pub const TIMEOUT_MS: u64 = 7 * 24 * 60 * 60 * 1000;
pub const ISSUE_LABEL_BYTES: usize = 200;
pub const POLL_INTERVAL_MS: RangeInclusive<u64> = 1_000..=60 * 60 * 1000;

pub const WORKER_SLOTS: u32 = 1_024;
/// The most capabilities that one worker may report.
pub const CAPABILITIES: usize = 256;

pub const SHORTEST_RETENTION_MS: u64 = 1_000;
/// The highest quota that can be set. It is half of a snapshot's size limit, since running tasks go
/// on growing after the quota is reached.
pub const LARGEST_QUOTA: u64 = 8 << 30;

/// The most tasks that one command to merge can name.
pub(crate) const MERGED_AT_ONCE: usize = 10_000;
/// The largest `batch` of `[merge]`.
pub(crate) const MERGE_BATCH: u32 = 1_000;
