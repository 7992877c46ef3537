//! Reading a dev agent's last message, which is its summary or its question.

use std::sync::LazyLock;

use gateraft_proto::report_limits::SUMMARY_BYTES;
use regex::Regex;

use crate::output::text::plain;

/// What the prompt tells an agent to put before a question.
pub(super) const QUESTION_MARK: &str = "QUESTION:";

/// The question that the agent has marked as one, if it has.
pub(super) fn marked_question(reply: &str) -> Option<&str> {
    static MARK: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!(r"(?m)^[*_#> ]*{QUESTION_MARK}[*_]*")).expect("it is valid")
    });
    let question = reply[MARK.find(reply)?.end()..].trim();
    let is_none = ["", "none", "n/a"].contains(&&*question.trim_end_matches('.').to_lowercase());
    (!is_none).then_some(question)
}

/// The marked question in the last paragraph of a program's output, which a list of choices may
/// follow. Earlier lines may be those of the commands that it ran.
pub(super) fn closing_question(output: &str) -> Option<&str> {
    let output = output.trim_end();
    let is_choice = |rest: &str| rest.starts_with(|c: char| c.is_ascii_digit() || c == '-');
    let mut starts = output.rmatch_indices("\n\n").map(|(at, _)| &output[at + 2..]);
    marked_question(starts.find(|rest| !is_choice(rest)).unwrap_or(output))
}

/// Whether the last words of an agent that has changed nothing ask something.
pub(crate) fn asks(last_words: &str) -> bool {
    static END_OF_QUESTION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?m)[^\s?]\?[*_")]*(?:$| )|？"#).expect("it is valid"));
    END_OF_QUESTION.is_match(last_words)
}

/// The message as plain text of a summary's size. `None` if it is empty.
pub(crate) fn summary(reply: &str) -> Option<String> {
    Some(plain(reply, SUMMARY_BYTES)).filter(|summary| !summary.is_empty())
}

/// A reply of aider's model without its edits, each of which is a block after a file's name,
/// and without the lines that introduce them.
pub(super) fn without_edits(reply: &str) -> String {
    static EDIT: LazyLock<Regex> = LazyLock::new(|| {
        let (fenced, bare) = (r"```.*?^```+$", r"<<<<<<< SEARCH.*?^>>>>>>> REPLACE$");
        Regex::new(&format!(r"(?ms)(?:^[^\n]*:\n+)?(?:^\S+\n)?^(?:{fenced}|{bare})\n*"))
            .expect("it is valid")
    });
    EDIT.replace_all(reply, "").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_line_that_starts_with_the_mark_is_a_marked_question() {
        for (reply, question) in [
            ("I began.\n\nQUESTION: Which rate?\n- 5%\n- 20%\n", Some("Which rate?\n- 5%\n- 20%")),
            ("QUESTION: Which?\n\n1. Up\n\n2. Down", Some("Which?\n\n1. Up\n\n2. Down")),
            ("**QUESTION:** Which rate?", Some("Which rate?")),
            ("Done. I had no QUESTION: all was clear.", None),
            ("Done.\nQUESTION: None.", None),
            ("Done. Shall I add more?", None),
        ] {
            assert_eq!(marked_question(reply), question, "{reply}");
            assert_eq!(closing_question(reply), question, "{reply}");
        }
        assert_eq!(closing_question("QUESTION: 2 + 2?\n\nThe quiz works.\n"), None);
    }

    #[test]
    fn a_question_mark_asks_only_at_the_end_of_a_sentence() {
        assert!(["Which rate?", "**Which rate?** Tell me.", "Which?\n1. a"].into_iter().all(asks));
        assert!(
            !["See /a?b=1.", "?? new.txt", "a ? b : c", "Nothing to do."].into_iter().any(asks)
        );
    }

    #[test]
    fn aiders_edits_are_no_part_of_its_summary() {
        let reply = "I add VAT.\n\nHere it is:\n\na.py\n```python\n<<<<<<< SEARCH\n=======\nx\n>>>>>>> REPLACE\n```\n\nThat is all.";
        assert_eq!(without_edits(reply), "I add VAT.\n\nThat is all.");
    }
}
