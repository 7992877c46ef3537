//! The moments at which a fault can be injected, and the faults. `crash_points` injects them.

use crate::faults::candidate_points::CandidatePoint;
use crate::faults::forge_points::ForgePoint;

/// A moment at which a fault can be injected.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Point {
    /// A check runs, and `gate_states` says so.
    InProgress,
    /// The leader has a verdict, and has not appended it.
    Received,
    /// The verdict is on the leader's disk alone.
    OnLeaderOnly,
    /// It is on a majority of the disks, and no replica has applied it.
    OnMajority,
    /// It is committed, and its worker has no answer.
    Unanswered,
    /// The next step is `dispatch_pending`, and the leader is about to assign it.
    Pending,
    /// The next step is `dispatch_pending`, and no worker has a free slot.
    PendingWithWorkersBusy,
    /// Its assignment is committed, and has not been sent.
    Undelivered,
    /// The worker has the assignment, and the leader has not heard so.
    Unacknowledged,
    /// A new leader is about to dispatch a row that it found pending, or to rescue a step.
    RescueDecided,
    /// That decision is on its disk, and is not committed.
    RescueAppended,
    /// A merge's landing commit is in the log, and its worker has not been told.
    LandingRecorded,
    /// The base holds that commit, and the worker has not reported it.
    Pushed,
    /// A moment in the life of a candidate.
    Candidate(CandidatePoint),
    /// A moment of a worker's dealings with the forge.
    Forge(ForgePoint),
    /// An agent's request for a permission is in the log.
    Asked,
    /// A person's answer is in the log, and the agent has not been told.
    Answered,
}

/// The fault that is injected at a point.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Disruption {
    CrashLeader,
    /// Cuts it off from the other replicas, while workers and clients still reach it.
    CutOffLeader,
    /// Cuts it off from everyone.
    IsolateLeader,
    CrashWorker,
    CrashBoth,
    /// Crashes both, and the worker stays down for several leases.
    CrashLeaderLoseWorker,
    /// A person moves the base.
    PushToBase,
}

impl Point {
    /// The window between a verdict and its next step, in order.
    pub const WINDOW: [Self; 8] = [
        Self::Received,
        Self::OnLeaderOnly,
        Self::OnMajority,
        Self::Unanswered,
        Self::Pending,
        Self::PendingWithWorkersBusy,
        Self::Undelivered,
        Self::Unacknowledged,
    ];

    pub const MERGE: [Self; 2] = [Self::LandingRecorded, Self::Pushed];

    pub const WAIT: [Self; 2] = [Self::Asked, Self::Answered];

    pub fn name(self) -> &'static str {
        match self {
            Self::InProgress => "0-in-progress",
            Self::Received => "1-received",
            Self::OnLeaderOnly => "2-on-leader-only",
            Self::OnMajority => "3-on-majority",
            Self::Unanswered => "4-unanswered",
            Self::Pending => "5-pending",
            Self::PendingWithWorkersBusy => "5-pending-workers-busy",
            Self::Undelivered => "6-undelivered",
            Self::Unacknowledged => "7-unacknowledged",
            Self::RescueDecided => "rescue-decided",
            Self::RescueAppended => "rescue-appended",
            Self::LandingRecorded => "landing-recorded",
            Self::Pushed => "pushed",
            Self::Candidate(point) => point.name(),
            Self::Forge(point) => point.name(),
            Self::Asked => "asked",
            Self::Answered => "answered",
        }
    }
}

impl Disruption {
    pub fn name(self) -> &'static str {
        match self {
            Self::CrashLeader => "crash-leader",
            Self::CutOffLeader => "cut-off-leader",
            Self::CrashWorker => "crash-worker",
            Self::IsolateLeader => "isolate-leader",
            Self::CrashBoth => "crash-both",
            Self::CrashLeaderLoseWorker => "crash-leader-lose-worker",
            Self::PushToBase => "push-to-base",
        }
    }

    pub fn hits_worker(self) -> bool {
        matches!(self, Self::CrashWorker | Self::CrashBoth | Self::CrashLeaderLoseWorker)
    }
}
