//! Tasks and branches that are built on others.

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

#[test]
fn a_branch_that_undoes_a_part_of_the_one_below_does_so_on_the_base_too() {
    // The lower branch is squashed, rebased or landed as it is, before the upper one or with it.
    for (commits, moves_base, is_together) in
        [(2, false, false), (1, true, true), (1, false, false)]
    {
        let cluster = Cluster::small();
        cluster.apply_check("", "run = 'true'");
        let start = cluster.repo.tip("main");
        for number in 0..commits {
            cluster.repo.push("lower", &[("scaffold", ""), ("kept", &number.to_string())]);
        }
        git(&cluster.repo.checkout, &["rm", "scaffold"]);
        cluster.repo.push("upper", &[("kept", "upper")]);
        for id in ["lower", "upper"] {
            cluster.submit(id, &["--branch", id]);
            cluster.settles_at(id, "awaiting_user");
        }
        if moves_base {
            git(&cluster.repo.checkout, &["reset", "--hard", &start]);
            cluster.repo.push("main", &[("README", "Moved.")]);
        }

        if !is_together {
            cluster.merge("lower", "done");
        }
        merge_all(&cluster);

        assert_eq!(
            [files_on_main(&cluster), cluster.repo.git(&["show", "main:kept"])],
            ["README kept", "upper"]
        );
    }
}

/// Submits `lower`, and `upper`, which is built on it and deletes one of its files.
fn submit_lower_and_upper(cluster: &Cluster, commits_below: usize) {
    for number in 0..commits_below {
        cluster.repo.push("lower", &[("scaffold", ""), ("kept", &number.to_string())]);
    }
    git(&cluster.repo.checkout, &["rm", "scaffold"]);
    cluster.repo.push("upper", &[("upper", "")]);
    for id in ["lower", "upper"] {
        cluster.submit(id, &["--branch", id]);
    }
    cluster.settles_at("lower", "awaiting_user");
}

#[test]
fn a_branch_that_an_agent_has_corrected_still_undoes_a_part_of_the_one_below() {
    for commits_below in [1, 2] {
        let mut cluster = Cluster::small();
        cluster.apply_check("agent.run = 'touch mended'", "run = 'true'");
        submit_lower_and_upper(&cluster, commits_below);
        cluster.settles_at("upper", "awaiting_user");
        cluster.run(&["task", "request-changes", "shop", "upper", "--comment", "Mend it."]).ok();
        cluster.settles_at("upper", "awaiting_user");
        cluster.merge("lower", "done");
        // The new worker has never seen the person's commits, and no branch leads to them.
        cluster.kill("w1");
        cluster.repo.git(&["branch", "--delete", "--force", "lower", "upper"]);
        cluster.start_worker("w2", 1);

        cluster.merge("upper", "done");

        assert_eq!(files_on_main(&cluster), "README kept mended upper");
    }
}

#[test]
fn a_branch_that_was_rebased_still_undoes_a_part_of_the_one_below() {
    let cluster = Cluster::small();
    let config = "max_gate_corrections = 0\nagent.run = 'false'";
    cluster.apply_check(config, "run = 'test -e mended || test ! -e upper'");
    submit_lower_and_upper(&cluster, 2);
    cluster.settles_at("upper", "blocked");
    push_to_main(&cluster, &[("mended", "")]);
    cluster.run(&["task", "retry", "shop", "upper"]).ok();
    let task = cluster.settles_at("upper", "awaiting_user");
    assert_eq!(task["base_commit"], cluster.repo.tip("main"));

    merge_all(&cluster);

    assert_eq!(files_on_main(&cluster), "README kept mended upper");
}

#[test]
fn a_branch_on_an_agents_work_undoes_a_part_of_that_after_it_was_moved() {
    let cluster = Cluster::small();
    cluster.apply_check("agent.run = 'touch kept scaffold'", "run = 'true'");
    cluster.submit("lower", &[]);
    cluster.settles_at("lower", "awaiting_user");
    let remote = cluster.repo.remote.to_str().unwrap();
    git(&cluster.repo.checkout, &["pull", remote, "gateraft/lower"]);
    git(&cluster.repo.checkout, &["rm", "scaffold"]);
    cluster.repo.push("upper", &[("upper", "")]);
    cluster.submit("upper", &["--branch", "upper"]);
    cluster.settles_at("upper", "awaiting_user");
    push_to_main(&cluster, &[("README", "Moved.")]);

    merge_all(&cluster);

    assert_eq!(files_on_main(&cluster), "README kept upper");
}

#[test]
fn a_commit_that_names_a_source_which_is_nowhere_lands_as_any_other() {
    let cluster = Cluster::small();
    cluster.apply_check("", "run = 'true'");
    let message = format!("Copied\n\nGateraft-Source: {}", "1".repeat(40));
    git(&cluster.repo.checkout, &["commit", "--allow-empty", "--message", &message]);
    cluster.repo.push("copied", &[("copied", "")]);
    cluster.submit("copied", &["--branch", "copied"]);
    cluster.settles_at("copied", "awaiting_user");
    push_to_main(&cluster, &[("README", "Moved.")]);

    merge_all(&cluster);

    assert_eq!(files_on_main(&cluster), "README copied");
}

#[test]
fn a_branch_that_only_deletes_what_a_squashed_one_added_lands() {
    let cluster = Cluster::small();
    cluster.apply_check("", "run = 'true'");
    cluster.repo.push("lower", &[("kept", "")]);
    cluster.repo.push("lower", &[("scaffold", "")]);
    git(&cluster.repo.checkout, &["rm", "scaffold"]);
    cluster.repo.push("upper", &[]);

    for id in ["lower", "upper"] {
        cluster.submit(id, &["--branch", id]);
        cluster.settles_at(id, "awaiting_user");
        cluster.merge(id, "done");
    }

    assert_eq!([files_on_main(&cluster), commits_on_main(&cluster)], ["README kept", "3"]);
}
