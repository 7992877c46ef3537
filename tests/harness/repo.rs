use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Cluster, Output, install};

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

impl Cluster {
    /// Applies a project with one check on any remote. Its scripts have no script tools.
    pub fn apply_remote(&self, project: &str, repo: &str, more: &str, agent: &str, check: &str) {
        let config = format!(
            "project = '{project}'\nrepo = '{repo}'\n{more}\nagent.run = '''{agent}'''\n\
             [[gate]]\nname = 'qa'\n[[gate.check]]\nname = 'qa'\n{check}"
        );
        fs::write(self.path("gateraft.toml"), config).unwrap();
        self.run(&["project", "apply", "gateraft.toml"]).ok();
    }

    /// Starts a worker whose account has these variables. It may not yet be connected.
    pub fn spawn_worker_with(&mut self, name: &str, variables: &[(&str, &OsStr)]) {
        self.spawn_worker(name, &[], variables);
    }

    pub fn spawn_worker(&mut self, name: &str, flags: &[&str], variables: &[(&str, &OsStr)]) {
        let mut command = self.command(&["worker", "--name", name, "--work-dir", name]);
        command.args(["--slots", "4"]).args(flags).envs(variables.iter().copied());
        self.spawn_command(name, &mut command);
    }

    /// The paths in which the task's branch differs from `main`, one on each line.
    pub fn files_changed(&self, id: &str) -> String {
        self.repo.git(&["diff", "--no-renames", "--name-only", "main", &format!("gateraft/{id}")])
    }

    /// Waits until the agent's first run has blocked the task, and returns the reason.
    #[track_caller]
    pub fn agent_is_blocked(&self, project: &str, id: &str) -> String {
        self.run(&["task", "wait", project, id, "--timeout", "90s"]);
        let task = self.json(&["task", "show", project, id]);
        let attempts = task["attempts"].as_array().unwrap().len();
        assert!(task["blocked"]["origin"] == "agent" && attempts == 1, "{task:#}");
        task["blocked"]["reason"].as_str().unwrap().into()
    }

    pub fn submit_to(&self, project: &str, id: &str) {
        self.run(&["task", "submit", project, "--id", id, "--title", "Add a thing"]).ok();
    }

    /// Waits until a task of a project with one gate has passed it, and checks that no attempt failed.
    #[track_caller]
    pub fn passes_at_once(&self, project: &str, id: &str) {
        let waited = self.run(&["task", "wait", project, id, "--timeout", "90s"]);
        let task = self.json(&["task", "show", project, id]);
        assert!(waited.code == 0 && task["attempts"].as_array().unwrap().len() == 2, "{task:#}");
    }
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
