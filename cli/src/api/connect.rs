//! Making a client.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gateraft_proto::credentials::{AUTHORITY_FILE, TOKEN_FILE, Tls};
use gateraft_proto::{Client, Network, RetryFor, Tcp};

use super::tokens::{OPERATOR, local_tokens};
use crate::files::read_text;

/// How long a command retries a call. It is long enough for several elections, and short enough
/// that a missing quorum shows in seconds.
pub const RETRY_TIME: Duration = Duration::from_secs(6);

/// A client with the credentials in `folder`. It uses TLS if the folder holds the authority's
/// certificate. `GATERAFT_TOKEN` overrides the folder's token, and either overrides a local one.
pub fn as_user(endpoints: &[String], folder: Option<&Path>) -> Result<Client> {
    let file = |name| folder.map(|folder| folder.join(name)).filter(|file| file.exists());
    if let Some(folder) = folder {
        fs::read_dir(folder)
            .with_context(|| format!("cannot read the credentials in {}", folder.display()))?;
        ensure!(
            file(AUTHORITY_FILE).or(file(TOKEN_FILE)).is_some(),
            "{} has no {AUTHORITY_FILE} and no {TOKEN_FILE}; give a folder such as {0}/{OPERATOR}",
            folder.display()
        );
    }
    let tls = folder.filter(|_| file(AUTHORITY_FILE).is_some());
    let client = client(endpoints, tls.map_or_else(|| Ok(account_network()), tls_network)?)?;
    let token = match std::env::var("GATERAFT_TOKEN").ok().filter(|token| !token.is_empty()) {
        None => file(TOKEN_FILE).map(|file| read_text(&file)).transpose()?,
        given => given,
    };
    Ok(token.map_or(Ok(client.clone()), |token| client.with_token(token.trim()))?)
}

/// A client with the rights of this account, for a cluster that this process has started itself.
pub fn as_account(endpoints: &[String]) -> Result<Client> {
    client(endpoints, account_network())
}

/// A client that shows no token of any kind. `tls` is a folder with the authority's certificate.
pub fn anonymously(endpoints: &[String], tls: Option<&Path>) -> Result<Client> {
    client(endpoints, tls.map(tls_network).transpose()?.unwrap_or(Arc::new(Tcp)))
}

/// Plain TCP, on which a replica of this account is sent its local token.
pub fn account_network() -> Arc<dyn Network> {
    match local_tokens() {
        Ok(tokens) => Arc::new(tokens),
        Err(_) => Arc::new(Tcp),
    }
}

fn tls_network(folder: &Path) -> Result<Arc<dyn Network>> {
    Ok(Arc::new(Tls::new(folder, None)?))
}

fn client(endpoints: &[String], network: Arc<dyn Network>) -> Result<Client> {
    Ok(Client::new(network, endpoints, rand::random(), RetryFor::Time(RETRY_TIME))?)
}
