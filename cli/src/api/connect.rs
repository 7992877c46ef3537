//! Making a client, and reading a list through it.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gateraft_proto::credentials::{AUTHORITY_FILE, TOKEN_FILE, Tls};
use gateraft_proto::{Client, ClientError, Network, Patience, Tcp};

use crate::files::read_text;
use crate::operate::OPERATOR;

/// Long enough for several elections, and short enough that a missing quorum shows in seconds.
pub const PATIENCE: Duration = Duration::from_secs(6);

/// A folder without an authority is for a cluster without TLS.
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
    let client = anonymously(endpoints, tls)?;
    let token = match std::env::var("GATERAFT_TOKEN").ok().filter(|token| !token.is_empty()) {
        None => file(TOKEN_FILE).map(|file| read_text(&file)).transpose()?,
        given => given,
    };
    Ok(token.map_or(Ok(client.clone()), |token| client.with_token(token.trim()))?)
}

/// For a cluster that this process has started itself. `tls` is a folder with the authority.
pub fn anonymously(endpoints: &[String], tls: Option<&Path>) -> Result<Client> {
    let network: Arc<dyn Network> = match tls {
        Some(folder) => Arc::new(Tls::new(folder, None)?),
        None => Arc::new(Tcp),
    };
    Ok(Client::new(network, endpoints, rand::random(), Patience::For(PATIENCE))?)
}

/// `page` gets a page's token, and gives its rows and the next page's token.
pub async fn all_pages<T>(
    mut page: impl AsyncFnMut(String) -> Result<(Vec<T>, String), ClientError>,
) -> Result<Vec<T>, ClientError> {
    let (mut all, mut token) = page(String::new()).await?;
    while !token.is_empty() {
        let (more, next) = page(token).await?;
        all.extend(more);
        token = next;
    }
    Ok(all)
}
