//! The HTTP server of `--http`: health checks, metrics and the web page's routes.

mod health;
mod metrics;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::routing::get;
use gateraft_statemachine::Role;
use tokio::net::TcpListener;

pub(crate) use self::health::report_role;
use crate::auth::Caller;
use crate::leader::Leadership;
use crate::replica::Replica;

/// The most log entries by which a replica may lag and still be ready.
const READY_LAG: u64 = 1_000;
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(crate) async fn serve(
    replica: Arc<Replica>,
    leadership: Leadership,
    http: Option<(TcpListener, Router)>,
) -> io::Result<()> {
    let Some((listener, page)) = http else { return std::future::pending().await };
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
    let routes = routes.with_state(replica).merge(page);
    axum::serve(listener, routes.into_make_service_with_connect_info::<SocketAddr>()).await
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
