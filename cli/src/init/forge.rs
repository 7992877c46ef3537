//! Which forge a checkout's remote is on.

use std::time::Duration;

use reqwest::Url;

/// How long a server gets to say what it is.
const TIME_LIMIT: Duration = Duration::from_secs(3);
const OTHER_FORGES: [&str; 3] = ["gitlab.com", "bitbucket.org", "git.sr.ht"];

/// The forge that a remote is on, as the config names it.
#[derive(Debug, PartialEq)]
pub struct Forge {
    /// `github` or `gitea`.
    pub table: &'static str,
    /// The remote's address, without any password.
    pub repo: String,
    pub repository: String,
    pub api_url: Option<String>,
}

/// A remote's address, taken apart.
#[derive(Debug, PartialEq)]
struct Remote {
    repo: String,
    host: String,
    /// Where the forge's pages are likely to be.
    site: String,
    repository: String,
}

impl Forge {
    /// The remote's forge, if it has one. A server that is not known by its name is asked, with no
    /// login.
    pub async fn of(remote: &str) -> Option<Self> {
        let Remote { repo, host, site, repository } = Remote::parse(remote)?;
        let (table, api_url) = match &*host {
            "github.com" | "ssh.github.com" => ("github", None),
            "codeberg.org" | "gitea.com" => ("gitea", Some(format!("{site}/api/v1"))),
            _ if OTHER_FORGES.contains(&&*host) => return None,
            _ => ask(&site).await.map(|(table, api_url)| (table, Some(api_url)))?,
        };
        Some(Self { table, repo, repository, api_url })
    }

    pub fn name(&self) -> &'static str {
        if self.table == "github" { "GitHub" } else { "Gitea or Forgejo" }
    }

    pub fn token_variable(&self) -> String {
        format!("{}_TOKEN", self.table.to_uppercase())
    }
}

impl Remote {
    fn parse(remote: &str) -> Option<Self> {
        let as_url = match remote.split_once(':') {
            Some((host, path)) if !path.starts_with("//") && !host.contains('/') => {
                format!("ssh://{host}/{}", path.trim_start_matches('/'))
            }
            _ => remote.into(),
        };
        let mut url = Url::parse(&as_url).ok()?;
        let host = url.host_str()?.to_lowercase();
        let path = url.path().trim_end_matches('/').trim_end_matches(".git").to_owned();
        let (folder, name) = path.rsplit_once('/')?;
        let (prefix, owner) = folder.rsplit_once('/')?;
        let (repo, site) = match url.scheme() {
            "http" | "https" => {
                // The config is committed, and a token may stand in place of the name.
                url.set_password(None).and(url.set_username("")).ok()?;
                (url.to_string(), url.origin().ascii_serialization() + prefix)
            }
            _ => (remote.into(), format!("https://{host}")),
        };
        Some(Self { repo, host, site, repository: format!("{owner}/{name}") })
    }
}

/// The table and the API's address, if the site answers as one of the forges does.
async fn ask(site: &str) -> Option<(&'static str, String)> {
    (*gateraft_proto::credentials::cryptography()).clone().install_default().ok();
    let http =
        reqwest::Client::builder().timeout(TIME_LIMIT).user_agent("gateraft").build().ok()?;
    let (gitea, github) = (format!("{site}/api/v1"), format!("{site}/api/v3"));
    let answer = http.get(format!("{gitea}/version")).send().await.ok()?;
    let said: serde_json::Value =
        serde_json::from_slice(&answer.bytes().await.ok()?).unwrap_or_default();
    // A Gitea that hides all from strangers refuses in these words.
    let wants_login = said["message"].as_str().is_some_and(|it| it.contains("signed in user"));
    if said["version"].is_string() || wants_login {
        return Some(("gitea", gitea));
    }
    let answer = http.get(format!("{github}/meta")).send().await.ok()?;
    answer.headers().contains_key("x-github-request-id").then_some(("github", github))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remote_is_read_in_each_of_gits_spellings_and_loses_its_login() {
        for (remote, repo, site) in [
            ("git@git.example:acme/shop.git", None, "https://git.example"),
            ("ssh://git@git.example:2222/acme/shop", None, "https://git.example"),
            ("http://127.0.0.1:3000/code/acme/shop/", None, "http://127.0.0.1:3000/code"),
            (
                "https://a:b@git.example/acme/shop.git",
                Some("https://git.example/acme/shop.git"),
                "https://git.example",
            ),
        ] {
            let found = Remote::parse(remote).unwrap();
            assert_eq!(
                [&found.repo, &found.site, &found.repository],
                [repo.unwrap_or(remote), site, "acme/shop"]
            );
        }
        for remote in
            ["/srv/acme/shop.git", "../acme/shop", "file:///srv/acme/shop", "host:shop.git"]
        {
            assert_eq!(Remote::parse(remote), None, "{remote}");
        }
    }
}
