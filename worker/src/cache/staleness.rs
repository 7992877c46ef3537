//! Which parts of a saved build are wrong for a commit, in ways that the tools would not notice.
//!
//! A compiler rebuilds what has changed. But few tools remove the output of a source that is gone, and
//! no installer removes a package that the project no longer asks for.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::PathPatterns;
use crate::files::by_name::names;
use crate::files::listing::paths_in;
use crate::files::plain_file;

/// The files that decide what is in `node_modules`.
const OF_NODE: &str = "package.json package-lock.json npm-shrinkwrap.json pnpm-lock.yaml \
    pnpm-workspace.yaml yarn.lock bun.lock* .npmrc .yarnrc* .pnpmfile.* *.patch binding.gyp";
/// The same for a virtual environment.
const OF_PYTHON: &str = "pyproject.toml setup.py setup.cfg *requirements*.txt *constraints*.txt \
    **/requirements/*.txt uv.lock uv.toml poetry.lock pdm.lock Pipfile* .python-version MANIFEST.in \
    hatch_build.py";
/// The sources that an install compiles or generates code from.
const INSTALLED_FROM: &str = "*.c *.cc *.cpp *.cxx *.h *.hpp *.pyx *.pxd *.rs *.f90 *.proto";
/// The other files that decide what a build writes.
const OF_BUILDS: &str = "Makefile makefile GNUmakefile *.mk CMakeLists.txt *.cmake meson.build \
    Cargo.toml go.mod pom.xml *.gradle *.gradle.kts justfile *.sh tsconfig*.json *.config.* \
    .gitignore .gitattributes build.* gulpfile.* Gruntfile.* scripts/ tools/";
/// The sources that are bundled or compiled by tools which keep no record of what is out of date.
const BUNDLED: &str = "*.js *.mjs *.cjs *.jsx *.ts *.mts *.cts *.tsx *.vue *.svelte *.coffee";
/// The files that Cargo watches, or that no build reads. A macro may read any other unseen.
const KNOWN_TO_CARGO: &str = "*.rs *.md Cargo.toml Cargo.lock";
/// The folders that tools leave after any run. What is in them checks itself against the sources.
const TOOL_CACHES: [&str; 5] =
    ["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis"];
/// The largest file that is searched for a secret. Settings are smaller, and builds are not searched.
const SETTINGS_BYTES: u64 = 256 * 1024;

/// How a commit differs from that of a saved build.
#[derive(Clone, Default)]
pub(crate) struct Drift {
    /// Each changed path, and each folder above one.
    changed: BTreeSet<PathBuf>,
    /// Each folder above a removed path.
    thinned: BTreeSet<PathBuf>,
    /// Whether a file may have other content though its blob is the same.
    is_indirect: bool,
    outputs: bool,
    node: bool,
    python: bool,
    installed_from: bool,
    bundled: bool,
    unknown_to_cargo: bool,
}

impl Drift {
    pub fn add(&mut self, path: &Path, is_removed: bool, is_link: bool) {
        static LISTS: LazyLock<[PathPatterns; 6]> = LazyLock::new(|| {
            [OF_NODE, OF_PYTHON, INSTALLED_FROM, OF_BUILDS, BUNDLED, KNOWN_TO_CARGO]
                .map(|list| names(list).expect("it is valid"))
        });
        let text = path.to_string_lossy();
        let [node, python, installed_from, builds, bundled, known_to_cargo] =
            LISTS.each_ref().map(|it| it.contains(&text));
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        // A Python package cannot be installed without the files that its manifest names.
        let is_named = is_removed && (name.starts_with("README") || name.starts_with("LICEN"));
        self.is_indirect |= is_link || name == ".gitattributes";
        self.outputs |= is_removed || is_link || node || python || builds;
        self.node |= node;
        self.python |= python || is_named;
        self.installed_from |= installed_from;
        self.bundled |= bundled;
        self.unknown_to_cargo |= !known_to_cargo;
        self.changed.extend(path.ancestors().map(Into::into));
        self.thinned.extend(path.ancestors().filter(|_| is_removed).map(Into::into));
    }

    /// Whether a run would have to install or build much again.
    pub fn is_large(&self) -> bool {
        self.node || self.python || self.is_indirect
    }

    /// Whether the file or folder is as it was, and builds as it did.
    pub(super) fn leaves(&self, path: &Path) -> bool {
        let may_read_others =
            self.unknown_to_cargo && path.extension().is_some_and(|it| it == "rs");
        !self.is_indirect && !may_read_others && !self.changed.contains(path)
    }

    /// Those of the ignored `paths` below `top` that must be left out.
    pub(super) fn stale(&self, top: &Path, paths: &[PathBuf]) -> Vec<PathBuf> {
        let kinds = Vec::from_iter(paths.iter().map(|path| (path, Kind::of(&top.join(path)))));
        // An install may have written some of the outputs, and must then run again.
        let has_outputs = kinds.iter().any(|(_, kind)| *kind == Kind::Output);
        let reinstalls = has_outputs && self.outputs;
        let is_stale = |(path, kind): &(&PathBuf, Kind)| match kind {
            _ if self.changed.contains(*path) => true,
            Kind::NodeModules => self.node || reinstalls,
            Kind::VirtualEnvironment => {
                self.python || self.installed_from || reinstalls || has_outputs && self.bundled
            }
            Kind::Output => self.outputs || self.bundled,
            // Python takes a folder that holds nothing else for a package, which may be gone.
            Kind::SelfChecking if is_tool_cache(path) => {
                self.is_indirect || path.parent().is_some_and(|it| self.thinned.contains(it))
            }
            Kind::SelfChecking => self.is_indirect,
        };
        kinds.into_iter().filter(is_stale).map(|(path, _)| path.clone()).collect()
    }
}

#[derive(PartialEq)]
enum Kind {
    NodeModules,
    VirtualEnvironment,
    /// A cache that knows when it is out of date, such as Cargo's `target`.
    SelfChecking,
    Output,
}

impl Kind {
    fn of(path: &Path) -> Self {
        if path.ends_with("node_modules") {
            Self::NodeModules
        } else if path.join("pyvenv.cfg").exists()
            || path.extension().is_some_and(|it| it == "egg-info")
        {
            Self::VirtualEnvironment
        } else if is_tool_cache(path) || path.join("CACHEDIR.TAG").exists() {
            Self::SelfChecking
        } else {
            Self::Output
        }
    }
}

pub(super) fn is_tool_cache(path: &Path) -> bool {
    TOOL_CACHES.iter().any(|name| path.ends_with(name))
}

/// Whether an ignored path may serve another commit. A virtual environment may not if it holds a copy
/// of a local package, which would be tested in place of the change.
pub(super) fn may_be_saved(path: &Path) -> bool {
    let is_copy = |package: PathBuf| {
        let text =
            plain_file::read(&package.join("direct_url.json"), SETTINGS_BYTES).ok().flatten();
        let origin: serde_json::Value =
            serde_json::from_slice(&text.unwrap_or_default()).unwrap_or_default();
        origin["dir_info"].is_object() && origin["dir_info"]["editable"] != true
    };
    Kind::of(path) != Kind::VirtualEnvironment
        || !paths_in(&path.join("lib"))
            .flat_map(|python| paths_in(&python.join("site-packages")))
            .any(is_copy)
}

/// Whether the file is small and holds one of these texts.
pub(super) fn holds_any(file: &Path, secrets: &[String]) -> bool {
    let read = || plain_file::read(file, SETTINGS_BYTES).ok().flatten();
    !secrets.is_empty()
        && read().is_some_and(|bytes| {
            secrets.iter().any(|it| memchr::memmem::find(&bytes, it.as_bytes()).is_some())
        })
}
