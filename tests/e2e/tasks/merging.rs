//! `task merge`, against a base that moves, refuses, and is rewritten.

use super::{commits_on_main, files_on_main};
use crate::harness::*;

fn with_agent(agent: &str) -> Cluster {
    let mut cluster = Cluster::start(1);
    cluster.start_worker("w1", 2);
    cluster.apply_shop(agent, "true", "true");
    cluster
}

fn approved(id: &str) -> Cluster {
    let cluster = with_agent("touch $GATERAFT_TASK");
    cluster.submit(id, &[]);
    cluster.settles_at(id, "awaiting_user");
    cluster
}

#[test]
fn the_gated_commit_lands_and_its_refs_go_and_its_diff_stays() {
    let mut cluster = approved("main");
    let gated = cluster.task("main")["commit"].as_str().unwrap().to_uppercase();
    let merge = |commit: &str| cluster.run(&["task", "merge", "shop", "main", "--commit", commit]);
    merge(&cluster.repo.tip("main")).refused_with("is not at");
    assert_eq!(commits_on_main(&cluster), "1");
    // The branch is only for people to look at.
    cluster.repo.push("gateraft/main", &[("ungated", "")]);

    merge(&gated[..7]).ok();

    assert_eq!(cluster.settles_at("main", "done")["merged_as"], gated.to_lowercase());
    assert_eq!(cluster.repo.tip("main"), gated.to_lowercase());
    assert_ne!(cluster.repo.tip("gateraft/main"), "", "what a person has pushed there stays");
    until("the sweep", || cluster.repo.git(&["for-each-ref", "refs/gateraft"]).is_empty());
    cluster.kill("w1");
    cluster.start_worker("w2", 1);
    assert!(
        cluster.run(&["task", "diff", "shop", "main"]).ok().starts_with("diff --git a/main b/main")
    );
}

#[test]
fn a_persons_branch_lands_as_one_commit_of_theirs_and_is_not_rewritten() {
    let cluster = with_agent("true");
    let first = cluster.repo.push("fix", &[("a", "")]);
    let tip = cluster.repo.push("fix", &[("b", "")]);
    cluster.submit("t1", &["--branch", "fix"]);
    cluster.settles_at("t1", "awaiting_user");

    cluster.merge("t1", "done");

    let tree = cluster.repo.git(&["rev-parse", "fix^{tree}"]);
    let landed = cluster.repo.git(&["log", "-1", "--format=%T %an %B", "main"]);
    assert_eq!(
        landed,
        format!(
            "{tree} test Add a thing\n\nChange\n\nChange\n\nGateraft-Source: {first}\nGateraft-Source: {tip}\nGateraft-Task: shop/t1"
        )
    );
    assert_eq!([commits_on_main(&cluster), cluster.repo.tip("fix")], ["2".into(), tip]);
}

#[test]
fn a_moved_base_is_gated_again_and_what_was_rewritten_out_of_it_stays_out() {
    let cluster = with_agent("touch $GATERAFT_TASK");
    cluster.repo.push("main", &[("leak", "")]);
    for id in ["t1", "t2"] {
        cluster.submit(id, &[]);
        cluster.settles_at(id, "awaiting_user");
    }
    cluster.repo.git(&["update-ref", "refs/heads/main", "main^"]);

    for id in ["t1", "t2"] {
        cluster.run(&["task", "merge", "shop", id]).ok();
    }

    for id in ["t1", "t2"] {
        let task = cluster.settles_at(id, "done");
        assert_eq!(task["commit"], task["merged_as"]);
    }
    let passed = format!("the candidate {} of", &cluster.repo.tip("main")[..10]);
    assert!(cluster.task("t2")["events"].to_string().contains(&passed));
    assert_eq!([files_on_main(&cluster), commits_on_main(&cluster)], ["README t1 t2", "3"]);
}

#[test]
fn a_conflict_goes_to_the_agent_and_its_resolution_waits_for_a_person() {
    let cluster = with_agent(
        r#"if ! grep -q 'Merge conflict in README' "$GATERAFT_PROMPT_FILE"; then echo ours > README
        elif grep -q properly "$GATERAFT_PROMPT_FILE"; then grep -v '^[<=>]' README > x; mv x README
        else touch careless; fi"#,
    );
    cluster.submit("t1", &[]);
    cluster.settles_at("t1", "awaiting_user");
    let theirs = cluster.repo.push("main", &[("README", "theirs\n")]);

    let reason = cluster.merge("t1", "blocked")["blocked"]["reason"].take();
    assert!(
        cluster.task("t1")["events"]
            .to_string()
            .contains(&format!("clashes with the commit {}", &theirs[..10]))
    );
    assert_eq!(reason, "the agent left conflict markers in these files:\nREADME");
    cluster.run(&["task", "unblock", "shop", "t1", "--note", "properly"]).ok();
    cluster.settles_at("t1", "awaiting_user");
    assert_eq!(cluster.repo.tip("main"), theirs);

    cluster.merge("t1", "done");
    assert_eq!(cluster.repo.git(&["show", "main:README"]), "theirs\nours");
    assert_eq!(commits_on_main(&cluster), "3");
}

#[test]
fn a_persons_comment_reaches_the_agent_once() {
    let cluster = with_agent(r#"grep -c -e '$(date) é' "$GATERAFT_PROMPT_FILE" >> counts; true"#);
    cluster.submit("t1", &[]);
    cluster.settles_at("t1", "awaiting_user");

    cluster.run(&["task", "request-changes", "shop", "t1", "--comment", "-$(date) é"]).ok();

    assert_eq!(verdicts(&cluster.settles_at("t1", "awaiting_user")).len(), 4);
    assert_eq!(cluster.repo.git(&["show", "gateraft/t1:counts"]), "0\n1");
}

#[test]
fn a_protected_base_says_why_and_a_change_that_was_squashed_in_by_hand_is_not_landed_again() {
    let cluster = approved("t1");
    cluster.repo.on_push_to_main("pre-receive", "echo 'main is protected'; exit 1");

    let task = cluster.merge("t1", "blocked");
    assert!(task["blocked"]["reason"].to_string().contains("main is protected"), "{task:#}");
    assert!(task["waiting_for"].to_string().contains("gateraft task done shop t1"));

    cluster.repo.on_push_to_main("pre-receive", "true");
    let by_hand = cluster.repo.push("main", &[("t1", ""), ("more", "")]);
    assert!(cluster.merge("t1", "done")["merged_as"].is_null());
    assert_eq!(cluster.repo.tip("main"), by_hand);
}

#[test]
fn a_checkout_that_refuses_pushes_is_left_alone_and_task_done_starts_what_comes_after() {
    let mut cluster = Cluster::start(1);
    cluster.start_worker("w1", 1);
    git(&cluster.repo.checkout, &["config", "receive.denyCurrentBranch", "refuse"]);
    cluster.apply_remote("shop", "checkout", "", "ls > $GATERAFT_TASK", "run = 'true'");
    cluster.submit("t1", &[]);
    cluster.submit("t2", &["--after", "t1"]);
    cluster.settles_at("t1", "awaiting_user");

    assert!(
        cluster.merge("t1", "blocked")["blocked"]["reason"].to_string().contains("checked out")
    );
    assert!(cluster.task("t2")["waiting_for"].to_string().contains("task t1, which is blocked"));
    git(&cluster.repo.checkout, &["merge", "gateraft/t1"]);
    cluster.run(&["task", "done", "shop", "t1"]).ok();

    cluster.settles_at("t2", "awaiting_user");
    assert_eq!(git(&cluster.repo.checkout, &["show", "gateraft/t2:t2"]), "README\nt1\nt2");

    git(&cluster.repo.checkout, &["config", "receive.denyCurrentBranch", "updateInstead"]);
    cluster.merge("t2", "done");
    assert!(cluster.repo.checkout.join("t2").exists());
}

#[test]
fn a_merge_lands_once_whether_its_worker_dies_just_before_the_push_or_just_after() {
    for (hook, commits_then) in [("pre-receive", "1"), ("post-receive", "2")] {
        let mut cluster = approved("t1");
        let hang_once = r#"if [ ! -e "$TEST_FOLDER/notes" ]; then echo > "$TEST_FOLDER/notes"; exec sleep 600; fi"#;
        cluster.repo.on_push_to_main(hook, hang_once);
        cluster.run(&["task", "merge", "shop", "t1"]).ok();
        cluster.await_notes(1);

        cluster.kill("w1");
        cluster.run(&["task", "cancel", "shop", "t1"]).refused_with("may already hold");
        assert_eq!(commits_on_main(&cluster), commits_then);
        std::fs::rename(cluster.path("w1"), cluster.path("lost")).unwrap();
        cluster.start_worker("w1", 1);

        let task = cluster.settles_at("t1", "done");
        assert_eq!([&task["merged_as"], &task["commit"]], [&cluster.repo.tip("main"); 2]);
        assert_eq!((commits_on_main(&cluster), verdicts(&task).len()), ("2".into(), 2));
    }
}

#[test]
fn a_base_that_moves_just_before_the_push_is_not_overwritten() {
    let mut cluster = Cluster::start(1);
    let (other, remote) = (cluster.repo.push("other", &[("other", "")]), &cluster.repo.remote);
    let (repo, git) =
        (format!("127.0.0.1:{}", remote.display()), format!("git -C '{}'", remote.display()));
    // The push to the base is the one that follows the push of the candidate's ref.
    let has_candidate = format!(r#"{git} for-each-ref refs/gateraft | grep -qvxFf "$HOME/sneak""#);
    cluster.install_ssh(&format!(
        r#"case $command in git-receive-pack*) {has_candidate} && rm "$HOME/sneak" && {git} update-ref refs/heads/main {other} ;; esac"#
    ));
    cluster.start_worker("w1", 1);
    cluster.apply_remote("shop", &repo, "", "touch t1", "run = 'true'");
    cluster.submit("t1", &[]);
    cluster.settles_at("t1", "awaiting_user");
    let refs = cluster.repo.git(&["for-each-ref", "refs/gateraft"]);
    std::fs::write(cluster.path("sneak"), refs).unwrap();

    cluster.merge("t1", "done");

    assert_eq!(files_on_main(&cluster), "README other t1");
}

#[test]
fn a_base_that_moves_during_the_push_is_not_overwritten() {
    let cluster = approved("t1");
    let other = cluster.repo.push("other", &[("other", "")]);
    let sneak_in = format!(
        r#"unset GIT_QUARANTINE_PATH; git merge-base --is-ancestor {other} main || git update-ref refs/heads/main {other}"#
    );
    cluster.repo.on_push_to_main("pre-receive", &sneak_in);

    assert!(cluster.merge("t1", "done")["events"].to_string().contains("passed secops"));
    assert_eq!(files_on_main(&cluster), "README other t1");
}

#[test]
fn the_sweep_spares_a_cancelled_tasks_last_work_and_refs_that_are_not_this_clusters() {
    let cluster = with_agent("true");
    let foreign = "refs/gateraft/0000000000000000/shop/t1/1";
    cluster.repo.git(&["update-ref", foreign, "main"]);
    cluster.apply_shop("echo $GATERAFT_ATTEMPT >> work", "false", "true");
    cluster.submit("t1", &[]);
    let last = cluster.settles_at("t1", "blocked")["commit"].take();
    let commits = || cluster.repo.git(&["for-each-ref", "--format=%(objectname)", "refs/gateraft"]);
    assert_eq!(commits().lines().count(), 5);

    cluster.run(&["task", "cancel", "shop", "t1"]).ok();

    let kept = format!("{}\n{}", cluster.repo.tip("main"), last.as_str().unwrap());
    until("the sweep", || commits() == kept);
}

#[test]
fn a_conflict_that_breaks_setup_or_has_no_markers_still_reaches_the_agent() {
    let cluster = with_agent("true");
    cluster.repo.push("main", &[("manifest", "1\n"), ("lock", "1\n"), ("old", "1\n")]);
    let config = r#"setup = "sed -i.bak '/^[<=>]/d' lock; ! grep -q '^<' manifest"
        gate = [{ name = 'qa', check = [{ name = 'x', run = 'true' }] }]
        agent.run = '''case $GATERAFT_TASK-$(grep -c -e modify/delete -e 'exited with status 1' "$GATERAFT_PROMPT_FILE") in
            t1-0) echo task | tee manifest > lock ;;
            t1-1) echo both > manifest ;;
            t2-0) echo task > old ;;
        esac'''"#;
    cluster.apply("shop", config);
    for id in ["t1", "t2"] {
        cluster.submit(id, &[]);
        cluster.settles_at(id, "awaiting_user");
    }
    std::fs::remove_file(cluster.repo.checkout.join("old")).unwrap();
    cluster.repo.push("main", &[("manifest", "base\n"), ("lock", "base\n")]);

    for id in ["t1", "t2"] {
        cluster.merge(id, "awaiting_user");
        cluster.merge(id, "done");
    }

    let shown = cluster.repo.git(&["show", "main:manifest", "main:lock", "main:old"]);
    assert_eq!(shown, "both\nbase\ntask\ntask");
    assert_eq!(files_on_main(&cluster), "README lock manifest old");
}

#[test]
fn a_branch_is_gated_with_the_tasks_that_it_comes_after_and_a_stacked_one_meets_no_conflict() {
    let cluster = with_agent("true");
    cluster.apply_shop("touch lib", "test ! -e uses-lib -o -e lib", "true");
    cluster.repo.push("first", &[("n", "1\n")]);
    cluster.repo.push("first", &[("n", "2\n")]);
    cluster.repo.push("second", &[("n", "3\n"), ("uses-lib", "")]);
    cluster.submit("lib", &[]);
    cluster.submit("first", &["--branch", "first"]);
    cluster.submit("second", &["--branch", "second", "--after", "first", "--after", "lib"]);

    for id in ["lib", "first", "second"] {
        assert_eq!(verdicts(&cluster.settles_at(id, "awaiting_user")).len(), 2);
        cluster.merge(id, "done");
    }

    assert_eq!(cluster.repo.git(&["show", "main:n"]), "3");
    assert_eq!(
        [files_on_main(&cluster), commits_on_main(&cluster)],
        ["README lib n uses-lib", "4"]
    );
}

#[test]
fn a_conflict_that_is_resolved_for_the_base_lands_no_empty_commit() {
    let cluster =
        with_agent("if grep -q '^<' README; then echo theirs; else echo ours; fi > x; mv x README");
    cluster.submit("t1", &[]);
    cluster.settles_at("t1", "awaiting_user");
    let theirs = cluster.repo.push("main", &[("README", "theirs\n")]);

    cluster.merge("t1", "awaiting_user");
    cluster.merge("t1", "done");

    assert_eq!(cluster.repo.tip("main"), theirs);
}

#[test]
fn an_agent_must_choose_between_two_versions_of_a_binary_file() {
    let cluster = with_agent(
        r#"if ! grep -q '^## Changes' "$GATERAFT_PROMPT_FILE"; then printf '\0task' > 'a "logo"'
        elif grep -q choose "$GATERAFT_PROMPT_FILE"; then
            git checkout "$(sed -n "s/.*the task's is \(.*\)\.$/\1/p" "$GATERAFT_PROMPT_FILE" | uniq)" -- 'a "logo"'
        fi"#,
    );
    cluster.submit("t1", &[]);
    cluster.settles_at("t1", "awaiting_user");
    cluster.repo.push("main", &[("a \"logo\"", "\0base")]);

    let reason = cluster.merge("t1", "blocked")["blocked"]["reason"].take();
    assert!(reason.to_string().contains("Cannot merge binary files"), "{reason}");
    cluster.run(&["task", "unblock", "shop", "t1", "--note", "choose"]).ok();
    cluster.settles_at("t1", "awaiting_user");

    cluster.merge("t1", "done");
    assert_eq!(cluster.repo.git(&["show", "main:a \"logo\""]), "\0task");
}
