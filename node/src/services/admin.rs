//! `AdminService`: says who the caller is and who leads, and reports the cluster's status.

use gateraft_proto::v1::admin_service_server::AdminService;
use gateraft_proto::v1::*;
use gateraft_raft::MemberStatus;
use tonic::Request;

use super::{Answer, Api};
use crate::auth::Caller;
use crate::convert;

#[async_trait::async_trait]
impl AdminService for Api {
    async fn who_am_i(&self, _: Request<WhoAmIRequest>) -> Answer<WhoAmIResponse> {
        let caller = Caller::current();
        let name = caller.name().map(|name| name.to_string());
        Ok(WhoAmIResponse { name, role: caller.role().to_string() }.into())
    }

    async fn await_leader(
        &self,
        request: Request<AwaitLeaderRequest>,
    ) -> Answer<AwaitLeaderResponse> {
        let (term, leader) = self.replica.group.leader_after(request.get_ref().after_term).await;
        Ok(AwaitLeaderResponse { term, address: leader.address }.into())
    }

    async fn cluster_status(
        &self,
        _: Request<ClusterStatusRequest>,
    ) -> Answer<ClusterStatusResponse> {
        let replica = &self.replica;
        let members = replica.group.members().await;
        let leading = self.leadership.with_quorum(replica);
        let leader = leading.as_ref().map(|_| replica.group.name().to_owned());
        let furthest = members.iter().filter_map(|member| member.applied.clone().ok()).max();
        let state = replica.view();
        let worker = |worker: &gateraft_statemachine::Worker| Worker {
            name: worker.id.name.to_string(),
            slots: worker.slots,
            draining: worker.draining,
            labels: worker.labels.iter().map(ToString::to_string).collect(),
            capabilities: worker.capabilities().iter().map(ToString::to_string).collect(),
            running: state.owned_by(&worker.id).count() as u32,
            connected: leading
                .as_ref()
                .is_some_and(|leader| leader.link(&worker.id.name).is_some()),
        };
        Ok(ClusterStatusResponse {
            term: replica.group.term(),
            answered_by: replica.group.name().into(),
            members: members.into_iter().map(|m| member(m, leader.as_deref(), furthest)).collect(),
            workers: state.workers().map(worker).collect(),
            in_progress: Some(convert::gate_state_count(&state, replica.now(), true)),
            dispatch_pending: Some(convert::gate_state_count(&state, replica.now(), false)),
            problem: replica.group.outside(),
            paused: state.is_paused(),
            retention_ms: state.settings().retention_ms,
            quota_bytes: state.settings().quota_bytes,
            task_bytes: state.task_bytes(),
            format: state.format().into(),
            projects: state.projects().map(|(id, _)| id.to_string()).collect(),
            leader,
        }
        .into())
    }
}

fn member(status: MemberStatus, leader: Option<&str>, furthest: Option<u64>) -> Member {
    let role = match status.is_voter {
        _ if leader == Some(&status.member.name) => "leader",
        true => "follower",
        false => "learner",
    };
    let applied = status.applied.clone().ok();
    Member {
        name: status.member.name,
        address: status.member.address,
        role: role.into(),
        reachable: applied.is_some(),
        applied,
        lag: furthest.zip(applied.or(status.replicated)).map(|(end, at)| end.saturating_sub(at)),
        problem: status.applied.err(),
        id: status.id,
        version: status.version,
        format: status.format,
        slow_sync_ms: status.slow_sync_ms,
        log_term: status.log_end.map(|(term, _)| term),
        log_index: status.log_end.map(|(_, index)| index),
    }
}
