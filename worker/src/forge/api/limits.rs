//! A forge's rate limits: how to tell one from another refusal, and how long to wait.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http::HeaderMap;
use tokio::time::Instant;

use crate::forge::Unavailable;

/// The first wait after a rate limit that names no time. It doubles with each that follows.
const UNNAMED_WAIT: Duration = Duration::from_secs(60);
const LONGEST_WAIT: Duration = Duration::from_secs(60 * 60);
/// Polls leave one in this many of an hour's calls to the steps that open and merge pull requests.
const RESERVE_SHARE: u64 = 10;

/// What is known of one login's rate limits.
#[derive(Default)]
pub(super) struct Limits {
    /// The limit in force, and its end.
    limited: Option<(String, Instant)>,
    /// How many limits have come in a row, and whether the last was on a write.
    streak: (u32, bool),
    /// The end of the hour, if only the reserve is left of its calls.
    reserved_until: Option<Instant>,
    pub last_write: Option<Instant>,
}

impl Limits {
    /// Fails while a rate limit lasts.
    pub fn check(&self) -> Result<(), Unavailable> {
        match &self.limited {
            Some((reason, until)) if *until > Instant::now() => Err(Unavailable {
                reason: reason.clone(),
                retry_after: Some(*until - Instant::now()),
            }),
            _ => Ok(()),
        }
    }

    /// Fails while only the calls that are kept for merges are left.
    pub fn check_reserve(&self) -> Result<(), Unavailable> {
        match self.reserved_until.and_then(|end| end.checked_duration_since(Instant::now())) {
            Some(left) => Err(Unavailable {
                reason:
                    "the rate limit is near, so the rest of this hour's calls is kept for merges"
                        .into(),
                retry_after: Some(left),
            }),
            None => Ok(()),
        }
    }

    pub fn note_usage(&mut self, headers: &HeaderMap) {
        let resource = headers.get("x-ratelimit-resource").and_then(|value| value.to_str().ok());
        if resource.is_none_or(|resource| resource == "core")
            && let Some(limit) = number(headers, "x-ratelimit-limit")
            && let Some(left) = number(headers, "x-ratelimit-remaining")
            && let Some(reset) = time_to_reset(headers, SystemTime::now())
        {
            let wait = reset.min(LONGEST_WAIT);
            self.reserved_until = (left < limit / RESERVE_SHARE).then(|| Instant::now() + wait);
        }
    }

    /// Starts a wait if this refusal is a rate limit. A 403 may also be a missing permission.
    pub fn note_refusal(&mut self, refusal: &Refusal, is_write: bool) {
        if let Some(wait) = refusal.wait(self.streak.0, SystemTime::now()) {
            let reason = format!("{}'s rate limit is reached: {}", refusal.forge, refusal.said);
            self.limited = Some((reason, Instant::now() + wait));
            self.streak = (self.streak.0 + 1, is_write);
        }
    }

    /// Ends a run of limits. A read that succeeds says nothing of a limit on writes.
    pub fn note_success(&mut self, is_write: bool) {
        if is_write || !self.streak.1 {
            self.streak = (0, false);
        }
    }
}

/// An answer that may be a rate limit.
pub(super) struct Refusal<'a> {
    pub forge: &'a str,
    pub status: u16,
    pub headers: &'a HeaderMap,
    pub said: &'a str,
}

impl Refusal<'_> {
    /// How long to wait. `None` if this is no rate limit.
    fn wait(&self, earlier_limits: u32, now: SystemTime) -> Option<Duration> {
        let is_used_up = number(self.headers, "x-ratelimit-remaining") == Some(0);
        let reset = time_to_reset(self.headers, now).filter(|_| is_used_up);
        // A clock that is ahead must not make the wait nothing.
        let reset = reset.map(|time| time.max(Duration::from_secs(1)));
        let named = number(self.headers, "retry-after").map(Duration::from_secs).or(reset);
        let is_limit = match self.status {
            403 => named.is_some() || is_used_up || self.said.contains("rate limit"),
            422 => self.said.contains("submitted too quickly"),
            status => status == 429,
        };
        let unnamed = UNNAMED_WAIT * (1 << earlier_limits.min(10));
        is_limit.then(|| named.unwrap_or(unnamed).min(LONGEST_WAIT))
    }
}

fn number(headers: &HeaderMap, name: &str) -> Option<u64> {
    headers.get(name)?.to_str().ok()?.parse().ok()
}

/// The time from `now` until the forge starts to count calls anew, if it says when that is.
fn time_to_reset(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let reset = Duration::from_secs(number(headers, "x-ratelimit-reset")?);
    Some(reset.saturating_sub(now.duration_since(UNIX_EPOCH).unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_limit_is_told_from_a_missing_permission_and_its_wait_is_read() {
        let (left, reset) = ("x-ratelimit-remaining", ("x-ratelimit-reset", "1900"));
        for (status, headers, said, wait) in [
            (403, &[("retry-after", "7"), (left, "0"), reset][..], "", Some(7)),
            (403, &[(left, "0"), reset], "", Some(900)),
            (403, &[(left, "9"), reset], "You have exceeded a secondary rate limit", Some(60)),
            (422, &[(left, "9"), reset], "Validation Failed; was submitted too quickly", Some(60)),
            (429, &[], "", Some(60)),
            (429, &[("retry-after", "99999999")], "", Some(3600)),
            (403, &[(left, "9"), reset], "Resource not accessible", None),
            (422, &[(left, "9"), reset], "Validation Failed", None),
            (404, &[(left, "0"), reset], "Not Found", None),
        ] {
            let pair =
                |(name, value): &(&str, &str)| (name.parse().unwrap(), value.parse().unwrap());
            let (headers, now) = (&headers.iter().map(pair).collect(), Duration::from_secs(1000));
            let found = Refusal { forge: "", status, headers, said }.wait(0, UNIX_EPOCH + now);
            assert_eq!(found, wait.map(Duration::from_secs), "{status} {headers:?}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_limit_that_names_no_time_doubles_its_wait_until_such_a_call_succeeds() {
        let (mut limits, headers) = (Limits::default(), &HeaderMap::new());
        let mut minutes_after_limit = |earlier_success| {
            limits.note_success(earlier_success);
            limits.note_refusal(&Refusal { forge: "", status: 429, headers, said: "" }, true);
            limits.check().unwrap_err().retry_after.unwrap().as_secs() / 60
        };
        let waits = [false; 8].map(&mut minutes_after_limit);
        assert_eq!(waits, [1, 2, 4, 8, 16, 32, 60, 60]);
        assert_eq!(minutes_after_limit(true), 1);
    }
}
