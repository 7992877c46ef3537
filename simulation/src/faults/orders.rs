//! What an operator does to the machines: starting a new replica, and replacing the whole cluster by
//! one that is restored from a backup.

use bytes::Bytes;
use gateraft_node::backup::Backup;
use gateraft_statemachine::format::NEWEST;

use super::some_time;
use crate::cluster::{Cluster, Crash};
use crate::fakes::DiskState;
use crate::world::world;

pub enum Order {
    Add(String),
    Restore(Bytes),
}

pub fn carry_out(cluster: &mut Cluster) {
    let order = world().order.take();
    match order {
        None => {}
        Some(Order::Add(name)) => {
            let mut world = world();
            world.coverage.count("members: the cluster grew");
            world.install(&name, NEWEST);
            world.disks.insert(name.clone(), DiskState::empty(true));
            drop(world);
            cluster.start(&name);
        }
        Some(Order::Restore(file)) => restore(cluster, file),
    }
}

/// Does nothing if an entry has been applied since the backup. The new cluster would rightly know
/// nothing of that, and no promise would hold.
fn restore(cluster: &mut Cluster, file: Bytes) {
    let is_current = |backup: Backup| backup.state() == world().history.state();
    if !Backup::decode(file.clone()).is_ok_and(is_current) {
        return;
    }
    let replicas = world().replicas();
    world().log("FAULT every disk is lost, and the backup is restored");
    replicas.iter().for_each(|name| cluster.crash(name, Crash::PowerLoss, some_time()));
    let mut world = world();
    replicas.iter().for_each(|name| world.wipe_disk(name));
    world.lost_disks.clear();
    world.restoring = Some((world.pick(&replicas), file));
}
