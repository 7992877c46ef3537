//! The settings of Go.

use super::{Mirrors, is_among, text_of};
use crate::Account;

/// The settings that a command gets, from `go env -w` or from variables.
const SETTINGS: &str = "GOPROXY GONOPROXY GOPRIVATE GOSUMDB GONOSUMDB GOINSECURE GOVCS GOFLAGS \
    GOTOOLCHAIN CGO_ENABLED";

pub(super) fn read(account: &Account, mirrors: &mut Mirrors) {
    let text = text_of(account.path("GOENV").or(account.in_config("go/env")));
    let mut kept = String::new();
    let in_file = text.lines().filter_map(|line| line.split_once('='));
    // Of two lines with the same name, Go takes the later.
    for (name, value) in in_file.chain(account.texts()).filter(|(name, _)| is_among(name, SETTINGS))
    {
        if name == "GOPROXY" {
            mirrors.note_sources(value);
        }
        kept += &format!("{name}={value}\n");
    }
    mirrors.add_file(".config/go/env", kept);
    mirrors.add_file(".config/go/telemetry/mode", "off".into());
}
