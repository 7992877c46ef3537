//! Issues, with their labels, comments and timelines. A pull request is an issue too.

use std::ops::RangeInclusive;

use serde_json::{Value, json};

use super::pulls::Pull;
use super::repository::Repository;
use super::routes::{Asked, invalid_field, not_found, ok};
use super::shapes::{self, join, now, or_null};
use crate::http::{Response, encode};

const LABEL_COLOUR: &str = "ededed";

pub(super) struct StoredIssue {
    pub author: String,
    pub title: String,
    pub body: String,
    pub labels: Vec<String>,
    pub timeline: Vec<Event>,
    pub created_at: String,
    pub updated_at: String,
    /// When the body was last edited. Only GraphQL shows it.
    pub edited_at: Option<String>,
    pub closed_at: Option<String>,
    pub pull: Option<Pull>,
}

pub(super) struct Event {
    pub id: u64,
    pub actor: String,
    at: String,
    pub kind: EventKind,
}

pub(super) enum EventKind {
    Labeled(String),
    Unlabeled(String),
    Renamed {
        from: String,
        to: String,
    },
    Commented {
        body: String,
        updated_at: String,
    },
    Merged(String),
    /// An event that has only its name, such as `closed`.
    Named(&'static str),
}

impl StoredIssue {
    pub fn is_open(&self) -> bool {
        self.closed_at.is_none()
    }

    /// Its comments, each with its text.
    pub fn comments(&self) -> impl Iterator<Item = (&Event, &String)> {
        self.timeline.iter().filter_map(|event| match &event.kind {
            EventKind::Commented { body, .. } => Some((event, body)),
            _ => None,
        })
    }
}

impl Repository {
    pub fn numbers(&self) -> RangeInclusive<u64> {
        1..=self.issues.len() as u64
    }

    pub fn issue(&self, number: u64) -> &StoredIssue {
        &self.issues[number as usize - 1]
    }

    /// An issue that is about to change.
    pub fn touch(&mut self, number: u64) -> &mut StoredIssue {
        let issue = &mut self.issues[number as usize - 1];
        issue.updated_at = now();
        issue
    }

    pub fn add_issue(&mut self, author: &str, title: &str, body: &str, pull: Option<Pull>) -> u64 {
        self.issues.push(StoredIssue {
            author: author.into(),
            title: title.into(),
            body: body.into(),
            labels: Vec::new(),
            timeline: Vec::new(),
            created_at: now(),
            updated_at: now(),
            edited_at: None,
            closed_at: None,
            pull,
        });
        self.issues.len() as u64
    }

    pub fn add_event(&mut self, actor: &str, number: u64, kind: EventKind) -> u64 {
        let id = self.next_id();
        self.touch(number).timeline.push(Event { id, actor: actor.into(), at: now(), kind });
        id
    }

    pub fn set_body(&mut self, number: u64, body: &str) {
        if self.issue(number).body != body {
            let issue = self.touch(number);
            (issue.body, issue.edited_at) = (body.into(), Some(now()));
        }
    }

    pub fn set_title(&mut self, actor: &str, number: u64, title: &str) {
        if self.issue(number).title != title {
            let from = std::mem::replace(&mut self.touch(number).title, title.into());
            self.add_event(actor, number, EventKind::Renamed { from, to: title.into() });
        }
    }

    pub fn set_open(&mut self, actor: &str, number: u64, is_open: bool) {
        let is_merged = self.issue(number).pull.as_ref().is_some_and(|it| it.merged_as.is_some());
        if self.issue(number).is_open() != is_open && !(is_open && is_merged) {
            self.touch(number).closed_at = (!is_open).then(now);
            let name = if is_open { "reopened" } else { "closed" };
            self.add_event(actor, number, EventKind::Named(name));
        }
    }

    pub fn create_label(&mut self, name: &str) {
        if self.find_label(name).is_none() {
            self.labels.push(name.into());
        }
    }

    /// A label as the repository spells it. Case does not matter.
    fn find_label(&self, name: &str) -> Option<&String> {
        self.labels.iter().find(|label| label.eq_ignore_ascii_case(name))
    }

    pub fn set_label(&mut self, actor: &str, number: u64, name: &str, is_wanted: bool) {
        self.create_label(name);
        let name = self.find_label(name).unwrap().clone();
        match (self.issue(number).labels.contains(&name), is_wanted) {
            (false, true) => {
                self.touch(number).labels.push(name.clone());
                self.add_event(actor, number, EventKind::Labeled(name));
            }
            (true, false) => {
                self.touch(number).labels.retain(|label| *label != name);
                self.add_event(actor, number, EventKind::Unlabeled(name));
            }
            _ => {}
        }
    }

    pub fn add_comment(&mut self, actor: &str, number: u64, body: &str) -> u64 {
        self.add_event(actor, number, EventKind::Commented { body: body.into(), updated_at: now() })
    }

    /// The number of a comment's issue, and the comment's place in that timeline.
    fn find_comment(&self, id: u64) -> Option<(u64, usize)> {
        let is_it =
            |event: &Event| event.id == id && matches!(event.kind, EventKind::Commented { .. });
        self.numbers().find_map(|n| Some((n, self.issue(n).timeline.iter().position(is_it)?)))
    }

    /// Applies the fields that a PATCH of an issue and one of a pull request share.
    pub fn apply_edit(&mut self, asked: &Asked, number: u64) {
        asked.text("title").inspect(|title| self.set_title(asked.user, number, title));
        asked.text("body").inspect(|body| self.set_body(number, body));
        asked.text("state").inspect(|state| self.set_open(asked.user, number, *state == "open"));
    }

    pub fn update_issue(&mut self, asked: &Asked, number: u64) -> Response {
        self.apply_edit(asked, number);
        ok(self.show_issue(number))
    }

    pub fn list_issues(&self, asked: &Asked) -> Response {
        let parameter = |name| asked.request.parameter(name).unwrap_or_default();
        let (labels, since) = (parameter("labels"), parameter("since"));
        let fits = |number: &u64| {
            let issue = self.issue(*number);
            let has = |name: &str| issue.labels.iter().any(|it| it.eq_ignore_ascii_case(name));
            asked.wants_state(issue.is_open())
                && (self.settings.has_issues || issue.pull.is_some())
                && issue.updated_at >= since
                && labels.split(',').filter(|name| !name.is_empty()).all(has)
        };
        let mut numbers: Vec<_> = self.numbers().filter(fits).collect();
        if parameter("sort") == "updated" {
            numbers.sort_by_key(|number| &self.issue(*number).updated_at);
        }
        if parameter("direction") != "asc" {
            numbers.reverse();
        }
        asked.page(numbers, |number| self.show_issue(number))
    }

    pub fn list_timeline(&self, asked: &Asked, number: u64) -> Response {
        asked.page(&self.issue(number).timeline, |event| self.show_event(number, event))
    }

    pub fn list_comments(&self, asked: &Asked, number: u64) -> Response {
        asked.page(self.issue(number).comments(), |(event, _)| self.show_comment(number, event))
    }

    pub fn create_comment(&mut self, asked: &Asked, number: u64) -> Response {
        let Some(body) = asked.text("body").filter(|body| !body.trim().is_empty()) else {
            return invalid_field("IssueComment", "body");
        };
        self.add_comment(asked.user, number, body);
        Response::new(201, &self.show_comment(number, self.issue(number).timeline.last().unwrap()))
    }

    pub fn edit_comment(&mut self, asked: &Asked, id: u64) -> Response {
        let Some((number, place)) = self.find_comment(id) else { return not_found() };
        let Some(body) = asked.text("body") else { return invalid_field("IssueComment", "body") };
        self.touch(number).timeline[place].kind =
            EventKind::Commented { body: body.into(), updated_at: now() };
        ok(self.show_comment(number, &self.issue(number).timeline[place]))
    }

    pub fn delete_comment(&mut self, id: u64) -> Response {
        let Some((number, place)) = self.find_comment(id) else { return not_found() };
        self.touch(number).timeline.remove(place);
        Response::new(204, &Value::Null)
    }

    pub fn show_label(&self, name: &str) -> Response {
        self.find_label(name).map_or_else(not_found, |name| {
            ok(join(self.label_object(name), json!({"archived_at": null})))
        })
    }

    fn label_object(&self, name: &str) -> Value {
        json!({
            "id": shapes::id_of(name), "node_id": "LA_1", "name": name, "description": null,
            "url": self.url(&format!("labels/{}", encode(name))), "color": LABEL_COLOUR,
            "default": false, "archived_by": null,
        })
    }

    /// The fields that an issue and a pull request share.
    pub fn shared_fields(&self, number: u64) -> Value {
        let issue = self.issue(number);
        let page = if issue.pull.is_some() { "pull" } else { "issues" };
        json!({
            "id": 1000 + number, "node_id": format!("I_{number}"), "number": number,
            "html_url": self.html_url(&format!("{page}/{number}")),
            "state": if issue.is_open() { "open" } else { "closed" },
            "title": issue.title, "body": or_null(&issue.body), "user": shapes::user(&issue.author),
            "author_association": self.association(&issue.author),
            "labels": Value::from_iter(issue.labels.iter().map(|name| self.label_object(name))),
            "assignee": null, "milestone": null, "locked": false,
            "created_at": issue.created_at, "updated_at": issue.updated_at,
            "closed_at": issue.closed_at,
        })
    }

    pub fn show_issue(&self, number: u64) -> Value {
        let (issue, url) = (self.issue(number), self.url(&format!("issues/{number}")));
        let mut own = json!({"url": url, "comments": issue.comments().count()});
        if let Some(pull) = &issue.pull {
            let url = self.url(&format!("pulls/{number}"));
            let merged_at = pull.merged_as.as_ref().and(issue.closed_at.as_ref());
            let links = shapes::urls(&url, "diff html patch");
            own["pull_request"] = join(links, json!({"url": url, "merged_at": merged_at}));
        }
        let urls = shapes::urls(&url, "repository labels comments events");
        join(join(self.shared_fields(number), own), urls)
    }

    fn show_comment(&self, number: u64, Event { id, actor, at, kind }: &Event) -> Value {
        let EventKind::Commented { body, updated_at } = kind else { panic!("{id} is no comment") };
        json!({
            "id": id, "node_id": format!("IC_{id}"), "body": body, "user": shapes::user(actor),
            "url": self.url(&format!("issues/comments/{id}")),
            "html_url": self.html_url(&format!("issues/{number}#issuecomment-{id}")),
            "issue_url": self.url(&format!("issues/{number}")),
            "author_association": self.association(actor),
            "created_at": at, "updated_at": updated_at,
        })
    }

    fn show_event(&self, number: u64, event: &Event) -> Value {
        let (id, actor) = (event.id, shapes::user(&event.actor));
        let label = |name| json!({"name": name, "color": LABEL_COLOUR});
        let own = match &event.kind {
            EventKind::Commented { .. } => {
                let own = json!({"event": "commented", "actor": actor});
                return join(self.show_comment(number, event), own);
            }
            EventKind::Labeled(name) => json!({"event": "labeled", "label": label(name)}),
            EventKind::Unlabeled(name) => json!({"event": "unlabeled", "label": label(name)}),
            EventKind::Renamed { from, to } => {
                json!({"event": "renamed", "rename": {"from": from, "to": to}})
            }
            EventKind::Merged(commit) => json!({"event": "merged", "commit_id": commit}),
            EventKind::Named(name) => json!({"event": name}),
        };
        let shared = json!({
            "id": id, "node_id": format!("E_{id}"), "url": self.url(&format!("issues/events/{id}")),
            "actor": actor, "created_at": event.at,
            "commit_id": null, "commit_url": null, "performed_via_github_app": null,
        });
        join(shared, own)
    }
}
