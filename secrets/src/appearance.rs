//! Tells random text from words and from filler.

use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::secret::compile;

/// Whether the value looks random. Such text switches between digits, lower case and upper case far
/// more often than names do, and little of it reads as words.
pub(crate) fn looks_random(value: &str) -> bool {
    let classes: Vec<_> = value
        .bytes()
        .filter(u8::is_ascii_alphanumeric)
        .map(|byte| (byte.is_ascii_digit(), byte.is_ascii_uppercase()))
        .collect();
    let switches = classes.windows(2).filter(|pair| pair[0] != pair[1]).count();
    let in_words: usize = words(value).map(<[u8]>::len).sum();
    classes.len() >= 10 && switches * 10 >= classes.len() * 3 && in_words * 3 < classes.len() * 2
}

/// Whether nearly all of the value is words, as in a name. Random text hardly ever is.
pub(crate) fn reads_as_words(value: &str) -> bool {
    let is_vowel = |letter: &u8| b"aeiouy".contains(&letter.to_ascii_lowercase());
    let can_be_spoken = |word: &&[u8]| {
        word.iter().any(is_vowel) && word.split(is_vowel).all(|consonants| consonants.len() <= 4)
    };
    let lowered;
    let value = match value.bytes().any(|byte| byte.is_ascii_lowercase()) || !value.contains('_') {
        true => value,
        false => {
            lowered = value.to_ascii_lowercase();
            &lowered
        }
    };
    let in_words: usize = words(value).filter(can_be_spoken).map(<[u8]>::len).sum();
    in_words * 5 >= letters_and_digits(value).len() * 4
}

/// Whether the value stands in for a secret: it says so, or half of it is filler such as `0000`,
/// `1234` or `abcd`.
pub(crate) fn is_placeholder(value: &str) -> bool {
    static SAYS_SO: LazyLock<Regex> =
        LazyLock::new(|| compile("(?i:example|placeholder|redacted)|xxxxxx|XXXXXX"));
    let characters = letters_and_digits(value);
    let in_runs = |step: u8| -> usize {
        let runs = characters.chunk_by(|earlier, later| earlier + step == *later);
        runs.map(<[u8]>::len).filter(|length| *length >= 4).sum()
    };
    SAYS_SO.is_match(value.as_bytes()) || (in_runs(0) + in_runs(1)) * 2 >= characters.len()
}

/// Whether two thirds of the value are words such as `secret`, however they are spelled: `s3cr3t-p4$$`.
pub(crate) fn spells_secret(value: &str) -> bool {
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        compile("secret|secure|pass(?:word)?|token|access|refresh|key|test|fake|dummy")
    });
    let letter = |byte: u8| match byte {
        b'0' => Some(b'o'),
        b'3' => Some(b'e'),
        b'4' | b'@' => Some(b'a'),
        b'5' | b'$' => Some(b's'),
        b'7' => Some(b't'),
        _ => byte.is_ascii_alphanumeric().then(|| byte.to_ascii_lowercase()),
    };
    let letters: Vec<_> = value.bytes().filter_map(letter).collect();
    let in_words: usize = WORD.find_iter(&letters).map(|word| word.len()).sum();
    in_words > 0 && in_words * 3 >= letters.len() * 2
}

/// Whether the text describes a secret, as `my-token-1` does, and has only words and numbers. Other
/// words may be a passphrase.
pub(crate) fn is_description(text: &str) -> bool {
    static SAYS_SO: LazyLock<Regex> =
        LazyLock::new(|| compile(r"(?i)secret|token|password|fake|dummy|\btest|\breal\b"));
    let is_plain = |piece: &str| {
        let is_number = piece.len() <= 12 && piece.bytes().all(|byte| byte.is_ascii_digit());
        let is_word = piece.len() <= 3 || reads_as_words(piece);
        is_number || (is_word && piece.bytes().all(|byte| byte.is_ascii_alphabetic()))
    };
    SAYS_SO.is_match(text.as_bytes())
        && text.trim_end().split([' ', '-', '_', '.', ':']).all(is_plain)
}

/// Whether the value's digits count upwards, as in `a1b2c3d4e5f6`.
pub(crate) fn counts_up(value: &str) -> bool {
    let digits: Vec<_> = value.bytes().filter(u8::is_ascii_digit).map(|it| it - b'0').collect();
    let steps = digits.windows(2).filter(|pair| (pair[0] + 1) % 10 == pair[1]).count();
    steps >= 5 && steps * 3 >= digits.len() * 2
}

fn words(value: &str) -> impl Iterator<Item = &[u8]> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| compile("[A-Z][a-z]{2,}|[a-z]{3,}"));
    WORD.find_iter(value.as_bytes()).map(|word| word.as_bytes())
}

fn letters_and_digits(value: &str) -> Vec<u8> {
    value.bytes().filter(u8::is_ascii_alphanumeric).map(|byte| byte.to_ascii_lowercase()).collect()
}
