//! A person's branch that is built on another, which lands as a task of its own.

use std::fs;

use crate::harness::*;

/// The commits of a branch that adds the file `kept`, and one that others delete.
const LOWER: &[&str] = &["touch scaffold", "touch kept"];
const DELETES: &[&str] = &["rm scaffold; touch upper"];
const ADDS: &[&str] = &["touch upper"];

/// A cluster whose agent runs the script that the test has last given it.
struct Shop(Cluster);

impl Shop {
    fn new() -> Self {
        let cluster = Cluster::small();
        cluster.apply_check(
            r#"stack = true
agent.run = 'sh "$TEST_FOLDER/correction"'"#,
            "run = 'true'",
        );
        Self(cluster)
    }

    /// With `upper` built on `lower`, and both approved.
    fn with(lower: &[&str], upper: &[&str]) -> Self {
        let shop = Self::new();
        shop.branch("lower", "main", lower);
        shop.branch("upper", "lower", upper);
        shop.submit(&["lower", "upper"]);
        shop
    }

    fn git(&self, args: &[&str]) {
        git(&self.0.repo.checkout, args);
    }

    /// Pushes a branch with a commit for each script. One that starts with "merge" merges that branch.
    fn branch(&self, name: &str, on: &str, scripts: &[&str]) {
        self.git(&["fetch", "../shop.git", on]);
        self.git(&["reset", "--hard", "FETCH_HEAD"]);
        for script in scripts {
            match script.strip_prefix("merge ") {
                Some(other) => self.git(&[
                    "pull",
                    "--no-rebase",
                    "--no-ff",
                    "--no-commit",
                    "../shop.git",
                    other,
                ]),
                None => drop(shell(&self.0.repo.checkout, script)),
            }
            self.0.repo.push(name, &[]);
        }
    }

    fn on_main(&self, script: &str) {
        self.branch("main", "main", &[script]);
    }

    fn submit(&self, branches: &[&str]) {
        for id in branches {
            self.0.submit(id, &["--branch", id]);
            self.0.settles_at(id, "awaiting_user");
        }
    }

    fn correct(&self, id: &str, script: &str) {
        fs::write(self.0.path("correction"), script).unwrap();
        self.0.run(&["task", "request-changes", "shop", id, "--comment", "Mend it."]).ok();
        self.0.settles_at(id, "awaiting_user");
    }

    fn rebase(&self, id: &str) {
        self.0.run(&["task", "retry", "shop", id]).ok();
        assert_eq!(self.0.settles_at(id, "awaiting_user")["base_commit"], self.0.repo.tip("main"));
    }

    /// Merges the tasks in this order, and returns the files on the base.
    #[track_caller]
    fn lands(&self, ids: &[&str]) -> String {
        self.0.run(&[&["task", "merge", "shop", "--wait", "--timeout", "90s"], ids].concat()).ok();
        super::files_on_main(&self.0)
    }

    fn file(&self, name: &str) -> String {
        self.0.repo.git(&["show", &format!("main:{name}")])
    }
}

#[test]
fn a_deletion_is_kept_whether_the_lower_branch_is_squashed_rebased_or_landed_as_it_is() {
    let one_commit: &[&str] = &["touch scaffold; echo 0 > kept"];
    let two_commits: &[&str] = &[one_commit[0], "echo 1 > kept"];
    for (lower, moves_base) in [(two_commits, false), (one_commit, true), (one_commit, false)] {
        let shop = Shop::with(lower, &["rm scaffold; echo upper > kept"]);
        match moves_base {
            true => shop.on_main("echo Moved. > README"),
            false => drop(shop.lands(&["lower"])),
        }
        assert_eq!([shop.lands(&["lower", "upper"]), shop.file("kept")], ["README kept", "upper"]);
    }
}

#[test]
fn a_branch_that_only_deletes_what_the_lower_one_added_lands() {
    let shop = Shop::with(LOWER, &["rm scaffold"]);
    assert_eq!(shop.lands(&["lower", "upper"]), "README kept");
    assert_eq!(super::commits_on_main(&shop.0), "3");
}

#[test]
fn a_deletion_is_kept_after_a_correction_on_a_worker_that_never_saw_the_branch() {
    let mut shop = Shop::with(LOWER, DELETES);
    shop.correct("upper", "touch mended");
    shop.lands(&["lower"]);
    shop.0.kill("w1");
    shop.0.repo.git(&["branch", "--delete", "--force", "lower", "upper"]);
    shop.0.start_worker("w2", 1);
    assert_eq!(shop.lands(&["upper"]), "README kept mended upper");
}

#[test]
fn a_deletion_is_kept_after_a_rebase() {
    let shop = Shop::with(LOWER, DELETES);
    shop.on_main("touch news");
    shop.rebase("upper");
    assert_eq!(shop.lands(&["lower", "upper"]), "README kept news upper");
}

#[test]
fn a_deletion_is_kept_from_two_lower_branches_and_after_a_merge_of_the_base() {
    let shop = Shop::new();
    shop.branch("lower", "main", LOWER);
    shop.branch("beside", "main", &["touch ladder beside"]);
    shop.on_main("touch news");
    shop.branch("upper", "lower", &["merge beside", "merge main", "rm scaffold ladder"]);
    shop.submit(&["lower", "beside", "upper"]);
    assert_eq!(shop.lands(&["lower", "beside", "upper"]), "README beside kept news");
}

#[test]
fn a_deletion_is_kept_from_an_agents_work_that_was_moved() {
    let shop = Shop::new();
    fs::write(shop.0.path("correction"), "touch scaffold kept").unwrap();
    shop.0.submit("lower", &[]);
    shop.0.settles_at("lower", "awaiting_user");
    shop.branch("upper", "gateraft/lower", DELETES);
    shop.submit(&["upper"]);
    shop.on_main("touch news");
    assert_eq!(shop.lands(&["lower", "upper"]), "README kept news upper");
}

#[test]
fn a_lower_branch_that_has_landed_with_the_upper_one_does_not_land_again() {
    let shop = Shop::with(LOWER, DELETES);
    assert_eq!(shop.lands(&["upper", "lower"]), "README kept upper");
    assert_eq!(super::commits_on_main(&shop.0), "2");
}

#[test]
fn what_was_taken_out_of_the_lower_branch_does_not_come_back() {
    let shop = Shop::with(LOWER, ADDS);
    shop.correct("lower", "rm scaffold");
    assert_eq!(shop.lands(&["lower", "upper"]), "README kept upper");
}

#[test]
fn a_rename_keeps_a_later_edit_of_the_lower_branchs_file() {
    let shop = Shop::with(&["seq 30 > old", "touch kept"], &["mv old new"]);
    shop.lands(&["lower"]);
    shop.on_main("echo mended >> old");
    assert_eq!(shop.lands(&["upper"]), "README kept new");
    assert!(shop.file("new").ends_with("30\nmended"));
}

#[test]
fn a_file_that_merges_by_union_gets_each_line_once() {
    let shop = Shop::new();
    shop.on_main("echo 'log merge=union' > .gitattributes; echo first > log");
    for (name, on) in [("other", "main"), ("lower", "main"), ("upper", "lower")] {
        shop.branch(name, on, &[&format!("echo {name} >> log")]);
        shop.submit(&[name]);
    }
    shop.lands(&["other", "lower", "upper"]);
    assert_eq!(shop.file("log"), "first\nother\nlower\nupper");
}

#[test]
fn work_that_was_reverted_lands_again_whole() {
    let shop = Shop::with(LOWER, ADDS);
    shop.lands(&["lower"]);
    shop.on_main("rm scaffold kept");
    assert_eq!(shop.lands(&["upper"]), "README kept scaffold upper");
}

#[test]
fn a_branch_that_was_parted_from_the_lower_one_by_a_rebase_takes_nothing_off_the_base() {
    let shop = Shop::with(LOWER, ADDS);
    shop.lands(&["lower"]);
    shop.on_main("rm scaffold");
    shop.rebase("upper");
    shop.on_main("rm kept");
    shop.branch("again", "lower", &["touch mended"]);
    shop.submit(&["again"]);
    assert_eq!(shop.lands(&["again", "upper"]), "README kept mended scaffold upper");
}

#[test]
fn a_branch_that_an_agent_has_parted_from_the_lower_one_takes_nothing_off_the_base() {
    let shop = Shop::with(LOWER, ADDS);
    shop.correct("upper", "rm scaffold kept");
    assert_eq!(shop.lands(&["lower", "upper"]), "README kept scaffold upper");
}

#[test]
fn a_branch_that_names_the_lower_task_follows_its_corrections() {
    let shop = Shop::new();
    shop.branch("lower", "main", LOWER);
    shop.branch("upper", "lower", ADDS);
    shop.submit(&["lower"]);
    shop.0.submit("upper", &["--branch", "upper", "--after", "lower"]);
    for correction in ["rm scaffold", "touch scaffold"] {
        shop.0.settles_at("upper", "awaiting_user");
        shop.correct("lower", correction);
    }
    shop.0.settles_at("upper", "awaiting_user");
    assert_eq!(shop.lands(&["lower", "upper"]), "README kept scaffold upper");
}

#[test]
fn a_commit_that_names_a_source_which_is_nowhere_lands_as_any_other() {
    let shop = Shop::new();
    let message = format!("Copied\n\nGateraft-Source: {}", "1".repeat(40));
    shop.git(&["commit", "--allow-empty", "--message", &message]);
    shop.0.repo.push("copied", &[("copied", "")]);
    shop.submit(&["copied"]);
    shop.on_main("touch news");
    assert_eq!(shop.lands(&["copied"]), "README copied news");
}
