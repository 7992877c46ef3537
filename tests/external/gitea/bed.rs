//! What only Gitea's test bed has, without gateraft.

use gateraft_test_forges::gitea::{Gitea, Owner};
use gateraft_test_forges::{Access, Forge, Review};
use serde_json::{Value, json};

use crate::harness::*;

#[test]
fn an_organisation_gives_access_through_its_teams() {
    let gitea = Gitea::start(Owner::Organisation);
    let rights = |user| {
        gitea.send(user, "GET", "repos/acme/shop", &Value::Null).json()["permissions"].take()
    };

    assert_eq!(rights("eve"), json!({"admin": false, "push": false, "pull": true}));
    assert_eq!(rights("bot"), json!({"admin": false, "push": true, "pull": true}));
    let commit = gitea.push_to_fork("main", &[("gift", "")]);
    assert_eq!(gitea.pull(gitea.open_pull_from_fork("A gift", "")).head, commit);
    gitea.push("main", "fix", &[("fix", "")]);
    let number = gitea.open_pull("fix", "A fix", "");
    let is_official = |user| {
        let id = gitea.review(user, number, Review::request_changes("No."));
        let path = format!("repos/acme/shop/pulls/{number}/reviews/{id}");
        gitea.send("bot", "GET", &path, &Value::Null).json()["official"] == true
    };
    assert_eq!(["eve", "bot", "bo"].map(is_official), [false, true, true]);

    gitea.set_access("bot", Access::Admin);
    gitea.set_access("ada", Access::Read);
    assert!(rights("bot")["admin"] == true && rights("ada")["push"] == false);
}

#[test]
fn bot_can_read_a_failed_jobs_log_but_the_status_does_not_give_it_the_jobs_id() {
    let gitea = Gitea::start(Owner::User);
    gitea.add_workflow();
    let commit = gitea.push("main", "fix", &[("fix", "")]);
    gitea.open_pull("fix", "A fix", "");
    let read = |user, path: &str| {
        gitea.send(user, "GET", &format!("repos/acme/shop/{path}"), &Value::Null)
    };

    gitea.finish_job(&commit, false, "compiling\n2 + 2 is 5");

    let status = read("bot", &format!("commits/{commit}/status")).json()["statuses"][0].take();
    assert!(status["context"] == Gitea::JOB_STATUS && status["status"] == "failure", "{status}");
    // The link has the run's number, and the API takes its id, which only an owner can list.
    assert_eq!(status["target_url"], "/acme/shop/actions/runs/1/jobs/0");
    assert_eq!(read("bot", "actions/runs/1").status, 404);
    let runs = format!("actions/runs?head_sha={commit}");
    assert_eq!(read("bot", &runs).status, 403);
    let run = read("acme", &runs).json()["workflow_runs"][0]["id"].take();
    let job = read("bot", &format!("actions/runs/{run}/jobs")).json()["jobs"][0].take();
    assert!(text(&job["html_url"]).ends_with(text(&status["target_url"])), "{job}");
    let log = read("bot", &format!("actions/jobs/{}/logs", job["id"]));
    assert!(log.status == 200 && log.body.ends_with(" 2 + 2 is 5\n"), "{log:?}");
}
