use std::fs;

use anyhow::Result;
use gateraft_proto::v1::check::Kind;

use super::*;
use crate::files::config::FILE_NAME;
use crate::git;
use crate::names::name_from;

fn plan_for(files: &[(&str, &str)]) -> Result<Plan> {
    let top = tempfile::tempdir().unwrap();
    for (file, content) in files {
        let path = top.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    git::run(top.path(), &["init"]).unwrap();
    git::run(top.path(), &["add", "."]).unwrap();
    Plan::of(&Checkout::read(top.path()).unwrap())
}

/// The name and the command of each check of QA, as the written config gives them.
fn checks_for(files: &[(&str, &str)]) -> Vec<(String, String)> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(FILE_NAME);
    fs::write(
        &path,
        render("shop", "a\"b", &plan_for(files).unwrap(), &Target::Checkout(None), Agent::None),
    )
    .unwrap();
    let mut project = crate::files::config::load(&path).unwrap();
    assert_eq!(project.base(), "a\"b");
    let checks = project.gates.remove(0).checks.into_iter();
    checks
        .map(|check| match check.kind {
            Some(Kind::Run(command)) => (check.name, command),
            other => panic!("{other:?} is no command"),
        })
        .collect()
}

fn names_for(files: &[(&str, &str)]) -> Vec<String> {
    checks_for(files).into_iter().map(|(name, _)| name).collect()
}

const TESTED: &str = r#"{"scripts": {"test": "node --test"}}"#;

#[test]
fn each_kind_of_project_gets_its_test_command_in_a_config_that_loads() {
    let django = [("requirements.txt", ""), ("manage.py", "import django"), ("a/tests.py", "")];
    for (files, command) in [
        (&[("Cargo.toml", "")][..], "cargo test --workspace --no-fail-fast --target-dir target"),
        (&[("package.json", TESTED)], "\nnpm run test\n"),
        (&[("pyproject.toml", ""), ("test_a.py", "")], "\npython -m pytest -rfEp\n"),
        (&[("setup.py", ""), ("test_a.py", "import unittest")], "\npython -m unittest -v\n"),
        (&[("setup.py", ""), ("tests/test_a.py", "import unittest")], "\npython -m pytest -rfEp\n"),
        (&django, "\npython manage.py test -v2\n"),
        (&[("go.mod", "")], "go test -v -count=1 ./..."),
        (&[("Makefile", "all:\n\nlint test: a\n")], "make all -B && make test -B"),
        (&[("Makefile", "pretest:\r\ntest := 1\r\ncheck :\r\n")], "make check"),
        (&[("README", "")], "exit 127"),
    ] {
        let checks = checks_for(files);
        assert!(checks[0].1.contains(command), "{files:?} gave {checks:?}");
    }
}

#[test]
fn a_manifest_that_only_holds_tools_does_not_stand_for_the_project() {
    let tools = [("package.json", "{}"), ("lint.js", ""), ("A.java", ""), ("B.java", "")];
    assert_eq!(names_for(&tools), ["npm", "tests"]);
    assert_eq!(names_for(&[&tools[..], &[("Makefile", "test:\n")]].concat()), ["npm", "make"]);
    assert_eq!(names_for(&tools[..2]), ["npm"]);
}

#[test]
fn a_makefile_runs_beside_modules_in_subfolders_only_if_it_has_more_to_test() {
    let modules = [("Makefile", "test:\n"), ("a/go.mod", ""), ("a/a.go", "")];
    assert_eq!(names_for(&modules), ["go"]);
    assert_eq!(names_for(&[&modules[..], &[("a.c", ""), ("b.c", "")]].concat()), ["go", "make"]);
}

#[test]
fn each_project_in_a_subfolder_has_its_checks_unless_it_is_a_member_or_a_sample() {
    let files = [
        ("Cargo.toml", "[workspace]\nexclude = ['apart']"),
        ("member/Cargo.toml", "[package]"),
        ("apart/Cargo.toml", "[package]"),
        ("tests/sample/Cargo.toml", "[workspace]"),
        ("generator/package.json", "{ <%= name %> }"),
        ("web/package.json", TESTED),
        ("web/pnpm-workspace.yaml", "packages:\n  - 'libs/*' # all\n  - \"!libs/b\"\nmore:\n  - c"),
        ("web/libs/a/package.json", TESTED),
        ("web/libs/b/package.json", TESTED),
        ("web/c/package.json", TESTED),
        ("web_c/package.json", TESTED),
    ];
    let cargo = ["cargo", "cargo-rest", "cargo-apart", "cargo-rest-apart"];
    let node = ["pnpm-web", "npm-web-c", "npm-web-libs-b", "npm-web-c-2"];
    assert_eq!(names_for(&files), [cargo, node].concat());
}

#[test]
fn a_lock_file_that_git_ignores_is_not_relied_on() {
    let files = [("package.json", TESTED), ("package-lock.json", "{}"), (".gitignore", "*-lock*")];
    assert!(plan_for(&files).unwrap().setup.unwrap().contains("{ npm install"));
    assert!(plan_for(&files[..2]).unwrap().setup.unwrap().contains("{ npm ci"));
}

#[test]
fn a_manifest_that_was_saved_on_windows_is_read() {
    let windows = format!("\u{feff}{TESTED}\r\n");
    assert_eq!(checks_for(&[("package.json", &windows)]), checks_for(&[("package.json", TESTED)]));
}

#[test]
fn a_manifest_that_cannot_be_read_is_named() {
    let error = plan_for(&[("pyproject.toml", "[project")]).err().unwrap();
    assert!(error.to_string().ends_with("pyproject.toml"), "{error:#}");
}

#[test]
fn any_text_gives_a_name() {
    assert_eq!(
        ["Café au lait!", "...", ""].map(|text| name_from(text, "x")),
        ["cafe-au-lait", "x", "x"]
    );
}
