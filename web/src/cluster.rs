//! The cluster: its replicas, workers and agents, and the steps in flight.

use askama::Template;
use futures::future::try_join_all;
use futures::try_join;
use gateraft_proto::v1::*;

use crate::display;
use crate::error::{ErrorPage, PageResult, render};
use crate::layout::Layout;
use crate::visitor::Visitor;

/// The most projects whose work is shown. Each costs two calls at every refresh.
const MOST_PROJECTS: usize = 20;
const MOST_ROWS: usize = 50;

#[derive(Template)]
#[template(path = "cluster.html")]
struct Cluster {
    layout: Layout,
    status: ClusterStatusResponse,
    work: Vec<ProjectWork>,
}

struct ProjectWork {
    project: String,
    gate_states: Vec<GateState>,
    agents: Vec<DevAgent>,
}

pub(crate) async fn show(visitor: Visitor) -> PageResult {
    let status = visitor.client.cluster_status().await?;
    // People open this page when there is no quorum, so it must work without one.
    let layout = match status.leader {
        Some(_) => visitor.layout(None).await?,
        None => visitor.layout_without_projects().await?,
    };
    let projects = layout.projects.iter().take(MOST_PROJECTS);
    let work = try_join_all(projects.map(|project| work(&visitor, &project.name))).await?;
    Ok(render(&Cluster { layout, status, work }))
}

async fn work(Visitor { client, .. }: &Visitor, name: &str) -> Result<ProjectWork, ErrorPage> {
    let (rows, agents) = try_join!(
        client
            .list_gate_states(ListGateStatesRequest { project: name.into(), ..Default::default() }),
        client.list_agents(ListAgentsRequest { project: name.into(), ..Default::default() }),
    )?;
    Ok(ProjectWork { project: name.into(), gate_states: rows.gate_states, agents: agents.agents })
}

impl Cluster {
    fn reachable(&self) -> usize {
        self.status.members.iter().filter(|member| member.reachable).count()
    }

    fn connected(&self) -> usize {
        self.status.workers.iter().filter(|worker| worker.connected).count()
    }

    fn is_idle(&self) -> bool {
        self.work.iter().all(|work| work.gate_states.is_empty())
    }
}
