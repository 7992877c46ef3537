//! A state machine with short verbs, so that a test reads as a story.

use std::sync::Arc;

use gateraft_statemachine::*;

pub const TERM: u64 = 7;
pub const DAY_MS: u64 = 86_400_000;

pub fn id<T: std::str::FromStr<Err = Invalid>>(text: &str) -> T {
    text.parse().unwrap()
}

pub fn key(task: &str) -> TaskKey {
    TaskKey { project: id("shop"), task: id(task) }
}

pub fn commit(number: u64) -> CommitId {
    id(&format!("{number:040x}"))
}

pub fn usd(dollars: u64) -> Money {
    Money { micros: dollars * 1_000_000 }
}

pub fn worker(name: &str, incarnation: u64) -> WorkerId {
    WorkerId { name: id(name), incarnation: Incarnation(incarnation) }
}

pub fn revision(token: Token) -> Revision {
    Revision { commit: commit(token.sequence), base_commit: commit(0), token }
}

pub fn check(name: &str, kind: CheckKind) -> Check {
    Check {
        name: id(name),
        kind,
        timeout_ms: 1000,
        retries: 0,
        paths: Vec::new(),
        optional: false,
        ignore: Vec::new(),
        access: Access::default(),
    }
}

pub fn reviewer() -> Check {
    let agent = AgentTool::run("./review");
    check("review", CheckKind::Review { agent, instructions: "Be strict.".into() })
}

pub fn labels(names: &[&str]) -> Labels {
    names.iter().map(|name| id(name)).collect()
}

pub fn pipeline(gates: &[&str]) -> Pipeline {
    let checks = vec![check("tests", CheckKind::Run("true".into()))];
    let gate = |name: &&str| Gate { name: id(name), checks: checks.clone(), labels: labels(&[]) };
    Pipeline {
        repo: "/srv/git/shop.git".into(),
        handoff_repo: None,
        base: id("main"),
        ceilings: Ceilings { budget: Budget::Limited(usd(5)), max_gate_corrections: 2 },
        daily_budget: None,
        setup: None,
        setup_timeout_ms: 1000,
        access: Access::default(),
        protected_paths: Vec::new(),
        labels: labels(&[]),
        agent: Some(Agent {
            tool: AgentTool::run("./agent"),
            access: Access::default(),
            labels: labels(&[]),
            timeout_ms: 1000,
            modules: vec![id("main"), id("docs")],
            parallel: 1,
        }),
        gates: gates.iter().map(gate).collect(),
        github: None,
    }
}

pub fn github() -> GitHub {
    GitHub {
        repository: "acme/shop".into(),
        api_url: "https://git.example".into(),
        token_env: "GITHUB_TOKEN".into(),
        merge_method: MergeMethod::Squash,
        poll_interval_ms: 1000,
        labels: labels(&[]),
    }
}

pub fn sighting(head: CommitId, state: PullState) -> Sighting {
    let (url, branch) = ("https://git.example/pull/1".into(), Some(id("fix")));
    let pull_request = PullRequest { number: 1, url, state, head, branch };
    Sighting { pull_request, reviews: Vec::new(), request: "".into() }
}

pub fn spec() -> TaskSpec {
    TaskSpec {
        title: "Add".into(),
        prompt: String::new(),
        branch: None,
        module: None,
        after: vec![],
        pull_request: None,
    }
}

pub fn verdict(token: Token, gate: &str, commit: CommitId, decision: Decision) -> Arc<Verdict> {
    let finding = Finding {
        check: id("tests"),
        message: "2 + 2 is 5".into(),
        file: Some("a.rs".into()),
        line: Some(3),
        rule: Some("sum".into()),
        severity: Some(Severity::Error),
    };
    let findings = if decision == Decision::Approved { vec![] } else { vec![finding] };
    Arc::new(Verdict { token, gate: id(gate), commit, decision, findings, skipped: Vec::new() })
}

pub fn grant(name: &str, role: Role, secret: u8) -> Grant {
    Grant { name: id(name), role, hash: id(&format!("{secret:064}")) }
}

pub fn set_webhook(format: WebhookFormat) -> Request {
    let target =
        WebhookTarget { url: "http://tracker".into(), secret: vec![7; 32], format, project: None };
    Request::SetWebhook { name: id("hook"), target: target.into() }
}

pub struct Story {
    pub state: State,
    pub log: Vec<Entry>,
    /// The leader's clock, in days.
    pub day: u64,
}

impl Story {
    /// A founded cluster with the project `shop` (qa, then secops) and the worker `w1`.
    pub fn new() -> Self {
        let mut story = Self { state: State::default(), log: Vec::new(), day: 0 };
        story.run(Command::Found { incarnation: Incarnation(0xc1) }).unwrap();
        story.apply(pipeline(&["qa", "secops"]));
        story.register(worker("w1", 1), None).unwrap();
        story
    }

    /// A story in which the agent has written `t1`, and qa is running under the token.
    pub fn at_qa() -> (Self, Token) {
        let mut story = Self::new();
        story.submit("t1", spec()).unwrap();
        story.write("t1");
        let token = story.assign("t1");
        (story, token)
    }

    pub fn run(&mut self, command: Command) -> Outcome {
        let at = Timestamp(self.day * DAY_MS + self.log.len() as u64);
        self.log.push(Entry { version: 1, at, commands: vec![command] });
        let outcome = self.state.apply(TERM, self.log.last().unwrap().clone()).remove(0);
        self.state.check_invariants().unwrap();
        outcome
    }

    pub fn request(&mut self, request: Request) -> Outcome {
        self.run(Command::Client {
            id: id(&format!("r{}", self.log.len())),
            by: Some(id("ada")),
            request,
        })
    }

    pub fn apply(&mut self, pipeline: Pipeline) {
        self.request(Request::ApplyProject { project: id("shop"), pipeline: pipeline.into() })
            .unwrap();
    }

    pub fn register(&mut self, worker: WorkerId, replaces: Option<u64>) -> Outcome {
        self.run(Command::RegisterWorker {
            worker,
            slots: 4,
            labels: labels(&[]),
            replaces: replaces.map(Incarnation),
        })
    }

    pub fn submit(&mut self, task: &str, spec: TaskSpec) -> Outcome {
        self.request(Request::Submit { task: key(task), spec: spec.into() })
    }

    pub fn unblock(&mut self, task: &str, budget: Option<Budget>) -> Outcome {
        self.request(Request::Unblock {
            task: key(task),
            budget,
            max_gate_corrections: None,
            note: None,
        })
    }

    pub fn try_assign(&mut self, task: &str) -> Outcome {
        let worker = self.state.worker_named(&id("w1")).unwrap().id.clone();
        self.run(Command::Assign { task: key(task), worker })
    }

    pub fn assign(&mut self, task: &str) -> Token {
        match self.try_assign(task) {
            Ok(Reply::Assigned(token)) => token,
            other => panic!("{task} was not assigned: {other:?}"),
        }
    }

    /// Runs the pending dev step.
    pub fn write(&mut self, task: &str) -> Token {
        let token = self.assign(task);
        self.run(Command::RecordRevision { task: key(task), revision: revision(token) }).unwrap();
        token
    }

    pub fn judge(&mut self, task: &str, token: Token, gate: &str, decision: Decision) -> Outcome {
        let commit = self.task(task).revision.as_ref().unwrap().commit.clone();
        let verdict = verdict(token, gate, commit, decision);
        self.run(Command::RecordGateVerdict { task: key(task), verdict })
    }

    /// Runs the pending gate.
    pub fn gate(&mut self, task: &str, gate: &str, decision: Decision) {
        let token = self.assign(task);
        self.judge(task, token, gate, decision).unwrap();
    }

    /// Runs both pending gates.
    pub fn approve(&mut self, task: &str) {
        self.gate(task, "qa", Decision::Approved);
        self.gate(task, "secops", Decision::Approved);
    }

    /// Takes a new task to `awaiting_user`.
    pub fn finish(&mut self, task: &str) {
        self.submit(task, spec()).unwrap();
        self.write(task);
        self.approve(task);
    }

    pub fn merge(&mut self, task: &str) -> Outcome {
        self.request(Request::Merge { task: key(task), commit: None })
    }

    /// Runs the pending merge or rebase.
    pub fn end_merge(&mut self, task: &str, result: impl Fn(Token) -> MergeResult) {
        let token = self.assign(task);
        self.run(Command::RecordMerge { task: key(task), token, result: result(token) }).unwrap();
    }

    /// Runs the pending dev step, which fails, and ends any delay.
    pub fn fail_run(&mut self, task: &str, failure: Failure) {
        let token = self.assign(task);
        self.fail(task, token, failure).unwrap();
        self.run(Command::EndDelay { task: key(task), failed: token }).ok();
    }

    /// Such as `["dev-main working t1"]`, for the module `main`.
    pub fn agents(&self) -> Vec<String> {
        let describe = |(agent, row): (&AgentId, &DevAgent)| {
            let task = row.task.as_ref().map_or("-", TaskId::as_str);
            format!("{agent} {} {task}", self.state.agent_status(&id("shop"), row))
        };
        self.project().agents_of(&id("main")).map(describe).collect()
    }

    pub fn project(&self) -> &Project {
        self.state.project(&id("shop")).unwrap()
    }

    pub fn waiting(&self, task: &str) -> String {
        self.state.waiting(&self.task(task)).to_string()
    }

    pub fn fail(&mut self, task: &str, token: Token, failure: Failure) -> Outcome {
        self.run(Command::RecordFailure {
            task: key(task),
            token,
            failure,
            reason: "no make".into(),
        })
    }

    pub fn task(&self, task: &str) -> Arc<Task> {
        self.state.task(&key(task)).unwrap()
    }

    pub fn status(&self, task: &str) -> String {
        self.task(task).status().to_string()
    }

    pub fn origin(&self, task: &str) -> Origin {
        match &self.task(task).phase {
            Phase::Blocked(block) => block.origin,
            other => panic!("{task} is not blocked: {other:?}"),
        }
    }

    /// The task's `gate_states` row, in words.
    pub fn row(&self, task: &str) -> String {
        match self.state.gate_state(&key(task)) {
            None => "none".into(),
            Some(GateState { gate, step: GateStep::InProgress { .. }, .. }) => {
                format!("{gate} in_progress")
            }
            Some(GateState { gate, step: GateStep::DispatchPending { next_action }, .. }) => {
                format!("{gate} dispatch_pending {}", next_action.kind())
            }
        }
    }
}
