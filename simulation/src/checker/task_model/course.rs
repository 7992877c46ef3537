//! Works out a task's next step from what has happened to it. It asks the state machine nothing.

use std::collections::BTreeMap;

use gateraft_statemachine::{AttemptId, Concern, Failure, GateName, MergeResult, StepKind};

// What the manual promises.
const TRIES: u32 = 3;
const CRASHES: u32 = 5;
const RESCUES: u32 = 5;
const UPDATES_OF_A_MERGE: u32 = 3;

/// Where a task's step stands.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::checker) enum Progress {
    Pending(StepKind),
    Running(StepKind, AttemptId),
    Resting(Rest),
}

/// What a task without a step waits for, or how it has ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::checker) enum Rest {
    Dependencies,
    Person,
    Base,
    Blocked,
    Answer,
    Done,
    Cancelled,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Work {
    Unwritten,
    /// A person's branch, whose commit is not yet fixed.
    Branch,
    Commit,
}

/// Who has asked for a correction.
#[derive(Clone, PartialEq)]
pub(super) enum Asker {
    Gate(GateName),
    Person,
    Conflict,
}

/// How often the present step has ended without a result.
#[derive(Default)]
struct Setbacks {
    failures: u32,
    crashes: u32,
    rescues: u32,
}

/// A person's command to merge, while it covers the work.
struct MergeCommand {
    accepted: Vec<Concern>,
    updates: u32,
    /// Whether a candidate that ends with its change has failed.
    has_failed: bool,
}

/// The course of one task.
pub(in crate::checker) struct Course {
    pub progress: Progress,
    gates: Vec<GateName>,
    pub(super) cap: u32,
    work: Work,
    has_dependencies: bool,
    wants_rebase: bool,
    /// Whether an edit has changed the tasks that it comes after.
    was_moved: bool,
    /// Whether its branch may hold the work of tasks that it no longer comes after.
    has_stacked_branch: bool,
    setbacks: Setbacks,
    rejections: BTreeMap<GateName, u32>,
    /// Who has asked for the present step, if that is a correction.
    asker: Option<Asker>,
    /// A correction that comes before any gate, even after a block.
    owed: Option<Asker>,
    /// A correction that an agent has begun, and that has not yet given a commit.
    begun: Option<Asker>,
    concerns: BTreeMap<GateName, Vec<Concern>>,
    merge: Option<MergeCommand>,
    /// Whether a commit has been recorded for the base, and the result of its push has not.
    pub(super) may_land: bool,
    /// Whether the last attempt to push that commit has ended without saying how it went.
    is_push_in_doubt: bool,
    /// Whether a command to merge came with the submission, and still stands.
    pub(super) merges_unasked: bool,
    conflicts: u32,
    /// Whether the work that it stands on has changed since it was last moved.
    pub(super) is_stale: bool,
    /// Whether it waits until the tasks that it comes after are done, even in a stack.
    pub(super) awaits_landing: bool,
    pub(super) has_begun: bool,
    has_run_agent: bool,
    has_had_commit: bool,
    /// The block that it was in when it was cancelled.
    cancelled_in: Option<Rest>,
}

impl Course {
    pub(super) fn new(gates: &[&str], cap: u32, work: Work, has_dependencies: bool) -> Self {
        Self {
            progress: Progress::Resting(Rest::Dependencies),
            gates: gates.iter().map(|gate| gate.parse().expect("it is a name")).collect(),
            cap,
            work,
            has_dependencies,
            wants_rebase: false,
            was_moved: false,
            has_stacked_branch: false,
            setbacks: Setbacks::default(),
            rejections: BTreeMap::new(),
            asker: None,
            owed: None,
            begun: None,
            concerns: BTreeMap::new(),
            merge: None,
            may_land: false,
            is_push_in_doubt: false,
            merges_unasked: false,
            conflicts: 0,
            is_stale: false,
            awaits_landing: false,
            has_begun: false,
            has_run_agent: false,
            has_had_commit: false,
            cancelled_in: None,
        }
    }

    pub fn step(&self) -> Option<&StepKind> {
        match &self.progress {
            Progress::Pending(step) | Progress::Running(step, _) => Some(step),
            Progress::Resting(_) => None,
        }
    }

    pub fn owner(&self) -> Option<AttemptId> {
        if let Progress::Running(_, attempt_id) = self.progress { Some(attempt_id) } else { None }
    }

    pub fn rests(&self, rest: Rest) -> bool {
        self.progress == Progress::Resting(rest)
    }

    pub fn is_in_line(&self) -> bool {
        self.merge.is_some()
    }

    pub(super) fn has_concerns(&self) -> bool {
        self.concerns.values().any(|concerns| !concerns.is_empty())
    }

    pub(super) fn has_commit(&self) -> bool {
        self.work == Work::Commit
    }

    /// Whether the gate that asked for the present correction may ask for no other.
    pub fn is_at_last_correction(&self) -> bool {
        let Some(Asker::Gate(gate)) = &self.asker else { return false };
        self.rejections.get(gate).is_some_and(|used| *used >= self.cap)
    }

    pub(super) fn rest(&mut self, rest: Rest) {
        (self.progress, self.merge) = (Progress::Resting(rest), None);
    }

    pub(super) fn finish(&mut self) {
        self.may_land = false;
        self.rest(Rest::Done);
    }

    /// Starts the task, or starts it again.
    pub(super) fn start(&mut self, has_open_dependency: bool) {
        if self.may_land {
            return self.ask_to_merge();
        }
        self.merge = None;
        match self.work {
            _ if has_open_dependency => self.rest(Rest::Dependencies),
            Work::Unwritten => self.queue(StepKind::Write),
            Work::Branch | Work::Commit => {
                self.wants_rebase |= std::mem::take(&mut self.is_stale);
                self.wants_rebase |=
                    self.work == Work::Branch && (self.has_dependencies || self.has_stacked_branch);
                self.go_on();
            }
        }
    }

    /// Returns the step that the attempt now owns. `keeps_work` says whether the format has drafts.
    pub(super) fn assign(&mut self, attempt_id: AttemptId, keeps_work: bool) -> Option<StepKind> {
        let Progress::Pending(step) = self.progress.clone() else { return None };
        if step == StepKind::Correct && keeps_work {
            self.begun.clone_from(&self.asker);
        }
        self.has_run_agent |= step.is_dev();
        (self.progress, self.has_begun) = (Progress::Running(step.clone(), attempt_id), true);
        Some(step)
    }

    pub(super) fn pin(&mut self) {
        (self.work, self.wants_rebase, self.has_had_commit) = (Work::Commit, false, true);
    }

    pub(super) fn revise(&mut self) {
        self.pin();
        (self.owed, self.begun) = (None, None);
        self.go_on();
    }

    pub(super) fn approve(&mut self, gate: &GateName, concerns: &[Concern]) {
        self.concerns.insert(gate.clone(), concerns.into());
        if let Some(next) = self.gates.iter().skip_while(|other| *other != gate).nth(1) {
            return self.queue(StepKind::Gate(next.clone()));
        }
        self.begun = None;
        let mut concerns = self.concerns.values().flatten();
        match self
            .merge
            .as_ref()
            .is_some_and(|merge| concerns.all(|it| merge.accepted.contains(it)))
        {
            true => self.queue(StepKind::Merge),
            false => self.rest(Rest::Person),
        }
    }

    pub fn send_back(&mut self, gate: &GateName) {
        let count = self.rejections.entry(gate.clone()).or_default();
        *count += 1;
        match *count > self.cap {
            true => self.rest(Rest::Blocked),
            false => self.correct(Asker::Gate(gate.clone())),
        }
    }

    /// Follows a gate's verdict on the candidate that ends with this task's change.
    pub(super) fn judge_candidate(
        &mut self,
        gate: &GateName,
        next: Option<&StepKind>,
        is_approved: bool,
    ) {
        let after = self.gates.iter().skip_while(|other| *other != gate).nth(1);
        match next {
            Some(next @ StepKind::GateCandidate { gate, .. })
                if is_approved && after == Some(gate) =>
            {
                self.queue(next.clone())
            }
            _ => self.queue(StepKind::Merge),
        }
    }

    pub(super) fn note_failed_candidate(&mut self) {
        self.merge.iter_mut().for_each(|merge| merge.has_failed = true);
    }

    /// Takes the step that the merge line has chosen for the task, if the line may choose that.
    pub(super) fn follow_line(&mut self, step: &StepKind) {
        let is_lines = |step: &StepKind| *step == StepKind::Merge || step.is_for_candidate();
        let is_free = match &self.progress {
            Progress::Pending(step) => is_lines(step),
            Progress::Running(step, _) => step.is_for_candidate(),
            Progress::Resting(_) => false,
        };
        let is_suspect = self.merge.as_ref().is_some_and(|merge| merge.has_failed);
        if is_free && (is_lines(step) || *step == StepKind::Rebase && is_suspect) {
            self.queue(step.clone());
        }
    }

    /// Leaves the line, and looks for what the change clashes with before it is sent back.
    pub(super) fn look_for_clash(&mut self, gate: &GateName) {
        self.queue(StepKind::FindClash { gate: gate.clone(), has_agent: true });
        self.merge = None;
    }

    /// Counts that the base has moved under the task's candidate.
    pub(super) fn miss_base(&mut self) {
        if self.is_updated_too_often() {
            self.rest(Rest::Blocked);
        }
    }

    fn is_updated_too_often(&mut self) -> bool {
        let updates = self.merge.as_mut().map(|merge| &mut merge.updates);
        updates.is_some_and(|updates| is_last(updates, UPDATES_OF_A_MERGE + 1))
    }

    /// Waits for the tasks that it comes after again. `has_draft` says that an agent has left work.
    pub(super) fn await_dependencies(&mut self, has_draft: bool) {
        if has_draft {
            self.keep_begun_correction(true);
        }
        if self.owed.is_none() {
            self.refund_correction();
        }
        self.rest(Rest::Dependencies);
    }

    /// Moves the work to the base's present tip, and gates it there.
    pub fn leave_red_base(&mut self) {
        (self.wants_rebase, self.merge) = (true, None);
        self.go_on();
    }

    pub(super) fn fail(&mut self, failure: Failure) {
        let Setbacks { failures, crashes, .. } = &mut self.setbacks;
        let blocks = match failure {
            Failure::Question => return self.rest(Rest::Answer),
            Failure::OverBudget => return self.rest(Rest::Blocked),
            Failure::AgentFailed | Failure::PushRefused => true,
            Failure::AgentCrashed => is_last(crashes, CRASHES),
            Failure::Infra => is_last(failures, TRIES),
            Failure::RemoteOutage | Failure::ProviderOutage { .. } | Failure::Postponed { .. } => {
                false
            }
            Failure::CannotStack => return,
        };
        self.end_attempt(blocks);
    }

    pub(super) fn take_back(&mut self, is_rescue: bool) {
        let blocks = is_rescue && is_last(&mut self.setbacks.rescues, RESCUES);
        self.end_attempt(blocks);
    }

    /// Blocks a task whose pending step would spend money that it does not have.
    pub(super) fn run_out_of_money(&mut self) {
        self.refund_correction();
        self.rest(Rest::Blocked);
    }

    pub(super) fn ask_to_merge(&mut self) {
        let accepted = self.concerns.values().flatten().cloned().collect();
        self.merge = Some(MergeCommand { accepted, updates: 0, has_failed: false });
        self.queue(StepKind::Merge);
    }

    pub(super) fn end_merge(&mut self, result: &MergeResult) {
        let is_in_doubt = std::mem::take(&mut self.is_push_in_doubt);
        self.may_land = is_in_doubt && matches!(result, MergeResult::Refused(_));
        match result {
            MergeResult::Landed { .. } => self.rest(Rest::Done),
            MergeResult::Refused(_) => self.rest(Rest::Blocked),
            MergeResult::Conflict(_) => {
                self.conflicts += 1;
                self.merges_unasked &= self.conflicts < 3;
                self.owe(Asker::Conflict)
            }
            MergeResult::Built { .. } | MergeResult::BaseMoved | MergeResult::LandedLate(_) => {
                self.queue(StepKind::Merge)
            }
            MergeResult::Clash(_) => self.give_up(),
            MergeResult::Rebased(_) => {
                if self.is_updated_too_often() {
                    return self.rest(Rest::Blocked);
                }
                // One attempt only fixes a branch's commit, and the next moves it.
                self.wants_rebase = self.work == Work::Branch && self.owed.is_none();
                (self.work, self.has_had_commit) = (Work::Commit, true);
                self.go_on();
            }
        }
    }

    pub(super) fn owe(&mut self, asker: Asker) {
        (self.owed, self.wants_rebase) = (Some(asker), false);
        self.go_on();
    }

    pub(super) fn use_branch(&mut self) {
        self.has_stacked_branch = false;
        (self.work, self.wants_rebase, self.owed, self.begun) = (Work::Branch, false, None, None);
    }

    /// Leaves the change to the agent, in place of the branch that was submitted.
    pub(super) fn drop_branch(&mut self) {
        (self.work, self.wants_rebase) = (Work::Unwritten, false);
    }

    pub(super) fn move_after_others(&mut self, has_dependencies: bool) {
        self.was_moved = true;
        (self.has_dependencies, self.is_stale, self.awaits_landing) =
            (has_dependencies, self.has_begun, false);
    }

    /// Sends what an agent has written for the old text back to it, at the next start.
    pub(super) fn reword(&mut self) {
        if self.has_run_agent && self.has_had_commit {
            self.owed = Some(Asker::Person);
        }
    }

    /// Ends any command to merge. Returns whether the task was in line.
    pub(super) fn take_back_merge(&mut self) -> bool {
        self.merges_unasked = false;
        let was_in_line = self.merge.take().is_some();
        if was_in_line
            && self.step().is_some_and(|it| *it == StepKind::Merge || it.is_for_candidate())
        {
            self.rest(Rest::Person);
        }
        was_in_line
    }

    pub(super) fn prepare_for_reopening(&mut self, is_approved: bool, has_draft: bool) {
        self.cancelled_in =
            [Rest::Blocked, Rest::Answer].into_iter().find(|it| self.rests(*it) && !is_approved);
        self.await_dependencies(has_draft || self.rests(Rest::Answer));
    }

    /// Returns whether the task starts, which it does unless it was blocked.
    pub(super) fn reopen(&mut self, is_from_its_branch: bool, stacks: bool) -> bool {
        if is_from_its_branch {
            self.has_stacked_branch = stacks && self.was_moved;
            (self.work, self.wants_rebase) = (Work::Branch, false);
        }
        self.is_stale |= self.has_begun && self.has_dependencies;
        self.merges_unasked = false;
        self.cancelled_in.take().map(|block| self.rest(block)).is_none()
    }

    pub(super) fn forget_rejections(&mut self) {
        self.rejections.clear();
    }

    /// Keeps a correction that was begun for the next start, or forgets it with its work.
    pub(super) fn keep_begun_correction(&mut self, keeps: bool) {
        match keeps {
            true => self.owed = self.owed.take().or(self.begun.clone()),
            false => self.begun = None,
        }
    }

    /// Has the next start gate the work on the present base. Only a person's request still stands.
    pub(super) fn gate_afresh(&mut self) {
        self.refund_correction();
        self.owed.take_if(|asker| *asker != Asker::Person);
        (self.begun, self.wants_rebase) = (None, !self.may_land && self.work == Work::Commit);
    }

    fn go_on(&mut self) {
        match self.owed.clone() {
            _ if self.wants_rebase => self.queue(StepKind::Rebase),
            Some(_) if self.work == Work::Branch => self.queue(StepKind::Rebase),
            Some(asker) => self.correct(asker),
            None => self.queue(StepKind::Gate(self.gates[0].clone())),
        }
    }

    fn correct(&mut self, asker: Asker) {
        self.queue(StepKind::Correct);
        (self.asker, self.merge) = (Some(asker), None);
    }

    pub(super) fn queue(&mut self, step: StepKind) {
        (self.progress, self.setbacks, self.asker) =
            (Progress::Pending(step), Setbacks::default(), None);
    }

    fn end_attempt(&mut self, blocks: bool) {
        self.is_push_in_doubt = self.may_land;
        match self.step().cloned().filter(|_| !blocks) {
            Some(step) => self.progress = Progress::Pending(step),
            None => self.give_up(),
        }
    }

    /// Goes on without the present step's result. Only a step of the task's own blocks it.
    fn give_up(&mut self) {
        match self.step().cloned() {
            Some(StepKind::FindClash { gate, .. }) => self.send_back(&gate),
            Some(step) if step.is_for_candidate() => {
                self.note_failed_candidate();
                self.queue(StepKind::Merge)
            }
            _ => self.rest(Rest::Blocked),
        }
    }

    fn refund_correction(&mut self) {
        if let (Progress::Pending(_), Some(Asker::Gate(gate))) = (&self.progress, &self.asker) {
            self.rejections
                .entry(gate.clone())
                .and_modify(|count| *count = count.saturating_sub(1));
        }
    }
}

/// Counts one more, and returns whether that reaches the limit.
fn is_last(count: &mut u32, limit: u32) -> bool {
    *count += 1;
    *count >= limit
}
