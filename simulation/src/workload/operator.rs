//! An operator, who transfers the leadership and replaces replicas.

use std::time::Duration;

use gateraft_proto::v1::*;
use tokio::time::sleep;

use super::{Person, call_until_answered};
use crate::world::world;

impl Person<'_> {
    pub(super) async fn operate(&self) {
        while world().params.has_operator && !world().faults_have_ended {
            let (pause, name, removes) = {
                let mut world = world();
                let names = world.params.replica_names();
                (world.between(500..=4_000), world.pick(&names), world.chance(0.5))
            };
            sleep(Duration::from_millis(pause)).await;
            if removes {
                self.replace(name).await;
            } else if self.client.transfer_leader(TransferLeaderRequest { to: name }).await.is_ok()
            {
                world().coverage.count("members: leadership was transferred");
            }
        }
    }

    /// Removes a replica. Once it has stopped, it gets an empty disk and joins again.
    async fn replace(&self, name: String) {
        let id = {
            let mut world = world();
            if !world.can_spare_a_replica() {
                return;
            }
            world.leaving = Some(name.clone());
            world.disk(&name).id()
        };
        let request = RemoveMemberRequest { name, id };
        while call_until_answered(|| self.client.remove_member(request.clone())).await.is_err() {
            world().coverage.count("refusal: a removal that would lose the quorum");
            sleep(Duration::from_millis(500)).await;
        }
    }
}
