//! An agent on the protocol's own Python package, and its waits for a person.

use std::time::Duration;

use serde_json::json;

use crate::*;

const NOTE_ANSWER: &str = r#"sh:echo "$ANSWER $PPID" >> "$TEST_FOLDER/notes""#;
const APPROVE: &str = r#"say:{"verdict": "approved", "findings": []}"#;

fn command() -> String {
    format!(
        "exec '{}' '{}'",
        python().display(),
        in_repository("tests/external/tools/acp_agent.py").display()
    )
}

fn agent(steps: &[&str]) -> String {
    format!("acp = {}\nargs = {}", json!(command()), json!(steps))
}

impl Cluster {
    /// Waits for a request other than this one.
    fn next_request(&self, last: &Value) -> Value {
        eventually("a request", || {
            let request = self.json(&["approval", "list"])[0].clone();
            Some(request).filter(|request| request.is_object() && request["id"] != last["id"])
        })
    }

    fn answer(&self, verb: &str, request: &Value) -> Output {
        self.run(&["approval", verb, text(&request["id"])])
    }
}

#[test]
fn a_wait_outlasts_the_leader_the_lease_and_the_time_out_and_both_answers_resume_the_run() {
    const TIMEOUT: Duration = Duration::from_secs(15);
    let mut cluster = Cluster::with_lease(3, LEASE);
    cluster.start_worker("w1", 1);
    let steps = [
        "ask:read:README",
        NOTE_ANSWER,
        "ask:execute:make deploy",
        NOTE_ANSWER,
        "ask:fetch:the docs",
        NOTE_ANSWER,
        "sh:echo $MODEL > model",
        "cost:0.5",
    ];
    let settings =
        format!("model = 'large'\nallowed_tools = ['read']\ntimeout = '{}s'", TIMEOUT.as_secs());
    cluster.apply_check(&format!("[agent]\n{}\n{settings}", agent(&steps)), "run = 'true'");
    cluster.submit("t1", &[]);

    let first = cluster.next_request(&Value::Null);
    assert_eq!([&first["request"], &first["task"]], ["execute(make deploy)", "t1"]);
    let task = cluster.task("t1");
    assert_eq!(
        [&task["status"], &task["suspended"]["approval"]],
        [&json!("working"), &first["id"]]
    );
    cluster.kill_leader();
    std::thread::sleep(TIMEOUT);
    cluster.answer("deny", &first).ok();
    let second = cluster.next_request(&first);
    cluster.answer("allow", &first).refused_with(text(&first["id"]));
    cluster.answer("allow", &second).ok();
    let task = cluster.settles_at("t1", "awaiting_user");

    let notes = cluster.notes();
    let process = notes[0].split_once(' ').unwrap().1;
    assert_eq!(notes, ["allow", "deny", "allow"].map(|answer| format!("{answer} {process}")));
    assert_eq!(cluster.repo.git(&["show", "gateraft/t1:model"]), "large");
    assert!(task["spent_micros"] == 500_000 && task["suspended"].is_null(), "{task:#}");
}

#[test]
fn a_suspended_reviewer_shows_in_its_gate_and_starts_again_if_its_worker_dies() {
    let mut cluster = Cluster::small();
    let reviewer = agent(&["ask:execute:make", NOTE_ANSWER, APPROVE]);
    cluster.apply_check("", &format!("{reviewer}\ninstructions = 'Review it.'"));
    cluster.submit_change("t1", &[("a", "")]);

    let void = cluster.next_request(&Value::Null);
    let row = cluster.json(&["gate", "list", "shop"])[0].take();
    assert!(
        row["subagent"] == "check" && row["step"] == "in_progress" && row["suspended"] == true,
        "{row}"
    );
    cluster.kill("w1");
    cluster.start_worker("w1", 1);
    let fresh = cluster.next_request(&void);
    cluster.answer("allow", &void).refused_with(text(&void["id"]));
    cluster.answer("allow", &fresh).ok();

    assert_eq!(verdicts(&cluster.settles_at("t1", "awaiting_user")), ["qa approved"]);
    assert_eq!(cluster.notes().len(), 1);
}

#[test]
fn an_error_a_death_or_the_budget_ends_the_run() {
    let cluster = Cluster::small();
    for (id, steps, origin, cause) in [
        (
            "error",
            &["sh:touch a", "fail:Authentication required"][..],
            "agent",
            "Authentication required",
        ),
        ("costly", &["cost:6", "ask:read:a", "sh:touch a"], "budget", "stopped"),
    ] {
        cluster.apply_check(&format!("[agent]\n{}", agent(steps)), "run = 'true'");
        cluster.submit(id, &[]);
        cluster.blocks(id, origin, cause);
    }
    let dying = agent(&[APPROVE, "sh:kill -KILL $PPID"]);
    cluster.apply_check("", &format!("{dying}\ninstructions = 'Review it.'"));
    cluster.submit_change("dies", &[("a", "")]);
    cluster.blocks("dies", "infra", "signal");
}

#[test]
fn its_example_works_as_it_stands() {
    let mut cluster = Cluster::start(1);
    cluster.sandbox = None;
    cluster.start_worker("w1", 4);
    cluster.link_tools();
    fs::copy(in_repository("tests/external/tools/acp_agent.py"), cluster.path("bin/agent.py"))
        .unwrap();
    let command =
        format!("exec '{}' '{}'", python().display(), cluster.path("bin/agent.py").display());
    let write = r#"sh:case $PROMPT in *B307*) echo "int(input())" ;; *) echo "eval(input())" ;; esac > a.py"#;
    install(
        &cluster.path("bin/my-agent"),
        &format!("{command} ask:edit:a.py 'ask:execute:make test' '{write}'"),
    );
    cluster.repo.push("main", &[("Makefile", "test:\n\ttest -e a.py\n")]);
    cluster.apply("shop", &example("acp"));

    cluster.submit("t1", &[]);
    let task = cluster.settles_at("t1", "awaiting_user");

    assert_eq!(
        verdicts(&task),
        ["qa approved", "secops changes_requested", "qa approved", "secops approved"]
    );
}
