//! Admits a config's `[github]` or `[gitea]` table, and its `[intake]`.

use std::mem::take;

use gateraft_proto::v1 as pb;
use gateraft_statemachine::limits::NAME_BYTES;
use gateraft_statemachine::{ForgeConfig, ForgeKind, Invalid};
use reqwest::Url;

use super::encode;
use super::values::admit_labels;
use crate::admission::limits;
use crate::convert;

const DEFAULT_POLL_INTERVAL_MS: u64 = 30_000;

/// Takes the forge's table out of the project, checks it and fills in its defaults.
pub(super) fn admit(project: &mut pb::Project) -> Result<Option<ForgeConfig>, Invalid> {
    let forge = match (project.github.take(), project.gitea.take()) {
        (Some(_), Some(_)) => return Err(Invalid::new("gitea", "does not go with [github]")),
        (Some(table), _) => {
            Some(admit_table(ForgeKind::GitHub, table, project).map_err(|it| it.within("github"))?)
        }
        (_, Some(table)) => {
            Some(admit_table(ForgeKind::Gitea, table, project).map_err(|it| it.within("gitea"))?)
        }
        (None, None) => None,
    };
    if let Some(intake) = &project.intake {
        check_label(&intake.label)?;
        if forge.is_none() {
            return Err(Invalid::new("intake", "needs a [github] or [gitea] table"));
        }
        if project.agent.is_none() {
            return Err(Invalid::new("intake", "needs an [agent], to work on the issues"));
        }
    }
    Ok(forge)
}

fn check_label(label: &str) -> Result<(), Invalid> {
    Invalid::unless_filled("intake.label", label, limits::ISSUE_LABEL_BYTES)?;
    // A search takes a comma to part two labels.
    if label.contains(|c: char| c == ',' || c.is_control()) || label != label.trim() {
        let cause = "must be one label, with no comma in it and no space at its ends";
        return Err(Invalid::new("intake.label", cause));
    }
    Ok(())
}

/// Checks a forge's table, and fills in its defaults. An error's field is relative to the table.
fn admit_table(
    kind: ForgeKind,
    mut table: pb::GitHub,
    project: &pb::Project,
) -> Result<ForgeConfig, Invalid> {
    let repository = take(&mut table.repository);
    check_repository(&repository)?;
    let (api_url, token_env) = match (kind, table.api_url.as_deref()) {
        (ForgeKind::GitHub, url) => {
            (url.unwrap_or("https://api.github.com").into(), "GITHUB_TOKEN")
        }
        (ForgeKind::Gitea, Some(url)) => (with_api_path(url), "GITEA_TOKEN"),
        (ForgeKind::Gitea, None) => (api_of_gitea(&project.repo, &repository)?, "GITEA_TOKEN"),
    };
    if kind == ForgeKind::Gitea && table.app_id.is_some() {
        return Err(Invalid::new("app_id", "is only for GitHub"));
    }
    (table.api_url, table.is_gitea) = (Some(admit_api_url(&api_url)?), false);
    check_token_env(table.token_env.get_or_insert(token_env.into()), project)?;
    let method = table.merge_method.get_or_insert("squash".into());
    method.make_ascii_lowercase();
    if !matches!(&**method, "squash" | "merge" | "rebase") {
        return Err(Invalid::new("merge_method", "must be squash, merge or rebase"));
    }
    let interval_ms = table.poll_interval_ms.get_or_insert(DEFAULT_POLL_INTERVAL_MS);
    if !limits::POLL_INTERVAL_MS.contains(interval_ms) {
        return Err(Invalid::new("poll_interval", "must be from a second to an hour"));
    }
    let labels = admit_labels("labels", take(&mut table.labels))?;
    Ok(ForgeConfig { kind, repository, labels, settings: encode(&table) })
}

/// The address of a Gitea's API, given that or the address of the site.
fn with_api_path(url: &str) -> String {
    format!("{}/api/v1", url.trim_end_matches('/').trim_end_matches("/api/v1"))
}

/// The API of the Gitea that serves `repo` over HTTP. An SSH address does not tell where that is.
fn api_of_gitea(repo: &str, repository: &str) -> Result<String, Invalid> {
    let site =
        Url::parse(repo).ok().filter(|url| url.scheme().starts_with("http")).and_then(|url| {
            let path = url.path().trim_end_matches('/').trim_end_matches(".git");
            let prefix = path.len().checked_sub(repository.len()).map(|end| path.split_at(end));
            let (prefix, _) = prefix.filter(|(_, name)| name.eq_ignore_ascii_case(repository))?;
            Some(url.origin().ascii_serialization() + prefix)
        });
    let cause = "is needed unless `repo` is the repository's https address; give it as \
                 \"https://git.example/api/v1\"";
    site.map(|site| with_api_path(&site)).ok_or(Invalid::new("api_url", cause))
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

/// Checks `api_url`, and returns it without a final slash. The token is sent to this
/// address, so it must use https unless it is on this machine.
fn admit_api_url(text: &str) -> Result<String, Invalid> {
    let is_fit = |url: &Url| {
        let is_loopback = matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
        (url.scheme() == "https" || url.scheme() == "http" && is_loopback)
            && (url.username(), url.password(), url.query(), url.fragment())
                == ("", None, None, None)
    };
    let cause = "must be an https address with no login";
    let url = Url::parse(text).ok().filter(is_fit).ok_or(Invalid::new("api_url", cause))?;
    let url = url.as_str().trim_end_matches('/');
    Invalid::unless_filled("api_url", url, limits::URL_BYTES).map(|()| url.into())
}

/// Checks `token_env`, the name of the token's variable. No error repeats the value, since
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
