//! Admits a config's `[github]` table.

use std::mem::take;

use gateraft_proto::v1 as pb;
use gateraft_statemachine::limits::NAME_BYTES;
use gateraft_statemachine::{GitHubConfig, Invalid};
use reqwest::Url;

use super::encode;
use super::values::admit_labels;
use crate::admission::limits;
use crate::convert;

const DEFAULT_POLL_INTERVAL_MS: u64 = 30_000;

/// Checks the table and fills in its defaults. An error's field is relative to the table.
pub(super) fn admit(
    mut github: pb::GitHub,
    project: &pb::Project,
) -> Result<GitHubConfig, Invalid> {
    let repository = take(&mut github.repository);
    check_repository(&repository)?;
    let api_url = github.api_url.as_deref().unwrap_or("https://api.github.com");
    github.api_url = Some(admit_api_url(api_url)?);
    check_token_env(github.token_env.get_or_insert("GITHUB_TOKEN".into()), project)?;
    let method = github.merge_method.get_or_insert("squash".into());
    method.make_ascii_lowercase();
    if !matches!(&**method, "squash" | "merge" | "rebase") {
        return Err(Invalid::new("merge_method", "must be squash, merge or rebase"));
    }
    let interval_ms = github.poll_interval_ms.get_or_insert(DEFAULT_POLL_INTERVAL_MS);
    if !limits::POLL_INTERVAL_MS.contains(interval_ms) {
        return Err(Invalid::new("poll_interval", "must be from a second to an hour"));
    }
    let labels = admit_labels("labels", take(&mut github.labels))?;
    Ok(GitHubConfig { repository, labels, settings: encode(&github) })
}

fn check_repository(repository: &str) -> Result<(), Invalid> {
    let is_name = |name: &str| {
        name.len() <= 100
            && !name.trim_matches('.').is_empty()
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    if repository.split_once('/').is_some_and(|(owner, name)| is_name(owner) && is_name(name)) {
        return Ok(());
    }
    Err(Invalid::new("repository", "must be OWNER/NAME, such as \"acme/shop\""))
}

/// Checks `api_url`, and returns it without a final slash. The GitHub token is sent to this
/// address, so it must use https unless it is on this machine.
fn admit_api_url(text: &str) -> Result<String, Invalid> {
    let is_fit = |url: &Url| {
        let is_loopback = matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
        (url.scheme() == "https" || url.scheme() == "http" && is_loopback)
            && (url.username(), url.password(), url.query(), url.fragment())
                == ("", None, None, None)
    };
    let cause = "must be an https address with no login, such as \"https://git.example/api/v3\"";
    let url = Url::parse(text).ok().filter(is_fit).ok_or(Invalid::new("api_url", cause))?;
    let url = url.as_str().trim_end_matches('/');
    Invalid::unless_filled("api_url", url, limits::URL_BYTES).map(|()| url.into())
}

/// Checks `token_env`, the name of the GitHub token's variable. No error repeats the value, since
/// it may be a token that was pasted here by mistake.
fn check_token_env(name: &str, project: &pb::Project) -> Result<(), Invalid> {
    Invalid::unless_filled("token_env", name, NAME_BYTES)?;
    let is_plain = |c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_';
    let cause = if !name.chars().all(is_plain) || name.starts_with("GATERAFT_") {
        "takes a variable's name in upper case that does not start with GATERAFT_, such as \
         \"GITHUB_TOKEN\"; the token comes from the worker"
    } else if convert::passed_env(project).any(|passed| passed == name) {
        "is also in a `pass_env`, and no command gets the token; give those another"
    } else {
        return Ok(());
    };
    Err(Invalid::new("token_env", cause))
}
