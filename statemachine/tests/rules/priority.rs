//! The order in which a project's tasks start.

use gateraft_statemachine::*;

use crate::story::*;

fn with_priority(priority: i32) -> TaskSpec {
    TaskSpec { options: TaskOptions { priority, ..TaskOptions::default() }, ..spec() }
}

fn next(story: &Story) -> String {
    story.state.ready_tasks(&id("shop"), 1, |_| true)[0].to_string()
}

#[test]
fn agents_and_gates_go_by_priority_and_then_by_age() {
    let mut story = Story::new();
    for (task, priority) in [("low", -1), ("first", 0), ("second", 0), ("high", 5)] {
        story
            .submit(task, TaskSpec { branch: Some(id("fix")), ..with_priority(priority) })
            .unwrap();
    }
    story.submit("written", with_priority(2)).unwrap();
    let order = |story: &Story| {
        Vec::from_iter(
            story.state.ready_tasks(&id("shop"), 9, |_| true).iter().map(TaskId::to_string),
        )
    };
    assert_eq!(order(&story), ["high", "written", "first", "second", "low"]);

    story.edit("second", TaskEdit { priority: Some(9), ..TaskEdit::default() }).unwrap();
    story.reopen();
    assert_eq!(order(&story), ["second", "high", "written", "first", "low"]);
}

#[test]
fn an_endless_stream_of_urgent_tasks_lets_one_in_eleven_of_the_others_start() {
    let mut story = Story::new();
    story.submit("old", with_priority(-1_000)).unwrap();
    story.submit("plain", spec()).unwrap();
    let mut turns = Vec::new();
    for turn in 1..=25 {
        story.submit(&format!("urgent{turn}"), with_priority(1_000)).unwrap();
        let task = next(&story);
        story.write(&task);
        story.approve(&task);
        turns.extend((!task.starts_with("urgent")).then_some((turn, task)));
    }
    assert_eq!(turns, [(11, "old".into()), (22, "plain".into())]);
}
