//! Letting a command run `pip install`, although it can write none of the account's Pythons.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{Home, placing};
use crate::Account;
use crate::account::{entries, name_of};
use crate::toolchains::start_of;

/// The minor versions of Python 3 that get a folder for the user's packages.
const VERSIONS: std::ops::RangeInclusive<u32> = 8..=17;
/// The folder of the virtual environment that stands in for the account's active one.
const OVERLAY: &str = ".active-venv";
/// A hook for pyenv. After `pip install` it would wait a minute for a lock among its shims, and fail.
const NO_REHASH: &str = "pyenv-rehash() { :; }\nexport -f pyenv-rehash\n";

/// Prepares the home for Python. Returns the `bin` folder of the overlay, if the account has an
/// active virtual environment.
pub(super) fn set_up(home: &mut Home, account: &Account) -> io::Result<Option<PathBuf>> {
    for minor in VERSIONS {
        let packages = format!(".local/lib/python3.{minor}/site-packages");
        home.write(format!("{packages}/usercustomize.py"), include_bytes!("usercustomize.py"))?;
        if let Some(of_account) = account.in_home(&packages).filter(|folder| folder.is_dir()) {
            home.write(format!("{packages}/account.pth"), pth_for(&of_account).as_bytes())?;
        }
    }
    home.write(".pyenv-hooks/exec/no-rehash.bash", NO_REHASH.as_bytes())?;
    home.set("PYENV_HOOK_PATH", home.path.join(".pyenv-hooks"));

    let active = account.path("VIRTUAL_ENV").filter(|it| it.join("pyvenv.cfg").is_file());
    let Some(active) = active else {
        return Ok(account.path("VIRTUAL_ENV").map(|other| other.join("bin")));
    };
    let overlay = home.path.join(OVERLAY);
    make_overlay(&overlay, &active)?;
    home.set("VIRTUAL_ENV", &overlay);
    Ok(Some(overlay.join("bin")))
}

/// Makes a virtual environment that has the active one's packages and programs behind its own.
fn make_overlay(overlay: &Path, active: &Path) -> io::Result<()> {
    fs::create_dir_all(overlay.join("bin"))?;
    fs::write(overlay.join("pyvenv.cfg"), fs::read(active.join("pyvenv.cfg"))?)?;
    symlink("lib", overlay.join("lib64"))?;
    for python in entries(&active.join("lib")) {
        let file = Path::new("lib").join(name_of(&python)).join("site-packages/account.pth");
        placing::write(overlay, &file, pth_for(&python.join("site-packages")).as_bytes(), 0o644)?;
    }
    let quoted = |path: &Path| format!("'{}'", path.to_string_lossy().replace('\'', r"'\''"));
    for program in entries(&active.join("bin")) {
        let Some(name) = program.file_name() else { continue };
        let (copy, start) = (Path::new("bin").join(name), start_of(&program));
        if name_of(&program).starts_with("activate") {
            let text = fs::read_to_string(&program).unwrap_or_default();
            let text = text.replace(&*active.to_string_lossy(), &overlay.to_string_lossy());
            placing::write(overlay, &copy, text.as_bytes(), 0o644)?;
        } else if start.starts_with("#!") && start.contains("/bin/python") {
            // Its first line names the active environment's Python, which would not see new packages.
            let (python, script) = (quoted(&overlay.join("bin/python")), quoted(&program));
            let text = format!("#!/bin/sh\nexec {python} {script} \"$@\"\n");
            placing::write(overlay, &copy, text.as_bytes(), 0o755)?;
        } else if let Ok(real) = program.canonicalize() {
            symlink(real, overlay.join(copy))?;
        }
    }
    Ok(())
}

/// The text of a `.pth` file that adds a folder of packages, with that folder's own `.pth` files.
fn pth_for(packages: &Path) -> String {
    let literal = serde_json::Value::from(packages.to_string_lossy());
    format!("import site; site.addsitedir({literal})\n")
}
