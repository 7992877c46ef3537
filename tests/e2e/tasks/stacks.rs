//! Tasks that start on the approved work of others.

use super::{commits_on_main, files_on_main};
use crate::harness::*;

/// An agent that notes its run, and lists the files that it has found in one of its own.
const AGENT: &str = r#"stack = true
agent.run = 'note $GATERAFT_TASK; found=$(ls); echo $found >> $GATERAFT_TASK'"#;

/// A cluster in which four tasks are approved, each on the one before.
fn chain() -> Cluster {
    let cluster = Cluster::small();
    cluster.apply_check(AGENT, "run = 'true'");
    cluster.submit("t1", &[]);
    for (id, below) in [("t2", "t1"), ("t3", "t2"), ("t4", "t3")] {
        cluster.submit(id, &["--after", below]);
    }
    cluster.settles_at("t4", "awaiting_user");
    cluster
}

fn merge_all(cluster: &Cluster) {
    cluster.run(&["task", "merge", "shop", "--all", "--wait", "--timeout", "90s"]).ok();
}

#[test]
fn a_chain_is_written_with_no_person_and_lands_in_order_as_it_was_gated() {
    let cluster = chain();
    let (top, diff) =
        (cluster.task("t4")["commit"].take(), cluster.run(&["task", "diff", "shop", "t3"]).ok());
    assert!(diff.matches("diff --git").count() == 1 && diff.ends_with("+README t1 t2\n"), "{diff}");
    cluster.run(&["task", "merge", "shop", "t2"]).refused_with("merge that one first");

    merge_all(&cluster);

    assert_eq!([cluster.repo.tip("main"), commits_on_main(&cluster)], [text(&top), "5"]);
    assert!(!cluster.task("t4")["attempts"].to_string().contains("gate_candidate"));
}

#[test]
fn the_tasks_above_one_that_is_sent_back_are_moved_and_no_agent_is_paid_for_that() {
    let cluster = chain();
    cluster.repo.push("main", &[("other", "")]);

    cluster.run(&["task", "request-changes", "shop", "t2", "--comment", "Again."]).ok();

    cluster.settles_at("t4", "awaiting_user");
    assert_eq!(cluster.notes(), ["t1", "t2", "t3", "t4", "t2"]);
    assert_eq!(cluster.repo.git(&["show", "gateraft/t4:t2"]), "README t1\nREADME t1 t2");
    merge_all(&cluster);
    assert_eq!(
        [files_on_main(&cluster), commits_on_main(&cluster)],
        ["README other t1 t2 t3 t4", "6"]
    );
}

#[test]
fn the_branch_of_a_stacked_task_lands_under_a_new_id_without_the_cancelled_work_below() {
    let cluster = chain();
    for id in ["t2", "t3"] {
        cluster.run(&["task", "cancel", "shop", id]).ok();
    }

    cluster.submit("again", &["--branch", "gateraft/t3", "--after", "t1"]);
    cluster.submit("alone", &["--branch", "gateraft/t4"]);

    cluster.settles_at("again", "awaiting_user");
    cluster.settles_at("alone", "awaiting_user");
    merge_all(&cluster);
    assert_eq!(files_on_main(&cluster), "README t1 t3 t4");
}

#[test]
fn a_task_that_is_updated_from_its_own_branch_keeps_to_its_own_change() {
    let cluster = Cluster::small();
    cluster.apply_check("stack = true\nagent.run = 'mv lower upper'", "run = 'true'");
    cluster.approves("lower", &[("lower", "1")]);
    push_to_main(&cluster, &[("other", "")]);
    cluster.submit("upper", &["--after", "lower"]);
    cluster.settles_at("upper", "awaiting_user");

    cluster.run(&["task", "update", "shop", "upper", "--branch", "gateraft/upper"]).ok();

    cluster.settles_at("upper", "awaiting_user");
    merge_all(&cluster);
    assert_eq!(files_on_main(&cluster), "README other upper");
}

#[test]
fn a_task_starts_on_two_others_unless_they_conflict() {
    let cluster = Cluster::small();
    cluster.apply_check(AGENT, "run = 'true'");
    for (id, file) in [("left", "left"), ("right", "right"), ("rival", "right")] {
        cluster.approves(id, &[(file, id)]);
    }

    cluster.submit("top", &["--after", "left", "--after", "right"]);
    cluster.submit("torn", &["--after", "rival", "--after", "right"]);

    cluster.settles_at("top", "awaiting_user");
    assert_eq!(cluster.repo.git(&["show", "gateraft/top:top"]), "README left right");
    until("the wait", || cluster.task("torn")["waiting_for"].to_string().contains("to be done"));
    assert_eq!(
        (cluster.notes(), cluster.task("torn")["spent_micros"].as_u64()),
        (vec!["top".into()], Some(0))
    );
}

#[test]
fn the_build_of_a_change_that_another_stands_on_reaches_no_other_task() {
    let cluster = Cluster::small();
    cluster.repo.push("main", &[(".gitignore", "out/\n")]);
    let build = r#"run = 'note $GATERAFT_TASK finds $(ls out); mkdir -p out; cp *.src out; touch out/built # cargo build'"#;
    cluster.apply_check(AGENT, "run = 'true'");
    cluster.approves("lower", &[("unmerged.src", "")]);
    // So the first build of all is made on the lower task's work.
    cluster.apply_check(AGENT, build);
    cluster.submit("upper", &["--after", "lower"]);
    cluster.settles_at("upper", "awaiting_user");

    cluster.approves("other", &[("other", "")]);

    assert_eq!(cluster.notes().last().unwrap(), "other finds built");
}
