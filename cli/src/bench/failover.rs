//! From the loss of a leader to the next dispatch.

use std::time::Duration;

use anyhow::Result;
use gateraft_proto::v1::ClusterStatusResponse;
use rustix::process::Signal;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::crew::Crew;
use super::times::Times;
use super::{Connect, within_stall};
use crate::args::Blow;
use crate::stage::{Stage, status_when};
use crate::terminal::Format;

/// Before each blow, so that it falls anywhere between two heartbeats of a quiet cluster.
const QUIET_MS: std::ops::Range<u64> = 400..700;

pub(super) async fn run(
    stage: &mut Stage,
    connect: Connect<'_>,
    blow: Blow,
    trials: u32,
    format: Format,
) -> Result<()> {
    let mut crew = Crew::new(connect)?;
    crew.hire(1, 1).await?;
    let (name, signal) = match blow {
        Blow::Kill => ("SIGKILL", Signal::KILL),
        Blow::Term => ("SIGTERM", Signal::TERM),
        Blow::Stop => ("SIGSTOP", Signal::STOP),
    };
    let mut times = Times::default();
    for trial in 0..trials.into() {
        within_stall("come to rest", status_when(&crew.client, is_at_rest)).await?;
        sleep(Duration::from_millis(rand::random_range(QUIET_MS))).await;
        let old = within_stall("keep a leader", status_when(&crew.client, |_| true)).await?;
        let submission = crew.submission(trial);
        let task = submission.task.clone();
        let began = Instant::now();
        stage.signal(old.leader(), signal)?;
        let dispatch = async {
            if let Blow::Term = blow {
                // Until it has handed over, the old leader could dispatch the task itself.
                let is_gone = |status: &ClusterStatusResponse| status.term > old.term;
                status_when(&crew.client, is_gone).await;
            }
            crew.client.submit_task(submission).await?;
            crew.host.dispatched.subscribe().wait_for(|last| *last == task).await?;
            anyhow::Ok(())
        };
        within_stall("dispatch a step", dispatch).await??;
        times.add(began.elapsed());
        stage.kill(old.leader())?;
        stage.start_replica(old.leader())?;
    }
    crew.dismiss().await?;
    let text = format!("From {name} to the next dispatch: {times}");
    Ok(format.print(&text, json!({"signal": name, "failover": times}))?)
}

fn is_at_rest(status: &ClusterStatusResponse) -> bool {
    status.members.iter().all(|member| member.reachable && member.lag == Some(0))
        && status.workers.iter().all(|worker| worker.connected && worker.running == 0)
}
