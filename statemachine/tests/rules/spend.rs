//! What an attempt of unknown cost counts as.

use gateraft_statemachine::*;

use crate::story::*;

fn with_task(mut story: Story, assumed_cost: Option<Money>) -> Story {
    let ceilings = Ceilings { budget: Budget::Limited(usd(5)), max_gate_corrections: 50 };
    story.apply(ProjectConfig { ceilings, assumed_cost, ..config(&["qa"]) });
    story.submit("t1", spec()).unwrap();
    story
}

fn report(story: &mut Story, attempt_id: AttemptId, dollars: u64, partial: bool) {
    let total = usd(dollars);
    story.run(Command::RecordSpend { task: key("t1"), attempt_id, total, partial }).unwrap();
}

/// What the task has spent, and what its project has on the story's day.
fn spent(story: &Story) -> [Money; 2] {
    [story.task("t1").spent(), story.project().spent_on(Timestamp(story.day * DAY_MS))]
}

#[test]
fn runs_that_report_no_cost_use_up_the_budget() {
    let mut story = with_task(Story::new(), None);

    for run in 1..=5 {
        story.write("t1");
        assert_eq!(spent(&story), [usd(run); 2]);
        story.gate("t1", "qa", Decision::ChangesRequested);
    }

    assert_eq!(story.origin("t1"), BlockOrigin::Budget);
    assert!(story.task("t1").spent_unknown());
    story.reopen();
}

#[test]
fn a_lost_run_counts_as_the_assumed_cost_or_its_last_report_whichever_is_higher() {
    for (reported, counted) in [(1, 2), (3, 3)] {
        let mut story = with_task(Story::new(), Some(usd(2)));
        let lost = story.assign("t1");
        report(&mut story, lost, reported, true);
        assert_eq!(spent(&story), [usd(reported); 2]);

        story.run(silent(lost)).unwrap();

        assert_eq!(spent(&story), [usd(counted); 2]);
    }
}

#[test]
fn a_late_report_of_the_whole_cost_replaces_the_assumed_one_and_gives_nothing_to_another_day() {
    for (days_later, of_the_day) in [(0, 2), (1, 1)] {
        let mut story = with_task(Story::new(), Some(usd(3)));
        let lost = story.assign("t1");
        story.run(silent(lost)).unwrap();
        story.day += days_later;
        let next = story.assign("t1");
        report(&mut story, next, 1, true);

        report(&mut story, lost, 1, false);

        assert_eq!(spent(&story), [usd(2), usd(of_the_day)]);
        assert!(!story.task("t1").spent_unknown());
    }
}

#[test]
fn a_packed_task_keeps_its_assumed_cost() {
    let mut story = with_task(Story::new(), None);
    story.write("t1");
    story.gate("t1", "qa", Decision::Approved);

    story.reopen();

    assert_eq!((&*story.status("t1"), spent(&story)), ("awaiting_user", [usd(1); 2]));
}

#[test]
fn format_1_assumes_no_cost_and_the_barrier_charges_nothing_for_the_past() {
    let mut story = with_task(Story::in_format(1), None);
    let with_key = ProjectConfig { assumed_cost: Some(usd(1)), ..config(&["qa"]) };
    assert_eq!(story.state.config_to_store(with_key), None);
    story.write("t1");

    story.upgrade();
    story.gate("t1", "qa", Decision::ChangesRequested);
    assert_eq!(spent(&story), [usd(0); 2]);

    story.write("t1");
    assert_eq!(spent(&story), [usd(1); 2]);
}
