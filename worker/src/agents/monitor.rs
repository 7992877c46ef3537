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

use super::{EXIT_WAIT, RunEvent};
use crate::output::capture::Capture;
use crate::process::child::{CommandResult, DRAIN_WAIT, Exit, Process};
use crate::secrets::KnownSecrets;
use crate::workspace::attempt_folder::AttemptFolder;
use crate::{AgentJob, AgentReporter};

/// How long an agent may go on once the budget is used up. Its last call may have been its final
/// one.
const BUDGET_GRACE: Duration = Duration::from_secs(5);

/// The limits of one run of an agent.
pub(crate) struct Monitor<'a> {
    pub job: AgentJob<'a>,
    pub reporter: &'a dyn AgentReporter,
    pub folder: &'a AttemptFolder,
    pub secrets: &'a KnownSecrets,
    pub stop: &'a CancellationToken,
    /// The config's `max_iterations`.
    pub cap: Option<u32>,
    pub time_limit: Duration,
    /// Whether it is a `run` agent, which has no transcript to read after its exit.
    pub is_run_agent: bool,
}

/// Why the worker ended an agent.
#[derive(Clone, Copy)]
pub(crate) enum StopCause {
    Exit(Exit),
    Budget,
    Iterations(u32),
}

struct RunState {
    spent_before: u64,
    budget_deadline: Option<Instant>,
    /// When the agent is ended. It is set while the agent is done and has not yet exited.
    exit_deadline: Option<Instant>,
    /// The requests for permission that wait. They go to a person one at a time.
    requests: VecDeque<(String, oneshot::Sender<bool>)>,
}

impl Monitor<'_> {
    /// Watches the agent until it ends or must be stopped. `listening` sends the events, and ends
    /// when the agent has no more to say.
    pub async fn watch(
        &self,
        mut process: Process,
        mut capture: Capture<'_>,
        listening: impl Future<Output = ()>,
        mut events: mpsc::UnboundedReceiver<RunEvent>,
    ) -> (Option<StopCause>, CommandResult) {
        let spent_before = self.reporter.spent();
        let mut state = RunState {
            spent_before,
            budget_deadline: None,
            exit_deadline: None,
            requests: VecDeque::new(),
        };
        let mut listening = Box::pin(listening);
        let mut asking: Fuse<BoxFuture<Result<bool>>> = Fuse::terminated();
        let (mut deadline, mut asked_at, mut exited_at) =
            (Instant::now() + self.time_limit, Instant::now(), None);
        let stop_cause = loop {
            if let Some((request, _)) = state.requests.front().filter(|_| asking.is_terminated()) {
                capture.log.note(&format!("suspended, to ask a person: {request}"));
                (asking, asked_at) = (
                    self.reporter.ask_permission(self.job, request.clone()).boxed().fuse(),
                    Instant::now(),
                );
            }
            tokio::select! {
                biased;
                () = self.stop.cancelled() => break Some(StopCause::Exit(Exit::Stopped)),
                () = sleep_until(deadline), if asking.is_terminated() => {
                    break state.unless_done(StopCause::Exit(Exit::TimedOut(self.time_limit)));
                }
                () = until(state.budget_deadline) => break state.unless_done(StopCause::Budget),
                () = until(exited_at.map(|at| at + DRAIN_WAIT)) => break None,
                answer = &mut asking, if !asking.is_terminated() => {
                    let Ok(allowed) = answer else { break Some(StopCause::Exit(Exit::Stopped)) };
                    capture.log.note(if allowed { "a person allowed it" } else { "a person denied it" });
                    deadline += asked_at.elapsed();
                    state.requests.pop_front().map(|(_, agent)| agent.send(allowed));
                }
                Some(event) = events.recv() => match self.take(event, &mut state, &mut capture) {
                    None => {}
                    stop_cause => break stop_cause,
                },
                () = &mut listening => break None,
                () = until(state.exit_deadline) => {
                    capture.log.note("the agent is done but has not exited, so it is ended");
                    break None;
                }
                _ = process.exit(&mut capture), if exited_at.is_none() => match self.is_run_agent {
                    true => break None,
                    false => exited_at = Some(Instant::now()),
                },
            }
        };
        // For an ACP agent, `listening` holds the control pipe, and closing that ends the agent.
        drop(listening);
        while let Ok(event) = events.try_recv() {
            self.take(event, &mut state, &mut capture);
        }
        let exit = match (stop_cause, process.end(&mut capture).await) {
            (Some(StopCause::Exit(exit)), _) | (_, exit) => exit,
        };
        (stop_cause, CommandResult { exit, excerpt: capture.finish() })
    }

    fn take(
        &self,
        event: RunEvent,
        state: &mut RunState,
        capture: &mut Capture,
    ) -> Option<StopCause> {
        match event {
            RunEvent::Log(text) => capture.add_lines(&text),
            RunEvent::Cost(micros) => {
                self.reporter.note_cost(micros);
                self.folder.note_spend(state.spent_before, self.reporter.spent());
                if self.reporter.budget_left() == Some(0) {
                    state.budget_deadline.get_or_insert(Instant::now() + BUDGET_GRACE);
                }
            }
            RunEvent::Iteration if state.budget_deadline.is_some() => {
                return Some(StopCause::Budget);
            }
            RunEvent::Iteration => {
                let number = self.reporter.count_iteration();
                return self.cap.filter(|cap| number > *cap).map(StopCause::Iterations);
            }
            RunEvent::Permission(request, agent) => {
                state.requests.push_back((self.secrets.mask(&request), agent));
            }
            RunEvent::Done(is_done) => {
                state.exit_deadline = is_done.then(|| Instant::now() + EXIT_WAIT)
            }
        }
        None
    }
}

impl RunState {
    /// The cause to stop with. `None` if the agent is done, so that a limit which runs out just
    /// then does not fail its work.
    fn unless_done(&self, stop_cause: StopCause) -> Option<StopCause> {
        self.exit_deadline.is_none().then_some(stop_cause)
    }
}

async fn until(time: Option<Instant>) {
    match time {
        Some(time) => sleep_until(time).await,
        None => std::future::pending().await,
    }
}
