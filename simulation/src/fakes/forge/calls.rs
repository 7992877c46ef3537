//! What befalls a call to the forge: it is slow, fails, loses its answer, or gets through late.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use gateraft_worker::forge::Unavailable;

use crate::fakes::workspace::wait;
use crate::world::{World, world};

type Write = Box<dyn FnOnce(&mut World) + Send>;

/// The forge as one step or one poll sees it.
pub struct SimForge {
    /// When that began, among the forge's ids.
    pub(super) visit: u64,
}

#[derive(Default)]
pub struct Calls {
    pub away_until: u64,
    pub limited_until: u64,
    /// The time until which it refuses our token.
    pub refuses_until: u64,
    /// In a scenario, what goes wrong with the next write of this name.
    pub next: Option<(&'static str, Fate)>,
    /// In a scenario, how the names of the calls end that wait until this is taken away.
    pub held: Option<&'static str>,
    /// The writes that were given up, each with the time at which it gets through.
    late: Vec<(u64, Write)>,
}

#[derive(Clone, Copy)]
pub enum Fate {
    /// It takes effect, and its caller does not learn that.
    Unanswered,
    /// It is given up, and takes effect after this many milliseconds.
    Late(u64),
}

impl Calls {
    pub(super) fn has_late_writes(&self) -> bool {
        !self.late.is_empty()
    }
}

impl World {
    pub(super) fn let_late_writes_through(&mut self) {
        let now = self.now;
        for (_, write) in Vec::from_iter(self.forge.calls.late.extract_if(.., |it| it.0 <= now)) {
            self.log("a late write reaches the forge");
            self.coverage.count("forge: a write got through late");
            write(self);
        }
    }

    /// Whether the forge goes wrong by itself, `times` as often as the seed's rate.
    pub(super) fn has_trouble(&mut self, times: f64) -> bool {
        let rate = self.forge_params().trouble_rate;
        !self.faults_have_ended && self.fails_by_chance(times * rate)
    }

    fn admit_call(&mut self) -> Result<()> {
        let Calls { away_until, limited_until, refuses_until, .. } = self.forge.calls;
        if self.now < limited_until {
            self.coverage.count("forge: a call met a rate limit");
            let retry_after = Some(Duration::from_millis(limited_until - self.now));
            bail!(Unavailable { reason: "too many requests".into(), retry_after });
        }
        if self.now < away_until || self.has_trouble(0.5) {
            self.coverage.count("forge: a call failed");
            bail!(Unavailable::because("the forge is away"));
        }
        ensure!(self.now >= refuses_until, "the forge refuses the token");
        Ok(())
    }

    fn fate_of(&mut self, name: &str) -> Option<Fate> {
        // Statuses and bodies are written so often that they would take all the trouble.
        let times = if name.starts_with("set_") { 1.0 } else { 4.0 };
        match self.forge.calls.next.take_if(|(next, _)| *next == name) {
            Some((_, fate)) => Some(fate),
            None if self.has_trouble(times) => Some(Fate::Unanswered),
            None => self.has_trouble(times).then(|| Fate::Late(self.between(200..=5_000))),
        }
    }
}

impl SimForge {
    pub fn new() -> Self {
        Self { visit: world().forge.new_id() }
    }

    pub(super) async fn read<T>(
        &self,
        name: &str,
        read: impl FnOnce(&mut World) -> T,
    ) -> Result<T> {
        arrive(name).await?;
        let answer = read(&mut world());
        travel().await;
        Ok(answer)
    }

    pub(super) async fn write<T>(
        &self,
        name: &str,
        write: impl FnOnce(&mut World) -> T + Send + 'static,
    ) -> Result<T> {
        arrive(name).await?;
        let answer = {
            let mut world = world();
            match world.fate_of(name) {
                None => Some(write(&mut world)),
                Some(Fate::Unanswered) => {
                    world.log(format_args!("FAULT the answer to {name} is lost"));
                    world.coverage.count("forge: the answer to a write was lost");
                    write(&mut world);
                    None
                }
                Some(Fate::Late(time)) => {
                    world.log(format_args!("FAULT {name} takes {time} ms"));
                    let due = world.now + time;
                    world.forge.calls.late.push((due, Box::new(|world| drop(write(world)))));
                    None
                }
            }
        };
        travel().await;
        Ok(answer.ok_or(Unavailable::because("the forge has not answered"))?)
    }
}

async fn arrive(name: &str) -> Result<()> {
    travel().await;
    while world().forge.calls.held.is_some_and(|end| name.ends_with(end)) {
        wait(100..=100).await;
    }
    world().admit_call()
}

/// One way of a call. It takes at least a tick, so that a crash can come between a write and its answer.
async fn travel() {
    let is_slow = world().has_trouble(0.2);
    wait(if is_slow { 200..=2_000 } else { 3..=10 }).await;
}
