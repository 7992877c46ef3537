//! Checks that a report decides: SARIF and JUnit.

use std::fs;

use serde_json::{Value, json};

use crate::harness::*;

/// A scanner that reports `eval` as an error and `todo` as a note. It obeys `nosec` and
/// `.scanignore`, and an `eval` is safe in a file that says `guard`.
const SCANNER: &str = r#"
for file in *.py; do
    grep -qxF "$file" .scanignore 2> /dev/null || grep -q guard "$file" || grep -Hn -e eval -e todo "$file"
done | grep -v nosec | while IFS=: read -r file line code; do
    case $code in *eval*) rule=eval level=error ;; *) rule=todo level=note ;; esac
    printf '{"ruleId":"%s","level":"%s","message":{"text":"found %s"},"locations":[{"physicalLocation":' $rule $level $rule
    printf '{"artifactLocation":{"uri":"%s"},"region":{"startLine":%s}}}]}\n' "$file" "$line"
done | paste -sd, - | { read -r results
    echo "{\"version\":\"2.1.0\",\"runs\":[{\"tool\":{\"driver\":{\"name\":\"s\"}},\"results\":[$results]}]}"
} > "$GATERAFT_REPORT"
! grep -q ruleId "$GATERAFT_REPORT""#;

fn scanning(settings: &str) -> Cluster {
    let cluster = Cluster::small();
    install(&cluster.path("bin/scanner"), SCANNER);
    cluster.repo.push("main", &[("old.py", "a\neval\n"), ("safe.py", "guard\neval\n")]);
    cluster.apply_check("", &format!("run = 'scanner'\nformat = 'sarif'\n{settings}"));
    cluster
}

#[test]
fn only_what_the_change_brings_in_counts() {
    let cluster = scanning("");

    cluster.approves("moves", &[("old.py", "new\nlines\na\neval\n"), ("note.py", "todo\n")]);
    assert_eq!(cluster.sends_back("adds", &[("old.py", "eval 2\na\neval\n")]), ["old.py:1 eval"]);
    assert_eq!(cluster.sends_back("removes", &[("safe.py", "eval\n")]), ["safe.py:1 eval"]);

    let finding = &cluster.task("adds")["verdicts"][0]["findings"][0];
    assert_eq!([&finding["severity"], &finding["message"]], ["error", "found eval"]);
}

#[test]
fn the_project_sets_the_severity_the_count_and_the_exceptions() {
    let cluster =
        scanning("severity = 'note'\ncount = 'all'\nignore = [{ rule = 'eval', path = 'gen_*' }]");

    let found = cluster.sends_back("t1", &[("gen_a.py", "eval\ntodo\n")]);

    assert_eq!(found, ["old.py:2 eval", "gen_a.py:2 todo"]);
}

#[test]
fn a_flaw_that_is_moved_out_of_an_exception_counts_and_removed_settings_come_back() {
    let cluster = scanning("");
    cluster.repo.push("main", &[("gen_a.py", "a\nb\neval\n"), (".bandit", "strict\n")]);
    cluster.apply_check(
        "",
        "run = 'note $(cat .bandit); scanner'\nformat = 'sarif'\nignore = [{ path = 'gen_*' }]",
    );
    git(&cluster.repo.checkout, &["mv", "gen_a.py", "app.py"]);
    git(&cluster.repo.checkout, &["rm", ".bandit"]);
    cluster.repo.push("t1", &[]);

    cluster.submit("t1", &["--branch", "t1"]);

    assert_eq!(
        findings(&cluster.settles_at("t1", "changes_requested")["verdicts"][0]),
        ["app.py:3 eval"]
    );
    assert_eq!(cluster.notes()[0], "strict");
}

#[test]
fn a_change_cannot_silence_a_scanner() {
    let cluster = scanning("");
    let config = "project = 'shop'\nrepo = '.'\n[[gate]]\nname = 'qa'\ncheck = [{ name = 'check', run = 'true' }]";
    // The other files are not UTF-16, and git reads them again if they are as new as its index.
    let attributes = "*.py binary export-ignore\nnew.py working-tree-encoding=UTF-16LE\n";

    for (id, code, (name, content)) in [
        ("comment", "eval # nosec\n", ("README", "A shop.\n")),
        ("ignore-file", "eval\n", (".scanignore", "new.py\n")),
        ("config", "eval\n", ("gateraft.toml", config)),
        ("attributes", "e\0v\0a\0l\0\n\0", (".gitattributes", attributes)),
    ] {
        assert_eq!(
            cluster.sends_back(id, &[("new.py", code), (name, content)]),
            ["new.py:1 eval"],
            "{id}"
        );
    }
}

#[test]
fn a_scan_that_did_not_run_to_its_end_never_approves() {
    let cluster = Cluster::small();
    let run = |more: &str| {
        format!(
            r#"echo '{{"version":"2.1.0","runs":[{{"tool":{{"driver":{{"name":"s"}}}},"results":[]{more}}}]}}' > "$GATERAFT_REPORT""#
        )
    };
    let clean = run("");
    let cases = [
        ("missing", "no-such-scanner".into(), "not found"),
        ("crash", format!("{clean}; kill -SEGV $$"), "signal"),
        ("slow", format!("{clean}; hold never"), "timed out"),
        ("fatal", format!("{clean}; exit 2"), "no result, and yet"),
        ("unbuilt", format!("{clean}; exit 1"), "no result, and yet"),
        ("absent", "true".into(), "wrote none"),
        ("empty", r#": > "$GATERAFT_REPORT""#.into(), "empty"),
        ("cut", format!(r#"{clean}; truncate -s -4 "$GATERAFT_REPORT""#), "EOF"),
        ("failed", run(r#","invocations":[{"executionSuccessful":false}]"#), "run failed"),
    ];
    for (id, script, _) in &cases {
        let timeout = if *id == "slow" { "1s" } else { "10m" };
        cluster.apply_check(
            "",
            &format!("run = '''{script}'''\nformat = 'sarif'\ntimeout = '{timeout}'"),
        );
        cluster.submit_change(id, &[("a.py", "1\n")]);
        until("the task to start", || cluster.task(id)["attempts"][0].is_object());
    }
    cluster.apply_check("", "run = 'no-such-scanner'\nformat = 'sarif'\noptional = true");

    let skipped = cluster.approves("optional", &[("a.py", "1\n")])["verdicts"][0]["skipped"].take();

    assert!(skipped[0]["check"] == "check" && text(&skipped[0]["reason"]).contains("optional"));
    assert!(cluster.run(&["task", "show", "shop", "optional"]).ok().contains("skipped"));
    cases.iter().for_each(|(id, _, cause)| drop(cluster.blocks(id, "infra", cause)));
}

#[test]
fn gitleaks_gets_no_settings_from_the_change() {
    let cluster = Cluster::small();
    let report = concat!(env!("CARGO_MANIFEST_DIR"), "/../worker/tests/fixtures/gitleaks.sarif");
    let script = format!(
        r#"{{ echo "$*"; LC_ALL=C ls -A; }} > "$TEST_FOLDER/seen"; cp '{report}' "$GATERAFT_REPORT""#
    );
    install(&cluster.path("bin/gitleaks"), &script);
    cluster.apply_check("", "preset = 'gitleaks'\nseverity = 'error'");

    let found = cluster.sends_back("t1", &[(".gitleaksignore", "x"), (".gitleaks.toml", "x")]);

    let seen = fs::read_to_string(cluster.path("seen")).unwrap();
    let (args, files) = seen.split_once('\n').unwrap();
    assert!(["--ignore-gitleaks-allow", "--redact", "--config"].iter().all(|f| args.contains(f)));
    assert_eq!(files, ".git\n.gitleaks.toml-set-aside\n.gitleaksignore-set-aside\nREADME\n");
    assert!(!found.is_empty());
}

#[test]
fn a_junit_report_names_the_failed_tests_to_the_agent() {
    let cluster = Cluster::small();
    let report = r#"<testsuite><testcase classname="cart" name="adds"/>
        <testcase classname="cart" name="rounds"><failure message="1.99 != 2"/></testcase></testsuite>"#;
    fs::write(cluster.path("failed.xml"), report).unwrap();
    cluster.apply_check(
        r#"agent.run = 'cp "$GATERAFT_PROMPT_FILE" prompt'"#,
        r#"format = 'junit'
        run = '''cp "$TEST_FOLDER/failed.xml" "$GATERAFT_REPORT"
            if grep -q "1.9[9]" prompt; then sed -i 's/<failure[^>]*>//' "$GATERAFT_REPORT"; fi'''"#,
    );

    cluster.submit("t1", &[]);
    let task = cluster.settles_at("t1", "awaiting_user");

    assert_eq!(verdicts(&task), ["qa changes_requested", "qa approved"]);
    let prompt = cluster.repo.git(&["show", "gateraft/t1:prompt"]);
    assert!(
        prompt.contains("rounds") && prompt.contains("1.99 != 2") && !prompt.contains("adds"),
        "{prompt}"
    );
    assert_eq!(task["verdicts"][1]["skipped"], json!([]));
}

#[test]
fn a_folder_of_junit_reports_from_a_subfolder_is_read_as_one() {
    let cluster = Cluster::small();
    let suite = |case: &str| format!("<testsuite>{case}</testsuite>");
    let (passed, disabled) = (suite("<testcase/>"), suite("<testcase status='notrun'/>"));
    let failed = suite(
        "<testcase name='t' file='Cart.java' line='4'><failure>&#27;[31mno&#27;[0m</failure></testcase>",
    );
    cluster.repo.push("main", &[("api/Cart.java", ""), ("api/out/a.xml", &disabled)]);
    cluster.apply_check("", "run = 'cd api; cp -r out \"$GATERAFT_REPORT\"'\nformat = 'junit'");

    cluster.submit_change("idle", &[("api/out/a.txt", "1 skipped\n")]);
    cluster.approves("passes", &[("api/out/b.xml", &passed)]);
    let found =
        cluster.sends_back("fails", &[("api/out/b.xml", &passed), ("api/out/it/c.xml", &failed)]);

    assert_eq!(found, ["api/Cart.java:4 check"]);
    assert_eq!(
        cluster.task("fails")["verdicts"][0]["findings"][1]["message"],
        "the test t failed: no"
    );
    cluster.blocks("idle", "infra", "no test that ran");
}

#[test]
fn a_scanner_in_a_subfolder_blames_only_the_change() {
    let cluster = scanning("");
    cluster.repo.push("main", &[("api/old.py", "eval\n"), ("web/old.py", "a\nb\neval\n")]);
    let apply = |run: &str| {
        let ignore = "ignore = [{ path = 'api/gen_*' }]";
        cluster.apply_check("", &format!("run = '''{run}'''\nformat = 'sarif'\n{ignore}"));
    };

    apply("cd api && scanner");
    cluster.approves("moves", &[("api/old.py", "a\neval\n"), ("old.py", "other\n")]);
    assert_eq!(
        cluster.sends_back("rewrites", &[("api/old.py", "eval 2\n")]),
        ["api/old.py:1 eval"]
    );

    install(&cluster.path("bin/scan-api"), "cd api && scanner");
    apply("scan-api");
    cluster.approves("excused", &[("api/gen_a.py", "eval\n"), ("api/old.py", "a\neval\n")]);
    assert_eq!(cluster.sends_back("adds", &[("api/new.py", "eval\n")]), ["api/new.py:1 eval"]);

    git(&cluster.repo.checkout, &["reset", "--hard", &cluster.repo.tip("main")]);
    cluster.repo.push("main", &[("api/a.py", "eval\n"), ("web/b.py", "eval\n")]);
    apply(
        r#"all=$GATERAFT_REPORT; mkdir "$all"
        for part in api web; do (cd $part; GATERAFT_REPORT=$all/$part.sarif scanner); done"#,
    );
    let found = cluster.sends_back("both", &[("web/old.py", "eval 2\na\nb\neval\n")]);
    assert_eq!(found, ["web/old.py:1 eval"]);
}

#[test]
fn a_folder_that_a_script_enters_unseen_hides_no_result_behind_a_namesake_at_the_top() {
    let cluster = scanning("");
    cluster.repo.push("main", &[("api/old.py", "eval\n"), ("old.py", "other\n")]);
    install(&cluster.path("bin/scan-api"), "cd api && scanner");
    cluster.apply_check("", "run = 'scan-api'\nformat = 'sarif'");

    cluster.approves("moves", &[("api/old.py", "a\neval\n")]);
    assert_eq!(cluster.sends_back("rewrites", &[("api/old.py", "eval 2\n")]), ["old.py:1 eval"]);
}

/// A report of one run, for a scanner that copies a file of the commit.
fn sarif(run: Value) -> String {
    json!({"version": "2.1.0", "runs": [run]}).to_string()
}

fn about(file: &str, level: &str, text: &str) -> Value {
    let locations = json!([{"physicalLocation": {"artifactLocation": {"uri": file}}}]);
    json!({"ruleId": "R1", "level": level, "message": {"text": text}, "locations": locations})
}

#[test]
fn a_result_without_a_line_is_compared_by_its_message_and_ranked_by_its_score() {
    let cluster = Cluster::small();
    let lock = |packages: &[&str]| {
        let rule = json!({"id": "R1", "properties": {"security-severity": "8.1"}});
        let text = |name| format!("\u{1b}[1m{name}\u{1b}[0m in TOP/deps.lock");
        let results: Vec<_> =
            packages.iter().map(|it| about("deps.lock", "warning", &text(it))).collect();
        sarif(json!({"tool": {"driver": {"rules": [rule]}}, "results": results}))
    };
    cluster.repo.push("main", &[("deps.lock", &lock(&["old"]))]);
    cluster.apply_check(
        "",
        r#"run = 'sed "s|TOP|$PWD|g" deps.lock > "$GATERAFT_REPORT"'
        format = 'sarif'
        severity = 'error'"#,
    );

    cluster.approves("edits", &[("deps.lock", &(lock(&["old"]) + "\n"))]);
    for (id, packages) in [("adds", &["new", "old"][..]), ("swaps", &["new"])] {
        assert_eq!(cluster.sends_back(id, &[("deps.lock", &lock(packages))]), ["deps.lock:0 R1"]);
        assert_eq!(cluster.task(id)["verdicts"][0]["findings"][0]["message"], "new in deps.lock");
    }
}

#[test]
fn a_secret_that_a_colour_splits_in_a_finding_is_masked_in_the_log_and_the_verdict() {
    let cluster = Cluster::small();
    let tail = "Zr4Tq8Lm2Xc7Vb1Nk5Hj9Gf3Ds6Pw0YeUa4i";
    let result = about("report", "error", &format!("\u{1b}[1mghp_\u{1b}[0m{tail} is a token"));
    cluster.repo.push("main", &[("report", &sarif(json!({"results": []})))]);
    cluster.apply_check("", "run = 'cp report \"$GATERAFT_REPORT\"'\nformat = 'sarif'");

    cluster.sends_back("t1", &[("report", &sarif(json!({"results": [result]})))]);

    let (log, task) = (cluster.run(&["task", "logs", "shop", "t1"]).ok(), cluster.task("t1"));
    assert!(log.contains("[secret] is a token") && !log.contains(tail), "{log}");
    assert!(!task.to_string().contains(tail), "{task}");
}

#[test]
fn a_failed_run_asks_for_what_the_change_can_mend_and_never_approves() {
    let cluster = Cluster::small();
    cluster.repo.push("main", &[("web/old.js", "(\n")]);
    cluster.apply_check(
        "",
        r#"run = 'cd web; cp ../report "$GATERAFT_REPORT"; exit 1'
        format = 'sarif'
        ignore = [{ path = 'gen.js' }]"#,
    );
    let failed = |notice: Value, results: Value| {
        let invocation =
            json!({"executionSuccessful": false, "toolConfigurationNotifications": [notice]});
        sarif(json!({"results": results, "invocations": [invocation]}))
    };
    let unparsed = |file| failed(about(file, "error", "no parse"), json!([]));
    let told = failed(json!({"message": {"text": "Syntax error at a.js:1"}}), json!([]));
    let partial =
        failed(about("old.js", "error", "no parse"), json!([about("a.js", "error", "bad")]));

    for (id, file) in [("old", "old.js"), ("excused", "gen.js")] {
        cluster.submit_change(id, &[("web/gen.js", "(\n"), ("report", &unparsed(file))]);
    }
    for (id, report, finding) in [
        ("placed", unparsed("a.js"), "web/a.js:0 unscanned"),
        ("told", told, "web/a.js:0 unscanned"),
        ("partial", partial, "web/a.js:0 R1"),
    ] {
        assert_eq!(cluster.sends_back(id, &[("web/a.js", "(\n"), ("report", &report)]), [finding]);
    }
    cluster.blocks("old", "infra", "its run failed: old.js: no parse");
    cluster.blocks("excused", "infra", "its run failed: gen.js: no parse");
}
