//! Starts the production replica, worker and client on simulated seams.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use gateraft_node::probe::{Point, Probe};
use gateraft_node::{Config, Member, Seams};
use gateraft_proto::{Client, Network, Patience};
use gateraft_statemachine::{Entry, Outcome, State};
use rand::seq::SliceRandom;
use tokio_util::sync::CancellationToken;

use super::bench::SimHost;
use super::courier::SimCourier;
use super::disk::SimDisk;
use super::network::{PORT, Sockets};
use crate::setup::Setup;
use crate::stage::TICK;
use crate::workload;
use crate::world::world;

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
        sockets: Sockets,
        terminate: CancellationToken,
    ) -> Result<(), String> {
        match self {
            Self::Replica => {
                replica(name, seed, sockets, terminate).await.map_err(|error| error.to_string())
            }
            Self::Worker => {
                let (slots, labels) = (world().setup.slots, Setup::labels_of(&name));
                let config = gateraft_worker::Config { name, slots, labels, incarnation: seed };
                world().saw_worker_start(seed);
                let client = client(sockets.network, seed);
                let ended =
                    gateraft_worker::run(config, client, Arc::new(SimHost), terminate.cancelled());
                ended.await.map_err(|error| format!("{error:#}"))
            }
            Self::Client => {
                workload::run(&name, client(sockets.network, seed)).await;
                Ok(())
            }
        }
    }
}

fn members() -> Vec<Member> {
    let names = world().setup.replica_names();
    names.into_iter().map(|name| Member { address: format!("{name}:{PORT}"), name }).collect()
}

fn client(network: Arc<dyn Network>, seed: u64) -> Client {
    let mut endpoints: Vec<String> = members().into_iter().map(|member| member.address).collect();
    endpoints.shuffle(&mut world().rng);
    Client::new(network, &endpoints, seed.into(), Patience::Endless)
        .expect("the addresses are valid")
}

async fn replica(
    name: String,
    seed: u64,
    sockets: Sockets,
    terminate: CancellationToken,
) -> std::io::Result<()> {
    let setup = world().setup.clone();
    let joins = world().disk(&name).joins;
    let config = Config {
        own: Member { name: name.clone(), address: format!("{name}:{PORT}") },
        initial_members: if joins { Vec::new() } else { members() },
        join: members().into_iter().map(|member| member.address).filter(|_| joins).collect(),
        is_secured: false,
        first_tokens: Vec::new(),
        election_timeout: Duration::from_millis(setup.election_timeout),
        entries_between_snapshots: setup.entries_between_snapshots,
        assigns_ahead: setup.assigns_ahead,
        rescue_stale_after: Duration::from_millis(setup.lease),
        rescue_interval: Duration::from_millis(setup.rescue_interval),
    };
    world().saw_replica_start();
    let disk = Arc::new(SimDisk(name.clone()));
    let clock = Arc::new(move || {
        let world = world();
        (EPOCH_MS + world.now).saturating_add_signed(world.skews.get(&name).copied().unwrap_or(0))
    });
    let seams = Seams {
        disk,
        network: sockets.network,
        clock,
        courier: Arc::new(SimCourier),
        http: None,
        seed,
        probe: Some(Arc::new(Watcher)),
    };
    gateraft_node::serve(config, seams, sockets.incoming, terminate.cancelled()).await
}

struct Watcher;

#[async_trait]
impl Probe for Watcher {
    async fn reach(&self, point: Point) {
        let is_trapped = {
            let mut world = world();
            world.saw_point(&point);
            world.trap_reach(&point)
        };
        if is_trapped {
            // The trap springs between ticks, so this holds the leader at the point until then.
            tokio::time::sleep(2 * TICK).await;
        }
    }

    fn applied(&self, term: u64, index: u64, entry: &Entry, outcomes: &[Outcome], state: &State) {
        world().saw_applied(term, index, entry, outcomes, state);
    }

    fn restored(&self, state: &State) {
        world().saw_restored(state);
    }
}
