//! Starts the production replica, worker and client with their fakes.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use gateraft_node::backup::{Backup, NewCluster};
use gateraft_node::probe::{Point, Probe};
use gateraft_node::{Config, Environment, Member};
use gateraft_proto::capability;
use gateraft_proto::{Client, Network, RetryFor};
use gateraft_statemachine::{Capabilities, Entry, Incarnation, Outcome, State};
use rand::prelude::*;
use tokio_util::sync::CancellationToken;

use super::network::{PORT, ProcessSockets};
use crate::fakes::{DiskState, SimDisk, SimHost, SimWebhookReceiver};
use crate::faults::disturbances::Disturbance;
use crate::params::Params;
use crate::workload;
use crate::world::world;

/// What the new binary of a worker can do, and the old one cannot.
const NEWER_CAPABILITIES: [&str; 4] =
    [capability::DRAFTS, capability::EVIDENCE, capability::MERGE_QUEUE, capability::STACKS];

/// The start of 2030.
const EPOCH_MS: u64 = 1_893_456_000_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Program {
    Replica,
    Worker,
    Client,
}

impl Program {
    pub(super) async fn run(
        self,
        name: String,
        seed: u64,
        sockets: ProcessSockets,
        terminate: CancellationToken,
    ) -> Result<(), String> {
        match self {
            Self::Replica => {
                replica(name, seed, sockets, terminate).await.map_err(|error| error.to_string())
            }
            Self::Worker => {
                worker(name, seed, sockets, terminate).await.map_err(|error| format!("{error:#}"))
            }
            Self::Client => {
                workload::run(&name, client(sockets.network, seed)).await;
                Ok(())
            }
        }
    }
}

fn member(name: String) -> Member {
    Member { address: format!("{name}:{PORT}"), name }
}

fn addresses() -> Vec<String> {
    world().params.replica_machines().into_iter().map(|name| member(name).address).collect()
}

fn client(network: Arc<dyn Network>, seed: u64) -> Client {
    let mut endpoints = addresses();
    endpoints.shuffle(&mut world().rng);
    // The first member is the first leader.
    if world().disturbance() == Some(Disturbance::FrozenLeaderBehindFollower) {
        endpoints.retain(|address| !address.starts_with("n1:"));
    }
    Client::new(network, &endpoints, seed.into(), RetryFor::Ever).expect("the addresses are valid")
}

async fn worker(
    name: String,
    incarnation: u64,
    sockets: ProcessSockets,
    terminate: CancellationToken,
) -> anyhow::Result<()> {
    let config = {
        let mut world = world();
        // In an upgrade, a worker gets the new binary at any restart.
        let may_be_old = world.params.upgrade.is_some() && !world.new_workers.contains(&name);
        let is_old = may_be_old && world.chance(0.6);
        world.new_workers.extend((!is_old).then(|| name.clone()));
        let lacked = world.params.lacked_by(&name).filter(|_| !is_old);
        world.saw_worker_start(incarnation, lacked.is_some());
        let all = Capabilities::of_format_1()
            .iter()
            .map(ToString::to_string)
            .chain(NEWER_CAPABILITIES.map(Into::into))
            .chain(world.has_forge().then(|| capability::FORGES.into()));
        let all = all.filter(|it| world.params.has_candidates || it != capability::MERGE_QUEUE);
        let capabilities = all.filter(|it| !is_old && Some(it.as_str()) != lacked).collect();
        let (slots, labels) = (world.params.slots, Params::labels_of(&name));
        gateraft_worker::Config { name, slots, labels, capabilities, incarnation }
    };
    let client = client(sockets.network, incarnation);
    let host = Arc::new(SimHost(client.clone()));
    gateraft_worker::run(config, client, host, terminate.cancelled()).await
}

async fn replica(
    name: String,
    seed: u64,
    sockets: ProcessSockets,
    terminate: CancellationToken,
) -> std::io::Result<()> {
    let params = world().params.clone();
    let joins = world().disk(&name).joins;
    let knows_format = world().installed[&name];
    let config = Config {
        knows_format,
        check_tools: gateraft_worker::catalog::check_tools,
        own: member(name.clone()),
        initial_members: params
            .replica_names()
            .into_iter()
            .map(member)
            .filter(|_| !joins)
            .collect(),
        join: if joins { addresses() } else { Vec::new() },
        access: gateraft_node::Access::Open,
        first_tokens: Vec::new(),
        election_timeout: Duration::from_millis(params.election_timeout),
        entries_between_snapshots: params.entries_between_snapshots,
        assigns_ahead: params.assigns_ahead,
        rescue_stale_after: Duration::from_millis(params.lease),
        rescue_interval: Duration::from_millis(params.rescue_interval),
    };
    world().saw_replica_start(knows_format);
    let disk = Arc::new(SimDisk(name.clone()));
    let clock = Arc::new(move || {
        let world = world();
        (EPOCH_MS + world.now).saturating_add_signed(world.skews.get(&name).copied().unwrap_or(0))
    });
    restore_if_due(&config.own, &disk, clock()).await?;
    let environment = Environment {
        disk,
        network: sockets.network,
        clock,
        webhook_sender: Arc::new(SimWebhookReceiver),
        http: None,
        seed,
        probe: Some(Arc::new(SimProbe)),
    };
    gateraft_node::serve(config, environment, sockets.incoming, terminate.cancelled()).await
}

/// Runs `cluster restore` on this replica's disk, if the operator has chosen it. After a crash in the
/// middle, that starts again on an empty disk.
async fn restore_if_due(own: &Member, disk: &SimDisk, now: u64) -> std::io::Result<()> {
    let restoring = world().restoring.clone();
    let Some((_, file)) = restoring.filter(|(name, _)| *name == own.name) else { return Ok(()) };
    *world().disk(&own.name) = DiskState::empty(true);
    let [incarnation, id, cluster_id] = world().rng.random();
    let (backup, incarnation) = (Backup::decode(file)?, Incarnation(incarnation));
    backup.write_to(disk, own.clone(), NewCluster { incarnation, id, cluster_id, now }).await?;
    let mut world = world();
    (world.restoring, world.restored_as) = (None, Some(incarnation));
    Ok(())
}

/// Shows the checker what a replica does, and holds a leader at a crash point.
struct SimProbe;

#[async_trait]
impl Probe for SimProbe {
    async fn reach(&self, point: Point) {
        let is_held = {
            let mut world = world();
            world.saw_point(&point);
            world.holds_leader_at(&point) || world.holds_leader_before_barrier(&point)
        };
        if is_held {
            // A crash point triggers between ticks, so this holds the leader at the point until then.
            let tick = world().params.tick;
            tokio::time::sleep(Duration::from_millis(2 * tick)).await;
        }
    }

    fn applied(&self, term: u64, index: u64, entry: &Entry, outcomes: &[Outcome], state: &State) {
        world().saw_applied(term, index, entry, outcomes, state);
    }

    fn restored(&self, state: &State) {
        world().saw_restored(state);
    }
}
