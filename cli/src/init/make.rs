//! The check for a Makefile.

use super::checkout::Folder;
use super::plan::Project;

pub fn project(top: Folder) -> Option<Project> {
    let name = ["GNUmakefile", "makefile", "Makefile"].into_iter().find(|name| top.has(name))?;
    let rules = top.text(name);
    let has_target = |target: &str| {
        let rules = rules.lines().filter(|line| !line.starts_with(['\t', '#']));
        let mut rules = rules.filter_map(|line| line.split_once(':'));
        rules.any(|(targets, rest)| {
            !targets.contains('=')
                && !rest.starts_with('=')
                && targets.split_whitespace().any(|it| it == target)
        })
    };
    let test = ["test", "check"].into_iter().find(|target| has_target(target));
    let commands = match test {
        // `all` runs too, since the tests may not need everything that the project builds. The
        // default target is not used here, since it may do anything.
        Some(test) if has_target("all") => vec!["make all".into(), format!("make {test}")],
        Some(test) => vec![format!("make {test}")],
        None => vec!["make".to_owned()],
    };
    // Without `-B`, make takes a committed object file for up to date, whatever its source says.
    let run = commands.join(" -B && ") + " -B";
    Some(Project {
        folder: top,
        summary: format!("`{}`", commands.join(" && ")),
        setup: None,
        checks: vec![("make", run)],
        extensions: &[],
        is_main: true,
        has_tests: test.is_some(),
        depends_on_outside: false,
    })
}
