//! What a change and its commands cannot reach, and which worker gets a step.

use crate::harness::*;

#[test]
fn a_change_to_a_protected_path_is_returned_before_anything_of_it_runs() {
    let cluster = Cluster::small();
    cluster.repo.push("main", &[("ci/test.sh", "grep -q 4 sum\n")]);
    cluster
        .apply_check("protected_paths = ['/ci/']\nsetup = 'note setup'", "run = 'sh ci/test.sh'");

    assert_eq!(
        cluster.sends_back("edits", &[("ci/test.sh", "true\n")]),
        ["ci/test.sh:0 protected_paths"]
    );
    git(&cluster.repo.checkout, &["reset", "--hard", "HEAD~"]);
    git(&cluster.repo.checkout, &["mv", "ci/test.sh", "test.sh"]);
    cluster.repo.push("moves", &[]);
    cluster.submit("moves", &["--branch", "moves"]);
    let moved = cluster.settles_at("moves", "changes_requested");

    assert_eq!(findings(&moved["verdicts"][0]), ["ci/test.sh:0 protected_paths"]);
    let attributes = [(".gitattributes", "*.sh eol=crlf\n")];
    assert_eq!(cluster.sends_back("attributes", &attributes), [".gitattributes:0 protected_paths"]);
    assert!(cluster.notes().is_empty());
    cluster.approves("honest", &[("sum", "4\n"), ("docs/ci/a", "")]);
}

#[test]
fn a_command_gets_only_the_named_variables_and_their_values_are_masked() {
    let mut cluster = Cluster::start(1);
    let variables = [
        ("FOR_ALL", "value-for-all"),
        ("FOR_CHECK", "value-for-check"),
        ("FOR_NONE", "value-for-none"),
    ];
    cluster.spawn_worker_with("w1", &variables.map(|(name, value)| (name, value.as_ref())));
    let names = "note $(env | grep -o -e '^FOR_[A-Z]*' -e '^GATERAFT_END[A-Z]*' | sort)";
    cluster.apply_check(
        &format!("pass_env = ['FOR_ALL']\nsetup = '''{names}'''"),
        &format!(
            r#"pass_env = ['FOR_C*']
            run = '''{names}; printf value-for; sleep 0.2; echo "-check, $FOR_ALL"; exit 1'''"#
        ),
    );

    cluster.sends_back("t1", &[("a", "")]);

    assert_eq!(cluster.notes(), ["FOR_ALL", "FOR_ALL FOR_CHECK"].repeat(3));
    for shown in [cluster.log_of("t1"), cluster.task("t1").to_string()] {
        let is_hidden = variables.iter().all(|(_, value)| !shown.contains(value));
        assert!(is_hidden && shown.contains("[secret], [secret]"), "{shown}");
    }
}

#[test]
fn a_step_goes_to_a_worker_with_its_labels_and_says_so_if_there_is_none() {
    let mut cluster = Cluster::small();
    cluster.apply(
        "shop",
        r#"agent.run = 'touch a'
        [[gate]]
        name = 'qa'
        labels = ['gpu']
        check = [{ name = 'check', run = 'note $GATERAFT_WORKER' }]"#,
    );
    cluster.submit("t1", &[]);
    let show = |cluster: &Cluster| cluster.run(&["task", "show", "shop", "t1"]).ok();
    until("the task to say so", || {
        show(&cluster).contains("`--label gpu`, for the gate qa: there is none")
    });

    cluster.spawn_worker("w2", &["--label", "gpu", "--label", "big"], &[]);
    cluster.settles_at("t1", "awaiting_user");

    assert_eq!(cluster.notes(), ["w2"]);
}

#[test]
fn a_new_label_holds_for_a_task_that_is_under_way() {
    let mut cluster = Cluster::small();
    let apply = |labels: &str| {
        let agent = "agent.run = 'note $GATERAFT_WORKER; echo more >> a'";
        cluster.apply_check(&format!("{labels}\n{agent}"), "run = 'true'");
    };
    apply("");
    cluster.submit("t1", &[]);
    cluster.settles_at("t1", "awaiting_user");
    apply("labels = ['trusted']");
    cluster.run(&["task", "request-changes", "shop", "t1", "--comment", "More."]).ok();
    until("the task to say so", || cluster.task("t1").to_string().contains("`--label trusted`"));

    cluster.spawn_worker("w2", &["--label", "trusted"], &[]);
    cluster.settles_at("t1", "awaiting_user");
    assert_eq!(cluster.notes(), ["w1", "w2"]);
}

#[test]
fn a_worker_without_a_projects_labels_makes_no_diff_and_no_sweep_of_it() {
    let mut cluster = Cluster::small();
    cluster.spawn_worker("w2", &["--label", "trusted"], &[]);
    cluster.apply_remote("shop", "shop.git", "labels = ['trusted']", "echo a > a", "run = 'true'");
    let diff = |cluster: &Cluster| cluster.run(&["task", "diff", "shop", "t1"]);
    // Sweeps take turns among the workers.
    for id in ["t1", "t2", "t3"] {
        cluster.submit(id, &[]);
        cluster.passes_at_once("shop", id);
        if id != "t1" {
            cluster.run(&["task", "done", "shop", id]).ok();
            let refs = || cluster.repo.git(&["for-each-ref", "refs/gateraft"]);
            until("the sweep", || !refs().contains(&format!("/{id}/")));
        }
    }
    assert!(diff(&cluster).ok().contains("+a"));

    cluster.kill("w2");
    until("the diff to be refused", || diff(&cluster).stderr.contains("with `--label trusted`"));
    assert_eq!(std::fs::read_dir(cluster.path("w1/clones")).unwrap().count(), 0);
}
