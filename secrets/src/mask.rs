//! Hides secrets in text.

use std::sync::LazyLock;

use regex::Regex;

use crate::find::find;
use crate::secret::merge;

/// What stands in the place of a secret.
pub const HIDDEN: &str = "[secret]";
/// How many lines after a private key's header or its last full line may still belong to the key.
const KEY_LINES: usize = 5;

/// The text, with everything hidden that has the look of a secret.
pub fn mask(text: &str) -> String {
    let (mut masked, mut copied) = (String::with_capacity(text.len()), 0);
    for secret in merge(find(text)) {
        masked.extend([&text[copied..secret.at.start], HIDDEN]);
        copied = secret.at.start + text[secret.at].trim_end().len();
    }
    masked + &text[copied..]
}

/// Masks a stream that comes in blocks of whole lines, over which a private key can be spread.
#[derive(Default)]
pub struct Masker {
    key_lines_left: usize,
    /// Whether the last line was a full line of a key. The next may be the key's short last line.
    was_body: bool,
}

impl Masker {
    /// Masks the next block.
    pub fn mask(&mut self, block: &str) -> String {
        if self.key_lines_left == 0 && !block.contains("PRIVATE KEY") {
            return mask(block);
        }
        block.split_inclusive('\n').map(|line| self.mask_line(line)).collect()
    }

    /// Masks a line that may belong to a private key. Each may have a prefix or quotes, as from
    /// `grep`, a diff or a test runner.
    fn mask_line(&mut self, line: &str) -> String {
        static FULL: LazyLock<Regex> =
            LazyLock::new(|| Regex::new("[A-Za-z0-9+/]{40,}=*").expect("it is valid"));
        static LAST: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"[A-Za-z0-9+/]{8,}=*|[A-Za-z0-9+/]+=+\B").expect("it is valid")
        });
        let is_header = line.contains("-----BEGIN ") && line.contains("PRIVATE KEY");
        let is_body = self.key_lines_left > 0 && FULL.is_match(line);
        let follows_body =
            std::mem::replace(&mut self.was_body, is_body) && !line.contains("-----END ");
        self.key_lines_left =
            if is_header || is_body { KEY_LINES } else { self.key_lines_left.saturating_sub(1) };
        match (is_body, follows_body) {
            (true, _) => FULL.replace_all(&mask(line), HIDDEN).into(),
            (_, true) => LAST.replace_all(&mask(line), HIDDEN).into(),
            _ => mask(line),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_stays_hidden_across_blocks_and_what_follows_is_kept() {
        let header = format!("-----BEGIN EC PRIVATE {}-----\n", "KEY");
        let body = format!("k.pem:2:{}\n", "x7Lq2Zr9".repeat(8));
        let token = format!("é ghp_{} é\n", "a1".repeat(18));
        let blocks = [&header, &body, "E  oUQDQg==\n-----END EC PRIVATE KEY-----\nok\n", &token];
        let mut masker = Masker::default();

        let masked: String = blocks.into_iter().map(|block| masker.mask(block)).collect();

        assert_eq!(
            masked,
            header
                + "k.pem:2:[secret]\nE  [secret]\n-----END EC PRIVATE KEY-----\nok\né [secret] é\n"
        );
    }

    #[test]
    fn a_mere_mention_of_a_header_hides_nothing() {
        let text =
            "if \"-----BEGIN PRIVATE KEY-----\" in pem:\nFAILED tests/crypto/parser.py got=5\n";
        assert_eq!(Masker::default().mask(text), text);
    }
}
