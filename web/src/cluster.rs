//! The cluster: its replicas, workers and agents, and the steps in flight.

use askama::Template;
use futures::future::try_join_all;
use futures::try_join;
use gateraft_proto::v1::*;

use crate::problem::{Problem, Shown, render};
use crate::visitor::{Frame, Visitor};
use crate::words;

/// Each costs two calls at every refresh.
const MOST_PROJECTS: usize = 20;
const MOST_ROWS: usize = 50;

#[derive(Template)]
#[template(path = "cluster.html")]
struct Cluster {
    frame: Frame,
    status: ClusterStatusResponse,
    work: Vec<Work>,
}

struct Work {
    project: String,
    gate_states: Vec<GateState>,
    agents: Vec<DevAgent>,
}

pub(crate) async fn show(visitor: Visitor) -> Shown {
    let status = visitor.0.cluster_status().await?;
    // This is the page that people open when there is no quorum.
    let frame = match status.leader {
        Some(_) => visitor.frame(None).await?,
        None => visitor.bare_frame().await?,
    };
    let projects = frame.projects.iter().take(MOST_PROJECTS);
    let work = try_join_all(projects.map(|project| work(&visitor, &project.name))).await?;
    Ok(render(&Cluster { frame, status, work }))
}

async fn work(Visitor(client): &Visitor, name: &str) -> Result<Work, Problem> {
    let (rows, agents) = try_join!(
        client
            .list_gate_states(ListGateStatesRequest { project: name.into(), ..Default::default() }),
        client.list_agents(ListAgentsRequest { project: name.into(), ..Default::default() }),
    )?;
    Ok(Work { project: name.into(), gate_states: rows.gate_states, agents: agents.agents })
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
