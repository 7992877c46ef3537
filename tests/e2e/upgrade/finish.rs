//! Taking a fixture's unfinished tasks to `done`, with a real worker and what a person would do.

use std::collections::BTreeSet;
use std::fs;

use super::fixture::Fixture;
use super::testbed::Testbed;
use crate::harness::*;

struct Project {
    name: String,
    base: String,
}

struct Task<'a> {
    project: &'a Project,
    id: String,
    status: String,
}

/// Takes each unfinished task to `done`, and checks that its change lands exactly once.
pub fn every_task(fixture: &mut Fixture) {
    let files = fs::read_dir(fixture.folder.join("projects")).unwrap();
    let configs = files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap());
    let testbed = &mut fixture.testbed;
    let projects: Vec<Project> = configs.map(|config| read_project(&config)).collect();
    let mut tasks = unfinished(&testbed.cluster, &projects);
    let statuses: BTreeSet<&str> = tasks.iter().map(|task| &*task.status).collect();
    let every_status = "awaiting_qa awaiting_secops awaiting_user blocked changes_requested \
                        merging publishing todo working";
    assert_eq!(statuses, every_status.split(' ').collect());

    testbed.start_worker("w1", "4", &["github", "spare"]);
    tasks.iter().for_each(|task| send_on(testbed, task));
    // A task in `todo` may wait for another to be done.
    tasks.sort_by_key(|task| task.status == "todo");
    tasks.iter().for_each(|task| finish(&testbed.cluster, task));

    for Task { project, id, .. } in &tasks {
        let landings = testbed.cluster.repo.git(&["rev-list", "--count", &project.base, "--", id]);
        assert_eq!(landings, "1", "commits on {} with the file of {id}", project.base);
    }
}

fn read_project(config: &str) -> Project {
    let config: toml::Table = config.parse().unwrap();
    let base = config.get("base").map_or("main", |base| base.as_str().unwrap());
    Project { name: config["project"].as_str().unwrap().into(), base: base.into() }
}

fn unfinished<'a>(cluster: &Cluster, projects: &'a [Project]) -> Vec<Task<'a>> {
    let mut tasks = Vec::new();
    for project in projects {
        for task in cluster.json(&["task", "list", &project.name]).as_array().unwrap() {
            let (id, status) = (text(&task["id"]).into(), text(&task["status"]).into());
            tasks.push(Task { project, id, status });
        }
    }
    tasks.retain(|task| task.status != "done" && task.status != "cancelled");
    tasks
}

/// Unblocks a blocked task, and pushes a new commit for one that was sent back.
fn send_on(testbed: &Testbed, Task { project, id, status }: &Task) {
    if status == "blocked" {
        testbed.cluster.run(&["task", "unblock", &project.name, id, "--budget-usd", "20"]).ok();
    } else if status == "changes_requested" {
        testbed.push_branch(id, &project.base, "Corrected.\n");
        testbed.cluster.run(&["task", "update", &project.name, id, "--branch", id]).ok();
    }
}

/// Answers the agents' requests and merges the task, until it is done.
fn finish(cluster: &Cluster, Task { project, id, .. }: &Task) {
    until(&format!("{id} to be done"), || {
        allow_requests(cluster);
        cluster.run(&["task", "wait", &project.name, id, "--timeout", "1s"]);
        let task = cluster.json(&["task", "show", &project.name, id]);
        match text(&task["status"]) {
            "awaiting_user" => drop(cluster.run(&["task", "merge", &project.name, id]).ok()),
            // The run that was lost with the release's worker counts as the assumed cost.
            "blocked" if task["blocked"]["origin"] == "budget" && task["spent_unknown"] == true => {
                cluster.run(&["task", "unblock", &project.name, id, "--budget-usd", "20"]).ok();
            }
            "blocked" | "changes_requested" | "cancelled" => panic!("{task:#}"),
            _ => {}
        }
        task["status"] == "done"
    });
}

fn allow_requests(cluster: &Cluster) {
    for request in cluster.json(&["approval", "list"]).as_array().unwrap() {
        // A request from the release's worker is void as soon as its step has been rescued.
        let answer = cluster.run(&["approval", "allow", text(&request["id"])]);
        assert!(answer.code == 0 || answer.stderr.contains("no request"), "{answer:?}");
    }
}
