//! The moments of a worker's dealings with the forge at which a fault can be injected.

use super::points::Point;
use crate::world::World;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ForgePoint {
    /// A worker has sent the leader an issue that may become a task.
    Offered,
    /// An issue has got our comment, and the worker has not been told.
    Commented,
    /// A pull request is open, and the worker has not been told.
    Opened,
    /// The forge has merged one, and the worker has not been told.
    Merged,
    /// The forge's queue has taken one, and the worker has not been told.
    Enqueued,
    /// A pull request's branch is at its commit of a candidate, which has yet to land.
    BranchMoved,
}

impl ForgePoint {
    pub const ALL: [Self; 6] = [
        Self::Offered,
        Self::Commented,
        Self::Opened,
        Self::Merged,
        Self::Enqueued,
        Self::BranchMoved,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Offered => "issue-offered",
            Self::Commented => "issue-commented",
            Self::Opened => "pull-request-opened",
            Self::Merged => "pull-request-merged",
            Self::Enqueued => "pull-request-enqueued",
            Self::BranchMoved => "branch-moved",
        }
    }
}

impl World {
    /// Notes that the running worker is at the point. A write that gets through late has no worker.
    pub fn reach_forge_point(&mut self, point: ForgePoint) {
        if let Some(waiting) =
            self.crash_point.as_mut().filter(|it| it.point == Point::Forge(point))
            && self.params.worker_names().contains(&self.current)
        {
            waiting.reached_by = Some(self.current.clone());
        }
    }
}
