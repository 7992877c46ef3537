//! The barrier from format 1 to format 2, and what each side of it stores.

use std::collections::BTreeMap;

use gateraft_statemachine::*;
use serde_json::json;

use crate::story::*;

/// The format that the bytes of an entry or a snapshot are marked with.
fn mark(bytes: &[u8]) -> u16 {
    u16::from_be_bytes([bytes[0], bytes[1]])
}

/// The format in which the snapshot holds each config of `shop`, by the config's version.
fn stored_configs(story: &Story) -> Vec<(u64, u16)> {
    #[derive(serde::Deserialize)]
    struct StoredProject {
        pipelines: BTreeMap<u64, StoredConfig>,
    }
    let bytes = rmp_serde::to_vec_named(story.project()).unwrap();
    let StoredProject { pipelines } = rmp_serde::from_slice(&bytes).unwrap();
    let formats = pipelines.into_iter().map(|(version, config)| match config {
        StoredConfig::Format1(_) => (version, 1),
        StoredConfig::Current(_) => (version, 2),
    });
    formats.collect()
}

fn with_every_setting() -> ProjectConfig {
    let mut config = ProjectConfig { forge: Some(github()), ..config(&["qa", "secops"]) };
    config.gates[1] = gate_with_every_check("secops");
    config
}

#[test]
fn the_barrier_takes_effect_once_and_no_command_lowers_the_format() {
    let mut story = Story::in_format(1);
    let before = story.state.journal().end().number;

    for to in [1, 2, 2, 1] {
        assert_eq!(story.run(Command::RaiseFormat { to }), Ok(Reply::Done));
    }

    let events = story.state.journal().after(before).map(|event| event.what.clone());
    assert_eq!(Vec::from_iter(events), [ClusterEventKind::Upgraded(2)]);
    assert_eq!(story.state.format(), 2);
}

#[test]
fn a_new_cluster_records_no_upgrade() {
    let state = Story::new().state;
    assert_eq!(state.format(), 2);
    assert!(state.journal().after(0).all(|event| event.what.kind().1 != "upgraded"));
}

#[test]
fn entries_and_snapshots_are_marked_with_format_2_from_the_barrier_on() {
    let mut story = Story::in_format(1);
    let mut marks_after = |commands| {
        story.run_all(commands);
        let mut written = Vec::new();
        story.state.write_to(&mut written).unwrap();
        assert_eq!(written, story.state.encode());
        (mark(&story.log.last().unwrap().encode()), mark(&written))
    };

    assert_eq!(marks_after(vec![Command::Tick]), (1, 1));
    assert_eq!(marks_after(vec![Command::Tick, Command::RaiseFormat { to: 2 }]), (2, 2));
    assert_eq!(marks_after(vec![Command::Tick]), (2, 2));
}

#[test]
fn the_barrier_migrates_every_config_in_use_and_each_task_keeps_its_own() {
    let mut story = Story::in_format(1);
    story.submit("t1", spec()).unwrap();
    story.write("t1");
    story.apply(with_every_setting());
    assert_eq!(stored_configs(&story), [(1, 1), (2, 1)]);

    story.upgrade();
    story.reopen();

    assert_eq!(stored_configs(&story), [(1, 2), (2, 2)]);
    assert_eq!(*story.project().current(), with_every_setting());
    assert_eq!(*story.state.config_of(&story.task("t1")), config(&["qa", "secops"]));
}

#[test]
fn the_barrier_changes_no_task_step_or_worker_in_the_snapshot_of_the_release() {
    let before = State::decode(include_bytes!("../fixtures/format-1.snapshot")).unwrap();
    let mut story = Story { state: before.clone(), log: Vec::new(), day: 0, extra_ms: 0 };

    story.upgrade();
    story.reopen();

    let after = story.state;
    assert!(after.format() == 2 && after.registry().count() > 0);
    assert!(before.all_tasks().eq(after.all_tasks()));
    assert!(before.all_gate_states().eq(after.all_gate_states()));
    assert!(before.registry().eq(after.registry()) && before.workers().eq(after.workers()));
    for (id, project) in before.projects() {
        assert!(project.configs().eq(after.project(id).unwrap().configs()), "{id}");
    }
}

#[test]
fn a_running_gate_and_the_approvals_before_it_survive_the_barrier() {
    let mut story = Story::in_format(1);
    story.submit("t1", spec()).unwrap();
    story.write("t1");
    story.gate("t1", "qa", Decision::Approved);
    let attempt_id = story.assign("t1");

    story.upgrade();
    story.judge("t1", attempt_id, "secops", Decision::Approved).unwrap();
    story.merge("t1").unwrap();
    story.end_merge("t1", landed);

    assert_eq!((story.status("t1"), story.task("t1").attempts.len()), ("done".into(), 4));
}

#[test]
fn approvals_from_format_1_hold_under_a_later_config_only_if_it_has_the_same_checks() {
    for (secops, version) in
        [(config(&["secops"]).gates.remove(0), 2), (gate_with_reviewer("secops"), 1)]
    {
        let mut story = Story::in_format(1);
        story.finish("t1");
        story.merge("t1").unwrap();
        story.end_merge("t1", |_| MergeResult::Refused("no such remote".into()));
        story.upgrade();
        let mut moved = ProjectConfig { repo: "/srv/git/moved.git".into(), ..config(&["qa"]) };
        moved.gates.push(secops);
        story.apply(moved);

        story.merge("t1").unwrap();

        let found = (story.status("t1"), story.task("t1").config_version);
        assert_eq!(found, ("merging".into(), version));
    }
}

#[test]
fn the_same_config_is_unchanged_on_both_sides_of_the_barrier() {
    let mut story = Story::in_format(1);
    story.apply(with_every_setting());
    let unchanged = Ok(Reply::Project { version: 2, changed: false });

    assert_eq!(story.apply_to("shop", with_every_setting()), unchanged);
    story.upgrade();
    assert_eq!(story.apply_to("shop", with_every_setting()), unchanged);
}

#[test]
fn a_config_that_was_admitted_before_the_barrier_and_is_applied_after_it_is_migrated() {
    let mut story = Story::in_format(1);
    let config = story.state.config_to_store(with_every_setting()).unwrap();
    let request = ClientCommand::ApplyProject { project: id("shop"), config };
    let late = Command::Client { id: id("late"), by: None, request };
    let entry = story.state.entry(Timestamp(0), vec![late]).encode();

    story.upgrade();
    story.state.apply(TERM, Entry::decode(&entry).unwrap());

    assert_eq!((mark(&entry), story.state.format()), (1, 2));
    assert_eq!(stored_configs(&story), [(2, 2)]);
}

#[test]
fn a_config_that_format_1_cannot_hold_is_stored_only_after_the_barrier() {
    /// A protobuf field with the number 99, which no message of format 1 has.
    const NEW_KEY: [u8; 3] = [0x98, 0x06, 1];
    type Edit = fn(&mut ProjectConfig);
    let edits: [(&str, Edit); 7] = [
        ("a project's key", |it| it.settings.0.extend(NEW_KEY)),
        ("an agent's key", |it| it.agent.as_mut().unwrap().settings.0.extend(NEW_KEY)),
        ("a gate's key", |it| it.gates[0].settings.0.extend(NEW_KEY)),
        ("a key of [github]", |it| it.forge.as_mut().unwrap().settings.0.extend(NEW_KEY)),
        ("a capability", |it| it.gates[0].capabilities = capabilities(&["check.newer"])),
        ("a preset", |it| {
            let settings = &mut it.gates[1].settings.0;
            let name = settings.windows(5).position(|bytes| bytes == b"codex").unwrap();
            settings[name..name + 5].copy_from_slice(b"newer");
        }),
        ("bytes that are no message", |it| it.settings.0 = vec![0xff]),
    ];
    for (what, edit) in edits {
        let (mut story, mut config) = (Story::in_format(1), with_every_setting());
        edit(&mut config);
        assert_eq!(story.state.config_to_store(config.clone()), None, "{what}");

        story.upgrade();
        story.apply(config.clone());
        story.reopen();

        let entry = story.log.last().unwrap();
        assert_eq!(Entry::decode(&entry.encode()).unwrap(), *entry, "{what}");
        assert_eq!(*story.project().current(), config, "{what}");
    }
}

/// A replica of the release refuses a larger config in `apply`, so the replicas would disagree.
#[test]
fn format_1_holds_no_config_that_takes_over_a_mebibyte_in_its_own_encoding() {
    let with_setup = |bytes| config_with(&["qa"], |it| it["setup"] = json!("x".repeat(bytes)));
    let store = |bytes| State::default().config_to_store(with_setup(bytes));
    let size = |config| 2 + rmp_serde::to_vec_named(&config).unwrap().len();
    let most = 100_000 + (1 << 20) - size(store(100_000).unwrap());

    assert_eq!(store(most).map(size), Some(1 << 20));
    assert!(store(most + 1).is_none());
    assert!(Story::new().state.config_to_store(with_setup(most + 1)).is_some());
}

#[test]
fn a_label_that_the_project_has_gained_binds_older_tasks_only_from_the_barrier_on() {
    let mut story = Story::in_format(1);
    story.submit("t1", spec()).unwrap();
    story.write("t1");
    story.apply(ProjectConfig { labels: labels(&["trusted"]), ..config(&["qa", "secops"]) });
    story.gate("t1", "qa", Decision::Approved);

    story.upgrade();

    assert_eq!(story.try_assign("t1"), Err(Rejection::Outdated("the worker lacks a label".into())));
}
