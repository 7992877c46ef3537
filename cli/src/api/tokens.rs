//! Access tokens and local tokens.

use anyhow::{Context, Result};
use gateraft_proto::local::LocalTokens;

/// The name of the first operator's token, and of its folder of credentials.
pub const OPERATOR: &str = "operator";

pub fn new_token() -> String {
    format!("grt_{}", hex::encode(rand::random::<[u8; 32]>()))
}

/// Where this account keeps its local tokens.
pub fn local_tokens() -> Result<LocalTokens> {
    let state = dirs::state_dir().or_else(dirs::data_local_dir);
    let state = state.context("this account has no home folder for local tokens; set HOME")?;
    Ok(LocalTokens(state.join("gateraft/tokens")))
}
