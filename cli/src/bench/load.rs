//! Keeps a number of tasks in flight, and times each from its submission until the event stream
//! shows it at `awaiting_user`.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::TryStreamExt;
use gateraft_proto::ClientError;
use gateraft_proto::v1::*;
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior, interval};

use super::load_args::LoadArgs;
use super::process_stats::ProcessStats;
use super::report::{LoadReport, Sample};
use super::workers::WorkerPool;
use super::{INTERRUPTED, STALL_LIMIT};
use crate::api::events;

/// The most tasks in submissions that have no answer yet. A leader queues more, so none is refused.
const TASKS_BEING_SUBMITTED: usize = 1_000;
const TICK: Duration = Duration::from_millis(5);
const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);
const LARGEST_QUOTA: u64 = 8 << 30;

pub async fn run(
    args: &LoadArgs,
    mut pool: WorkerPool<'_>,
    stats: Option<ProcessStats>,
    interrupted: impl Future<Output = ()>,
) -> Result<LoadReport> {
    let measured = tokio::select! {
        () = interrupted => Err(anyhow!(INTERRUPTED)),
        measured = set_up_and_measure(args, &mut pool, stats) => measured,
    };
    let stopped = pool.stop().await;
    measured.and_then(|report| stopped.map(|()| report))
}

async fn set_up_and_measure(
    args: &LoadArgs,
    pool: &mut WorkerPool<'_>,
    stats: Option<ProcessStats>,
) -> Result<LoadReport> {
    let empty_memory_bytes = stats.as_ref().and_then(ProcessStats::memory).map(|(now, _)| now);
    pool.start(args.workers, args.slots).await?;
    if stats.is_some() {
        let retention_ms = args.retention.map(|time| time.as_millis() as u64);
        let (quota_bytes, request_id) = (Some(LARGEST_QUOTA), String::new());
        let settings = ConfigureClusterRequest { request_id, retention_ms, quota_bytes };
        pool.client.configure_cluster(settings).await?;
    }
    let before = pool.client.cluster_status().await?;
    let (in_flight, workers) = (args.in_flight, args.workers);
    let mut load = Load {
        args,
        pool,
        stats,
        leader: before.leader().into(),
        report: LoadReport { in_flight, workers, empty_memory_bytes, ..LoadReport::default() },
        in_flight_since: HashMap::new(),
        writes: JoinSet::new(),
        done_calls: JoinSet::new(),
        submitted: 0,
        began: Instant::now(),
        last_snapshots: BTreeMap::new(),
    };
    load.measure().await?;
    let Load { mut report, stats, .. } = load;
    report.peak_memory_bytes = stats.and_then(|stats| stats.memory()).map(|(_, peak)| peak);
    report.elections = pool.client.cluster_status().await?.term - before.term;
    Ok(report)
}

struct Load<'a> {
    args: &'a LoadArgs,
    pool: &'a WorkerPool<'a>,
    stats: Option<ProcessStats>,
    leader: String,
    report: LoadReport,
    /// When each task in flight was submitted, by its id.
    in_flight_since: HashMap<String, Instant>,
    /// The submissions that are under way. Each returns when it began, and how long it took.
    writes: JoinSet<Result<(Instant, Duration), ClientError>>,
    /// The calls that mark tasks done.
    done_calls: JoinSet<Result<MarkTaskDoneResponse, ClientError>>,
    submitted: u64,
    began: Instant,
    /// When each replica was last seen building a snapshot.
    last_snapshots: BTreeMap<&'static str, Instant>,
}

impl Load<'_> {
    async fn measure(&mut self) -> Result<()> {
        let from_now = WatchRequest {
            project: Some(self.pool.project.clone()),
            types: ["task.awaiting_user", "task.rescued", "task.blocked"].map(Into::into).into(),
            cursor: String::new(),
        };
        // A backlog builds up before anything starts, so that it is there for all of the measuring.
        if self.args.in_flight as usize > TASKS_BEING_SUBMITTED && self.args.rate.is_none() {
            self.build_backlog().await?;
        }
        let mut events = events::follow(&self.pool.client, from_now).await?;
        self.pool.set_paused(false).await?;
        let (mut ticks, mut samples) = (interval(TICK), interval(SAMPLE_INTERVAL));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        samples.set_missed_tick_behavior(MissedTickBehavior::Skip);
        self.began = Instant::now();
        let mut last_pass = self.began;
        while self.report.tasks < self.args.tasks || Some(self.began.elapsed()) < self.args.duration
        {
            self.submit_more();
            tokio::select! {
                events = events.try_next() => for event in events?.unwrap_or_default() {
                    self.on_event(event)?;
                    last_pass = Instant::now();
                },
                Some(write) = self.writes.join_next() => self.note_write(write??),
                Some(marked_done) = self.done_calls.join_next() => drop(marked_done??),
                _ = ticks.tick() => {
                    let building = self.stats.iter().flat_map(ProcessStats::building_a_snapshot);
                    self.last_snapshots.extend(building.map(|name| (name, Instant::now())));
                }
                _ = samples.tick() => {
                    ensure!(last_pass.elapsed() < STALL_LIMIT, "no task has moved for {STALL_LIMIT:?}");
                    self.sample();
                }
            }
        }
        self.sample();
        self.report.seconds = self.began.elapsed().as_secs_f64();
        self.report.tasks_per_second = self.report.tasks as f64 / self.report.seconds;
        Ok(())
    }

    async fn build_backlog(&mut self) -> Result<()> {
        self.pool.set_paused(true).await?;
        self.submit_more();
        while let Some(write) = self.writes.join_next().await {
            write??;
            self.submit_more();
        }
        Ok(())
    }

    fn submit_more(&mut self) {
        let due = |rate: u32| (self.began.elapsed().as_secs_f64() * f64::from(rate)) as u64;
        let due = self.args.rate.map_or(u64::MAX, due);
        let (batch, pool) = (u64::from(self.args.batch), self.pool);
        while self.writes.len() < TASKS_BEING_SUBMITTED / batch as usize {
            let room = (self.args.in_flight as usize)
                .saturating_sub(self.in_flight_since.len() + self.done_calls.len())
                as u64;
            let count = room.min(due.saturating_sub(self.submitted)).min(batch);
            let numbers = self.submitted + 1..=self.submitted + count;
            let tasks: Vec<_> = numbers.map(WorkerPool::new_task).collect();
            self.submitted += count;
            self.in_flight_since.extend(tasks.iter().map(|task| (task.id.clone(), Instant::now())));
            let (client, project) = (pool.client.clone(), pool.project.clone());
            match count {
                0 => return,
                1 => {
                    let request = pool.submission(self.submitted);
                    self.write(async move { client.submit_task(request).await.map(drop) });
                }
                _ => {
                    let request = ImportTasksRequest { project, tasks, ..Default::default() };
                    self.write(async move { client.import_tasks(request).await.map(drop) });
                }
            }
        }
    }

    fn write(&mut self, call: impl Future<Output = Result<(), ClientError>> + Send + 'static) {
        let began = Instant::now();
        self.writes.spawn(async move { call.await.map(|()| (began, began.elapsed())) });
    }

    /// Records a write's latency, apart if the leader was building a snapshot. A write that
    /// overlaps only a follower's snapshot belongs in neither figure.
    fn note_write(&mut self, (began, took): (Instant, Duration)) {
        let overlaps = |seen: &Instant| *seen + TICK >= began;
        if self.last_snapshots.get(&*self.leader).is_some_and(overlaps) {
            self.report.write_in_snapshot.add(took);
        } else if !self.last_snapshots.values().any(overlaps) {
            self.report.write.add(took);
        }
    }

    fn on_event(&mut self, event: ClusterEvent) -> Result<()> {
        match &*event.r#type {
            "task.awaiting_user" => {
                let id = event.task.unwrap_or_default();
                let submitted = self
                    .in_flight_since
                    .remove(&id)
                    .with_context(|| format!("{id} passed twice"))?;
                self.report.task.add(submitted.elapsed());
                self.report.tasks += 1;
                if self.args.retention.is_some() {
                    let (client, project) = (self.pool.client.clone(), self.pool.project.clone());
                    let task = Some(TaskRef { project, id });
                    let request = MarkTaskDoneRequest { task, ..Default::default() };
                    self.done_calls.spawn(async move { client.mark_task_done(request).await });
                }
            }
            "task.rescued" => self.report.rescues += 1,
            "task.blocked" => bail!("{} is {}", event.task(), event.message),
            _ => {}
        }
        Ok(())
    }

    fn sample(&mut self) {
        self.report.samples.push(Sample {
            seconds: self.began.elapsed().as_secs_f64(),
            tasks: self.report.tasks,
            memory_bytes: self.stats.as_ref().and_then(ProcessStats::memory).map(|(now, _)| now),
            disk_bytes: self.stats.as_ref().map(ProcessStats::disk_bytes),
        });
    }
}
