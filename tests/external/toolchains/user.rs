//! A person with a home folder and a checkout, who runs `init` and `dev` and submits branches.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use serde_json::Value;
use tempfile::TempDir;

use crate::harness::*;

/// Paths, each with its content.
pub type Files<'a> = &'a [(&'a str, &'a str)];

/// The content that stands for removing the file.
pub const REMOVED: &str = "\0";

pub enum Change<'a> {
    Sound(Files<'a>),
    /// A change that QA must send back, with words that the findings must hold to show that it
    /// failed for this reason.
    Broken(Files<'a>, &'a str),
}

pub struct User {
    home: TempDir,
    variables: BTreeMap<&'static str, String>,
    /// A command for QA, in place of what `init` writes.
    pub own_check: Option<&'static str>,
    /// The `--sandbox` of `dev`, or `None` for the default.
    pub sandbox: Option<&'static str>,
}

impl User {
    /// A user whose checkout holds these files. No tool reaches the network.
    pub fn with(files: Files) -> Self {
        let account = dirs::home_dir().unwrap();
        let rustup = std::env::var_os("RUSTUP_HOME").map_or(account.join(".rustup"), Into::into);
        let mut user = Self {
            home: tempfile::tempdir().unwrap(),
            variables: BTreeMap::new(),
            own_check: None,
            sandbox: None,
        };
        user.variables.insert("RUSTUP_HOME", rustup.display().to_string());
        user.variables.insert("PATH", std::env::var("PATH").unwrap());
        // This is the Python for which the wheels were chosen, without any version manager's shim.
        let python = installed("poetry/bin/python").canonicalize().unwrap();
        user.prefer(python.parent().unwrap());
        user.prefer(&installed("programs/bin"));

        let wheels = installed("wheels").display().to_string();
        let pip = format!("[global]\nno-index = true\nno-compile = false\nfind-links = {wheels}\n");
        let uv = format!("offline = true\nno-index = true\nfind-links = ['{wheels}']\n");
        user.write_in_home(&[
            (".config/pip/pip.conf", &pip),
            (".config/uv/uv.toml", &uv),
            (".config/go/env", "GOPROXY=off\n"),
            (".config/go/telemetry/mode", "off"),
            (".npmrc", "offline=true\nupdate-notifier=false\naudit=false\nfund=false\n"),
            (".yarnrc", "disable-self-update-check true\n"),
            (".yarnrc.yml", "enableTelemetry: false\nenableNetwork: false\n"),
        ]);
        write(&user.checkout(), files);
        git(&user.checkout(), &["init", "--initial-branch=main"]);
        user
    }

    pub fn home(&self) -> &Path {
        self.home.path()
    }

    pub fn checkout(&self) -> PathBuf {
        self.home().join("shop")
    }

    pub fn write_in_home(&self, files: Files) {
        write(self.home(), files);
    }

    /// Puts the folder first on the `PATH`.
    pub fn prefer(&mut self, programs: &Path) {
        let path = format!("{}:{}", programs.display(), self.variables["PATH"]);
        self.variables.insert("PATH", path);
    }

    /// Takes the `PATH` of whoever runs the tests, with their version manager if they have one.
    pub fn use_the_machines_python(&mut self) {
        self.variables.insert("PATH", std::env::var("PATH").unwrap());
        self.variables.extend(std::env::var("PYENV_ROOT").map(|root| ("PYENV_ROOT", root)));
    }

    /// Does what a virtual environment's `activate` does. The path counts from the home folder.
    pub fn activate(&mut self, environment: &str) {
        let environment = self.home().join(environment);
        self.prefer(&environment.join("bin"));
        self.variables.insert("VIRTUAL_ENV", environment.display().to_string());
    }

    /// Runs a script in the checkout.
    #[track_caller]
    pub fn run_script(&self, script: &str) {
        Output::of(self.command("sh").args(["-ec", script])).ok();
    }

    /// Commits the checkout and runs `init`. Then QA must approve each sound change and send back
    /// each broken one, and leave the checkout and `~/venv` as they were.
    pub fn assert_verdicts(&self, changes: &[Change]) {
        git(&self.checkout(), &["add", "--all"]);
        git(&self.checkout(), &["commit", "--message", "Start"]);
        git(self.home(), &["clone", "shop", "drafts"]);
        let port = Port::claim();
        let gateraft = |args: &[&str]| {
            let mut command = self.command(env!("CARGO_BIN_EXE_gateraft"));
            command.args(args).env("GATERAFT_ENDPOINTS", &port.address);
            command
        };
        let run = |args: &[&str]| Output::of(&mut gateraft(args));
        let before = self.own_files();
        run(&["init", "--agent", "none"]).ok();
        let file = self.checkout().join("gateraft.toml");
        let mut config: toml::Table = fs::read_to_string(&file).unwrap().parse().unwrap();
        if let Some(command) = self.own_check {
            config["gate"][0]["check"][0]["run"] = command.into();
            fs::write(file, config.to_string()).unwrap();
        }
        let mut dev = gateraft(&["dev", "--listen", &port.address, "--http", "127.0.0.1:0"]);
        dev.args(self.sandbox.iter().flat_map(|kind| ["--sandbox", kind]));
        let dev = Process::spawn(&mut dev, self.home().join("dev.log"));
        until("dev to be ready", || dev.log().contains("Serving the project"));

        // One at a time, so that each change meets whatever the earlier ones have left.
        for (number, change) in changes.iter().enumerate() {
            let (Change::Sound(files) | Change::Broken(files, _)) = change;
            let id = format!("change-{number}");
            self.push_branch(&id, files);
            run(&["task", "submit", "shop", "--id", &id, "--title", &id, "--branch", &id]).ok();
            run(&["task", "wait", "shop", &id, "--timeout", "10m"]);
            let task = run(&["task", "show", "shop", &id, "--json"]).ok();
            let task: Value = serde_json::from_str(&task).unwrap();
            let is_right = match change {
                Change::Sound(_) => verdicts(&task) == ["qa approved", "secops approved"],
                Change::Broken(_, words) => {
                    verdicts(&task) == ["qa changes_requested"]
                        && task["verdicts"][0]["findings"].to_string().contains(words)
                }
            };
            let log = || run(&["task", "logs", "shop", &id]).stdout;
            assert!(is_right, "{files:?} gave {:?}\n{config}\n{}", verdicts(&task), log());
        }
        let after = self.own_files();
        let differs = |path: &&PathBuf| before.get(*path) != after.get(*path);
        let altered: Vec<_> = before.keys().chain(after.keys()).filter(differs).collect();
        assert!(altered.is_empty(), "{altered:?} changed");
    }

    fn push_branch(&self, branch: &str, files: Files) {
        let drafts = self.home().join("drafts");
        git(&drafts, &["switch", "--create", branch, "origin/main"]);
        write(&drafts, files);
        git(&drafts, &["add", "--all"]);
        git(&drafts, &["commit", "--message", branch]);
        git(&drafts, &["push", "origin", branch]);
    }

    /// When each file of the checkout and of `~/venv` was last written.
    fn own_files(&self) -> BTreeMap<PathBuf, SystemTime> {
        let is_own = |entry: &walkdir::DirEntry| {
            entry.file_name() != ".git" && entry.file_name() != "gateraft.toml"
        };
        let folders = [self.checkout(), self.home().join("venv")].map(walkdir::WalkDir::new);
        let entries = folders.into_iter().flat_map(|it| it.into_iter().filter_entry(is_own));
        let files = entries.flatten().filter(|entry| !entry.file_type().is_dir());
        files
            .map(|file| (file.path().into(), file.metadata().unwrap().modified().unwrap()))
            .collect()
    }

    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let isolated = gateraft(self.home());
        let mut command = Command::new(program);
        command.env_clear().current_dir(self.checkout()).stdin(std::process::Stdio::null());
        command.envs(isolated.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.envs(&self.variables);
        command
    }
}

pub fn installed(path: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/toolchains");
    let path = folder.canonicalize().unwrap_or(folder).join(path);
    assert!(path.exists(), "no {path:?}; run tests/external/toolchains/install.sh");
    path
}

fn write(folder: &Path, files: Files) {
    for (name, content) in files {
        let file = folder.join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        if *content == REMOVED { fs::remove_file(file) } else { fs::write(file, content) }.unwrap();
    }
}
