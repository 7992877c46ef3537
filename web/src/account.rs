//! Letting the replica's own account into the page, and no command that runs under it.
//!
//! A command can come by both things that a browser holds. The printed address may stand in the
//! browser's command line, and a cookie goes to every port of its host. So neither counts unless it
//! comes from outside the sandbox.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use axum_extra::extract::cookie::CookieJar;
use gateraft_proto::Client;
use gateraft_proto::credentials::{are_equal, hash};
use gateraft_sandbox::Connector;

use crate::peer::Peer;

/// How long the printed address works once it has been opened. A browser may ask for it twice.
const ADDRESS_LIFE: Duration = Duration::from_secs(2);

/// A client with the rights of the replica's account, and what a visitor needs to use it.
#[derive(Clone)]
pub struct AccountClient {
    pub(crate) client: Client,
    /// The page's local token.
    token: String,
    page: SocketAddr,
    /// When the printed address was first opened.
    first_opened: Arc<OnceLock<Instant>>,
}

/// The address that signs a visitor in, for the page at `address` with this local token.
pub fn sign_in_address(address: SocketAddr, token: &str) -> String {
    format!("http://{address}/sign-in?code={}", code_of(token))
}

/// What stands in that address. It does not give the token away.
fn code_of(token: &str) -> String {
    hash(token)
}

impl AccountClient {
    pub fn new(client: Client, token: &str, page: SocketAddr) -> Self {
        Self { client, token: token.into(), page, first_opened: Arc::default() }
    }

    pub(crate) fn has_token(&self, token: &str) -> bool {
        are_equal(&self.token, token)
    }

    /// Whether the peer may sign in with this code of the printed address.
    pub(crate) async fn takes_code(&self, code: &str, peer: &Peer) -> bool {
        are_equal(code, &code_of(&self.token))
            && peer.connector(self.page).await != Connector::Stranger
            && self.first_opened.get_or_init(Instant::now).elapsed() < ADDRESS_LIFE
    }

    /// The name and the value of the cookie for a peer that has signed in. Behind a tunnel the
    /// browser cannot be inspected, so it gets the token itself.
    pub(crate) async fn cookie_for(&self, peer: &Peer) -> (String, String) {
        let is_own = peer.connector(self.page).await == Connector::Account;
        (self.cookie_name(), if is_own { self.own_cookie() } else { self.token.clone() })
    }

    pub(crate) async fn is_signed_in(&self, cookies: &CookieJar, peer: &Peer) -> bool {
        let Some(cookie) = cookies.get(&self.cookie_name()) else { return false };
        self.has_token(cookie.value())
            || (are_equal(cookie.value(), &self.own_cookie())
                && peer.connector(self.page).await == Connector::Account)
    }

    /// Browsers share cookies among ports, so the name has the page's.
    fn cookie_name(&self) -> String {
        format!("gateraft_local_{}", self.page.port())
    }

    /// The value that counts only from the account's own processes.
    fn own_cookie(&self) -> String {
        hash(&format!("cookie {}", self.token))
    }
}
