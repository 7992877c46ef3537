//! What a gate's verdict rests on: results that are reused, concerns, blame, and the base's build.

mod blame;
mod concerns;
mod doctor;
mod reuse;
mod warm;

use serde_json::Value;

use crate::harness::*;

/// A test runner. Each file in `tests` is a test, and the output is TAP.
const RUNNER: &str = r#"echo 'TAP version 13'; count=0; status=0
for file in tests/*.sh; do
    count=$((count + 1))
    if sh "$file"; then echo "ok $count - $file"; else echo "not ok $count - $file"; status=1; fi
done
echo "1..$count"; exit $status
"#;
const VAT_TEST: &str = ". ./shop.sh\n[ \"$(vat 100)\" = 120 ]\n";
const SHOP: &str = "vat() { echo $(($1 * 120 / 100)); }\n";
const WRONG_SHOP: &str = "vat() { echo $(($1 * 110 / 100)); }\n";
/// A check that runs the tests, and notes on what.
const TESTS: &str = r#"run = """
[ $GATERAFT_COMMIT = $GATERAFT_BASE_COMMIT ] && note base || note change
sh run-tests.sh""""#;
const APPROVE: &str =
    r#"echo '{"verdict": "approved", "findings": [], "cost_usd": 0.25}' > "$GATERAFT_REPORT""#;

/// A cluster whose repository has a shop with one test, which passes.
fn cluster_with_tests() -> Cluster {
    let cluster = Cluster::small();
    cluster.repo.push(
        "main",
        &[("run-tests.sh", RUNNER), ("shop.sh", SHOP), ("tests/test_vat.sh", VAT_TEST)],
    );
    cluster
}

/// A further check that is a reviewer, and notes each of its runs.
fn reviewer(script: &str) -> String {
    let run = format!("note review; {script}\n{APPROVE}");
    format!("\n[[gate.check]]\nname = 'review'\ninstructions = 'Read it.'\nrun = '''{run}'''\n")
}

/// Each check of the task's last verdict, as in `review passed reused`.
fn checks(task: &Value) -> Vec<String> {
    let last = task["verdicts"].as_array().unwrap().last().unwrap();
    let describe = |check: &Value| {
        let reused = if check["reused"] == true { " reused" } else { "" };
        format!("{} {}{reused}", text(&check["name"]), text(&check["result"]))
    };
    items(&last["checks"]).map(describe).collect()
}

/// How many notes start with these words.
fn count(cluster: &Cluster, start: &str) -> usize {
    cluster.notes().iter().filter(|note| note.starts_with(start)).count()
}
