//! What a [`Story`] does with a merge line.

use gateraft_statemachine::*;

use crate::story::*;

impl Story {
    /// A cluster whose worker, with its four slots, knows of candidates and stacks.
    pub fn with_queue(edit: impl FnOnce(&mut ProjectConfig)) -> Self {
        let (mut story, mut config) = (Self::new(), config(&["qa", "secops"]));
        edit(&mut config);
        story.apply(config);
        let newer = ["merge_queue", "stacks", "drafts"].map(id);
        let capabilities = Capabilities::of_format_1().iter().cloned().chain(newer).collect();
        story.run(Command::NoteCapabilities { worker: worker("w1", 1), capabilities }).unwrap();
        story
    }

    /// Takes a new task that comes after these to `awaiting_user`.
    pub fn finish_after(&mut self, task: &str, after: &[&str]) {
        self.submit(task, TaskSpec { after: after.iter().map(|it| id(it)).collect(), ..spec() })
            .unwrap();
        self.write(task);
        self.approve(task);
    }

    /// Returns the ids of the tasks that are merged, and of those that are left out.
    pub fn merge_all(&mut self) -> [Vec<String>; 2] {
        match self.request(ClientCommand::MergeAll { project: id("shop") }) {
            Ok(Reply::Merges { merged, left }) => [
                merged.iter().map(|(id, _)| id.to_string()).collect(),
                left.iter().map(|(id, _)| id.to_string()).collect(),
            ],
            other => panic!("{other:?}"),
        }
    }

    /// The steps of the line that could start, such as `t1 merge`.
    pub fn ready_in_line(&self) -> Vec<String> {
        let describe = |task: &&Task| format!("{} {}", task.key.task, task.step().unwrap().kind);
        self.state.ready_in_lines().iter().map(describe).collect()
    }

    pub fn line(&self) -> &MergeLine {
        self.state.merge_lines().find_map(|(_, line)| line).expect("there is a line")
    }

    /// Runs the pending build, in which each change comes out with the approved patch and another tree.
    pub fn build(&mut self) {
        self.build_with(|_| {});
    }

    pub fn build_with(&mut self, edit: impl FnOnce(&mut Vec<BuiltCommit>)) {
        self.build_for(false, edit);
    }

    pub fn build_for(&mut self, is_one_by_one: bool, edit: impl FnOnce(&mut Vec<BuiltCommit>)) {
        let Build { tasks, on } = self.line().build.clone().expect("there is a build");
        let attempt_id = self.assign(tasks[0].task.as_str());
        let commits = (1..=tasks.len() as u64).map(|number| BuiltCommit {
            commit: commit(1_000 * attempt_id.sequence + number),
            has_approved_tree: false,
            has_approved_patch: true,
        });
        let (mut commits, parent) = (commits.collect(), on.map_or(commit(1), |link| link.commit));
        edit(&mut commits);
        let result = MergeResult::Built { parent, commits, is_one_by_one };
        self.run(Command::RecordMerge { task: tasks[0].clone(), attempt_id, result }).unwrap();
    }

    /// Reports a verdict on the candidate that ends with the task, whose step this attempt runs.
    pub fn judge_candidate(
        &mut self,
        task: &str,
        attempt_id: AttemptId,
        decision: Decision,
        evidence: Evidence,
    ) {
        let gate = self.task(task).step().and_then(|step| step.kind.gate()).unwrap().clone();
        let commit = self.line().links[self.line().position(&key(task)).unwrap()].commit.clone();
        let verdict =
            Verdict { evidence, ..(*verdict(attempt_id, gate.as_str(), commit, decision)).clone() };
        self.run(Command::RecordGateVerdict { task: key(task), verdict: verdict.into() }).unwrap();
    }

    /// Runs the gates of the candidate that ends with the task. If it does not pass, the first fails.
    pub fn gate_candidate(&mut self, task: &str, passes: bool) {
        let decisions =
            if passes { &[Decision::Approved; 2][..] } else { &[Decision::ChangesRequested] };
        for decision in decisions {
            let attempt_id = self.assign(task);
            self.judge_candidate(task, attempt_id, *decision, Evidence::default());
        }
    }

    pub fn statuses(&self) -> Vec<String> {
        self.state.all_tasks().map(|task| task.status().to_string()).collect()
    }
}

/// The evidence of a verdict with one concern in this file.
pub fn concern_in(file: &str) -> Evidence {
    let concern = Concern { kind: id("config"), file: file.into(), message: "It is new.".into() };
    Evidence { concerns: vec![concern], ..Evidence::default() }
}
