//! Which workers a step may go to, by what they say they can do.

use gateraft_statemachine::*;

use crate::story::*;

fn note(story: &mut Story, worker: WorkerId, capabilities: Capabilities) -> Outcome {
    story.run(Command::NoteCapabilities { worker, capabilities })
}

/// The capabilities of format 1, without these.
fn all_but(lacking: &[&str]) -> Capabilities {
    let all = Capabilities::of_format_1().iter();
    all.filter(|capability| !lacking.contains(&capability.as_str())).cloned().collect()
}

/// Whether the dispatcher would find a free worker for a step.
fn has_ready_step(story: &Story) -> bool {
    let is_free = |task: &Task| {
        let needs = story.state.needs_of_step(task);
        story.state.free_workers().any(|(has, _)| has.include(&needs))
    };
    story.state.ready_in_lines().into_iter().any(is_free)
        || !story.state.ready_tasks(&id("shop"), 9, is_free).is_empty()
}

/// Asserts that the pending step of `t1` needs each of these capabilities, and no other.
/// It leaves `w1` with exactly these.
fn assert_needs(story: &mut Story, step: &str, needed: &[&str]) {
    for lacking in needed {
        let mut others = Vec::from_iter(all_but(&[lacking]).iter().cloned());
        others.extend(needed.iter().filter(|it| *it != lacking).map(|it| id(it)));
        note(story, worker("w1", 1), others.into_iter().collect()).unwrap();
        let refusal = Rejection::Outdated("the worker lacks a capability".into());
        assert_eq!(story.try_assign("t1"), Err(refusal), "{step} without {lacking}");
        assert!(!has_ready_step(story), "{step} without {lacking}");
        let waiting = story.waiting("t1");
        assert!(waiting.contains(&format!("capability {lacking}, for ")), "{waiting}");
    }
    note(story, worker("w1", 1), capabilities(needed)).unwrap();
    assert!(has_ready_step(story), "{step} needs more than {needed:?}");
}

/// A cluster in which `t1` waits for an agent that needs `preset.newer`.
fn with_a_newer_preset() -> Story {
    let (mut story, mut config) = (Story::new(), config(&["qa"]));
    config.agent.as_mut().unwrap().capabilities = capabilities(&["step.dev", "preset.newer"]);
    story.apply(config);
    story.submit("t1", spec()).unwrap();
    story
}

#[test]
fn after_the_barrier_a_project_that_checks_for_secrets_waits_for_a_worker_that_does_so_before_a_push()
 {
    let mut story = Story::in_format(1);
    story.apply(config_with(&["qa"], |it| it["gates"][0]["checks"][0]["kind"] = "Secrets".into()));
    ["t1", "t2"].iter().for_each(|task| drop(story.submit(task, spec()).unwrap()));
    story.write("t1");

    story.upgrade();

    assert!(story.try_assign("t1").is_err());
    assert!(story.waiting("t1").contains("secrets_before_push"), "{}", story.waiting("t1"));
    story.reopen();
}

#[test]
fn format_1_stores_no_capabilities() {
    let mut story = Story::in_format(1);
    let reported = capabilities(&["step.gate"]);
    let stored = |story: &Story| story.state.workers().next().unwrap().capabilities().clone();

    let refusal = note(&mut story, worker("w1", 1), reported.clone());
    assert!(matches!(refusal, Err(Rejection::Outdated(_))));
    assert_eq!(stored(&story), *Capabilities::of_format_1());

    story.upgrade();
    note(&mut story, worker("w1", 1), reported.clone()).unwrap();
    story.reopen();
    assert_eq!(stored(&story), reported);
}

#[test]
fn each_step_towards_a_push_goes_only_to_a_worker_that_can_do_it() {
    let mut story = Story::new();
    story.apply(config(&["qa"]));
    story.submit("t1", spec()).unwrap();

    assert_needs(&mut story, "write", &["step.dev", "agent.run"]);
    story.write("t1");
    assert_needs(&mut story, "run_qa", &["step.gate", "check.run"]);
    story.gate("t1", "qa", Decision::ChangesRequested);
    assert_needs(&mut story, "correct", &["step.dev", "agent.run"]);
    story.write("t1");
    story.request(ClientCommand::Retry { task: key("t1"), fresh: false }).unwrap();
    assert_needs(&mut story, "rebase", &["step.rebase"]);
    story.end_merge("t1", rebased);
    assert_needs(&mut story, "run_qa", &["step.gate", "check.run"]);
    story.gate("t1", "qa", Decision::Approved);
    story.merge("t1").unwrap();
    assert_needs(&mut story, "merge", &["step.merge"]);
    story.end_merge("t1", landed);
}

#[test]
fn publishing_polling_and_merging_a_pull_request_need_the_capabilities_for_forges() {
    let mut story = Story::new();
    story.add_forge();
    story.finish("t1");

    assert_needs(&mut story, "publish", &["github", "forges"]);
    story.publish("t1");
    let to_poll = story.state.needs_of_poll(&story.task("t1"));
    assert_eq!(to_poll.capabilities, capabilities(&["github", "forges"]));
    story.merge("t1").unwrap();
    assert_needs(&mut story, "merge", &["step.merge", "github", "forges"]);
    story.end_merge("t1", landed);
}

#[test]
fn a_migrated_config_names_what_its_agent_and_each_gate_need() {
    let config = config_with(&["qa", "secops"], |stored| {
        stored["setup"] = "make".into();
        stored["protected_paths"] = vec![".ci/**"].into();
        stored["agent"]["tool"]["program"] = "Claude".into();
    });
    let names = |all: &Capabilities| Vec::from_iter(all.iter().map(Capability::as_str)).join(" ");

    assert_eq!(names(&config.agent.unwrap().capabilities), "preset.claude setup step.dev");
    assert_eq!(names(&config.gates[0].capabilities), "check.run protected_paths setup step.gate");
    assert_eq!(names(&config.gates[1].capabilities), "check.run setup step.gate");
    let of_other_steps = ["step.dev", "step.rebase", "step.merge", "github", "agent.run"];
    let of_projects = ["setup", "protected_paths"];
    let of_checks = all_but(&[&of_other_steps[..], &of_projects].concat());
    assert_eq!(gate_with_every_check("qa").capabilities, of_checks);
}

#[test]
fn the_wait_reason_names_what_the_closest_worker_lacks() {
    let mut story = with_a_newer_preset();
    note(&mut story, worker("w1", 1), capabilities(&[])).unwrap();
    let lacks = |story: &Story, names| {
        let waiting = story.waiting("t1");
        assert!(waiting.contains(&format!("capability {names}, for the agent")), "{waiting}");
    };
    lacks(&story, "preset.newer and step.dev");

    story.register(worker("w2", 1), None).unwrap();
    lacks(&story, "preset.newer");

    note(&mut story, worker("w1", 1), capabilities(&["step.dev", "preset.newer"])).unwrap();
    assert_eq!(story.waiting("t1"), "a worker with a free slot, for the agent");
    story.request(ClientCommand::Drain { worker: id("w1") }).unwrap();
    lacks(&story, "preset.newer");
}

#[test]
fn capabilities_belong_to_one_process_and_not_to_the_next_with_its_name() {
    let mut story = with_a_newer_preset();
    let newer = capabilities(&["step.dev", "preset.newer"]);
    note(&mut story, worker("w1", 1), newer.clone()).unwrap();
    story.register(worker("w1", 1), Some(1)).unwrap();
    assert!(has_ready_step(&story), "the same process has only registered again");

    story.register(worker("w1", 2), Some(1)).unwrap();
    let late = note(&mut story, worker("w1", 1), newer.clone());
    assert_eq!(late, Err(Rejection::UnknownWorker(id("w1"))));
    assert!(!has_ready_step(&story) && story.try_assign("t1").is_err());

    note(&mut story, worker("w1", 2), newer).unwrap();
    story.write("t1");
}
