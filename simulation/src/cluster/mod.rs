//! The simulated cluster: its machines, the links between them, and the faults that both can have.
//!
//! A machine is a turmoil host that carries its packets, and a process that runs production code on
//! a tokio runtime of its own. So a process can be paused, timers and all, while its sockets go on
//! filling.

pub mod links;
mod network;
mod process;
mod programs;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use rand::prelude::*;

use self::links::{LinkEffect, LinkFault, Links};
use self::network::{HostSockets, run_host};
use self::process::Process;
use self::programs::Program;
use crate::world::world;

/// The client machines: two that write, and one that reads and plays the operator.
pub const CLIENTS: [&str; 3] = ["c1", "c2", "c3"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Crash {
    /// SIGKILL: its connections close, and new ones are refused.
    Kill,
    /// Nothing more is heard from the machine, not even what it had sent.
    PowerLoss,
}

/// What ends a fault.
pub enum Repair {
    Start(String),
    Resume(String),
    Link(LinkFault),
}

struct Machine {
    program: Program,
    host_sockets: Rc<Cell<Option<HostSockets>>>,
    process: Option<Process>,
}

pub struct Cluster {
    sim: turmoil::Sim<'static>,
    machines: BTreeMap<String, Machine>,
    links: Links,
    /// The repairs to come, each with the time when it is due.
    repairs: Vec<(u64, Repair)>,
}

impl Cluster {
    pub fn new() -> Self {
        let params = world().params.clone();
        let mut sim = turmoil::Builder::new()
            .rng_seed(world().rng.random())
            .tick_duration(Duration::from_millis(params.tick))
            .min_message_latency(Duration::from_millis(*params.link_latency.start()))
            .max_message_latency(Duration::from_millis(*params.link_latency.end()))
            .tcp_capacity(4096)
            .build();
        let replicas = params.replica_machines().into_iter().map(|name| (name, Program::Replica));
        let workers = params.worker_names().into_iter().map(|name| (name, Program::Worker));
        let mut machines = BTreeMap::new();
        for (name, program) in
            replicas.chain(workers).chain(CLIENTS.map(|name| (name.into(), Program::Client)))
        {
            let host_sockets = Rc::new(Cell::new(None));
            machines.insert(
                name.clone(),
                Machine { program, host_sockets: host_sockets.clone(), process: None },
            );
            sim.host(name, move || run_host(host_sockets.clone()));
        }
        let mut cluster = Self { sim, machines, links: Links::default(), repairs: Vec::new() };
        let is_spare =
            |name: &&String| name.starts_with('n') && !params.replica_names().contains(name);
        cluster.names().iter().filter(|name| !is_spare(name)).for_each(|name| cluster.start(name));
        cluster
    }

    pub fn names(&self) -> Vec<String> {
        self.machines.keys().cloned().collect()
    }

    pub fn is_up(&self, name: &str) -> bool {
        self.machines[name].process.is_some()
    }

    pub fn has_no_fault(&self) -> bool {
        self.repairs.is_empty()
    }

    /// Lets one tick pass: packets move, then each process runs, then due repairs are made.
    pub fn step(&mut self) {
        self.sim.step().expect("a host never ends");
        let (tick, mut exits) = (world().params.tick, Vec::new());
        for (name, machine) in &mut self.machines {
            let Some(process) = &mut machine.process else { continue };
            world().current.clone_from(name);
            exits
                .extend(process.step(Duration::from_millis(tick)).map(|exit| (name.clone(), exit)));
        }
        let now = {
            let mut world = world();
            "-".clone_into(&mut world.current);
            world.now += tick;
            world.now
        };
        for (name, exit) in exits {
            self.handle_exit(&name, exit);
        }
        for (_, repair) in self.repairs.extract_if(.., |(due, _)| *due <= now).collect::<Vec<_>>() {
            self.repair(repair);
        }
    }

    /// Crashes a machine that is up, and starts it again after `down_for` milliseconds.
    pub fn crash(&mut self, name: &str, how: Crash, down_for: u64) {
        if !self.is_up(name) {
            return;
        }
        world().log(format_args!("FAULT {name}: {how:?}, for {down_for} ms"));
        match how {
            Crash::Kill => self.sim.bounce(name),
            Crash::PowerLoss => {
                self.sim.crash(name);
                for other in self.names().iter().filter(|other| *other != name) {
                    self.links.drop_in_flight(&self.sim, name, other);
                }
            }
        }
        self.end_process(name);
        self.repair_after(down_for, Repair::Start(name.into()));
    }

    pub fn terminate(&mut self, name: &str) {
        if let Some(process) = self.process(name) {
            world().log(format_args!("FAULT {name}: SIGTERM"));
            world().observed.stopping.insert(name.into());
            process.terminate.cancel();
        }
    }

    pub fn pause(&mut self, name: &str, time: u64) {
        if let Some(process) = self.process(name).filter(|process| process.paused.is_none()) {
            world().log(format_args!("FAULT {name}: paused for {time} ms"));
            world().saw_pause(name, time);
            process.paused = Some(Duration::ZERO);
            self.repair_after(time, Repair::Resume(name.into()));
        }
    }

    pub fn impair_link(&mut self, from: &str, to: &str, effect: LinkEffect, time: u64) {
        let fault = LinkFault { from: from.into(), to: to.into(), effect };
        self.links.add(&self.sim, fault.clone());
        self.repair_after(time, Repair::Link(fault));
    }

    pub fn cut_both_ways(&mut self, a: &str, b: &str, time: u64) {
        self.impair_link(a, b, LinkEffect::Cut, time);
        self.impair_link(b, a, LinkEffect::Cut, time);
    }

    pub fn repair_all(&mut self) {
        for (_, repair) in std::mem::take(&mut self.repairs) {
            self.repair(repair);
        }
    }

    fn process(&mut self, name: &str) -> Option<&mut Process> {
        self.machines.get_mut(name)?.process.as_mut()
    }

    pub fn start(&mut self, name: &str) {
        let machine = self.machines.get_mut(name).expect("the machine exists");
        let (process, host_sockets) = Process::start(name, machine.program, world().rng.random());
        machine.process = Some(process);
        machine.host_sockets.set(Some(host_sockets));
        self.sim.bounce(name);
        world().log(format_args!("{name} starts"));
    }

    fn end_process(&mut self, name: &str) {
        let machine = self.machines.get_mut(name).expect("the machine exists");
        machine.process = None;
        world().observed.stopping.remove(name);
        self.repairs
            .retain(|(_, repair)| !matches!(repair, Repair::Resume(paused) if paused == name));
        if machine.program == Program::Replica {
            world().crash_disk(name);
            world().saw_replica_end(name);
        }
    }

    /// Checks why a program has ended by itself, and schedules its restart. A replica may end only if
    /// its disk has failed, it was removed, or its binary is too old.
    fn handle_exit(&mut self, name: &str, exit: Result<(), String>) {
        let says_removed = exit.as_ref().is_err_and(|cause| cause.contains("was removed"));
        let removal = world().leaving.take_if(|(leaving, _)| says_removed && leaving == name);
        let down_for = {
            let mut world = world();
            world.log(format_args!("{name} exits: {exit:?}"));
            match exit {
                Ok(()) if CLIENTS.contains(&name) || world.observed.stopping.contains(name) => {}
                Ok(()) if world.was_drained(name) => world.coverage.count("drain: a worker exited"),
                Err(_) if world.disks.get(name).is_some_and(|disk| disk.has_failed) => {
                    world.coverage.count("disk: a failure stopped the replica");
                }
                Err(_) if removal.is_some() => {
                    world.coverage.count("members: a removed replica stopped")
                }
                Err(ref error) if world.accept_stop_of_old_binary(name, error) => {}
                _ => world.fail(format!("{name} stopped unasked: {exit:?}")),
            }
            world.between(100..=3_000)
        };
        self.sim.bounce(name);
        self.end_process(name);
        if let Some((_, joins_again)) = removal {
            let mut world = world();
            world.wipe_disk(name);
            if !joins_again {
                world.coverage.count("members: the cluster shrank");
                world.disks.remove(name);
                world.installed.remove(name);
                return;
            }
        }
        if self.machines[name].program != Program::Client {
            self.repair_after(down_for, Repair::Start(name.into()));
        }
    }

    fn repair_after(&mut self, time: u64, repair: Repair) {
        self.repairs.push((world().now + time, repair));
    }

    fn repair(&mut self, repair: Repair) {
        match repair {
            Repair::Start(name) => self.start(&name),
            Repair::Resume(name) => {
                world().log(format_args!("{name} resumes"));
                world().current.clone_from(&name);
                self.process(&name).into_iter().for_each(Process::resume);
                "-".clone_into(&mut world().current);
            }
            Repair::Link(fault) => self.links.remove(&self.sim, &fault),
        }
    }
}
