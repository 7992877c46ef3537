//! Finding, in the output of a command that failed, the paths that the sandbox kept from it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::Reach;

/// How tools word a refusal.
const REFUSED: [&str; 6] = [
    "permission denied",
    "permissiondenied",
    "eacces",
    "read-only file system",
    "erofs",
    "operation not permitted",
];
/// How they word it in bubblewrap, where a closed path does not exist.
const MISSING: [&str; 4] = ["no such file", "not found", "enoent", "directory nonexistent"];
/// The words which show that the tool wanted to write.
const WRITING: [&str; 8] =
    ["creat", "writ", "mkdir", "touch", "remov", "chang", "connect", "read-only"];
/// The most paths that are explained.
const SHOWN: usize = 3;
const WITHOUT_PATH: &str = "The sandbox may be the cause of that refusal. If the command needs a path \
    outside its worktree, start the worker with `--sandbox-read PATH` or `--sandbox-write PATH`.";

/// One sentence for each path that the output complains of and that the reach leaves out. `private`
/// has the folders that no flag opens.
pub fn explain_denials(output: &str, reach: &Reach, private: &[PathBuf]) -> Vec<String> {
    let (mut sentences, mut before) = (BTreeSet::new(), ["", "", ""]);
    let mut has_refusal_without_path = false;
    for line in output.lines() {
        let lower = line.to_lowercase();
        let has = |words: &[&str]| words.iter().any(|word| lower.contains(word));
        if has(&REFUSED) || has(&MISSING) {
            // Some tools, such as cargo, give the cause a few lines below the path.
            let lines = if line.contains('/') { &[line][..] } else { &before };
            has_refusal_without_path |=
                has(&REFUSED) && lines.iter().all(|it| paths_in(it).next().is_none());
            for line in lines {
                let explain =
                    |path| explain(&in_account(path, reach), line, has(&REFUSED), reach, private);
                sentences.extend(paths_in(line).last().and_then(explain));
            }
        }
        before = [before[1], before[2], line];
    }
    if sentences.is_empty() && has_refusal_without_path {
        return vec![WITHOUT_PATH.into()];
    }
    sentences.into_iter().take(SHOWN).collect()
}

/// The account's own file, if the command has looked for that in its home and it is not there.
fn in_account(path: PathBuf, reach: &Reach) -> PathBuf {
    let Some([own, of_account]) = reach.homes.as_ref().filter(|_| !path.exists()) else {
        return path;
    };
    let meant = path.strip_prefix(own).map(|inside| of_account.join(inside));
    meant.ok().filter(|meant| meant.exists()).unwrap_or(path)
}

/// The sentence for one path in a line of the output. `None` unless the sandbox has closed that
/// path.
fn explain(
    path: &Path,
    line: &str,
    is_refused: bool,
    reach: &Reach,
    private: &[PathBuf],
) -> Option<String> {
    let existing = path.ancestors().find(|above| above.exists())?;
    let (real, exists) = (existing.canonicalize().ok()?, existing == path);
    let words = line.replace(&*path.to_string_lossy(), "").to_lowercase();
    let is_readable = reach.can_read(&real);
    let writes = WRITING.iter().any(|word| words.contains(word)) || !exists || is_readable;
    let is_closed = if is_refused { !reach.can_write(&real) } else { exists && !is_readable };
    if !is_closed || real.starts_with("/proc") || real.parent().is_none() {
        return None;
    }
    let (verb, flag) =
        if writes { ("write", "--sandbox-write") } else { ("read", "--sandbox-read") };
    let holds_private = writes && private.iter().any(|folder| folder.starts_with(&real));
    let advice = match private.iter().any(|folder| real.starts_with(folder)) {
        true => "No flag opens it, since it is gateraft's own.".into(),
        false if writes && real == Path::new("/tmp") => {
            "Use the folder in `$TMPDIR` instead.".into()
        }
        false if is_readable => format!(
            "If a tool is missing there, install it on the worker yourself. Only if no program \
             runs from there, start the worker with `{flag} {}`.",
            existing.display()
        ),
        false if holds_private => {
            format!("To allow that, make the path, and give it to the worker's `{flag}`.")
        }
        false => format!("To allow that, start the worker with `{flag} {}`.", existing.display()),
    };
    Some(format!("The sandbox does not let commands {verb} {}. {advice}", path.display()))
}

/// The absolute paths in a line. One in quotes or before a colon may have spaces.
fn paths_in(line: &str) -> impl Iterator<Item = PathBuf> {
    line.match_indices('/').filter_map(|(start, _)| {
        let rest = &line[start..];
        // GNU tools break a name into several quoted parts, to escape a letter.
        if rest.contains("'$'") {
            return None;
        }
        let end = match line[..start].chars().next_back() {
            Some('\'' | '"' | '`' | '‘') => rest.find(['\'', '"', '`', '’']),
            None | Some(' ' | '(' | '=') => {
                let is_path =
                    |end: &usize| Path::new(&rest[..*end]).parent().is_some_and(Path::exists);
                rest.find(": ").filter(is_path).or_else(|| rest.find([' ', ':', ',', ')']))
            }
            Some(_) => return None,
        };
        Some(rest[..end.unwrap_or(rest.len())].trim_end_matches('.').into())
    })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_closed_path_is_named_with_the_flag_that_opens_it() {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        for name in ["my data", "tools", "work", "own"] {
            fs::create_dir(top.join(name)).unwrap();
            fs::write(top.join(name).join("a"), "").unwrap();
        }
        let mut reach = Reach::default();
        reach.allow_read(&top.join("tools"));
        reach.allow_write(&top.join("work"));
        reach.homes = Some([top.join("work/home"), top.join("my data")]);
        let top_text = top.to_str().unwrap();
        for (output, expected) in [
            ("cat: @/my data/a: Permission denied", "`--sandbox-read @/my data/a`."),
            ("[Errno 13] Permission denied: '@/my data/new/b'", "`--sandbox-write @/my data`."),
            ("sh: 1: cannot create @/my data/a: Permission denied", "-write @/my data/a`."),
            ("EACCES: permission denied, open '@/tools/a'", "`--sandbox-write @/tools/a`."),
            (
                "failed to read `@/my data/a`\n\nCaused by:\n  Permission denied",
                "-read @/my data/a`.",
            ),
            ("cat: @/my data/a: No such file or directory", "`--sandbox-read @/my data/a`."),
            ("cat: @/own/a: Permission denied", "since it is gateraft's own."),
            ("cat: @/my data/b: No such file or directory", ""),
            ("sh: @/work/a: Permission denied", ""),
            ("reading @/my data/a", ""),
            ("cat: @/work/home/a: No such file or directory", "`--sandbox-read @/my data/a`."),
            ("Os { code: 13, kind: PermissionDenied }", "or `--sandbox-write PATH`."),
        ] {
            let said = explain_denials(&output.replace('@', top_text), &reach, &[top.join("own")]);
            let said = said.concat().replace(top_text, "@");
            assert!(
                said.ends_with(expected) && said.is_empty() == expected.is_empty(),
                "{output}: {said}"
            );
        }
    }
}
