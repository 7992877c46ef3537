//! The checks for Python projects.
//!
//! Each makes a virtual environment in the worktree. The user's own may load the project from
//! their checkout, in ways that no search path overrides, and an install would alter it.

mod installed;
mod package;
mod test_needs;

use std::collections::BTreeSet;

use anyhow::Result;

use self::installed::VirtualEnv;
use self::package::{MANIFESTS, Package};
use self::test_needs::TestNeeds;
use super::checkout::{Folder, file_name, is_auxiliary};
use super::plan::Project;
use super::script::{on_changed_files, quote, quote_folder, script};

/// The line that activates the new environment. It first takes the user's environment off the
/// `PATH`, where a test could find its programs.
const ACTIVATE: &str = r#"PATH=${PATH#"$VIRTUAL_ENV/bin:"}; . .venv/bin/activate"#;
/// The file that shows that the install has finished, and when.
const INSTALLED: &str = ".venv/installed";
const LOCK_FILES: [&str; 2] = ["uv.lock", "poetry.lock"];
const PIP: &str = "python -m pip install --quiet --disable-pip-version-check";
/// The script that lists the dependencies in `pyproject.toml`. It uses pip's TOML parser, since
/// Python before 3.11 has none.
const LIST_DEPENDENCIES: &str = r#"python - > .venv/requirements.txt <<'END'
from pip._vendor import tomli
project = tomli.load(open("pyproject.toml", "rb"))["project"]
extras = project.get("optional-dependencies", {})
for_tests = [line for name in ("test", "tests", "testing") for line in extras.get(name, [])]
print(*project.get("dependencies", []), *(for_tests or extras.get("dev", [])), sep="\n")
END"#;
const PYTEST: &str = "python -m pytest";
const DJANGO: &str = "python manage.py test";
/// The end of a command that lets pytest find no test, for which it exits with 5.
const OR_NO_TESTS: &str = "|| [ $? = 5 ]";
/// The script that tests each member of a uv workspace. Each has its own run, since their test
/// files may share names.
const TEST_EACH_MEMBER: &str = r#"members=$(uv workspace list --paths)
printf '%s\n' "$members" | while read -r member; do
  [ "$member" = "$PWD" ] || (cd "$member" && python -m pytest -rfEp) || [ $? = 5 ]
done"#;

pub fn projects(top: Folder) -> Result<Vec<Project>> {
    let folders = top.folders_with(&MANIFESTS).into_iter().filter(|it| !is_auxiliary(it.prefix));
    let packages = folders.map(Package::read).collect::<Result<Vec<_>>>()?;
    // A list of requirements in a subfolder belongs to the project above it, if there is one.
    let is_part = |part: &Package| {
        packages.iter().any(|whole| {
            whole.has_member(part)
                || !part.is_described() && whole.folder.relative_prefix(part.folder).is_some()
        })
    };
    let has_code =
        |it: &Package| it.folder.is_top() || it.folder.files().any(|f| f.ends_with(".py"));
    let packages: Vec<_> = packages.iter().filter(|it| !is_part(it) || it.is_described()).collect();
    let wholes = packages.iter().filter(|it| !is_part(it) && has_code(it));
    Ok(wholes.map(|package| project(package, &packages)).collect())
}

fn project<'a>(package: &Package<'a>, all: &[&Package<'a>]) -> Project<'a> {
    let folder = package.folder;
    let below: Vec<_> =
        all.iter().filter_map(|other| folder.relative_prefix(other.folder)).collect();
    let is_own = |file: &&str| !below.iter().any(|relative| file.starts_with(relative));
    let tests: Vec<_> = folder.files().filter(is_own).filter(|file| is_test(file)).collect();
    let members: Vec<_> = all.iter().copied().filter(|other| package.has_member(other)).collect();
    let runner = if members.is_empty() { runner(folder, &tests) } else { PYTEST };

    let needs = TestNeeds::of(package, &members);
    let environment = VirtualEnv::of(package);
    let mut more = environment.used_by(folder);
    more.extend(runner.starts_with(PYTEST).then(|| "pytest".into()));
    more.retain(|name| !needs.names.contains(name) && all.iter().all(|it| it.name != *name));
    let siblings = package.siblings_used(all);
    let (version, mut lines) = install(package, &needs, &more, &siblings, &environment);

    lines.insert(0, "# An environment of its own, since yours may load your checkout.".into());
    lines.push(on_changed_files(folder, "'*.py'", "python -m compileall -q --"));
    let mut test = runner.to_owned();
    // Each test is named in the output, so that the run can be compared with the base's.
    test += match runner {
        _ if runner.starts_with(PYTEST) => " -rfEp",
        DJANGO => " -v2",
        _ => " -v",
    };
    if runner.starts_with(PYTEST) {
        // A submodule's tests are another project's, with needs of their own.
        let others = below.iter().copied().chain(folder.submodules());
        test.extend(others.map(|relative| format!(" --ignore {}", quote_folder(relative))));
        if tests.is_empty() {
            test += &format!(" {OR_NO_TESTS}");
        }
    }
    lines.push(test);
    lines.extend((!members.is_empty()).then(|| TEST_EACH_MEMBER.into()));
    let has_tests = !tests.is_empty() || members.iter().any(|it| it.folder.files().any(is_test));
    Project {
        folder,
        summary: match has_tests {
            true => format!("`{runner}` in a new virtual environment"),
            false => "a syntax check of Python (it found no tests)".into(),
        },
        setup: None,
        checks: vec![("python", script(&version, folder, &lines))],
        extensions: &["py"],
        is_main: folder.is_top(),
        has_tests,
        depends_on_outside: !siblings.is_empty(),
    }
}

/// The command that shows the installer's version, and the lines that make and enter `.venv`.
/// `more` is what the tests need and the project does not declare.
fn install(
    package: &Package,
    needs: &TestNeeds,
    more: &BTreeSet<String>,
    siblings: &[&Package],
    environment: &VirtualEnv,
) -> (String, Vec<String>) {
    let folder = package.folder;
    let each = |flag: &str, values: &[String]| -> String {
        values.iter().map(|value| format!(" {flag} {}", quote(value))).collect()
    };
    let mut rest: String = more.iter().map(|name| format!(" {}", quote(name))).collect();
    rest.insert_str(0, &each("-r", &needs.files));
    let (version, create, pip) = if package.uses_uv() {
        let (extras, groups) = (each("--extra", &needs.extras), each("--group", &needs.groups));
        let create = format!("env -u VIRTUAL_ENV uv sync --all-packages{extras}{groups}");
        ("uv --version".into(), create, "uv pip install")
    } else if package.uses_poetry() {
        let (extras, groups) = (each("--extras", &needs.extras), each("--with", &needs.groups));
        let root = if package.has_poetry_root() { "" } else { " --no-root" };
        let create = format!(
            "env -u VIRTUAL_ENV POETRY_VIRTUALENVS_CREATE=1 POETRY_VIRTUALENVS_IN_PROJECT=1 \\\n  \
             PYTHONDONTWRITEBYTECODE=1 poetry install{root}{extras}{groups}"
        );
        ("poetry --version".into(), create, PIP)
    } else {
        let up = "../".repeat(folder.prefix.matches('/').count());
        let mut local: Vec<_> =
            siblings.iter().map(|sibling| format!("./{up}{}", sibling.folder.prefix)).collect();
        if package.is_installable() {
            let extras = Some(needs.extras.join(",")).filter(|extras| !extras.is_empty());
            local.insert(0, extras.map_or(".".into(), |extras| format!(".[{extras}]")));
        }
        rest.insert_str(0, &(each("-e", &local) + &each("--group", &needs.groups)));
        let python = &environment.program;
        (format!("{python} --version"), format!("{python} -IB -m venv .venv"), PIP)
    };
    let mut lines = vec![create, ACTIVATE.into()];
    if rest.contains(" --group ") {
        lines.push(format!("{pip} 'pip>=25.1'"));
    }
    if package.needs_dependency_list() && !folder.tracks("requirements.txt") {
        lines.push(LIST_DEPENDENCIES.into());
        rest.insert_str(0, " -r .venv/requirements.txt");
    }
    lines.extend((!rest.is_empty()).then(|| format!("{pip}{rest}")));
    let manifests = MANIFESTS.iter().chain(&LOCK_FILES).copied().filter(|file| folder.tracks(file));
    let manifests = BTreeSet::from_iter(manifests.chain(needs.files.iter().map(String::as_str)));
    let manifests: String =
        manifests.iter().map(|file| format!(" {}", quote(&format!("./{file}")))).collect();
    let is_outdated =
        format!("[ ! -e {INSTALLED} ] || [ -n \"$(find{manifests} -newer {INSTALLED} 2>&1)\" ]");
    let condition =
        if manifests.is_empty() { format!("[ ! -e {INSTALLED} ]") } else { is_outdated };
    lines.push(format!("touch {INSTALLED}"));
    let once = format!("if {condition}; then\n{}\nelse\n{ACTIVATE}\nfi", lines.join("\n"));
    (version, vec![once])
}

fn is_test(file: &str) -> bool {
    let name = file_name(file);
    let is_named = name.starts_with("test_") || name.ends_with("_test.py");
    name.ends_with(".py") && is_named || ["test.py", "tests.py"].contains(&name)
}

/// The command that runs the tests. pytest can run unittest's tests, but not in the same way. So a
/// project that never names pytest keeps its own runner, if that finds every test.
fn runner(folder: Folder, tests: &[&str]) -> &'static str {
    let mentions = |pattern, files| !folder.grep(pattern, files).is_empty();
    if mentions("pytest", &["*.py", "*.toml", "*.cfg", "*.ini", "*.txt"]) {
        return PYTEST;
    }
    let is_discovered = |file: &&str| {
        let mut folders = file.match_indices('/').map(|(end, _)| &file[..=end]);
        file_name(file).starts_with("test")
            && folders.all(|above| folder.tracks(&format!("{above}__init__.py")))
            && folder.text(file).contains("unittest")
    };
    if folder.tracks("manage.py") && mentions("django", &["manage.py"]) {
        DJANGO
    } else if !tests.is_empty() && tests.iter().all(is_discovered) {
        "python -m unittest"
    } else if tests.iter().any(|file| ["test.py", "tests.py"].contains(&file_name(file))) {
        "python -m pytest -o 'python_files=test*.py *_test.py'"
    } else {
        PYTEST
    }
}
