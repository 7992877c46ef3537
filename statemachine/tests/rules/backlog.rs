//! Backlogs, and dependencies between tasks.

use gateraft_statemachine::*;

use crate::story::*;

/// Imports a backlog. Each string is a task's id, followed by the ids of its dependencies.
fn import(story: &mut Story, tasks: &[impl AsRef<str>]) -> Outcome {
    let task = |words: &str| {
        let mut ids = words.split(' ').map(id);
        (ids.next().unwrap(), TaskSpec { after: ids.collect(), ..spec() }.into())
    };
    let tasks = tasks.iter().map(|words| task(words.as_ref())).collect();
    story.request(ClientCommand::Import { project: id("shop"), tasks, mode: ImportMode::Add })
}

#[test]
fn a_backlog_may_name_its_tasks_in_any_order_and_be_imported_again() {
    let mut story = Story::new();
    assert_eq!(import(&mut story, &["d b c", "c a", "b a", "a", "e"]), Ok(Reply::Count(5)));
    assert_eq!(story.state.tasks_short_of_an_agent(&id("shop"), &id("main")), 1);
    assert_eq!(import(&mut story, &["a", "f d"]), Ok(Reply::Count(1)));

    story.write("a");
    story.approve("a");
    assert_eq!(story.waiting("b"), "task a to be done; it is awaiting_user");
    story.merge("a").unwrap();
    story.end_merge("a", |_| MergeResult::Landed { by_others: true });

    assert_eq!(story.state.tasks_short_of_an_agent(&id("shop"), &id("main")), 2);
    assert!(story.try_assign("d").is_err());
}

#[test]
fn one_bad_task_refuses_the_whole_backlog() {
    let mut story = Story::new();
    for (tasks, cause) in [
        (&["ok", "x a", "a b", "b c", "c a"][..], "for ever: a after b after c after a"),
        (&["ok", "a a"], "for ever: a after a"),
        (
            &["ok", "a typo"],
            "because of task \"a\": project \"shop\" has no task \"typo\"; see `gateraft task list shop`",
        ),
    ] {
        let refusal = import(&mut story, tasks).unwrap_err().to_string();
        assert!(refusal.ends_with(cause), "{refusal}");
        assert_eq!(story.state.all_tasks().count(), 0);
    }
}

#[test]
fn a_chain_of_ten_thousand_tasks_is_sorted() {
    const LENGTH: usize = 10_000;
    // `Story::run` checks the invariants, which would walk the chain once for each task.
    let mut state = Story::new().state;
    let link = |n: usize| {
        let after = (n + 1 < LENGTH).then(|| id(&format!("t{}", n + 1)));
        (id(&format!("t{n}")), TaskSpec { after: Vec::from_iter(after), ..spec() }.into())
    };
    let tasks = (0..LENGTH).map(link).collect();
    let request = ClientCommand::Import { project: id("shop"), tasks, mode: ImportMode::Add };
    let import = Command::Client { by: None, id: id("import"), request };

    assert_eq!(
        state.apply(TERM, state.entry(Timestamp(0), vec![import])),
        [Ok(Reply::Count(10_000))]
    );
    assert_eq!(state.ready_tasks(&id("shop"), 9, |_| true), [id("t9999")]);
}

#[test]
fn a_task_names_the_blocked_or_cancelled_one_that_it_is_behind_however_far() {
    let mut story = Story::new();
    import(&mut story, &["a", "b a", "c b", "other", "d c other"]).unwrap();
    story.fail_run("a", Failure::AgentFailed);
    assert!(story.waiting("d").starts_with("task a, which is blocked"));
    assert!(story.request(ClientCommand::MarkDone { task: key("a") }).is_err());

    story.request(ClientCommand::Cancel { task: key("b") }).unwrap();
    assert!(story.waiting("d").starts_with("task b, which was cancelled"));
}
