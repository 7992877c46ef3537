//! Parsers for the values of flags.

use std::ops::RangeInclusive;
use std::time::Duration;

use gateraft_node::Member;
use humantime::{format_duration, parse_duration};

pub const DAY: Duration = Duration::from_secs(24 * 60 * 60);

pub fn host(text: &str) -> Result<String, &'static str> {
    let authority = text.trim().parse::<http::uri::Authority>();
    Ok(authority.map_err(|_| "expected a name such as gateraft.example.com")?.host().into())
}

pub fn address(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    let authority = text.parse::<http::uri::Authority>().ok();
    match authority.filter(|parsed| !parsed.host().is_empty() && parsed.port_u16().is_some()) {
        Some(_) => Ok(text.into()),
        None => Err("expected HOST:PORT, such as 127.0.0.1:7420"),
    }
}

pub fn reachable_address(text: &str) -> Result<String, &'static str> {
    match text.trim().parse::<std::net::SocketAddr>() {
        Ok(socket) if socket.ip().is_unspecified() => {
            Err("nobody can connect to that; give this machine's name or address")
        }
        _ => address(text),
    }
}

pub fn replica_name(text: &str) -> Result<String, &'static str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    match (1..=64).contains(&text.len()) && text.chars().all(is_plain) {
        true => Ok(text.into()),
        false => Err("a name is 1 to 64 of A-Z, a-z, 0-9, '.', '_' and '-'"),
    }
}

pub fn member(text: &str) -> Result<Member, &'static str> {
    let (name, at) = text.split_once('=').ok_or("expected NAME=HOST:PORT")?;
    Ok(Member { name: replica_name(name.trim())?, address: reachable_address(at)? })
}

pub fn duration_in(
    range: RangeInclusive<Duration>,
) -> impl Fn(&str) -> Result<Duration, String> + Clone {
    move |text| match parse_duration(text).map_err(|error| error.to_string())? {
        duration if range.contains(&duration) => Ok(duration),
        _ => Err(format!(
            "must be {} to {}",
            format_duration(*range.start()),
            format_duration(*range.end())
        )),
    }
}
