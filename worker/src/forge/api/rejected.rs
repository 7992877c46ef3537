//! A forge's refusal of a call, as an error that says what to do and holds no token.

use serde_json::Value;

use crate::forge::Unavailable;
use crate::output::text::{one_line, shorten};
use crate::secrets::KnownSecrets;

/// The most that is kept of an error's message. In an outage, that is a whole web page.
const MESSAGE_BYTES: usize = 600;

/// A refusal: the forge has answered, and would give the same answer again.
#[derive(Debug, thiserror::Error)]
#[error("{call} with {status}: {said}{}", hint(*status, said))]
pub(in crate::forge) struct Rejected {
    call: String,
    pub status: u16,
    pub said: String,
    /// The whole answer, if it is JSON.
    pub body: Value,
}

impl Rejected {
    pub(super) fn new(call: String, status: u16, bytes: &[u8], token: &str) -> Self {
        let body: Value = serde_json::from_slice(bytes).unwrap_or_default();
        let details = body["errors"].as_array().into_iter().flatten().map(|detail| {
            detail["message"]
                .as_str()
                .map_or(format!("; {detail}"), |message| format!("; {message}"))
        });
        let said = match body["message"].as_str() {
            Some(message) => message.to_owned() + &String::from_iter(details),
            None => String::from_utf8_lossy(bytes).into(),
        };
        Self { call, status, said: fit_for_message(token, &said), body }
    }

    pub(super) fn or_unavailable(self) -> anyhow::Error {
        match self.status {
            408 | 500.. => {
                Unavailable::because(format!("{} with {}", self.call, self.status)).into()
            }
            _ => self.into(),
        }
    }
}

/// The text on one short line, with the token and other secrets masked.
pub(super) fn fit_for_message(token: &str, text: &str) -> String {
    let text = KnownSecrets::new(vec![token.into()]).mask(text);
    shorten(one_line(&text), MESSAGE_BYTES)
}

fn hint(status: u16, said: &str) -> &'static str {
    match status {
        300..=399 => "; correct `api_url`",
        401 => "; the worker's token is wrong or has expired",
        403 if said.contains("workflow") => {
            "; the worker's token needs the right to change workflows"
        }
        403 => "; the worker's token may lack a permission",
        404 => "; either it does not exist, or the worker's token may not see it",
        _ => "",
    }
}
