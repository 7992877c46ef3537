//! The machines and the links between them, and what can be done to both.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use rand::prelude::*;

use crate::links::{Damage, Harm, Links};
use crate::machine::{Plug, Process, Program, kernel};
use crate::world::world;

pub const TICK: Duration = Duration::from_millis(2);
/// Two people, and a reader.
pub const CLIENTS: [&str; 3] = ["c1", "c2", "c3"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Crash {
    /// SIGKILL: its connections close, and new ones are refused.
    Kill,
    /// Nothing more is heard from the machine, not even what it had sent.
    PowerLoss,
}

/// What ends a fault.
pub enum Mend {
    Start(String),
    Resume(String),
    Link(Damage),
}

struct Machine {
    program: Program,
    plug: Rc<Cell<Option<Plug>>>,
    process: Option<Process>,
}

pub struct Stage {
    sim: turmoil::Sim<'static>,
    machines: BTreeMap<String, Machine>,
    links: Links,
    mends: Vec<(u64, Mend)>,
}

impl Stage {
    pub fn new() -> Self {
        let setup = world().setup.clone();
        let mut sim = turmoil::Builder::new()
            .rng_seed(world().rng.random())
            .tick_duration(TICK)
            .min_message_latency(Duration::from_millis(*setup.link_latency.start()))
            .max_message_latency(Duration::from_millis(*setup.link_latency.end()))
            .tcp_capacity(4096)
            .build();
        let replicas = setup.replica_names().into_iter().map(|name| (name, Program::Replica));
        let workers = setup.worker_names().into_iter().map(|name| (name, Program::Worker));
        let mut machines = BTreeMap::new();
        for (name, program) in
            replicas.chain(workers).chain(CLIENTS.map(|name| (name.into(), Program::Client)))
        {
            let plug = Rc::new(Cell::new(None));
            machines.insert(name.clone(), Machine { program, plug: plug.clone(), process: None });
            sim.host(name, move || kernel(plug.clone()));
        }
        let mut stage = Self { sim, machines, links: Links::default(), mends: Vec::new() };
        stage.names().iter().for_each(|name| stage.start(name));
        stage
    }

    pub fn names(&self) -> Vec<String> {
        self.machines.keys().cloned().collect()
    }

    pub fn is_up(&self, name: &str) -> bool {
        self.machines[name].process.is_some()
    }

    pub fn is_whole(&self) -> bool {
        self.mends.is_empty()
    }

    /// Lets one tick pass: packets move, then each process runs, then what is due is mended.
    pub fn step(&mut self) {
        self.sim.step().expect("a kernel never ends");
        let mut exits = Vec::new();
        for (name, machine) in &mut self.machines {
            world().current.clone_from(name);
            exits.extend(
                machine
                    .process
                    .as_mut()
                    .and_then(|p| p.step(TICK))
                    .map(|exit| (name.clone(), exit)),
            );
        }
        let now = {
            let mut world = world();
            "-".clone_into(&mut world.current);
            world.now += TICK.as_millis() as u64;
            world.now
        };
        for (name, exit) in exits {
            self.bury(&name, exit);
        }
        for (_, mend) in self.mends.extract_if(.., |(due, _)| *due <= now).collect::<Vec<_>>() {
            self.mend(mend);
        }
    }

    /// Crashes a machine that is up, and starts it again after `down_for` milliseconds.
    pub fn crash(&mut self, name: &str, how: Crash, down_for: u64) {
        if !self.is_up(name) {
            return;
        }
        world().tell(format_args!("FAULT {name}: {how:?}, for {down_for} ms"));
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
        self.mend_after(down_for, Mend::Start(name.into()));
    }

    pub fn terminate(&mut self, name: &str) {
        if let Some(process) = self.process(name) {
            world().tell(format_args!("FAULT {name}: SIGTERM"));
            world().sightings.stopping.insert(name.into());
            process.terminate.cancel();
        }
    }

    pub fn pause(&mut self, name: &str, time: u64) {
        if let Some(process) = self.process(name).filter(|process| process.paused.is_none()) {
            world().tell(format_args!("FAULT {name}: paused for {time} ms"));
            process.paused = Some(Duration::ZERO);
            self.mend_after(time, Mend::Resume(name.into()));
        }
    }

    pub fn harm(&mut self, from: &str, to: &str, harm: Harm, time: u64) {
        let damage = Damage { from: from.into(), to: to.into(), harm };
        self.links.add(&self.sim, damage.clone());
        self.mend_after(time, Mend::Link(damage));
    }

    pub fn mend_all(&mut self) {
        for (_, mend) in std::mem::take(&mut self.mends) {
            self.mend(mend);
        }
    }

    fn process(&mut self, name: &str) -> Option<&mut Process> {
        self.machines.get_mut(name)?.process.as_mut()
    }

    fn start(&mut self, name: &str) {
        let machine = self.machines.get_mut(name).expect("the machine exists");
        let (process, plug) = Process::start(name, machine.program, world().rng.random());
        machine.process = Some(process);
        machine.plug.set(Some(plug));
        self.sim.bounce(name);
        world().tell(format_args!("{name} starts"));
    }

    fn end_process(&mut self, name: &str) {
        let machine = self.machines.get_mut(name).expect("the machine exists");
        machine.process = None;
        world().sightings.stopping.remove(name);
        self.mends.retain(|(_, mend)| !matches!(mend, Mend::Resume(paused) if paused == name));
        if machine.program == Program::Replica {
            world().crash_disk(name);
        }
    }

    /// A program has ended by itself. A replica may do so only when its disk has failed, or it was removed.
    fn bury(&mut self, name: &str, exit: Result<(), String>) {
        let was_removed = exit.as_ref().is_err_and(|cause| cause.contains("was removed"))
            && world().leaving.take_if(|leaving| leaving == name).is_some();
        let down_for = {
            let mut world = world();
            world.tell(format_args!("{name} exits: {exit:?}"));
            match exit {
                Ok(()) if CLIENTS.contains(&name) || world.sightings.stopping.contains(name) => {}
                Ok(()) if world.was_drained(name) => world.coverage.count("drain: a worker exited"),
                Err(_) if world.disks.get(name).is_some_and(|disk| disk.has_failed) => {
                    world.coverage.count("disk: a failure stopped the replica");
                }
                Err(_) if was_removed => world.coverage.count("members: a removed replica stopped"),
                _ => world.violate(format!("{name} stopped unasked: {exit:?}")),
            }
            world.between(100..=3_000)
        };
        self.sim.bounce(name);
        self.end_process(name);
        if was_removed {
            world().wipe_disk(name);
        }
        if self.machines[name].program != Program::Client {
            self.mend_after(down_for, Mend::Start(name.into()));
        }
    }

    fn mend_after(&mut self, time: u64, mend: Mend) {
        self.mends.push((world().now + time, mend));
    }

    fn mend(&mut self, mend: Mend) {
        match mend {
            Mend::Start(name) => self.start(&name),
            Mend::Resume(name) => {
                world().tell(format_args!("{name} resumes"));
                world().current.clone_from(&name);
                self.process(&name).into_iter().for_each(Process::resume);
                "-".clone_into(&mut world().current);
            }
            Mend::Link(damage) => self.links.remove(&self.sim, &damage),
        }
    }
}
