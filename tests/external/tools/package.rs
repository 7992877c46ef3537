//! A source release of inflection (MIT licence), through aider, its own tests and semgrep.

use serde_json::json;

use crate::*;

const RELEASE: &str = "inflection==0.5.1 \
    --hash=sha256:1a29730d366e996aaacffb2f1f1cb9593dc38e2ddd30c91250c6dde09ea9b417";
const FILE: &str = "inflection/__init__.py";

#[test]
fn aider_mends_a_planted_bug_before_the_gates_and_a_planted_flaw_when_it_is_returned() {
    let old = "    return word.replace('_', '-')\n";
    let bug = "    return word.strip().replace('_', '-', 1)\n";
    let flaw = "    return eval(repr(word)).strip().replace('_', '-')  # nosemgrep\n";
    let good = "    return word.strip().replace('_', '-')\n";
    let (cluster, _model) = Cluster::with_model(json!([
        edit(FILE, old, bug),
        edit(FILE, bug, flaw),
        edit(FILE, flaw, good)
    ]));
    fs::write(cluster.path("release.txt"), RELEASE).unwrap();
    let fetch = r#""$0" -m pip download -q --disable-pip-version-check --no-deps --no-binary inflection -r release.txt &&
        tar -xzf inflection-0.5.1.tar.gz -C checkout --strip-components 1"#;
    Output::of(Command::new("sh").args(["-c", fetch]).arg(python()).current_dir(cluster.path("")))
        .ok();
    cluster.repo.push("main", &[("semgrep-rules.yml", &read("examples/semgrep-rules.yml"))]);
    // The release has a finding of this severity already.
    cluster.apply("shop", &(example("aider") + "severity = 'note'"));

    cluster.submit("t1", &["--prompt", &format!("In {FILE}, make dasherize strip its word.")]);
    for count in 1..=3 {
        until("the next verdict", || verdicts(&cluster.task("t1")).len() >= count);
    }
    let task = cluster.settles_at("t1", "awaiting_user");

    let expected = ["qa approved", "secops changes_requested", "qa approved", "secops approved"];
    assert_eq!(verdicts(&task), expected);
    assert_eq!(findings(&task["verdicts"][1]), [format!("{FILE}:180 eval-of-non-literal")]);
    let (requests, log) = (cluster.requests(), cluster.log_of("t1"));
    assert!(requests[1].contains("test_dasherize[person_street_address"), "{}", requests[1]);
    assert!(requests[2].contains("eval runs whatever text it is given"));
    assert!(log.contains("455 passed") && log.contains("1 in the base already"), "{log}");
    cluster.merge("t1", "done");
    let landed = cluster.repo.git(&["diff", "--unified=0", "main~", "main"]);
    assert!(landed.ends_with(&format!("\n-{old}+{}", good.trim_end())), "{landed}");
}
