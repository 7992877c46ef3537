//! The public gRPC services. They run on the leader: see [`crate::forward`].

mod access;
mod admin;
mod agents;
mod approvals;
mod cluster;
mod events;
mod projects;
mod tasks;
mod workers;

use std::sync::Arc;
use std::time::Duration;

use crate::node::Node;

const ROWS_PER_PAGE: usize = 1000;
/// How long an answer is held for news.
const LONG_POLL: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct Api(pub Arc<Node>);

type Answer<T> = Result<tonic::Response<T>, tonic::Status>;

/// A full page is followed by one that starts after its last row.
fn next_page<T>(page: &[T], name: impl FnOnce(&T) -> String) -> String {
    page.get(ROWS_PER_PAGE - 1).map(name).unwrap_or_default()
}
