//! Where a backlog's boxes and arrows go, from left to right.

use std::collections::HashMap;
use std::fmt::Write;

use gateraft_proto::v1::TaskSummary;
use layout::core::base::Orientation::LeftToRight;
use layout::core::format::{ClipHandle, RenderBackend};
use layout::core::geometry::Point;
use layout::core::style::{LineStyleKind, StyleAttr};
use layout::std_shapes::shapes::{Arrow, Element, ShapeKind};
use layout::topo::layout::VisualGraph;
use petgraph::Direction::Incoming;
use petgraph::graph::NodeIndex;
use petgraph::visit::EdgeRef;

use super::backlog::{Backlog, Link};

pub(super) const BOX_WIDTH: f64 = 210.0;
pub(super) const BOX_HEIGHT: f64 = 88.0;
const MARGIN: f64 = 24.0;
/// A box is one piece, and an arrow is one for each column that it reaches. The time to lay them
/// out grows faster than their number.
const MOST_PIECES: usize = 300;

#[derive(Default)]
pub(super) struct Drawing {
    pub width: f64,
    pub height: f64,
    pub boxes: Vec<TaskBox>,
    pub curves: Vec<Curve>,
    /// Whether the last tasks were left out.
    pub is_partial: bool,
}

pub(super) struct TaskBox {
    pub task: TaskSummary,
    pub left: f64,
    pub top: f64,
}

pub(super) struct Curve {
    /// As SVG's `d` attribute takes it.
    pub path: String,
    pub holds_up: bool,
}

impl Drawing {
    pub fn of(backlog: &Backlog) -> Self {
        let nodes = earliest_that_fit(backlog);
        let linked = backlog.graph.node_indices().filter(|node| backlog.is_linked(*node));
        let mut drawing = Self { is_partial: nodes.len() < linked.count(), ..Self::default() };
        if nodes.is_empty() {
            return drawing;
        }
        let mut visual = VisualGraph::new(LeftToRight);
        let mut handles = HashMap::new();
        for node in &nodes {
            let (shape, size) = (ShapeKind::new_box(""), Point::new(BOX_WIDTH, BOX_HEIGHT));
            let element = Element::create(shape, StyleAttr::simple(), LeftToRight, size);
            handles.insert(*node, visual.add_node(element));
            for edge in backlog.graph.edges_directed(*node, Incoming) {
                let mut arrow = Arrow::simple("");
                if *edge.weight() == Link::Precedes {
                    arrow.line_style = LineStyleKind::Dashed;
                }
                visual.add_edge(arrow, handles[&edge.source()], handles[node]);
            }
        }
        visual.do_it(false, false, false, &mut drawing);
        for node in nodes {
            let (corner, opposite) = visual.pos(handles[&node]).bbox(false);
            drawing.make_room_for(opposite);
            let task = backlog.graph[node].clone();
            drawing.boxes.push(TaskBox { task, left: corner.x.round(), top: corner.y.round() });
        }
        drawing
    }

    fn make_room_for(&mut self, point: Point) {
        self.width = self.width.max((point.x + MARGIN).round());
        self.height = self.height.max((point.y + MARGIN).round());
    }
}

/// The linked tasks, each after those that it comes after, as far as they fit in a drawing.
fn earliest_that_fit(backlog: &Backlog) -> Vec<NodeIndex> {
    let depths = backlog.depths();
    let mut nodes = Vec::from_iter(depths.keys().copied());
    nodes.sort_by_key(|node| (depths[node], *node));
    let mut pieces = 0;
    let fits = |node: &NodeIndex| {
        let earlier = backlog.graph.neighbors_directed(*node, Incoming);
        pieces += 1 + earlier.map(|it| depths[node] - depths[&it]).sum::<usize>();
        pieces <= MOST_PIECES
    };
    nodes.into_iter().take_while(fits).collect()
}

/// Keeps the arrows. The template draws the boxes.
impl RenderBackend for Drawing {
    fn draw_arrow(
        &mut self,
        points: &[(Point, Point)],
        is_dashed: bool,
        _: (bool, bool),
        _: &StyleAttr,
        _: Option<String>,
        _: &str,
    ) {
        let mut path = String::new();
        for (index, (first, second)) in points.iter().enumerate() {
            // The first pair is the start and its handle. Each other is a handle and its point.
            let (before, between) = [("M", "C"), (" ", " ")].get(index).unwrap_or(&("S", " "));
            let (Point { x: x1, y: y1 }, Point { x: x2, y: y2 }) = (first, second);
            let _ = write!(path, "{before}{x1:.0} {y1:.0}{between}{x2:.0} {y2:.0}");
            self.make_room_for(*second);
        }
        self.curves.push(Curve { path, holds_up: !is_dashed });
    }

    fn draw_rect(
        &mut self,
        _: Point,
        _: Point,
        _: &StyleAttr,
        _: Option<String>,
        _: Option<ClipHandle>,
    ) {
    }

    fn draw_line(&mut self, _: Point, _: Point, _: &StyleAttr, _: Option<String>) {}

    fn draw_circle(&mut self, _: Point, _: Point, _: &StyleAttr, _: Option<String>) {}

    fn draw_text(&mut self, _: Point, _: &str, _: &StyleAttr) {}

    fn create_clip(&mut self, _: Point, _: Point, _: usize) -> ClipHandle {
        0
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn random_backlog(seed: u64, size: usize) -> Backlog {
        let mut random = StdRng::seed_from_u64(seed);
        let reach = random.random_range(1..=size);
        let task = |index: usize| {
            let count = if index == 0 { 0 } else { random.random_range(0..4) };
            let earlier =
                (0..count).map(|_| random.random_range(index.saturating_sub(reach)..index));
            let after = Vec::from_iter(earlier.map(|it| it.to_string()));
            let id = index.to_string();
            TaskSummary { id, awaited_tasks: after.clone(), after, ..Default::default() }
        };
        Backlog::new((0..size).map(task).collect())
    }

    #[test]
    fn boxes_lie_apart_inside_the_drawing_and_to_the_right_of_what_they_wait_for() {
        for seed in 0..200 {
            let size = [2, 12, 12, 30, 1000][seed as usize % 5];
            let drawing = Drawing::of(&random_backlog(seed, size));

            assert!(size > 12 || !drawing.is_partial, "seed {seed}");
            assert!(size < 1000 || drawing.is_partial, "seed {seed}");
            for (index, it) in drawing.boxes.iter().enumerate() {
                assert!(it.left >= 0.0 && it.left + BOX_WIDTH <= drawing.width, "seed {seed}");
                assert!(it.top >= 0.0 && it.top + BOX_HEIGHT <= drawing.height, "seed {seed}");
                for other in &drawing.boxes[..index] {
                    let is_beside = (other.left - it.left).abs() >= BOX_WIDTH;
                    assert!(is_beside || (other.top - it.top).abs() >= BOX_HEIGHT, "seed {seed}");
                    let is_awaited = it.task.after.contains(&other.task.id);
                    assert!(!is_awaited || other.left + BOX_WIDTH < it.left, "seed {seed}");
                }
            }
        }
    }
}
