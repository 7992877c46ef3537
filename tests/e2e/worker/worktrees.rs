//! git answers in a worktree as it does in a person's checkout, whatever kind of repository that is.

use std::fs;

use crate::harness::*;

const APPROVE: &str = "run = 'true'";

#[test]
fn tags_and_the_base_branch_are_there_and_follow_the_remote() {
    let cluster = Cluster::small();
    let repo = &cluster.repo;
    repo.git(&["tag", "--annotate", "--message", "One", "v1.0", "main"]);
    repo.push("release/next", &[("newer", "")]);
    let look = "note $(git describe --tags --abbrev=0) $(git tag) $(git rev-list --count v1.0..) \
        $(for base in origin/release/next release/next origin/HEAD; do git diff --name-only $base; done)";
    let project = format!("base = 'release/next'\nagent.run = '''{look}; touch work'''");
    cluster.apply_check(&project, &format!("run = '''{look}'''"));
    let notes_of = |id| {
        fs::write(cluster.path("notes"), "").unwrap();
        cluster.submit(id, &[]);
        cluster.settles_at(id, "awaiting_user");
        cluster.notes()
    };
    assert_eq!(notes_of("t1"), ["v1.0 v1.0 1", "v1.0 v1.0 2 work work work"]);

    repo.git(&["tag", "v2", "release/next"]);
    assert_eq!(notes_of("t2")[0], "v2 v1.0 v2 1");
    repo.git(&["tag", "--delete", "v2"]);
    repo.git(&["tag", "--force", "v1.0", "release/next"]);
    repo.git(&["tag", "v2/rc", "main"]);
    assert_eq!(notes_of("t3")[0], "v1.0 v1.0 v2/rc 0");
}

#[test]
fn a_gate_sees_only_the_change_against_the_base_though_that_has_moved() {
    let cluster = Cluster::small();
    cluster.repo.push("t1", &[("work", "")]);
    git(&cluster.repo.checkout, &["reset", "--hard", "HEAD^"]);
    cluster.repo.push("main", &[("later", "")]);
    cluster.apply_check("", "run = 'note $(git diff --name-only origin/main)'");
    cluster.submit("t1", &["--branch", "t1"]);
    cluster.settles_at("t1", "awaiting_user");
    assert_eq!(cluster.notes(), ["work"]);
}

#[test]
fn a_repository_with_sha_256_is_gated_merged_and_swept() {
    let mut cluster = Cluster::small();
    let (remote, checkout) = (cluster.repo.remote.clone(), cluster.repo.checkout.clone());
    for (folder, kind) in [(&remote, "--bare"), (&checkout, "--quiet")] {
        fs::remove_dir_all(folder).unwrap();
        fs::create_dir(folder).unwrap();
        git(folder, &["init", kind, "--object-format=sha256", "--initial-branch=main"]);
    }
    cluster.repo.push("main", &[("README", "A shop.\n")]);
    let agent = "echo work > $GATERAFT_TASK; git add --all; git commit --message Work";
    let checks = "run = 'git fsck'\n[[gate.check]]\nname = 'secrets'\nbuiltin = 'secrets'";
    cluster.apply_remote("shop", "shop.git", "agent.parallel = 3", agent, checks);
    for id in ["t1", "t2", "t3"] {
        cluster.submit(id, &[]);
    }
    for id in ["t1", "t2", "t3"] {
        cluster.passes_at_once("shop", id);
    }
    cluster.merge("t1", "done");
    assert_eq!(text(&cluster.merge("t2", "done")["merged_as"]).len(), 64);
    assert_eq!(cluster.repo.git(&["ls-tree", "--name-only", "main"]), "README\nt1\nt2");

    // The first thing that this worker does for the project is a sweep.
    cluster.kill("w1");
    cluster.start_worker("w2", 1);
    cluster.run(&["task", "done", "shop", "t3"]).ok();
    until("the sweep", || cluster.repo.git(&["for-each-ref", "refs/gateraft"]).is_empty());
    assert!(cluster.run(&["task", "diff", "shop", "t2"]).ok().contains("+work"));
}

#[test]
fn a_partial_clone_is_fetched_with_its_history_and_its_own_commits() {
    let cluster = Cluster::small();
    cluster.repo.git(&["config", "uploadpack.allowFilter", "true"]);
    let first = cluster.repo.tip("main");
    cluster.repo.push("main", &[("README", "A newer shop.\n")]);
    let origin = format!("file://{}", cluster.repo.remote.display());
    for (name, filter) in [("blobless", "--filter=blob:none"), ("treeless", "--filter=tree:0")] {
        git(&cluster.path(""), &["clone", filter, &origin, name]);
        let partial = cluster.path(name);
        let missing = git(&partial, &["rev-list", "--objects", "--missing=print", "main"]);
        assert!(missing.contains('?'), "{missing}");
        git(&partial, &["commit", "--allow-empty", "--message", "Not pushed"]);

        let agent = format!("git show {first}:README > old");
        cluster.apply_remote(name, name, "", &agent, APPROVE);
        cluster.submit_to(name, "t1");
        cluster.passes_at_once(name, "t1");
        cluster.run(&["task", "merge", name, "t1"]).ok();
        cluster.run(&["task", "wait", name, "t1", "--timeout", "90s"]).ok();
        assert_eq!(fs::read_to_string(partial.join("old")).unwrap(), "A shop.\n");
    }
}
