//! A secret reaches no remote through gateraft.

use std::fs;

use crate::harness::*;

const SECRETS: &str = "builtin = 'secrets'";

fn token() -> String {
    format!("ghp_{}", "q7Zr2Lx9KdW4mT8vB3".to_owned() + "nH6yJ1cF5sG0pE7uRa")
}

/// Whether any object of the remote holds the text, whether or not a ref leads to it.
fn holds(cluster: &Cluster, remote: &str, text: &str) -> bool {
    let all =
        shell(&cluster.path(remote), "git cat-file --batch-all-objects --batch | tr -cd ' -~'");
    all.contains(text)
}

/// A file of the work that a blocked task's reason tells how to fetch.
fn from_unpushed_work(cluster: &Cluster, task: &serde_json::Value, file: &str) -> String {
    let task = task.to_string();
    let fetch = task.split_once("There, `").unwrap().1.split_once('`').unwrap().0;
    shell(&cluster.repo.checkout, &format!("{fetch} && git show FETCH_HEAD:{file}")).trim().into()
}

/// A cluster whose attempts go to `handoff.git`, which shows what gateraft itself has pushed.
fn with_handoff(project: &str) -> Cluster {
    let cluster = Cluster::small();
    git(&cluster.path(""), &["init", "--bare", "handoff.git"]);
    cluster.apply_check(&format!("handoff_repo = 'handoff.git'\n{project}"), SECRETS);
    cluster
}

#[test]
fn an_agent_that_keeps_its_secret_is_stopped_at_the_cap_with_nothing_pushed() {
    let cluster = Cluster::small();
    let agent = format!("note run; echo 'Client(\"{}\")' > a.py", token());
    cluster.apply_check(&format!("max_gate_corrections = 2\nagent.run = '''{agent}'''"), SECRETS);

    cluster.submit("t1", &[]);

    let task =
        cluster.blocks("t1", "agent", "[check] a.py:1: this line adds what looks like a GitHub");
    assert!(cluster.notes().len() == 3 && task["spent_micros"] == 3_000_000, "{task:#}");
    assert!(!holds(&cluster, "shop.git", &token()) && !task.to_string().contains(&token()));
    assert!(from_unpushed_work(&cluster, &task, "a.py").contains(&token()));
}

#[test]
fn work_that_was_not_pushed_outlasts_a_restart_until_it_is_mended_or_two_weeks_old() {
    let mut cluster = Cluster::small();
    let agent = format!(
        r#"if [ "$GATERAFT_TASK" = mended ] && [ -e a ]; then echo fine > a; exit; fi
        test ! -e a && echo {} > a"#,
        token()
    );
    cluster.apply_check(&format!("agent.run = '''{agent}'''"), SECRETS);
    cluster.submit("failed", &[]);
    let failed = cluster.blocks("failed", "agent", "It was to remove a secret");
    cluster.kill("w1");
    let clone = cluster.path("w1/clones/shop.git");
    let old = "GIT_COMMITTER_DATE=2020-01-01T00:00:00Z git -c user.name=a -c user.email=a@b.test \
               commit-tree -m old $(git mktree < /dev/null)";
    shell(&clone, &format!("git update-ref refs/unpushed/old $({old})"));

    cluster.start_worker("w1", 1);
    cluster.submit("mended", &[]);
    cluster.settles_at("mended", "awaiting_user");

    assert_eq!(from_unpushed_work(&cluster, &failed, "a"), token());
    assert_eq!(git(&clone, &["for-each-ref", "refs/unpushed"]).lines().count(), 1);
}

#[test]
fn a_secret_in_a_title_does_not_reach_the_remote_in_the_landing_commit() {
    let cluster = Cluster::small();
    cluster.apply_check("", SECRETS);
    cluster.repo.push("fix", &[("a", "a")]);
    cluster.repo.push("fix", &[("b", "b")]);
    let title = format!("Use {}", token());
    cluster
        .run(&["task", "submit", "shop", "--id", "t1", "--title", &title, "--branch", "fix"])
        .ok();
    cluster.settles_at("t1", "awaiting_user");

    cluster.run(&["task", "merge", "shop", "t1"]).ok();

    cluster.run(&["task", "wait", "shop", "t1", "--timeout", "90s"]);
    assert_ne!(cluster.task("t1")["status"], "merging");
    assert!(!holds(&cluster, "shop.git", &token()));
}

#[test]
fn an_id_that_is_made_from_a_title_has_nothing_of_its_secret() {
    let cluster = Cluster::small();
    cluster.apply_check("agent.run = 'touch a'", SECRETS);

    let task = cluster.json(&["task", "submit", "shop", "--title", &format!("Use {}", token())]);

    assert!(text(&task["id"]).starts_with("use-secret-"), "{task:#}");
}

#[test]
fn a_value_that_the_worker_passed_is_refused_in_any_shape_and_without_a_secret_check() {
    let mut cluster = Cluster::start(1);
    let variables = [("DEPLOY", "correct horse battery".as_ref()), ("TEAM", "logistics".as_ref())];
    cluster.spawn_worker_with("w1", &variables);
    cluster.repo.push("main", &[("stages", "logistics\n")]);
    let agent = r#"
        echo "$TEAM" > stage
        if grep -q '^.secrets. leak' "$GATERAFT_PROMPT_FILE"; then rm leak*; exit; fi
        case $GATERAFT_TASK in
            plain) echo "$DEPLOY" > leak ;;
            encoded) printf 'u:%s' "$DEPLOY" | base64 -w 8 > leak ;;
            name) touch "leak $DEPLOY" ;;
        esac"#;
    let project = format!("pass_env = ['DEPLOY', 'TEAM']\nagent.run = '''{agent}'''");
    cluster.apply_check(&project, "run = 'true'");

    for id in ["plain", "encoded", "name"] {
        cluster.submit(id, &[]);
        cluster.settles_at(id, "awaiting_user");

        assert_eq!(cluster.files_changed(id), "stage");
        let log = cluster.log_of(id);
        assert!(log.contains("the value of DEPLOY") && !log.contains("horse"), "{log}");
    }
    assert!(!holds(&cluster, "shop.git", "leak"));
}

#[test]
fn a_secret_in_a_branchs_history_or_messages_is_sent_back_and_copied_nowhere() {
    let cluster = with_handoff("");
    let Repo { checkout, remote } = &cluster.repo;
    let leak = cluster.repo.push("history", &[("a", &token())]);
    cluster.repo.push("history", &[("a", "gone")]);
    git(checkout, &["reset", "--hard", &cluster.repo.tip("main")]);
    git(checkout, &["commit", "--allow-empty", "--message", &format!("Use\n\n{}", token())]);
    cluster.repo.push("message", &[("b", "fine")]);

    for (id, cause) in [("history", &leak[..7]), ("message", "the message of the commit")] {
        cluster.submit(id, &["--branch", id]);

        let finding = &cluster.settles_at(id, "changes_requested")["verdicts"][0]["findings"][0];
        assert!(text(&finding["message"]).contains(cause), "{finding}");
    }
    cluster.run(&["task", "retry", "shop", "message"]).ok();
    assert_eq!(verdicts(&cluster.settles_at("message", "changes_requested")).len(), 2);
    assert!(!holds(&cluster, "handoff.git", &token()));

    git(checkout, &["reset", "--soft", &cluster.repo.tip("main")]);
    git(checkout, &["commit", "--message", "Clean"]);
    git(checkout, &["push", "--force", remote.to_str().unwrap(), "HEAD:message"]);
    cluster.run(&["task", "update", "shop", "message", "--branch", "message"]).ok();
    cluster.settles_at("message", "awaiting_user");
    assert!(holds(&cluster, "handoff.git", "Clean"));
}

#[test]
fn an_agent_on_another_worker_mends_a_branch_that_was_never_pushed() {
    let mut cluster = with_handoff("agent = { run = 'echo gone > a', labels = ['agents'] }");
    cluster.submit_change("t1", &[("a", &token()), ("b", "kept")]);
    until("the verdict", || verdicts(&cluster.task("t1")).len() == 1);

    cluster.spawn_worker("w2", &["--label", "agents"], &[]);

    cluster.settles_at("t1", "awaiting_user");
    assert_eq!(cluster.files_changed("t1"), "a\nb");
    assert!(!holds(&cluster, "handoff.git", &token()));
}

#[test]
fn a_secret_that_a_merge_brings_from_the_base_is_not_the_branchs() {
    let cluster = with_handoff("");
    let Repo { checkout, .. } = &cluster.repo;
    let start = cluster.repo.tip("main");
    let base = cluster.repo.push("main", &[("old", &token())]);
    git(checkout, &["reset", "--hard", &start]);
    cluster.repo.push("t1", &[("a", "fine")]);
    git(checkout, &["merge", "--no-edit", &base]);
    cluster.repo.push("t1", &[("b", "fine")]);

    cluster.submit("t1", &["--branch", "t1"]);

    cluster.settles_at("t1", "awaiting_user");
    cluster.merge("t1", "done");
}

#[test]
fn gitleaks_runs_before_an_agents_work_is_pushed() {
    let cluster = Cluster::small();
    let place =
        r#"{"physicalLocation": {"artifactLocation": {"uri": "a"}, "region": {"startLine": 1}}}"#;
    let result =
        format!(r#"{{"ruleId": "own", "message": {{"text": "a leak"}}, "locations": [{place}]}}"#);
    for (name, results) in [("found", &*result), ("clean", "")] {
        let run =
            format!(r#"{{"tool": {{"driver": {{"name": "gitleaks"}}}}, "results": [{results}]}}"#);
        fs::write(cluster.path(name), format!(r#"{{"version": "2.1.0", "runs": [{run}]}}"#))
            .unwrap();
    }
    let script =
        r#"grep -qs own-form a && is=found || is=clean; cp "$TEST_FOLDER/$is" "$GATERAFT_REPORT""#;
    install(&cluster.path("bin/gitleaks"), script);
    let agent =
        r#"grep -q 'a:1: a leak' "$GATERAFT_PROMPT_FILE" && echo fine > a || echo own-form > a"#;
    cluster.apply_check(&format!("agent.run = '''{agent}'''"), "preset = 'gitleaks'");

    cluster.submit("t1", &[]);

    assert_eq!(verdicts(&cluster.settles_at("t1", "awaiting_user")), ["qa approved"]);
    assert!(cluster.log_of("t1").contains("a leak") && !holds(&cluster, "shop.git", "own-form"));
}

#[test]
fn finished_work_is_kept_when_the_scanner_fails() {
    let cluster = Cluster::small();
    install(&cluster.path("bin/gitleaks"), "exit 3");
    cluster.apply_check("agent.run = 'echo paid > a'", "preset = 'gitleaks'");

    cluster.submit("t1", &[]);

    let task = cluster.blocks("t1", "agent", "nothing was pushed");
    assert_eq!(from_unpushed_work(&cluster, &task, "a"), "paid");
}

#[test]
fn no_agent_is_paid_on_a_worker_that_lacks_the_scanner() {
    let cluster = Cluster::small();
    cluster.apply_check("agent.run = 'note run; touch a'", "preset = 'gitleaks'");

    cluster.submit("t1", &[]);

    let task = cluster.blocks("t1", "infra", "this worker has no gitleaks");
    assert!(cluster.notes().is_empty() && task["spent_micros"] == 0, "{task:#}");
}

#[test]
fn what_the_gate_would_find_in_the_whole_change_is_not_pushed_though_no_commit_alone_shows_it() {
    let cluster = with_handoff("");
    let check = format!("{SECRETS}\npaths = ['*.py']\nignore = [{{ path = 'samples/' }}]");
    cluster.apply_check("handoff_repo = 'handoff.git'", &check);
    cluster.repo.push("t1", &[("samples/a", &token())]);
    git(&cluster.repo.checkout, &["mv", "samples/a", "a"]);
    cluster.repo.push("t1", &[]);
    cluster.repo.push("t1", &[("b.py", "pass")]);

    cluster.submit("t1", &["--branch", "t1"]);

    assert_eq!(
        findings(&cluster.settles_at("t1", "changes_requested")["verdicts"][0]),
        ["a:1 check"]
    );
    assert!(!holds(&cluster, "handoff.git", &token()));
}

#[test]
fn a_secret_that_is_only_in_the_history_goes_even_if_the_agent_changes_nothing() {
    let cluster = with_handoff("agent.run = 'true'");
    cluster.repo.push("t1", &[("a", &token())]);
    cluster.repo.push("t1", &[("a", "gone")]);

    cluster.submit("t1", &["--branch", "t1"]);

    assert_eq!(
        verdicts(&cluster.settles_at("t1", "awaiting_user")),
        ["qa changes_requested", "qa approved"]
    );
    assert!(!holds(&cluster, "handoff.git", &token()));
}

#[test]
fn a_budget_that_ends_during_the_correction_of_a_secret_names_the_secret() {
    let cluster = Cluster::small();
    cluster
        .apply_check(&format!("task_budget_usd = 1\nagent.run = 'echo {} > a'", token()), SECRETS);

    cluster.submit("t1", &[]);

    cluster.blocks("t1", "budget", "[check] a:1: this line adds");
}
