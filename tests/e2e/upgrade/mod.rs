//! What a release stored opens in this build, and its work goes on. The fixtures never change: if
//! one of these tests fails, a stored format has, and that needs a migration.

mod contents;
mod finish;
mod fixture;
mod testbed;

use std::fs;

use serde_json::{Value, json};

use self::fixture::{Fixture, assert_includes};
use crate::harness::*;

#[test]
fn a_killed_replicas_folder_of_format_1_opens_whole_and_its_tasks_go_on_to_done() {
    let mut fixture = Fixture::open("format-1").with_surroundings();
    fixture.copy("data", "n1");

    fixture.start_and_upgrade();

    fixture.assert_shows(&fixture.lines("shown.jsonl"));
    fixture.assert_journal_and_tokens_are_kept();
    fixture.assert_webhook_gets_its_pending_events();
    finish::every_task(&mut fixture);
}

#[test]
fn a_backup_of_format_1_restores_whole_and_its_tasks_go_on_to_done() {
    let mut fixture = Fixture::open("format-1").with_surroundings();

    fixture.restore_backup();
    fixture.start_and_upgrade();

    fixture.assert_shows(&Vec::from_iter(fixture.lines("shown.jsonl").into_iter().map(restored)));
    fixture.assert_journal_and_tokens_are_kept();
    fixture.testbed.cluster.run(&["cluster", "resume"]).ok();
    fixture.assert_webhook_gets_its_pending_events();
    finish::every_task(&mut fixture);
}

/// Its records lack the fields that format 1 gained last, and its finished tasks are not packed.
#[test]
fn an_early_folder_and_backup_of_format_1_open_whole() {
    let copy_folder = |fixture: &Fixture| fixture.copy("data", "n1");
    for make_folder in [copy_folder, Fixture::restore_backup] {
        let mut fixture = Fixture::open("format-1-early");
        fs::create_dir(fixture.testbed.cluster.path("keys")).unwrap();
        fixture.copy("operator", "keys/operator");
        make_folder(&fixture);

        fixture.start_and_upgrade();

        let cluster = &fixture.testbed.cluster;
        let recorded = fs::read(fixture.folder.join("tasks.json")).unwrap();
        for old in serde_json::from_slice::<Vec<Value>>(&recorded).unwrap() {
            let (id, new) = (text(&old["id"]), cluster.task(text(&old["id"])));
            let fields =
                "title prompt status commit spent_micros blocked verdicts merged_as events";
            for field in fields.split(' ') {
                assert_includes(&new[field], &old[field], &format!("{id}.{field}"));
            }
        }
        assert_eq!(cluster.task_ids().len(), 6);
        assert_eq!(cluster.json(&["webhook", "list"])[0]["format"], "slack");
        assert_eq!(cluster.json(&["token", "list"]).as_array().unwrap().len(), 2);
        assert_eq!(cluster.json(&["cluster", "status"])["quota_bytes"], 2u64 << 30);
        cluster.submit("new", &[]);
    }
}

/// What a restore makes of a recorded output: the cluster is paused, and no step has a worker.
fn restored(mut shown: Value) -> Value {
    let command = text(&shown["command"]).to_owned();
    let output = &mut shown["output"];
    match Vec::from_iter(command.split(' '))[..] {
        ["cluster", "status"] => (output["paused"], output["workers"]) = (true.into(), json!([])),
        ["approval", "list"] => *output = json!([]),
        ["gate", "list", _] => items_mut(output).for_each(|row| {
            *row = json!({"task": row["task"], "step": "dispatch_pending", "worker": null});
        }),
        ["task", "list", _] => items_mut(output).for_each(end_step),
        ["task", "show", ..] => {
            end_step(output);
            let running =
                items_mut(&mut output["attempts"]).filter(|it| it["outcome"] == "running");
            running.for_each(|attempt| attempt["outcome"] = "superseded".into());
        }
        _ => {}
    }
    shown
}

/// A step that is ended no longer waits, and the cost of an agent that is cut short is unknown.
fn end_step(task: &mut Value) {
    task["suspended"] = Value::Null;
    if task["status"] == "working" {
        task["spent_unknown"] = true.into();
    }
}

fn items_mut(array: &mut Value) -> impl Iterator<Item = &mut Value> {
    array.as_array_mut().unwrap().iter_mut()
}
