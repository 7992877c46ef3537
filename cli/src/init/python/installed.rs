//! The Python environment that the user runs a project's tests in. Many projects need packages
//! that they do not declare, and this is where `init` learns of those.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::package::{Package, normalized_name};
use crate::init::checkout::Folder;

const USUAL_PROGRAM: &str = "python3";

/// A Python environment, with the packages that are installed in it.
pub struct VirtualEnv {
    /// The program on the `PATH` that has the environment's version of Python.
    pub program: String,
    /// The folders that hold its packages.
    sites: Vec<PathBuf>,
}

impl VirtualEnv {
    /// The project's `.venv` or `venv`, whether or not it is active, or else that of `python3`.
    pub fn of(package: &Package) -> Self {
        let folder = package.folder;
        let mut libraries =
            [".venv/lib", "venv/lib"].into_iter().flat_map(|lib| entries(&folder.path(lib)));
        let Some(library) = libraries.find(|it| it.join("site-packages").is_dir()) else {
            let path = run_python(USUAL_PROGRAM, "import sys; print(*sys.path[1:], sep='\\n')");
            // uv and Poetry run no tests with the system's packages.
            let is_used = std::env::var_os("VIRTUAL_ENV").is_some() || package.uses_pip();
            let sites =
                path.filter(|_| is_used).unwrap_or_default().lines().map(Into::into).collect();
            return Self { program: USUAL_PROGRAM.into(), sites };
        };
        // That folder has a name such as `python3.12`.
        let wanted = library.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let is_right = |program: &&str| {
            let name =
                run_python(program, "import sys; print('python%d.%d' % sys.version_info[:2])");
            name.is_some_and(|name| name.trim() == wanted)
        };
        let mut programs =
            [USUAL_PROGRAM, &wanted].into_iter().filter(|it| it.starts_with(USUAL_PROGRAM));
        let program = programs.find(is_right).unwrap_or(USUAL_PROGRAM).into();
        Self { program, sites: vec![library.join("site-packages")] }
    }

    /// The names of the distributions that the project's code imports, and of pytest's plugins.
    pub fn used_by(&self, folder: Folder) -> BTreeSet<String> {
        let mut imported = imports(folder);
        for file in folder.files().filter(|file| file.ends_with(".py")) {
            imported.remove(top_module(file.trim_start_matches("src/")));
        }
        let mut used = BTreeSet::new();
        for record in self.sites.iter().flat_map(|site| entries(site)) {
            let label = record.file_name().unwrap_or_default().to_string_lossy();
            let Some((name, _)) =
                label.strip_suffix(".dist-info").and_then(|it| it.split_once('-'))
            else {
                continue;
            };
            // A package that was installed from a folder or a URL cannot be installed by its name.
            if record.join("direct_url.json").exists() {
                continue;
            }
            let read = |file| fs::read_to_string(record.join(file)).unwrap_or_default();
            let is_plugin =
                name.starts_with("pytest_") && read("entry_points.txt").contains("[pytest11]");
            if is_plugin || read("RECORD").lines().any(|file| imported.contains(top_module(file))) {
                used.insert(normalized_name(name));
            }
        }
        used
    }
}

/// The top-level modules that the project's code and tests import.
pub fn imports(folder: Folder) -> BTreeSet<String> {
    let sources = ["*.py", ":!setup.py", ":!noxfile.py", ":!doc/", ":!docs/", ":!examples/"];
    let lines = folder.grep("^ *(import|from) +[A-Za-z0-9_]+", &sources);
    lines.lines().filter_map(|line| line.split(' ').next_back()).map(Into::into).collect()
}

fn top_module(file: &str) -> &str {
    file.split(['/', '.']).next().unwrap_or(file)
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// What the code prints, if that Python runs. `-B` keeps it from writing to the environment.
fn run_python(program: &str, code: &str) -> Option<String> {
    let ran = Command::new(program).args(["-B", "-c", code]).stdin(Stdio::null()).output().ok()?;
    ran.status.success().then(|| String::from_utf8_lossy(&ran.stdout).into())
}
