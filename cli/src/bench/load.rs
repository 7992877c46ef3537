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

use super::crew::Crew;
use super::gauges::Gauges;
use super::report::{Report, Sample};
use super::{INTERRUPTED, STALL};
use crate::args::LoadArgs;
use crate::query;

/// Below what a leader lets wait, so that none is refused.
const TASKS_BEING_SUBMITTED: usize = 1_000;
const TICK: Duration = Duration::from_millis(5);
const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);
const LARGEST_QUOTA: u64 = 8 << 30;

pub(super) async fn run(
    args: &LoadArgs,
    mut crew: Crew<'_>,
    gauges: Option<Gauges>,
    interrupted: impl Future<Output = ()>,
) -> Result<Report> {
    let measured = tokio::select! {
        () = interrupted => Err(anyhow!(INTERRUPTED)),
        measured = set_up_and_measure(args, &mut crew, gauges) => measured,
    };
    let dismissed = crew.dismiss().await;
    measured.and_then(|report| dismissed.map(|()| report))
}

async fn set_up_and_measure(
    args: &LoadArgs,
    crew: &mut Crew<'_>,
    gauges: Option<Gauges>,
) -> Result<Report> {
    let empty_memory_bytes = gauges.as_ref().and_then(Gauges::memory).map(|(now, _)| now);
    crew.hire(args.workers, args.slots).await?;
    if gauges.is_some() {
        let retention_ms = args.retention.map(|time| time.as_millis() as u64);
        let (quota_bytes, request_id) = (Some(LARGEST_QUOTA), String::new());
        let settings = ConfigureClusterRequest { request_id, retention_ms, quota_bytes };
        crew.client.configure_cluster(settings).await?;
    }
    let before = crew.client.cluster_status().await?;
    let (in_flight, workers) = (args.in_flight, args.workers);
    let mut load = Load {
        args,
        crew,
        gauges,
        leader: before.leader().into(),
        report: Report { in_flight, workers, empty_memory_bytes, ..Report::default() },
        open: HashMap::new(),
        writes: JoinSet::new(),
        closings: JoinSet::new(),
        submitted: 0,
        began: Instant::now(),
        last_snapshots: BTreeMap::new(),
    };
    load.measure().await?;
    let Load { mut report, gauges, .. } = load;
    report.peak_memory_bytes = gauges.and_then(|gauges| gauges.memory()).map(|(_, peak)| peak);
    report.elections = crew.client.cluster_status().await?.term - before.term;
    Ok(report)
}

struct Load<'a> {
    args: &'a LoadArgs,
    crew: &'a Crew<'a>,
    gauges: Option<Gauges>,
    leader: String,
    report: Report,
    /// When each task in flight was submitted, by its id.
    open: HashMap<String, Instant>,
    /// Each gives the time at which it began, and how long it took.
    writes: JoinSet<Result<(Instant, Duration), ClientError>>,
    /// The calls that mark tasks done.
    closings: JoinSet<Result<MarkTaskDoneResponse, ClientError>>,
    submitted: u64,
    began: Instant,
    /// When each replica was last seen building a snapshot.
    last_snapshots: BTreeMap<&'static str, Instant>,
}

impl Load<'_> {
    async fn measure(&mut self) -> Result<()> {
        let from_now = WatchRequest {
            project: Some(self.crew.project.clone()),
            types: ["task.awaiting_user", "task.rescued", "task.blocked"].map(Into::into).into(),
            cursor: String::new(),
        };
        // A backlog builds up before anything starts, so that it is there for all of the measuring.
        if self.args.in_flight as usize > TASKS_BEING_SUBMITTED && self.args.rate.is_none() {
            self.build_backlog().await?;
        }
        let mut events = query::events(&self.crew.client, from_now).await?;
        self.crew.set_paused(false).await?;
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
                    self.see(event)?;
                    last_pass = Instant::now();
                },
                Some(write) = self.writes.join_next() => self.note_write(write??),
                Some(closed) = self.closings.join_next() => drop(closed??),
                _ = ticks.tick() => {
                    let building = self.gauges.iter().flat_map(Gauges::building_a_snapshot);
                    self.last_snapshots.extend(building.map(|name| (name, Instant::now())));
                }
                _ = samples.tick() => {
                    ensure!(last_pass.elapsed() < STALL, "no task has moved for {STALL:?}");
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
        self.crew.set_paused(true).await?;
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
        let (batch, crew) = (u64::from(self.args.batch), self.crew);
        while self.writes.len() < TASKS_BEING_SUBMITTED / batch as usize {
            let room = (self.args.in_flight as usize)
                .saturating_sub(self.open.len() + self.closings.len())
                as u64;
            let count = room.min(due.saturating_sub(self.submitted)).min(batch);
            let numbers = self.submitted + 1..=self.submitted + count;
            let tasks: Vec<_> = numbers.map(Crew::new_task).collect();
            self.submitted += count;
            self.open.extend(tasks.iter().map(|task| (task.id.clone(), Instant::now())));
            let (client, project) = (crew.client.clone(), crew.project.clone());
            match count {
                0 => return,
                1 => {
                    let request = crew.submission(self.submitted);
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

    /// A write during only a follower's snapshot is neither the usual case nor the hard one.
    fn note_write(&mut self, (began, took): (Instant, Duration)) {
        let overlaps = |seen: &Instant| *seen + TICK >= began;
        if self.last_snapshots.get(&*self.leader).is_some_and(overlaps) {
            self.report.write_in_snapshot.add(took);
        } else if !self.last_snapshots.values().any(overlaps) {
            self.report.write.add(took);
        }
    }

    fn see(&mut self, event: ClusterEvent) -> Result<()> {
        match &*event.r#type {
            "task.awaiting_user" => {
                let id = event.task.unwrap_or_default();
                let submitted =
                    self.open.remove(&id).with_context(|| format!("{id} passed twice"))?;
                self.report.task.add(submitted.elapsed());
                self.report.tasks += 1;
                if self.args.retention.is_some() {
                    let (client, project) = (self.crew.client.clone(), self.crew.project.clone());
                    let task = Some(TaskRef { project, id });
                    let request = MarkTaskDoneRequest { task, ..Default::default() };
                    self.closings.spawn(async move { client.mark_task_done(request).await });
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
            memory_bytes: self.gauges.as_ref().and_then(Gauges::memory).map(|(now, _)| now),
            disk_bytes: self.gauges.as_ref().map(Gauges::disk_bytes),
        });
    }
}
