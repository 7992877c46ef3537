//! A test's git remote, and a person's checkout of it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Output, install};

pub const GIT_ISOLATION: [(&str, &str); 2] =
    [("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1")];

#[track_caller]
pub fn git(folder: &Path, args: &[&str]) -> String {
    let mut command = Command::new("git");
    command.current_dir(folder).envs(GIT_ISOLATION).args([
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.invalid",
    ]);
    Output::of(command.args(args)).ok().trim_end().into()
}

/// A bare remote with one commit on `main`, and a person's checkout of it.
pub struct Repo {
    pub remote: PathBuf,
    pub checkout: PathBuf,
}

impl Repo {
    pub fn create(folder: &Path) -> Self {
        Self::named(folder, "shop.git", "checkout")
    }

    fn named(folder: &Path, remote: &str, checkout: &str) -> Self {
        git(folder, &["init", "--bare", "--initial-branch=main", remote]);
        git(folder, &["init", "--initial-branch=main", checkout]);
        let repo = Self { remote: folder.join(remote), checkout: folder.join(checkout) };
        repo.push("main", &[("README", "A shop.\n")]);
        repo
    }

    /// Commits the files on top of the checkout's last commit, and pushes that as the branch.
    pub fn push(&self, branch: &str, files: &[(&str, &str)]) -> String {
        for (name, content) in files {
            let file = self.checkout.join(name);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, content).unwrap();
        }
        git(&self.checkout, &["add", "--all"]);
        git(&self.checkout, &["commit", "--message", "Change"]);
        git(
            &self.checkout,
            &[
                "push",
                "--force",
                self.remote.to_str().unwrap(),
                &format!("HEAD:refs/heads/{branch}"),
            ],
        );
        git(&self.checkout, &["rev-parse", "HEAD"])
    }

    /// Makes a remote beside this one, and adds it to `main` as a submodule with a relative URL.
    pub fn add_submodule(&self, name: &str) -> Self {
        let folder = self.remote.parent().unwrap();
        let library = Self::named(folder, &format!("{name}.git"), name);
        let link = format!("160000,{},{name}", library.tip("main"));
        fs::create_dir(self.checkout.join(name)).unwrap();
        git(&self.checkout, &["update-index", "--add", "--cacheinfo", &link]);
        let entry = format!("[submodule \"{name}\"]\npath = {name}\nurl = ../{name}.git\n");
        self.push("main", &[(".gitmodules", &entry)]);
        library
    }

    /// Gives the remote a hook that acts only when `main` is pushed to.
    pub fn on_push_to_main(&self, hook: &str, script: &str) {
        let script = format!("grep -q ' refs/heads/main$' || exit 0\n{script}");
        install(&self.remote.join("hooks").join(hook), &script);
    }

    /// The branch's commit, or nothing if there is no such branch.
    pub fn tip(&self, branch: &str) -> String {
        self.git(&["for-each-ref", "--format=%(objectname)", &format!("refs/heads/{branch}")])
    }

    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        git(&self.remote, args)
    }
}
