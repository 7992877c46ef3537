//! `gateraft token create`.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use gateraft_proto::credentials::{AUTHORITY_FILE, TOKEN_FILE, hash};
use gateraft_proto::v1::{CreateTokenRequest, ListTokensRequest};
use serde_json::json;

use crate::api::errors::{explain, explain_repeatable};
use crate::api::tokens::new_token;
use crate::command_line::Globals;
use crate::files::write::write_privately;

/// Create a token and print it, this once
#[derive(clap::Args)]
#[command(after_help = "gateraft token create dashboard --role viewer")]
pub struct Args {
    /// What events will call its holder; for a worker, the worker's name
    name: String,
    #[arg(long, value_parser = ["viewer", "worker", "operator"], ignore_case = true)]
    role: String,
    /// Write it to a new folder for --credentials instead
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub async fn run(Args { name, role, out }: Args, globals: &Globals) -> Result<()> {
    let (client, format) = (&globals.client()?, globals.format());
    let (role, out) = (role.to_lowercase(), out.as_deref());
    let token = new_token();
    // The file is written first, so that no token becomes valid that nobody holds.
    if let Some(out) = out {
        ensure!(!out.join(TOKEN_FILE).exists(), "{} holds a token already", out.display());
        fs::create_dir_all(out).with_context(|| format!("cannot make {}", out.display()))?;
        if let Some(authority) = globals
            .credentials
            .as_ref()
            .map(|own| own.join(AUTHORITY_FILE))
            .filter(|file| file.exists())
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
        // If this is the cluster's first token and only the answer was lost, the retry is refused
        // for lack of a token. A call with the new token tells whether that happened.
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
