//! The faults on each link. They can overlap, and one that ends must not end another.

use std::ops::RangeInclusive;
use std::time::Duration;

use turmoil::Sim;

use crate::world::world;

#[derive(Clone, PartialEq)]
pub enum LinkEffect {
    /// Drops all packets in one direction. turmoil does not resend them, so each connection that
    /// loses one stalls for good, as after a NAT has forgotten it.
    Cut,
    /// Keeps all packets, and then delivers them at once.
    Hold,
    /// Gives each packet a latency in this range of milliseconds.
    Slow(RangeInclusive<u64>),
}

#[derive(Clone, PartialEq)]
pub struct LinkFault {
    pub from: String,
    pub to: String,
    pub effect: LinkEffect,
}

#[derive(Default)]
pub struct Links(Vec<LinkFault>);

impl Links {
    pub fn add(&mut self, sim: &Sim, fault: LinkFault) {
        self.0.push(fault.clone());
        self.apply(sim, &fault.from, &fault.to);
    }

    pub fn remove(&mut self, sim: &Sim, fault: &LinkFault) {
        if let Some(position) = self.0.iter().position(|known| known == fault) {
            self.0.remove(position);
        }
        self.apply(sim, &fault.from, &fault.to);
    }

    /// Drops what is on its way from one machine to another.
    pub fn drop_in_flight(&self, sim: &Sim, from: &str, to: &str) {
        sim.partition_oneway(from, to);
        self.apply(sim, from, to);
    }

    /// Sets the link to the sum of its faults. A cut outranks a hold, since
    /// turmoil cannot do both to one link.
    fn apply(&self, sim: &Sim, a: &str, b: &str) {
        let is_here = |fault: &&LinkFault| [[a, b], [b, a]].contains(&[&fault.from, &fault.to]);
        let here: Vec<_> = self.0.iter().filter(is_here).collect();
        let has = |effect| here.iter().any(|fault| fault.effect == effect);
        if has(LinkEffect::Hold) && !has(LinkEffect::Cut) {
            sim.hold(a, b)
        } else {
            sim.release(a, b)
        }
        let mut latency = world().params.link_latency.clone();
        for LinkFault { from, to, effect } in here {
            match effect {
                LinkEffect::Cut => sim.partition_oneway(&**from, &**to),
                LinkEffect::Slow(range) => latency = range.clone(),
                LinkEffect::Hold => {}
            }
        }
        sim.set_link_latency(a, b, Duration::from_millis(*latency.start()));
        sim.set_link_max_message_latency(a, b, Duration::from_millis(*latency.end()));
    }
}
