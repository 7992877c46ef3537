//! Checks of a leader's decisions: only a term's leader assigns and rescues, and never from a live worker.

use gateraft_node::probe::Point;
use gateraft_statemachine::{AttemptId, Command, Outcome, RescueCause};

use super::describe;
use crate::world::World;

/// How long a worker takes to notice the dead connections that a fault has left it.
pub const RECOVERY_MS: u64 = 4_000;

/// A command that a leader was about to propose.
pub(super) struct Decision {
    term: u64,
    command: Command,
    /// Why this decision would break a promise, if it were to take effect.
    violation: Result<(), String>,
}

impl World {
    /// Notes that a fault keeps the machine from being heard for a time.
    pub fn note_unreachable(&mut self, machine: &str, time: u64) {
        let until = self.observed.unreachable_until.entry(machine.into()).or_default();
        *until = (self.now + time).max(*until);
    }

    /// Notes that a replica is cut off from everyone. If it goes on leading, all of a worker's ways to
    /// it may be connections that have lost a packet. Its successor has no such excuse.
    pub fn note_isolated(&mut self, replica: &str, time: u64) {
        let until = self.observed.isolated_until.entry(replica.into()).or_default();
        *until = (self.now + time).max(*until);
    }

    pub fn saw_point(&mut self, point: &Point) {
        match point {
            Point::Decided { term, commands } => {
                if !self.disks[&self.current].terms_won.contains_key(term) {
                    self.fail(format!(
                        "{} decides in term {term}, which it has not won",
                        self.current
                    ));
                }
                self.check(self.check_has_caught_up(*term));
                for command in commands {
                    self.log(format_args!("decides to {}", describe(command)));
                    let violation = match command {
                        Command::Rescue { attempt_id, cause, .. } => {
                            self.check_rescue(*attempt_id, *cause)
                        }
                        _ => Ok(()),
                    };
                    self.observed.decisions.push(Decision {
                        term: *term,
                        command: command.clone(),
                        violation,
                    });
                }
            }
            Point::RaisingFormat { term, .. } => self.saw_barrier_decided(*term),
            Point::Delivering(attempt_id) => {
                if !self.observed.delivered.insert(*attempt_id) {
                    self.coverage.count("repeat: an assignment was sent again");
                }
            }
            Point::Acknowledged(attempt_id) => {
                self.observed.acknowledged.insert(*attempt_id);
            }
            Point::Confirming(attempt_id) => {
                self.observed.confirmed.insert(*attempt_id);
            }
            Point::Leasing { term } => self.check(self.check_may_lease(*term)),
            Point::Received(_) | Point::Committed(_) => {}
        }
    }

    pub(super) fn check_proposer(
        &self,
        term: u64,
        command: &Command,
        outcome: &Outcome,
    ) -> Result<(), String> {
        if !matches!(command, Command::Assign { .. } | Command::Rescue { .. }) {
            return Ok(());
        }
        let decision =
            self.observed.decisions.iter().rfind(|d| d.term == term && d.command == *command);
        let decision = decision.ok_or_else(|| {
            format!("the leader of term {term} never decided to {}", describe(command))
        })?;
        if outcome.is_ok() { decision.violation.clone() } else { Ok(()) }
    }

    fn check_has_caught_up(&self, term: u64) -> Result<(), String> {
        let applied = self.observed.applied.get(&self.current).copied().unwrap_or(0);
        require!(
            applied >= self.history.last_index_before(term),
            "P3: {} decides before it has applied the entries of earlier terms",
            self.current
        );
        Ok(())
    }

    /// Requires that a leader which promises a lease was not replaced so long ago that its
    /// successor's leases have begun to run.
    fn check_may_lease(&self, term: u64) -> Result<(), String> {
        let later = self.disks.values().flat_map(|disk| disk.terms_won.range(term + 1..));
        let replaced_for = later.map(|(_, won_at)| self.now - won_at).max().unwrap_or(0);
        require!(
            replaced_for <= 2 * self.params.election_timeout + self.params.tick,
            "P5: {} promises a lease {replaced_for} ms after it was replaced",
            self.current
        );
        Ok(())
    }

    /// Checks P5 against the lease that the worker was promised, and against the faults that it met.
    fn check_rescue(&self, attempt_id: AttemptId, cause: RescueCause) -> Result<(), String> {
        let owner = &self.history.attempts.get(&attempt_id).ok_or("a rescue of no attempt")?.worker;
        let (name, number, lease) = (owner.name.as_str(), attempt_id.sequence, self.params.lease);
        let Some(process) = self
            .observed
            .worker_processes
            .get(name)
            .filter(|process| process.incarnation == owner.incarnation.0)
        else {
            return Ok(());
        };
        require!(
            cause == RescueCause::Silent,
            "P5: #{number} is rescued from {name}, which has not restarted"
        );
        let has_lease = process.lease_from.is_some_and(|from| self.now < from + lease);
        require!(!has_lease, "P5: #{number} is rescued from {name}, whose lease still runs");
        let fault_until = (self.observed.unreachable_until.get(name))
            .max(self.observed.isolated_until.get(&self.current));
        let has_excuse = fault_until.is_some_and(|until| self.now < until + RECOVERY_MS + lease);
        require!(has_excuse, "P5: #{number} is rescued from {name}, which no fault has touched");
        Ok(())
    }
}
