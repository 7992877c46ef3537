//! Telling from a provider's words whether waiting may help, and for how long.

use std::sync::LazyLock;
use std::time::Duration;

use jiff::ZonedDateTime;
use jiff::civil::{DateTime, Time};
use regex::Regex;

use crate::{AgentEnd, ProviderOutage};

/// The end of a run whose model's API has failed: an outage if waiting may help, or else a failure.
pub(super) fn api_failure(message: String) -> AgentEnd {
    static TEMPORARY: LazyLock<Regex> = LazyLock::new(|| {
        let words = [
            "rate.?limit|too many requests|usage limit|resource.exhausted",
            "overloaded|at capacity|high demand",
            "internal.?server.?error|bad.?gateway|service.?unavailable|gateway.?time.?out",
            "connection.?(?:error|reset|refused|closed|aborted|lost)|unable to connect",
            "stream disconnected|socket hang up|econnreset|econnrefused|etimedout|fetch failed",
            r"error sending request|request timed out|litellm\.timeout",
            r"(?:status|code|error|http)\W{1,4}(?:408|429|50[0234]|52[0-49])\b",
        ];
        Regex::new(&format!("(?i){}", words.join("|"))).expect("it is valid")
    });
    static PERMANENT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)insufficient.quota|exceeded your current quota|credit balance|spend.limit|request too large")
            .expect("it is valid")
    });
    if TEMPORARY.is_match(&message) && !PERMANENT.is_match(&message) {
        let retry_after =
            named_length(&message).or_else(|| named_end(&message, &ZonedDateTime::now()));
        return AgentEnd::Outage(ProviderOutage { reason: message, retry_after });
    }
    AgentEnd::Failed(format!("the agent's model failed: {message}"))
}

/// The wait in words such as "try again in 6m 30s" or "retry after 20 seconds".
fn named_length(message: &str) -> Option<Duration> {
    static LENGTH: LazyLock<Regex> = LazyLock::new(|| {
        let unit = "ms|days?|hours?|minutes?|seconds?|[dhms]";
        Regex::new(&format!(r"(?i)(?:try again|retry) (?:in|after) ((?:[\d.]+ ?(?:{unit}) ?)+)"))
            .expect("it is valid")
    });
    humantime::parse_duration(&LENGTH.captures(message)?[1].trim().to_lowercase()).ok()
}

/// The wait until a time that Codex gives on this machine's clock, such as "try again at 3:45 PM"
/// or "try again at Jan 2nd, 2027 9:05 AM". It leaves out the seconds, so a minute is added.
fn named_end(message: &str, now: &ZonedDateTime) -> Option<Duration> {
    static END: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)try again at (?:(\w{3} \d+)\w\w(, \d{4}) )?(\d+:\d\d [AP]M)")
            .expect("it is valid")
    });
    let found = END.captures(message)?;
    let end = match found.get(1) {
        Some(day) => {
            let text = format!("{}{} {}", day.as_str(), &found[2], &found[3]);
            DateTime::strptime("%b %d, %Y %I:%M %p", text).ok()?
        }
        None => now.date().to_datetime(Time::strptime("%I:%M %p", &found[3]).ok()?),
    };
    let wait = end.to_zoned_datetime(now.time_zone().clone()).ok()?.duration_since(now);
    Duration::try_from(wait + jiff::SignedDuration::from_mins(1)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_servers_error_and_a_dropped_connection_are_outages_and_a_refusal_is_not() {
        for (message, is_outage) in [
            ("status 500: API Error: 500 {\"type\":\"api_error\"}", true),
            ("unexpected status 502 Bad Gateway: <html>", true),
            ("API Error: Connection error.", true),
            ("stream disconnected before completion: error sending request", true),
            ("litellm.APIConnectionError: Server disconnected", true),
            ("litellm.InternalServerError: OpenAIException", true),
            ("status 400: max_tokens 500 is too low", false),
            ("status 401: Incorrect API key", false),
            ("status 429: You exceeded your current quota", false),
            ("code -32603: Internal error", false),
        ] {
            let end = api_failure(message.into());
            assert_eq!(matches!(end, AgentEnd::Outage(_)), is_outage, "{message}");
        }
    }

    #[test]
    fn the_end_of_a_limit_is_read_in_each_form() {
        let now = "2027-01-01T15:00:00+02:00[+02:00]".parse().unwrap();
        for (message, seconds) in [
            ("Please try again in 6m30s. Visit", Some(390)),
            ("Please try again in 20.5s.", Some(20)),
            ("Try again in 1 day 2 hours 3 minutes.", Some(93_780)),
            ("Please retry after 20 seconds.", Some(20)),
            ("or try again at 3:45 PM.", Some(46 * 60)),
            ("Try again at Jan 2nd, 2027 9:05 AM.", Some(18 * 3600 + 6 * 60)),
            ("Try again at 1:00 PM.", None),
            ("Try again later.", None),
        ] {
            let wait = named_length(message).or_else(|| named_end(message, &now));
            assert_eq!(wait.map(|wait| wait.as_secs()), seconds, "{message}");
        }
    }
}
