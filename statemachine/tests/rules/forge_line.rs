//! Pull requests in the merge line, in the forge's own queue and in stacks, and the forge's checks.

use gateraft_statemachine::PullRequestState::{Merged, Open};
use gateraft_statemachine::*;

use crate::story::*;

fn in_line(ids: &[&str]) -> Story {
    let mut story = Story::with_forge();
    ids.iter().for_each(|id| story.open_after(id, &[]));
    story.merge_all();
    story
}

/// The first task of a line that goes one by one is moved to this commit of the base, and gated there.
fn catch_up(story: &mut Story, task: &str, base: u64) {
    story.end_merge(task, |it| MergeResult::Rebased(Revision { base_commit: commit(base), ..revision(it) }));
    story.approve_and_publish(task);
}

#[test]
fn one_by_one_each_change_is_gated_on_the_last_at_the_same_time_and_then_merges_alone() {
    let mut story = in_line(&["a", "b", "c"]);
    story.build_for(true, |_| {});
    assert_eq!(story.ready_in_line().len(), 3);
    let (line, chain) = (story.line(), story.line().links.clone());
    assert!(matches!(&line.links[2].stage, Stage::Gating { base, .. } if *base == chain[1].commit));
    ["c", "b", "a"].iter().for_each(|id| story.gate_candidate(id, true));
    assert_eq!(story.ready_in_line(), ["a merge"]);

    catch_up(&mut story, "a", 1);
    assert_eq!(story.state.landing_of(&story.task("b")), None);
    story.has_forge_merge("a", 80);
    catch_up(&mut story, "b", 80);

    assert_eq!(story.line().links.last().map(|it| &it.commit), Some(&chain[2].commit));
    story.has_forge_merge("b", 81);
    assert_eq!((story.statuses(), story.ready_in_line()), (["done", "done", "merging"].map(Into::into).into(), vec!["c merge".into()]));
}

#[test]
fn one_by_one_a_push_from_outside_starts_the_chain_again_from_the_task_that_has_the_turn() {
    let mut story = in_line(&["a", "b"]);
    story.build_for(true, |_| {});
    story.gate_candidate("a", true);

    catch_up(&mut story, "a", 55);

    let on = story.line().build.as_ref().and_then(|build| build.on.as_ref());
    assert_eq!(on.map(|link| &link.commit), story.task("a").commit());
}

#[test]
fn a_commit_that_a_landing_has_put_on_a_pull_request_is_neither_a_push_nor_ungated() {
    let mut story = in_line(&["a", "b"]);
    story.build();
    story.gate_candidate("b", true);
    let offered = story.line().links[0].commit.clone();
    story.end_merge("b", |_| MergeResult::Refused("It is locked.".into()));
    let at_offered = |story: &Story, state| {
        let mut seen = story.seen("a", state, OtherNews::default());
        seen.pull_request.head = offered.clone();
        seen
    };

    story.poll("a", at_offered(&story, Open)).unwrap_err();
    story.poll("a", at_offered(&story, Merged(None))).unwrap();

    assert!(!story.has_event("a", |it| matches!(it, TaskEventKind::MergedUngated { .. })));
}

fn in_queue(place: QueuePlace) -> OtherNews {
    OtherNews { queue: Some(place), ..OtherNews::default() }
}

fn at(number: u64) -> QueuePlace {
    QueuePlace::At(QueueCommit { commit: commit(number), parent: commit(1), branch: id("queue") })
}

impl Story {
    fn poll_queue(&mut self, task: &str, place: QueuePlace) -> Outcome {
        self.poll(task, self.seen(task, Open, in_queue(place)))
    }

    fn judge_queue_commit(&mut self, task: &str, gate: &str, number: u64, decision: Decision) -> Outcome {
        let verdict = verdict(self.assign(task), gate, commit(number), decision);
        self.run(Command::RecordGateVerdict { task: key(task), verdict })
    }
}

#[test]
fn a_task_in_the_forges_queue_lets_the_next_pass_and_has_each_of_its_commits_gated() {
    let mut story = in_line(&["a", "b"]);
    story.build_for(true, Vec::clear);
    story.find("a", Open, in_queue(QueuePlace::Waiting));
    assert_eq!(story.ready_in_line(), ["b build_candidate"]);
    let verdict = |story: &Story| story.task("a").queue_commit().unwrap().1;

    story.poll_queue("a", at(60)).unwrap();
    story.judge_queue_commit("a", "qa", 60, Decision::Approved).unwrap();
    assert_eq!(verdict(&story), None);
    story.judge_queue_commit("a", "secops", 60, Decision::Approved).unwrap();
    assert_eq!(verdict(&story), Some(true));
    story.poll_queue("a", at(60)).unwrap_err();
    story.poll_queue("a", at(61)).unwrap();
    story.fork().judge_queue_commit("a", "qa", 60, Decision::Approved).unwrap_err();
    story.judge_queue_commit("a", "qa", 61, Decision::ChangesRequested).unwrap();
    assert_eq!(verdict(&story), Some(false));

    let mut taken_out = story.fork();
    taken_out.poll_queue("a", QueuePlace::Removed { has_failed: false }).unwrap();
    assert!(taken_out.status("a") == "blocked" && taken_out.task("a").is_mergeable());
    story.poll_queue("a", QueuePlace::Removed { has_failed: true }).unwrap();
    assert!(story.ready_in_line().contains(&"a rebase".into()));
}

#[test]
fn a_person_who_enqueues_a_pull_request_asks_for_its_merge_unless_it_stands_on_other_work() {
    let mut story = Story::with_forge();
    story.open_after("a", &[]);
    story.open_after("b", &["a"]);

    let taken = ["b", "a"].map(|task| story.poll_queue(task, at(60)).is_ok());

    assert_eq!((taken, story.ready_in_line()), ([false, true], vec!["a gate_candidate_qa".into()]));
}

#[test]
fn a_stack_is_refreshed_from_the_bottom_and_takes_a_merge_all_the_while() {
    let mut story = Story::with_forge();
    for (task, after) in [("a", &[][..]), ("b", &["a"]), ("c", &["b"])] {
        story.open_after(task, after);
    }

    story.poll("a", story.seen("a", Merged(None), OtherNews::default())).unwrap();

    assert_eq!(story.statuses(), ["done", "publishing", "awaiting_user"]);
    story.find("b", Open, OtherNews::default());
    story.end_merge("b", rebased);
    let mut merged = story.fork();
    story.approve_and_publish("b");
    assert_eq!(story.statuses(), ["done", "awaiting_user", "working"]);
    story.end_merge("c", rebased);
    story.approve_and_publish("c");
    assert_eq!(story.statuses(), ["done", "awaiting_user", "awaiting_user"]);

    assert_eq!(merged.merge_all()[0], ["b", "c"]);
    merged.approve_and_publish("b");
    assert_eq!(merged.line().build.as_ref().unwrap().tasks, ["b", "c"].map(key));
}

fn failed_ci(red_base: Option<RedBase>) -> OtherNews {
    let findings = verdict(AttemptId { cluster: Incarnation(0), sequence: 0 }, "qa", commit(0), Decision::ChangesRequested).findings.clone();
    let failed_checks = Some(FailedChecks { checks: Vec::new(), findings, red_base });
    OtherNews { failed_checks, ..OtherNews::default() }
}

#[test]
fn a_failed_check_of_the_forge_counts_only_on_the_approved_commit_and_only_once() {
    let mut story = Story::with_forge();
    story.open_after("a", &[]);
    let failed = story.seen("a", Open, failed_ci(None));

    story.poll("a", failed.clone()).unwrap();

    assert_eq!(story.row("a"), "CI dispatch_pending correct");
    story.poll("a", failed.clone()).unwrap_err();
    story.write("a");
    story.approve("a");
    story.poll("a", failed).unwrap_err();
    assert_eq!(story.task("a").corrections[&GateName::forge()], 1);
}

#[test]
fn a_check_that_fails_during_a_merge_takes_the_task_out_of_the_line() {
    let red_base = RedBase { failure: id(&"f".repeat(64)), has_moved: true };
    for (red_base, next) in [(None, StepKind::Correct), (Some(red_base), StepKind::Rebase)] {
        let mut story = in_line(&["a"]);
        story.build_for(true, Vec::clear);

        story.find("a", Open, failed_ci(red_base));

        let task = story.task("a");
        assert!(task.merge.is_none() && task.approved.is_none());
        assert_eq!(task.step().unwrap().kind, next);
    }
}
