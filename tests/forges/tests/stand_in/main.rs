//! The stand-in for GitHub, over HTTP. These tests call every endpoint, so that
//! `tests/external/openapi` gets to check each one.

mod app;
mod checks;
mod gateway;
mod issues;
mod merging;
mod pulls;
mod queue;

use std::fs;
use std::ops::Deref;
use std::process::Command;

use gateraft_test_forges::github::*;
use gateraft_test_forges::http::{Request, Response};
use gateraft_test_forges::*;
use serde_json::{Value, json};
use tempfile::TempDir;

/// A stand-in, and a checkout of `bot`'s.
struct Hub {
    github: FakeGitHub,
    folder: TempDir,
}

impl Deref for Hub {
    type Target = FakeGitHub;

    fn deref(&self) -> &FakeGitHub {
        &self.github
    }
}

/// Runs a script with git, and returns its complaint if it fails.
fn shell(folder: &TempDir, script: &str) -> Result<(), String> {
    let mut command = Command::new("sh");
    command.current_dir(folder).env("GIT_CONFIG_GLOBAL", folder.path().join("gitconfig"));
    let output = command.args(["-ec", script]).output().unwrap();
    if output.status.success() { Ok(()) } else { Err(String::from_utf8(output.stderr).unwrap()) }
}

impl Hub {
    fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let settings =
            "[user]\nname = bot\nemail = bot@example.invalid\n[init]\ndefaultBranch = main";
        fs::write(folder.path().join("gitconfig"), settings).unwrap();
        let script = "git init --bare shop.git; git clone shop.git bot; cd bot
                      git commit --allow-empty -m Start; git push origin main";
        shell(&folder, script).unwrap();
        Self { github: FakeGitHub::start(folder.path().join("shop.git")), folder }
    }

    fn as_bot(&self, script: &str) -> Result<(), String> {
        shell(&self.folder, &format!("cd bot; git fetch --quiet; {script}"))
    }

    /// A request for a path below the repository.
    fn request(&self, method: &str, path: &str, body: Value) -> Request {
        let url = format!("{}/repos/acme/shop/{path}", self.api_url());
        Request::new(method, url.trim_end_matches('/'), &body).with_token(TOKEN)
    }

    /// Makes a call that must get this status.
    #[track_caller]
    fn call(&self, status: u16, method: &str, path: &str, body: Value) -> Value {
        expect(status, self.request(method, path, body)).json()
    }

    #[track_caller]
    fn get(&self, path: &str) -> Value {
        self.call(200, "GET", path, Value::Null)
    }

    /// The message with which a GET is refused.
    #[track_caller]
    fn refusal(&self, status: u16, path: &str) -> Value {
        self.call(status, "GET", path, Value::Null)["message"].take()
    }

    /// Every page of a list.
    fn list(&self, path: &str) -> Vec<Value> {
        let (mut request, mut all) = (self.request("GET", path, Value::Null), Vec::new());
        loop {
            let page = expect(200, request);
            all.append(page.json().as_array_mut().unwrap());
            let mut links = page.header("link").split(", ");
            let Some(next) = links.find_map(|it| it.strip_suffix(">; rel=\"next\"")) else {
                return all;
            };
            request = Request::new("GET", &next[1..], &Value::Null).with_token(TOKEN);
        }
    }

    /// One field of each item of a list.
    fn column(&self, path: &str, field: &str) -> Vec<Value> {
        self.list(path).iter().map(|item| item[field].clone()).collect()
    }

    /// Opens a pull request that adds a file with its branch's name, and returns its head.
    fn propose(&self, branch: &str) -> String {
        let head = self.push("main", branch, &[(branch, "one\ntwo\n")]);
        self.open_pull(branch, branch, "");
        head
    }

    fn pass_gates(&self, commit: &str) {
        for name in Protection::default().required_statuses {
            self.set_status(commit, &name, "success", "");
        }
    }
}

#[track_caller]
fn expect(status: u16, request: Request) -> Response {
    let response = request.send().unwrap();
    assert_eq!(response.status, status, "{} {}: {}", request.method, request.target, response.body);
    response
}
