//! Holding a running agent to its time, its budget and its iterations, and bringing its requests to
//! a person.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::Result;
use futures::FutureExt;
use futures::future::{BoxFuture, Fuse, FusedFuture};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::output::Capture;
use super::process::{DRAIN_WAIT, Exit, Process, Ran};
use super::step_folder::StepFolder;
use crate::agents::{Event, LINGER};
use crate::secrets::Known;
use crate::{Job, Liaison};

/// The call that uses up the budget may have been the last, so the agent gets this long to finish.
const BUDGET_GRACE: Duration = Duration::from_secs(5);

pub(super) struct Monitor<'a> {
    pub job: Job<'a>,
    pub liaison: &'a Liaison<'a>,
    pub folder: &'a StepFolder,
    pub secrets: &'a Known,
    pub stop: &'a CancellationToken,
    pub cap: Option<u32>,
    pub time_limit: Duration,
    /// Whether there is nothing to hear from the agent after its exit.
    pub is_plain: bool,
}

/// Why the worker ended an agent.
#[derive(Clone, Copy)]
pub(super) enum Halt {
    Exit(Exit),
    Budget,
    Iterations(u32),
}

struct Tally {
    spent_before: u64,
    budget_ends: Option<Instant>,
    /// Set while the agent is done, and only has yet to exit.
    linger_ends: Option<Instant>,
    /// They go to a person one at a time.
    requests: VecDeque<(String, oneshot::Sender<bool>)>,
}

impl Monitor<'_> {
    /// `listening` sends the events, and ends when the agent has no more to say.
    pub async fn watch(
        &self,
        mut process: Process,
        mut capture: Capture<'_>,
        listening: impl Future<Output = ()>,
        mut events: mpsc::UnboundedReceiver<Event>,
    ) -> (Option<Halt>, Ran) {
        let spent_before = self.liaison.spent();
        let mut tally =
            Tally { spent_before, budget_ends: None, linger_ends: None, requests: VecDeque::new() };
        let mut listening = Box::pin(listening);
        let mut asking: Fuse<BoxFuture<Result<bool>>> = Fuse::terminated();
        let (mut deadline, mut asked_at, mut exited_at) =
            (Instant::now() + self.time_limit, Instant::now(), None);
        let halt = loop {
            if let Some((request, _)) = tally.requests.front().filter(|_| asking.is_terminated()) {
                capture.log.note(&format!("suspended, to ask a person: {request}"));
                (asking, asked_at) =
                    (self.liaison.ask(self.job, request.clone()).boxed().fuse(), Instant::now());
            }
            tokio::select! {
                biased;
                () = self.stop.cancelled() => break Some(Halt::Exit(Exit::Stopped)),
                () = sleep_until(deadline), if asking.is_terminated() => {
                    break tally.unless_done(Halt::Exit(Exit::TimedOut(self.time_limit)));
                }
                () = until(tally.budget_ends) => break tally.unless_done(Halt::Budget),
                () = until(exited_at.map(|at| at + DRAIN_WAIT)) => break None,
                answer = &mut asking, if !asking.is_terminated() => {
                    let Ok(allowed) = answer else { break Some(Halt::Exit(Exit::Stopped)) };
                    capture.log.note(if allowed { "a person allowed it" } else { "a person denied it" });
                    deadline += asked_at.elapsed();
                    tally.requests.pop_front().map(|(_, agent)| agent.send(allowed));
                }
                Some(event) = events.recv() => match self.take(event, &mut tally, &mut capture) {
                    None => {}
                    halt => break halt,
                },
                () = &mut listening => break None,
                () = until(tally.linger_ends) => {
                    capture.log.note("the agent is done but has not exited, so it is ended");
                    break None;
                }
                _ = process.exit(&mut capture), if exited_at.is_none() => match self.is_plain {
                    true => break None,
                    false => exited_at = Some(Instant::now()),
                },
            }
        };
        // A dialogue holds the agent's lifeline.
        drop(listening);
        while let Ok(event) = events.try_recv() {
            self.take(event, &mut tally, &mut capture);
        }
        let exit = match (halt, process.end(&mut capture).await) {
            (Some(Halt::Exit(exit)), _) | (_, exit) => exit,
        };
        (halt, Ran { exit, excerpt: capture.finish() })
    }

    fn take(&self, event: Event, tally: &mut Tally, capture: &mut Capture) -> Option<Halt> {
        match event {
            Event::Say(text) => capture.say(text),
            Event::Cost(micros) => {
                self.liaison.note_cost(micros);
                self.folder.note_spend(tally.spent_before, self.liaison.spent());
                if self.liaison.budget_left() == Some(0) {
                    tally.budget_ends.get_or_insert(Instant::now() + BUDGET_GRACE);
                }
            }
            Event::Iteration if tally.budget_ends.is_some() => return Some(Halt::Budget),
            Event::Iteration => {
                let number = self.liaison.count_iteration();
                return self.cap.filter(|cap| number > *cap).map(Halt::Iterations);
            }
            Event::Permission(request, agent) => {
                tally.requests.push_back((self.secrets.mask(&request), agent));
            }
            Event::Done(is_done) => tally.linger_ends = is_done.then(|| Instant::now() + LINGER),
        }
        None
    }
}

impl Tally {
    /// A limit that runs out while a finished agent lingers does not cost it its work.
    fn unless_done(&self, halt: Halt) -> Option<Halt> {
        self.linger_ends.is_none().then_some(halt)
    }
}

async fn until(time: Option<Instant>) {
    match time {
        Some(time) => sleep_until(time).await,
        None => std::future::pending().await,
    }
}
