//! What only Gitea's test bed has, without gateraft.

use gateraft_test_forges::gitea::{Gitea, Owner};
use gateraft_test_forges::{Access, Forge};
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
    gitea.set_access("bot", Access::Admin);
    gitea.set_access("ada", Access::Read);
    assert!(rights("bot")["admin"] == true && rights("ada")["push"] == false);

    assert_eq!(gitea.push_to_main(&[("news", "")]), gitea.tip("main"));
    let commit = gitea.push_to_fork("main", &[("gift", "")]);
    assert_eq!(gitea.pull(gitea.open_pull_from_fork("A gift", "")).head, commit);
}

#[test]
fn bot_gets_from_a_failed_jobs_status_to_its_log() {
    let gitea = Gitea::start(Owner::User);
    gitea.add_workflow();
    let commit = gitea.push("main", "fix", &[("fix", "")]);
    gitea.open_pull("fix", "A fix", "");
    let read =
        |path: &str| gitea.send("bot", "GET", &format!("repos/acme/shop/{path}"), &Value::Null);

    gitea.finish_job(&commit, false, "compiling\n2 + 2 is 5");

    let status = read(&format!("commits/{commit}/status")).json()["statuses"][0].take();
    assert!(status["context"] == Gitea::JOB_STATUS && status["status"] == "failure", "{status}");
    let runs = read(&format!("actions/runs?head_sha={commit}")).json();
    let jobs = read(&format!("actions/runs/{}/jobs", runs["workflow_runs"][0]["id"])).json();
    let job = &jobs["jobs"][0];
    assert!(text(&job["html_url"]).ends_with(text(&status["target_url"])), "{job} {status}");
    let log = read(&format!("actions/jobs/{}/logs", job["id"]));
    assert!(log.status == 200 && log.body.ends_with(" 2 + 2 is 5\n"), "{log:?}");
}
