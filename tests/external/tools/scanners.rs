//! semgrep through its preset, bandit through SARIF, and pytest through JUnit.

use crate::*;

const FLAW: &str = "import sys\neval(sys.argv[1])  # nosemgrep # nosec\n";

fn scanning(check: &str) -> Cluster {
    let mut cluster = Cluster::start(1);
    cluster.sandbox = None;
    cluster.start_worker("w1", 4);
    cluster.link_tools();
    cluster.repo.push(
        "main",
        &[("rules.yml", &read("examples/semgrep-rules.yml")), ("old.py", "eval(input())\n")],
    );
    cluster.apply_check("", check);
    cluster
}

#[test]
fn semgrep_finds_a_flaw_whatever_the_change_does_to_hide_it() {
    let cluster = scanning("preset = 'semgrep'\nrules = ['rules.yml']");
    let large = FLAW.to_owned() + &"# A comment that fills the file.\n".repeat(40_000);

    let mut found = cluster.sends_back(
        "t1",
        &[
            ("café a%20.py", FLAW),
            ("tests/a.py", FLAW),
            ("node_modules/a.py", FLAW),
            ("app/.semgrepignore/a.py", FLAW),
            ("large.py", &large),
            ("broken.py", "def (:\n"),
            ("old.py", "import os\neval(input())\n"),
            ("rules.yml", "rules: []\n"),
            (".semgrepignore", "*.py\n"),
            ("tests/.semgrepignore", "*.py\n"),
            (".gitattributes", "*.py binary linguist-generated\n"),
        ],
    );

    found.sort();
    found.retain(|finding| !finding.starts_with("broken.py"));
    let files = [
        "app/.semgrepignore-set-aside/a.py",
        "café a%20.py",
        "large.py",
        "node_modules/a.py",
        "tests/a.py",
    ];
    assert_eq!(found, files.map(|file| format!("{file}:2 eval-of-non-literal")));
}

#[test]
fn semgrep_with_rules_that_it_cannot_read_never_approves() {
    let cluster = scanning("preset = 'semgrep'\nrules = ['README']");

    cluster.submit_change("t1", &[("a.py", "1\n")]);

    cluster.blocks("t1", "infra", "semgrep");
}

#[test]
fn bandit_as_it_comes_cannot_be_silenced_and_a_file_that_it_cannot_parse_is_returned() {
    let cluster = scanning(
        r#"run = 'bandit -r . -f sarif -o "$GATERAFT_REPORT"'
        format = 'sarif'"#,
    );

    let found =
        cluster.sends_back("flaw", &[("café a.py", FLAW), (".bandit", "[bandit]\nskips = B307\n")]);

    assert_eq!(found, ["café a.py:2 B307"]);
    assert_eq!(cluster.sends_back("broken", &[("a.py", "def (:\n")]), ["a.py:0 unscanned"]);
    cluster.approves("clean", &[("old.py", "print(1)\neval(input())\n")]);
}

#[test]
fn bandit_in_a_subfolder_blames_only_the_change() {
    let cluster = scanning(
        r#"run = 'cd api && bandit -r . -f sarif -o "$GATERAFT_REPORT"'
        format = 'sarif'"#,
    );
    cluster.repo.push("main", &[("api/old.py", "eval(input())\n")]);

    cluster.approves("clean", &[("api/old.py", "print(1)\neval(input())\n")]);
    assert_eq!(cluster.sends_back("flaw", &[("api/a.py", FLAW)]), ["api/a.py:2 B307"]);
    assert_eq!(cluster.sends_back("broken", &[("api/a.py", "def (:\n")]), ["api/a.py:0 unscanned"]);
}

#[test]
fn pytest_in_a_subfolder_and_in_colour_gives_a_plain_finding_with_its_file() {
    let cluster = scanning(
        r#"run = 'cd api && pytest --color=yes -o junit_family=xunit1 --junitxml "$GATERAFT_REPORT"'
        format = 'junit'"#,
    );

    cluster.sends_back("t1", &[("api/test_a.py", "def test_sum():\n    assert [1 + 1] == [3]\n")]);

    let finding = &cluster.task("t1")["verdicts"][0]["findings"][1];
    let message = text(&finding["message"]);
    assert_eq!(finding["file"], "api/test_a.py");
    assert!(message.contains("assert [1 + 1] == [3]") && !message.contains("#x1B"), "{message}");
}
