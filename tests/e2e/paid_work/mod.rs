//! An agent's work outlives its run, and no finished run is bought again.

mod backlog;
mod credit;
mod drafts;
mod outages;
mod speaking;

use std::fs;

use serde_json::Value;

use crate::harness::*;

/// What every agent here starts with. It notes the task and the parts that it has found, and keeps
/// its prompt. `report` writes its report with a cost and any further keys.
const START: &str = r#"
note $GATERAFT_TASK $(cat "$GATERAFT_TASK" 2> /dev/null)
cp "$GATERAFT_PROMPT_FILE" "$TEST_FOLDER/prompt-$GATERAFT_TASK"
add() { echo "$1" >> "$GATERAFT_TASK"; }
has() { grep -q "$1" "$GATERAFT_TASK" 2> /dev/null; }
report() { echo "{\"cost_usd\": $1${2:+, $2}}" > "$GATERAFT_REPORT"; }
report 0.01
"#;

/// The `[agent]` table of an agent that runs this script after [`START`].
fn agent(script: &str) -> String {
    format!("[agent]\nrun = '''{START}{script}\n'''\n")
}

/// Applies `shop` with that agent and a check that passes.
fn apply_agent(cluster: &Cluster, script: &str) {
    cluster.apply_check(&agent(script), "run = 'true'");
}

fn last_prompt(cluster: &Cluster, id: &str) -> String {
    fs::read_to_string(cluster.path(format!("prompt-{id}"))).unwrap()
}

/// A file as the task's branch has it.
fn file_of(cluster: &Cluster, id: &str, file: &str) -> String {
    cluster.repo.git(&["show", &format!("gateraft/{id}:{file}")])
}

fn unblock(cluster: &Cluster, id: &str, flags: &[&str]) {
    cluster.run(&[&["task", "unblock", "shop", id], flags].concat()).ok();
}

/// Waits until the task waits for something that these words describe.
#[track_caller]
fn await_wait(cluster: &Cluster, id: &str, words: &str) -> Value {
    eventually(words, || {
        let task = cluster.task(id);
        task["waiting_for"].as_str().is_some_and(|it| it.contains(words)).then_some(task)
    })
}

/// Has the remote refuse each push of a ref that matches the pattern, until `release("pushes")`.
fn refuse_pushes(cluster: &Cluster, pattern: &str) {
    let script = format!(
        "grep -q '{pattern}' && [ ! -e ../released-pushes ] || exit 0\necho 'the disk quota is used up'; exit 1"
    );
    install(&cluster.repo.remote.join("hooks/pre-receive"), &script);
}
