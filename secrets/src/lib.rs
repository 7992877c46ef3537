//! Finds and hides keys, tokens and passwords in text. It does no I/O, and takes linear time.
//!
//! | Layer | Files | Their job |
//! |---|---|---|
//! | Use | `scan`, `mask` | Report what a change adds; hide secrets in output |
//! | Search | `find` | Run every rule |
//! | Rules | `formats`, `private_key`, `places` | Know a secret by its form, or by where it stands |
//! | Base | `secret`, `appearance`, `harmless`, `web_token` | What a rule returns; tell secrets from words, filler, checksums and samples |

mod appearance;
mod find;
mod formats;
mod harmless;
mod mask;
mod places;
mod private_key;
mod scan;
mod secret;
mod web_token;

pub use mask::{HIDDEN, Masker, mask};
pub use scan::scan_change;
