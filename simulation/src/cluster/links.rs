//! What is wrong with each link. Faults overlap, and one that ends must not end another.

use std::ops::RangeInclusive;
use std::time::Duration;

use turmoil::Sim;

use crate::world::world;

#[derive(Clone, PartialEq)]
pub enum Harm {
    /// Drops all packets in one direction. turmoil does not resend them, so each connection that
    /// loses one stalls for good, as after a NAT has forgotten it.
    Cut,
    /// Keeps all packets, and then delivers them at once.
    Hold,
    /// Gives each packet a latency in this range of milliseconds.
    Slow(RangeInclusive<u64>),
}

#[derive(Clone, PartialEq)]
pub struct Damage {
    pub from: String,
    pub to: String,
    pub harm: Harm,
}

#[derive(Default)]
pub struct Links(Vec<Damage>);

impl Links {
    pub fn add(&mut self, sim: &Sim, damage: Damage) {
        self.0.push(damage.clone());
        self.apply(sim, &damage.from, &damage.to);
    }

    pub fn remove(&mut self, sim: &Sim, damage: &Damage) {
        if let Some(position) = self.0.iter().position(|known| known == damage) {
            self.0.remove(position);
        }
        self.apply(sim, &damage.from, &damage.to);
    }

    /// Drops what is on its way from one machine to another.
    pub fn drop_in_flight(&self, sim: &Sim, from: &str, to: &str) {
        sim.partition_oneway(from, to);
        self.apply(sim, from, to);
    }

    /// A cut outranks a hold, since turmoil cannot do both to one link.
    fn apply(&self, sim: &Sim, a: &str, b: &str) {
        let is_here = |damage: &&Damage| [[a, b], [b, a]].contains(&[&damage.from, &damage.to]);
        let here: Vec<_> = self.0.iter().filter(is_here).collect();
        let has = |harm| here.iter().any(|damage| damage.harm == harm);
        if has(Harm::Hold) && !has(Harm::Cut) {
            sim.hold(a, b)
        } else {
            sim.release(a, b)
        }
        let mut latency = world().setup.link_latency.clone();
        for Damage { from, to, harm } in here {
            match harm {
                Harm::Cut => sim.partition_oneway(&**from, &**to),
                Harm::Slow(range) => latency = range.clone(),
                Harm::Hold => {}
            }
        }
        sim.set_link_latency(a, b, Duration::from_millis(*latency.start()));
        sim.set_link_max_message_latency(a, b, Duration::from_millis(*latency.end()));
    }
}
