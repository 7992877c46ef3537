//! The login of a GitHub App, whose private key buys tokens that last an hour.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use base64::prelude::*;
use jiff::Timestamp;
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::json;
use tokio::time::Instant;

/// How long a token is used. One that is refused sooner is replaced at once.
const TOKEN_USE: Duration = Duration::from_secs(50 * 60);

pub(super) struct App {
    id: u64,
    pub repository: String,
    key: RsaKeyPair,
}

/// A token of the App's installation.
pub(super) struct AppToken {
    pub text: String,
    made: Instant,
}

impl App {
    /// Reads an App's key. `pem` is the value of the variable with the key. Many places hold that
    /// on one line, with `\n`.
    pub fn new(id: u64, repository: &str, pem: &str, variable: &str) -> Result<Self> {
        let key = match PrivateKeyDer::from_pem_slice(pem.replace("\\n", "\n").as_bytes()) {
            Ok(PrivateKeyDer::Pkcs1(key)) => RsaKeyPair::from_der(key.secret_pkcs1_der()).ok(),
            Ok(PrivateKeyDer::Pkcs8(key)) => RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).ok(),
            _ => None,
        };
        let key = key.with_context(|| {
            format!("this worker has no App's private key in {variable}; set it to the text of the .pem file")
        })?;
        Ok(Self { id, repository: repository.into(), key })
    }

    /// A JSON Web Token that proves the App's identity for some minutes. It starts a minute ago, in case
    /// the clocks differ.
    pub fn proof(&self) -> Result<String> {
        let now = Timestamp::now().as_second();
        let claims = json!({"iat": now - 60, "exp": now + 8 * 60, "iss": self.id.to_string()});
        let parts = [json!({"alg": "RS256", "typ": "JWT"}), claims];
        let text = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let mut signature = vec![0; self.key.public().modulus_len()];
        let signed =
            self.key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), text.as_bytes(), &mut signature);
        signed.map_err(|_| anyhow!("cannot sign with the App's key"))?;
        Ok(format!("{text}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
    }
}

impl AppToken {
    pub fn new(text: String) -> Self {
        Self { text, made: Instant::now() }
    }

    pub fn is_old(&self) -> bool {
        self.made.elapsed() > TOKEN_USE
    }
}
