//! How the reasons for blocks and corrections are stored: as data in format 2, and as the release's
//! sentences in format 1.

use std::collections::HashSet;
use std::mem::discriminant;

use gateraft_statemachine::Decision::ChangesRequested;
use gateraft_statemachine::*;

use crate::story::*;

/// Ways to block `t1` or to send it back. Together they give every [`Reason`] that format 1 has.
const SCENARIOS: [fn(&mut Story); 14] = [
    |story| {
        story.submit("t1", spec()).unwrap();
        while story.status("t1") != "blocked" {
            story.request(ClientCommand::Update { task: key("t1"), branch: id("fix") }).unwrap();
            story.try_assign("t1").ok();
        }
    },
    |story| {
        story.submit("t1", spec()).unwrap();
        let (attempt_id, total) = (story.write("t1"), Money { micros: 5_250_000 });
        let spend = Command::RecordSpend { task: key("t1"), attempt_id, total, partial: false };
        story.run(spend).unwrap();
        story.gate("t1", "qa", ChangesRequested);
    },
    |story| correct(story, 1),
    |story| correct(story, 3),
    |story| {
        submit_pull_request(story);
        story.apply(config(&["qa"]));
        story.request(ClientCommand::Retry { task: key("t1"), fresh: false }).unwrap();
    },
    |story| {
        story.submit("t1", spec()).unwrap();
        story.apply(ProjectConfig { agent: None, ..config(&["qa"]) });
        story.request(ClientCommand::Retry { task: key("t1"), fresh: false }).unwrap();
    },
    |story| {
        story.submit("t1", spec()).unwrap();
        for other in ["a", "b", "c", "d", "e"] {
            story.fail_run("t1", Failure::AgentCrashed);
            story.finish(other);
        }
    },
    |story| {
        story.submit("t1", spec()).unwrap();
        story.write("t1");
        (0..3).for_each(|_| story.fail_run("t1", Failure::Infra));
    },
    |story| {
        story.submit("t1", spec()).unwrap();
        for _ in 0..5 {
            let attempt_id = story.assign("t1");
            story.run(silent(attempt_id)).unwrap();
        }
    },
    |story| {
        story.finish("t1");
        story.merge("t1").unwrap();
        for _ in 0..3 {
            story.end_merge("t1", rebased);
            story.approve("t1");
        }
        story.end_merge("t1", rebased);
    },
    |story| {
        submit_pull_request(story);
        story.finish("t0");
        story.publish("t0");
        read_pull_request(story, Some(id("fix")));
    },
    |story| {
        submit_pull_request(story);
        read_pull_request(story, None);
    },
    |story| {
        story.finish("t1");
        let comment = "in a.rs".into();
        story.request(ClientCommand::RequestChanges { task: key("t1"), comment }).unwrap();
    },
    |story| {
        story.finish("t1");
        story.merge("t1").unwrap();
        story.end_merge("t1", |_| MergeResult::Conflict("in a.rs".into()));
    },
];

fn refuse_push(story: &mut Story) {
    story.submit("t1", spec()).unwrap();
    story.fail_run("t1", Failure::PushRefused);
}

/// Has qa ask for changes this many times.
fn correct(story: &mut Story, times: usize) {
    story.submit("t1", spec()).unwrap();
    for _ in 0..times {
        story.write("t1");
        story.gate("t1", "qa", ChangesRequested);
    }
}

fn submit_pull_request(story: &mut Story) {
    story.add_forge();
    let pull_request = Some(SubmittedPullRequest { number: 1, allows_fork: false });
    story.submit("t1", TaskSpec { pull_request, ..spec() }).unwrap();
}

/// Runs the step that reads the submitted pull request. It has no branch if it is from a fork.
fn read_pull_request(story: &mut Story, branch: Option<BranchName>) {
    let (attempt_id, mut seen) = (story.assign("t1"), observed(commit(9), PullRequestState::Open));
    seen.pull_request.branch = branch;
    let observed = seen.into();
    story.run(Command::RecordPullRequest { task: key("t1"), attempt_id, observed }).unwrap();
}

fn play(scenario: fn(&mut Story), format: u16) -> Story {
    let mut story = Story::in_format(format);
    scenario(&mut story);
    story
}

/// The reasons in the events of `t1`, and then those of its pending correction.
fn reasons(story: &Story) -> Vec<Reason> {
    let mut found = Vec::new();
    for event in story.task("t1").events.iter() {
        if let TaskEventKind::Blocked(Block { reason, .. })
        | TaskEventKind::ChangesRequested { summary: reason }
        | TaskEventKind::Conflict { reason } = &event.kind
        {
            found.push(reason.clone());
        }
    }
    if let Some(GateStep::DispatchPending { next_action: Action::Correct(correction) }) =
        story.state.gate_state(&key("t1")).map(|row| &row.step)
    {
        found.extend([correction.reason.clone(), correction.diagnosis.clone()]);
    }
    found
}

/// The sentence that the release 8a528ae stores where a scenario gives this reason.
fn sentence_of_the_release(reason: &Reason) -> &'static str {
    use Reason::*;
    match reason {
        AttemptsUsedUp { .. } => {
            "the task has had 500 attempts, which is the limit; submit its work as a new task"
        }
        BudgetUsedUp { .. } => "the budget is used up: $5.25 spent",
        CorrectionsUsedUp { .. } => {
            "qa still asks for changes, and its max_gate_corrections of 2 is used up"
        }
        ForkPushed { .. } | LeftForgeQueue {} => unreachable!("format 1 has no {reason:?}"),
        ForgeRemoved {} => "the project no longer has a [github] table",
        AgentRemoved {} => "the project no longer has an agent to write this task",
        AgentKeptCrashing { .. } => "write crashed its agent 5 times: no make",
        NoResult { .. } => "run_qa reached no result in 3 tries: no make",
        WorkersKeptDying { .. } => "write lost its worker 5 times, and may be what kills it",
        BaseKeptMoving { .. } => {
            "main moved on each of the 3 times that the change was gated again"
        }
        PullRequestTaken { .. } => "pull request #1 belongs to task t0",
        PullRequestFromFork { .. } => {
            "pull request #1 is from a fork, and its code would run on a worker; if you trust its \
             author, cancel this task and submit it with --allow-fork"
        }
        GateAskedForChanges { .. } => "qa asked for changes to 0000000000 (tests)",
        PersonAskedForChanges { .. } => "a person asked for changes to 0000000000",
        Conflict { diagnosis: None, .. } => "the change conflicts with what is now on main",
        Conflict { .. } => "the change conflicts with what is now on main: in a.rs",
        Findings { .. } => "[tests] a.rs:3: (sum) 2 + 2 is 5",
        PushRefused { .. } | MergeStopped { .. } => unreachable!("format 1 has no such failure"),
        Text(_) => "in a.rs",
    }
}

/// Asserts that a reason reads back the same without field names, as a packed task stores it.
fn assert_unpacks(reason: &Reason) {
    let packed = rmp_serde::to_vec(reason).unwrap();
    assert_eq!(rmp_serde::from_slice::<Reason>(&packed).unwrap(), *reason);
}

#[test]
fn format_2_stores_every_reason_as_data_which_survives_snapshots_and_packing() {
    let mut variants = HashSet::new();
    for scenario in SCENARIOS.into_iter().chain([refuse_push as fn(&mut Story)]) {
        let mut story = play(scenario, 2);
        let stored = reasons(&story);
        variants.extend(stored.iter().map(discriminant));
        stored.iter().for_each(assert_unpacks);
        story.reopen();

        // A cancelled task is packed, unless it is large.
        let events = story.task("t1").events.clone();
        story.request(ClientCommand::Cancel { task: key("t1") }).unwrap();
        story.reopen();
        assert!(story.task("t1").events.range(..events.len()).eq(&*events), "{stored:?}");
    }
    assert_eq!(variants.len(), 17);
}

#[test]
fn format_1_stores_every_reason_as_the_sentence_of_the_release_which_the_barrier_keeps() {
    for scenario in SCENARIOS {
        let as_data = reasons(&play(scenario, 2));
        let sentences = as_data.iter().map(|it| Reason::Text(sentence_of_the_release(it).into()));
        let sentences = Vec::from_iter(sentences);

        let mut story = play(scenario, 1);
        assert_eq!(reasons(&story), sentences);
        story.upgrade();
        story.reopen();
        assert_eq!(reasons(&story), sentences);
    }
}

#[test]
fn a_text_is_stored_as_a_bare_string_even_if_it_is_the_name_of_a_variant() {
    for text in ["", "no make", "AgentRemoved", "Text"] {
        let reason = Reason::Text(text.into());
        assert_eq!(rmp_serde::to_vec_named(&reason).unwrap(), rmp_serde::to_vec(text).unwrap());
        assert_unpacks(&reason);
    }
}

#[test]
fn the_refusal_of_an_unknown_module_is_data_only_in_format_2_and_reads_the_same() {
    let refuse = |format| {
        let mut story = Story::in_format(format);
        let refusal = story.submit("t1", TaskSpec { module: Some(id("api")), ..spec() });
        story.reopen();
        refusal.unwrap_err()
    };
    let sentence = Invalid::new("module", "\"api\" is not one of the project's: main, docs");
    let known = vec![id("main"), id("docs")];

    assert_eq!(refuse(1), Rejection::Invalid(sentence.clone()));
    assert_eq!(refuse(2), Rejection::UnknownModule { module: id("api"), known });
    assert_eq!(refuse(2).to_string(), sentence.to_string());
}
