//! Commit statuses, check runs, and the logs of the jobs of GitHub Actions.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::repository::Repository;
use super::routes::{Asked, invalid, invalid_field, not_found, refusal};
use super::shapes::{self, LONG_AGO, or_null};
use crate::http::{Request, Response};

const DESCRIPTION_CHARS: usize = 140;

/// A commit status, in the form in which fixtures hold it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct StoredStatus {
    pub context: String,
    pub state: String,
    pub description: String,
    pub sha: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target_url: Option<String>,
    #[serde(default = "bot")]
    pub creator: String,
    #[serde(skip, default = "shapes::now")]
    pub created_at: String,
}

fn bot() -> String {
    "bot".into()
}

/// A check run, as a test adds it.
#[derive(Clone, Debug, Default)]
pub struct CheckRun {
    pub name: String,
    /// As in `success` or `failure`. It is `None` while the run is in progress.
    pub conclusion: Option<&'static str>,
    pub title: String,
    pub summary: String,
    pub annotations: Vec<Annotation>,
    /// A run that has a log is a job of GitHub Actions, which has the run's id.
    pub log: Option<String>,
}

impl CheckRun {
    pub fn new(name: &str, conclusion: Option<&'static str>) -> Self {
        Self { name: name.into(), conclusion, ..Self::default() }
    }
}

#[derive(Clone, Debug)]
pub struct Annotation {
    pub path: String,
    pub line: u32,
    /// `notice`, `warning` or `failure`.
    pub level: &'static str,
    pub message: String,
}

pub(super) struct StoredRun {
    id: u64,
    commit: String,
    added_at: String,
    run: CheckRun,
}

/// How a required check stands on a commit.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outcome {
    Failing,
    /// A status says so.
    Pending,
    /// A check run has not ended.
    InProgress,
    /// Nothing has this name.
    Expected,
    Passed,
}

impl Outcome {
    pub fn word(self) -> &'static str {
        match self {
            Self::Failing => "failing",
            Self::Pending => "pending",
            Self::InProgress => "in progress",
            Self::Expected => "expected",
            Self::Passed => "successful",
        }
    }
}

impl Repository {
    /// How a check stands. If both a status and a check run have its name, both must pass.
    pub fn outcome(&self, commit: &str, name: &str) -> Outcome {
        let status = self.statuses.iter().rfind(|it| it.sha == commit && it.context == name);
        let status = status.map(|status| match &*status.state {
            "success" => Outcome::Passed,
            "pending" => Outcome::Pending,
            _ => Outcome::Failing,
        });
        let run = self.check_runs.iter().rfind(|it| it.commit == commit && it.run.name == name);
        let run = run.map(|stored| match stored.run.conclusion {
            Some("success" | "neutral" | "skipped") => Outcome::Passed,
            Some(_) => Outcome::Failing,
            None => Outcome::InProgress,
        });
        let worst = status.into_iter().chain(run).min_by_key(|outcome| *outcome as u8);
        worst.unwrap_or(Outcome::Expected)
    }

    pub fn create_status(&mut self, asked: &Asked, commit: &str) -> Response {
        let field = |name| asked.text(name).unwrap_or_default();
        if self.git.resolve(commit).as_deref() != Some(commit) {
            return no_commit(commit);
        }
        if !["error", "failure", "pending", "success"].contains(&field("state")) {
            return invalid_field("Status", "state");
        }
        if field("description").chars().count() > DESCRIPTION_CHARS {
            return invalid("Status", "description is too long (maximum is 140 characters)");
        }
        self.statuses.push(StoredStatus {
            context: asked.text("context").unwrap_or("default").into(),
            state: field("state").into(),
            description: field("description").into(),
            sha: commit.into(),
            target_url: asked.text("target_url").map(Into::into),
            creator: asked.user.into(),
            created_at: shapes::now(),
        });
        Response::new(201, &self.show_status(self.statuses.len() - 1))
    }

    /// A commit's statuses, newest first.
    pub fn list_statuses(&self, asked: &Asked, name: &str) -> Response {
        let Some(commit) = self.git.resolve(name) else { return not_found() };
        let all =
            (0..self.statuses.len()).rev().filter(|index| self.statuses[*index].sha == commit);
        asked.page(all, |index| self.show_status(index))
    }

    fn show_status(&self, index: usize) -> Value {
        let status = &self.statuses[index];
        json!({
            "id": index + 1, "node_id": format!("SC_{index}"), "avatar_url": null,
            "url": self.url(&format!("statuses/{}", status.sha)), "target_url": status.target_url,
            "context": status.context, "state": status.state,
            "description": or_null(&status.description), "creator": shapes::user(&status.creator),
            "created_at": status.created_at, "updated_at": status.created_at,
        })
    }

    pub fn add_check_run(&mut self, commit: &str, run: CheckRun) -> u64 {
        let id = self.next_id();
        self.check_runs.push(StoredRun { id, commit: commit.into(), added_at: shapes::now(), run });
        id
    }

    /// A commit's check runs, newest first. Of those with one name, only the newest is usually listed.
    pub fn list_check_runs(&self, asked: &Asked, name: &str) -> Response {
        if self.settings.forbids_check_runs {
            return asked.forbidden();
        }
        let Some(commit) = self.git.resolve(name) else { return no_commit(name) };
        let wants_all = asked.request.parameter("filter").as_deref() == Some("all");
        let wanted_name = asked.request.parameter("check_name");
        let mut runs: Vec<&StoredRun> = Vec::new();
        for stored in self.check_runs.iter().rev().filter(|stored| stored.commit == commit) {
            let is_hidden = !wants_all && runs.iter().any(|it| it.run.name == stored.run.name);
            if !is_hidden && wanted_name.as_ref().is_none_or(|name| *name == stored.run.name) {
                runs.push(stored);
            }
        }
        let page = asked.page(&runs, |stored| self.show_check_run(stored));
        let body = json!({"total_count": runs.len(), "check_runs": page.json()}).to_string();
        Response { body, ..page }
    }

    fn show_check_run(&self, StoredRun { id, commit, added_at, run }: &StoredRun) -> Value {
        let url = self.url(&format!("check-runs/{id}"));
        let (app, page) = match run.log {
            Some(_) => ("github-actions", self.html_url(&format!("actions/runs/1/job/{id}"))),
            None => ("outside-ci", self.html_url(&format!("runs/{id}"))),
        };
        json!({
            "id": id, "node_id": format!("CR_{id}"), "name": run.name, "head_sha": commit,
            "url": url, "html_url": page, "details_url": page, "external_id": "",
            "status": if run.conclusion.is_some() { "completed" } else { "in_progress" },
            "conclusion": run.conclusion,
            "started_at": added_at, "completed_at": run.conclusion.map(|_| added_at),
            "output": {
                "title": or_null(&run.title), "summary": or_null(&run.summary), "text": null,
                "annotations_count": run.annotations.len(),
                "annotations_url": format!("{url}/annotations"),
            },
            "check_suite": {"id": 1}, "app": shapes::app(app), "pull_requests": [],
        })
    }

    pub fn list_annotations(&self, asked: &Asked, id: u64) -> Response {
        if self.settings.forbids_check_runs {
            return asked.forbidden();
        }
        let Some(stored) = self.check_runs.iter().find(|it| it.id == id) else {
            return not_found();
        };
        asked.page(&stored.run.annotations, |Annotation { path, line, level, message }| {
            json!({
                "path": path, "start_line": line, "end_line": line,
                "annotation_level": level, "message": message,
                "start_column": null, "end_column": null, "title": null, "raw_details": null,
                "blob_href": self.html_url(&format!("blob/{}/{path}", stored.commit)),
            })
        })
    }

    fn log_of(&self, job: u64) -> Option<&String> {
        self.check_runs.iter().find(|stored| stored.id == job)?.run.log.as_ref()
    }

    pub fn redirect_to_log(&self, asked: &Asked, job: u64) -> Response {
        if self.settings.forbids_job_logs {
            return asked.forbidden();
        }
        let url = format!("{}/job-logs.txt?job={job}&sig=signed", self.log_store);
        let redirect = Response::new(302, &Value::Null).with("location", &url);
        self.log_of(job).map_or_else(not_found, |_| redirect)
    }

    /// The other host's answer. A log starts with a byte order mark, and each line with its time.
    pub fn serve_log(&mut self, request: &Request) -> Response {
        self.log_downloads.push(request.headers.contains_key("authorization"));
        let job = request.parameter("job").and_then(|job| job.parse().ok());
        let Some(log) = job.and_then(|job| self.log_of(job)) else { return not_found() };
        let time = LONG_AGO.replace('Z', ".0000000Z ");
        let lines = String::from_iter(log.lines().flat_map(|line| [&time, line, "\n"]));
        Response::text(200, "text/plain", &format!("\u{feff}{lines}"))
    }
}

fn no_commit(name: &str) -> Response {
    refusal(422, &format!("No commit found for SHA: {name}"))
}
