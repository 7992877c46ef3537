//! Access tokens.

/// The name of the first operator's token, and of its folder of credentials.
pub const OPERATOR: &str = "operator";

pub fn new_token() -> String {
    format!("grt_{}", hex::encode(rand::random::<[u8; 32]>()))
}
