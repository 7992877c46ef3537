//! Which open tasks come after which, and how many each one holds up.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use gateraft_proto::v1::TaskSummary;
use petgraph::Direction::Incoming;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Bfs, EdgeFiltered, EdgeRef, Topo, Walker};

pub(super) struct Backlog {
    /// An edge leads from a task to one that comes after it.
    pub graph: DiGraph<TaskSummary, Link>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Link {
    /// The later task waits for the earlier one.
    HoldsUp,
    /// The later task has started on top of the earlier one, or may.
    Precedes,
}

/// A task that waits for no other, and that others wait for.
pub(super) struct Holder {
    pub task: TaskSummary,
    /// How many wait for it, directly or through others.
    pub held_up: usize,
}

impl Backlog {
    pub fn new(tasks: Vec<TaskSummary>) -> Self {
        let mut graph = DiGraph::new();
        let nodes: HashMap<_, _> =
            tasks.iter().map(|task| (&task.id, graph.add_node(task.clone()))).collect();
        for task in &tasks {
            for earlier in BTreeSet::from_iter(task.after.iter().chain(&task.awaited_tasks)) {
                let is_awaited = task.awaited_tasks.contains(earlier);
                if let Some(from) = nodes.get(earlier) {
                    let link = if is_awaited { Link::HoldsUp } else { Link::Precedes };
                    graph.add_edge(*from, nodes[&task.id], link);
                }
            }
        }
        Self { graph }
    }

    /// The one that holds up most comes first.
    pub fn holders(&self) -> Vec<Holder> {
        let waits = EdgeFiltered::from_fn(&self.graph, |edge| *edge.weight() == Link::HoldsUp);
        let holder = |node: NodeIndex| Holder {
            task: self.graph[node].clone(),
            held_up: Bfs::new(&waits, node).iter(&waits).count() - 1,
        };
        let free = self.graph.node_indices().filter(|it| self.graph[*it].awaited_tasks.is_empty());
        let mut holders = Vec::from_iter(free.map(holder).filter(|it| it.held_up > 0));
        holders.sort_by_key(|it| Reverse(it.held_up));
        holders
    }

    pub fn unlinked(&self) -> Vec<TaskSummary> {
        let nodes = self.graph.node_indices().filter(|node| !self.is_linked(*node));
        nodes.map(|node| self.graph[node].clone()).collect()
    }

    pub fn is_linked(&self, node: NodeIndex) -> bool {
        self.graph.neighbors_undirected(node).next().is_some()
    }

    /// For each linked task, the length of the longest chain of tasks before it.
    pub fn depths(&self) -> HashMap<NodeIndex, usize> {
        let mut depths = HashMap::new();
        for node in Topo::new(&self.graph).iter(&self.graph).filter(|it| self.is_linked(*it)) {
            let earlier = self.graph.edges_directed(node, Incoming);
            let depth = earlier.map(|edge| depths[&edge.source()] + 1).max();
            depths.insert(node, depth.unwrap_or(0));
        }
        depths
    }
}
