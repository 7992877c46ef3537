//! Which projects a checkout holds, and the checks that QA gets for them.

use anyhow::Result;

use super::checkout::{Checkout, Folder, is_auxiliary};
use super::{cargo, go, make, node, python, script};
use crate::names::name_from;

/// The check for a project whose test command is unknown. Its exit status gives no verdict, so it
/// neither approves a change nor sends one back.
const PLACEHOLDER: &str = "echo 'Put your test command in gateraft.toml.'; exit 127";
const SOURCE_EXTENSIONS: &str = "rs go py js mjs cjs jsx ts tsx c cc cpp cs java kt scala clj rb \
    php pl lua ex erl hs ml swift m dart zig r R jl sh tf";

/// A package or a workspace, as its toolchain's module found it.
pub struct Project<'a> {
    pub folder: Folder<'a>,
    /// What `init` tells the user that QA runs.
    pub summary: String,
    pub setup: Option<String>,
    /// The name and the command of each check.
    pub checks: Vec<(&'static str, String)>,
    /// The extensions of the source files that the checks cover.
    pub extensions: &'static [&'static str],
    /// Whether its manifest is at the top of the checkout.
    pub is_main: bool,
    pub has_tests: bool,
    /// Whether it depends on code outside its folder, so that a change there can break it.
    pub depends_on_outside: bool,
}

/// A check of the gate qa.
pub struct Check {
    pub name: String,
    pub run: String,
    /// A pattern. The check runs only on a change to a file that matches it.
    pub path: Option<String>,
}

/// The setup and the checks that `init` writes for a checkout.
#[derive(Default)]
pub struct Plan {
    pub setup: Option<String>,
    pub checks: Vec<Check>,
    /// What QA runs, in words. It is empty if the user must name the test command.
    pub summaries: Vec<String>,
}

impl Plan {
    pub fn of(checkout: &Checkout) -> Result<Self> {
        let top = checkout.top();
        let mut projects = cargo::projects(top)?;
        projects.extend(node::projects(top)?);
        projects.extend(python::projects(top)?);
        projects.extend(go::project(top));
        // A package.json or pyproject.toml without tests may only hold tools, for a project of
        // another kind. QA must not approve that project's changes unseen.
        let mut is_known = projects.iter().any(|it| it.is_main && it.has_tests);
        if !is_known {
            let is_covered = cover_most_sources(&projects, top);
            let is_tested = projects.iter().any(|project| project.has_tests);
            let make =
                make::project(top).filter(|make| !is_covered || make.has_tests && !is_tested);
            is_known = is_covered || make.is_some();
            projects.extend(make);
        }

        let mut plan = Self::default();
        let has_main = projects.iter().any(|project| project.is_main);
        for project in projects {
            plan.add(project, has_main);
        }
        if !is_known {
            plan.summaries.clear();
            plan.checks.push(Check { name: "tests".into(), run: PLACEHOLDER.into(), path: None });
        }
        Ok(plan)
    }

    /// Adds a project's checks. A project in a subfolder may need tools that the main one does not,
    /// so it is checked only when a change can affect it.
    fn add(&mut self, project: Project, has_main: bool) {
        let Project { folder, summary, setup, checks, depends_on_outside, .. } = project;
        let is_independent = has_main && !folder.is_top() && !depends_on_outside;
        let path = is_independent.then(|| format!("/{}", script::escape_glob(folder.prefix)));
        for (tool, run) in checks {
            let stem = name_from(&format!("{tool} {}", folder.prefix), tool);
            let (mut name, mut number) = (stem.clone(), 1);
            while self.checks.iter().any(|check| check.name == name) {
                number += 1;
                name = format!("{stem}-{number}");
            }
            self.checks.push(Check { name, run, path: path.clone() });
        }
        self.setup = self.setup.take().or(setup);
        let place = if folder.is_top() { String::new() } else { format!(" in {}", folder.prefix) };
        self.summaries.push(summary + &place);
    }
}

fn cover_most_sources(projects: &[Project], top: Folder) -> bool {
    let (mut covered, mut others) = (0, 0);
    for file in top.files().filter(|file| !is_auxiliary(file)) {
        let Some((_, extension)) = file.rsplit_once('.') else { continue };
        let covers = |project: &Project| {
            file.starts_with(project.folder.prefix) && project.extensions.contains(&extension)
        };
        if projects.iter().any(covers) {
            covered += 1;
        } else if SOURCE_EXTENSIONS.split(' ').any(|known| known == extension) {
            others += 1;
        }
    }
    covered > others
}
