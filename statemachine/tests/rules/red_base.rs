//! A base that fails a check by itself: who mends it, who waits, and when the wait ends.

use gateraft_statemachine::*;

use crate::story::*;

fn result(outcome: CheckOutcome) -> Vec<CheckResult> {
    vec![CheckResult {
        name: id("tests"),
        outcome,
        is_reused: false,
        duration_ms: 1,
        tests: None,
        test_changes: None,
        cost: None,
        key: None,
    }]
}

fn meet_red(story: &mut Story, task: &str, has_moved: bool) {
    let red_base = Some(RedBase { failure: id(&"f".repeat(64)), has_moved });
    let evidence =
        Evidence { checks: result(CheckOutcome::FailsOnBase), red_base, ..Evidence::default() };
    story.gate_with(task, "qa", Decision::ChangesRequested, evidence);
}

fn pass(story: &mut Story, task: &str) {
    let evidence = Evidence { checks: result(CheckOutcome::Passed), ..Evidence::default() };
    story.gate_with(task, "qa", Decision::Approved, evidence);
    story.gate(task, "secops", Decision::Approved);
}

/// The tasks t1, t2 and t3, each at its first gate.
fn three_written() -> Story {
    let mut story = Story::new();
    let mut config = config(&["qa", "secops"]);
    config.agent.as_mut().unwrap().parallel = 3;
    story.apply(config);
    story.add_capability("w1", "evidence");
    for task in ["t1", "t2", "t3"] {
        story.submit(task, spec()).unwrap();
        story.write(task);
    }
    story
}

/// Does as the leader would on finding the base at this commit, and returns whether that was news.
fn look(story: &mut Story, tip: u64) -> bool {
    let now = Timestamp(story.day * DAY_MS + story.log.len() as u64);
    let is_news = story.state.has_news_of_base(&id("shop"), &commit(tip), now);
    story.run(Command::NoteBase { project: id("shop"), tip: commit(tip) }).unwrap();
    is_news
}

fn waits(story: &Story) -> [bool; 3] {
    ["t1", "t2", "t3"].map(|task| story.task(task).base_wait().is_some())
}

#[test]
fn only_the_oldest_task_mends_even_if_it_fails_last_and_ends_up_blocked() {
    let mut story = three_written();
    for task in ["t3", "t2", "t1"] {
        meet_red(&mut story, task, false);
    }
    assert_eq!(story.row("t1"), "qa dispatch_pending correct");
    assert!(story.waiting("t2").contains("main itself fails tests; task t1 is mending it"));
    while story.status("t1") != "blocked" {
        story.write("t1");
        meet_red(&mut story, "t1", false);
    }
    story.reopen();
    assert!(!look(&mut story, 0));
    assert_eq!(waits(&story), [false, true, true]);
    assert!(story.task("t2").corrections.is_empty() && story.task("t2").agent.is_none());
    assert_eq!(story.status("t2"), "awaiting_qa");

    assert!(
        story.waiting("t3").ends_with("let this task try with `gateraft task unblock shop t3`")
    );
    story.unblock("t3", None).unwrap();
    assert_eq!(story.row("t3"), "qa dispatch_pending correct");
}

#[test]
fn a_wait_that_no_worker_can_end_says_so() {
    let mut story = three_written();
    meet_red(&mut story, "t2", false);
    let is_unwatched = |story: &Story| story.waiting("t2").contains("no worker can see it change");
    assert!(!is_unwatched(&story));

    story.register(worker("w1", 2), Some(1)).unwrap();
    assert!(is_unwatched(&story), "a worker of format 1 cannot look");

    story.add_capability("w2", "evidence");
    assert!(!is_unwatched(&story));

    story.apply(ProjectConfig { labels: labels(&["vault"]), ..config(&["qa", "secops"]) });
    assert!(is_unwatched(&story), "no worker has the label");
}

#[test]
fn the_next_task_mends_once_the_oldest_is_out_of_the_way() {
    let mut story = three_written();
    meet_red(&mut story, "t3", false);
    meet_red(&mut story, "t2", false);
    assert!(!look(&mut story, 0));
    story.request(ClientCommand::Cancel { task: key("t1") }).unwrap();
    assert!(look(&mut story, 0));
    assert_eq!(
        (waits(&story), &*story.row("t2")),
        ([false, false, true], "qa dispatch_pending correct")
    );
}

#[test]
fn nobody_is_paid_to_mend_what_another_task_has_mended() {
    for is_mended_first in [true, false] {
        let mut story = three_written();
        if is_mended_first {
            pass(&mut story, "t3");
        }
        meet_red(&mut story, "t2", false);
        if !is_mended_first {
            pass(&mut story, "t3");
        }
        meet_red(&mut story, "t1", false);
        assert_eq!(waits(&story), [true, true, false]);
        assert!(
            story
                .waiting("t1")
                .ends_with("task t3 mends it, and waits for you; see `gateraft task show shop t3`")
        );
    }
}

#[test]
fn the_wait_ends_when_the_base_moves_the_config_changes_or_its_time_is_up() {
    let ends: [fn(&mut Story) -> u64; 3] = [
        |_| 7,
        |story| {
            story.apply(config(&["qa"]));
            0
        },
        |story| {
            story.day += 1;
            0
        },
    ];
    for end in ends {
        let mut story = three_written();
        meet_red(&mut story, "t2", false);
        let tip = end(&mut story);
        assert!(look(&mut story, tip));
        assert_eq!(story.task("t2").step().unwrap().kind, StepKind::Rebase);
    }
}

#[test]
fn a_red_base_that_has_moved_on_is_left_and_not_mended() {
    let mut story = three_written();
    meet_red(&mut story, "t1", true);
    assert_eq!(story.task("t1").step().unwrap().kind, StepKind::Rebase);
    assert!(story.task("t1").corrections.is_empty());
}

#[test]
fn each_wait_on_the_same_commit_is_twice_as_long_as_the_last() {
    let mut story = three_written();
    meet_red(&mut story, "t1", false);

    let minutes = [(); 2].map(|()| {
        meet_red(&mut story, "t2", false);
        let wait_ms = story.task("t2").base_wait().unwrap().until.0 - story.state.now().0;
        story.day += 1;
        look(&mut story, 0);
        let same = story.task("t2").revision.clone().unwrap();
        story.end_merge("t2", |attempt_id| {
            MergeResult::Rebased(Revision { attempt_id, ..same.clone() })
        });
        wait_ms / 60_000
    });

    assert_eq!(minutes, [10, 20]);
}

#[test]
fn a_mender_of_another_failure_leaves_the_first_its_own() {
    let mut story = three_written();
    meet_red(&mut story, "t2", false);
    meet_red(&mut story, "t1", false);
    story.fail_run("t1", Failure::AgentFailed);
    let other = Some(RedBase { failure: id(&"e".repeat(64)), has_moved: false });

    story.gate_with(
        "t3",
        "qa",
        Decision::ChangesRequested,
        Evidence {
            checks: result(CheckOutcome::FailsOnBase),
            red_base: other,
            ..Evidence::default()
        },
    );

    let waiting = story.waiting("t2");
    assert!(waiting.contains("task t1"), "{waiting}");
    assert!(story.has_event("t3", |it| *it == TaskEventKind::MendsBase));
}

#[test]
fn a_task_that_passes_what_others_wait_for_becomes_the_mender_at_once() {
    let mut story = three_written();
    meet_red(&mut story, "t2", false);

    pass(&mut story, "t3");

    assert!(story.waiting("t2").contains("task t3 mends it"));
}

#[test]
fn a_task_that_has_become_the_oldest_does_not_mend_what_another_had_mended_before() {
    let mut story = three_written();
    pass(&mut story, "t3");
    meet_red(&mut story, "t2", false);
    story.request(ClientCommand::Cancel { task: key("t1") }).unwrap();

    look(&mut story, 0);

    assert_eq!(waits(&story), [false, true, false]);
}
