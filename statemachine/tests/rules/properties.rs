//! What holds for every seeded sequence of random commands.

use std::collections::BTreeSet;

use gateraft_statemachine::*;
use rand::prelude::*;

use crate::generator::*;
use crate::story::*;

/// How many commands each seed runs.
const COMMANDS: usize = 600;

/// The state without its clock and its request window, which even a refused command may change.
fn tables(state: &State) -> impl PartialEq + std::fmt::Debug + '_ {
    (
        state.all_tasks().collect::<Vec<_>>(),
        state.all_gate_states().collect::<Vec<_>>(),
        state.registry().collect::<Vec<_>>(),
        state.workers().collect::<Vec<_>>(),
        state.projects().collect::<Vec<_>>(),
        state.access_tokens().collect::<Vec<_>>(),
        state.webhooks().collect::<Vec<_>>(),
        state.outage_waits().collect::<Vec<_>>(),
        state.merge_lines().collect::<Vec<_>>(),
        state.doubtful_pushes().collect::<Vec<_>>(),
        state.journal().end(),
    )
}

/// Runs a command, and checks what must hold between the states before and after it.
fn check_step(story: &mut Story, command: Command) -> Outcome {
    let before = story.state.clone();
    let outcome = story.run(command.clone());
    if outcome.is_err() {
        assert_eq!(tables(&before), tables(&story.state), "{command:?} was refused, yet wrote");
    }
    for old in before.all_tasks() {
        let Ok(new) = story.state.task(&old.key) else {
            assert!(
                command == Command::Expire && matches!(old.phase, Phase::Done | Phase::Cancelled)
            );
            continue;
        };
        let announced = story.state.journal().after(before.journal().end().number);
        let announced = announced.filter(|event| event.what.task() == Some(&old.key)).count();
        assert_eq!(announced as u64, new.last_event_number() - old.last_event_number());
        assert!(new.verdicts.starts_with(&old.verdicts));
        let reported = |task: &Task| task.attempts.iter().filter_map(|it| it.cost).sum::<Money>();
        let is_final_report = matches!(command, Command::RecordSpend { partial: false, .. });
        assert!(
            reported(&new) >= reported(&old) && (new.spent() >= old.spent() || is_final_report)
        );
        if old.ceilings.is_some() && new.ceilings != old.ceilings {
            assert!(matches!(
                command,
                Command::Client {
                    request: ClientCommand::Unblock { .. }
                        | ClientCommand::Edit { .. }
                        | ClientCommand::Import { .. },
                    ..
                }
            ));
        }
        let attempts = old.attempts.iter().map(|attempt| attempt.attempt_id);
        for git_ref in attempts.flat_map(|it| [it.git_ref(&old.key), it.draft_ref(&old.key)]) {
            let is_released = story.state.is_released(&git_ref);
            assert!(is_released || !before.is_released(&git_ref), "{git_ref} is needed again");
        }
    }
    for (attempt_id, running) in story.state.registry() {
        let was = before.running(*attempt_id).map(|running| &running.last_suspension);
        let is_answer = matches!(
            command,
            Command::Client { request: ClientCommand::AnswerApproval { .. }, .. }
        );
        let is_answered = matches!(running.last_suspension.stage, SuspensionStage::Answered { .. });
        assert!(
            !is_answered || is_answer || was == Some(&running.last_suspension),
            "{command:?} answered"
        );
        assert!(
            was.is_none_or(|was| was.number <= running.last_suspension.number),
            "{command:?} went back"
        );
    }
    if let (Command::Assign { task, worker }, Ok(_), 2) = (&command, &outcome, before.format()) {
        let needs = before.needs_of_step(&before.task(task).unwrap());
        assert!(before.worker(worker).unwrap().has(&needs), "{command:?} needs {needs:?}");
    }
    let mut again = story.state.clone();
    let repeat = again.apply(TERM, story.log.last().unwrap().clone()).remove(0);
    assert_eq!(tables(&again), tables(&story.state), "{command:?} took effect twice");
    if matches!(outcome, Ok(Reply::Answer(_))) || matches!(command, Command::Client { .. }) {
        assert_eq!(repeat, outcome, "{command:?} got another answer the second time");
    }
    outcome
}

#[test]
fn random_commands_keep_the_invariants_and_survive_snapshots() {
    let mut seen = BTreeSet::new();
    for seed in 0..150 {
        println!("seed {seed}");
        let (rng, uses_github) = (StdRng::seed_from_u64(seed), seed % 2 == 1);
        let mut generator = Generator { rng, issued: Vec::new(), uses_github };
        // For a quarter of the seeds, the barrier would come after the last command.
        let barrier = generator.rng.random_range(0..COMMANDS * 4 / 3);
        let mut story = Story::in_format(1);
        story.apply(ProjectConfig { forge: uses_github.then(github), ..config(&["qa", "secops"]) });
        // A second replica, which gets each entry as bytes.
        let mut follower = story.state.clone();
        for number in 0..COMMANDS {
            story.day += u64::from(generator.rng.random_bool(0.02));
            let command = match number == barrier {
                true => Command::RaiseFormat { to: 2 },
                false => generator.command(&story),
            };
            let outcome = check_step(&mut story, command);
            if let Ok(Reply::Assigned(attempt_id)) = outcome {
                generator
                    .issued
                    .push((attempt_id, story.state.running(attempt_id).unwrap().clone()));
            }
            // It is rebuilt from its snapshot at random, and on both sides of the barrier.
            if generator.rng.random_bool(0.05) || number == barrier || number == barrier + 1 {
                follower = State::decode(&follower.encode()).unwrap();
            }
            let entry = Entry::decode(&story.log.last().unwrap().encode()).unwrap();
            assert_eq!(follower.apply(TERM, entry), [outcome]);
            let format = story.state.format();
            assert_eq!(format, if number < barrier { 1 } else { 2 });
            seen.extend(story.state.all_tasks().map(|task| match &task.phase {
                Phase::Blocked(block) => {
                    assert!(format > 1 || matches!(block.reason, Reason::Text(_)), "{block:?}");
                    (format, format!("blocked by {}", block.origin))
                }
                _ => (format, task.status().to_string()),
            }));
        }
        assert_eq!(follower, story.state);
        assert_eq!(follower.digest(), story.state.digest());
    }
    // Only format 2 has questions.
    assert_eq!(seen.len(), 15 + 16, "a format never reached some status or origin: {seen:?}");
}

/// Random commands rarely bring several tasks to a merge line at once, so these begin there.
#[test]
fn random_commands_keep_the_invariants_of_a_long_merge_line() {
    run_long_lines(false, &["suspected", "base_moved", "landed_late", "awaits_dependency"]);
}

#[test]
fn random_commands_keep_the_invariants_of_a_long_line_of_pull_requests() {
    run_long_lines(true, &["suspected", "base_moved", "enqueued", "red_base", "issue_withdrawn"]);
}

/// Requires that some task has had each of these events.
fn run_long_lines(uses_github: bool, events: &[&str]) {
    let mut seen = BTreeSet::new();
    for seed in 0..150 {
        println!("seed {seed}");
        let rng = StdRng::seed_from_u64(seed);
        let mut generator = Generator { rng, issued: Vec::new(), uses_github };
        let mut story = Story::with_queue(|config| {
            (config.stack, config.merge_batch) = (true, Some(1 + seed as u32 % 4));
            config.forge = uses_github.then(github);
        });
        story.add_capability("w1", "forges");
        for (number, task) in TASKS.into_iter().enumerate() {
            let below = TASKS[..number]
                .choose(&mut generator.rng)
                .filter(|_| generator.rng.random_bool(0.3));
            story.finish_after(task, &Vec::from_iter(below.copied()));
            if uses_github {
                story.find(task, PullRequestState::Open, OtherNews::default());
            }
        }
        // Otherwise no stack would wait for a person while the work below it lands.
        match uses_github && seed % 3 == 0 {
            true => drop(story.merge(TASKS[0])),
            false => drop(story.merge_all()),
        }
        for _ in 0..COMMANDS / 2 {
            let ready = story.state.ready_in_lines().first().map(|task| task.key.clone());
            let command = match ready.filter(|_| generator.rng.random_bool(0.2)) {
                Some(task) => Command::Assign { task, worker: worker("w1", 1) },
                None => generator.command(&story),
            };
            if let Ok(Reply::Assigned(attempt_id)) = check_step(&mut story, command) {
                generator
                    .issued
                    .push((attempt_id, story.state.running(attempt_id).unwrap().clone()));
            }
        }
        story.reopen();
        seen.extend(
            story
                .state
                .all_tasks()
                .flat_map(|it| Vec::from_iter(it.events.iter().map(|it| it.kind.name()))),
        );
    }
    for kind in events.iter().chain(&["candidate_failed", "merged"]) {
        assert!(seen.contains(kind), "no task had the event {kind}");
    }
}
