//! The committed log, as the first replica to apply each entry saw it. All others must agree.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gateraft_statemachine::{
    Answer, AttemptId, ClusterEvent, Command, Entry, Outcome, ProjectConfig, ProjectId, Reply,
    RequestId, Service, State, StepKind, Task, TaskKey, WorkerId,
};

use super::agent_model::{AgentModel, Transition};
use super::describe;
use super::permissions::PermissionRequest;
use super::task_model::TaskModel;
use super::work::WorkModel;
use crate::world::World;

/// States are compared whole at each entry. Their digests, which cost more, at every so many.
const ENTRIES_BETWEEN_DIGESTS: u64 = 16;

#[derive(Default)]
pub struct History {
    applied: BTreeMap<u64, Applied>,
    state: State,
    /// Every event that the journal has held.
    pub(super) events: Vec<ClusterEvent>,
    /// How long the cluster has run, in milliseconds, and the retention that a person has set.
    pub(super) age: u64,
    pub(super) retention_ms: Option<u64>,
    pub(super) is_paused: bool,
    /// The index of the entry that raised the format.
    pub barrier: Option<u64>,
    /// The attempts that were running when an upgrade reached that entry.
    pub(super) ran_at_barrier: BTreeSet<AttemptId>,
    pub attempts: BTreeMap<AttemptId, Attempt>,
    pub(super) task_models: BTreeMap<TaskKey, TaskModel>,
    /// The tasks that have expired, as they were then.
    pub(super) expired: BTreeMap<TaskKey, Arc<Task>>,
    /// The projects that have been removed at some time.
    pub(super) removed: BTreeSet<ProjectId>,
    /// What each attempt has reported as its cost, if its task has no model.
    pub(super) bare_costs: BTreeMap<AttemptId, u64>,
    pub(super) agent_models: BTreeMap<ProjectId, AgentModel>,
    pub(super) work_models: BTreeMap<TaskKey, WorkModel>,
    /// The refs of all drafts that the log has named.
    pub(super) draft_refs: BTreeSet<String>,
    /// The services that each project's steps wait for.
    pub(super) awaited: BTreeSet<(ProjectId, Service)>,
    /// Each landing commit that the log has named, with its tasks.
    pub(super) landings: BTreeMap<String, Vec<TaskKey>>,
    /// The tasks of the candidate whose push has begun. The last of them pushes it.
    pub(super) landing_together: Vec<TaskKey>,
    /// The tasks that format 1 has blocked with a push in doubt.
    pub(super) in_doubt_at_barrier: BTreeSet<TaskKey>,
    /// Each project's present config.
    pub(super) configs: BTreeMap<ProjectId, ProjectConfig>,
    /// The first outcome of each request.
    pub(super) requests: BTreeMap<RequestId, Outcome>,
    /// Requests for a permission, by attempt and number.
    pub(super) permission_requests: BTreeMap<(u64, u32), PermissionRequest>,
}

/// An entry, and the state after it.
struct Applied {
    term: u64,
    entry: Entry,
    digest: Option<u64>,
    state: State,
}

#[derive(Clone)]
pub struct Attempt {
    pub task: TaskKey,
    pub step: StepKind,
    pub worker: WorkerId,
    /// The result that was accepted, with its answer.
    pub(super) result: Option<(Command, Answer)>,
}

impl History {
    /// The newest state that any replica has reached.
    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn last_index(&self) -> u64 {
        self.applied.last_key_value().map_or(0, |(index, _)| *index)
    }

    /// The last entry of any term before this one.
    pub(super) fn last_index_before(&self, term: u64) -> u64 {
        self.applied.iter().rfind(|(_, it)| it.term < term).map_or(0, |(index, _)| *index)
    }

    /// The most changes that may land without a run of the gates between them.
    pub(super) fn batch_of(&self, project: &ProjectId) -> u32 {
        self.configs[project].merge_batch.unwrap_or(20)
    }

    pub fn answer(&self, attempt_id: AttemptId) -> Option<&Answer> {
        self.attempts.get(&attempt_id)?.result.as_ref().map(|(_, answer)| answer)
    }

    /// The task as it is now, or as it was when it expired.
    pub(super) fn task(&self, key: &TaskKey) -> Result<Arc<Task>, String> {
        let expired = self.expired.get(key).cloned();
        expired.map_or_else(|| self.state.task(key).map_err(|error| error.to_string()), Ok)
    }

    /// Every task that was submitted, the expired ones too.
    pub(super) fn tasks(&self) -> impl Iterator<Item = Arc<Task>> {
        self.state.all_tasks().chain(self.expired.values().cloned())
    }

    /// The last entry after which the cluster had this state.
    pub(super) fn index_of(&self, state: &State) -> Option<u64> {
        self.applied.iter().rfind(|(_, applied)| applied.state == *state).map(|(index, _)| *index)
    }

    /// Starts the log of a restored cluster, and returns the old cluster's last state.
    pub(super) fn begin_new_log(&mut self, restored: &State) -> State {
        let entry = restored.entry(restored.now(), Vec::new());
        self.applied =
            [(1, Applied { term: 1, entry, digest: None, state: restored.clone() })].into();
        (self.barrier, self.is_paused) = (Some(0), true);
        self.note_events(restored);
        std::mem::replace(&mut self.state, restored.clone())
    }

    fn note_events(&mut self, state: &State) {
        let known = self.events.last().map_or(0, |event| event.id.number);
        self.events.extend(state.journal().after(known).cloned());
    }
}

impl World {
    /// Drops what is known of a project that has been removed.
    pub(super) fn forget_project(&mut self, project: &ProjectId) {
        self.history.agent_models.remove(project);
        self.history.awaited.retain(|(id, _)| id != project);
        self.history.removed.insert(project.clone());
        self.observed.menders.retain(|(id, _), _| id != project);
        self.observed.evidence.forget(project);
    }

    pub fn saw_replica_start(&mut self, binary: u16) {
        self.saw_binary_start(binary);
        self.observed.applied.remove(&self.current);
        self.observed.started_at.insert(self.current.clone(), self.now);
    }

    pub fn saw_applied(
        &mut self,
        term: u64,
        index: u64,
        entry: &Entry,
        outcomes: &[Outcome],
        state: &State,
    ) {
        self.timeline.add_to_hash([self.now, index]);
        self.observed.applied.insert(self.current.clone(), index);
        let result = match self.history.applied.get(&index) {
            Some(first) => agrees(first, term, entry, state),
            None => self.extend_history(term, index, entry, outcomes, state),
        };
        let result = result.and_then(|()| self.check_applied_format(state));
        self.check(result.map_err(|what| format!("entry {index} on {}: {what}", self.current)));
    }

    pub fn saw_restored(&mut self, state: &State) {
        self.check(self.check_known("a snapshot", state.format()));
        let is_restart = self.observed.started_at[&self.current] == self.now;
        self.coverage.count(if is_restart {
            "snapshot: loaded at a restart"
        } else {
            "snapshot: installed from the leader"
        });
        if self.restored_as.take_if(|cluster| state.incarnation() == Some(*cluster)).is_some() {
            let result = self.model_restore(state);
            self.check(result);
        }
        match self.history.index_of(state) {
            Some(index) => {
                self.log(format_args!("restored a snapshot of entry {index}"));
                self.observed.applied.insert(self.current.clone(), index);
            }
            None if *state == State::default() => {}
            None => {
                self.fail(format!("{} restored a snapshot of a state that never was", self.current))
            }
        }
    }

    fn extend_history(
        &mut self,
        term: u64,
        index: u64,
        entry: &Entry,
        outcomes: &[Outcome],
        state: &State,
    ) -> Result<(), String> {
        for (command, outcome) in entry.commands.iter().zip(outcomes) {
            self.log(format_args!(
                "log {term}.{index}: {}{}",
                describe(command),
                describe_outcome(outcome)
            ));
        }
        require!(index > self.history.last_index(), "no other replica has applied it");
        self.check_on_majority(term, index)?;
        self.note_barrier(index, state);
        let digest = index.is_multiple_of(ENTRIES_BETWEEN_DIGESTS).then(|| state.digest());
        self.timeline.add_to_hash([index, digest.unwrap_or(0)]);
        self.history
            .applied
            .insert(index, Applied { term, entry: entry.clone(), digest, state: state.clone() });
        self.history.grow_older(entry.at);
        // The models follow an entry one command at a time, and so does this copy of the state.
        for (command, outcome) in entry.commands.iter().zip(outcomes) {
            let before = self.history.state.clone();
            let alone = Entry { commands: vec![command.clone()], ..*entry };
            self.history.state.apply(term, alone);
            let after = self.history.state.clone();
            let is_repeat = matches!(command, Command::Client { id, .. } if self.history.requests.contains_key(id));
            require!(
                !is_repeat || before.all_tasks().eq(after.all_tasks()),
                "a request has taken effect twice"
            );
            self.check_proposer(term, command, outcome)?;
            self.model_command(term, command, outcome, &before)?;
            self.model_ended_attempts();
            if let Some(reply) = outcome.as_ref().ok().filter(|_| !is_repeat) {
                let transition =
                    Transition { command, at: entry.at, before: &before, after: &after };
                self.check_agent_models(&transition)?;
                self.check_outages(&transition, reply)?;
                self.check_work_models(&transition)?;
                self.check_evidence(&transition, reply)?;
                self.check_red_base(&transition)?;
                if self.has_forge() {
                    self.check_forge(&transition)?;
                }
            }
            self.compare_task_models(term, command)?;
            self.history.note_events(&after);
        }
        require!(self.history.state == *state, "the state differs from a replay of the log");
        state.check_invariants()
    }
}

fn agrees(first: &Applied, term: u64, entry: &Entry, state: &State) -> Result<(), String> {
    require!(first.term == term && first.entry == *entry, "P1: it replaces a committed entry");
    require!(
        first.digest.is_none_or(|digest| digest == state.digest()),
        "the digest differs from another replica's"
    );
    // A digest covers only what snapshots hold.
    require!(first.state == *state, "the state differs from another replica's");
    Ok(())
}

fn describe_outcome(outcome: &Outcome) -> String {
    match outcome {
        Ok(Reply::Assigned(attempt_id)) => format!(" as #{}", attempt_id.sequence),
        Ok(Reply::Answer(Answer { status, .. }) | Reply::Task { status, .. }) => {
            format!(" -> {status}")
        }
        Ok(_) => String::new(),
        Err(rejection) => format!(" -> refused: {rejection}"),
    }
}
