//! Statuses, check runs and logs.

use super::*;

#[test]
fn statuses_are_listed_newest_first_and_need_a_commit() {
    let hub = Hub::start();
    let commit = hub.tip("main");
    let status =
        |state, words: &str| json!({"context": "qa", "state": state, "description": words});
    for state in ["pending", "failure", "success"] {
        hub.call(201, "POST", &format!("statuses/{commit}"), status(state, "Words"));
    }

    assert_eq!(hub.column("commits/main/statuses", "state"), ["success", "failure", "pending"]);
    hub.call(422, "POST", &format!("statuses/{commit}"), status("success", &"x".repeat(141)));
    hub.call(422, "POST", &format!("statuses/{}", "1".repeat(40)), status("success", ""));
}

#[test]
fn a_failed_check_run_has_annotations_and_a_log_on_another_host() {
    let hub = Hub::start();
    let commit = hub.tip("main");
    let annotation =
        Annotation { path: "a.py".into(), line: 3, level: "failure", message: "No.".into() };
    hub.add_check_run(&commit, CheckRun::new("test", None));
    let outside = hub.add_check_run(&commit, CheckRun::new("lint", None));
    let failed = CheckRun::new("test", Some("failure"));
    let failed =
        CheckRun { annotations: vec![annotation], log: Some("2 + 2 is 5".into()), ..failed };
    let id = hub.add_check_run(&commit, failed);

    let runs = hub.get(&format!("commits/{commit}/check-runs"));

    assert!(runs["total_count"] == 2 && runs["check_runs"][0]["id"] == id, "{runs}");
    assert_eq!(hub.column(&format!("check-runs/{id}/annotations"), "message"), ["No."]);
    let redirect = expect(302, hub.request("GET", &format!("actions/jobs/{id}/logs"), Value::Null));
    let download = Request::new("GET", redirect.header("location"), &Value::Null);
    assert!(!hub.api_url().contains(download.header("host")));
    assert!(expect(200, download.clone()).body.ends_with("Z 2 + 2 is 5\n"));
    expect(200, download.with_token(TOKEN));
    assert_eq!(hub.log_downloads(), [false, true]);
    hub.refusal(404, &format!("actions/jobs/{outside}/logs"));
    hub.set(|it| (it.forbids_check_runs, it.forbids_job_logs) = (true, true));
    hub.refusal(403, &format!("commits/{commit}/check-runs"));
    hub.refusal(403, &format!("actions/jobs/{id}/logs"));
}
