//! The page. It is a client of the public API that calls with its visitor's token, so it can do
//! nothing that the visitor could not do from the command line.

mod account;
mod actions;
mod assets;
mod board;
mod cluster;
mod diff;
mod display;
mod error;
mod evidence;
mod graph;
mod guard;
mod layout;
mod peer;
mod progress;
mod queue;
mod report;
mod review;
mod task;
mod visitor;

use std::io;
use std::sync::Arc;

use axum::routing::{get, post};
use axum::{Router, middleware};
use gateraft_proto::port::Port;

pub use crate::account::{AccountClient, sign_in_address};
pub use crate::visitor::Clients;

/// Serves the page, and `other_routes` beside it. `hosts` are the names under which other machines
/// may ask for the page.
pub async fn serve(
    port: Port,
    clients: Clients,
    hosts: Vec<String>,
    other_routes: Router,
) -> io::Result<()> {
    let routes = other_routes
        .merge(router(clients, hosts))
        .layer(middleware::map_request(peer::note_request));
    axum::serve(peer::Listener(port), routes.into_make_service_with_connect_info::<peer::Peer>())
        .await
}

fn router(clients: Clients, hosts: Vec<String>) -> Router {
    let task = "/projects/{project}/tasks/{id}";
    Router::new()
        .route("/", get(review::show))
        .route("/merge", post(actions::merge_many))
        .route("/cluster", get(cluster::show))
        .route("/sign-in", get(visitor::sign_in_by_address).post(visitor::sign_in))
        .route("/sign-out", post(visitor::sign_out))
        .route("/approvals/{id}", post(actions::answer))
        .route("/projects/{project}", get(board::show))
        .route("/projects/{project}/graph", get(graph::show))
        .route("/projects/{project}/report", get(report::show))
        .route("/projects/{project}/parallelize", post(actions::parallelize))
        .route("/projects/{project}/rearm", post(actions::rearm))
        .route("/projects/{project}/tasks", post(actions::submit))
        .route(task, get(task::show).post(actions::change))
        .route(&format!("{task}/diff/{{commit}}"), get(diff::show))
        .route(&format!("{task}/log/{{cluster}}/{{sequence}}"), get(task::log))
        .merge(assets::router())
        .fallback(async || error::ErrorPage::not_found("there is no page at this address"))
        .layer(middleware::from_fn_with_state(Arc::from(hosts), guard::check))
        .with_state(clients)
}
