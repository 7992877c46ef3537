//! The patterns of `paths`, `protected_paths` and `ignore`.

use anyhow::{Result, ensure};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

/// Patterns as in a `.gitignore` file. Letter case does not count, as on some file systems.
pub struct PathPatterns(Gitignore);

impl PathPatterns {
    pub fn new(patterns: &[String]) -> Result<Self> {
        let mut builder = GitignoreBuilder::new(".");
        builder.case_insensitive(true)?;
        for pattern in patterns {
            let escapes_a_letter = pattern.split('\\').skip(1).any(|rest| {
                rest.starts_with(|c: char| c.is_alphanumeric() || c == '.' || c == '_')
            });
            ensure!(!escapes_a_letter, "{pattern:?} would match nothing; write paths with /");
            ensure!(!pattern.starts_with('#'), "{pattern:?} would be a comment; start it with \\#");
            let (sign, rest) = pattern.split_at(usize::from(pattern.starts_with('!')));
            let from_top = rest.strip_prefix("./").map(|rest| format!("{sign}/{rest}"));
            builder.add_line(None, from_top.as_ref().unwrap_or(pattern))?;
        }
        ensure!(
            patterns.first().is_none_or(|first| !first.starts_with('!')),
            "a pattern with ! only takes back from those before it; put \"*\" first"
        );
        Ok(Self(builder.build()?))
    }

    /// Whether the patterns match a file. Its path counts from the top of the repository.
    pub fn contains(&self, path: &str) -> bool {
        let path = path.trim_start_matches('/');
        // A link or a submodule can take the place of a folder.
        let as_kind = |is_dir| self.0.matched_path_or_any_parents(path, is_dir).is_ignore();
        as_kind(false) || as_kind(true) && !self.0.matched(path, false).is_whitelist()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_as_people_expect() {
        let patterns = ["./run.sh", "ci/", "*.lock", "docs/**/*.md", "!docs/free.md", "café"];
        let paths = PathPatterns::new(&patterns.map(Into::into)).unwrap();
        for inside in ["run.sh", "RUN.sh", "ci", "ci/a/b", "a/b.lock", "docs/a.md", "café/a"] {
            assert!(paths.contains(inside), "{inside}");
        }
        for outside in ["a/run.sh", "cia", "docs/a.txt", "docs/free.md", "/etc/a", ""] {
            assert!(!paths.contains(outside), "{outside}");
        }
        for bad in ["ci\\run.sh", "#x", "a{b", "!docs/"] {
            assert!(PathPatterns::new(&[bad.into()]).is_err(), "{bad}");
        }
    }
}
