//! Seeded random command sequences, with stale and repeated commands among them.

use std::collections::BTreeSet;

use gateraft_statemachine::*;
use rand::prelude::*;

use crate::story::*;

const TASKS: [&str; 6] = ["t0", "t1", "t2", "t3", "t4", "t5"];

struct Generator {
    rng: StdRng,
    issued: Vec<(Token, Running)>,
    likes_github: bool,
}

impl Generator {
    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items.choose(&mut self.rng).unwrap().clone()
    }

    fn command(&mut self, story: &Story) -> Command {
        let task = key(self.pick(&TASKS));
        let any_worker = worker(self.pick(&["w1", "w2"]), self.rng.random_range(1..3));
        let live_worker = story.state.workers().choose(&mut self.rng).map(|w| w.id.clone());
        match self.rng.random_range(0..100) {
            0..6 => self.pick(&story.log).commands.remove(0),
            6..22 => Command::Client {
                id: id(&format!("r{}", story.log.len())),
                by: None,
                request: if self.rng.random_bool(0.1) { self.order() } else { self.request(task) },
            },
            22..24 => Command::RegisterWorker {
                worker: any_worker,
                slots: 2,
                labels: labels(self.pick(&[&["gpu"][..], &["gpu"], &[]])),
                replaces: live_worker.map(|worker| worker.incarnation),
            },
            24 => Command::SignOff { worker: any_worker },
            25 => Command::ForgetWorker { worker: any_worker },
            32 => {
                let (grant, up_to) = (self.grant(), self.rng.random_range(0..900));
                let delivery = Command::NoteDelivery { webhook: id("hook"), up_to };
                self.pick(&[
                    Command::Tick,
                    Command::Expire,
                    Command::Expire,
                    Command::SeedToken(grant),
                    delivery,
                ])
            }
            33..36 if story.state.approvals().next().is_some() => {
                let (approval, ..) = story.state.approvals().choose(&mut self.rng).unwrap();
                let request = Request::AnswerApproval { id: approval, allowed: self.rng.random() };
                Command::Client { by: None, id: id(&format!("r{}", story.log.len())), request }
            }
            36..40 if !self.issued.is_empty() => self.wait(&story.state),
            26..32 if story.state.delayed().next().is_some() => {
                let (failed, task, _) = story.state.delayed().choose(&mut self.rng).unwrap();
                Command::EndDelay { task: task.clone(), failed }
            }
            40..46 if self.likes_github => {
                let last = story.state.last_event_number(&task).unwrap_or(0);
                let as_of = last.saturating_sub(self.pick(&[0, 0, 0, 1]));
                let sighting = Some(self.sighting(&story.state, &task).into());
                let sighting = sighting.filter(|_| self.rng.random_bool(0.9));
                Command::NoteSighting { task, as_of, sighting }
            }
            65.. if !self.issued.is_empty() => self.report(&story.state),
            _ => Command::Assign { task, worker: live_worker.unwrap_or(any_worker) },
        }
    }

    fn request(&mut self, task: TaskKey) -> Request {
        let project = task.project.clone();
        match self.rng.random_range(0..64) {
            0..3 => {
                let mut pipeline = pipeline(self.pick(&[&["qa", "secops"][..], &["secops"], &[]]));
                pipeline.ceilings.max_gate_corrections = self.rng.random_range(0..3);
                pipeline.daily_budget = self.pick(&[None, None, Some(usd(3))]);
                let moved = GitHub { repository: "acme/mall".into(), ..github() };
                let choices = [None, Some(moved), Some(github()), Some(github()), Some(github())];
                pipeline.github = self.pick(&choices).filter(|_| self.likes_github);
                pipeline.agent.take_if(|agent| {
                    agent.parallel = self.rng.random_range(1..4);
                    self.rng.random_bool(0.3)
                });
                if let Some(gate) = pipeline.gates.choose_mut(&mut self.rng) {
                    gate.labels = labels(self.pick(&[&["gpu"][..], &[], &[]]));
                    gate.checks.extend(self.pick(&[Vec::new(), every_other_kind_of_check()]));
                }
                Request::ApplyProject { project: task.project, pipeline: pipeline.into() }
            }
            3 => Request::Cancel { task },
            4..7 => Request::Update { task, branch: id("fix") },
            7 => Request::MarkDone { task },
            8..10 => Request::Retry { task },
            10..24 => {
                let budget = self.pick(&[None, Some(usd(0)), Some(usd(9))]).map(Budget::Limited);
                let max_gate_corrections = self.pick(&[None, None, Some(0), Some(4)]);
                Request::Unblock { task, budget, max_gate_corrections, note: Some("a note".into()) }
            }
            40..52 => Request::Merge { task, commit: None },
            52..54 => Request::RequestChanges { task, comment: "again".into() },
            54 => Request::RetryBlocked { project },
            55..57 => Request::SetPaused { project, paused: self.rng.random_bool(0.15) },
            57 => Request::Parallelize { project, module: id("main") },
            58 => Request::Retire { project, agent: "dev-main-2".into() },
            59..61 => {
                Request::Rearm { project, agent: self.pick(&[None, Some("dev-main".into())]) }
            }
            61 => Request::Drain { worker: id("w2") },
            62.. => {
                let other = id(self.pick(&TASKS));
                let first = TaskSpec { after: vec![id(self.pick(&TASKS))], ..spec() };
                let tasks = [(task.task, first.into()), (other, spec().into())].into();
                Request::Import { project, tasks }
            }
            _ => {
                let branch = self.pick(&[None, None, Some(id("fix"))]);
                let after = self.rng.random_bool(0.2).then(|| id(self.pick(&TASKS)));
                let submitted = SubmittedPull { number: 1, allows_fork: self.rng.random() };
                let pull_request =
                    (self.likes_github && self.rng.random_bool(0.3)).then_some(submitted);
                let after = Vec::from_iter(after);
                Request::Submit {
                    task,
                    spec: TaskSpec { branch, after, pull_request, ..spec() }.into(),
                }
            }
        }
    }

    /// Mostly of an open pull request at the task's commit.
    fn sighting(&mut self, state: &State, key: &TaskKey) -> Sighting {
        let task = state.task(key).ok();
        let gated = task.as_ref().and_then(|task| task.commit().cloned());
        let other = commit(self.rng.random_range(0..30));
        let head = gated.filter(|_| self.rng.random_bool(0.85)).unwrap_or(other);
        let state = match self.rng.random_range(0..20) {
            0 => PullState::Closed,
            1 => PullState::Merged(Some(commit(77))),
            _ => PullState::Open,
        };
        let mut seen = sighting(head, state);
        if task.is_some_and(|task| task.spec.pull_request.is_some() && task.number % 2 == 0) {
            seen.pull_request.branch = None;
        }
        let reviews =
            Vec::from_iter(self.rng.random_bool(0.3).then(|| self.rng.random_range(0..3)));
        Sighting { reviews, request: "Round it.".into(), ..seen }
    }

    fn grant(&mut self) -> Grant {
        let role = self.pick(&[Role::Operator, Role::Operator, Role::Viewer, Role::Worker]);
        grant(self.pick(&["ada", "bo"]), role, self.rng.random_range(0..9))
    }

    /// A request that concerns the whole cluster.
    fn order(&mut self) -> Request {
        match self.rng.random_range(0..10) {
            0 | 1 => Request::CreateToken(self.grant()),
            2 => Request::RevokeToken { name: self.grant().name },
            3 => set_webhook(self.pick(&[WebhookFormat::Json, WebhookFormat::Slack])),
            4 => Request::RemoveWebhook { name: id("hook") },
            5 => Request::Order(self.pick(&[
                Order::Backup,
                Order::Remove("n1".into()),
                Order::TransferLeader("n1".into()),
            ])),
            6 => Request::Configure {
                retention_ms: Some(1_000),
                quota_bytes: self.pick(&[Some(20_000), Some(1 << 30), None]),
            },
            _ => Request::SetClusterPaused { paused: self.rng.random_bool(0.1) },
        }
    }

    /// Mostly a live attempt, and at times any.
    fn attempt(&mut self, state: &State) -> (Token, Running) {
        let live = state.registry().map(|(t, r)| (*t, r.clone())).choose(&mut self.rng);
        let any = self.issued.choose(&mut self.rng).unwrap().clone();
        live.filter(|_| self.rng.random_bool(0.8)).unwrap_or(any)
    }

    fn wait(&mut self, state: &State) -> Command {
        let (token, Running { task, wait, .. }) = self.attempt(state);
        let number = (wait.number + self.pick(&[0, 1, 2, 2])).saturating_sub(1);
        let check = self.pick(&[None, Some(id("review"))]);
        let cause = match self.rng.random_range(0..4) {
            0 => return Command::EndWait { task, token, number },
            1 => WaitCause::RateLimit { reason: "429".into(), wait_ms: 5000 },
            _ => WaitCause::Permission("execute(make)".into()),
        };
        Command::Suspend { task, token, number, check, cause }
    }

    /// Mostly the report that the attempt owes, and at times any.
    fn report(&mut self, state: &State) -> Command {
        let (token, Running { task, action, .. }) = self.attempt(state);
        let current = state.task(&task).ok().and_then(|task| task.commit().cloned());
        let decision =
            self.pick(&[Decision::Approved, Decision::Approved, Decision::ChangesRequested]);
        let skip = Skip { check: id("sast"), reason: "it does not apply".into() };
        let skipped = self.pick(&[vec![], vec![skip]]);
        let judge = |task, gate, commit| {
            let verdict = (*verdict(token, gate, commit, decision)).clone();
            Command::RecordGateVerdict { task, verdict: Verdict { skipped, ..verdict }.into() }
        };
        match (self.rng.random_range(0..24), &action, current) {
            (0..3, ..) => Command::Rescue {
                token,
                cause: self.pick(&[RescueCause::Silent, RescueCause::Replaced]),
                term: self.pick(&[TERM, TERM, TERM - 1]),
            },
            (3..6, ..) => {
                let failure = self.pick(&[
                    Failure::Infra,
                    Failure::Infra,
                    Failure::AgentCrashed,
                    Failure::AgentFailed,
                    Failure::OverBudget,
                    Failure::Postponed { retry_after_ms: 5000 },
                ]);
                Command::RecordFailure { task, token, failure, reason: "it broke".into() }
            }
            (6..8, ..) => {
                let (total, partial) = (usd(self.rng.random_range(0..5)), self.rng.random());
                Command::RecordSpend { task, token, total, partial }
            }
            (8, ..) => Command::NoteCheck { token, check: id("tests") },
            (9, ..) => judge(task, "qa", commit(self.rng.random_range(0..9))),
            (12.., Action::Publish, _) | (20.., Action::Merge, _) if self.likes_github => {
                let sighting = self.sighting(state, &task).into();
                Command::RecordPullRequest { task, token, sighting }
            }
            (11, ..) | (12..17, Action::Merge, _) => {
                Command::RecordLanding { task, landing: revision(token) }
            }
            (23, ..) | (12.., Action::Merge | Action::Rebase, _) => {
                let result = self.pick(&[
                    MergeResult::Landed { by_others: false },
                    MergeResult::Rebased(revision(token)),
                    MergeResult::Rebased(revision(token)),
                    MergeResult::Conflict("in a.rs".into()),
                    MergeResult::Refused("protected".into()),
                ]);
                Command::RecordMerge { task, token, result }
            }
            (10, ..) | (_, Action::RunGate(_), None) => {
                Command::PinRevision { task, revision: revision(token) }
            }
            (12.., Action::RunGate(gate), Some(commit)) => judge(task, gate.as_str(), commit),
            _ => Command::RecordRevision { task, revision: revision(token) },
        }
    }
}

fn every_other_kind_of_check() -> Vec<Check> {
    let scans = [Scanner::Semgrep, Scanner::Gitleaks, Scanner::Run("./scan".into())];
    let scans = scans.map(|scanner| {
        let rules = Vec::from_iter((scanner == Scanner::Semgrep).then(|| "rules.yml".into()));
        let severity = Severity::Warning;
        CheckKind::Scan(Scan { scanner, args: Vec::new(), rules, severity, counts_all: false })
    });
    let agents = [Program::Claude, Program::Codex, Program::Aider, Program::Acp("./acp".into())];
    let reviews = agents.map(|program| {
        let price = Some(Price { input: usd(3), cached_input: usd(1), output: usd(15) });
        let agent = AgentTool { program, price, ..AgentTool::run("") };
        CheckKind::Review { agent, instructions: "Be strict.".into() }
    });
    let kinds = scans.into_iter().chain(reviews).chain([CheckKind::Tests("./test".into())]);
    let ignore = vec![Exception { rule: None, path: Some("fixtures/".into()) }];
    let checks = kinds.enumerate().map(|(number, kind)| check(&format!("c{number}"), kind));
    checks.chain([Check { ignore, ..check("secrets", CheckKind::Secrets) }]).collect()
}

/// All but the clock and the request window, which a refused command may touch.
fn tables(state: &State) -> impl PartialEq + std::fmt::Debug + '_ {
    (
        state.all_tasks().collect::<Vec<_>>(),
        state.all_gate_states().collect::<Vec<_>>(),
        state.registry().collect::<Vec<_>>(),
        state.workers().collect::<Vec<_>>(),
        state.projects().collect::<Vec<_>>(),
        state.access_tokens().collect::<Vec<_>>(),
        state.webhooks().collect::<Vec<_>>(),
        state.journal().end(),
    )
}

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
        let announced = announced.filter(|notice| notice.what.task() == Some(&old.key)).count();
        assert_eq!(announced as u64, new.last_event_number() - old.last_event_number());
        assert!(new.verdicts.starts_with(&old.verdicts) && new.spent() >= old.spent());
        if old.ceilings.is_some() && new.ceilings != old.ceilings {
            assert!(matches!(command, Command::Client { request: Request::Unblock { .. }, .. }));
        }
        for git_ref in old.attempts.iter().map(|attempt| attempt.token.git_ref(&old.key)) {
            let is_released = story.state.is_released(&git_ref);
            assert!(is_released || !before.is_released(&git_ref), "{git_ref} is needed again");
        }
    }
    for (token, running) in story.state.registry() {
        let was = before.running(*token).map(|running| &running.wait);
        let is_answer =
            matches!(command, Command::Client { request: Request::AnswerApproval { .. }, .. });
        let is_answered = matches!(running.wait.stage, WaitStage::Answered { .. });
        assert!(!is_answered || is_answer || was == Some(&running.wait), "{command:?} answered");
        assert!(was.is_none_or(|was| was.number <= running.wait.number), "{command:?} went back");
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
        let (rng, likes_github) = (StdRng::seed_from_u64(seed), seed % 2 == 1);
        let mut generator = Generator { rng, issued: Vec::new(), likes_github };
        let mut story = Story::new();
        story.apply(Pipeline { github: likes_github.then(github), ..pipeline(&["qa", "secops"]) });
        // The twin gets each entry as bytes, and is often rebuilt from its own snapshot.
        let mut twin = story.state.clone();
        for _ in 0..600 {
            story.day += u64::from(generator.rng.random_bool(0.02));
            let command = generator.command(&story);
            let outcome = check_step(&mut story, command);
            if let Ok(Reply::Assigned(token)) = outcome {
                generator.issued.push((token, story.state.running(token).unwrap().clone()));
            }
            if generator.rng.random_bool(0.05) {
                twin = State::decode(&twin.encode()).unwrap();
            }
            let entry = Entry::decode(&story.log.last().unwrap().encode()).unwrap();
            assert_eq!(twin.apply(TERM, entry), [outcome]);
            seen.extend(story.state.all_tasks().map(|task| match &task.phase {
                Phase::Blocked(block) => format!("blocked by {}", block.origin),
                _ => task.status().to_string(),
            }));
        }
        assert_eq!(twin, story.state);
        assert_eq!(twin.digest(), story.state.digest());
    }
    assert_eq!(seen.len(), 15, "some status or origin was never reached: {seen:?}");
}
