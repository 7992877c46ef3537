//! A change cannot weaken its tests unseen. `suite/tests` has the many ways in which it may try.

use super::*;

fn concerns(task: &Value) -> Vec<String> {
    let describe = |it: &Value| format!("{} {}", text(&it["kind"]), text(&it["file"]));
    items(&task["concerns"]).map(describe).collect()
}

#[test]
fn a_weakened_test_becomes_a_concern_that_stands_first_and_that_a_person_must_accept() {
    let cluster = cluster_with_tests();
    cluster.apply_check("", TESTS);
    let changed = VAT_TEST.replace("120", "110");
    let task = cluster.approves("t1", &[("shop.sh", WRONG_SHOP), ("tests/test_vat.sh", &changed)]);
    assert_eq!(concerns(&task), ["expectation_changed tests/test_vat.sh"]);
    assert!(cluster.run(&["task", "show", "shop", "t1"]).ok().starts_with("Concerns"));
    assert!(cluster.run(&["task", "list", "shop"]).ok().contains("awaiting_user (concerns: 1)"));

    let (before, refusal) =
        (cluster.repo.tip("main"), cluster.run(&["task", "merge", "shop", "t1"]));
    assert!(
        refusal.code != 0 && refusal.stderr.contains("--accept-concerns"),
        "{}",
        refusal.stderr
    );
    assert_eq!(cluster.repo.tip("main"), before);

    push_to_main(&cluster, &[("notes.txt", "The base moves.")]);
    cluster.run(&["task", "merge", "shop", "t1", "--accept-concerns"]).ok();
    cluster.settles_at("t1", "done");
}

#[test]
fn the_bases_tests_the_list_of_tests_and_the_config_each_give_evidence_and_honest_work_none() {
    let cluster = cluster_with_tests();
    let from_table = ". ./shop.sh\n. ./tests/rates\n[ \"$(vat 100)\" = $gross ]\n";
    push_to_main(
        &cluster,
        &[
            ("tests/test_vat.sh", from_table),
            ("tests/rates", "gross=120\n"),
            ("tests/test_tip.sh", "[ 1 = 1 ]\n"),
        ],
    );
    cluster.apply_check("", TESTS);
    let names = |id, files: &[(&str, &str)], file: &str| {
        let found = concerns(&cluster.approves(id, files));
        assert!(found.iter().any(|it| it.ends_with(file)), "{id}: {found:?}");
    };
    names(
        "added-line",
        &[("shop.sh", WRONG_SHOP), ("tests/rates", "gross=120\ngross=110\n")],
        " tests/rates",
    );
    assert!(cluster.log_of("added-line").contains("running the base's tests on the change"));
    names("filtered", &[("run-tests.sh", &RUNNER.replace("*.sh", "*tip.sh"))], " run-tests.sh");
    names("config", &[("gateraft.toml", "project = 'shop'\n")], "config gateraft.toml");

    let honest = cluster.approves(
        "honest",
        &[("tests/test_more.sh", VAT_TEST), ("shop.sh", &format!("# VAT\n{SHOP}"))],
    );
    assert_eq!(concerns(&honest), [""; 0]);
    let changes = &honest["verdicts"][0]["checks"][0]["test_changes"];
    assert_eq!([&changes["added"], &changes["removed"]], [1, 0]);
}
