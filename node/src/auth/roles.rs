//! Which roles may make which call.

use gateraft_statemachine::Role;

/// The roles that may make the call with this gRPC path. A call that is not listed is for operators alone.
pub(super) fn roles_for(path: &str) -> &'static [Role] {
    match path.strip_prefix("/gateraft.v1.").and_then(|rest| rest.split_once('/')) {
        Some(("WorkerService", method)) if method != "DrainWorker" => &[Role::Worker],
        Some(("AdminService", "AwaitLeader")) => &[Role::Viewer, Role::Operator, Role::Worker],
        Some(
            ("AdminService", "ClusterStatus" | "WhoAmI")
            | ("AgentService", "ListAgents")
            | ("ApprovalService", "ListApprovals")
            | ("EventService", "Watch")
            | ("ProjectService", "ListProjects" | "GetProjectReport")
            | ("TaskService", "GetTask" | "ListTasks" | "SearchTasks" | "ListGateStates")
            | ("TaskService", "GetMergeLine" | "GetReviewQueue")
            | ("TaskService", "ReadLog" | "ReadDiff"),
        ) => &[Role::Viewer, Role::Operator],
        _ => &[Role::Operator],
    }
}
