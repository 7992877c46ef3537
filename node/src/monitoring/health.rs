//! Keeps gRPC's health service up to date.

use std::time::Duration;

use gateraft_proto::v1::*;
use gateraft_raft::{Group, Role};
use tokio::time::timeout;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

const HEALTH_INTERVAL: Duration = Duration::from_millis(250);

/// Logs each change of leader and sets the health status. A replica counts as healthy while it is
/// in touch with a leader.
pub(crate) async fn report_role(group: &Group, health: HealthReporter) -> std::convert::Infallible {
    let mut roles = group.role();
    roles.mark_changed();
    let mut reported = None;
    loop {
        if timeout(HEALTH_INTERVAL, roles.changed()).await.is_ok() {
            match &*roles.borrow_and_update() {
                Role::Leader { term } => tracing::info!(term, "elected leader"),
                Role::Follower { leader } => tracing::info!(leader = leader.name, "following"),
                Role::Leaderless => tracing::info!("no leader is known"),
            }
        }
        let status =
            if group.is_in_touch() { ServingStatus::Serving } else { ServingStatus::NotServing };
        if reported.replace(status) == Some(status) {
            continue;
        }
        for service in [
            "",
            access_service_server::SERVICE_NAME,
            admin_service_server::SERVICE_NAME,
            agent_service_server::SERVICE_NAME,
            approval_service_server::SERVICE_NAME,
            cluster_service_server::SERVICE_NAME,
            event_service_server::SERVICE_NAME,
            project_service_server::SERVICE_NAME,
            task_service_server::SERVICE_NAME,
            worker_service_server::SERVICE_NAME,
        ] {
            health.set_service_status(service, status).await;
        }
    }
}
