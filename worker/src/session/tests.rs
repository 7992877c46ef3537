//! A worker's attempts and its stream, with a machine and a replica that do nothing.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use anyhow::{Result, bail};
use bytes::Bytes;
use futures::future::BoxFuture;
use gateraft_proto::v1::*;
use gateraft_proto::{Client, RetryFor, Tcp};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tonic::body::Body;
use tonic::server::Grpc;
use tonic::transport::server::TcpIncoming;
use tonic::{Response, Status};
use tonic_prost::ProstCodec;
use tower::service_fn;

use super::stream::LeaderStream;
use crate::attempt::table::Attempts;
use crate::local::own_thread;
use crate::{AttemptId, Host, Workspace};

const PATIENCE: Duration = Duration::from_secs(20);

/// A machine on which a step keeps its thread busy until it is released, and then fails.
struct BusyHost {
    release: Mutex<mpsc::Receiver<()>>,
    is_busy: watch::Sender<bool>,
}

#[async_trait::async_trait]
impl Host for BusyHost {
    async fn open(&self, _: &Assignment, _: CancellationToken) -> Result<Box<dyn Workspace>> {
        self.is_busy.send_replace(true);
        self.release.lock().unwrap().recv_timeout(PATIENCE).ok();
        self.is_busy.send_replace(false);
        bail!("it has no workspace")
    }
    fn run_apart(&self, work: BoxFuture<'static, ()>) -> BoxFuture<'static, ()> {
        Box::pin(own_thread::run(work))
    }
    fn unreported_spend(&self) -> Vec<RecordSpendRequest> {
        Vec::new()
    }
    fn forget_spend(&self, _: AttemptId) {}
    async fn read_log(&self, _: AttemptId, _: u64) -> Result<Bytes> {
        bail!("it has no logs")
    }
    async fn read_diff(&self, _: DiffSubject, _: u64) -> Result<Bytes> {
        bail!("it has no git")
    }
    async fn list_refs(&self, _: &str, _: &str, _: &str) -> Result<Vec<String>> {
        bail!("it has no git")
    }
    async fn delete_refs(&self, _: &str, _: &str, _: &[String]) -> Result<()> {
        bail!("it has no git")
    }
    async fn has_landed(&self, _: &gateraft_proto::v1::DoubtfulPush) -> Result<Option<bool>> {
        bail!("it has no git")
    }
    async fn base_tip(&self, _: &BaseBranch) -> Result<String> {
        bail!("it has no git")
    }
}

struct Worker {
    client: Client,
    host: Arc<BusyHost>,
    attempts: Attempts,
    /// Dropping it releases every step.
    hold: mpsc::Sender<()>,
    /// The path of each call that the replica has got. It takes them all, and sends nothing.
    calls: watch::Receiver<Vec<String>>,
}

fn start() -> Worker {
    let (note, calls) = watch::channel(Vec::new());
    let replica = service_fn(move |request: http::Request<Body>| {
        note.send_modify(|calls| calls.push(request.uri().path().to_owned()));
        let silence = service_fn(async |_| {
            Ok::<_, Status>(Response::new(futures::stream::pending::<Result<(), Status>>()))
        });
        async move {
            let mut grpc = Grpc::new(ProstCodec::<(), ()>::default());
            Ok::<_, Infallible>(grpc.streaming(silence, request).await)
        }
    });
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = incoming.local_addr().unwrap().to_string();
    tokio::spawn(gateraft_proto::server().serve_with_incoming(replica, incoming));
    let client = Client::new(Arc::new(Tcp), &[address], 1, RetryFor::Ever).unwrap();
    let (hold, release) = mpsc::channel();
    let host = Arc::new(BusyHost { release: release.into(), is_busy: Default::default() });
    Worker { attempts: Attempts::new(client.clone(), host.clone()), client, host, hold, calls }
}

fn assignment(sequence: u64) -> Box<Assignment> {
    Box::new(Assignment { token: Some(AttemptId { cluster: 1, sequence }), ..Default::default() })
}

#[tokio::test]
async fn a_step_that_keeps_its_thread_busy_holds_up_nothing_else() {
    let Worker { attempts, host, hold: _hold, .. } = start();
    let mut is_busy = host.is_busy.subscribe();

    attempts.start(assignment(1));

    // This test's one thread is that of the heartbeats.
    is_busy.changed().await.unwrap();
    assert!(*is_busy.borrow());
}

#[tokio::test]
async fn a_stopping_worker_reports_no_failure_and_lists_every_attempt_that_it_got() {
    let Worker { attempts, hold, mut calls, .. } = start();
    drop(hold);

    attempts.start(assignment(1));
    tokio::select! {
        () = attempts.stop_all() => {}
        _ = calls.changed() => {}
    }
    attempts.start(assignment(2));

    assert_eq!(*calls.borrow(), [""; 0]);
    let held = attempts.held().into_iter().map(|held| held.token);
    assert!(held.eq([1, 2].map(|sequence| assignment(sequence).token)));
}

#[tokio::test]
async fn a_session_whose_heartbeats_go_unanswered_is_opened_again() {
    let Worker { attempts, client, host, mut calls, .. } = start();
    let (id, drained) = (WorkerId::default(), CancellationToken::new());
    let mut stream = LeaderStream::new(&id, &[], &client, host, &attempts, &drained);

    let again = timeout(PATIENCE, calls.wait_for(|calls| calls.len() == 2));

    tokio::select! {
        () = stream.hold_while_registered() => panic!("the worker has given up"),
        again = again => assert!(again.is_ok()),
    }
}
