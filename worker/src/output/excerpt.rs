//! The useful part of an output of any size: its start, the lines that tell of trouble, and its end.
//! The lines that only name a passed test are left out, or they would take the room of the failures.

use std::sync::LazyLock;

use regex::Regex;

use super::text::shorten;

const START_BYTES: usize = 512;
const TROUBLE_BYTES: usize = 3 * 1024;
const END_BYTES: usize = 3 * 1024;
const LINE_BYTES: usize = 400;
/// How many lines are kept after an error's first, since they often give its place and its values.
const LINES_AFTER_TROUBLE: usize = 3;

static TROUBLE: LazyLock<Regex> = LazyLock::new(|| {
    let words = r"(?i:\b(?:errors?|fail(?:s|ed|ures?)?|fatal|panic(?:ked)?|assert(?:ion)?|traceback|not ok)\b)";
    Regex::new(&format!(r"(?-u){words}|[a-z](?:Error|Exception)\b")).expect("it is valid")
});

pub(crate) fn tells_of_trouble(line: &str) -> bool {
    // A passing test may have "error" in its name.
    !names_a_passed_test(line) && !line.contains("PASS") && TROUBLE.is_match(line)
}

/// Whether this is the line for a passed test, from cargo, unittest, Go or pytest.
fn names_a_passed_test(line: &str) -> bool {
    let line = line.trim();
    let test = line.strip_prefix("PASSED ").or_else(|| Some(line.split_once(" PASSED ")?.0));
    line.ends_with("... ok")
        || line.starts_with("--- PASS: ")
        || test.and_then(|test| test.split(' ').next()).is_some_and(|id| id.contains(".py::"))
}

#[derive(Default)]
pub(crate) struct Excerpt {
    start: String,
    /// The lines that tell of trouble, each with its offset in all that was added.
    trouble: Vec<(usize, String)>,
    trouble_bytes: usize,
    lines_owed: usize,
    end: String,
    total_bytes: usize,
}

impl Excerpt {
    pub fn add(&mut self, block: &str) {
        let lines = block.split_inclusive('\n').filter(|line| !names_a_passed_test(line));
        let block = &String::from_iter(lines);
        if self.total_bytes < START_BYTES {
            self.start += &block[..block.ceil_char_boundary(START_BYTES - self.total_bytes)];
        }
        if self.trouble_bytes < TROUBLE_BYTES && (self.lines_owed > 0 || TROUBLE.is_match(block)) {
            self.collect_trouble(block);
        }
        self.total_bytes += block.len();
        self.end += block;
        let keep = START_BYTES + TROUBLE_BYTES + END_BYTES;
        self.end.drain(..self.end.ceil_char_boundary(self.end.len().saturating_sub(keep)));
    }

    fn collect_trouble(&mut self, block: &str) {
        let mut offset = self.total_bytes;
        for line in block.split_inclusive('\n') {
            if tells_of_trouble(line) {
                self.lines_owed = 1 + LINES_AFTER_TROUBLE;
            }
            if self.lines_owed > 0 && self.trouble_bytes < TROUBLE_BYTES {
                self.lines_owed -= 1;
                let kept = shorten(line.into(), LINE_BYTES);
                self.trouble_bytes += kept.len();
                self.trouble.push((offset, kept));
            }
            offset += line.len();
        }
    }

    pub fn finish(self) -> String {
        if self.end.len() == self.total_bytes {
            return self.end.trim_end().into();
        }
        let end = &self.end[self.end.ceil_char_boundary(self.end.len() - END_BYTES)..];
        let end = end
            .split_once('\n')
            .map(|(_, rest)| rest)
            .filter(|rest| rest.len() > END_BYTES / 2)
            .unwrap_or(end);
        let start =
            self.start.rsplit_once('\n').map_or(&*self.start, |(whole_lines, _)| whole_lines);
        let between = start.len()..self.total_bytes - end.len();
        let trouble = self.trouble.iter().filter(|(offset, _)| between.contains(offset));
        let trouble: String = trouble.map(|(_, line)| line.as_str()).collect();
        let parts = [start, trouble.trim_end(), end.trim_end()];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n[...]\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_output_is_kept_whole() {
        let mut excerpt = Excerpt::default();
        excerpt.add("one\nerror: two\n");
        excerpt.add("three\n");
        assert_eq!(excerpt.finish(), "one\nerror: two\nthree");
    }

    #[test]
    fn a_failure_in_the_middle_of_a_long_output_is_kept_with_its_detail() {
        let noise = "test handles::error ... ok\nPASS handles/error.js\n".repeat(2000)
            + &"é".repeat(9000)
            + "\n";
        let mut excerpt = Excerpt::default();
        for block in
            ["running\n", &noise, "AssertionError: total\n", "  left: 5\n", &noise, "1 of 4001\n"]
        {
            excerpt.add(block);
        }
        let text = excerpt.finish();
        assert!(text.starts_with("running\n") && text.ends_with("1 of 4001"), "{text}");
        assert!(text.contains("\nAssertionError: total\n  left: 5\n"), "{text}");
        assert!(text.len() < 8 * 1024);
    }

    #[test]
    fn passed_tests_take_no_room_from_a_failure() {
        let failure = format!(
            "{}FAILED tests/a.py::test_b - assert 1 PASSED == 2\nstep 2 PASSED today\n",
            "    a line of the test's source\n".repeat(100)
        );
        for passed in [
            "PASSED tests/a.py::test_a[x y]\n",
            "tests/a.py::test_a PASSED    [ 50%]\n",
            "test a::b ... ok\r\n",
            "    --- PASS: TestA/b (0.00s)\n",
        ] {
            let (mut excerpt, passed) = (Excerpt::default(), passed.repeat(500));
            excerpt.add(&format!("{passed}{failure}{passed}1 failed\n"));
            assert_eq!(excerpt.finish(), format!("{failure}1 failed"));
        }
    }
}
