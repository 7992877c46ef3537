//! The objects that many of GitHub's answers hold, with every field that its description requires.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::SystemTime;

use serde_json::{Value, json};

pub(super) const WEB: &str = "https://git.example";
pub(super) const API: &str = "https://git.example/api/v3";
/// When all that has no time of its own was made.
pub(super) const LONG_AGO: &str = "2026-01-01T00:00:00Z";

/// A time as GitHub gives it, in whole seconds.
pub(super) fn time(at: SystemTime) -> String {
    humantime::format_rfc3339_seconds(at).to_string()
}

pub(super) fn now() -> String {
    time(SystemTime::now())
}

/// An object with the fields of both. Those of `more` win.
pub(super) fn join(mut object: Value, more: Value) -> Value {
    let Value::Object(more) = more else { panic!("{more} is no object") };
    object.as_object_mut().unwrap().extend(more);
    object
}

/// For each of the `names`, a field `NAME_url` with an address below `base`.
pub(super) fn urls(base: &str, names: &str) -> Value {
    names.split_whitespace().map(|name| (format!("{name}_url"), format!("{base}/{name}"))).collect()
}

/// For each of the `names`, a link to `url`.
pub(super) fn links(url: &str, names: &str) -> Value {
    names.split_whitespace().map(|name| (name, json!({"href": url}))).collect()
}

/// A text, or null if it is empty.
pub(super) fn or_null(text: &str) -> Value {
    Some(text).filter(|text| !text.is_empty()).into()
}

/// The id of something that is known by its name.
pub(super) fn id_of(name: &str) -> u32 {
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    hasher.finish() as u32
}

pub(super) fn user(login: &str) -> Value {
    let kind = match login {
        "acme" => "Organization",
        _ if login.ends_with("[bot]") => "Bot",
        _ => "User",
    };
    let url = format!("{API}/users/{login}");
    let names = "avatar followers following gists starred subscriptions organizations repos events \
                 received_events";
    let user = json!({
        "login": login, "id": id_of(login), "node_id": format!("U_{login}"), "type": kind,
        "url": url, "html_url": format!("{WEB}/{login}"), "gravatar_id": "", "site_admin": false,
    });
    join(user, urls(&url, names))
}

pub(super) fn repository(id: u64, full_name: &str) -> Value {
    let (owner, name) = full_name.split_once('/').unwrap();
    let url = format!("{API}/repos/{full_name}");
    let names = "archive assignees blobs branches collaborators comments commits compare contents \
                 contributors deployments downloads events forks git_commits git_refs git_tags git \
                 issue_comment issue_events issues keys labels languages merges milestones \
                 notifications pulls releases ssh stargazers statuses subscribers subscription tags \
                 teams trees clone hooks svn";
    let counts = "forks forks_count stargazers_count watchers watchers_count size open_issues \
                  open_issues_count";
    let unset = "has_projects has_wiki has_pages has_discussions archived disabled";
    let all =
        |names: &str, value: Value| names.split(' ').map(|name| (name, value.clone())).collect();
    let repository = json!({
        "id": id, "node_id": format!("R_{id}"), "name": name, "full_name": full_name,
        "owner": user(owner), "private": true, "fork": owner != "acme", "default_branch": "main",
        "url": url, "html_url": format!("{WEB}/{full_name}"),
    });
    let rest = [
        urls(&url, names),
        all(counts, 0.into()),
        all(unset, false.into()),
        all("description mirror_url homepage language license", Value::Null),
        all("pushed_at created_at updated_at", LONG_AGO.into()),
    ];
    rest.into_iter().fold(repository, join)
}

pub(super) fn app(slug: &str) -> Value {
    let page = format!("{WEB}/apps/{slug}");
    json!({
        "id": id_of(slug), "node_id": format!("A_{slug}"), "slug": slug, "name": slug,
        "owner": user("acme"), "description": null, "external_url": page, "html_url": page,
        "created_at": LONG_AGO, "updated_at": LONG_AGO, "permissions": {}, "events": [],
    })
}
