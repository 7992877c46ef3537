//! The error of a git that has failed, and what its words say of a remote.

use std::borrow::Cow;
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

use crate::secrets::mask;

/// The error of a git that failed by itself, as opposed to one that could not start or was killed.
#[derive(Debug, thiserror::Error)]
#[error("git {verb} {what}")]
pub(crate) struct GitFailure {
    pub verb: &'static str,
    /// What happened, with git's own words.
    pub what: String,
}

fn any_of(words: &str) -> Regex {
    Regex::new(&format!("(?i){words}")).expect("it is valid")
}

const STALLED: &str = "timed out: the remote has been silent for";

impl GitFailure {
    pub fn stall(verb: &'static str, silence: Duration) -> Self {
        Self { verb, what: format!("{STALLED} {} s", silence.as_secs()) }
    }

    /// Whether the error is that of a remote which has stopped sending.
    pub fn is_stall(error: &anyhow::Error) -> bool {
        error.downcast_ref().is_some_and(|failure: &Self| failure.what.starts_with(STALLED))
    }

    /// Whether the git was to reach one of the project's remotes.
    pub fn is_remote(&self) -> bool {
        matches!(self.verb, "fetch" | "push" | "ls-remote" | "lfs")
    }

    /// Whether the remote has rejected a ref. It has not if that was only locked by another push.
    pub fn is_rejected(&self) -> bool {
        self.what.contains("[remote rejected]") && !self.what.contains("cannot lock ref")
    }

    /// Whether it is a push that the remote would refuse again.
    pub fn is_refused_push(&self) -> bool {
        let is_servers_fault = self.what.contains("(Internal Server Error)");
        self.verb == "push" && (self.is_rejected() && !is_servers_fault || self.is_denied())
    }

    /// Whether the remote does not accept the worker's login, or the worker does not trust it.
    pub fn is_denied(&self) -> bool {
        static DENIED: LazyLock<Regex> = LazyLock::new(|| {
            any_of(
                "authentication failed|permission denied|permission to .* denied|access denied|\
                 could not read (?:username|password)|error: 40[13]|host key verification|certificate",
            )
        });
        DENIED.is_match(&self.what)
    }

    /// Whether the network or the server is down.
    pub fn is_of_network(&self) -> bool {
        static DOWN: LazyLock<Regex> = LazyLock::new(|| {
            any_of(
                "could not resolve|failed to connect|unable to connect|couldn't connect|timed out|\
                 connection (?:refused|reset|closed)|network is unreachable|no route to host|\
                 empty reply|internal server error|error: (?:429|5[0-9][0-9])",
            )
        });
        DOWN.is_match(&self.what)
    }
}

/// What git has printed on its standard error, fit for a message.
pub(super) fn error_text(stderr: &[u8]) -> String {
    without_credentials(without_progress(&String::from_utf8_lossy(stderr)).trim())
}

fn without_progress(message: &str) -> Cow<'_, str> {
    static PROGRESS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"remote: (?:Enumerating|Counting|Finding|Compressing|Total) [^\r\n]*[\r\n]")
            .expect("it is valid")
    });
    PROGRESS.replace_all(message, "")
}

/// The message without the login and the query of any URL, since both can hold a secret. A password
/// may even have a slash in it.
fn without_credentials(message: &str) -> String {
    static URL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"://(?:[^/\s:]*:\S*@|[^/\s]+@)?([^\s?'"]*)(?:\?[^\s'"]*)?"#)
            .expect("it is valid")
    });
    mask(&URL.replace_all(message, "://$1"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_login_and_the_query_of_a_url_are_left_out_of_messages() {
        for url in [
            "https://bot:p@ss@git.example/shop.git/",
            "https://bot:p/ss@git.example/shop.git/",
            "https://token@git.example/shop.git/",
            "https://git.example/shop.git/?access=word&x=1",
        ] {
            let message = super::without_credentials(&format!("cannot reach '{url}': why?"));
            assert_eq!(message, "cannot reach 'https://git.example/shop.git/': why?");
        }
    }
}
