//! `gateraft token`.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use gateraft_proto::Client;
use gateraft_proto::credentials::{AUTHORITY_FILE, TOKEN_FILE, hash};
use gateraft_proto::v1::*;
use serde_json::json;

use super::credentials::new_token;
use super::write_privately;
use crate::args::TokenCommand;
use crate::connect::all_pages;
use crate::terminal::{self, Format, print_list};
use crate::write::{explain, explain_repeatable};

/// `own` is the caller's folder of credentials.
pub async fn run(
    client: &Client,
    own: Option<&Path>,
    command: TokenCommand,
    format: Format,
) -> Result<()> {
    match command {
        TokenCommand::Create { name, role, out } => {
            create(client, own, name, role.to_lowercase(), out.as_deref(), format).await
        }
        TokenCommand::Revoke { name } => {
            let request = RevokeTokenRequest { name: name.clone(), ..Default::default() };
            client.revoke_token(request).await.map_err(explain_repeatable)?;
            Ok(format.print(&format!("the token {name} is revoked"), json!({"name": name}))?)
        }
        TokenCommand::List => {
            let tokens = all_pages(async |page_token| {
                let page = client.list_tokens(ListTokensRequest { page_token }).await?;
                Ok((page.tokens, page.next_page_token))
            });
            let tokens = tokens.await?;
            let to_json = |t: AccessToken| {
                let created = terminal::time(t.created_unix_ms);
                json!({"name": t.name, "role": t.role, "created": created})
            };
            let to_row = |t: AccessToken| [t.name, t.role, terminal::time(t.created_unix_ms)];
            Ok(print_list(tokens, format, to_json, ["NAME", "ROLE", "CREATED"], to_row)?)
        }
    }
}

async fn create(
    client: &Client,
    own: Option<&Path>,
    name: String,
    role: String,
    out: Option<&Path>,
    format: Format,
) -> Result<()> {
    let token = new_token();
    // This comes first, so that no token is in force that nobody holds.
    if let Some(out) = out {
        ensure!(!out.join(TOKEN_FILE).exists(), "{} holds a token already", out.display());
        fs::create_dir_all(out).with_context(|| format!("cannot make {}", out.display()))?;
        if let Some(authority) =
            own.map(|own| own.join(AUTHORITY_FILE)).filter(|file| file.exists())
        {
            fs::write(out.join(AUTHORITY_FILE), fs::read(authority)?)?;
        }
        write_privately(&out.join(TOKEN_FILE), format!("{token}\n").as_bytes())?;
    }
    let request = CreateTokenRequest {
        name: name.clone(),
        role: role.clone(),
        sha256: hash(&token),
        ..Default::default()
    };
    let created = match client.create_token(request.clone()).await {
        // If this is the first token and only its answer was lost, the cluster now asks for it.
        Err(error) if error.code() == tonic::Code::Unauthenticated => client
            .with_token(&token)?
            .list_tokens(ListTokensRequest::default())
            .await
            .map(drop)
            .or(Err(error)),
        answer => answer.map(drop),
    };
    match created {
        Err(error @ gateraft_proto::ClientError::Unavailable { maybe_applied: true, .. }) => {
            return Err(explain(error, &format!("if it took effect, the token is {token}")));
        }
        Err(error) => {
            out.map(|out| fs::remove_file(out.join(TOKEN_FILE))).transpose()?;
            return Err(explain_repeatable(error));
        }
        Ok(()) => {}
    }
    Ok(match out {
        Some(out) => format.print(
            &format!("use it with --credentials {}", out.display()),
            json!({"name": name, "role": role}),
        ),
        None => format.print(&token, json!({"name": name, "role": role, "token": token})),
    }?)
}
