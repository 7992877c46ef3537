//! The leader's loop that assigns queued steps to workers, and rescues steps from lost workers.
//! Each commit wakes it. It needs a timer only for leases and for delayed steps.
//!
//! A new leader needs no separate recovery. The `dispatch_pending` rows that the last leader left
//! are simply queued steps, so the first round finds them all.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use gateraft_guards::{guard, planted};
use gateraft_statemachine::{AttemptId, Command, Outcome, Reply, State, Timestamp};
use tokio::time::{Instant, sleep, sleep_until};

use super::{Leader, RETRY_PAUSE};
use crate::replica::Replica;
use crate::replica::counters::Counters;

const COMMANDS_PER_KIND: usize = 256;

pub(super) async fn run(replica: &Replica, leader: &Leader) -> Infallible {
    let mut commits = replica.state.clone();
    let mut dispatcher = Dispatcher { leader, delay_ends: BTreeMap::new() };
    loop {
        let state = commits.borrow_and_update().clone();
        if !replica.group.has_quorum(leader.term) && guard!("decide-with-quorum") {
            // Without a quorum, workers may be talking to a newer leader, so their silence means nothing.
            if guard!("lost-quorum-renews-leases") {
                leader.workers().leases.renew_all();
            }
            sleep(RETRY_PAUSE).await;
            continue;
        }
        let mut commands = dispatcher.decide(&state, Instant::now(), replica.now());
        if planted!("dispatch-on-election") {
            commands.retain(|it| !matches!(it, Command::Assign { task, .. } if state.gate_state(task).is_some() && leader.term > 1));
        }
        commands.extend(
            (state.awaits_tick(replica.now()) && guard!("new-day")).then_some(Command::Tick),
        );
        drop(state);
        if commands.is_empty() {
            tokio::select! {
                biased;
                Ok(()) = commits.changed() => {}
                () = leader.connected.notified() => {}
                () = sleep_until(dispatcher.next_deadline()) => {}
            }
            continue;
        }
        probe!(replica, Decided { term: leader.term, commands: commands.clone() });
        if !dispatcher.commit(commands, &replica.counters).await {
            sleep(RETRY_PAUSE).await;
        }
    }
}

struct Dispatcher<'a> {
    leader: &'a Leader,
    /// When each delay or wait for a service ends, by the attempt that failed. It is counted from
    /// when this leader first saw it.
    delay_ends: BTreeMap<AttemptId, Instant>,
}

impl Dispatcher<'_> {
    fn decide(&mut self, state: &State, now: Instant, clock: Timestamp) -> Vec<Command> {
        let mut commands = self.end_delays(state, now, clock);
        let mut workers = self.leader.workers();
        let leases = &mut workers.leases;
        if now >= leases.next_tick() {
            leases.tick(state.workers().map(|worker| &worker.id), now);
        }
        let idle =
            |worker: &&_| state.worker(worker).is_some() && state.owned_by(worker).next().is_none();
        let gone = leases.long_gone.iter().filter(idle).take(COMMANDS_PER_KIND);
        commands.extend(gone.map(|worker| Command::ForgetWorker { worker: worker.clone() }));
        commands.extend(workers.plan(state, self.leader.term));
        commands
    }

    fn end_delays(&mut self, state: &State, now: Instant, clock: Timestamp) -> Vec<Command> {
        let known = std::mem::take(&mut self.delay_ends);
        let mut is_due = |failed, delay_ms| {
            let due = known.get(&failed).copied().unwrap_or(now + Duration::from_millis(delay_ms));
            self.delay_ends.insert(failed, due);
            due <= now
        };
        let mut commands = Vec::new();
        for (failed, task, delay_ms) in state.delayed().filter(|_| guard!("delays-end")) {
            if is_due(failed, delay_ms) && commands.len() < COMMANDS_PER_KIND {
                commands.push(Command::EndDelay { task: task.clone(), failed });
            }
        }
        for (project, service, _, wait) in state.outage_waits() {
            // Such a wait can last for hours, so a new leader does not start it again.
            let left_ms = wait.until.0.saturating_sub(clock.0).min(wait.length_ms);
            if is_due(wait.failed, left_ms) {
                let (project, service) = (project.clone(), service.clone());
                commands.push(Command::EndOutageWait { project, service, failed: wait.failed });
            }
        }
        commands
    }

    fn next_deadline(&self) -> Instant {
        self.delay_ends
            .values()
            .copied()
            .fold(self.leader.workers().leases.next_tick(), Instant::min)
    }

    /// Proposes the commands in order, and has each committed assignment delivered. Returns whether
    /// all were applied. A rejection is no failure: it means that the state had moved on.
    async fn commit(&self, commands: Vec<Command>, counters: &Counters) -> bool {
        let queue = |command: Command| (self.leader.proposer.queue(command.clone()), command);
        let mut all_applied = true;
        for (queued, command) in commands.into_iter().map(queue).collect::<Vec<_>>() {
            let outcome = match queued {
                Ok(outcome) => outcome.await,
                Err(status) => Err(status),
            };
            all_applied &= outcome.is_ok();
            if let Ok(outcome) = outcome {
                follow_up(self.leader, counters, command, outcome);
            }
        }
        all_applied
    }
}

/// Acts on the outcome of a committed assignment or rescue: logs and counts it, and has an
/// assignment delivered to its worker.
pub(super) fn follow_up(leader: &Leader, counters: &Counters, command: Command, outcome: Outcome) {
    match (command, outcome) {
        (Command::Assign { task, worker }, Ok(Reply::Assigned(attempt_id))) => {
            if let Some(link) = leader.link(&worker.name) {
                link.assigned.notify_one();
            }
            let _step = tracing::info_span!("step", %task, attempt = attempt_id.sequence).entered();
            tracing::info!(worker = %worker.name, "assigned");
            counters.assignments.inc();
        }
        (Command::Rescue { attempt_id, cause, .. }, Ok(_)) => {
            counters.rescues.inc();
            tracing::warn!(attempt = attempt_id.sequence, ?cause, "rescued from its worker");
        }
        _ => {}
    }
}
