//! Metrics for Prometheus. Only the leader reports those that describe the replicated state, so
//! that a sum over all replicas counts nothing twice.

use std::collections::BTreeMap;

use gateraft_statemachine::{CandidateStage, State, WaitReason};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::convert;
use crate::leader::{Leader, Leadership};
use crate::replica::Replica;

type Labels = Vec<(&'static str, String)>;

struct Metrics(Registry);

impl Metrics {
    fn gauge(&mut self, name: &str, help: &str, value: impl TryInto<i64>) {
        let gauge = Gauge::<i64>::default();
        gauge.set(value.try_into().unwrap_or(i64::MAX));
        self.0.register(name, help, gauge);
    }

    /// Adds a gauge with one value for each set of labels. Label values are validated names, so
    /// they need no escaping.
    fn gauges(&mut self, name: &str, help: &str, rows: impl IntoIterator<Item = (Labels, u64)>) {
        let family = Family::<Labels, Gauge>::default();
        for (labels, value) in rows {
            family.get_or_create(&labels).set(value.try_into().unwrap_or(i64::MAX));
        }
        self.0.register(name, help, family);
    }
}

/// The metrics as text. They have the projects' names and their spend only if the caller `may_view`.
pub(super) fn render(replica: &Replica, leadership: &Leadership, may_view: bool) -> String {
    let mut metrics = Metrics(Registry::with_prefix("gateraft"));
    let leading = leadership.with_quorum(replica);
    of_replica(&mut metrics, replica, leading.is_some());
    if let Some(leader) = leading {
        let state = replica.view();
        of_projects(&mut metrics, replica, &state, may_view);
        of_work(&mut metrics, replica, &state);
        of_merge_lines(&mut metrics, &state);
        of_cluster(&mut metrics, replica, &leader, &state);
    }
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &metrics.0)
        .expect("a string takes any text");
    text
}

fn of_replica(metrics: &mut Metrics, replica: &Replica, is_leader: bool) {
    let (progress, counters) = (replica.group.progress(), &replica.counters);
    metrics.gauge("is_leader", "Whether this replica leads a quorum", is_leader);
    metrics.gauge(
        "has_leader",
        "Whether this replica is in touch with a leader",
        replica.group.is_in_touch(),
    );
    metrics.gauge("term", "The Raft term", replica.group.term());
    metrics.gauge(
        "applied_index",
        "The last log entry that this replica has applied",
        progress.applied,
    );
    metrics.gauge("voters", "Replicas that vote", progress.voters);
    for (name, help, counter) in [
        ("elections_won", "Terms that this replica has led", &counters.elections),
        ("assignments", "Steps given to workers", &counters.assignments),
        ("rescues", "Steps taken from a worker that was gone", &counters.rescues),
        ("overloads", "Requests refused for want of room", &counters.overloads),
        ("webhook_failures", "Tries to deliver an event that failed", &counters.webhook_failures),
    ] {
        metrics.0.register(name, help, counter.clone());
    }
    metrics.0.register(
        "write_seconds",
        "From a caller's write to its commit",
        counters.write_seconds.clone(),
    );
}

fn of_projects(metrics: &mut Metrics, replica: &Replica, state: &State, may_view: bool) {
    let mut tasks = BTreeMap::<Labels, u64>::new();
    for ((project, status), count) in state.task_counts() {
        let project = may_view.then(|| ("project", project.to_string()));
        let labels = project.into_iter().chain([("status", status.to_string())]);
        *tasks.entry(labels.collect()).or_default() += count;
    }
    metrics.gauges("tasks", "Tasks in the state", tasks);
    if may_view {
        let spent = state.projects().map(|(id, project)| {
            (vec![("project", id.to_string())], project.spent_on(replica.now()).micros)
        });
        metrics.gauges(
            "spent_today_micros",
            "Millionths of a dollar spent since midnight UTC",
            spent,
        );
    }
}

fn of_work(metrics: &mut Metrics, replica: &Replica, state: &State) {
    let steps = [("in_progress", true), ("dispatch_pending", false)].map(|(step, in_progress)| {
        (
            vec![("step", step.to_owned())],
            convert::gate_state_count(state, replica.now(), in_progress),
        )
    });
    metrics.gauges(
        "gate_states",
        "Gate cycles in flight",
        steps.clone().map(|(step, rows)| (step, rows.count)),
    );
    let ages = steps.map(|(step, rows)| (step, rows.oldest_age_ms() / 1000));
    metrics.gauges(
        "gate_state_oldest_seconds",
        "The age of the oldest gate cycle that is not suspended",
        ages,
    );
    metrics.gauge(
        "approvals",
        "Requests for a permission that wait for a person",
        state.permission_requests().count(),
    );
}

/// Sums over all lines, since a line has no name but its repository's address.
fn of_merge_lines(metrics: &mut Metrics, state: &State) {
    use CandidateStage::{Failed, Gating, Landing, Passed};
    let tasks = state.merge_lines().flat_map(|(base, _)| state.tasks_in_line(base));
    metrics.gauge("merge_line_tasks", "Tasks in a merge line", tasks.count());
    let lines = || state.merge_lines().filter_map(|(_, line)| line);
    metrics.gauge(
        "merge_window",
        "Changes of the merge lines that may be gated at a time",
        lines().map(|line| line.window).sum::<usize>(),
    );
    let candidates = Vec::from_iter(lines().flat_map(|line| line.candidates()));
    let stages = [Gating, Passed, Failed, Landing].map(|stage| {
        let count = candidates.iter().filter(|it| it.stage == stage).count();
        (vec![("stage", stage.to_string())], count as u64)
    });
    metrics.gauges("merge_candidates", "Candidates of the merge lines", stages);
    let mut waits = BTreeMap::from(["run", "worker", "retry", "other"].map(|cause| (cause, 0)));
    let busy = candidates.iter().filter(|it| matches!(it.stage, Gating | Landing));
    for task in busy.filter_map(|it| state.active_task(&it.task)) {
        let cause = match state.wait_reason(task) {
            WaitReason::Result { .. } => "run",
            WaitReason::FreeWorker(..)
            | WaitReason::AbleWorker(..)
            | WaitReason::CapableWorker(..) => "worker",
            WaitReason::Retry { .. } | WaitReason::Outage { .. } => "retry",
            _ => "other",
        };
        *waits.entry(cause).or_default() += 1;
    }
    let waits = waits.into_iter().map(|(cause, count)| (vec![("waits_for", cause.into())], count));
    metrics.gauges(
        "merge_candidate_waits",
        "What the candidates that are under way wait for",
        waits,
    );
    metrics.gauge(
        "doubtful_pushes",
        "Pushes to a base that were given up, and may still land",
        state.doubtful_pushes().count(),
    );
}

fn of_cluster(metrics: &mut Metrics, replica: &Replica, leader: &Leader, state: &State) {
    let connected = leader.connected_workers();
    metrics.gauge("workers_connected", "Workers that have a session", connected.len());
    metrics.gauge(
        "free_slots",
        "Free slots of those workers",
        connected.iter().map(|id| state.free_slots(id)).sum::<usize>(),
    );
    metrics.gauge("paused", "Whether the cluster is paused", state.is_paused());
    metrics.gauge("task_bytes", "What counts toward the quota", state.task_bytes());
    metrics.gauge(
        "quota_bytes",
        "The size at which new tasks are refused",
        state.settings().quota_bytes,
    );
    let replicas: BTreeMap<_, _> = replica
        .group
        .progress()
        .lags
        .into_iter()
        .map(|(name, lag)| (vec![("replica", name)], lag))
        .collect();
    metrics.gauges(
        "replica_lag_entries",
        "Log entries that a replica is not known to hold",
        replicas,
    );
    let end = state.journal().end().number;
    let hooks =
        || state.webhooks().map(|(name, webhook)| (vec![("webhook", name.to_string())], webhook));
    metrics.gauges(
        "webhook_backlog",
        "Events after a webhook's place",
        hooks().map(|(name, hook)| (name, end - hook.delivered)),
    );
    metrics.gauges(
        "webhook_missed",
        "Events dropped before a webhook got them",
        hooks().map(|(name, hook)| (name, hook.missed)),
    );
}
