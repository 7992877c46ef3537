//! Who has write access to a repository on Gitea.
//!
//! Only an administrator may ask that, and the answer leaves out what teams give. Any account can list who
//! may be assigned an issue, which is each writer, but also each member of a team that only reads.

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use crate::forge::api::{Api, segment, unless};
use crate::forge::rest::User;

#[derive(Deserialize)]
struct Team {
    id: u64,
    units_map: Value,
}

pub(super) async fn may_write(api: &Api, login: &str) -> Result<bool> {
    if is_administrator(api).await? {
        let path = format!("collaborators/{}/permission", segment(login));
        let answer = unless(&[404], api.read::<Value>(&path).await)?.unwrap_or_default();
        if is_write(&answer["permission"]) {
            return Ok(true);
        }
    }
    if !api.read::<Vec<User>>("assignees").await?.iter().any(|user| user.login == login) {
        return Ok(false);
    }
    let (writing, has_readers) = teams(api).await?;
    if !has_readers {
        return Ok(true);
    }
    for team in writing {
        // Only a team's own members may look into it.
        let member = api.read::<User>(&format!("/teams/{team}/members/{}", segment(login))).await;
        if unless(&[403, 404], member)?.is_some() {
            return Ok(true);
        }
    }
    let organisation = api.repository.split('/').next().unwrap_or_default();
    let path = format!("/users/{}/orgs/{organisation}/permissions", segment(login));
    Ok(unless(&[403, 404], api.read::<Value>(&path).await)?
        .is_some_and(|it| it["is_owner"] == true))
}

/// Whether [`may_write`] is sure to miss no writer.
pub(super) async fn knows_every_writer(api: &Api) -> Result<bool> {
    Ok(!teams(api).await?.1)
}

async fn is_administrator(api: &Api) -> Result<bool> {
    Ok(api.read::<Value>("").await?["permissions"]["admin"] == true)
}

/// The ids of the repository's teams that may write to its code, and whether it has any other.
async fn teams(api: &Api) -> Result<(Vec<u64>, bool)> {
    // A repository that a person owns has none.
    let teams: Vec<Team> = unless(&[405], api.read("teams").await)?.unwrap_or_default();
    let writing = teams.iter().filter(|team| is_write(&team.units_map["repo.code"]));
    let writing = Vec::from_iter(writing.map(|team| team.id));
    let has_readers = writing.len() < teams.len();
    Ok((writing, has_readers))
}

fn is_write(permission: &Value) -> bool {
    matches!(permission.as_str(), Some("write" | "admin" | "owner"))
}
