//! The replica's routes on `--http`: health checks and metrics.

mod health;
mod metrics;

use std::io;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::routing::get;
use futures::future::BoxFuture;
use gateraft_statemachine::Role;

pub(crate) use self::health::report_role;
use crate::auth::Caller;
use crate::leader::Leadership;
use crate::replica::Replica;

/// The most log entries by which a replica may lag and still be ready.
const READY_LAG: u64 = 1_000;
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Serves the routes that it is given, beside any of its own.
pub type HttpServer = Box<dyn FnOnce(Router) -> BoxFuture<'static, io::Result<()>> + Send>;

pub(crate) async fn serve(
    replica: Arc<Replica>,
    leadership: Leadership,
    http: Option<HttpServer>,
) -> io::Result<()> {
    let Some(server) = http else { return std::future::pending().await };
    let scrape = async move |State(replica): State<Arc<Replica>>, headers: HeaderMap| {
        let caller = Caller::with_headers(&replica, &headers, &[Role::Viewer, Role::Operator]);
        match caller {
            Err(refusal) if headers.contains_key(header::AUTHORIZATION) => {
                Err((StatusCode::UNAUTHORIZED, format!("{}\n", refusal.message())))
            }
            _ => {
                let page = metrics::render(&replica, &leadership, caller.is_ok());
                Ok(([(header::CONTENT_TYPE, OPEN_METRICS)], page))
            }
        }
    };
    let routes = Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(scrape));
    server(routes.with_state(replica)).await
}

/// Answers `/readyz`. A replica is ready when it counts toward the quorum, so the next replica can
/// be restarted.
async fn readiness(State(replica): State<Arc<Replica>>) -> (StatusCode, &'static str) {
    let progress = replica.group.progress();
    let cause = match () {
        () if !replica.group.is_in_touch() => "it is in touch with no leader\n",
        () if !progress.is_voter => "it is not a voter yet\n",
        () if progress.committed > progress.applied + READY_LAG => "it is catching up\n",
        () => return (StatusCode::OK, "ok\n"),
    };
    (StatusCode::SERVICE_UNAVAILABLE, cause)
}
