//! Letting the replica's own account into the page, and no command that runs under it.
//!
//! A command can come by both things that a browser holds. A sign-in address may stand in the
//! browser's command line, and a cookie goes to every port of its host. So neither counts unless it
//! comes from outside the sandbox.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum_extra::extract::cookie::CookieJar;
use gateraft_proto::Client;
use gateraft_proto::credentials::{are_equal, hash};
use gateraft_sandbox::Connector;

use crate::peer::Peer;

/// How long a sign-in address works once it has been opened. A browser may ask for it twice.
const ADDRESS_LIFE: Duration = Duration::from_secs(2);

/// A client with the rights of the replica's account, and what a visitor needs to use it.
#[derive(Clone)]
pub struct AccountClient {
    pub(crate) client: Client,
    /// The page's local token.
    token: String,
    page: SocketAddr,
    /// When each sign-in address was first opened, by its code. Only the account can make one.
    first_opened: Arc<Mutex<BTreeMap<String, Instant>>>,
}

/// A new address that signs one visitor in, for the page at `address` with this local token.
pub fn sign_in_address(address: SocketAddr, token: &str) -> String {
    format!(
        "http://{address}/sign-in?code={}",
        code_of(&format!("{:016x}", rand::random::<u64>()), token)
    )
}

/// What stands in that address. It gives away neither the token nor the code for another salt.
fn code_of(salt: &str, token: &str) -> String {
    format!("{salt}.{}", hash(&format!("address {salt} {token}")))
}

impl AccountClient {
    pub fn new(client: Client, token: &str, page: SocketAddr) -> Self {
        Self { client, token: token.into(), page, first_opened: Arc::default() }
    }

    pub(crate) fn has_token(&self, token: &str) -> bool {
        are_equal(&self.token, token)
    }

    /// Whether the peer may sign in with this code of a sign-in address.
    pub(crate) async fn takes_code(&self, code: &str, peer: &Peer) -> bool {
        code.split_once('.').is_some_and(|(salt, _)| are_equal(code, &code_of(salt, &self.token)))
            && peer.connector(self.page).await != Connector::Stranger
            && self.note_opening(code).elapsed() < ADDRESS_LIFE
    }

    /// Notes that the address with this code is opened, and gives the time when it first was.
    fn note_opening(&self, code: &str) -> Instant {
        let mut first_opened = self.first_opened.lock().expect("no holder of the codes panics");
        *first_opened.entry(code.into()).or_insert_with(Instant::now)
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
