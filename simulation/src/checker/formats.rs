//! Checks of an upgrade: nothing of the new format exists before the barrier, the barrier waits for
//! every member, and an old binary stops after it.

use std::collections::{BTreeMap, BTreeSet};

use gateraft_proto::peer::{LogId, Membership};
use gateraft_statemachine::format::NEWEST;
use gateraft_statemachine::{ClientCommand, Command, Entry, State, StoredConfig};

use crate::params::OLD;
use crate::world::World;

/// How old a member's answer may be when the leader acts on it. A leader waits 700 ms for the answers.
const ANSWER_AGE_MS: u64 = 1_000;

/// What has been seen of binaries and of the barrier, outside the committed log.
#[derive(Default)]
pub(super) struct FormatObservations {
    /// The binary that each replica last started with.
    binaries: BTreeMap<String, u16>,
    /// The replicas that are up.
    running: BTreeSet<String>,
    /// For each Raft id, when its last process with the new binary ended.
    new_until: BTreeMap<u64, u64>,
    /// The last pause of each machine, from its start to its end.
    pauses: BTreeMap<String, (u64, u64)>,
    /// For each term, its leader's last decision to propose the barrier.
    decisions: BTreeMap<u64, BarrierDecision>,
    /// The term and the index of each barrier that has reached a disk, committed or not.
    proposed: BTreeSet<(u64, u64)>,
    /// The replicas whose old binary has stopped, and which have applied nothing since.
    stopped: BTreeSet<String>,
}

struct BarrierDecision {
    leader: String,
    /// The Raft ids of the replicas that can have just told the leader that they know the new format.
    may_have_answered: BTreeSet<u64>,
}

fn is_barrier(entry: &Entry) -> bool {
    entry.commands.iter().any(|command| matches!(command, Command::RaiseFormat { .. }))
}

impl World {
    /// The binary that the replica last started with.
    pub fn binary_of(&self, replica: &str) -> Option<u16> {
        self.observed.formats.binaries.get(replica).copied()
    }

    pub fn first_to_decide_on_barrier(&self) -> Option<String> {
        self.observed.formats.decisions.values().next().map(|decision| decision.leader.clone())
    }

    pub fn is_barrier_on_majority(&self) -> bool {
        let mut proposed = self.observed.formats.proposed.iter();
        proposed.any(|&(term, index)| self.copies_of(term, index) >= self.params.majority())
    }

    pub(super) fn saw_binary_start(&mut self, binary: u16) {
        self.observed.formats.running.insert(self.current.clone());
        let before = self.observed.formats.binaries.insert(self.current.clone(), binary);
        if before == Some(NEWEST) && binary == OLD && self.observed.formats.proposed.is_empty() {
            self.coverage.count("upgrade: a replica was rolled back before the barrier");
        }
    }

    pub fn saw_replica_end(&mut self, replica: &str) {
        self.observed.formats.running.remove(replica);
        if let Some(id) = self.disks[replica].id()
            && self.binary_of(replica) == Some(NEWEST)
        {
            self.observed.formats.new_until.insert(id, self.now);
        }
    }

    pub fn saw_pause(&mut self, machine: &str, time: u64) {
        self.observed.formats.pauses.insert(machine.into(), (self.now, self.now + time));
    }

    /// Whether this error may end the replica: it runs the old binary, the barrier is committed, and
    /// the error says what is wrong.
    pub fn accept_stop_of_old_binary(&mut self, replica: &str, error: &str) -> bool {
        let is_due = self.binary_of(replica) == Some(OLD)
            && (self.history.barrier.is_some() || self.is_barrier_on_majority())
            && error.contains(&format!("format {NEWEST}"))
            && error.contains("newer gateraft");
        if is_due {
            self.coverage.count(match self.disks[replica].mark {
                Some(_) => "upgrade: an old binary stopped at the mark on its disk",
                None => "upgrade: an old binary stopped at an entry or a snapshot",
            });
            self.observed.formats.stopped.insert(replica.into());
        }
        is_due
    }

    /// Notes that the running replica is about to propose the barrier.
    pub(super) fn saw_barrier_decided(&mut self, term: u64) {
        self.log("decides to raise the format");
        let formats = &self.observed.formats;
        let since = self.now.saturating_sub(ANSWER_AGE_MS);
        // A pause can come between an answer and the decision.
        let pause = formats.pauses.get(&self.current).filter(|(_, end)| *end >= since);
        let since = pause.map_or(since, |(start, _)| start.saturating_sub(ANSWER_AGE_MS));
        let lately = formats.new_until.iter().filter(|(_, until)| **until >= since);
        let running = self.disks.iter().filter(|(name, _)| {
            formats.running.contains(*name) && self.binary_of(name) == Some(NEWEST)
        });
        let ids = lately.map(|(id, _)| *id).chain(running.filter_map(|(_, disk)| disk.id()));
        let decision =
            BarrierDecision { leader: self.current.clone(), may_have_answered: ids.collect() };
        self.observed.formats.decisions.insert(term, decision);
    }

    /// Checks an entry that has reached a replica's disk.
    pub fn check_stored_entry(
        &mut self,
        replica: &str,
        id: LogId,
        entry: &Entry,
    ) -> Result<(), String> {
        if !is_barrier(entry) {
            let is_after_barrier = self.history.barrier.is_some_and(|barrier| barrier < id.index);
            require!(
                entry.format == OLD || is_after_barrier,
                "{replica} stores entry {} in format {}, before the barrier",
                id.index,
                entry.format
            );
            return check_fits_format(entry);
        }
        require!(entry.format == NEWEST, "the barrier is in a format that an old binary reads");
        if !self.observed.formats.proposed.insert((id.term, id.index)) {
            return Ok(());
        }
        let members = self.disks[replica].members_at(id.index);
        self.check_all_answered(id.term, &members.ok_or("a barrier in a log without members")?)
    }

    /// Checks a snapshot or a mark that a replica begins to write.
    pub fn check_stored_format(&self, what: &str, format: u16) -> Result<(), String> {
        require!(
            format == OLD || self.history.barrier.is_some(),
            "{} writes {what} of format {format}, before the barrier",
            self.current
        );
        self.check_known(what, format)
    }

    /// Requires that the running replica's binary knows the format of what it uses.
    pub fn check_known(&self, what: &str, format: u16) -> Result<(), String> {
        require!(
            self.binary_of(&self.current) >= Some(format),
            "the old binary of {} uses {what} of format {format}",
            self.current
        );
        Ok(())
    }

    /// Checks an entry that the running replica has applied, whether or not it is the first to.
    pub(super) fn check_applied_format(&mut self, state: &State) -> Result<(), String> {
        if self.observed.formats.stopped.contains(&self.current) && state.format() == NEWEST {
            self.observed.formats.stopped.remove(&self.current);
            self.coverage.count("upgrade: a replica that had stopped went on with the new binary");
        }
        self.check_known("a state", state.format())
    }

    /// Notes the barrier if this new entry of the committed log has raised the format.
    pub(super) fn note_barrier(&mut self, index: u64, state: &State) {
        if state.format() == OLD || self.history.barrier.is_some() {
            return;
        }
        self.history.barrier = Some(index);
        if self.params.upgrade.is_some() {
            self.coverage.count("upgrade: the barrier was committed");
            if state.workers().any(|worker| self.is_limited(worker.id.incarnation.0)) {
                self.coverage.count("capability: a worker that lacked one waited for the barrier");
            }
            self.history.ran_at_barrier = state.registry().map(|(id, _)| *id).collect();
        }
    }

    /// Requires that the upgrade has finished, as it must once every replica has the new binary.
    pub(super) fn check_upgraded(&self) -> Result<(), String> {
        require!(self.history.barrier.is_some(), "the barrier never comes");
        for (name, disk) in &self.disks {
            require!(disk.mark == Some(NEWEST), "the disk of {name} is not marked");
        }
        Ok(())
    }

    fn check_all_answered(&self, term: u64, members: &Membership) -> Result<(), String> {
        let decision = self.observed.formats.decisions.get(&term);
        let BarrierDecision { leader, may_have_answered } =
            decision.ok_or(format!("the leader of term {term} never decided on its barrier"))?;
        for member in &members.nodes {
            require!(
                may_have_answered.contains(&member.id),
                "{leader} proposes the barrier, and {} has not reported format {NEWEST}",
                member.name
            );
        }
        Ok(())
    }
}

/// Requires that an entry of the old format holds no command that the old binary cannot read.
fn check_fits_format(entry: &Entry) -> Result<(), String> {
    use ClientCommand::{Answer, Retry, Unblock};
    use gateraft_statemachine::Failure::*;
    let is_new = |command: &Command| match command {
        Command::Client { request: ClientCommand::ApplyProject { config, .. }, .. } => {
            matches!(config, StoredConfig::Current(_))
        }
        Command::Client { request, .. } => matches!(
            request,
            Answer { .. } | Unblock { fresh: true, .. } | Retry { fresh: true, .. }
        ),
        Command::RecordRevision { summary, .. } => summary.is_some(),
        Command::RecordFailure { failure, .. } => {
            !matches!(failure, Infra | AgentCrashed | AgentFailed | OverBudget | Postponed { .. })
        }
        other => matches!(
            other,
            Command::NoteCapabilities { .. }
                | Command::RecordDraft { .. }
                | Command::EndOutageWait { .. }
        ),
    };
    require!(
        entry.format == NEWEST || !entry.commands.iter().any(is_new),
        "an entry of format {OLD} holds a command of format {NEWEST}"
    );
    Ok(())
}
