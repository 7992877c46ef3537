//! Dev agents: scaling, halting and crashes.

use gateraft_statemachine::Decision::{Approved, ChangesRequested};
use gateraft_statemachine::Failure::{AgentCrashed, AgentFailed};
use gateraft_statemachine::*;

use crate::story::*;

fn with_parallel(parallel: u32) -> ProjectConfig {
    let mut config = config(&["qa", "secops"]);
    config.agent.as_mut().unwrap().parallel = parallel;
    config
}

fn parallelize(story: &mut Story, module: &str) -> Outcome {
    story.request(ClientCommand::Parallelize { project: id("shop"), module: id(module) })
}

fn rearm(story: &mut Story, agent: &str) -> Outcome {
    story.request(ClientCommand::Rearm { project: id("shop"), agent: Some(agent.into()) })
}

#[test]
fn an_agent_keeps_its_task_until_the_gates_resolve_it_and_its_row_follows() {
    let (mut story, attempt_id) = Story::at_qa();
    story.submit("t2", spec()).unwrap();
    story.submit("t3", TaskSpec { module: Some(id("docs")), ..spec() }).unwrap();
    assert_eq!(story.agents(), ["dev-main awaiting_gate t1"]);
    assert_eq!(story.state.ready_tasks(&id("shop"), 9, |_| true), [id("t3")]);
    assert_eq!(story.waiting("t2"), "a free agent of the module main");
    assert!(story.try_assign("t2").is_err());

    story.judge("t1", attempt_id, "qa", ChangesRequested).unwrap();
    assert_eq!(story.agents(), ["dev-main working t1"]);
    story.write("t1");
    story.approve("t1");

    assert_eq!(story.agents(), ["dev-main idle -"]);
    assert_eq!(story.state.ready_tasks(&id("shop"), 9, |_| true), [id("t2"), id("t3")]);
}

#[test]
fn scaling_down_lets_a_busy_agent_finish() {
    let mut story = Story::new();
    story.apply(with_parallel(3));
    for task in ["t1", "t2"] {
        story.submit(task, spec()).unwrap();
        story.write(task);
    }

    story.apply(with_parallel(1));
    assert_eq!(story.agents(), ["dev-main awaiting_gate t1", "dev-main-2 awaiting_gate t2"]);
    story.approve("t2");

    assert_eq!(story.agents(), ["dev-main awaiting_gate t1"]);
}

#[test]
fn an_added_agent_has_the_base_agents_ceilings_and_stays_until_it_is_retired_or_parallel_changes() {
    let mut story = Story::new();
    let ceilings = Ceilings { budget: Budget::Limited(usd(7)), max_gate_corrections: 1 };
    story.apply(ProjectConfig { ceilings, ..with_parallel(1) });
    for _ in 0..2 {
        parallelize(&mut story, "main").unwrap();
    }
    story.reopen();
    assert!(story.project().agents().all(|(_, row)| row.ceilings == ceilings));

    story.apply(ProjectConfig { ceilings, daily_budget: Some(usd(50)), ..with_parallel(1) });
    let retire = |agent: &str| ClientCommand::Retire { project: id("shop"), agent: agent.into() };
    assert!(matches!(story.request(retire("dev-main")), Err(Rejection::ConfiguredAgent(_))));
    story.request(retire("dev-main-2")).unwrap();
    assert_eq!(story.agents(), ["dev-main idle -", "dev-main-3 idle -"]);

    story.apply(with_parallel(2));
    assert_eq!(story.agents(), ["dev-main idle -", "dev-main-2 idle -"]);
}

#[test]
fn parallelizing_without_a_base_agent_is_refused_and_records_nothing() {
    let mut story = Story::new();
    let before = story.project().clone();
    assert!(matches!(parallelize(&mut story, "api"), Err(Rejection::NoBaseAgent { .. })));
    assert_eq!(*story.project(), before);
}

#[test]
fn three_blocked_tasks_in_a_row_halt_an_agent_until_it_is_rearmed() {
    let mut story = Story::new();
    let block = |story: &mut Story, task| {
        story.submit(task, spec()).unwrap();
        story.fail_run(task, AgentFailed);
    };
    block(&mut story, "a");
    story.finish("passes");
    block(&mut story, "b");
    block(&mut story, "c");
    story.unblock("c", None).unwrap();
    story.fail_run("c", AgentFailed);
    assert_eq!(story.agents(), ["dev-main idle -"]);

    block(&mut story, "d");
    story.submit("next", spec()).unwrap();
    assert_eq!(story.agents(), ["dev-main halted -"]);
    assert!(
        story.waiting("next").contains("agent rearm shop") && story.try_assign("next").is_err()
    );
    story.apply(ProjectConfig { daily_budget: Some(usd(50)), ..with_parallel(1) });
    assert_eq!(story.agents(), ["dev-main halted -"]);

    assert!(matches!(rearm(&mut story, "dev-mian"), Err(Rejection::UnknownAgent { .. })));
    assert_eq!(rearm(&mut story, "dev-main"), Ok(Reply::Agents(vec![AgentId::base(&id("main"))])));
    story.assign("next");
}

#[test]
fn a_crash_queues_the_task_with_its_correction_and_the_third_in_a_row_stops_the_module() {
    let (mut story, attempt_id) = Story::at_qa();
    story.judge("t1", attempt_id, "qa", ChangesRequested).unwrap();
    let pending = story.state.gate_state(&key("t1")).unwrap().step.clone();
    for _ in 0..2 {
        story.fail_run("t1", AgentCrashed);
        assert_eq!(
            (story.status("t1"), story.agents()),
            ("todo".into(), vec!["dev-main idle -".into()])
        );
    }
    story.fail_run("t1", AgentCrashed);
    assert!(
        story.agents().is_empty()
            && story.waiting("t1").contains("crashed 3 times in a row (no make)")
    );
    assert!(matches!(
        parallelize(&mut story, "main"),
        Err(Rejection::NoBaseAgent { has_crashed: true, .. })
    ));

    let mut mended = with_parallel(1);
    mended.agent.as_mut().unwrap().settings = ApiBytes("./mended".into());
    story.apply(mended.clone());
    story.reopen();
    assert!(story.agents().is_empty());
    rearm(&mut story, "dev-main").unwrap();

    assert_eq!(story.state.gate_state(&key("t1")).unwrap().step, pending);
    story.assign("t1");
    assert_eq!(*story.state.config_of(&story.task("t1")), mended);
    assert_eq!(story.task("t1").corrections[&id("qa")], 1);
}

#[test]
fn a_task_that_keeps_crashing_agents_blocks_while_others_pass() {
    let mut story = Story::new();
    story.submit("poison", spec()).unwrap();
    for other in ["a", "b", "c", "d", "e"] {
        story.fail_run("poison", AgentCrashed);
        story.finish(other);
    }
    assert_eq!(
        (story.origin("poison"), story.agents()),
        (BlockOrigin::Agent, vec!["dev-main idle -".into()])
    );
}

#[test]
fn an_added_agent_that_crashes_is_not_replaced_and_a_graceful_stop_keeps_every_row() {
    let (mut story, attempt_id) = Story::at_qa();
    story.judge("t1", attempt_id, "qa", Approved).unwrap();
    parallelize(&mut story, "main").unwrap();
    story.submit("t2", spec()).unwrap();
    story.assign("t2");

    story.run(Command::SignOff { worker: worker("w1", 1) }).unwrap();
    assert_eq!(story.agents(), ["dev-main awaiting_gate t1", "dev-main-2 working t2"]);
    story.register(worker("w1", 2), None).unwrap();
    story.fail_run("t2", AgentCrashed);

    assert_eq!(story.agents(), ["dev-main awaiting_gate t1"]);
}

#[test]
fn a_task_whose_module_is_gone_says_so_and_a_retry_moves_it_to_the_first() {
    let mut story = Story::new();
    story.submit("t1", TaskSpec { module: Some(id("docs")), ..spec() }).unwrap();
    let mut only_main = with_parallel(1);
    only_main.agent.as_mut().unwrap().modules.pop();
    story.apply(only_main);
    assert!(story.waiting("t1").contains("name the module docs"));

    story.request(ClientCommand::Retry { task: key("t1"), fresh: false }).unwrap();
    story.assign("t1");
    assert_eq!(story.agents(), ["dev-main working t1"]);
}

#[test]
fn an_added_agent_that_the_config_comes_to_include_cannot_be_retired_by_hand() {
    let (mut story, mut config) = (Story::new(), config(&["qa"]));
    story.request(ClientCommand::Parallelize { project: id("shop"), module: id("main") }).unwrap();
    config.agent.as_mut().unwrap().parallel = 2;
    story.apply(config);

    let retire = ClientCommand::Retire { project: id("shop"), agent: "dev-main-2".into() };

    assert!(matches!(story.request(retire), Err(Rejection::ConfiguredAgent(_))));
}

#[test]
fn a_task_that_reaches_its_pull_request_ends_its_agents_row_of_blocks() {
    let mut story = Story::new();
    story.add_forge();
    let block = |story: &mut Story, task| {
        story.submit(task, spec()).unwrap();
        story.fail_run(task, Failure::AgentFailed);
    };

    block(&mut story, "t1");
    block(&mut story, "t2");
    story.finish("t3");
    block(&mut story, "t4");

    assert_eq!(story.agents(), ["dev-main idle -"]);
}

#[test]
fn the_project_says_once_that_crashes_have_stopped_a_module() {
    let mut story = Story::new();
    story.submit("t1", spec()).unwrap();

    let stops = [(); 3].map(|()| {
        story.fail_run("t1", Failure::AgentCrashed);
        story.project().events().filter(|(.., it)| matches!(it, AgentEvent::Stopped(_))).count()
    });

    assert_eq!(stops, [0, 0, 1]);
}
