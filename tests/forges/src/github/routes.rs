//! The endpoints below the repository, and the kinds of answer that they share.

use serde_json::{Value, json};

use super::gateway::url_by_id;
use super::repository::Repository;
use super::{APP_LOGIN, app};
use crate::Access;
use crate::http::{Request, Response};

pub(super) const DOCS: &str = "https://git.example/docs/rest";
const USUAL_PAGE: usize = 30;
const BODY_CHARS: usize = 65_536;
const TITLE_CHARS: usize = 256;

/// A call that has been admitted.
pub(super) struct Asked<'a> {
    pub request: &'a Request,
    pub body: Value,
    pub user: &'static str,
    pub largest_page: usize,
}

impl Repository {
    pub fn answer(&mut self, asked: &Asked, path: &[&str]) -> Response {
        let method = &*asked.request.method;
        if method != "GET" && asked.user != APP_LOGIN && !self.has_access(asked.user, Access::Write)
        {
            return asked.forbidden();
        }
        for (field, most) in [("body", BODY_CHARS), ("title", TITLE_CHARS)] {
            if asked.text(field).is_some_and(|text| text.chars().count() > most) {
                let message = format!("{field} is too long (maximum is {most} characters)");
                return invalid("Issue", &message);
            }
        }
        let id = |part: &str| part.parse().unwrap_or(0);
        match (method, path) {
            ("GET", []) => self.show(asked),
            ("GET", ["installation"]) => app::show_installation(&self.settings),
            ("GET", ["collaborators", user, "permission"]) => self.show_permission(user),
            ("GET", ["branches", name @ .., "protection"]) => {
                self.show_classic_protection(asked, &name.join("/"))
            }
            ("GET", ["branches", name @ ..]) => self.show_branch(&name.join("/")),
            ("GET", ["rules", "branches", name @ ..]) => self.list_rules(asked, &name.join("/")),
            ("GET", ["git", "matching-refs", prefix @ ..]) => self.matching_refs(&prefix.join("/")),
            ("GET", ["commits", name @ .., "statuses"]) => {
                self.list_statuses(asked, &name.join("/"))
            }
            ("POST", ["statuses", commit]) => self.create_status(asked, commit),
            ("GET", ["commits", name @ .., "check-runs"]) => {
                self.list_check_runs(asked, &name.join("/"))
            }
            ("GET", ["check-runs", run, "annotations"]) => self.list_annotations(asked, id(run)),
            ("GET", ["actions", "jobs", job, "logs"]) => self.redirect_to_log(asked, id(job)),
            ("GET", ["labels", name @ ..]) => self.show_label(&name.join("/")),
            ("GET", ["pulls"]) => self.list_pulls(asked),
            ("POST", ["pulls"]) => self.create_pull(asked),
            (_, ["pulls", number, below @ ..]) if self.pull_numbers().contains(&id(number)) => {
                self.answer_for_pull(asked, id(number), below)
            }
            // Only `doctor` makes these calls, with no fields, to try its rights.
            ("POST", ["git", "refs"]) if asked.body == json!({}) => invalid_field("Reference", "ref"),
            ("POST", ["issues"]) if asked.body == json!({}) => invalid_field("Issue", "title"),
            ("GET", ["issues"]) => self.list_issues(asked),
            ("PATCH", ["issues", "comments", comment]) => self.edit_comment(asked, id(comment)),
            ("DELETE", ["issues", "comments", comment]) => self.delete_comment(id(comment)),
            (_, ["issues", number, below @ ..]) if self.numbers().contains(&id(number)) => {
                self.answer_for_issue(asked, id(number), below)
            }
            _ => not_found(),
        }
    }

    fn answer_for_pull(&mut self, asked: &Asked, number: u64, path: &[&str]) -> Response {
        match (&*asked.request.method, path) {
            ("GET", []) => ok(self.pull_in_full(number)),
            ("PATCH", []) => self.update_pull(asked, number),
            ("PUT", ["merge"]) => self.merge_at_once(asked, number),
            ("PUT", ["merge-async"]) => self.start_async_merge(asked, number),
            ("GET", ["merge-async", uuid]) => self.show_async_merge(number, uuid),
            ("GET", ["reviews"]) => self.list_reviews(asked, number),
            ("GET", ["reviews", id, "comments"]) => self.list_line_comments(asked, number, id),
            _ => not_found(),
        }
    }

    fn answer_for_issue(&mut self, asked: &Asked, number: u64, path: &[&str]) -> Response {
        if !self.settings.has_issues && self.issue(number).pull.is_none() {
            return refusal(410, "Issues are disabled for this repo");
        }
        match (&*asked.request.method, path) {
            ("GET", []) => ok(self.show_issue(number)),
            ("PATCH", []) => self.update_issue(asked, number),
            ("GET", ["timeline"]) => self.list_timeline(asked, number),
            ("GET", ["comments"]) => self.list_comments(asked, number),
            ("POST", ["comments"]) => self.create_comment(asked, number),
            _ => not_found(),
        }
    }
}

impl Asked<'_> {
    /// A field of the request's body, if it is text.
    pub fn text(&self, field: &str) -> Option<&str> {
        self.body[field].as_str()
    }

    /// Whether the parameter `state` asks for something that is open, or closed.
    pub fn wants_state(&self, is_open: bool) -> bool {
        match self.request.parameter("state").as_deref() {
            Some("all") => true,
            Some("closed") => !is_open,
            _ => is_open,
        }
    }

    /// The page of `all` that is asked for, with links to the others.
    pub fn page<T>(&self, all: impl IntoIterator<Item = T>, show: impl Fn(T) -> Value) -> Response {
        let number = |name| self.request.parameter(name)?.parse().ok().filter(|it| *it > 0);
        let size = number("per_page").unwrap_or(USUAL_PAGE).min(self.largest_page);
        let (all, page) = (Vec::from_iter(all), number("page").unwrap_or(1));
        let last = all.len().div_ceil(size).max(1);
        let kept = self.request.query().split('&');
        let kept = kept.filter(|pair| !pair.is_empty() && !pair.starts_with("page="));
        let (url, query) =
            (url_by_id(self.request), String::from_iter(kept.flat_map(|it| [it, "&"])));
        let link = |(name, page)| format!("<{url}?{query}page={page}>; rel=\"{name}\"");
        let before = [("prev", page - 1), ("first", 1)].into_iter().filter(|_| page > 1);
        let after = [("next", page + 1), ("last", last)].into_iter().filter(|_| page < last);
        let links = Vec::from_iter(before.chain(after).map(link)).join(", ");
        let response = ok(all.into_iter().skip((page - 1) * size).take(size).map(show).collect());
        if links.is_empty() { response } else { response.with("link", &links) }
    }

    /// The answer to a token that lacks a permission.
    pub fn forbidden(&self) -> Response {
        let holder = if self.user == APP_LOGIN { "integration" } else { "personal access token" };
        refusal(403, &format!("Resource not accessible by {holder}"))
    }
}

pub(super) fn ok(body: Value) -> Response {
    Response::new(200, &body)
}

pub(super) fn refusal(status: u16, message: &str) -> Response {
    Response::new(status, &json!({"message": message, "documentation_url": DOCS}))
}

pub(super) fn not_found() -> Response {
    refusal(404, "Not Found")
}

/// A 422 that says what is wrong.
pub(super) fn invalid(resource: &str, message: &str) -> Response {
    failed_validation(json!({"resource": resource, "code": "custom", "message": message}))
}

/// A 422 that only names the field.
pub(super) fn invalid_field(resource: &str, field: &str) -> Response {
    failed_validation(json!({"resource": resource, "code": "invalid", "field": field}))
}

fn failed_validation(error: Value) -> Response {
    let body =
        json!({"message": "Validation Failed", "errors": [error], "documentation_url": DOCS});
    Response::new(422, &body)
}
