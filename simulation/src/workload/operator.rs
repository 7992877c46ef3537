//! An operator, who transfers the leadership, changes the members, and takes and restores backups.

use std::time::Duration;

use bytes::Bytes;
use gateraft_node::backup::Backup;
use gateraft_proto::v1::*;
use gateraft_statemachine::format::NEWEST;
use tokio::time::sleep;

use super::{Person, call_until_answered};
use crate::faults::orders::Order;
use crate::world::{World, world};

impl World {
    fn is_being_restored(&self) -> bool {
        matches!(self.order, Some(Order::Restore(_)))
            || self.restoring.is_some()
            || self.restored_as.is_some()
    }

    /// Whether no upgrade can be under way, whose operator expects the first members.
    fn is_past_upgrades(&self) -> bool {
        self.params.upgrade.is_none()
            && self.barrier_crash.is_none()
            && self.installed.values().all(|binary| *binary == NEWEST)
            && self.history.barrier.is_some()
    }
}

impl Person<'_> {
    pub(super) async fn operate(&self) {
        while world().params.has_operator && !world().faults_have_ended {
            let pause = world().between(300..=3_000);
            sleep(Duration::from_millis(pause)).await;
            let (name, roll, may_resize) = {
                let mut world = world();
                let names = world.replicas();
                (world.pick(&names), world.between(0..=9), world.is_past_upgrades())
            };
            match roll {
                0..2 if may_resize => add_a_replica(),
                2..4 if may_resize => self.remove(name, false).await,
                4..7 => self.back_up(may_resize && roll > 4).await,
                0 | 1 | 7 => self.remove(name, true).await,
                _ => self.transfer_leader(name).await,
            }
        }
    }

    /// Resumes a cluster that a restore has paused. Returns whether there was a restore to see to.
    pub(super) async fn resume_if_restored(&mut self) -> bool {
        let is_under_way = world().is_being_restored();
        if is_under_way {
            sleep(Duration::from_millis(200)).await;
        } else if world().history.state().is_paused() {
            write_once!(self.set_cluster_paused(SetClusterPausedRequest { paused: false }));
        }
        is_under_way
    }

    async fn transfer_leader(&self, to: String) {
        if self.client.transfer_leader(TransferLeaderRequest { to }).await.is_ok() {
            world().coverage.count("members: leadership was transferred");
        }
    }

    /// Removes a replica. If it `joins_again`, it gets an empty disk once it has stopped.
    async fn remove(&self, name: String, joins_again: bool) {
        let id = {
            let mut world = world();
            if !world.can_spare_a_replica() {
                return;
            }
            world.leaving = Some((name.clone(), joins_again));
            world.disk(&name).id()
        };
        let request = RemoveMemberRequest { name, id };
        while call_until_answered(|| self.client.remove_member(request.clone())).await.is_err() {
            world().coverage.count("refusal: a removal that would lose the quorum");
            sleep(Duration::from_millis(500)).await;
        }
    }

    async fn back_up(&self, restores: bool) {
        if world().is_being_restored() {
            return;
        }
        let floor = world().history.last_index();
        let Some(file) = self.download_backup().await else { return };
        let (backup, mut world) = (Backup::decode(file.clone()), world());
        match backup {
            Ok(backup) => world.saw_backup(backup.state(), floor),
            Err(error) => world.fail(format!("a backup cannot be read: {error}")),
        }
        if restores && world.are_members_settled() {
            world.order = Some(Order::Restore(file));
        }
    }

    async fn download_backup(&self) -> Option<Bytes> {
        let (mut pieces, mut file) = (self.client.backup(BackupRequest {}).await.ok()?, Vec::new());
        while let Some(piece) = pieces.message().await.ok()? {
            file.extend(piece.chunk);
        }
        Some(file.into())
    }
}

fn add_a_replica() {
    let mut world = world();
    let spare =
        world.params.replica_machines().into_iter().find(|it| !world.disks.contains_key(it));
    world.order = spare.filter(|_| world.are_members_settled()).map(Order::Add);
}
