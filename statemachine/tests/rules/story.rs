//! [`Story`], which drives a state machine with one short call for each command.

use std::sync::Arc;

use gateraft_statemachine::*;

pub use crate::configs::*;
pub use crate::samples::*;

/// A state machine, and the entries that it has applied.
pub struct Story {
    pub state: State,
    pub log: Vec<Entry>,
    /// The leader's clock, in days.
    pub day: u64,
    /// How far the clock is into the day, beside a millisecond for each entry.
    pub extra_ms: u64,
}

impl Story {
    /// A cluster of format 2 with the project `shop` (qa, then secops) and the worker `w1`.
    pub fn new() -> Self {
        Self::in_format(2)
    }

    /// The same cluster, in this format.
    pub fn in_format(format: u16) -> Self {
        let mut story = Self { state: State::default(), log: Vec::new(), day: 0, extra_ms: 0 };
        story.run(Command::InitCluster { incarnation: Incarnation(0xc1) }).unwrap();
        if format > 1 {
            story.run(Command::RaiseFormat { to: format }).unwrap();
        }
        story.apply(config(&["qa", "secops"]));
        story.register(worker("w1", 1), None).unwrap();
        story
    }

    /// Gives the project a forge, and `w1` the capabilities for that. It stays one that builds no candidates.
    pub fn add_forge(&mut self) {
        self.apply(ProjectConfig { forge: Some(github()), ..config(&["qa", "secops"]) });
        if self.state.has(Feature::Forges) {
            self.add_capability("w1", "forges");
        }
    }

    /// A cluster in which the agent has written `t1`, and the attempt that is now running qa.
    pub fn at_qa() -> (Self, AttemptId) {
        let mut story = Self::new();
        story.submit("t1", spec()).unwrap();
        story.write("t1");
        let attempt_id = story.assign("t1");
        (story, attempt_id)
    }

    /// A second story that goes on from here.
    pub fn fork(&self) -> Self {
        Self { state: self.state.clone(), log: self.log.clone(), ..*self }
    }

    /// Applies an entry with this one command, and checks the invariants.
    pub fn run(&mut self, command: Command) -> Outcome {
        self.run_all(vec![command]).remove(0)
    }

    /// Applies one entry with all these commands, and checks the invariants.
    pub fn run_all(&mut self, commands: Vec<Command>) -> Vec<Outcome> {
        let at = Timestamp(self.day * DAY_MS + self.extra_ms + self.log.len() as u64);
        let entry = self.state.entry(at, commands);
        self.log.push(entry.clone());
        let outcomes = self.state.apply(TERM, entry);
        self.state.check_invariants().unwrap();
        outcomes
    }

    /// Passes the barrier to format 2.
    pub fn upgrade(&mut self) {
        self.run(Command::RaiseFormat { to: 2 }).unwrap();
    }

    /// Replaces the state with what its snapshot gives back, which must be equal to it.
    pub fn reopen(&mut self) {
        let reopened = State::decode(&self.state.encode()).unwrap();
        assert_eq!(reopened, self.state);
        self.state = reopened;
    }

    /// Runs a client's command under a new request id.
    pub fn request(&mut self, request: ClientCommand) -> Outcome {
        self.run(Command::Client {
            id: id(&format!("r{}", self.log.len())),
            by: Some(id("ada")),
            request,
        })
    }

    /// Applies a config to the project `shop`.
    pub fn apply(&mut self, config: ProjectConfig) {
        self.apply_to("shop", config).unwrap();
    }

    pub fn apply_to(&mut self, project: &str, config: ProjectConfig) -> Outcome {
        let config = self.state.config_to_store(config).expect("the format can hold the config");
        self.request(ClientCommand::ApplyProject { project: id(project), config })
    }

    pub fn register(&mut self, worker: WorkerId, replaces: Option<u64>) -> Outcome {
        self.run(Command::RegisterWorker {
            worker,
            slots: 4,
            labels: labels(&[]),
            replaces: replaces.map(Incarnation),
        })
    }

    /// Registers a worker that can go on from a draft, or tells of one that it can.
    pub fn add_drafting_worker(&mut self, name: &str) {
        self.add_capability(name, "drafts");
    }

    /// Gives a worker, which may be new, one more capability.
    pub fn add_capability(&mut self, name: &str, capability: &str) {
        self.register(worker(name, 1), Some(1)).unwrap();
        let had = self.state.worker(&worker(name, 1)).unwrap().capabilities();
        let all = had.iter().cloned().chain([id(capability)]).collect();
        self.run(Command::NoteCapabilities { worker: worker(name, 1), capabilities: all }).unwrap();
    }

    /// Reports where an attempt has put its work.
    pub fn save(
        &mut self,
        task: &str,
        attempt_id: AttemptId,
        number: u32,
        saved: SavedWork,
    ) -> Outcome {
        self.run(Command::RecordDraft { task: key(task), attempt_id, number, saved })
    }

    /// The commit of the task's newest draft.
    pub fn draft(&self, task: &str) -> Option<CommitId> {
        self.task(task).draft().map(|draft| draft.revision.commit.clone())
    }

    pub fn submit(&mut self, task: &str, spec: TaskSpec) -> Outcome {
        self.request(ClientCommand::Submit { task: key(task), spec: spec.into() })
    }

    pub fn edit(&mut self, task: &str, edit: TaskEdit) -> Outcome {
        self.request(ClientCommand::Edit { task: key(task), edit: edit.into() })
    }

    pub fn cancel(&mut self, task: &str) {
        self.request(ClientCommand::Cancel { task: key(task) }).unwrap();
    }

    /// The kind of the task's step, such as `run_qa`.
    pub fn step_of(&self, task: &str) -> String {
        self.task(task).step().map_or("none".into(), |step| step.kind.to_string())
    }

    pub fn unblock(&mut self, task: &str, budget: Option<Budget>) -> Outcome {
        self.request(ClientCommand::Unblock {
            task: key(task),
            budget,
            max_gate_corrections: None,
            note: None,
            fresh: false,
        })
    }

    /// Offers the task's pending step to `w1`.
    pub fn try_assign(&mut self, task: &str) -> Outcome {
        let worker = self.state.worker_named(&id("w1")).unwrap().id.clone();
        self.run(Command::Assign { task: key(task), worker })
    }

    pub fn assign(&mut self, task: &str) -> AttemptId {
        match self.try_assign(task) {
            Ok(Reply::Assigned(attempt_id)) => attempt_id,
            other => panic!("{task} was not assigned: {other:?}"),
        }
    }

    /// Runs the pending dev step.
    pub fn write(&mut self, task: &str) -> AttemptId {
        let attempt_id = self.assign(task);
        self.run(Command::RecordRevision {
            task: key(task),
            revision: revision(attempt_id),
            summary: None,
        })
        .unwrap();
        attempt_id
    }

    /// Reports a verdict on the task's present commit.
    pub fn judge(
        &mut self,
        task: &str,
        attempt_id: AttemptId,
        gate: &str,
        decision: Decision,
    ) -> Outcome {
        let commit = self.task(task).revision.as_ref().unwrap().commit.clone();
        let verdict = verdict(attempt_id, gate, commit, decision);
        self.run(Command::RecordGateVerdict { task: key(task), verdict })
    }

    /// Runs the pending gate, whose verdict has this evidence.
    pub fn gate_with(&mut self, task: &str, gate: &str, decision: Decision, evidence: Evidence) {
        let (attempt_id, commit) = (self.assign(task), self.task(task).commit().unwrap().clone());
        let verdict =
            Verdict { evidence, ..(*verdict(attempt_id, gate, commit, decision)).clone() };
        self.run(Command::RecordGateVerdict { task: key(task), verdict: verdict.into() }).unwrap();
    }

    /// Runs the pending gate.
    pub fn gate(&mut self, task: &str, gate: &str, decision: Decision) {
        let attempt_id = self.assign(task);
        self.judge(task, attempt_id, gate, decision).unwrap();
    }

    /// Runs both pending gates.
    pub fn approve(&mut self, task: &str) {
        self.gate(task, "qa", Decision::Approved);
        self.gate(task, "secops", Decision::Approved);
    }

    /// Takes a new task to `awaiting_user`.
    pub fn finish(&mut self, task: &str) {
        self.submit(task, spec()).unwrap();
        self.write(task);
        self.approve(task);
    }

    pub fn merge(&mut self, task: &str) -> Outcome {
        self.request(ClientCommand::Merge {
            task: key(task),
            commit: None,
            accepts_concerns: false,
        })
    }

    /// Runs the pending merge or rebase.
    pub fn end_merge(&mut self, task: &str, result: impl Fn(AttemptId) -> MergeResult) {
        let attempt_id = self.assign(task);
        self.run(Command::RecordMerge { task: key(task), attempt_id, result: result(attempt_id) })
            .unwrap();
    }

    /// Runs the pending `publish` step, which finds pull request 1 open at the task's commit.
    pub fn publish(&mut self, task: &str) {
        let (attempt_id, head) = (self.assign(task), self.task(task).commit().unwrap().clone());
        let observed = observed(head, PullRequestState::Open).into();
        self.run(Command::RecordPullRequest { task: key(task), attempt_id, observed }).unwrap();
    }

    /// Runs the pending step, which fails, and ends any delay before the next try.
    pub fn fail_run(&mut self, task: &str, failure: Failure) {
        let attempt_id = self.assign(task);
        self.fail(task, attempt_id, failure).unwrap();
        self.run(Command::EndDelay { task: key(task), failed: attempt_id }).ok();
    }

    /// The agents of the module `main`, such as `["dev-main working t1"]`.
    pub fn agents(&self) -> Vec<String> {
        let describe = |(agent, row): (&AgentId, &DevAgent)| {
            let task = row.task.as_ref().map_or("-", TaskId::as_str);
            format!("{agent} {} {task}", self.state.agent_status(&id("shop"), row))
        };
        self.project().agents_of(&id("main")).map(describe).collect()
    }

    pub fn project(&self) -> &Project {
        self.state.project(&id("shop")).unwrap()
    }

    /// What the task waits for, in words.
    pub fn waiting(&self, task: &str) -> String {
        self.state.wait_reason(&self.task(task)).to_string()
    }

    pub fn fail(&mut self, task: &str, attempt_id: AttemptId, failure: Failure) -> Outcome {
        self.run(Command::RecordFailure {
            task: key(task),
            attempt_id,
            failure,
            reason: "no make".into(),
        })
    }

    pub fn task(&self, task: &str) -> Arc<Task> {
        self.state.task(&key(task)).unwrap()
    }

    /// Whether the task has had such an event.
    pub fn has_event(&self, task: &str, is_it: fn(&TaskEventKind) -> bool) -> bool {
        self.task(task).events.iter().any(|event| is_it(&event.kind))
    }

    pub fn status(&self, task: &str) -> String {
        self.task(task).status().to_string()
    }

    /// The origin of the task's block.
    pub fn origin(&self, task: &str) -> BlockOrigin {
        match &self.task(task).phase {
            Phase::Blocked(block) => block.origin,
            other => panic!("{task} is not blocked: {other:?}"),
        }
    }

    /// The task's `gate_states` row, in words.
    pub fn row(&self, task: &str) -> String {
        match self.state.gate_state(&key(task)) {
            None => "none".into(),
            Some(GateState { gate, step: GateStep::InProgress { .. }, .. }) => {
                format!("{gate} in_progress")
            }
            Some(GateState { gate, step: GateStep::DispatchPending { next_action }, .. }) => {
                format!("{gate} dispatch_pending {}", next_action.kind())
            }
        }
    }
}
