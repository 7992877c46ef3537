//! Results that are kept for reuse, flaky tests, and concerns.

use gateraft_statemachine::*;

use crate::story::*;

fn check_key(number: usize) -> CheckKey {
    id(&format!("{number:064x}"))
}

fn record(
    story: &mut Story,
    task: &str,
    attempt_id: AttemptId,
    number: usize,
    is_free_failure: bool,
) -> Outcome {
    let details = ApiBytes(vec![0; 100_000]);
    let run = CheckRun {
        attempt_id,
        check: id("tests"),
        key: check_key(number),
        is_free_failure,
        details,
    };
    story.run(Command::RecordCheckRun {
        task: key(task),
        run: run.into(),
        flaky_tests: vec!["vat".into()],
    })
}

fn reusable(story: &Story, task: &str) -> Vec<usize> {
    (0..200)
        .filter(|it| story.state.reusable_run(&story.task(task), &check_key(*it)).is_some())
        .collect()
}

fn concern(file: &str) -> Evidence {
    let concern =
        Concern { kind: id("test_removed"), file: file.into(), message: "it is gone".into() };
    Evidence { concerns: vec![concern], ..Evidence::default() }
}

fn accept(story: &mut Story) -> Outcome {
    story.request(ClientCommand::Merge { task: key("t1"), commit: None, accepts_concerns: true })
}

#[test]
fn a_result_counts_from_its_steps_owner_and_only_within_its_project() {
    let (mut story, first) = Story::at_qa();
    record(&mut story, "t1", first, 1, false).unwrap();
    story.run(silent(first)).unwrap();
    assert!(matches!(
        record(&mut story, "t1", first, 2, false),
        Err(Rejection::StaleAttempt { .. })
    ));
    story.submit("t2", spec()).unwrap();
    story.apply_to("admin", config(&["qa"])).unwrap();
    let other = TaskKey { project: id("admin"), task: id("t3") };
    story.request(ClientCommand::Submit { task: other.clone(), spec: spec().into() }).unwrap();
    story.reopen();

    assert_eq!([reusable(&story, "t1"), reusable(&story, "t2")], [[1], [1]]);
    assert!(story.state.reusable_run(&story.state.task(&other).unwrap(), &check_key(1)).is_none());
}

#[test]
fn a_retry_distrusts_every_result_and_an_unblock_only_the_free_failures() {
    let (mut story, attempt_id) = Story::at_qa();
    story.submit("t2", spec()).unwrap();
    record(&mut story, "t1", attempt_id, 1, false).unwrap();
    record(&mut story, "t1", attempt_id, 2, true).unwrap();
    story.fail("t1", attempt_id, Failure::OverBudget).unwrap();

    story.unblock("t1", None).unwrap();
    assert_eq!(reusable(&story, "t1"), [1]);
    story.request(ClientCommand::Retry { task: key("t1"), fresh: false }).unwrap();
    assert_eq!((reusable(&story, "t1"), reusable(&story, "t2")), (vec![], vec![1, 2]));

    story.end_merge("t1", rebased);
    let attempt_id = story.assign("t1");
    record(&mut story, "t1", attempt_id, 2, true).unwrap();
    assert_eq!(reusable(&story, "t1"), [2]);
}

#[test]
fn the_oldest_results_make_room_and_a_repeated_report_counts_a_flaky_test_once() {
    let (mut story, attempt_id) = Story::at_qa();
    for number in (0..100).chain([99]) {
        record(&mut story, "t1", attempt_id, number, false).unwrap();
    }
    assert_eq!(reusable(&story, "t1"), Vec::from_iter(17..100));
    let counts = |day| {
        Vec::from_iter(story.project().flaky_tests(Timestamp(day * DAY_MS)).map(|it| it.count))
    };
    assert_eq!((counts(29), counts(31)), (vec![100], vec![]));
}

#[test]
fn a_task_with_a_concern_merges_only_once_a_person_accepts_that_very_concern() {
    let mut story = Story::new();
    story.submit("t1", spec()).unwrap();
    story.write("t1");
    story.gate_with("t1", "qa", Decision::Approved, concern("a.py"));
    story.gate("t1", "secops", Decision::Approved);
    story.reopen();
    assert!(
        story.waiting("t1").contains(
            "judge its 1 concern, and run `gateraft task merge shop t1 --accept-concerns`"
        )
    );
    assert_eq!(story.merge("t1"), Err(Rejection::Concerns { task: key("t1"), count: 1 }));

    accept(&mut story).unwrap();
    for (file, status) in [("a.py", "merging"), ("b.py", "awaiting_user")] {
        story.end_merge("t1", rebased);
        story.gate_with("t1", "qa", Decision::Approved, concern(file));
        story.gate("t1", "secops", Decision::Approved);
        assert_eq!(story.status("t1"), status);
    }
    assert!(story.merge("t1").is_err());

    story
        .request(ClientCommand::RequestChanges { task: key("t1"), comment: "Keep it.".into() })
        .unwrap();
    story.write("t1");
    story.approve("t1");
    assert!(story.task("t1").concerns().is_empty());
    story.merge("t1").unwrap();
}

#[test]
fn a_result_that_is_recorded_after_a_retry_is_reused_but_not_the_last_before_it() {
    let (mut story, attempt_id) = Story::at_qa();
    record(&mut story, "t1", attempt_id, 1, false).unwrap();
    story.request(ClientCommand::Retry { task: key("t1"), fresh: false }).unwrap();
    story.end_merge("t1", rebased);
    let attempt_id = story.assign("t1");

    record(&mut story, "t1", attempt_id, 2, false).unwrap();

    assert_eq!(reusable(&story, "t1"), [2]);
}
