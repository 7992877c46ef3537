//! Who has write access to a repository on Gitea.
//!
//! Only an administrator may ask that of another account, and the answer leaves out what teams give. Any account can list who
//! may be assigned an issue, which is each writer, but also each member of a team that only reads.

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use crate::forge::api::{Api, Rejected, segment, unless};
use crate::forge::rest::User;

#[derive(Deserialize)]
struct Team {
    id: u64,
    units_map: Value,
}

impl Team {
    fn writes_code(&self) -> bool {
        is_write(&self.units_map["repo.code"])
    }
}

pub(super) async fn may_write(api: &Api, login: &str) -> Result<bool> {
    let path = format!("collaborators/{}/permission", segment(login));
    let answer = unless_hidden(api.read::<Value>(&path).await)?.unwrap_or_default();
    if is_write(&answer["permission"]) {
        return Ok(true);
    }
    if !api.read::<Vec<User>>("assignees").await?.iter().any(|user| user.login == login) {
        return Ok(false);
    }
    let teams = teams(api).await?;
    if teams.iter().all(Team::writes_code) {
        return Ok(true);
    }
    for Team { id, .. } in teams.into_iter().filter(Team::writes_code) {
        // Only a team's own members may look into it.
        let member = api.read::<User>(&format!("/teams/{id}/members/{}", segment(login))).await;
        if unless_hidden(member)?.is_some() {
            return Ok(true);
        }
    }
    is_owner(api, login).await
}

/// Whether [`may_write`] is sure to miss no writer. It fails if the token lacks a scope that that needs.
pub(super) async fn knows_every_writer(api: &Api) -> Result<bool> {
    if teams(api).await?.iter().all(Team::writes_code) {
        return Ok(true);
    }
    is_owner(api, organisation(api)).await.map(|_| false)
}

/// Whether a team may edit other people's issues, though it may not write code.
pub(super) async fn has_other_editors(api: &Api) -> Result<bool> {
    let edits = |team: &Team| is_write(&team.units_map["repo.issues"]) && !team.writes_code();
    Ok(teams(api).await?.iter().any(edits))
}

async fn is_owner(api: &Api, login: &str) -> Result<bool> {
    let path = format!("/users/{}/orgs/{}/permissions", segment(login), organisation(api));
    Ok(unless_hidden(api.read::<Value>(&path).await)?.is_some_and(|it| it["is_owner"] == true))
}

pub(super) fn organisation(api: &Api) -> &str {
    api.repository.split('/').next().unwrap_or_default()
}

/// The teams that have access to the repository. A repository that a person owns has none.
async fn teams(api: &Api) -> Result<Vec<Team>> {
    Ok(unless(&[405], api.read("teams").await)?.unwrap_or_default())
}

/// `None` for what the account may not see. A token that lacks a scope is an error, and no answer.
fn unless_hidden<T>(result: Result<T>) -> Result<Option<T>> {
    let refusal = result.as_ref().err().and_then(|error| error.downcast_ref::<Rejected>());
    let lacks_scope = refusal.is_some_and(|it| it.said.contains("required scope"));
    unless(if lacks_scope { &[] } else { &[403, 404] }, result)
}

fn is_write(permission: &Value) -> bool {
    matches!(permission.as_str(), Some("write" | "admin" | "owner"))
}
