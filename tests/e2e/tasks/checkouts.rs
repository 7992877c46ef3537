//! Merging into a branch that a person has checked out, as with `gateraft dev`.

use std::fs;

use crate::harness::*;

/// A cluster on the person's own checkout, in which a task that changes `code` and adds `new/file` is approved.
fn approved() -> Cluster {
    let mut cluster = Cluster::start(1);
    cluster.repo.push("main", &[("code", "old\n"), ("staged", ""), (".gitignore", "*.local\n")]);
    cluster.start_worker("w1", 1);
    let agent =
        "echo new > code; mkdir new; touch new/file; echo > .gitignore; echo theirs > env.local";
    cluster.apply_remote("shop", "checkout", "", agent, "run = 'true'");
    cluster.submit("t1", &[]);
    cluster.settles_at("t1", "awaiting_user");
    cluster
}

fn write(cluster: &Cluster, name: &str, text: &str) {
    fs::write(cluster.repo.checkout.join(name), text).unwrap();
}

fn read(cluster: &Cluster, name: &str) -> String {
    fs::read_to_string(cluster.repo.checkout.join(name)).unwrap()
}

#[test]
fn a_merge_updates_a_checkout_with_no_setting_and_leaves_its_uncommitted_work_and_its_hooks() {
    let cluster = approved();
    let checkout = &cluster.repo.checkout;
    ["README", "staged", "untracked"].into_iter().for_each(|name| write(&cluster, name, "mine"));
    git(checkout, &["add", "staged"]);
    install(
        &checkout.join(".git/hooks/post-receive"),
        r#"cut -d ' ' -f 3 >> "$TEST_FOLDER/notes""#,
    );
    let [status, config] = [&["status", "--short"][..], &["config", "--list", "--local"]];
    let before = [git(checkout, status), git(checkout, config)];

    let task = cluster.merge("t1", "done");

    assert_eq!(task["merged_as"], git(checkout, &["rev-parse", "HEAD"]));
    assert_eq!([git(checkout, status), git(checkout, config)], before);
    assert_eq!([read(&cluster, "code"), read(&cluster, "README")], ["new\n", "mine"]);
    assert!(cluster.notes().contains(&"refs/heads/main".into()));
}

#[test]
fn a_merge_that_would_touch_uncommitted_work_changes_nothing_and_says_what_to_do() {
    let cluster = approved();
    let checkout = &cluster.repo.checkout;
    let head = git(checkout, &["rev-parse", "HEAD"]);
    for (file, advice) in [
        ("code", "commit or stash"),
        ("env.local", "move them away:\nenv.local"),
        ("new", "move them away:\nnew"),
        (".git/MERGE_HEAD", "finish or abort"),
    ] {
        write(&cluster, file, &head);

        let reason = cluster.merge("t1", "blocked")["blocked"]["reason"].take();

        assert!(
            text(&reason).starts_with("main is checked out in") && text(&reason).contains(advice),
            "{reason}"
        );
        assert_eq!([read(&cluster, file), git(checkout, &["rev-parse", "HEAD"])], [&*head; 2]);
        fs::remove_file(checkout.join(file)).unwrap();
        git(checkout, &["checkout", "code"]);
        assert_eq!(git(checkout, &["status", "--short"]), "");
    }
    cluster.merge("t1", "done");
}

#[test]
fn the_files_go_back_if_git_cannot_move_the_branch() {
    let cluster = approved();
    write(&cluster, "README", "mine");
    write(&cluster, ".git/refs/heads/main.lock", "");

    cluster.merge("t1", "blocked");

    assert_eq!(git(&cluster.repo.checkout, &["status", "--short"]).trim(), "M README");
    fs::remove_file(cluster.repo.checkout.join(".git/refs/heads/main.lock")).unwrap();
    cluster.merge("t1", "done");
}

#[test]
fn the_base_may_be_checked_out_in_a_second_worktree_or_in_none() {
    for has_worktree in [true, false] {
        let cluster = approved();
        git(&cluster.repo.checkout, &["switch", "--create", "mine"]);
        if has_worktree {
            git(&cluster.repo.checkout, &["worktree", "add", "../second", "main"]);
        }

        cluster.merge("t1", "done");

        assert_eq!(read(&cluster, "code"), "old\n");
        assert_eq!(cluster.path("second/new/file").exists(), has_worktree);
    }
}
