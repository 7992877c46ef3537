//! Recognising secrets: for the built-in check, and to keep them out of logs and findings.

mod known;

pub(crate) use gateraft_secrets::{Masker, mask, scan_change};
pub(crate) use known::KnownSecrets;
