//! Changes that are gated together, and land on one command.

use serde_json::{Value, json};

use super::{commits_on_main, files_on_main};
use crate::harness::*;

/// A check that notes the files that it runs on, and fails if it finds both `b` and `e`.
const CHECK: &str = "run = 'note $(ls | grep -v README); ! [ -e b -a -e e ]'";

/// A cluster in which each of these tasks is approved, and adds a file with its own name.
fn approved(project: &str, check: &str, ids: &[&str]) -> Cluster {
    let cluster = Cluster::small();
    cluster.apply_check(project, check);
    for id in ids {
        cluster.approves(id, &[(id, "")]);
    }
    std::fs::write(cluster.path("notes"), "").unwrap();
    cluster
}

fn merge_all(cluster: &Cluster) -> Output {
    cluster.run(&["task", "merge", "shop", "--all", "--wait", "--timeout", "90s"])
}

#[test]
fn one_command_lands_every_change_as_a_commit_after_one_run_and_deletes_the_branches() {
    let cluster = approved("", CHECK, &["a", "b", "c", "d"]);

    let printed = merge_all(&cluster).ok();

    assert!(
        printed.starts_with("task shop/a is now merging\n")
            && printed.ends_with("4 of 4 landed.\n"),
        "{printed}"
    );
    assert_eq!(cluster.notes(), ["a b c d"]);
    for (id, commit) in [("d", "main"), ("c", "main~1"), ("b", "main~2"), ("a", "main~3")] {
        assert_eq!(cluster.task(id)["merged_as"], cluster.repo.git(&["rev-parse", commit]));
        let diff = cluster.run(&["task", "diff", "shop", id]).ok();
        assert_eq!(
            Vec::from_iter(diff.lines().filter(|it| it.starts_with("diff"))),
            [format!("diff --git a/{id} b/{id}")]
        );
    }
    assert_eq!(cluster.repo.git(&["branch", "--list", "gateraft/*"]), "");
    until("the sweep", || cluster.repo.git(&["for-each-ref", "refs/gateraft"]).is_empty());
    assert_eq!(merge_all(&cluster).ok(), "no task of shop waits for a merge\n");
}

#[test]
fn with_a_batch_of_one_every_commit_of_the_base_is_gated() {
    let cluster = approved("merge.batch = 1", CHECK, &["a", "b", "c"]);

    let merged = cluster.json(&["task", "merge", "shop", "c", "a", "b", "--wait"]);

    let done = |id| json!({"id": id, "status": "done", "changed": true});
    assert_eq!(merged, json!({"tasks": [done("c"), done("a"), done("b")], "left_out": []}));
    let mut runs = cluster.notes();
    runs.sort();
    assert_eq!(runs, ["a b c", "a c"]);
}

#[test]
fn no_task_is_blamed_for_a_red_base_that_the_candidate_before_it_did_not_check() {
    let check = "paths = ['code']\nrun = '! [ -e broken ]'";
    let cluster = approved("", check, &["docs", "code"]);
    push_to_main(&cluster, &[("broken", "")]);

    merge_all(&cluster);

    assert_eq!(cluster.task("docs")["status"], "done");
    let task = cluster.task("code");
    assert!(task["verdicts"].to_string().contains("fails_on_base"), "{task:#}");
}

#[test]
fn a_batch_of_nothing_is_refused_by_its_key() {
    let cluster = Cluster::small();
    let config = "project = 'shop'\nrepo = 'shop.git'\nmerge.batch = 0\n[[gate]]\nname = 'qa'\n\
        check = [{ name = 'tests', run = 'true' }]";
    std::fs::write(cluster.path("zero.toml"), config).unwrap();

    cluster.run(&["project", "apply", "zero.toml"]).refused_with("merge.batch");
}

#[test]
fn of_two_that_fail_together_the_later_goes_to_its_agent_with_the_name_of_the_other() {
    let agent = r#"agent.run = 'cp "$GATERAFT_PROMPT_FILE" "$TEST_FOLDER/prompt"; mv e mended'"#;
    let cluster = approved(agent, CHECK, &["a", "b", "c", "d", "e", "f"]);

    let merged = merge_all(&cluster);

    assert!(merged.code == 3 && merged.stdout.ends_with("5 of 6 landed.\n"), "{}", merged.stdout);
    assert_eq!(files_on_main(&cluster), "README a b c d f");
    cluster.settles_at("e", "awaiting_user");
    let prompt = std::fs::read_to_string(cluster.path("prompt")).unwrap();
    let named = Vec::from_iter(prompt.split("of task shop/").skip(1).map(|rest| &rest[..1]));
    assert!(named == ["b"] && prompt.contains("exited with status 1"), "{prompt}");
    merge_all(&cluster).ok();
    assert_eq!(commits_on_main(&cluster), "7");
}

#[test]
fn a_candidate_that_fails_by_chance_costs_no_task_a_correction() {
    let fails_once = r#"run = '! [ -e b -a -e a ] || ! mkdir "$TEST_FOLDER/failed"'"#;
    let cluster = approved("", fails_once, &["a", "b"]);

    merge_all(&cluster).ok();

    assert!(cluster.task("b")["events"].to_string().contains("candidate_failed"));
    assert_eq!(verdicts(&cluster.task("b")), ["qa approved"; 2]);
}

#[test]
fn a_candidate_of_one_change_that_fails_by_chance_is_not_taken_for_its_tasks_own_failure() {
    // The candidate has the same files and the same base as the task has once it is rebased.
    let fails_once = r#"run = '! [ -e b -a -e a ] || ! mkdir "$TEST_FOLDER/failed"'"#;
    let cluster = approved("", fails_once, &["b"]);
    push_to_main(&cluster, &[("a", "")]);

    merge_all(&cluster).ok();

    assert!(cluster.task("b")["events"].to_string().contains("candidate_failed"));
    assert_eq!(verdicts(&cluster.task("b")), ["qa approved"; 2]);
}

#[test]
fn a_reviewer_is_paid_again_only_for_a_patch_that_the_move_has_altered() {
    let approve = r#"echo "{\"verdict\": \"approved\", \"findings\": []}" > "$GATERAFT_REPORT""#;
    let review = format!(
        "instructions = 'Read it.'\nrun = '''note $(git diff --name-only $GATERAFT_BASE_COMMIT); {approve}'''"
    );
    let cluster = Cluster::small();
    cluster.repo.push("main", &[("list", "1\n2\n3\n4\n")]);
    cluster.apply_check("", &review);
    cluster.approves("first", &[("list", "one\n2\n3\n4\n")]);
    cluster.approves("apart", &[("other", "")]);
    cluster.approves("near", &[("list", "1\n2\n3\nfour\n")]);
    cluster.approves("last", &[("more", "")]);

    merge_all(&cluster).ok();

    assert_eq!(cluster.notes(), ["list", "other", "list", "more", "list"]);
    assert_eq!(cluster.repo.git(&["show", "main:list"]), "one\n2\n3\nfour");
}

#[test]
fn a_task_with_a_concern_is_left_out_and_one_that_was_submitted_to_merge_lands_by_itself() {
    let cluster = approved("", CHECK, &["a"]);
    cluster.approves("config", &[("gateraft.toml", "")]);
    git(&cluster.repo.checkout, &["reset", "--hard", &cluster.repo.tip("main")]);
    cluster.repo.push("c", &[("c", "")]);

    cluster.submit("c", &["--branch", "c", "--merge"]);
    cluster.submit("early", &["--branch", "config", "--merge"]);

    cluster.settles_at("c", "done");
    cluster.settles_at("early", "awaiting_user");
    cluster.run(&["task", "merge", "shop", "a", "config"]).refused_with("has 1 concern");
    cluster
        .run(&["task", "merge", "shop", "a", "config", "--accept-concerns"])
        .refused_with("one task at a time");
    assert!(merge_all(&cluster).ok().contains("left out: task shop/config has 1 concern"));
    assert_eq!(files_on_main(&cluster), "README a c");
}

#[test]
fn a_merge_does_not_wait_for_agents_and_shows_what_it_waits_for() {
    let cluster =
        approved("", "run = '! [ -e a -a -e b ] || { note gating; hold gate; }'", &["a", "b"]);
    let config = std::fs::read_to_string(cluster.path("gateraft.toml")).unwrap();
    let agent = r#"[agent]
        parallel = 4
        run = 'echo >> "$TEST_FOLDER/notes"; while [ -d "$TEST_FOLDER" ]; do sleep 0.1; done'"#;
    std::fs::write(cluster.path("gateraft.toml"), config + agent).unwrap();
    cluster.run(&["project", "apply", "gateraft.toml"]).ok();
    ["w", "x", "y", "z"].into_iter().for_each(|id| cluster.submit(id, &[]));
    cluster.await_notes(4);

    cluster.run(&["task", "merge", "shop", "--all"]).ok();

    cluster.await_notes(5);
    let (task, shown) = (cluster.task("b"), cluster.run(&["task", "show", "shop", "b"]).ok());
    let line = &task["merge_line"];
    assert_eq!(
        [&task["place_in_line"], &line["length"], &line["candidates"][0]["changes"]],
        [&Value::from(1); 3]
    );
    assert!(
        shown.contains("(b) is gating, and waits for the gate qa on a candidate, running on w1"),
        "{shown}"
    );
    cluster.release("gate");
    cluster.settles_at("b", "done");
}

#[test]
fn a_push_that_lands_after_a_cancel_makes_the_task_done() {
    let cluster = approved("", CHECK, &["a"]);
    let commit = cluster.task("a")["commit"].take();
    // The first push loses its connection with no answer, and the remote refuses the next.
    let hook = r#"mkdir "$TEST_FOLDER/lost" && kill -9 $PPID; echo locked; exit 1"#;
    cluster.repo.on_push_to_main("pre-receive", hook);
    cluster.merge("a", "blocked");
    cluster.run(&["task", "cancel", "shop", "a"]).ok();

    cluster.repo.git(&["update-ref", "refs/heads/main", text(&commit)]);

    until("the task to be done", || cluster.task("a")["status"] == "done");
    assert_eq!(cluster.task("a")["merged_as"], commit);
}
