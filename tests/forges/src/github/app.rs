//! The GitHub App: its signed JWTs, its installation, and the tokens that it is given.

use std::time::{SystemTime, UNIX_EPOCH};

use base64::prelude::*;
use serde_json::{Value, json};

use super::routes::{not_found, ok};
use super::shapes::{self, LONG_AGO, join};
use super::{Settings, key};
use crate::http::Response;

pub const APP_ID: u64 = 4711;
pub const INSTALLATION_ID: u64 = 815;
/// The account in whose name the App's tokens act.
pub const APP_LOGIN: &str = "shop-gates[bot]";
const LONGEST_JWT_SECONDS: u64 = 10 * 60;

#[derive(Default)]
pub(super) struct App {
    /// Each token, and the end of its life.
    pub tokens: Vec<(String, SystemTime)>,
}

impl App {
    pub fn accepts(&self, token: &str) -> bool {
        self.tokens.iter().any(|(known, end)| known == token && SystemTime::now() < *end)
    }

    pub fn revoke_tokens(&mut self) {
        self.tokens.iter_mut().for_each(|(_, end)| *end = UNIX_EPOCH);
    }

    pub fn give_token(&mut self, installation: &str, settings: &Settings) -> Response {
        if installation != INSTALLATION_ID.to_string() || !settings.app_is_installed {
            return not_found();
        }
        let token = format!("installation-token-{:016x}", rand::random::<u64>());
        let end = SystemTime::now() + settings.app_token_life;
        self.tokens.push((token.clone(), end));
        let body =
            json!({"token": token, "expires_at": shapes::time(end), "permissions": permissions()});
        Response::new(201, &body)
    }
}

fn permissions() -> Value {
    json!({
        "contents": "write", "issues": "write", "pull_requests": "write", "statuses": "write",
        "actions": "read", "checks": "read", "metadata": "read",
    })
}

pub(super) fn show_installation(settings: &Settings) -> Response {
    if !settings.app_is_installed {
        return not_found();
    }
    let installation = json!({
        "id": INSTALLATION_ID, "app_id": APP_ID, "app_slug": APP_LOGIN.trim_end_matches("[bot]"),
        "account": shapes::user("acme"), "target_id": shapes::id_of("acme"),
        "target_type": "Organization", "repository_selection": "selected",
        "permissions": permissions(), "events": [], "created_at": LONG_AGO, "updated_at": LONG_AGO,
        "single_file_name": null, "suspended_by": null, "suspended_at": null,
    });
    let url = format!("{}/app/installations/{INSTALLATION_ID}", shapes::API);
    ok(join(installation, shapes::urls(&url, "access_tokens repositories html")))
}

/// Checks a JWT's signature and claims. The error is GitHub's message.
pub(super) fn check_jwt(jwt: &str) -> Result<(), &'static str> {
    let claims = signed_claims(jwt).ok_or("A JSON web token could not be decoded")?;
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    if claims["iss"] != APP_ID && claims["iss"] != *APP_ID.to_string() {
        return Err("'Issuer' claim ('iss') must be the App's id");
    }
    if claims["iat"].as_u64().is_none_or(|issued| issued > now) {
        return Err(
            "'Issued at' claim ('iat') must be an Integer representing the time that the assertion was issued",
        );
    }
    match claims["exp"].as_u64() {
        Some(end) if end > now + LONGEST_JWT_SECONDS => {
            Err("'Expiration time' claim ('exp') is too far in the future")
        }
        Some(end) if end > now => Ok(()),
        _ => Err(
            "'Expiration time' claim ('exp') must be a numeric value representing the future time at which the assertion expires",
        ),
    }
}

/// A JWT's claims, if the App's key has signed it by RS256.
fn signed_claims(jwt: &str) -> Option<Value> {
    let decode = |part: &str| BASE64_URL_SAFE_NO_PAD.decode(part).ok();
    let read = |part| serde_json::from_slice::<Value>(&decode(part)?).ok();
    let (signed, signature) = jwt.rsplit_once('.')?;
    let (header, claims) = signed.split_once('.')?;
    let is_signed = read(header)?["alg"] == "RS256" && key::has_signed(signed, &decode(signature)?);
    read(claims).filter(|_| is_signed)
}
