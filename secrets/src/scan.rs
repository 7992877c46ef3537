//! Finds the secrets that a change brings into a file.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

use crate::find::find;
use crate::secret::{Secret, compile, merge};

/// The line and the kind of each secret in `new` that `old` did not hold.
pub fn scan_change(old: &[u8], new: &[u8]) -> Vec<(u32, &'static str)> {
    let [old, new] = [old, new].map(decode);
    let secrets = alarms(&new);
    if secrets.is_empty() {
        return Vec::new();
    }
    // White space is left out, so that new line endings do not make an old key look new.
    let value = |text: &str| text.split_whitespace().collect::<String>();
    let known: HashSet<String> =
        alarms(&old).into_iter().map(|secret| value(&old[secret.at])).collect();
    let (mut line, mut counted) = (1, 0);
    let added =
        secrets.into_iter().filter(|secret| !known.contains(&value(&new[secret.at.clone()])));
    added
        .map(|secret| {
            line += new[counted..secret.at.start].matches('\n').count() as u32;
            counted = secret.at.start;
            (line, secret.kind)
        })
        .collect()
}

fn alarms(text: &str) -> Vec<Secret> {
    merge(find(text).into_iter().filter(|secret| !secret.is_harmless).collect())
}

/// The text of a file. UTF-16 is read without a byte order mark too, and within a binary file.
fn decode(file: &[u8]) -> String {
    static WIDE: LazyLock<Regex> = LazyLock::new(|| compile(r"(?:[\t-~]\x00){12,}"));
    let narrow = |wide: &Captures| -> Vec<u8> {
        // The space parts the text from the byte before it, which is often its length.
        b" ".iter().chain(wide[0].iter().step_by(2)).copied().collect()
    };
    let text = encoding_rs::UTF_8.decode(file).0;
    match text.contains('\0') {
        true => String::from_utf8_lossy(&WIDE.replace_all(text.as_bytes(), narrow)).into(),
        false => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_added_secret_counts_however_the_file_is_saved() {
        let [old, added] = ["a1", "b2"].map(|piece| format!("key = 'ghp_{}'\n", piece.repeat(18)));
        let new = format!("# café\n{old}\n{added}");
        let utf16: Vec<u8> =
            format!("\u{feff}{new}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let latin1 = encoding_rs::WINDOWS_1252.encode(&new).0;
        let binary = [b"\0\xff", new.as_bytes()].concat();

        for file in [new.as_bytes(), new.replace('\n', "\r\n").as_bytes(), &utf16, &latin1, &binary]
        {
            assert_eq!(scan_change(old.as_bytes(), file), [(4, "a GitHub token")]);
        }
    }
}
