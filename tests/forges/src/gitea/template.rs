//! The data that each test's Gitea starts with. Making it takes seconds, so it is kept in `target`.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use base64::prelude::*;
use serde_json::{Value, json};

use super::Owner;
use super::client::{Client, OPERATOR, protection_rule};
use super::server::{Server, copy, in_target, installed_binary};
use crate::git::{Checkout, output};
use crate::http::Request;
use crate::{ACCOUNTS, Access, Protection, text};

/// The file in the template that has the accounts' tokens.
pub(super) const TOKENS: &str = "tokens.json";
const PASSWORD: &str = "only-for-tests-4711";

/// The template's folder. Its name depends on all that goes into it, so none is ever out of date.
pub(super) fn folder(owner: Owner) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    [include_str!("template.rs"), include_str!("app.ini")].hash(&mut hasher);
    format!("{ACCOUNTS:?} {}", protection_rule(&Protection::default())).hash(&mut hasher);
    fs::metadata(installed_binary()).unwrap().modified().unwrap().hash(&mut hasher);
    let folder = in_target(&format!("tmp/gitea/{owner:?}-{:x}", hasher.finish()));
    fs::create_dir_all(folder.parent().unwrap()).unwrap();
    let lock = File::create(folder.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    if !folder.exists() {
        let unfinished = folder.with_extension("unfinished");
        fs::remove_dir_all(&unfinished).ok();
        make(owner, &unfinished);
        fs::rename(unfinished, &folder).unwrap();
    }
    folder
}

fn make(owner: Owner, folder: &Path) {
    let server = Server::prepare(None);
    output(&mut server.command(&["migrate"])).unwrap();
    let mut create =
        server.command(&["admin", "user", "create", "--admin", "--username", OPERATOR]);
    output(create.args(["--password", PASSWORD, "--email", "operator@example.invalid"])).unwrap();
    server.start();

    let mut client = Client { address: server.address(), tokens: Default::default() };
    create_token(&mut client, OPERATOR);
    for (user, _) in ACCOUNTS {
        create_account(&mut client, user);
    }
    match owner {
        Owner::User => share_with_collaborators(&mut client),
        Owner::Organisation => share_with_teams(&client),
    }
    let url = client.git_url("bo", "acme/shop");
    Checkout::new().push("bo", &url, "refs/heads/main", &[("README", "A shop.\n")]);
    // Gitea notes in the background that the repository is no longer empty.
    crate::retry("the first push", || {
        match client.call("bo", "GET", "repos/acme/shop", Value::Null) {
            repository if repository["empty"] == false => Ok(()),
            repository => Err(repository.to_string()),
        }
    });
    let rule = protection_rule(&Protection::default());
    client.call("bo", "POST", "repos/acme/shop/branch_protections", rule);

    server.stop();
    copy(&server.path("data"), folder);
    fs::write(folder.join(TOKENS), json!(client.tokens).to_string()).unwrap();
}

fn create_account(client: &mut Client, user: &str) {
    let email = format!("{user}@example.invalid");
    let account = json!({"username": user, "email": email, "password": PASSWORD, "must_change_password": false});
    client.call(OPERATOR, "POST", "admin/users", account);
    create_token(client, user);
}

fn create_token(client: &mut Client, user: &str) {
    let url = format!("http://{}/api/v1/users/{user}/tokens", client.address);
    let login = BASE64_STANDARD.encode(format!("{user}:{PASSWORD}"));
    let scopes = match user {
        "bot" => &["write:repository", "write:issue", "read:organization", "read:user"][..],
        _ => &["all"],
    };
    let request = Request::new("POST", &url, &json!({"name": "tests", "scopes": scopes}));
    let answer = request.with("authorization", &format!("Basic {login}")).send().unwrap();
    assert_eq!(answer.status, 201, "{answer:?}");
    client.tokens.insert(user.into(), text(&answer.json()["sha1"]).into());
}

fn repository() -> Value {
    json!({"name": "shop", "private": true, "default_branch": "main"})
}

fn share_with_collaborators(client: &mut Client) {
    create_account(client, "acme");
    client.call("acme", "POST", "user/repos", repository());
    for (user, access) in ACCOUNTS {
        let path = format!("repos/acme/shop/collaborators/{user}");
        client.call("acme", "PUT", &path, json!({"permission": access.name()}));
    }
}

/// Makes a team for each kind of access, which has that for its name.
fn share_with_teams(client: &Client) {
    client.call(OPERATOR, "POST", "orgs", json!({"username": "acme"}));
    client.call(OPERATOR, "POST", "orgs/acme/repos", repository());
    for access in [Access::Read, Access::Write, Access::Admin] {
        let name = access.name();
        let units = ["repo.code", "repo.issues", "repo.pulls", "repo.actions"];
        let units: Value = units.into_iter().map(|unit| (unit, name)).collect();
        let team = json!({"name": name, "permission": name, "units_map": units});
        let id = client.call(OPERATOR, "POST", "orgs/acme/teams", team)["id"].take();
        client.call(OPERATOR, "PUT", &format!("teams/{id}/repos/acme/shop"), Value::Null);
        for (user, _) in ACCOUNTS.iter().filter(|(_, theirs)| *theirs == access) {
            client.call(OPERATOR, "PUT", &format!("teams/{id}/members/{user}"), Value::Null);
        }
    }
}
