//! A git remote that takes connections and sends nothing.

use std::fs;

use crate::harness::*;

/// It hangs while the file `hangs` is there, and once for the file `hangs-once`.
const SSH: &str = r#"if [ -e "$HOME/hangs" ] || rm "$HOME/hangs-once" 2> /dev/null; then
    touch "$HOME/hung"
    exec sleep 600
fi"#;

/// A worker with four slots, and the projects `far`, whose remote can hang, and `near`.
fn start(hang: &str) -> Cluster {
    let mut cluster = Cluster::start(1);
    cluster.install_ssh(SSH);
    fs::write(cluster.path(hang), "").unwrap();
    cluster.start_worker("w1", 4);
    let far = format!("127.0.0.1:{}", cluster.repo.remote.display());
    for (project, repo) in [("far", &*far), ("near", "shop.git")] {
        cluster.apply_remote(project, repo, "agent.parallel = 8", "date > new", "run = 'true'");
    }
    cluster
}

#[test]
fn other_steps_of_the_project_pass_a_fetch_that_hangs_which_is_then_ended_and_tried_again() {
    let cluster = start("hangs-once");
    cluster.submit_to("far", "stuck");
    until("the fetch to hang", || cluster.path("hung").exists());

    cluster.submit_to("far", "next");

    cluster.passes_at_once("far", "next");
    cluster.run(&["task", "wait", "far", "stuck", "--timeout", "90s"]).ok();
    let events = cluster.json(&["task", "show", "far", "stuck"])["events"].to_string();
    assert!(events.contains("the remote has been silent for 30 s"), "{events}");
}

#[test]
fn a_remote_that_hangs_leaves_slots_to_other_projects_and_its_tasks_and_the_doctor_say_why() {
    let cluster = start("hangs");
    let ids = ["t1", "t2", "t3", "t4", "t5", "t6"];
    ids.iter().for_each(|id| cluster.submit_to("far", id));
    until("every slot to be taken", || {
        cluster.json(&["cluster", "status"])["workers"][0]["running"] == 4
    });

    cluster.submit_to("near", "other");

    cluster.passes_at_once("near", "other");
    until("a task to say why it waits", || {
        let waits = cluster.json(&["task", "show", "far", "t6"])["waiting_for"].to_string();
        waits.contains("the remote has been silent")
    });
    let doctor = cluster.run(&["doctor", "far"]).stdout;
    assert!(
        doctor.contains("has been silent") && doctor.contains("mend the git server"),
        "{doctor}"
    );
    fs::remove_file(cluster.path("hangs")).unwrap();
    for id in ids {
        cluster.run(&["task", "wait", "far", id, "--timeout", "180s"]).ok();
    }
}

#[test]
fn a_hung_handoff_repo_leaves_slots_to_other_projects() {
    let cluster = start("hangs");
    let handoff = format!("handoff_repo = '127.0.0.1:{}'", cluster.repo.remote.display());
    let settings = format!("{handoff}\nagent.parallel = 8");
    cluster.apply_remote("split", "shop.git", &settings, "date > new", "run = 'true'");
    ["t1", "t2", "t3", "t4"].iter().for_each(|id| cluster.submit_to("split", id));

    until("a task to leave its slot", || {
        let tasks = ["t3", "t4", "t1", "t2"].map(|id| cluster.json(&["task", "show", "split", id]));
        tasks.iter().any(|task| task["waiting_for"].to_string().contains("silent for 8 s"))
    });
}

#[test]
fn a_server_that_reports_progress_while_it_makes_a_pack_is_waited_for() {
    let cluster = start("nothing");
    let hook = r#"case $* in *--progress*) ;; *) exec sleep 600 ;; esac
for n in $(seq 12); do printf 'Enumerating objects: %s000\r' "$n" >&2; sleep 1; done
exec "$@""#;
    install(&cluster.path("bin/slow-pack"), hook);
    cluster.install_ssh(
        "export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=uploadpack.packObjectsHook GIT_CONFIG_VALUE_0=slow-pack",
    );

    let doctor = cluster.run(&["doctor", "far"]).stdout;

    assert!(doctor.contains("main is at") && !doctor.contains("silent"), "{doctor}");
}
