//! Tests of what admission accepts and refuses, and of the config that it builds.

use gateraft_proto::capability;
use gateraft_proto::v1::agent_tool::Program;
use gateraft_proto::v1::check::Kind;
use gateraft_proto::v1::scan::Scanner;
use gateraft_statemachine::{
    AttemptId, Budget, Capabilities, Capability, ClientCommand, Command, Decision, Failure,
    Finding, ImportMode, Incarnation, Money, ProjectConfig, State, StoredConfig,
    SubmittedPullRequest, TaskEdit, TaskKey, TaskSpec, Verdict, WorkerId,
};

use super::*;

fn tool(program: Program) -> Option<pb::AgentTool> {
    Some(pb::AgentTool { program: Some(program), ..Default::default() })
}

/// A project that sets every key of format 1, and has a check of every kind.
fn full_project() -> pb::Project {
    let texts = |text: &str| vec![text.to_owned()];
    let access = Some(pb::Access { pass_env: texts("NPM_*"), network: Some(true) });
    let scan = |scanner, rules| {
        Kind::Scan(pb::Scan { scanner: Some(scanner), rules, ..Default::default() })
    };
    let review =
        |program| Kind::Review(pb::Review { agent: tool(program), instructions: "x".into() });
    let kinds = [
        Kind::Run("make".into()),
        Kind::Junit("pytest".into()),
        Kind::Builtin("secrets".into()),
        scan(Scanner::Run("bandit".into()), Vec::new()),
        scan(Scanner::Preset("semgrep".into()), texts("rules.yml")),
        scan(Scanner::Preset("gitleaks".into()), Vec::new()),
        review(Program::Run("review".into())),
        review(Program::Acp("agent".into())),
        review(Program::Preset("claude".into())),
        review(Program::Preset("aider".into())),
    ];
    let check = |(number, kind)| pb::Check {
        name: format!("check {number}"),
        kind: Some(kind),
        ..Default::default()
    };
    let mut checks: Vec<_> = kinds.into_iter().enumerate().map(check).collect();
    (checks[0].retries, checks[0].timeout_ms, checks[0].optional) = (1, Some(5), true);
    (checks[0].paths, checks[0].access) = (texts("src/"), access.clone());
    checks[2].ignore = vec![pb::Exception { rule: Some("aws".into()), path: Some("a".into()) }];
    let later = checks.split_off(3);
    pb::Project {
        name: "shop".into(),
        repo: "/repo".into(),
        handoff_repo: Some("/handoff".into()),
        setup: Some("npm ci".into()),
        access: access.clone(),
        protected_paths: texts("ci/"),
        labels: texts("Linux"),
        agent: Some(pb::Agent {
            tool: Some(pb::AgentTool {
                program: Some(Program::Preset("codex".into())),
                model: Some("large".into()),
                args: texts(""),
                max_iterations: Some(9),
                price: Some(pb::Price { input_micros: 3, output_micros: 15, ..Default::default() }),
                ..Default::default()
            }),
            access,
            ..Default::default()
        }),
        gates: vec![
            pb::Gate { name: "qa".into(), checks, labels: texts("gpu") },
            pb::Gate { name: "secops".into(), checks: later, labels: Vec::new() },
        ],
        github: Some(pb::GitHub {
            repository: "acme/shop".into(),
            merge_method: Some("Rebase".into()),
            ..Default::default()
        }),
        ..Default::default()
    }
}

fn admit(change: impl FnOnce(&mut pb::Project)) -> Result<ProjectConfig, Invalid> {
    let mut project = full_project();
    change(&mut project);
    admit_project(project, |_| Ok(())).map(|(_, config)| config)
}

fn intake(label: &str) -> Option<pb::Intake> {
    Some(pb::Intake { label: label.into() })
}

fn names(capabilities: &Capabilities) -> String {
    Vec::from_iter(capabilities.iter().map(Capability::as_str)).join(" ")
}

/// If the two differed, the same config would count as changed after the barrier, and its approvals
/// would be void.
#[test]
fn an_admitted_config_equals_its_migration_from_format_1() {
    for config in [admit(|_| {}), admit(|it| (it.agent, it.github, it.setup) = (None, None, None))]
    {
        let config = config.unwrap();
        let stored = State::default().config_to_store(config.clone()).unwrap();
        assert!(matches!(stored, StoredConfig::Format1(_)));
        assert_eq!(*stored.get(), config);
    }
}

#[test]
fn format_1_has_no_place_for_a_new_preset_or_for_a_config_that_it_would_refuse_as_too_large() {
    let with_preset =
        admit(|it| it.agent.as_mut().unwrap().tool = tool(Program::Preset("new".into())));
    assert!(State::default().config_to_store(with_preset.unwrap()).is_none());

    let mut project = full_project();
    project.protected_paths.clear();
    let room = limits::PROJECT_BYTES - prost::Message::encoded_len(&project);
    // An entry takes 3 bytes beside its text, in the API's encoding as in that of format 1.
    let large = admit(|it| it.protected_paths = vec!["x".repeat(room / 500 - 3); 500]);
    assert!(State::default().config_to_store(large.unwrap()).is_none());
}

#[test]
fn format_1_has_no_place_for_gitea_for_intake_or_for_an_app() {
    let changes: [fn(&mut pb::Project); 3] = [
        |it| (it.repo, it.gitea) = ("https://git.example/acme/shop".into(), it.github.take()),
        |it| it.intake = intake("ai"),
        |it| it.github.as_mut().unwrap().app_id = Some(7),
    ];
    for change in changes {
        assert!(State::default().config_to_store(admit(change).unwrap()).is_none());
    }
}

#[test]
fn the_api_of_gitea_is_found_from_the_repository_or_from_the_address_of_the_site() {
    for (repo, given, expected) in [
        ("https://git.example/acme/shop.git", None, "https://git.example/api/v1"),
        ("https://bot@git.example:8443/Acme/Shop/", None, "https://git.example:8443/api/v1"),
        ("https://example.org/git/acme/shop", None, "https://example.org/git/api/v1"),
        (
            "git@git.example:acme/shop.git",
            Some("https://web.example/"),
            "https://web.example/api/v1",
        ),
        ("/srv/shop.git", Some("https://web.example/api/v1/"), "https://web.example/api/v1"),
    ] {
        let config = admit(|it| {
            (it.repo, it.gitea) = (repo.into(), it.github.take());
            it.gitea.as_mut().unwrap().api_url = given.map(Into::into);
        });
        let table = crate::convert::forge(&config.unwrap().forge.unwrap()).unwrap();
        assert_eq!((table.api_url(), table.token_env()), (expected, "GITEA_TOKEN"), "{repo}");
    }
}

#[test]
fn each_step_needs_the_capabilities_of_what_it_runs() {
    let config = admit(|_| {}).unwrap();
    assert_eq!(names(&config.agent.unwrap().capabilities), "preset.codex setup step.dev");
    assert_eq!(
        names(&config.gates[0].capabilities),
        "builtin.secrets check.junit check.run protected_paths setup step.gate"
    );
    assert_eq!(
        names(&config.gates[1].capabilities),
        "agent.acp agent.run check.review check.scan preset.aider preset.claude preset.gitleaks \
         preset.semgrep setup step.gate"
    );
    assert_eq!(Vec::from_iter(config.gates.iter().map(|gate| gate.has_reviewer)), [false, true]);
}

#[test]
fn the_api_and_the_state_machine_spell_capabilities_alike() {
    let is_named = |name: &&str| name.starts_with("preset.") || name.starts_with("builtin.");
    let of_format_1 = Capabilities::of_format_1().iter().map(Capability::as_str);
    assert!(
        of_format_1.filter(|name| !is_named(name)).all(|name| capability::FIXED.contains(&name))
    );
}

#[test]
fn a_wrong_value_in_a_config_is_refused_under_its_key() {
    type Change = fn(&mut pb::Project);
    fn agent(project: &mut pb::Project) -> &mut pb::Agent {
        project.agent.as_mut().unwrap()
    }
    fn github(project: &mut pb::Project) -> &mut pb::GitHub {
        project.github.as_mut().unwrap()
    }
    fn zero() -> Option<pb::Budget> {
        Some(pb::Budget { limit: Some(pb::budget::Limit::Micros(0)) })
    }
    let cases: &[(&str, Change)] = &[
        ("project", |it| it.name = "a b".into()),
        ("repo", |it| it.repo = "--upload-pack=x".into()),
        ("handoff_repo", |it| it.handoff_repo = Some(" ".into())),
        ("base", |it| it.base = Some("GateRaft/x".into())),
        ("task_budget_usd", |it| it.task_budget = zero()),
        ("daily_budget_usd", |it| it.daily_budget = zero()),
        ("max_gate_corrections", |it| it.max_gate_corrections = Some(101)),
        ("setup", |it| it.setup = Some("\0".into())),
        ("setup_timeout", |it| it.setup_timeout_ms = Some(0)),
        ("pass_env.0", |it| it.access.as_mut().unwrap().pass_env[0] = "A=b".into()),
        ("protected_paths.0", |it| it.protected_paths[0].clear()),
        ("labels", |it| it.labels = (0..65).map(|number| number.to_string()).collect()),
        ("agent.run", |it| agent(it).tool = None),
        ("agent.model", |it| {
            agent(it).tool.as_mut().unwrap().program = Some(Program::Run("x".into()))
        }),
        ("agent.max_iterations", |it| agent(it).tool.as_mut().unwrap().max_iterations = Some(0)),
        ("agent.allowed_tools.0", |it| {
            agent(it).tool = tool(Program::Acp("x".into()));
            agent(it).tool.as_mut().unwrap().allowed_tools = vec!["Bash".into()];
        }),
        ("agent.timeout", |it| agent(it).timeout_ms = Some(limits::TIMEOUT_MS + 1)),
        ("agent.modules.1", |it| agent(it).modules = vec!["a".into(), "a".into()]),
        ("agent.modules.0", |it| agent(it).modules = vec!["a-2".into(), "a".into()]),
        ("agent.parallel", |it| agent(it).parallel = Some(0)),
        ("github.repository", |it| github(it).repository = "shop".into()),
        ("github.api_url", |it| github(it).api_url = Some("http://git.example".into())),
        ("github.token_env", |it| github(it).token_env = Some("ghp_pasted".into())),
        ("github.token_env", |it| it.access.as_mut().unwrap().pass_env[0] = "GITHUB_TOKEN".into()),
        ("github.merge_method", |it| github(it).merge_method = Some("fast".into())),
        ("github.poll_interval", |it| github(it).poll_interval_ms = Some(999)),
        ("gitea", |it| it.gitea = it.github.clone()),
        ("gitea.api_url", |it| it.gitea = it.github.take()),
        ("gitea.app_id", |it| {
            github(it).app_id = Some(7);
            github(it).api_url = Some("https://git.example".into());
            it.gitea = it.github.take();
        }),
        ("intake", |it| (it.intake, it.github) = (intake("ai"), None)),
        ("intake", |it| (it.intake, it.agent) = (intake("ai"), None)),
        ("intake.label", |it| it.intake = intake("")),
        ("intake.label", |it| it.intake = intake("ai,bug")),
        ("intake.label", |it| it.intake = intake(&"x".repeat(limits::ISSUE_LABEL_BYTES + 1))),
        ("gate", |it| it.gates.clear()),
        ("gate.1.name", |it| it.gates[1].name = "qa".into()),
        ("gate.1", |it| it.gates[1].checks.clear()),
        ("gate.0.check.1.name", |it| it.gates[0].checks[1].name = "check 0".into()),
        ("gate.0.check.1.run", |it| it.gates[0].checks[1].kind = None),
        ("gate.0.check.0.retries", |it| it.gates[0].checks[0].retries = 11),
        ("gate.0.check.0.ignore", |it| {
            it.gates[0].checks[0].ignore = it.gates[0].checks[2].ignore.clone()
        }),
        ("gate.0.check.2.ignore.0", |it| it.gates[0].checks[2].ignore = vec![Default::default()]),
        ("gate.1.check.3.retries", |it| it.gates[1].checks[3].retries = 1),
        ("project", |it| it.protected_paths = vec!["x".repeat(2000); 1000]),
    ];
    for (key, change) in cases {
        assert_eq!(admit(change).map(drop).map_err(|invalid| invalid.field), Err(key.to_string()));
    }
}

#[test]
fn a_command_is_admitted_up_to_each_limit_and_not_beyond() {
    let task = || TaskKey { project: "shop".parse().unwrap(), task: "t".parse().unwrap() };
    let attempt_id = AttemptId { sequence: 1, cluster: Incarnation(1) };
    let client = |request| Command::Client { id: "1".parse().unwrap(), by: None, request };
    let ids = |count| (0..count).map(|number: usize| number.to_string().parse().unwrap());
    let spec = |title, prompt, after| TaskSpec {
        title: "x".repeat(title),
        prompt: "x".repeat(prompt),
        after: ids(after).collect(),
        ..TaskSpec::default()
    };
    let submit = |spec: TaskSpec| client(ClientCommand::Submit { task: task(), spec: spec.into() });
    let verdict = |findings, bytes| {
        let (check, message) = ("c".parse().unwrap(), "x".repeat(bytes));
        let finding =
            Finding { check, message, file: None, line: None, rule: None, severity: None };
        let verdict = Verdict {
            attempt_id,
            gate: "qa".parse().unwrap(),
            commit: "a".repeat(40).parse().unwrap(),
            decision: Decision::ChangesRequested,
            findings: vec![finding; findings],
            skipped: Vec::new(),
            evidence: Default::default(),
        };
        Command::RecordGateVerdict { task: task(), verdict: verdict.into() }
    };
    type OfSize<'a> = &'a dyn Fn(usize) -> Command;
    let cases: &[(&str, usize, OfSize)] = &[
        ("title", limits::TITLE_BYTES, &|n| submit(spec(n, 0, 0))),
        ("prompt", limits::PROMPT_BYTES, &|n| submit(spec(1, n, 0))),
        ("after", limits::DEPENDENCIES, &|n| submit(spec(1, 0, n))),
        ("the backlog", limits::IMPORTED_TASKS, &|n| {
            let tasks = ids(n).map(|id| (id, spec(1, 0, 0).into())).collect();
            client(ClientCommand::Import { project: task().project, tasks, mode: ImportMode::Add })
        }),
        ("comment", limits::NOTE_BYTES, &|n| {
            client(ClientCommand::RequestChanges { task: task(), comment: "x".repeat(n).into() })
        }),
        ("commit", 64, &|n| {
            client(ClientCommand::Merge {
                task: task(),
                commit: Some("a".repeat(n)),
                accepts_concerns: false,
            })
        }),
        ("quota", limits::LARGEST_QUOTA as usize, &|n| {
            client(ClientCommand::Configure { retention_ms: None, quota_bytes: Some(n as u64) })
        }),
        ("slots", limits::WORKER_SLOTS as usize, &|n| Command::RegisterWorker {
            worker: WorkerId { name: "w".parse().unwrap(), incarnation: Incarnation(1) },
            slots: n as u32,
            labels: Labels::new(),
            replaces: None,
        }),
        ("verdict", limits::FINDINGS, &|n| verdict(n, 1)),
        ("findings", limits::FINDINGS_BYTES, &|n| verdict(1, n)),
        ("reason", limits::REASON_BYTES, &|n| Command::RecordFailure {
            task: task(),
            attempt_id,
            failure: Failure::Infra,
            reason: "x".repeat(n),
        }),
    ];
    for (field, limit, command) in cases {
        assert_eq!(check_command(&command(*limit)), Ok(()));
        assert_eq!(check_command(&command(limit + 1)).unwrap_err().field, *field);
    }
}

#[test]
fn a_command_that_makes_no_sense_is_refused() {
    let task = || TaskKey { project: "shop".parse().unwrap(), task: "t".parse().unwrap() };
    let field = |request| {
        let command = Command::Client { id: "1".parse().unwrap(), by: None, request };
        check_command(&command).unwrap_err().field
    };
    let new = pb::NewTask { id: "t".into(), title: "A".into(), ..Default::default() };
    let twice = pb::ImportTasksRequest {
        project: "shop".into(),
        tasks: vec![new.clone(); 2],
        ..Default::default()
    };
    assert_eq!(field(convert::import(twice).unwrap()), "task.1.id");

    let spec = TaskSpec {
        branch: Some("fix".parse().unwrap()),
        pull_request: Some(SubmittedPullRequest { number: 1, allows_fork: false }),
        ..convert::spec(new).unwrap()
    };
    assert_eq!(field(ClientCommand::Submit { task: task(), spec: spec.into() }), "branch");

    let (budget, max_gate_corrections) = (Some(Budget::Limited(Money::default())), None);
    let unblock = ClientCommand::Unblock {
        task: task(),
        budget,
        max_gate_corrections,
        note: None,
        fresh: false,
    };
    assert_eq!(field(unblock), "budget");

    let edit = |edit: TaskEdit| field(ClientCommand::Edit { task: task(), edit: edit.into() });
    assert_eq!(edit(TaskEdit { budget, ..TaskEdit::default() }), "budget");
    assert_eq!(edit(TaskEdit { title: Some(" ".into()), ..TaskEdit::default() }), "title");
    assert_eq!(edit(TaskEdit { priority: Some(i32::MIN), ..TaskEdit::default() }), "priority");
}
