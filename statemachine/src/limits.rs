//! Every limit of the replicated state. `docs/limits.md` lists them for users.
//!
//! These are rules: replicas that disagree on one diverge, so a change needs a new
//! [`crate::codec::VERSION`].

pub const NAME_BYTES: usize = 64;
pub const BRANCH_BYTES: usize = 255;
pub const REQUEST_ID_BYTES: usize = 128;
pub const TITLE_BYTES: usize = 1024;
pub const PROMPT_BYTES: usize = 256 * 1024;
pub const REPO_BYTES: usize = 2048;
pub const COMMAND_BYTES: usize = 8 * 1024;
pub const INSTRUCTIONS_BYTES: usize = 64 * 1024;
/// All the settings of a project, as they are stored.
pub const PIPELINE_BYTES: usize = 1024 * 1024;
/// Of a list in a project's settings, such as `args` or `paths`.
pub const LIST_ENTRIES: usize = 1_000;
pub const LABELS: usize = 64;
pub const ITERATIONS: u32 = 100_000;
pub const REASON_BYTES: usize = 8 * 1024;
/// A person's note or comment for the agent.
pub const NOTE_BYTES: usize = 16 * 1024;
/// Older notes are dropped.
pub const NOTES_PER_TASK: usize = 20;
pub const FINDINGS: usize = 200;
/// All the text of one verdict's findings.
pub const FINDINGS_BYTES: usize = 64 * 1024;
pub const SKIP_REASON_BYTES: usize = 512;

pub const PROJECTS: usize = 1_000;
pub const GATES: usize = 16;
/// Over all gates of a project.
pub const CHECKS: usize = 64;
pub const MODULES: usize = 64;
/// Over all modules of a project.
pub const AGENTS: usize = 10_000;
pub const CHECK_RETRIES: u32 = 10;
pub const GATE_CORRECTIONS: u32 = 100;
pub const TIMEOUT_MS: u64 = 7 * 24 * 60 * 60 * 1000;

pub const TASKS: usize = 1_000_000;
pub const DEPENDENCIES: usize = 100;
pub const IMPORTED_TASKS: usize = 10_000;
/// All the text of one import, which must fit in one message between replicas.
pub const IMPORT_BYTES: usize = 2 * 1024 * 1024;
/// Bounds a task's verdicts, revisions and stored answers too: each comes from one attempt.
pub const ATTEMPTS_PER_TASK: usize = 500;
/// Older events are dropped.
pub const EVENTS_PER_TASK: usize = 2_000;
pub const EVENTS_PER_PROJECT: usize = 200;
pub const DAYS_OF_SPEND: usize = 8;

pub const WORKERS: usize = 10_000;
pub const WORKER_SLOTS: u32 = 1_024;

/// Revoked ones count.
pub const ACCESS_TOKENS: usize = 100_000;
pub const WEBHOOKS: usize = 32;
/// Older ones are dropped, whatever the retention and whoever is owed them.
pub const NOTICES: usize = 100_000;
pub const AGE_STEP_MS: u64 = 60 * 60 * 1000;
pub const EXPIRED_AT_ONCE: usize = 1_000;
pub const SHORTEST_RETENTION_MS: u64 = 1_000;
/// Half of what a snapshot may be, since running tasks go on growing.
pub const LARGEST_QUOTA: u64 = 8 << 30;

/// How many of the newest client requests are remembered, with their answers.
pub const REQUEST_WINDOW: usize = 50_000;
/// The wait before each new try of a step that reached no result. After the last, the task blocks.
pub const RETRY_DELAYS_MS: [u64; 2] = [2_000, 5_000];
/// The rescue with this number blocks the task, since the step may be what kills its workers.
pub const RESCUES_PER_STEP: u32 = 5;
/// The crash with this number blocks the task, since the task may be what kills its agents.
pub const CRASHES_PER_STEP: u32 = 5;
/// So many crashes of a module's agents, and no fresh one starts until a person says so.
pub const CRASHES_IN_A_ROW: u32 = 3;
/// So many blocked tasks halt their agent.
pub const BLOCKS_IN_A_ROW: usize = 3;
/// How often one command to merge brings the change up to date and gates it again.
pub const UPDATES_PER_MERGE: u32 = 3;

/// For each task. Later ones are not acted on.
pub const REVIEWS: usize = 500;
pub const POLL_INTERVAL_MS: std::ops::RangeInclusive<u64> = 1_000..=60 * 60 * 1000;
/// The wait of a step that GitHub puts off doubles from the first of these to the second.
pub const POSTPONEMENT_MS: [u64; 2] = [1_000, 5 * 60 * 1000];
/// GitHub's own limits last an hour.
pub const LONGEST_RETRY_AFTER_MS: u64 = 2 * 60 * 60 * 1000;
/// Past this, each such try replaces the last, so that no outage uses up a task's attempts.
pub const KEPT_POSTPONEMENTS: u32 = 12;
