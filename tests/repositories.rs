//! Repositories as people have them: submodules, odd names, binary files, and builds that want a cache.

use std::fs;

use crate::harness::*;

#[test]
fn each_project_has_a_cache_that_outlives_worktrees() {
    let cluster = Cluster::small();
    let count = r#"echo "$GATERAFT_TASK" >> "$GATERAFT_CACHE_DIR/uses""#;
    let agent = r#"cp "$GATERAFT_CACHE_DIR/uses" seen"#;
    for (project, id) in [("shop", "t1"), ("other", "t2"), ("shop", "t3")] {
        cluster.apply_remote(
            project,
            "shop.git",
            &format!("setup = '{count}'"),
            agent,
            "run = 'true'",
        );
        cluster.submit_to(project, id);
        cluster.passes_at_once(project, id);
    }
    let seen = |id| cluster.repo.git(&["show", &format!("gateraft/{id}:seen")]);
    assert_eq!([seen("t2"), seen("t3")], ["t2", "t1\nt1\nt3"]);
}

#[test]
fn nested_submodules_are_checked_out_and_a_moved_one_is_committed_without_its_edits() {
    let cluster = Cluster::small();
    let library = cluster.repo.add_submodule("my lib");
    library.add_submodule("inner");
    let newer = library.tip("main");
    let agent = format!(
        "set -e; cd 'my lib'; test -f README; test ! -e inner
        git checkout {newer}; echo edit >> README"
    );
    let check = r#"run = 'test -f "my lib/inner/README" && test -z "$(git status --porcelain)"'"#;
    cluster.apply_remote("shop", "shop.git", "setup = 'true'", &agent, check);
    cluster.submit("t1", &[]);

    cluster.passes_at_once("shop", "t1");
    assert_eq!(cluster.repo.git(&["rev-parse", "gateraft/t1:my lib"]), newer);
    let logs = cluster.run(&["task", "logs", "shop", "t1"]).ok();
    assert!(logs.contains("the edits inside the submodule my lib are not committed"), "{logs}");
}

#[test]
fn an_agent_can_remove_a_submodule_or_put_plain_files_in_its_place() {
    let cluster = Cluster::small();
    cluster.repo.add_submodule("lib");
    for (id, agent, files) in [
        ("t1", "git rm -q lib; rm .gitmodules", "README"),
        ("t2", "rm lib/.git .gitmodules", "README\nlib/README"),
    ] {
        cluster.apply_remote("shop", "shop.git", "", agent, "run = 'true'");
        cluster.submit(id, &[]);
        cluster.passes_at_once("shop", id);
        let branch = format!("gateraft/{id}");
        assert_eq!(cluster.repo.git(&["ls-tree", "-r", "--name-only", &branch]), files);
    }
}

#[test]
fn odd_branches_paths_bytes_and_titles_come_through_unchanged() {
    let cluster = Cluster::small();
    let base = cluster.repo.push("trunk#é", &[("a file é", "On trunk.\n")]);
    let bytes: Vec<u8> = (0..=255).chain(*b"\r\n\0\n").collect();
    fs::write(cluster.path("bytes"), &bytes).unwrap();
    let agent =
        r#"test -f 'a file é' && mkdir 'new dir' && cp "$TEST_FOLDER/bytes" 'new dir/-b é'"#;
    let check = r#"run = 'cmp "$TEST_FOLDER/bytes" "new dir/-b é"'"#;
    cluster.apply_remote("shop", "shop.git", "base = 'trunk#é'", agent, check);

    for (id, title) in [
        ("t1", "--amend"),
        ("t2", r#"# It's "$(touch "$TEST_FOLDER/ran")" `false` \ é"#),
        ("t3", "Two\nlines"),
    ] {
        cluster.run(&["task", "submit", "shop", "--id", id, &format!("--title={title}")]).ok();
        cluster.passes_at_once("shop", id);
        let commit = cluster.repo.git(&["log", "-1", "--format=%P %s", &format!("gateraft/{id}")]);
        assert_eq!(commit, format!("{base} {}", title.replace('\n', " ")));
    }
    assert!(!cluster.path("ran").exists());

    fs::create_dir(cluster.repo.checkout.join("new dir")).unwrap();
    fs::write(cluster.repo.checkout.join("new dir/-b é"), &bytes).unwrap();
    let tip = cluster.repo.push("fix/#12-größe", &[]);
    cluster.submit("t4", &["--branch", "fix/#12-größe"]);
    assert_eq!(cluster.settles_at("t4", "awaiting_user")["commit"], tip);

    cluster.merge("t2", "done");
    assert_eq!(cluster.merge("t3", "done")["merged_as"], serde_json::Value::Null);
    let landed = cluster.repo.git(&["log", "-1", "--format=%P %s", "trunk#é"]);
    assert!(landed.starts_with(&format!("{base} # It's")), "{landed}");
}
