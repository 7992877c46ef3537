//! The limits that the rules apply. `docs/limits.md` lists them for users.
//!
//! Replicas that disagree on one of these diverge, so a change needs a [`crate::Feature`]. Limits on
//! the size of input are not rules: they are in the node's `admission/limits.rs`.

// The lengths of names, which are checked only when a name is parsed.
pub const NAME_BYTES: usize = 64;
pub const CAPABILITY_BYTES: usize = 128;
pub const BRANCH_BYTES: usize = 255;
pub const REQUEST_ID_BYTES: usize = 128;

pub const PROJECTS: usize = 1_000;
/// The most agents of a project, over all its modules.
pub const AGENTS: usize = 10_000;
pub const TASKS: usize = 1_000_000;
pub const WORKERS: usize = 10_000;
/// The most access tokens, including the revoked ones.
pub const ACCESS_TOKENS: usize = 100_000;
pub const WEBHOOKS: usize = 32;

/// The most attempts of a task. This also bounds its verdicts, revisions and stored answers, since
/// each comes from one attempt.
pub const ATTEMPTS_PER_TASK: usize = 500;
/// The most reviews of a task's pull request that are acted on.
pub const REVIEWS: usize = 500;

// How many of the newest are kept. Older ones are dropped.
pub const NOTES_PER_TASK: usize = 20;
pub const EVENTS_PER_TASK: usize = 2_000;
pub const EVENTS_PER_PROJECT: usize = 200;
/// The size of the checks' results that a project keeps for reuse.
pub const CHECK_RUN_BYTES: usize = 8 << 20;
pub const FLAKY_TESTS: usize = 100;
pub const DAYS_OF_SPEND: usize = 8;
/// The attempts of a dev step at whose refs the next one looks for finished work.
pub const UNHEARD_ATTEMPTS: usize = 5;
/// The expired tasks, over all projects, that are known to have landed.
pub const LANDED_TASKS: usize = 250_000;
/// The most events in the journal. The oldest is dropped even if it has not expired, or a webhook
/// has yet to get it.
pub const CLUSTER_EVENTS: usize = 100_000;
/// How many client requests are remembered, with their outcomes.
pub const REQUEST_WINDOW: usize = 50_000;

/// The most that one entry adds to the cluster's age.
pub const AGE_STEP_MS: u64 = 60 * 60 * 1000;
/// The most tasks that one `Expire` removes.
pub const EXPIRED_AT_ONCE: usize = 1_000;

/// The wait before each new try of a step that reached no result. After the last, the task blocks.
pub const RETRY_DELAYS_MS: [u64; 2] = [2_000, 5_000];
/// How many rescues of one step block its task, since the step may be what stops its workers.
pub const RESCUES_PER_STEP: u32 = 5;
/// How many crashes in one step block its task, since the task may be what crashes its agents.
pub const CRASHES_PER_STEP: u32 = 5;
/// How many crashes in a row stop a module. It then gets no fresh agent until a person rearms it.
pub const CRASHES_IN_A_ROW: u32 = 3;
/// How many blocked tasks in a row halt an agent.
pub const BLOCKS_IN_A_ROW: usize = 3;
/// How many newer tasks may start ahead of the oldest one that waits, for their priority.
pub const TIMES_PASSED: u32 = 10;
/// How often one command to merge brings the change up to date and gates it again.
pub const UPDATES_PER_MERGE: u32 = 3;
/// The conflict at which a command to merge that came ahead of time stops covering the task.
pub const EARLY_MERGE_CONFLICTS: u32 = 3;
/// The least and the most changes of a merge line that are gated at a time.
pub const MERGE_WINDOW: [usize; 2] = [4, 1_000];
/// How many batches a line's window has at first.
pub const FIRST_CANDIDATES: usize = 4;
/// The most changes that one step adds to a line's chain, unless a batch is larger.
pub const BUILT_AT_ONCE: usize = 20;
/// The most candidates that a failed one is split into at a time.
pub const SPLITS_AT_ONCE: usize = 16;
/// The most pushes that are watched because they may land late. The oldest is dropped.
pub const DOUBTFUL_PUSHES: usize = 1_000;

/// The first and the longest wait of a step that a forge has put off. The wait doubles each time.
pub const POSTPONEMENT_MS: [u64; 2] = [1_000, 5 * 60 * 1000];
/// The longest wait that a forge can ask for. GitHub's own limits last an hour.
pub const LONGEST_RETRY_AFTER_MS: u64 = 2 * 60 * 60 * 1000;
/// How many postponed attempts of a step are kept. Each later one replaces the one before, so that
/// no outage uses up a task's attempts.
pub const KEPT_POSTPONEMENTS: u32 = 12;
/// The first and the longest wait for a remote that is away. The wait doubles each time.
pub const REMOTE_WAIT_MS: [u64; 2] = [1_000, 30_000];
/// The same for a model's provider that names no end.
pub const PROVIDER_WAIT_MS: [u64; 2] = [5_000, 10 * 60 * 1000];
/// The longest wait that a provider can name. Some limits last a week.
pub const LONGEST_NAMED_WAIT_MS: u64 = 8 * 24 * 60 * 60 * 1000;
/// How long the first agent's provider must be out for `[agent.fallback]` to take over.
pub const LONG_OUTAGE_MS: u64 = 10 * 60 * 1000;
/// The first and the longest wait for a red base that does not move. The wait doubles each time.
pub const BASE_WAIT_MS: [u64; 2] = [10 * 60 * 1000, 6 * 60 * 60 * 1000];
/// The most failures of a project's base that have a mender at one time.
pub const MENDERS: usize = 1_000;

/// The first wait, doubled this many times, and at most the longest.
pub(crate) fn doubled_wait([first, longest]: [u64; 2], times: u32) -> u64 {
    (first << times.min(20)).min(longest)
}
