//! Candidates: how they are made, split and landed, and pushes that land late.

use gateraft_statemachine::Decision::{Approved, ChangesRequested};
use gateraft_statemachine::*;

use crate::queue_story::concern_in;
use crate::story::*;

/// A cluster in which `count` tasks, from `t01` on, are in line.
fn in_line(count: usize, batch: Option<u32>) -> Story {
    let mut story = Story::with_queue(|config| config.merge_batch = batch);
    (1..=count).for_each(|number| story.finish(&format!("t{number:02}")));
    story.merge_all();
    story
}

fn cancel(story: &mut Story, task: &str) -> Outcome {
    story.request(ClientCommand::Cancel { task: key(task) })
}

fn gated(tasks: &[&str]) -> Vec<String> {
    tasks.iter().map(|task| format!("{task} gate_candidate_qa")).collect()
}

/// A cluster in which a candidate of three has passed, and is to be pushed.
fn passed() -> Story {
    let mut story = in_line(3, None);
    story.build();
    story.gate_candidate("t03", true);
    story
}

#[test]
fn twenty_changes_are_gated_once_and_each_lands_as_its_own_commit() {
    let mut story = in_line(20, None);
    story.build();
    assert_eq!(story.ready_in_line(), gated(&["t20"]));
    assert!(
        story
            .waiting("t05")
            .contains("of 20 changes, which has this change and waits for a worker")
    );
    let commits = Vec::from_iter(story.line().links.iter().map(|link| link.commit.clone()));
    let git_ref = story.line().links[0].git_ref();
    assert!(!story.state.is_released(&git_ref));

    story.gate_candidate("t20", true);
    story.end_merge("t20", landed);

    assert_eq!(story.statuses(), ["done"; 20]);
    let task = story.task("t05");
    assert_eq!((task.merged_as.as_ref(), task.commit()), (Some(&commits[4]), Some(&commits[4])));
    assert_eq!(task.revision.as_ref().unwrap().base_commit, commits[3]);
    assert!(story.state.is_released(&git_ref) && story.state.merge_lines().next().is_none());
}

#[test]
fn a_failed_batch_is_split_over_the_free_slots_and_all_but_the_culprit_land() {
    let mut story = in_line(20, None);
    story.build();
    story.gate_candidate("t20", false);
    assert_eq!(story.ready_in_line(), gated(&["t04", "t08", "t12", "t16"]));
    story.gate_candidate("t16", false);
    story.gate_candidate("t12", true);
    assert_eq!(
        story.ready_in_line(),
        [vec!["t12 merge".into()], gated(&["t13", "t14", "t15"])].concat()
    );
    story.gate_candidate("t14", false);
    story.gate_candidate("t13", true);
    assert_eq!(story.ready_in_line(), ["t13 merge", "t15 build_candidate"]);

    story.end_merge("t13", landed);
    assert_eq!(story.ready_in_line(), ["t14 rebase", "t15 build_candidate"]);
    story.build();
    story.gate_candidate("t20", true);
    story.end_merge("t20", landed);
    assert_eq!(story.statuses().iter().filter(|it| *it == "done").count(), 19);

    story.end_merge("t14", rebased);
    let (name, outcome) = (id("tests"), CheckOutcome::Failed);
    let failed = CheckResult {
        name,
        outcome,
        is_reused: false,
        test_changes: None,
        duration_ms: 1,
        tests: None,
        cost: None,
        key: None,
    };
    story.gate_with(
        "t14",
        "qa",
        ChangesRequested,
        Evidence { checks: vec![failed], ..Evidence::default() },
    );
    assert!(story.task("t14").merge.is_none());
    story.end_merge("t14", |_| MergeResult::Clash(Some("It clashes with t07.".into())));
    let Some(GateStep::DispatchPending { next_action: Action::Correct(correction) }) =
        story.state.gate_state(&key("t14")).map(|row| &row.step)
    else {
        panic!("t14 is {}", story.status("t14"));
    };
    let told = correction.diagnosis.to_string();
    assert!(
        told.starts_with("[tests] It clashes with t07.") && told.ends_with("2 + 2 is 5"),
        "{told}"
    );
}

#[test]
fn a_suspect_that_passes_its_own_gates_joins_again_and_the_second_time_merges_alone() {
    let mut story = in_line(2, None);
    for (round, step) in ["t01 rebase", "t01 merge"].into_iter().enumerate() {
        story.build();
        assert_eq!(story.line().is_careful, round == 1);
        story.gate_candidate("t02", false);
        story.gate_candidate("t01", false);
        assert_eq!(story.ready_in_line()[0], step);
        story.end_merge("t01", rebased);
        story.approve("t01");
    }
    assert_eq!(story.ready_in_line(), ["t01 merge"]);
}

#[test]
fn candidates_that_assume_earlier_ones_run_together_and_land_only_after_them() {
    let mut story = in_line(6, Some(1));
    story.build();
    assert_eq!(story.ready_in_line(), gated(&["t01", "t02", "t03", "t04"]));
    story.gate_candidate("t02", true);
    assert!(story.try_assign("t02").is_err());
    assert_eq!(story.line().window, 6);

    story.gate_candidate("t01", true);
    story.gate_candidate("t03", false);

    assert_eq!(story.line().window, 4);
    story.end_merge("t02", landed);
    assert_eq!(story.statuses()[..3], ["done", "done", "working"]);
}

#[test]
fn a_change_on_the_tip_that_it_was_gated_on_lands_with_no_run_and_only_after_one_that_passed() {
    let mut story = in_line(3, None);
    story.build_with(|built| [0, 2].into_iter().for_each(|it| built[it].has_approved_tree = true));
    assert_eq!(story.ready_in_line(), ["t01 merge", "t03 gate_candidate_qa"]);
}

#[test]
fn a_patch_that_has_changed_is_reviewed_in_a_candidate_of_its_own() {
    let mut story = Story::with_queue(|config| config.gates[0].has_reviewer = true);
    ["t1", "t2", "t3"].into_iter().for_each(|task| story.finish(task));
    story.merge_all();
    story.build_with(|built| built[1].has_approved_patch = false);
    assert_eq!(["t2", "t3"].map(|task| story.task(task).step().unwrap().is_paid), [true, false]);

    story.gate_candidate("t3", true);
    assert_eq!(story.ready_in_line(), gated(&["t2"]));
    story.gate_candidate("t2", true);
    assert_eq!(story.ready_in_line(), ["t3 merge"]);
}

#[test]
fn a_candidate_fails_for_a_concern_that_nobody_has_accepted() {
    for (file, next) in [("a.toml", "t1 gate_candidate_secops"), ("b.toml", "t1 rebase")] {
        let mut story = Story::with_queue(|_| {});
        story.submit("t1", spec()).unwrap();
        story.write("t1");
        story.gate_with("t1", "qa", Approved, concern_in("a.toml"));
        story.gate("t1", "secops", Approved);
        story
            .request(ClientCommand::Merge { task: key("t1"), commit: None, accepts_concerns: true })
            .unwrap();
        story.build();
        let attempt_id = story.assign("t1");

        story.judge_candidate("t1", attempt_id, Approved, concern_in(file));

        assert_eq!(story.ready_in_line(), [next]);
    }
}

#[test]
fn a_task_with_a_concern_merges_neither_in_bulk_nor_ahead_of_time() {
    let mut story = Story::with_queue(|_| {});
    for (task, evidence) in [("t1", concern_in("a.toml")), ("t2", Evidence::default())] {
        story.submit(task, TaskSpec { options: MERGES, ..spec() }).unwrap();
        story.write(task);
        story.gate_with(task, "qa", Approved, evidence);
        story.gate(task, "secops", Approved);
    }
    story.finish("t3");
    assert_eq!(story.statuses(), ["awaiting_user", "merging", "awaiting_user"]);

    let named = story.request(ClientCommand::MergeNamed {
        project: id("shop"),
        tasks: [id("t3"), id("t1")].into(),
        seen: [].into(),
    });
    assert!(
        matches!(named, Err(Rejection::Concerns { .. })) && story.status("t3") == "awaiting_user"
    );
    assert_eq!(story.merge_all(), [vec!["t2", "t3"], vec!["t1"]]);
}

#[test]
fn a_person_who_steps_in_takes_back_a_command_that_was_given_ahead_of_time() {
    let mut story = Story::with_queue(|_| {});
    story.submit("t1", TaskSpec { options: MERGES, ..spec() }).unwrap();
    story.request(ClientCommand::Update { task: key("t1"), branch: id("fix") }).unwrap();
    let attempt_id = story.assign("t1");
    story.run(Command::PinRevision { task: key("t1"), revision: revision(attempt_id) }).unwrap();
    story.judge("t1", attempt_id, "qa", Approved).unwrap();
    story.gate("t1", "secops", Approved);
    assert_eq!(story.status("t1"), "awaiting_user");
}

#[test]
fn a_command_that_was_given_ahead_of_time_ends_at_the_third_conflict() {
    let mut story = Story::with_queue(|_| {});
    story.submit("t1", TaskSpec { options: MERGES, ..spec() }).unwrap();
    let pass = |story: &mut Story| {
        story.write("t1");
        ["qa", "secops"].into_iter().for_each(|gate| story.gate("t1", gate, Approved));
        story.status("t1")
    };
    for _ in 0..3 {
        assert_eq!(pass(&mut story), "merging");
        story.build_with(Vec::clear);
        story.end_merge("t1", |_| MergeResult::Conflict("in a.rs".into()));
    }
    assert_eq!(pass(&mut story), "awaiting_user");
}

#[test]
fn a_change_that_does_not_apply_holds_nobody_up_and_then_merges_alone() {
    let mut story = in_line(3, None);
    story.build_with(|built| built.truncate(1));
    story.build();
    story.gate_candidate("t03", true);
    story.end_merge("t03", landed);
    story.end_merge("t02", |_| MergeResult::Conflict("in a.rs".into()));
    assert_eq!(story.statuses(), ["done", "working", "done"]);
}

#[test]
fn a_step_of_a_candidate_that_reaches_no_result_blocks_nobody() {
    let mut story = in_line(2, None);
    let mut gating = story.fork();
    (0..3).for_each(|_| story.fail_run("t01", Failure::Infra));
    assert_eq!(story.ready_in_line(), ["t01 merge"]);

    gating.build();
    (0..3).for_each(|_| gating.fail_run("t02", Failure::Infra));
    assert_eq!(gating.ready_in_line(), gated(&["t01"]));
}

#[test]
fn a_cancel_takes_its_change_out_of_the_candidate_until_the_push_begins() {
    let mut story = passed();
    let mut pushing = story.fork();
    cancel(&mut story, "t02").unwrap();
    story.build();
    assert_eq!(story.line().links.len(), 2);
    assert_eq!(story.ready_in_line(), gated(&["t03"]));

    pushing.assign("t03");
    assert!(matches!(cancel(&mut pushing, "t02"), Err(Rejection::Landing { .. })));
}

#[test]
fn a_refused_candidate_blocks_all_its_tasks_and_one_command_tries_them_again() {
    let mut story = passed();
    story.end_merge("t03", |_| MergeResult::Refused("protected".into()));
    assert_eq!(story.statuses(), ["blocked"; 3]);
    assert!(story.has_event("t01", |it| it.to_string().ends_with("protected")));
    assert_eq!(story.state.doubtful_pushes().count(), 0);
    assert_eq!(story.merge_all()[0].len(), 3);
}

#[test]
fn a_base_that_moves_under_every_candidate_blocks_its_tasks_in_the_end() {
    let mut story = in_line(2, None);
    for _ in 0..=limits::UPDATES_PER_MERGE {
        story.build();
        story.gate_candidate("t02", true);
        story.end_merge("t02", |_| MergeResult::BaseMoved);
    }
    assert_eq!(story.statuses(), ["blocked"; 2]);
    assert!(story.task("t01").is_mergeable());
}

#[test]
fn a_push_that_lands_after_a_cancel_makes_its_tasks_done() {
    let mut story = passed();
    let lost = story.assign("t03");
    story.run(silent(lost)).unwrap();
    story.end_merge("t03", |_| MergeResult::Refused("locked".into()));
    cancel(&mut story, "t02").unwrap();
    story.reopen();
    let commit = story.state.doubtful_pushes().next().unwrap().commit.clone();
    let note =
        |has_landed| Command::NotePush { project: id("shop"), commit: commit.clone(), has_landed };

    let mut lost = story.fork();
    lost.run(note(false)).unwrap();
    story.run(note(true)).unwrap();

    assert_eq!(lost.statuses(), ["blocked", "cancelled", "blocked"]);
    assert_eq!(
        (story.statuses(), story.task("t03").merged_as.as_ref()),
        (vec!["done".to_owned(); 3], Some(&commit))
    );
    assert_eq!([lost, story].map(|it| it.state.doubtful_pushes().count()), [0, 0]);
}

#[test]
fn the_push_of_a_task_that_merges_alone_is_watched_too() {
    let mut story = Story::new();
    story.finish("t1");
    story.merge("t1").unwrap();
    let lost = story.assign("t1");
    story.run(Command::RecordLanding { task: key("t1"), landing: revision(lost) }).unwrap();
    story.run(silent(lost)).unwrap();
    let mut failing = story.fork();
    (0..3).for_each(|_| failing.fail_run("t1", Failure::Infra));
    story.fail_run("t1", Failure::Infra);
    let mut refused = story.fork();
    // The attempt just before has answered, so only the watch remembers the first.
    refused.end_merge("t1", |_| MergeResult::Refused("locked".into()));
    let commit = commit(lost.sequence);
    refused.run(Command::NotePush { project: id("shop"), commit, has_landed: false }).unwrap();
    refused.merge("t1").unwrap();
    refused.end_merge("t1", |_| MergeResult::Refused("locked".into()));

    assert!(refused.task("t1").landing.is_none());
    assert_eq!([failing, refused].map(|it| it.state.doubtful_pushes().count()), [1, 1]);
}

#[test]
fn a_worker_whose_slots_are_full_of_other_steps_takes_one_step_of_a_merge_line() {
    let mut story = Story::with_queue(|config| config.agent.as_mut().unwrap().parallel = 5);
    ["t1", "t2"].into_iter().for_each(|task| story.finish(task));
    for task in ["a", "b", "c", "d", "e"] {
        story.submit(task, spec()).unwrap();
        assert_eq!(story.try_assign(task).is_ok(), task != "e");
    }
    story.apply(ProjectConfig { merge_batch: Some(1), ..story.project().current().clone() });
    story.merge_all();
    story.build();

    story.assign("t1");
    assert!(story.try_assign("t2").is_err() && story.try_assign("e").is_err());
}

#[test]
fn a_merge_that_is_under_way_at_the_upgrade_keeps_its_turn() {
    let mut story = Story::in_format(1);
    ["t1", "t2"].into_iter().for_each(|task| story.finish(task));
    ["t1", "t2"].into_iter().for_each(|task| drop(story.merge(task)));
    story.end_merge("t1", rebased);
    story.upgrade();
    story.add_capability("w1", "merge_queue");
    story.approve("t1");
    story.end_merge("t1", landed);
    assert_eq!(story.ready_in_line(), ["t2 build_candidate"]);
}
