//! Refuses requests that come from other sites. A browser connects wherever a site tells it to,
//! loopback included, and sends the visitor's cookie along.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderName, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::peer::Peer;

const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

pub(crate) async fn check(
    State(hosts): State<Arc<[String]>>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    request: Request,
    next: Next,
) -> Response {
    match refusal(&hosts, peer.address.ip(), &request) {
        Some(cause) => (StatusCode::FORBIDDEN, HEADERS, format!("{cause}\n")).into_response(),
        None => (HEADERS, next.run(request).await).into_response(),
    }
}

fn refusal(hosts: &[String], peer: IpAddr, request: &Request) -> Option<&'static str> {
    let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or("?"));
    let host = header("host").unwrap_or_default();
    if !host.parse().is_ok_and(|host| is_ours(hosts, peer, &host)) {
        return Some(
            "The page is not served under this name. To allow the name, give it to \
             `gateraft serve --http-host`.",
        );
    }
    let is_read = request.method().is_safe();
    let is_own_origin = match header("origin") {
        // A proxy may have ended TLS, so the scheme says nothing.
        Some(origin) => {
            origin.split_once("://").is_some_and(|(_, at)| at.eq_ignore_ascii_case(host))
        }
        None => is_read,
    };
    let is_link = is_read && header("sec-fetch-dest") == Some("document");
    let is_own_site = matches!(header("sec-fetch-site"), None | Some("same-origin" | "none"));
    let is_allowed = is_own_origin && (is_own_site || is_link);
    (!is_allowed).then_some("The page takes requests only from itself. Programs use the gRPC API.")
}

/// Whether the page is served under this host name. Anyone can send `Host: localhost`, so that
/// counts only from this machine.
fn is_ours(hosts: &[String], peer: IpAddr, asked: &Authority) -> bool {
    let name = asked.host();
    let is_loopback = name.eq_ignore_ascii_case("localhost")
        || name.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    (is_loopback && peer.to_canonical().is_loopback())
        || hosts.iter().any(|host| host.eq_ignore_ascii_case(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_served(peer: &str, method: &str, headers: &[(&str, &str)]) -> bool {
        let start = Request::builder().method(method);
        let request = headers.iter().fold(start, |all, (name, value)| all.header(*name, *value));
        let request = request.body(Default::default()).unwrap();
        refusal(&["Gates.example".into()], peer.parse().unwrap(), &request).is_none()
    }

    #[test]
    fn another_machine_needs_a_name_that_was_allowed() {
        for (peer, host, expected) in [
            ("127.0.0.1", "localhost:7430", true),
            ("::1", "[::1]:7430", true),
            ("::ffff:127.0.0.1", "127.0.0.1", true),
            ("127.0.0.1", "localhost.rebound.example", false),
            ("127.0.0.1", "", false),
            ("192.0.2.1", "localhost:7430", false),
            ("192.0.2.1", "gates.example:443", true),
        ] {
            assert_eq!(is_served(peer, "GET", &[("host", host)]), expected, "{host} from {peer}");
        }
    }

    #[test]
    fn another_site_may_only_link_to_the_page() {
        let (site, dest) = ("sec-fetch-site", "sec-fetch-dest");
        for (method, headers, expected) in [
            ("GET", &[(site, "cross-site"), (dest, "document")][..], true),
            ("GET", &[(site, "cross-site"), (dest, "iframe")], false),
            ("GET", &[(site, "same-site"), (dest, "script")], false),
            ("POST", &[("origin", "http://localhost:7430"), (site, "same-origin")], true),
            ("POST", &[("origin", "https://localhost:7430")], true),
            ("POST", &[("origin", "http://localhost:3000"), (dest, "document")], false),
            ("POST", &[("origin", "null")], false),
            ("POST", &[], false),
        ] {
            let headers = [headers, &[("host", "localhost:7430")]].concat();
            assert_eq!(is_served("127.0.0.1", method, &headers), expected, "{method} {headers:?}");
        }
    }
}
