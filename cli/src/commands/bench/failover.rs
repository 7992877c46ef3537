//! `gateraft bench failover`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::{ValueEnum, value_parser};
use gateraft_proto::v1::ClusterStatusResponse;
use rustix::process::Signal;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::bench::times::Times;
use crate::bench::workers::WorkerPool;
use crate::bench::{Connect, on_new_cluster, within_stall_limit};
use crate::command_line::Globals;
use crate::local_cluster::{LocalCluster, wait_for_status};
use crate::output::terminal::Format;

/// The range of the random wait before each signal. It lets the signal fall anywhere between two
/// heartbeats of an idle cluster.
const QUIET_MS: std::ops::Range<u64> = 400..700;

/// Time from a signal to the leader until a worker gets the next step
#[derive(clap::Args)]
#[command(after_help = "gateraft bench failover")]
pub struct Args {
    /// `stop` freezes the leader, which looks like a dead machine to the others
    #[arg(long, default_value = "kill", ignore_case = true)]
    signal: StopSignal,
    /// How many leaders to take down
    #[arg(long, default_value_t = 20, value_parser = value_parser!(u32).range(1..))]
    trials: u32,
    #[arg(from_global)]
    dir: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum StopSignal {
    Kill,
    Term,
    Stop,
}

pub async fn run(Args { signal, trials, dir }: Args, globals: &Globals) -> Result<()> {
    on_new_cluster(dir, async |cluster, connect| {
        measure(cluster, connect, signal, trials, globals.format()).await
    })
    .await
}

async fn measure(
    cluster: &mut LocalCluster,
    connect: Connect<'_>,
    stop_signal: StopSignal,
    trials: u32,
    format: Format,
) -> Result<()> {
    let mut pool = WorkerPool::new(connect)?;
    pool.start(1, 1).await?;
    let (name, signal) = match stop_signal {
        StopSignal::Kill => ("SIGKILL", Signal::KILL),
        StopSignal::Term => ("SIGTERM", Signal::TERM),
        StopSignal::Stop => ("SIGSTOP", Signal::STOP),
    };
    let mut times = Times::default();
    for trial in 0..trials.into() {
        within_stall_limit("come to rest", wait_for_status(&pool.client, is_idle)).await?;
        sleep(Duration::from_millis(rand::random_range(QUIET_MS))).await;
        let old =
            within_stall_limit("keep a leader", wait_for_status(&pool.client, |_| true)).await?;
        let submission = pool.submission(trial);
        let task = submission.task.clone();
        let began = Instant::now();
        cluster.signal(old.leader(), signal)?;
        let dispatch = async {
            if let StopSignal::Term = stop_signal {
                // Until it has handed over, the old leader could dispatch the task itself.
                let is_gone = |status: &ClusterStatusResponse| status.term > old.term;
                wait_for_status(&pool.client, is_gone).await;
            }
            pool.client.submit_task(submission).await?;
            pool.wait_for_dispatch(task).await
        };
        within_stall_limit("dispatch a step", dispatch).await??;
        times.add(began.elapsed());
        cluster.kill(old.leader())?;
        cluster.start_replica(old.leader())?;
    }
    pool.stop().await?;
    let text = format!("From {name} to the next dispatch: {times}");
    Ok(format.print(&text, json!({"signal": name, "failover": times}))?)
}

fn is_idle(status: &ClusterStatusResponse) -> bool {
    status.members.iter().all(|member| member.reachable && member.lag == Some(0))
        && status.workers.iter().all(|worker| worker.connected && worker.running == 0)
}
