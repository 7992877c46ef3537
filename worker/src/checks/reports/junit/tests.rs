use super::*;

const PYTEST: &str = include_str!("../../../../tests/fixtures/pytest.xml");

fn failures(report: &str) -> Result<Vec<Finding>> {
    let mut tests = JunitReport::default();
    tests.add(report)?;
    tests.failures()
}

/// The messages for a suite with these attributes, one test that passes, and more.
fn messages(attributes: &str, more: &str) -> Vec<String> {
    let report =
        format!("<testsuite name='s' {attributes}><testcase name='ok'/>{more}</testsuite>");
    failures(&report).unwrap().into_iter().map(|finding| finding.message).collect()
}

fn messages_of_test(attributes: &str, inside: &str) -> Vec<String> {
    messages("", &format!("<testcase name='t' {attributes}>{inside}</testcase>"))
}

#[test]
fn failures_and_errors_are_named_and_passes_and_skips_are_not() {
    let failed = failures(PYTEST).unwrap();
    let first_lines: Vec<_> = failed.iter().flat_map(|f| f.message.lines().next()).collect();
    assert_eq!(
        first_lines,
        [
            "the test test_sample.test_fails failed: AssertionError: assert 'a<b' == 'a&b'",
            "the test test_sample.test_errors failed: failed on setup with \"RuntimeError: no database\"",
        ]
    );
}

#[test]
fn a_test_fails_in_every_shape_and_once() {
    for (attributes, inside, detail) in [
        ("", "<skipped/><failure message='late'/>", "late"),
        ("", "<error message='first'/><skipped/><failure message='second'/>", "first"),
        ("status='disabled'", "<failure message='ran anyway'/>", "ran anyway"),
        ("", "<failure message='1'/><rerunFailure message='2'/>", "1"),
        ("", "<rerunError><stackTrace>again</stackTrace></rerunError>", "again"),
        ("", "<j:Failure xmlns:j='urn:j' j:message='prefixed'/>", "prefixed"),
        ("", "<failures><failure message='wrapped'/></failures>", "wrapped"),
        ("status='FAILED'", "", "its status is FAILED"),
        ("status='run' result='timeout'", "<skipped/>", "its status is timeout"),
        ("failure='in an attribute'", "", "in an attribute"),
    ] {
        assert_eq!(messages_of_test(attributes, inside), [format!("the test t failed: {detail}")]);
    }
    let outer = messages_of_test("", "<testcase name='inner'/><failure/>");
    assert_eq!(outer, ["the test t failed"]);
}

#[test]
fn a_suite_fails_without_a_failed_test() {
    assert_eq!(messages("errors='1'", "<error message='no db'/>"), ["the suite s failed: no db"]);
    assert_eq!(messages("status='error'", ""), ["the suite s failed: its status is error"]);
    let counted = "failed: the report counts 3 failed, and does not say which";
    assert_eq!(messages("failures='1' errors=' 2'", ""), [format!("the suite s {counted}")]);
    assert_eq!(
        messages("failures='3'", "<testsuite name='inner' failures='3'/>"),
        [format!("the suite inner {counted}")]
    );
    let alone = failures("<testsuites><testsuite><error>no class</error></testsuite></testsuites>");
    assert_eq!(alone.unwrap()[0].message, "the suite failed: no class");
}

#[test]
fn a_test_that_passed_in_the_end_is_no_failure() {
    let flaky = "<testcase name='t'><flakyFailure message='once'/></testcase>";
    assert!(messages("failures='0'", flaky).is_empty());
    assert_eq!(messages("failures='1'", flaky).len(), 1);
    let quoted = "<system-out><![CDATA[<failure/>]]> &lt;error/&gt;</system-out><!-- <error/> -->";
    assert!(messages_of_test("status='run' error='false'", quoted).is_empty());
    assert!(messages("failures='' errors='0'", "").is_empty());
}

#[test]
fn the_cause_is_read_wherever_it_is_and_has_no_colours() {
    for (failure, detail) in [
        ("<failure>\n  3 &lt; 4 <![CDATA[at <a>]]>\n</failure>", "3 < 4 at <a>"),
        ("<failure message='Failed'>a_test.go:9: got 4</failure>", "Failed\na_test.go:9: got 4"),
        ("<failure message='got 4'>Error: got 4\nat a</failure>", "Error: got 4\nat a"),
        ("<failure type='Timeout'/>", "Timeout"),
        ("<failure message='a & b &nbsp;&lt;'>c & d</failure>", "a & b &nbsp;<\nc & d"),
        ("<failure message='&#27;[31mred&#x1B;[0m'>\x1b[1mbold\x1b[m</failure>", "red\nbold"),
        ("<failure message='#x1B[31mred'>&amp#27;[1mbold</failure>", "red\nbold"),
    ] {
        assert_eq!(messages_of_test("", failure), [format!("the test t failed: {detail}")]);
    }
}

#[test]
fn the_nearest_file_and_line_are_given() {
    let report = "<testsuite file='suite.js'>
        <testcase line='0'><failure/></testcase>
        <testcase file='case.js' line='2'><failure/></testcase>
        <testcase file='case.js' line='2'><failure file='cause.js' line='3'/></testcase></testsuite>";
    let found = failures(report).unwrap();
    let places: Vec<_> = found.iter().map(|finding| (finding.file(), finding.line)).collect();
    assert_eq!(places, [("suite.js", None), ("case.js", Some(2)), ("cause.js", Some(3))]);
}

#[test]
fn a_report_in_which_no_test_ran_is_an_error() {
    for case in [
        "",
        "<testcase><skipped/></testcase>",
        "<testcase><ignored/></testcase>",
        "<testcase status='notrun'/>",
        "<testcase status='run' result='skipped'/>",
        "<testcase status='Disabled'/>",
        "<testcase ignored='true'/>",
    ] {
        let error = failures(&format!("<testsuite tests='1'>{case}</testsuite>")).unwrap_err();
        assert_eq!(error.to_string(), "it holds no test that ran", "{case}");
    }
}

#[test]
fn a_report_that_is_cut_off_or_endlessly_nested_is_an_error() {
    let whole = PYTEST.trim_end();
    assert!((0..whole.len()).all(|length| failures(&whole[..length]).is_err()));
    let nested = failures(&"<testsuite>".repeat(200_000)).unwrap_err();
    assert_eq!(nested.to_string(), "its elements are nested over 256 deep");
    assert_eq!(failures("3 passed").unwrap_err().to_string(), "it is not XML");
}
