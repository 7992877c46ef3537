//! Budgets for gates with a reviewer, which cost money as the dev agent does.

use gateraft_statemachine::Decision::Approved;
use gateraft_statemachine::*;

use crate::story::*;

fn with_reviewer_in_secops(daily_budget: Option<Money>) -> Story {
    let (mut story, mut config) = (Story::new(), config(&["qa", "secops"]));
    config.gates[1] = gate_with_reviewer("secops");
    story.apply(ProjectConfig { daily_budget, ..config });
    story.submit("t1", spec()).unwrap();
    story
}

fn spend(story: &mut Story, attempt_id: AttemptId, dollars: u64, partial: bool) {
    story
        .run(Command::RecordSpend { task: key("t1"), attempt_id, total: usd(dollars), partial })
        .unwrap();
}

#[test]
fn a_spent_budget_stops_a_reviewer_and_no_other_gate() {
    let mut story = with_reviewer_in_secops(None);
    let attempt_id = story.write("t1");
    spend(&mut story, attempt_id, 5, false);
    story.gate("t1", "qa", Approved);
    assert_eq!(story.origin("t1"), BlockOrigin::Budget);

    story.unblock("t1", Some(Budget::Limited(usd(6)))).unwrap();
    story.gate("t1", "qa", Approved);
    let attempt_id = story.assign("t1");
    story.fail("t1", attempt_id, Failure::OverBudget).unwrap();
    assert_eq!(story.origin("t1"), BlockOrigin::Budget);
}

#[test]
fn a_spent_day_holds_a_reviewer() {
    let mut story = with_reviewer_in_secops(Some(usd(1)));
    let attempt_id = story.write("t1");
    spend(&mut story, attempt_id, 1, false);
    story.gate("t1", "qa", Approved);

    assert!(story.try_assign("t1").is_err() && story.waiting("t1").ends_with("$1.00 today"));
}

#[test]
fn spend_is_a_lower_bound_until_the_last_report_in_whatever_order_they_come() {
    let mut story = with_reviewer_in_secops(None);
    let attempt_id = story.write("t1");
    spend(&mut story, attempt_id, 1, true);
    assert!(story.task("t1").spent_unknown());

    spend(&mut story, attempt_id, 3, false);
    spend(&mut story, attempt_id, 2, true);
    assert_eq!((story.task("t1").spent(), story.task("t1").spent_unknown()), (usd(3), false));
}

#[test]
fn a_task_that_cannot_pay_for_a_new_gate_cannot_merge_on_the_old_ones() {
    let mut story = Story::new();
    story.finish("t1");
    story.merge("t1").unwrap();
    story.end_merge("t1", |_| MergeResult::Refused("protected".into()));
    let attempt_id = story.task("t1").attempts[0].attempt_id;
    story
        .run(Command::RecordSpend { task: key("t1"), attempt_id, total: usd(99), partial: false })
        .unwrap();
    let mut stricter = config(&["review", "qa"]);
    stricter.gates[0] = gate_with_reviewer("review");
    story.apply(stricter);

    story.unblock("t1", None).unwrap();

    assert_eq!(story.origin("t1"), BlockOrigin::Budget);
    assert!(story.merge("t1").is_err());
}
