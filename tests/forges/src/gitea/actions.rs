//! Gitea Actions without a real runner: this speaks the runner's protocol, and runs nothing.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::SystemTime;

use base64::prelude::*;
use serde_json::{Value, json};

use super::Gitea;
use super::client::OPERATOR;
use crate::http::Request;
use crate::{Forge, retry, text};

const WORKFLOW: &str = "name: CI
on: pull_request
jobs:
  test:
    runs-on: tests
    steps:
      - run: make test
";

pub(super) struct Runner {
    /// What Gitea gave it at its registration.
    login: Value,
    /// The ids of the tasks that it has taken and not finished, by their commits.
    tasks: Mutex<BTreeMap<String, Value>>,
}

impl Gitea {
    /// The name of the status that the workflow's job sets.
    pub const JOB_STATUS: &str = "CI / test (pull_request)";

    /// Pushes a workflow to `main`. It has one job, for each pull request whose head has the file.
    pub fn add_workflow(&self) {
        self.start_run_elsewhere();
        self.push_to_main(&[(".gitea/workflows/ci.yml", WORKFLOW)]);
    }

    /// Waits for the job on this commit, and ends it with this log.
    pub fn finish_job(&self, commit: &str, passes: bool, log: &str) {
        let runner = self.runner.get_or_init(|| self.register_runner());
        let call = |method, body| self.call_as_runner(&runner.login, method, body);
        let mut tasks = runner.tasks.lock().unwrap();
        let id = retry("the job", || {
            let task = call("FetchTask", json!({}))["task"].take();
            if let Some(head) = task["context"]["event"]["pull_request"]["head"]["sha"].as_str() {
                tasks.insert(head.into(), task["id"].clone());
            }
            tasks.remove(commit).ok_or(format!("there are only {tasks:?}"))
        });
        let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let rows: Vec<_> = log.lines().map(|line| json!({"time": now, "content": line})).collect();
        let result = if passes { "RESULT_SUCCESS" } else { "RESULT_FAILURE" };
        let step =
            json!({"result": result, "startedAt": now, "stoppedAt": now, "logLength": rows.len()});
        call("UpdateLog", json!({"taskId": id, "rows": rows, "noMore": true}));
        let state = json!({"id": id, "result": result, "stoppedAt": now, "steps": [step]});
        call("UpdateTask", json!({"state": state}));
    }

    /// Starts a run in another repository, which no runner takes. On a fresh Gitea a run's number,
    /// its id and its job's id would all be 1, and a client could mix them up.
    fn start_run_elsewhere(&self) {
        let call = |method, path: &str, body| self.client.call(OPERATOR, method, path, body);
        let job = "{runs-on: elsewhere, steps: [{run: make}]}";
        let workflow = format!("on: push\njobs: {{one: {job}, two: {job}}}\n");
        let file = json!({"content": BASE64_STANDARD.encode(workflow)});
        call("POST", "user/repos", json!({"name": "other", "auto_init": true}));
        let other = format!("repos/{OPERATOR}/other");
        call("POST", &format!("{other}/contents/.gitea/workflows/ci.yml"), file);
        retry("the other run", || {
            match call("GET", &format!("{other}/actions/jobs"), Value::Null) {
                jobs if jobs["total_count"] == 2 => Ok(()),
                jobs => Err(jobs.to_string()),
            }
        });
    }

    fn register_runner(&self) -> Runner {
        let token = self.call(OPERATOR, "POST", "actions/runners/registration-token", Value::Null);
        let runner = json!({"name": "tests", "token": token["token"], "labels": ["tests"]});
        let login = self.call_as_runner(&Value::Null, "Register", runner)["runner"].take();
        Runner { login, tasks: Mutex::default() }
    }

    fn call_as_runner(&self, login: &Value, method: &str, body: Value) -> Value {
        let address = self.server.address();
        let url = format!("http://{address}/api/actions/runner.v1.RunnerService/{method}");
        let mut request = Request::new("POST", &url, &body);
        if !login.is_null() {
            request = request.with("x-runner-uuid", text(&login["uuid"]));
            request = request.with("x-runner-token", text(&login["token"]));
        }
        let response = request.send().unwrap();
        assert_eq!(response.status, 200, "{method}: {}", response.body);
        response.json()
    }
}
