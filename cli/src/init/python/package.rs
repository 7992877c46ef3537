//! What a Python project's own files say about installing it.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::Value;

use crate::init::checkout::{Folder, is_auxiliary, strings};

pub const MANIFESTS: [&str; 5] =
    ["pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "requirements.txt"];

/// A folder with one of Python's manifests.
pub struct Package<'a> {
    pub folder: Folder<'a>,
    /// The normalized name, which is empty if the package has none.
    pub name: String,
    pub pyproject: Value,
}

impl<'a> Package<'a> {
    pub fn read(folder: Folder<'a>) -> Result<Self> {
        let pyproject = folder.manifest("pyproject.toml")?;
        let declared = [&pyproject["project"], &pyproject["tool"]["poetry"]]
            .into_iter()
            .find_map(|table| table["name"].as_str());
        let in_setup =
            folder.grep(r#"(^|[ (])name *= *["']?[A-Za-z0-9._-]+"#, &["setup.cfg", "setup.py"]);
        let in_setup =
            in_setup.lines().next().and_then(|line| line.rsplit(['=', ' ', '"', '\'']).next());
        let name = normalized_name(declared.or(in_setup).unwrap_or_default());
        Ok(Self { folder, name, pyproject })
    }

    /// Whether it describes a package or an application, and not only tools' settings.
    pub fn is_described(&self) -> bool {
        self.pyproject["project"].is_object()
            || self.pyproject["tool"]["poetry"].is_object()
            || self.folder.has("setup.py")
            || self.folder.text("setup.cfg").contains("[metadata]")
    }

    /// Whether pip can install the project itself. An application may have a `[project]` table and
    /// still run from its folder, with only its requirements installed.
    pub fn is_installable(&self) -> bool {
        let is_application = (self.folder.tracks("requirements.txt")
            || self.has_several_top_packages())
            && self.pyproject["build-system"].is_null()
            && !self.folder.has("setup.py")
            && !self.folder.path("src").is_dir();
        self.is_described() && !is_application
    }

    /// Whether there are several packages at the top, and setuptools is not told which to install.
    /// It then refuses to choose.
    fn has_several_top_packages(&self) -> bool {
        let code = self.folder.files().filter(|file| file.ends_with(".py") && !is_auxiliary(file));
        let folders: BTreeSet<_> = code.filter_map(|file| Some(file.split_once('/')?.0)).collect();
        let packages = folders.iter().filter(|it| !["scripts", "tools", "bin", "ci"].contains(it));
        self.uses_pip() && self.pyproject["tool"]["setuptools"].is_null() && packages.count() > 1
    }

    /// Whether pip must be given the dependencies of `pyproject.toml`, as it cannot install the project.
    pub fn needs_dependency_list(&self) -> bool {
        self.uses_pip()
            && !self.is_installable()
            && self.pyproject["project"]["dependencies"].is_array()
    }

    pub fn uses_pip(&self) -> bool {
        !self.uses_uv() && !self.uses_poetry()
    }

    pub fn uses_uv(&self) -> bool {
        self.folder.has("uv.lock") || self.pyproject["tool"]["uv"]["workspace"].is_object()
    }

    pub fn uses_poetry(&self) -> bool {
        let poetry = &self.pyproject["tool"]["poetry"];
        self.folder.has("poetry.lock")
            || poetry["group"].is_object()
            || poetry["dependencies"].is_object()
    }

    /// Whether Poetry can find the project's own code. It refuses to install one without any.
    pub fn has_poetry_root(&self) -> bool {
        let module = self.name.replace('-', "_");
        let is_module =
            |file: &str| file.trim_start_matches("src/").split(['/', '.']).next() == Some(&module);
        self.pyproject["tool"]["poetry"]["packages"].is_array()
            || self.folder.files().any(is_module)
    }

    /// Whether this is a uv workspace, and `other` is in it.
    pub fn has_member(&self, other: &Self) -> bool {
        let workspace = &self.pyproject["tool"]["uv"]["workspace"];
        let lists = |key| self.folder.lists(&strings(&workspace[key]), other.folder);
        lists("members") && !lists("exclude")
    }

    /// The repository's other packages that this one needs, directly or through others. pip would
    /// otherwise install their released versions, and not those of the change.
    pub fn siblings_used<'b>(&'b self, all: &[&'b Self]) -> Vec<&'b Self> {
        let mut used = vec![self];
        let mut next = 0;
        while let Some(user) = used.get(next) {
            let mut named = super::installed::imports(user.folder);
            let manifests = MANIFESTS.map(|file| user.folder.text(file)).join("\n");
            named.extend(words(&manifests));
            let named: BTreeSet<_> = named.iter().map(|name| normalized_name(name)).collect();
            for other in all.iter().filter(|it| it.is_installable() && !it.name.is_empty()) {
                if named.contains(&other.name) && used.iter().all(|it| it.name != other.name) {
                    used.push(other);
                }
            }
            next += 1;
        }
        used.split_off(1)
    }
}

/// The name that a requirement starts with, in the spelling by which names are compared.
pub fn normalized_name(requirement: &str) -> String {
    let name = requirement.trim().chars().take_while(is_in_name);
    name.collect::<String>().to_lowercase().replace(['_', '.'], "-")
}

fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c| !is_in_name(&c)).map(Into::into)
}

fn is_in_name(c: &char) -> bool {
    c.is_ascii_alphanumeric() || "._-".contains(*c)
}
