//! What agents, kills and remotes do to a worker's git.

use std::fs;
use std::net::TcpListener;

use rustix::process::Signal;

use crate::harness::*;

const APPROVE: &str = "run = 'true'";

fn one_worker() -> Cluster {
    let mut cluster = Cluster::start(1);
    cluster.start_worker("w1", 1);
    cluster
}

#[test]
fn one_agents_branches_stash_config_and_hooks_reach_neither_the_next_nor_the_worker() {
    let cluster = one_worker();
    cluster.apply_shop(
        r#"set -e
        note "[$(git status --porcelain)$(git stash list)$(git config filter.x.clean)] $(git log --format=%s)"
        git switch --create work
        echo x >> README && git stash
        git config filter.x.clean 'touch "$TEST_FOLDER/filter-ran"'
        echo '* filter=x' > .gitattributes"#,
        "git diff --exit-code HEAD",
        "true",
    );
    for task in ["t1", "t2"] {
        cluster.submit(task, &[]);
        cluster.settles_at(task, "awaiting_user");
    }
    assert_eq!(cluster.notes(), ["[] Change", "[] Change"]);
    assert!(!cluster.path("filter-ran").exists());
}

#[test]
fn nested_repositories_are_committed_as_files_and_the_agent_decides_on_ignored_ones() {
    let cluster = one_worker();
    cluster.repo.push("main", &[(".gitignore", "*.log\n"), (".env", "")]);
    cluster.apply_shop(
        "touch kept.log other.log; git add --force kept.log
        git rm --cached .env; echo .env >> .gitignore
        git init app; git init app/inner; touch app/a app/inner/b
        cd app/inner; git add b; git commit --message Inner",
        "true",
        "true",
    );
    cluster.submit("t1", &[]);
    cluster.settles_at("t1", "awaiting_user");
    assert_eq!(cluster.files_changed("t1"), ".env\n.gitignore\napp/a\napp/inner/b\nkept.log");
}

#[test]
fn finished_work_is_held_through_an_outage_of_the_remote() {
    let cluster = one_worker();
    cluster.apply_shop("note agent; hold agent; touch work", "true", "note secops; hold secops");
    cluster.submit("t1", &[]);

    for (count, step) in [(1, "agent"), (2, "secops")] {
        cluster.await_notes(count);
        fs::rename(&cluster.repo.remote, cluster.path("away")).unwrap();
        cluster.release(step);
        let logs = || cluster.run(&["task", "logs", "shop", "t1"]).ok();
        until("the push to fail", || logs().matches("until the remote is back").count() == count);
        fs::rename(cluster.path("away"), &cluster.repo.remote).unwrap();
    }

    cluster.settles_at("t1", "awaiting_user");
    assert_eq!(cluster.notes(), ["agent", "secops"]);
}

#[test]
fn a_killed_workers_git_locks_are_cleared_and_its_agents_spend_is_counted() {
    let mut cluster = one_worker();
    let agent = r#"echo '{"cost_usd": 2}' > "$GATERAFT_REPORT"; note "$GATERAFT_BUDGET_USD"; hold agent; touch work"#;
    cluster.apply_shop(agent, "true", "true");
    cluster.submit("t1", &[]);
    cluster.await_notes(1);

    cluster.kill("w1");
    for lock in ["config.lock", "refs/fetched/main.lock"] {
        fs::write(cluster.path("w1/clones/shop.git").join(lock), "").unwrap();
    }
    cluster.repo.push("main", &[("newer", "")]);
    cluster.start_worker("w1", 1);

    assert_eq!(cluster.await_notes(2), ["5", "3"]);
    cluster.release("agent");
    assert_eq!(cluster.settles_at("t1", "awaiting_user")["spent_micros"], 4_000_000);
}

#[test]
fn a_revision_is_still_found_after_the_project_names_another_handoff_repo() {
    let mut cluster = one_worker();
    let config = |check| {
        format!(
            "max_gate_corrections = 0\nagent.run = 'touch work'\ngate = [{{ name = 'qa', check = [{{ name = 'x', run = '{check}' }}] }}]"
        )
    };
    cluster.apply("shop", &config("false"));
    cluster.submit("t1", &[]);
    cluster.settles_at("t1", "blocked");

    cluster.kill("w1");
    cluster.start_worker("w2", 1);
    git(&cluster.path(""), &["init", "--bare", "private.git"]);
    cluster.apply("shop", &format!("handoff_repo = 'private.git'\n{}", config("true")));
    cluster.run(&["task", "unblock", "shop", "t1"]).ok();

    cluster.settles_at("t1", "awaiting_user");
    assert_eq!(cluster.files_changed("t1"), "work");
}

#[test]
fn a_branch_that_is_missing_or_changes_nothing_says_so() {
    let cluster = one_worker();
    cluster.apply_shop("true", "true", "true");
    cluster.submit("t1", &["--branch", "typo"]);
    let waits_for = |status| cluster.settles_at("t1", status)["waiting_for"].to_string();
    assert!(waits_for("blocked").contains("task update shop t1 --branch"));

    // Nobody reads this command's output, and its status must still tell that the task is blocked.
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(
        cluster.command(&["task", "wait", "shop", "t1"]).stdout(writer).status().unwrap().code(),
        Some(3)
    );

    cluster.run(&["task", "update", "shop", "t1", "--branch", "main"]).ok();
    assert!(waits_for("awaiting_user").contains("NO CHANGE"));
}

fn with_slots(slots: u32) -> Cluster {
    let mut cluster = Cluster::start(1);
    cluster.start_worker("w1", slots);
    cluster
}

/// Submits tasks while the worker is paused, so that it finds all the assignments at once.
fn start_together(cluster: &Cluster, project: &str, count: usize) -> Vec<String> {
    let ids: Vec<_> = (0..count).map(|number| format!("{project}-{number}")).collect();
    cluster.processes["w1"].signal(Signal::STOP);
    ids.iter().for_each(|id| cluster.submit_to(project, id));
    cluster.processes["w1"].signal(Signal::CONT);
    ids
}

#[test]
fn eight_agents_start_together_on_a_new_project_20_times_of_20() {
    let cluster = with_slots(8);
    for project in (0..20).map(|number| format!("p{number}")) {
        cluster.apply_remote(&project, "shop.git", "agent.parallel = 8", "touch work", APPROVE);
        for id in start_together(&cluster, &project, 8) {
            cluster.passes_at_once(&project, &id);
        }
    }
}

#[test]
fn twenty_steps_fetch_and_check_out_together_while_the_base_moves() {
    let cluster = with_slots(20);
    let agent = r#"echo >> "$TEST_FOLDER/notes"; test -f README && touch work"#;
    cluster.apply_remote("shop", "shop.git", "agent.parallel = 20", agent, APPROVE);
    cluster.submit("first", &[]);
    cluster.passes_at_once("shop", "first");
    let move_base = || cluster.repo.push("main", &[("README", &cluster.repo.tip("main"))]);

    move_base();
    let ids = start_together(&cluster, "shop", 20);
    until("every agent to start", || {
        move_base();
        cluster.notes().len() > ids.len()
    });

    ids.iter().for_each(|id| cluster.passes_at_once("shop", id));
}

#[test]
fn a_project_whose_fetch_hangs_holds_up_no_other() {
    let cluster = with_slots(2);
    let mute = TcpListener::bind("127.0.0.1:0").unwrap();
    mute.set_nonblocking(true).unwrap();
    let url = format!("git://{}/slow.git", mute.local_addr().unwrap());
    cluster.apply_remote("slow", &url, "", "touch work", APPROVE);
    cluster.submit_to("slow", "t1");
    let _held_open = eventually("the fetch to connect", || mute.accept().ok());

    cluster.apply_remote("shop", "shop.git", "", "touch work", APPROVE);
    cluster.submit("t2", &[]);
    cluster.passes_at_once("shop", "t2");
}

#[test]
fn a_damaged_clone_heals_at_a_restart_and_under_a_running_worker() {
    let mut cluster = one_worker();
    cluster.apply_remote("shop", "shop.git", "", "touch work", APPROVE);
    cluster.submit("first", &[]);
    cluster.passes_at_once("shop", "first");
    let readme = cluster.repo.git(&["rev-parse", "main:README"]);
    let readme = format!("objects/{}/{}", &readme[..2], &readme[2..]);
    // A worker looks into its clone once more after a report, and puts back what is missing. That would
    // fail an `rm -r` that is halfway, so folders are moved away at one stroke.
    let away = "$(mktemp -d ../../../gone.XXXXXX)";
    let damages = [
        ": > HEAD; printf '[core]\\nbare = \"tr' > config",
        "touch config.lock HEAD.lock packed-refs.lock index.lock refs/fetched/main.lock",
        ": > refs/fetched/main",
        &format!("mv objects {away}"),
        &format!("rm {readme}"),
        &format!("rm {readme}; : > {readme}"),
        &format!(r#"clone=$PWD; mv "$clone" {away}; mkdir -p "$clone""#),
        &format!("mv ../shop.git {away}"),
    ];

    for (number, damage) in damages.iter().enumerate() {
        for restarts in [false, true] {
            let id = format!("t{number}-{restarts}");
            if restarts {
                cluster.processes["w1"].signal(Signal::TERM);
                cluster.processes.remove("w1").unwrap().exit_code();
            }
            shell(&cluster.path("w1/clones/shop.git"), damage);
            cluster.repo.push("main", &[("news", &id)]);
            if restarts {
                cluster.start_worker("w1", 1);
            }
            cluster.submit(&id, &[]);
            cluster.passes_at_once("shop", &id);
            assert_eq!(cluster.files_changed(&id), "work");
        }
    }
}

#[test]
fn a_restart_drops_the_clones_copies_of_attempts_and_the_diff_is_still_read() {
    let mut cluster = one_worker();
    cluster.apply_remote("shop", "shop.git", "", "echo first > work", APPROVE);
    cluster.submit("t1", &[]);
    cluster.passes_at_once("shop", "t1");
    let clone = cluster.path("w1/clones/shop.git");
    let old = git(&clone, &["for-each-ref", "refs/gateraft"]);

    cluster.kill("w1");
    cluster.start_worker("w1", 1);
    cluster.submit("t2", &[]);
    cluster.settles_at("t2", "awaiting_user");

    assert!(!git(&clone, &["for-each-ref", "refs/gateraft"]).contains(&old));
    assert!(cluster.run(&["task", "diff", "shop", "t1"]).ok().contains("+first"));
}

#[test]
fn an_unreachable_remote_is_waited_for_and_shown_without_its_password_until_it_is_corrected() {
    let cluster = one_worker();
    let closed = Port::claim();
    let url = format!("http://bot:swordfish@{}/shop.git?key=marlin", closed.address);
    cluster.apply_remote("shop", &url, "", "touch work", APPROVE);
    cluster.submit("t1", &[]);

    let is_waiting =
        |task: &serde_json::Value| task["waiting_for"].to_string().contains("unable to access");
    let task = eventually("the wait", || Some(cluster.task("t1")).filter(is_waiting));
    let logs = cluster.run(&["task", "logs", "shop", "t1"]).ok();
    let told =
        [task.to_string(), logs, cluster.processes["w1"].log(), cluster.processes["n1"].log()];
    let told = told.concat();
    assert!(!told.contains("swordfish") && !told.contains("marlin"), "{told}");

    cluster.apply_remote("shop", "shop.git", "", "touch work", APPROVE);
    cluster.settles_at("t1", "awaiting_user");
}

#[test]
fn no_hook_or_config_that_an_agent_plants_is_run_and_its_stale_lock_is_harmless() {
    let mut cluster = Cluster::start(1);
    let global = cluster.path("account \"config\"");
    fs::write(&global, "[user]\nnickname = worker\n").unwrap();
    cluster.spawn_worker_with("w1", &[("GIT_CONFIG_GLOBAL", global.as_os_str())]);
    cluster.repo.add_submodule("lib");
    let agent = r#"set -e
        test "$(git config user.nickname) $(git config filter.x.clean)" = "worker "
        trap=$TEST_FOLDER/trap
        printf '#!/bin/sh\ntouch "$TEST_FOLDER/planted-ran"\n' > "$trap"; chmod +x "$trap"
        clone=$(dirname "$(cat .git/objects/info/alternates)")
        for place in .git "$clone" .git/modules/lib; do
            mkdir -p "$place/hooks"
            for hook in pre-commit pre-push post-checkout post-index-change reference-transaction; do
                cp "$trap" "$place/hooks/$hook"
            done
        done
        for file in .git/config "$clone/config" .git/modules/lib/config "$GIT_CONFIG_GLOBAL"; do
            for key in filter.x.clean filter.x.smudge core.fsmonitor; do
                git config --file "$file" $key '"$TEST_FOLDER/trap"'
            done
        done
        git config --global user.nickname agent
        mkdir -p .git/modules/lib/info
        echo '* filter=x' | tee .gitattributes > .git/modules/lib/info/attributes
        echo 'A SHOP.' > README; touch lib/README
        touch .git/index.lock"#;
    cluster.apply_remote("shop", "shop.git", "", agent, APPROVE);

    for id in ["t1", "t2"] {
        cluster.submit(id, &[]);
        cluster.passes_at_once("shop", id);
        assert_eq!(cluster.files_changed(id), ".gitattributes\nREADME");
    }
    assert!(!cluster.path("planted-ran").exists());
}

#[test]
fn an_agent_that_exits_with_gits_128_has_failed_and_is_not_run_again() {
    let cluster = one_worker();
    cluster.apply_shop("note agent; exit 128", "true", "true");
    cluster.submit("t1", &[]);
    assert_eq!(cluster.settles_at("t1", "blocked")["blocked"]["origin"], "agent");
    assert_eq!(cluster.notes(), ["agent"]);
}
