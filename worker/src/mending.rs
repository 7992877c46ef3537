//! Telling from a task's title that its job is to mend the base.

use std::sync::LazyLock;

use regex::Regex;

/// Whether the title asks to mend the base. `branch` is the name of the base branch.
pub(crate) fn is_to_mend_base(title: &str, branch: &str) -> bool {
    static MENDS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"(?i-u)\b(?:fix|mend|repair|unbreak)(?: (?:the|a|our|failing|broken|red))* ([\w./-]+)",
        )
        .expect("it is valid")
    });
    let subjects = ["base", "build", "ci", "install", "setup", "suite", "test", "tests", branch];
    let is_subject =
        |word: &str| subjects.iter().any(|it| it.eq_ignore_ascii_case(word.trim_end_matches('.')));
    MENDS.captures_iter(title).any(|found| is_subject(&found[1]))
}
