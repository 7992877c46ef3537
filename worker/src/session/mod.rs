//! A worker from start to stop: it registers, holds a session with the leader, and signs off.

mod reads;
mod stream;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use gateraft_guards::guard;
use gateraft_proto::v1::{RegisterWorkerRequest, SignOffRequest, WorkerId};
use gateraft_proto::{Client, ClientError, RetryFor};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tonic::Code;

use self::stream::LeaderStream;
use crate::Host;
use crate::attempt::table::Attempts;

/// How long a worker waits for its name, which the connection of a dead process may still hold.
const NAME_WAIT: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// How long a stopping worker tries to deliver the results that it has.
const STOP_WAIT: Duration = Duration::from_secs(10);
const CALL_WAIT: Duration = Duration::from_secs(3);

#[derive(Clone, Debug)]
pub struct Config {
    pub name: String,
    pub slots: u32,
    pub labels: Vec<String>,
    /// What the [`Host`] can do. For [`crate::LocalHost`] that is [`crate::catalog::capabilities`].
    pub capabilities: Vec<String>,
    /// A random number that tells this start from others under the same name.
    pub incarnation: u64,
}

/// Works until it is drained or `shutdown` completes, then stops its commands and hands their steps
/// back.
pub async fn run(
    config: Config,
    client: Client,
    host: Arc<dyn Host>,
    shutdown: impl Future<Output = ()>,
) -> Result<()> {
    let id = WorkerId { name: config.name, incarnation: config.incarnation };
    let attempts = Attempts::new(client.retrying(RetryFor::Ever), host.clone());
    let client = client.retrying(RetryFor::Time(CALL_WAIT));
    let drained = CancellationToken::new();
    let connected = async {
        // This comes first, so that the budget is right when those steps start again.
        for spend in host.unreported_spend().into_iter().filter(|_| guard!("spend-after-restart")) {
            let attempt_id = spend.attempt.as_ref().and_then(|attempt| attempt.token);
            client.retrying(RetryFor::Ever).record_spend(spend).await.ok();
            host.forget_spend(attempt_id.unwrap_or_default());
        }
        let mut stream =
            LeaderStream::new(&id, &config.capabilities, &client, host, &attempts, &drained);
        loop {
            register(&client, &id, config.slots, &config.labels).await?;
            stream.hold_while_registered().await;
        }
    };
    let stopped = async {
        match drained.run_until_cancelled(shutdown).await {
            Some(()) => tracing::info!("stopping"),
            None => tracing::info!("drained, so stopping"),
        }
        timeout(STOP_WAIT, attempts.stop_all()).await.ok();
    };
    // The session goes on while the steps stop, so that the lease does too.
    tokio::select! {
        biased;
        () = stopped => {}
        Err::<(), _>(error) = connected => {
            timeout(STOP_WAIT, attempts.stop_all()).await.ok();
            return Err(error);
        }
    }
    if let Err(error) = client.sign_off(SignOffRequest { worker: Some(id) }).await {
        tracing::warn!("could not sign off, so any steps will be rescued instead: {error}");
    }
    Ok(())
}

async fn register(client: &Client, id: &WorkerId, slots: u32, labels: &[String]) -> Result<()> {
    let (mut replaces, mut name_taken_since) = (None, None);
    loop {
        let request = RegisterWorkerRequest {
            worker: Some(id.clone()),
            slots,
            replaces,
            labels: labels.into(),
        };
        match client.register_worker(request).await {
            Ok(answer) if answer.holder == id.incarnation => {
                tracing::info!(name = id.name, slots, "registered");
                return Ok(());
            }
            Ok(answer) => {
                replaces = Some(answer.holder);
                continue;
            }
            Err(error @ ClientError::Unavailable { .. }) => {
                tracing::warn!("cannot register yet: {error}");
            }
            Err(error)
                if error.code() == Code::AlreadyExists
                    && name_taken_since.get_or_insert_with(Instant::now).elapsed() < NAME_WAIT => {}
            Err(error) => bail!("the cluster refused this worker: {error}"),
        }
        sleep(RETRY_PAUSE).await;
    }
}
