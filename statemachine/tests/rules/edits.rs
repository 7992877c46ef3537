//! Editing a task, by itself or through an import.

use gateraft_statemachine::*;

use crate::story::*;

fn prompt(text: &str) -> TaskEdit {
    TaskEdit { prompt: Some(text.into()), ..TaskEdit::default() }
}

fn after(ids: &[&str]) -> TaskEdit {
    TaskEdit { after: Some(ids.iter().map(|it| id(it)).collect()), ..TaskEdit::default() }
}

fn restarting(edit: TaskEdit) -> TaskEdit {
    TaskEdit { restarts: true, ..edit }
}

fn coming_after(ids: &[&str]) -> TaskSpec {
    TaskSpec { after: ids.iter().map(|it| id(it)).collect(), ..spec() }
}

fn import(mode: ImportMode, tasks: &[(&str, TaskSpec)]) -> ClientCommand {
    let tasks = tasks.iter().map(|(task, spec)| (id(task), spec.clone().into())).collect();
    ClientCommand::Import { project: id("shop"), tasks, mode }
}

#[test]
fn a_task_can_be_put_after_a_newer_one_and_the_stack_lands_from_the_bottom() {
    let mut story = Story::with_queue(|config| config.stack = true);
    story.submit("top", spec()).unwrap();
    story.submit("middle", spec()).unwrap();
    story.submit("bottom", spec()).unwrap();
    story.edit("top", after(&["middle"])).unwrap();
    story.edit("middle", after(&["bottom"])).unwrap();
    assert!(story.try_assign("top").is_err() && story.try_assign("middle").is_err());
    story.reopen();

    for task in ["bottom", "middle", "top"] {
        story.write(task);
        story.approve(task);
    }
    let below = story.state.tasks_below(&story.task("top"));
    assert!(below.iter().map(|it| it.key.task.as_str()).eq(["bottom", "middle"]));
    let merged = story.request(ClientCommand::MergeAll { project: id("shop") });
    let Ok(Reply::Merges { merged, left }) = merged else { panic!("{merged:?}") };
    assert!(
        left.is_empty() && merged.iter().map(|(id, _)| id.as_str()).eq(["bottom", "middle", "top"])
    );
}

#[test]
fn an_edit_that_would_make_a_cycle_is_refused_even_through_a_cancelled_task() {
    let mut story = Story::new();
    story.submit("a", spec()).unwrap();
    story.submit("b", coming_after(&["a"])).unwrap();
    story.submit("c", coming_after(&["b"])).unwrap();
    story.cancel("b");

    let refusal = story.edit("a", after(&["c"])).unwrap_err().to_string();

    assert!(refusal.ends_with("a after c after b after a"), "{refusal}");
    assert_eq!(story.step_of("a"), "write");
    assert!(matches!(story.edit("a", after(&["typo"])), Err(Rejection::UnknownTask(_))));
    story.edit("c", after(&[])).unwrap();
    assert_eq!(story.step_of("c"), "write");
}

#[test]
fn a_task_under_way_is_stopped_for_a_new_prompt_only_if_the_person_says_so() {
    let mut story = Story::new();
    story.add_drafting_worker("w1");
    story.submit("t1", TaskSpec { prompt: "Old".into(), ..spec() }).unwrap();
    let run = story.assign("t1");
    story.save("t1", run, 1, pushed(run, 70)).unwrap();

    assert!(matches!(story.edit("t1", prompt("New")), Err(Rejection::UnderWay { .. })));
    story
        .edit(
            "t1",
            TaskEdit { title: Some("Add it".into()), priority: Some(3), ..TaskEdit::default() },
        )
        .unwrap();
    assert_eq!(story.task("t1").running(), Some(run));

    story.edit("t1", restarting(prompt("New"))).unwrap();
    assert!(story.state.is_revoked(run) && story.task("t1").unheard_attempts().is_empty());
    assert_eq!((story.step_of("t1"), story.draft("t1")), ("write".into(), Some(commit(70))));
}

#[test]
fn work_for_an_old_prompt_goes_to_the_agent_before_any_gate() {
    let mut story = Story::new();
    story.finish("approved");
    story.edit("approved", restarting(prompt("New"))).unwrap();
    assert!(story.merge("approved").is_err());
    assert_eq!(story.step_of("approved"), "correct");
    story.cancel("approved");

    story.submit("blocked", spec()).unwrap();
    story.write("blocked");
    (0..3).for_each(|_| story.fail_run("blocked", Failure::Infra));
    story.edit("blocked", prompt("New")).unwrap();
    assert_eq!(story.status("blocked"), "blocked");
    story.unblock("blocked", None).unwrap();
    assert_eq!(story.step_of("blocked"), "correct");
}

#[test]
fn work_is_moved_off_a_task_that_it_no_longer_comes_after() {
    let mut story = Story::with_queue(|config| config.stack = true);
    story.finish_after("lower", &[]);
    story.finish_after("upper", &["lower"]);

    story.edit("upper", restarting(after(&[]))).unwrap();

    assert_eq!(story.step_of("upper"), "rebase");
    let own_base = story.task("upper").revision.clone().unwrap().base_commit;
    assert!(story.state.commits_below(&story.task("upper")).contains(&own_base));
}

#[test]
fn a_tasks_own_budget_holds_in_place_of_the_projects_and_can_be_changed() {
    let mut story = Story::new();
    let options = TaskOptions { budget: Some(Budget::Limited(usd(1))), ..TaskOptions::default() };
    story.submit("t1", TaskSpec { options, ..spec() }).unwrap();
    let attempt_id = story.write("t1");
    story
        .run(Command::RecordSpend { task: key("t1"), attempt_id, total: usd(1), partial: false })
        .unwrap();
    story.gate("t1", "qa", Decision::ChangesRequested);
    assert_eq!(story.origin("t1"), BlockOrigin::Budget);

    story
        .edit("t1", TaskEdit { budget: Some(Budget::Limited(usd(2))), ..TaskEdit::default() })
        .unwrap();
    story.unblock("t1", None).unwrap();
    assert_eq!(story.task("t1").ceilings.unwrap().budget, Budget::Limited(usd(2)));
}

#[test]
fn an_import_updates_only_what_has_not_started_and_may_turn_a_dependency_round() {
    let mut story = Story::new();
    let tasks = [("started", spec()), ("a", spec()), ("b", coming_after(&["a"])), ("same", spec())];
    story.request(import(ImportMode::Update, &tasks)).unwrap();
    story.assign("started");
    let reworded = TaskSpec { prompt: "New".into(), ..spec() };
    let tasks = [
        ("started", reworded),
        ("a", coming_after(&["b", "new"])),
        ("b", spec()),
        ("same", spec()),
        ("new", spec()),
    ];
    assert!(story.request(import(ImportMode::Add, &tasks)).is_err());
    let preview = story.state.preview(import(ImportMode::Update, &tasks));
    assert!(story.state.task(&key("new")).is_err());

    let done = story.request(import(ImportMode::Update, &tasks));

    let expected = vec![
        (id("started"), Imported::LeftAlone(Status::Working, vec![TaskField::Prompt])),
        (id("b"), Imported::Updated(vec![TaskField::After])),
        (id("new"), Imported::Added),
        (id("a"), Imported::Updated(vec![TaskField::After])),
    ];
    assert_eq!([&preview, &done], [&Ok(Reply::Imported(expected)); 2]);
    assert_eq!([story.step_of("a"), story.step_of("b")], ["none", "write"]);
    assert_eq!(story.task("started").spec.prompt, "");
    assert!(matches!(
        story.request(import(ImportMode::Update, &[("b", coming_after(&["a"]))])),
        Err(Rejection::Cycle(_))
    ));
}

#[test]
fn a_plan_leaves_a_budget_alone_and_ends_a_command_to_merge_what_it_changes() {
    let mut story = Story::new();
    let options = TaskOptions { budget: Some(Budget::Limited(usd(1))), ..MERGES };
    story.submit("t1", TaskSpec { options, ..spec() }).unwrap();
    let hurried =
        TaskSpec { options: TaskOptions { priority: 1, ..TaskOptions::default() }, ..spec() };

    story.request(import(ImportMode::UpdatePlan, &[("t1", hurried)])).unwrap();
    assert_eq!(story.task("t1").spec.options, TaskOptions { priority: 1, ..options });
    story
        .request(import(
            ImportMode::UpdatePlan,
            &[("t1", TaskSpec { prompt: "New".into(), ..spec() })],
        ))
        .unwrap();
    assert_eq!(story.task("t1").spec.options, TaskOptions { merges: false, ..options });
}

#[test]
fn a_merge_of_many_is_refused_whole_if_one_has_left_the_commit_that_was_seen() {
    let mut story = Story::new();
    story.finish("a");
    story.finish("b");
    let seen = [
        (id("a"), story.task("a").commit().unwrap().to_string()),
        (id("b"), commit(99).to_string()),
    ];
    let merge = ClientCommand::MergeNamed {
        project: id("shop"),
        tasks: [id("a"), id("b")].into(),
        seen: seen.into(),
    };

    assert!(matches!(story.request(merge), Err(Rejection::MovedOn { .. })));
    assert_eq!(story.status("a"), "awaiting_user");
}

#[test]
fn a_task_leaves_the_line_when_the_command_to_merge_is_taken_back() {
    let mut story = Story::with_queue(|_| {});
    story.submit("early", TaskSpec { options: MERGES, ..spec() }).unwrap();
    story.write("early");
    story.approve("early");
    story.finish("later");
    story.merge("later").unwrap();

    for task in ["early", "later"] {
        assert_eq!(story.status(task), "merging");
        story.edit(task, TaskEdit { withdraws_merge: true, ..TaskEdit::default() }).unwrap();
        assert_eq!(story.status(task), "awaiting_user");
    }
}

#[test]
fn a_task_that_is_freed_from_its_dependencies_during_its_first_run_still_merges_by_itself() {
    let mut story = Story::with_queue(|config| config.stack = true);
    story.finish("below");
    story.submit("t1", TaskSpec { options: MERGES, ..coming_after(&["below"]) }).unwrap();
    story.assign("t1");

    story.edit("t1", restarting(after(&[]))).unwrap();
    story.write("t1");

    assert_eq!(story.step_of("t1"), "rebase");
    story.end_merge("t1", rebased);
    story.approve("t1");
    assert_eq!(story.status("t1"), "merging");
}
