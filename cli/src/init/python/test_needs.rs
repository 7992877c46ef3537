//! What a Python project declares that its tests need.

use std::collections::BTreeSet;

use serde_json::Value;

use super::package::{Package, normalized_name};
use crate::init::checkout::{Folder, strings};

const FOR_TESTS: [&str; 3] = ["test", "tests", "testing"];
const FOR_DEVELOPERS: [&str; 2] = ["dev", "development"];

/// What a project declares that its tests need.
#[derive(Default)]
pub struct TestNeeds {
    pub extras: Vec<String>,
    pub groups: Vec<String>,
    /// Lists of requirements.
    pub files: Vec<String>,
    /// The distributions that these and the project itself name.
    pub names: BTreeSet<String>,
}

impl TestNeeds {
    /// Collects what is declared for tests. What is declared for developers can be far more, so it
    /// counts only if nothing is declared for tests.
    pub fn of(package: &Package, members: &[&Package]) -> Self {
        let mut needs = Self::default();
        let is_pip = package.uses_pip();
        for purposes in [&FOR_TESTS[..], &FOR_DEVELOPERS] {
            if needs.extras.is_empty() && needs.groups.is_empty() && needs.files.is_empty() {
                for purpose in purposes {
                    members.iter().chain([&package]).for_each(|it| needs.add_declared(it, purpose));
                    if is_pip {
                        needs.add_files(package.folder, purpose);
                    }
                }
            }
        }
        if is_pip && package.folder.tracks("requirements.txt") {
            needs.files.insert(0, "requirements.txt".into());
        }
        for file in &needs.files {
            needs.names.extend(package.folder.text(file).lines().map(normalized_name));
        }
        for Package { pyproject, .. } in members.iter().chain([&package]) {
            if !is_pip || package.is_installable() {
                needs.add_names(&pyproject["project"]["dependencies"]);
            }
            // uv and Poetry install this group unasked.
            if !is_pip {
                needs.add_names(&pyproject["dependency-groups"]["dev"]);
            }
        }
        if package.uses_poetry() {
            let poetry = &package.pyproject["tool"]["poetry"];
            let groups = poetry["group"].as_object().into_iter().flat_map(|groups| groups.values());
            for table in groups.filter(|group| group["optional"] != true).chain([poetry]) {
                needs.add_names(&table["dependencies"]);
                needs.add_names(&table["dev-dependencies"]);
            }
        }
        needs
    }

    fn add_declared(&mut self, package: &Package, purpose: &str) {
        let (pyproject, folder) = (&package.pyproject, package.folder);
        let extra = &pyproject["project"]["optional-dependencies"][purpose];
        let in_setup = format!(r#"^{purpose} *=|["']{purpose}["'] *:"#);
        let has_extra = extra.is_array()
            || pyproject["tool"]["poetry"]["extras"][purpose].is_array()
            || !folder.grep(&in_setup, &["setup.cfg", "setup.py"]).is_empty();
        if has_extra && package.is_installable() && !self.extras.iter().any(|it| it == purpose) {
            self.extras.push(purpose.into());
        }
        self.add_names(extra);
        let of_poetry = &pyproject["tool"]["poetry"]["group"][purpose]["dependencies"];
        for group in [&pyproject["dependency-groups"][purpose], of_poetry] {
            if !group.is_null() && !self.groups.iter().any(|it| it == purpose) {
                self.groups.push(purpose.into());
            }
            self.add_names(group);
        }
    }

    /// Adds the lists for this purpose, such as `requirements-test.txt`, `requirements/test.txt`
    /// and `test/requirements.txt`.
    fn add_files(&mut self, folder: Folder, purpose: &str) {
        let is_list = |file: &&str| {
            let parts: Vec<_> = file.split(['/', '-', '_', '.']).collect();
            parts == ["requirements", purpose, "txt"] || parts == [purpose, "requirements", "txt"]
        };
        self.files.extend(folder.files().filter(is_list).map(Into::into));
    }

    /// Adds the names in a list of requirements, or in Poetry's table of them.
    fn add_names(&mut self, requirements: &Value) {
        let keys = requirements.as_object().into_iter().flat_map(|table| table.keys().cloned());
        self.names
            .extend(strings(requirements).into_iter().chain(keys).map(|it| normalized_name(&it)));
    }
}
