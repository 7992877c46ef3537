//! Finding the tools that an account's `PATH` and variables lead to, wherever they are installed.
//!
//! A tool needs more than its program, but the folder above a `bin` may as well be the home folder or
//! a checkout. So that folder is opened whole only if it shows itself to be an installation.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::account::{entries, name_of};
use crate::{Account, Reach};

/// A file or folder that only an installation has: a virtual environment, conda, Homebrew, Go, Node,
/// a JDK or Rust.
const MARKS: [&str; 7] = [
    "pyvenv.cfg",
    "conda-meta",
    "Cellar",
    "pkg/tool",
    "include/node",
    "lib/jvm.cfg",
    "lib/rustlib",
];
/// What is opened beside any other `bin`.
const USUAL_PARTS: &str = "lib lib64 libexec include share";
/// What is opened of a version manager's folder.
const MANAGER_PARTS: &str = "bin completions installs lib libexec plugins pyenv.d rbenv.d settings.toml \
    shims toolchains tools version versions";
/// The variable of each version manager, and its usual folder in the home.
pub(crate) const MANAGERS: [(&str, &str); 7] = [
    ("RUSTUP_HOME", ".rustup"),
    ("PYENV_ROOT", ".pyenv"),
    ("RBENV_ROOT", ".rbenv"),
    ("NODENV_ROOT", ".nodenv"),
    ("VOLTA_HOME", ".volta"),
    ("ASDF_DATA_DIR", ".asdf"),
    ("MISE_DATA_DIR", ".local/share/mise"),
];
/// The variables that name an installation.
const INSTALLATIONS: [&str; 4] = ["VIRTUAL_ENV", "CONDA_PREFIX", "GOROOT", "JAVA_HOME"];

/// Allows reading the account's tools. The reach must already have the system's folders, and those
/// that commands may write, since no link in these is followed.
pub fn allow_toolchains(reach: &mut Reach, account: &Account) {
    let home = account.home().and_then(|home| home.canonicalize().ok());
    let mut search = Search { system: reach.clone(), reach, home, seen: BTreeSet::new() };
    for root in MANAGERS.iter().filter_map(|(variable, usual)| account.path_or(variable, usual)) {
        search.version_manager(&root);
    }
    let installations = INSTALLATIONS.iter().filter_map(|variable| account.path(variable));
    let programs = installations.map(|root| root.join("bin")).chain(pythons_of_uv(account));
    for folder in programs.chain(account.program_folders()).filter(|it| it.is_absolute()) {
        search.program_folder(&folder);
    }
    // `pip install --user` and a global npm prefix put their packages here.
    account.in_home(".local/lib").inspect(|folder| search.allow(folder));
}

/// The `bin` folders of the Pythons that uv has downloaded.
pub(crate) fn pythons_of_uv(account: &Account) -> Vec<PathBuf> {
    let usual = || Some(account.path_or("XDG_DATA_HOME", ".local/share")?.join("uv/python"));
    let folder = account.path("UV_PYTHON_INSTALL_DIR").or_else(usual);
    let pythons = folder.iter().flat_map(|folder| entries(folder));
    pythons.map(|python| python.join("bin")).filter(|bin| bin.is_dir()).collect()
}

struct Search<'a> {
    reach: &'a mut Reach,
    /// The reach before the search.
    system: Reach,
    home: Option<PathBuf>,
    seen: BTreeSet<PathBuf>,
}

impl Search<'_> {
    /// Opens a version manager's folder, with the versions that are linked into it from elsewhere.
    fn version_manager(&mut self, root: &Path) {
        self.allow_parts(root, MANAGER_PARTS);
        let of_tools = entries(&root.join("installs"));
        let lists = ["toolchains", "versions"].map(|it| root.join(it)).into_iter().chain(of_tools);
        for version in lists.flat_map(|list| entries(&list)).filter(|it| it.is_symlink()) {
            self.installation_around(&version.join("bin"));
        }
    }

    /// Opens a folder of programs, with what each of them leads to.
    fn program_folder(&mut self, folder: &Path) {
        let Some(folder) = self.reach.follow(folder) else { return };
        if self.system.can_write(&folder) || !self.seen.insert(folder.clone()) {
            return;
        }
        let is_system = self.system.can_read(&folder);
        if !is_system {
            if self.is_personal(&folder) {
                return;
            }
            self.allow(&folder);
            self.installation_around(&folder);
            // A version manager outside the home folder may be named by nothing but its shims.
            let manager = folder.parent().filter(|_| name_of(&folder) == "shims");
            manager.inspect(|root| self.version_manager(root));
        }
        let is_outside = |search: &Self, link: &Path| {
            link.canonicalize().is_ok_and(|real| !search.system.can_read(&real))
        };
        for program in entries(&folder) {
            if !is_system || program.is_symlink() && is_outside(self, &program) {
                self.program(&program);
            }
        }
    }

    /// Opens a program's real file, its installation and its interpreter.
    fn program(&mut self, program: &Path) {
        let can_run = |it: fs::Metadata| it.is_file() && it.permissions().mode() & 0o111 != 0;
        if !program.metadata().is_ok_and(can_run) {
            return;
        }
        let Some(real) = self.reach.follow(program) else { return };
        if self.system.can_read(&real) || !self.seen.insert(real.clone()) {
            return;
        }
        real.parent().inspect(|folder| self.installation_around(folder));
        self.allow(&real);
        if let Some(interpreter) = interpreter_of(&real) {
            // The Python of a virtual environment is a link, and the environment is around the link.
            interpreter.parent().inspect(|folder| self.installation_around(folder));
            self.program(&interpreter);
        }
    }

    /// Opens the installation that a folder of programs belongs to.
    fn installation_around(&mut self, folder: &Path) {
        let Some(folder) = self.reach.follow(folder) else { return };
        if self.system.can_read(&folder) || !self.seen.insert(folder.join("*")) {
            return;
        }
        let modules = folder.ancestors().filter(|above| name_of(above) == "node_modules").last();
        modules.inspect(|modules| self.allow(modules));
        let is_installation = |above: &&Path| {
            let is_package = above.parent() == Some(Path::new("/opt"));
            let is_marked = MARKS.iter().any(|mark| above.join(mark).exists());
            (is_package || is_marked) && !self.is_personal(above)
        };
        if let Some(root) = folder.ancestors().find(is_installation) {
            self.allow(root);
            base_of_virtual_environment(root).inspect(|base| self.installation_around(base));
        } else if let Some(root) = folder.parent().filter(|_| name_of(&folder) == "bin") {
            if self.is_personal(root) {
                return;
            }
            self.allow(&folder);
            self.allow_parts(root, USUAL_PARTS);
        }
    }

    /// Whether the folder holds a person's own files: a checkout, the home folder or one above it,
    /// or one of those in which many programs keep their data.
    fn is_personal(&self, folder: &Path) -> bool {
        let is_shared = |home: &PathBuf| {
            [".local/share", ".config", ".cache"].iter().any(|it| home.join(it).starts_with(folder))
        };
        let is_checkout = folder.join(".git").exists() && !folder.join("Cellar").exists();
        let is_temporary = ["/tmp", "/var/tmp"].iter().any(|it| Path::new(it).starts_with(folder));
        is_checkout || is_temporary || self.home.as_ref().is_some_and(is_shared)
    }

    fn allow_parts(&mut self, root: &Path, parts: &str) {
        parts.split(' ').for_each(|part| self.allow(&root.join(part)));
    }

    fn allow(&mut self, path: &Path) {
        let real = self.reach.follow(path).filter(|real| !self.is_personal(real));
        let is_new = |real: &PathBuf| !self.reach.can_read(real);
        real.filter(is_new).inspect(|real| self.reach.allow_read(real));
    }
}

/// The absolute path after a script's `#!`.
fn interpreter_of(script: &Path) -> Option<PathBuf> {
    let start = start_of(script);
    let word = start.strip_prefix("#!")?.split_whitespace().next()?;
    word.starts_with('/').then(|| word.into())
}

/// The first bytes of a file, as text.
pub(crate) fn start_of(file: &Path) -> String {
    let mut start = Vec::new();
    File::open(file).and_then(|file| file.take(512).read_to_end(&mut start)).ok();
    String::from_utf8_lossy(&start).into()
}

/// The `bin` folder of the Python that a virtual environment was made from.
fn base_of_virtual_environment(root: &Path) -> Option<PathBuf> {
    let settings = fs::read_to_string(root.join("pyvenv.cfg")).ok()?;
    let mut settings = settings.lines().filter_map(|line| line.split_once('='));
    settings.find(|(key, _)| key.trim() == "home").map(|(_, folder)| folder.trim().into())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn tools_are_opened_and_the_files_around_them_are_not() {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().canonicalize().unwrap();
        let open = "bin/script .cargo/bin/cargo .rustup/toolchains/stable/bin/rustc \
            .pyenv/versions/3.12/lib/os.py .nvm/versions/node/v22/include/node/node.h \
            .nvm/versions/node/v22/bin/node .local/share/pipx/venvs/aider/pyvenv.cfg \
            .local/share/pipx/venvs/aider/bin/aider .local/share/agent/versions/2.1 \
            built/bin/node built/lib/libnode.so \
            shared/shims/ruby shared/versions/3/ruby python/bin/python3 python/lib/os.py shop/bin/tool shop/.venv/pyvenv.cfg \
            shop/.venv/bin/pytest shop/node_modules/.bin/jest shop/node_modules/jest/index.js";
        let closed = ".ssh/key lib/notes .cargo/credentials.toml .local/share/keyrings/login \
            .local/share/agent/history .local/state/token shop/.git/config shop/.env shop/lib/a.rb";
        for name in open.split(' ').chain(closed.split(' ')).chain([".local/bin/other"]) {
            fs::create_dir_all(home.join(name).parent().unwrap()).unwrap();
            fs::write(home.join(name), "").unwrap();
            let mode = if name == ".ssh/key" { 0o600 } else { 0o755 };
            fs::set_permissions(home.join(name), fs::Permissions::from_mode(mode)).unwrap();
        }
        let base = format!("home = {}/python/bin\n", home.display());
        fs::write(home.join(".local/share/pipx/venvs/aider/pyvenv.cfg"), base).unwrap();
        for (link, target) in [
            ("aider", "../share/pipx/venvs/aider/bin/aider"),
            ("agent", "../share/agent/versions/2.1"),
            ("key", "../../.ssh/key"),
        ] {
            symlink(target, home.join(".local/bin").join(link)).unwrap();
        }
        fs::create_dir_all(home.join(".local/share/mise/installs/node")).unwrap();
        symlink(home.join("built"), home.join(".local/share/mise/installs/node/24")).unwrap();
        let on_path = ". bin .local/bin .cargo/bin .nvm/versions/node/v22/bin shop shop/bin \
            shop/.venv/bin shop/node_modules/.bin shared/shims";
        let path = std::env::join_paths(on_path.split(' ').map(|it| home.join(it))).unwrap();
        let account = Account::from_iter([("HOME", home.clone().into()), ("PATH", path)]);

        let mut reach = Reach::default();
        allow_toolchains(&mut reach, &account);

        let all = open.split(' ').chain(closed.split(' '));
        let readable: Vec<_> = all.filter(|name| reach.can_read(&home.join(name))).collect();
        assert_eq!(readable.join(" "), open);
    }
}
