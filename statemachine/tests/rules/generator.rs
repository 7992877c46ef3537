//! Random commands, with stale and repeated ones among them.

use gateraft_statemachine::*;
use rand::prelude::*;

use crate::story::*;

pub const TASKS: [&str; 6] = ["t0", "t1", "t2", "t3", "t4", "t5"];
/// A capability that format 1 does not have.
pub const NEWER: &str = "preset.newer";

/// Makes random commands, each of which a leader could admit.
pub struct Generator {
    pub rng: StdRng,
    /// Every attempt so far, with its entry in the registry when it began.
    pub issued: Vec<(AttemptId, RegistryEntry)>,
    pub uses_github: bool,
}

impl Generator {
    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items.choose(&mut self.rng).unwrap().clone()
    }

    pub fn command(&mut self, story: &Story) -> Command {
        let task = key(self.pick(&TASKS));
        let any_worker = worker(self.pick(&["w1", "w2"]), self.rng.random_range(1..3));
        let live_worker = story.state.workers().choose(&mut self.rng).map(|w| w.id.clone());
        match self.rng.random_range(0..100) {
            0..6 => self.pick(&story.log).commands.remove(0),
            6..22 => Command::Client {
                id: id(&format!("r{}", story.log.len())),
                by: None,
                request: if self.rng.random_bool(0.1) {
                    self.cluster_request()
                } else {
                    self.request(&story.state, task)
                },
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
            33..36 if story.state.permission_requests().next().is_some() => {
                let (approval, ..) =
                    story.state.permission_requests().choose(&mut self.rng).unwrap();
                let request =
                    ClientCommand::AnswerApproval { id: approval, allowed: self.rng.random() };
                Command::Client { by: None, id: id(&format!("r{}", story.log.len())), request }
            }
            36..40 if !self.issued.is_empty() => self.suspension(&story.state),
            26..32 if story.state.delayed().next().is_some() => {
                let (failed, task, _) = story.state.delayed().choose(&mut self.rng).unwrap();
                Command::EndDelay { task: task.clone(), failed }
            }
            26..32 | 47..51 if story.state.outage_waits().next().is_some() => {
                let (project, service, _, wait) =
                    story.state.outage_waits().choose(&mut self.rng).unwrap();
                Command::EndOutageWait {
                    project: project.clone(),
                    service: service.clone(),
                    failed: wait.failed,
                }
            }
            40..46 if self.uses_github => {
                let last = story.state.last_event_number(&task).unwrap_or(0);
                let as_of = last.saturating_sub(self.pick(&[0, 0, 0, 1]));
                let observed = Some(self.observed(&story.state, &task).into());
                let observed = observed.filter(|_| self.rng.random_bool(0.9));
                Command::NotePullRequest { task, as_of, observed }
            }
            46 | 47 if story.state.has(Feature::Capabilities) => {
                let lacking =
                    self.pick(&["step.rebase", "check.run", "merge_queue", "-", "-", "-"]);
                let worker = live_worker.unwrap_or(any_worker);
                // No process loses a capability. This one gives a spare slot, which may be in use.
                let is_busy = story.state.owned_by(&worker).next().is_some();
                let lacking = if is_busy && lacking == "merge_queue" { "-" } else { lacking };
                let newer =
                    [id(NEWER), id("drafts"), id("merge_queue"), id("stacks"), id("forges")];
                let all = Capabilities::of_format_1().iter().chain(&newer);
                let capabilities = all.filter(|it| it.as_str() != lacking).cloned().collect();
                Command::NoteCapabilities { worker, capabilities }
            }
            51 if self.uses_github && story.state.has(Feature::Forges) => {
                self.issue_command(&story.state, task)
            }
            48 if let Some(push) = story.state.doubtful_pushes().next() => {
                let (project, commit) = (push.project.clone(), push.commit.clone());
                Command::NotePush { project, commit, has_landed: self.rng.random() }
            }
            65.. if !self.issued.is_empty() => self.report(&story.state),
            _ => Command::Assign { task, worker: live_worker.unwrap_or(any_worker) },
        }
    }

    fn request(&mut self, state: &State, task: TaskKey) -> ClientCommand {
        let project = task.project.clone();
        let fresh = state.has(Feature::Drafts) && self.rng.random_bool(0.2);
        match self.rng.random_range(0..64) {
            24..27 if state.has(Feature::Drafts) => {
                ClientCommand::Answer { task, text: "Yes.".into() }
            }
            27..30 if state.has(Feature::Editing) => ClientCommand::Reopen { task },
            30..34 if state.has(Feature::Editing) => {
                ClientCommand::Edit { task, edit: self.edit().into() }
            }
            0..3 => ClientCommand::ApplyProject { project, config: self.config(state) },
            3 => ClientCommand::Cancel { task },
            4..7 => ClientCommand::Update { task, branch: id("fix") },
            7 => ClientCommand::MarkDone { task },
            8..10 => ClientCommand::Retry { task, fresh },
            10..24 => {
                let budget = self.pick(&[None, Some(usd(1)), Some(usd(9))]).map(Budget::Limited);
                let max_gate_corrections = self.pick(&[None, None, Some(0), Some(4)]);
                ClientCommand::Unblock {
                    task,
                    budget,
                    max_gate_corrections,
                    note: Some("a note".into()),
                    fresh,
                }
            }
            40..44 if state.has(Feature::MergeQueue) => ClientCommand::MergeAll { project },
            44 if state.has(Feature::MergeQueue) => ClientCommand::MergeNamed {
                project,
                tasks: [task.task, id(self.pick(&TASKS))].into(),
                seen: Default::default(),
            },
            40..52 => ClientCommand::Merge { task, commit: None, accepts_concerns: fresh },
            52..54 => ClientCommand::RequestChanges { task, comment: "again".into() },
            54 => ClientCommand::RetryBlocked { project },
            55..57 => ClientCommand::SetPaused { project, paused: self.rng.random_bool(0.15) },
            57 => ClientCommand::Parallelize { project, module: id("main") },
            58 => ClientCommand::Retire { project, agent: "dev-main-2".into() },
            59..61 => {
                ClientCommand::Rearm { project, agent: self.pick(&[None, Some("dev-main".into())]) }
            }
            61 => ClientCommand::Drain { worker: id("w2") },
            62.. => {
                let others = TASKS.into_iter().filter(|other| *other != task.task.as_str());
                let other = id(others.choose(&mut self.rng).unwrap());
                let first = TaskSpec { after: vec![id(self.pick(&TASKS))], ..spec() };
                let tasks = [(task.task, first.into()), (other, spec().into())].into();
                let mode = if state.has(Feature::Editing) {
                    self.pick(&[ImportMode::Add, ImportMode::Update])
                } else {
                    ImportMode::Add
                };
                ClientCommand::Import { project, tasks, mode }
            }
            _ => {
                let branch = self.pick(&[None, None, Some(id("fix"))]);
                let after = self.rng.random_bool(0.2).then(|| id(self.pick(&TASKS)));
                let submitted = SubmittedPullRequest { number: 1, allows_fork: self.rng.random() };
                let pull_request =
                    (self.uses_github && self.rng.random_bool(0.3)).then_some(submitted);
                let branch = branch.filter(|_| pull_request.is_none());
                let after = Vec::from_iter(after);
                let options = TaskOptions { merges: fresh, priority: fresh.into(), budget: None };
                ClientCommand::Submit {
                    task,
                    spec: TaskSpec { branch, after, pull_request, options, ..spec() }.into(),
                }
            }
        }
    }

    /// A config as the leader admits it, which may have been just before the barrier.
    fn edit(&mut self) -> TaskEdit {
        let other = id(self.pick(&TASKS));
        TaskEdit {
            prompt: self.pick(&[None, Some("One".into()), Some("Two".into())]),
            after: self.pick(&[None, None, Some(Vec::new()), Some(vec![other])]),
            priority: self.pick(&[None, Some(-1), Some(1)]),
            budget: self.pick(&[None, None, Some(usd(1)), Some(usd(9))]).map(Budget::Limited),
            restarts: self.rng.random(),
            ..TaskEdit::default()
        }
    }

    fn config(&mut self, state: &State) -> StoredConfig {
        let mut config = config(self.pick(&[&["qa", "secops"][..], &["secops"]]));
        config.ceilings.max_gate_corrections = self.rng.random_range(0..3);
        config.daily_budget = self.pick(&[None, None, Some(usd(3))]);
        config.labels = labels(self.pick(&[&["gpu"][..], &[], &[], &[]]));
        let moved = ForgeConfig { repository: "acme/mall".into(), ..github() };
        let choices = [None, Some(moved), Some(github()), Some(github()), Some(github())];
        config.forge = self.pick(&choices).filter(|_| self.uses_github);
        config.agent.take_if(|agent| {
            agent.parallel = self.rng.random_range(1..4);
            self.rng.random_bool(0.3)
        });
        if let Some(agent) = config.agent.as_mut().filter(|_| state.has(Feature::Outages)) {
            let fallback =
                FallbackConfig { labels: labels(&[]), capabilities: agent.capabilities.clone() };
            agent.fallback = self.rng.random_bool(0.5).then_some(fallback);
        }
        let gate = config.gates.choose_mut(&mut self.rng).unwrap();
        if self.rng.random() {
            *gate = gate_with_every_check(gate.name.as_str());
        }
        gate.labels = labels(self.pick(&[&["gpu"][..], &[], &[]]));
        match self.rng.random_range(0..5) {
            0 => {
                config.agent.iter_mut().for_each(|agent| agent.fallback = None);
                return State::default().config_to_store(config).unwrap();
            }
            1 if state.has(Feature::Capabilities) => gate.capabilities = capabilities(&[NEWER]),
            _ => {}
        }
        if state.has(Feature::MergeQueue) {
            (config.stack, config.merge_batch) = (self.rng.random(), self.pick(&[None, Some(1)]));
        }
        state.config_to_store(config).unwrap()
    }

    /// An observed pull request, which is usually open and at the task's commit.
    fn observed(&mut self, state: &State, key: &TaskKey) -> ObservedPullRequest {
        let task = state.task(key).ok();
        let gated = task.as_ref().and_then(|task| task.commit().cloned());
        let other = commit(self.rng.random_range(0..30));
        let head = gated.filter(|_| self.rng.random_bool(0.85)).unwrap_or(other);
        let how = match self.rng.random_range(0..20) {
            0 => PullRequestState::Closed,
            1 => PullRequestState::Merged(Some(commit(77))),
            _ => PullRequestState::Open,
        };
        let mut seen = observed(head, how);
        let other =
            if state.has(Feature::Forges) { self.other_news() } else { OtherNews::default() };
        if let Some(known) = task.as_ref().and_then(|task| task.pull_request()) {
            seen.pull_request.number = known.number;
        }
        if task.is_some_and(|task| task.spec.pull_request.is_some() && task.number % 2 == 0) {
            seen.pull_request.branch = None;
        }
        let reviews =
            Vec::from_iter(self.rng.random_bool(0.3).then(|| self.rng.random_range(0..3)));
        ObservedPullRequest { reviews, review_text: "Round it.".into(), other, ..seen }
    }

    fn other_news(&mut self) -> OtherNews {
        let red_base = RedBase { failure: id(&"f".repeat(64)), has_moved: self.rng.random() };
        let red_base = self.rng.random_bool(0.4).then_some(red_base);
        let failed = FailedChecks { checks: Vec::new(), findings: Vec::new(), red_base };
        let (parent, branch) = (commit(0), id("queue"));
        let at = QueueCommit { commit: commit(self.rng.random_range(60..63)), parent, branch };
        let removed = QueuePlace::Removed { has_failed: self.rng.random() };
        let place = self.pick(&[QueuePlace::Waiting, QueuePlace::At(at), removed]);
        OtherNews {
            failed_checks: self.rng.random_bool(0.08).then_some(failed),
            queue: self.rng.random_bool(0.4).then_some(place),
            is_ungated: false,
        }
    }

    fn issue_command(&mut self, state: &State, task: TaskKey) -> Command {
        let of_issue = state.unsettled_issues(&task.project).choose(&mut self.rng);
        let Some(task) = of_issue.and_then(|(key, _)| state.task(key).ok()) else {
            return crate::issues::take(self.rng.random_range(0..4));
        };
        let question = task.question().map_or(0, |(number, _)| number);
        let change = self.pick(&[
            IssueChange::Withdrawn,
            IssueChange::Answered { question, text: "Yes.".into() },
            IssueChange::Settled { as_of: task.last_event_number() },
        ]);
        Command::NoteIssue { task: task.key.clone(), change }
    }

    fn grant(&mut self) -> Grant {
        let role = self.pick(&[Role::Operator, Role::Operator, Role::Viewer, Role::Worker]);
        grant(self.pick(&["ada", "bo"]), role, self.rng.random_range(0..9))
    }

    /// A request that concerns the whole cluster.
    fn cluster_request(&mut self) -> ClientCommand {
        match self.rng.random_range(0..10) {
            0 | 1 => ClientCommand::CreateToken(self.grant()),
            2 => ClientCommand::RevokeToken { name: self.grant().name },
            3 => set_webhook(self.pick(&[WebhookFormat::Json, WebhookFormat::Slack])),
            4 => ClientCommand::RemoveWebhook { name: id("hook") },
            5 => ClientCommand::OperatorAction(self.pick(&[
                OperatorAction::Backup,
                OperatorAction::Remove("n1".into()),
                OperatorAction::TransferLeader("n1".into()),
            ])),
            6 => ClientCommand::Configure {
                retention_ms: Some(1_000),
                quota_bytes: self.pick(&[Some(20_000), Some(1 << 30), None]),
            },
            _ => ClientCommand::SetClusterPaused { paused: self.rng.random_bool(0.1) },
        }
    }

    /// An attempt, which is usually still running.
    fn attempt(&mut self, state: &State) -> (AttemptId, RegistryEntry) {
        let live = state.registry().map(|(t, r)| (*t, r.clone())).choose(&mut self.rng);
        let any = self.issued.choose(&mut self.rng).unwrap().clone();
        live.filter(|_| self.rng.random_bool(0.8)).unwrap_or(any)
    }

    fn suspension(&mut self, state: &State) -> Command {
        let (attempt_id, RegistryEntry { task, last_suspension, .. }) = self.attempt(state);
        let number = (last_suspension.number + self.pick(&[0, 1, 2, 2])).max(2) - 1;
        let check = self.pick(&[None, Some(id("review"))]);
        let cause = match self.rng.random_range(0..4) {
            0 => return Command::EndWait { task, attempt_id, number },
            1 => SuspensionCause::RateLimit { reason: "429".into(), wait_ms: 5000 },
            _ => SuspensionCause::Permission("execute(make)".into()),
        };
        Command::Suspend { task, attempt_id, number, check, cause }
    }

    /// A result that only a step of a merge line can have.
    fn result_in_line(
        &mut self,
        state: &State,
        key: &TaskKey,
        attempt_id: AttemptId,
    ) -> MergeResult {
        let line = state.active_task(key).and_then(|task| state.line_of(task));
        let build = line.and_then(|line| line.build.as_ref()).filter(|it| it.tasks[0] == *key);
        match (state.doubtful_pushes().next(), build, line) {
            (Some(push), ..) if self.rng.random_bool(0.2) => {
                MergeResult::LandedLate(push.commit.clone())
            }
            (_, Some(Build { tasks, on }), _) => {
                let is_one_by_one = self.uses_github && self.rng.random_bool(0.7);
                let count = tasks.len() - usize::from(self.rng.random_bool(0.1));
                let commits = (0..count as u64).map(|number| BuiltCommit {
                    commit: commit(1_000 * attempt_id.sequence + number),
                    has_approved_tree: self.rng.random_bool(0.2),
                    has_approved_patch: self.rng.random_bool(0.7),
                });
                let parent = on.as_ref().map_or(commit(0), |link| link.commit.clone());
                MergeResult::Built { parent, commits: commits.collect(), is_one_by_one }
            }
            (.., Some(_)) => MergeResult::BaseMoved,
            (.., None) => MergeResult::Clash(Some("It clashes.".into())),
        }
    }

    /// A worker's report, which usually fits its attempt's step.
    fn report(&mut self, state: &State) -> Command {
        let (attempt_id, RegistryEntry { task, action, .. }) = self.attempt(state);
        let current = state.task(&task).ok().and_then(|task| task.commit().cloned());
        let decision =
            self.pick(&[Decision::Approved, Decision::Approved, Decision::ChangesRequested]);
        let skip = Skip { check: id("sast"), reason: "it does not apply".into() };
        let skipped = self.pick(&[vec![], vec![skip]]);
        let concern = Concern {
            kind: id("config"),
            file: self.pick(&["a", "b"]).into(),
            message: "new".into(),
        };
        let red = RedBase { failure: id(&"f".repeat(64)), has_moved: self.rng.random_bool(0.2) };
        let evidence = Evidence {
            checks: Vec::new(),
            concerns: self.pick(&[vec![], vec![], vec![], vec![concern]]),
            red_base: self.pick(&[None, None, Some(red)]),
        };
        let evidence = if state.has(Feature::Evidence) { evidence } else { Evidence::default() };
        if state.has(Feature::Evidence) && self.rng.random_bool(0.02) {
            return Command::NoteBase { project: id("shop"), tip: commit(self.pick(&[0, 1])) };
        }
        let judge = |task, gate, commit| {
            let verdict = (*verdict(attempt_id, gate, commit, decision)).clone();
            Command::RecordGateVerdict {
                task,
                verdict: Verdict { skipped, evidence, ..verdict }.into(),
            }
        };
        match (self.rng.random_range(0..24), &action, current) {
            (0..3, ..) => Command::Rescue {
                attempt_id,
                cause: self.pick(&[RescueCause::Silent, RescueCause::Replaced]),
                term: self.pick(&[TERM, TERM, TERM - 1]),
            },
            (20.., Action::Write | Action::Correct(_), _) if state.has(Feature::Drafts) => {
                Command::RecordFailure {
                    task,
                    attempt_id,
                    failure: Failure::Question,
                    reason: "Why?".into(),
                }
            }
            (3..5, ..) if state.has(Feature::Outages) && self.rng.random() => {
                let retry_after_ms = self.pick(&[0, 3_600_000]);
                let failure = self.pick(&[
                    Failure::Question,
                    Failure::PushRefused,
                    Failure::CannotStack,
                    Failure::RemoteOutage,
                    Failure::ProviderOutage { retry_after_ms },
                ]);
                Command::RecordFailure { task, attempt_id, failure, reason: "it is away".into() }
            }
            (8..14, Action::Write | Action::Correct(_), _) if state.has(Feature::Drafts) => {
                let held = SavedWork::Held {
                    revision: revision(attempt_id),
                    is_finished: self.rng.random(),
                };
                let saved = self.pick(&[
                    pushed(attempt_id, 70),
                    pushed(attempt_id, 71),
                    held,
                    SavedWork::Gone,
                ]);
                Command::RecordDraft {
                    task,
                    attempt_id,
                    number: self.rng.random_range(0..4),
                    saved,
                }
            }
            (3..6, ..) => {
                let failure = self.pick(&[
                    Failure::Infra,
                    Failure::Infra,
                    Failure::AgentCrashed,
                    Failure::AgentFailed,
                    Failure::OverBudget,
                    Failure::Postponed { retry_after_ms: 5000 },
                ]);
                Command::RecordFailure { task, attempt_id, failure, reason: "it broke".into() }
            }
            (6..8, ..) => {
                let (total, partial) = (usd(self.rng.random_range(0..5)), self.rng.random());
                Command::RecordSpend { task, attempt_id, total, partial }
            }
            (8, ..) => Command::NoteCheck { attempt_id, check: id("tests") },
            (9, ..) => judge(task, "qa", commit(self.rng.random_range(0..9))),
            (12.., Action::BuildCandidate | Action::FindClash { .. }, _)
            | (22, Action::Merge, _)
                if state.has(Feature::MergeQueue) =>
            {
                let result = self.result_in_line(state, &task, attempt_id);
                Command::RecordMerge { task, attempt_id, result }
            }
            (12.., Action::GateCandidate { gate, .. }, _) => {
                let link = state.active_task(&task).and_then(|it| state.line_of(it));
                let link = link.and_then(|line| line.links.get(line.position(&task)?));
                let queued = state.active_task(&task).and_then(Task::queue_commit);
                let gated = link.map(|link| &link.commit).or(queued.map(|(it, _)| &it.commit));
                judge(task, gate.as_str(), gated.map_or(commit(0), Clone::clone))
            }
            (12.., Action::Publish, _) | (20.., Action::Merge, _) if self.uses_github => {
                let observed = self.observed(state, &task).into();
                Command::RecordPullRequest { task, attempt_id, observed }
            }
            (11, ..) | (12..17, Action::Merge, _) => {
                Command::RecordLanding { task, landing: revision(attempt_id) }
            }
            (23, ..) | (12.., Action::Merge | Action::Rebase, _) => {
                let result = self.pick(&[
                    MergeResult::Landed { by_others: false },
                    MergeResult::Rebased(revision(attempt_id)),
                    MergeResult::Rebased(revision(attempt_id)),
                    MergeResult::Conflict("in a.rs".into()),
                    MergeResult::Refused("protected".into()),
                ]);
                Command::RecordMerge { task, attempt_id, result }
            }
            (10, ..) | (_, Action::RunGate(_), None) => {
                Command::PinRevision { task, revision: revision(attempt_id) }
            }
            (12.., Action::RunGate(gate), Some(commit)) => judge(task, gate.as_str(), commit),
            _ => {
                let summary = state.has(Feature::Drafts).then(|| "Added it.".into());
                Command::RecordRevision { task, revision: revision(attempt_id), summary }
            }
        }
    }
}
