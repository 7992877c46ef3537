//! What `--http` serves.

mod health;
mod metrics;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::routing::get;
use tokio::net::TcpListener;

pub(crate) use self::health::report_role;
pub(crate) use self::metrics::Meters;
use crate::node::Node;

/// A replica that is more entries behind than this is not ready.
const READY_LAG: u64 = 1_000;
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(crate) async fn serve(node: Arc<Node>, http: Option<(TcpListener, Router)>) -> io::Result<()> {
    let Some((listener, page)) = http else { return std::future::pending().await };
    let scrape = async |State(node): State<Arc<Node>>| {
        ([(header::CONTENT_TYPE, OPEN_METRICS)], metrics::render(&node))
    };
    let routes = Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(scrape));
    let routes = routes.with_state(node).merge(page);
    axum::serve(listener, routes.into_make_service_with_connect_info::<SocketAddr>()).await
}

/// Ready means that it counts toward the quorum, so the next replica can be restarted.
async fn readiness(State(node): State<Arc<Node>>) -> (StatusCode, &'static str) {
    let progress = node.group.progress();
    let cause = match () {
        () if !node.group.is_in_touch() => "it is in touch with no leader\n",
        () if !progress.is_voter => "it is not a voter yet\n",
        () if progress.committed > progress.applied + READY_LAG => "it is catching up\n",
        () => return (StatusCode::OK, "ok\n"),
    };
    (StatusCode::SERVICE_UNAVAILABLE, cause)
}
