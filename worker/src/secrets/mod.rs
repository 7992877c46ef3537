//! Recognising secrets: for the built-in check, and to keep them out of logs and findings.

mod known;
mod mask;
mod patterns;
mod scan;

pub(crate) use known::KnownSecrets;
pub(crate) use mask::{Masker, mask};
pub(crate) use scan::scan_change;
