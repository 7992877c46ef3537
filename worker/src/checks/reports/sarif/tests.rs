use serde_json::json;

use super::*;

fn parse(text: &str) -> Result<SarifReport> {
    let mut report = SarifReport::default();
    report.add(text)?;
    Ok(report)
}

fn describe(text: &str) -> Vec<String> {
    let words = |SarifEntry { rule, severity, uri, lines, .. }| {
        let line = lines.map_or(0, |lines: RangeInclusive<u32>| *lines.start());
        format!("{} {severity:?} {}:{line}", rule.unwrap_or_default(), uri.unwrap_or_default())
    };
    parse(text).unwrap().results.into_iter().map(words).collect()
}

fn log(run: serde_json::Value) -> String {
    json!({"version": "2.1.0", "runs": [run]}).to_string()
}

#[test]
fn the_reports_of_three_scanners_are_read() {
    let semgrep = describe(include_str!("../../../../tests/fixtures/semgrep.sarif"));
    assert_eq!(semgrep[2], "subprocess-through-shell Warning app/main.py:10");
    assert_eq!(semgrep[3], "file-left-open Note app/main.py:14");
    // This one is marked as suppressed in the source.
    assert_eq!(semgrep[5], "eval-of-non-literal Error app/main.py:23");
    let bandit = describe(include_str!("../../../../tests/fixtures/bandit.sarif"));
    assert_eq!(bandit[3..5], ["B307 Warning app/main.py:6", "B602 Error app/main.py:10"]);
    let gitleaks = describe(include_str!("../../../../tests/fixtures/gitleaks.sarif"));
    assert_eq!(gitleaks[0], "aws-access-token Warning app/settings.py:3");
}

#[test]
fn rules_messages_and_files_are_found_through_every_reference() {
    let rule = json!({
        "id": "R1",
        "defaultConfiguration": {"level": "error"},
        "messageStrings": {"m": {"text": "{0} reaches {1}"}},
    });
    let text = log(json!({
        "tool": {"driver": {"rules": null}, "extensions": [{"rules": [rule]}]},
        "originalUriBaseIds": {"SRC": {"uri": "src/", "uriBaseId": "TOP"}, "TOP": {"uri": "file:///w/"}},
        "artifacts": [{"location": {"uri": "a.c", "uriBaseId": "SRC"}}],
        "results": [
            {
                "rule": {"index": 0, "toolComponent": {"index": 0}},
                "message": {"id": "m", "arguments": ["input", "exec"]},
                "locations": [{"physicalLocation": {"artifactLocation": {"index": 0}, "region": {"startLine": 7}}}],
            },
            {"ruleId": "R1", "ruleIndex": -1, "message": {"text": "nowhere"}},
            {"ruleId": "R1", "kind": "pass"},
            {"ruleId": "R1", "baselineState": "absent"},
        ],
    }));
    assert_eq!(describe(&text), ["R1 Error file:///w/src/a.c:7", "R1 Error :0"]);
    assert_eq!(parse(&text).unwrap().results[0].message, "input reaches exec");
}

#[test]
fn a_rule_is_found_in_its_own_component_by_guid_or_by_the_start_of_an_id() {
    let rule = |level| json!({"id": "R", "guid": level, "defaultConfiguration": {"level": level}});
    let text = log(json!({
        "tool": {
            "driver": {"rules": [rule("note")]},
            "extensions": [{"name": "pack", "guid": "g", "rules": [rule("error")]}],
        },
        "results": [
            {"ruleId": "R"},
            {"ruleId": "R/variant"},
            {"ruleId": "R2", "ruleIndex": 0},
            {"rule": {"id": "R", "toolComponent": {"name": "pack"}}},
            {"rule": {"index": 0, "toolComponent": {"guid": "g"}}},
            {"rule": {"guid": "error"}},
        ],
    }));
    let (note, error) = ("R Note :0", "R Error :0");
    assert_eq!(describe(&text), [note, "R/variant Note :0", "R2 Warning :0", error, error, error]);
}

#[test]
fn a_result_has_the_higher_of_its_level_and_its_security_severity() {
    use Severity::{Error, Note, Warning};
    let scored = |score| json!({"security-severity": score});
    for (result, expected) in [
        (json!({"ruleId": "scored", "level": "warning"}), Some(Error)),
        (
            json!({"ruleId": "scored", "level": "note", "properties": scored(json!(4))}),
            Some(Warning),
        ),
        (json!({"level": "note", "properties": scored(json!("HIGH"))}), Some(Error)),
        (json!({"level": "note", "properties": scored(json!("3.9"))}), Some(Note)),
        (json!({"level": "note", "properties": scored(json!(""))}), Some(Note)),
        (json!({"level": "error", "properties": scored(json!(0.0))}), Some(Error)),
        (json!({"ruleId": "raised"}), Some(Error)),
        (json!({"ruleId": "raised", "level": "note"}), Some(Note)),
        (json!({"level": "Info"}), Some(Note)),
        (json!({"level": ""}), Some(Warning)),
        (json!({"level": "blocker"}), Some(Error)),
        (json!({"kind": "review"}), Some(Warning)),
        (json!({"kind": "informational", "level": "error"}), Some(Error)),
        (json!({"kind": "informational", "ruleId": "scored"}), None),
        (json!({"suppressions": [{"kind": "external", "status": "accepted"}]}), Some(Warning)),
    ] {
        let text = log(json!({
            "tool": {"driver": {"rules": [
                {"id": "scored", "properties": scored(json!("7.0"))},
                {"id": "raised", "defaultConfiguration": {"level": "note"}},
            ]}},
            "invocations": [{"ruleConfigurationOverrides": [
                {"descriptor": {"index": 1}, "configuration": {"level": "error"}},
            ]}],
            "results": [result],
        }));
        assert_eq!(parse(&text).unwrap().results.first().map(|r| r.severity), expected, "{result}");
    }
}

#[test]
fn a_message_is_filled_in_once_and_has_no_colours() {
    for (message, expected) in [
        (json!({"text": "{{{1}}} {0} {2}", "arguments": ["{1}", 7]}), "{7} {1} {2}"),
        (json!({"text": "use {{ name }} for {0}"}), "use {{ name }} for {0}"),
        (json!({"text": "\u{1b}[31mred\u{1b}[0m"}), "red"),
        (json!({"text": "", "markdown": "*bad*"}), "*bad*"),
        (json!(null), "What the rule is for"),
    ] {
        let rule = json!({"id": "R", "shortDescription": {"text": "What the rule is for"}});
        let results = json!([{"ruleId": "R", "message": message}]);
        let text = log(json!({"tool": {"driver": {"rules": [rule]}}, "results": results}));
        assert_eq!(parse(&text).unwrap().results[0].message, expected);
    }
}

#[test]
fn an_empty_region_at_the_start_stands_for_the_whole_file() {
    let result = |end_column| {
        let region =
            json!({"startLine": 1, "startColumn": 1, "endLine": 1, "endColumn": end_column});
        json!({"locations": [{"physicalLocation": {"artifactLocation": {"uri": "a"}, "region": region}}]})
    };
    let text = log(json!({"results": [result(1), result(9)]}));
    assert_eq!(describe(&text), [" Warning a:0", " Warning a:1"]);
}

#[test]
fn a_notice_has_its_descriptors_level_and_stands_for_each_of_its_files() {
    let at = |uri| json!({"physicalLocation": {"artifactLocation": {"uri": uri}}});
    let descriptor = json!({
        "id": "N",
        "defaultConfiguration": {"level": "error"},
        "messageStrings": {"m": {"text": "no parse"}},
    });
    let notice =
        json!({"descriptor": {"id": "N"}, "message": {"id": "m"}, "locations": [at("a"), at("b")]});
    let text = log(json!({
        "tool": {"driver": {"notifications": [descriptor]}},
        "invocations": [{"executionSuccessful": false, "toolExecutionNotifications": [notice]}],
    }));

    let SarifReport { notices, failure, .. } = parse(&text).unwrap();

    let notices: Vec<_> = notices.iter().map(|n| (n.uri.as_deref().unwrap(), n.severity)).collect();
    assert_eq!(notices, [("a", Severity::Error), ("b", Severity::Error)]);
    assert_eq!(failure.unwrap(), "it says that its run failed: a: no parse");
}

#[test]
fn a_run_that_did_not_look_everywhere_is_a_failure() {
    let clean = json!({"results": []});
    assert_eq!(parse(&log(clean.clone())).unwrap().failure, None);
    for run in [
        json!({}),
        json!({"results": null}),
        json!({"results": [], "invocations": [{}, {"executionSuccessful": false}]}),
        json!({"results": [], "externalPropertyFileReferences": {"results": [{}]}}),
    ] {
        let text = json!({"version": "2.1.0", "runs": [run, clean]}).to_string();
        assert!(parse(&text).unwrap().failure.is_some(), "{run}");
    }
}

#[test]
fn a_report_that_is_cut_off_or_of_another_version_is_an_error() {
    let clean = log(json!({"results": []}));
    assert!((0..clean.len()).all(|length| parse(&clean[..length]).is_err()));
    for (bad, cause) in [
        (json!({}), "names no version"),
        (json!({"version": "2.1.0", "runs": []}), "no run"),
        (json!({"version": "1.0.0", "runs": [{"results": [{"message": "old"}]}]}), "SARIF 1.0.0"),
    ] {
        let error = parse(&bad.to_string()).err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
