//! Lending an agent the files of the account that its tool needs, for one run.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde_json::Value;

use super::{Home, placing};

const LOGIN_BYTES: u64 = 1024 * 1024;

/// A file of the account, of which a command gets a copy.
#[derive(Clone, Debug)]
pub struct AccountFile {
    pub path: PathBuf,
    /// The copy's path in the command's home.
    pub in_home: PathBuf,
    pub lent: Lent,
}

/// How a file is lent.
#[derive(Clone, Copy, Debug)]
pub enum Lent {
    Whole,
    /// Only what this function takes from its text, since the rest is not the agent's business.
    InPart(fn(&str) -> String),
    /// A login in JSON that the tool renews. The old one may then stop working, so the new one is
    /// written back. Nothing else ever is.
    Renewable,
}

/// The copies in a home folder. Dropping this removes them, and writes back a renewed login. No
/// command may be running then.
pub struct Loan {
    home: PathBuf,
    /// Each file, with what it held when it was copied.
    files: Vec<(AccountFile, Vec<u8>)>,
}

impl Home {
    /// Copies those of the files that exist.
    pub fn borrow(&self, files: Vec<AccountFile>) -> io::Result<Loan> {
        let mut loan = Loan { home: self.path.clone(), files: Vec::new() };
        for file in files {
            let Ok(mut bytes) = fs::read(&file.path) else { continue };
            if let Lent::InPart(part_of) = file.lent {
                bytes = part_of(&String::from_utf8_lossy(&bytes)).into();
            }
            self.write(&file.in_home, &bytes)?;
            loan.files.push((file, bytes));
        }
        Ok(loan)
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        for (file, lent) in &self.files {
            let now = placing::read(&self.home, &file.in_home, LOGIN_BYTES);
            let now = now.filter(|_| matches!(file.lent, Lent::Renewable));
            if let Some(now) = now.and_then(|now| renewal(lent, &now)) {
                // If this fails, the tool asks the person to log in again.
                write_back(&file.path, lent, &now).ok();
            }
            placing::clear_place(&self.home, &file.in_home).ok();
        }
    }
}

/// The old login with the new one's tokens and times, if they differ. Nothing else is taken from the
/// new one, and nothing at all if it names another account.
fn renewal(old: &[u8], new: &[u8]) -> Option<Vec<u8>> {
    let (before, after): (Value, Value) =
        (serde_json::from_slice(old).ok()?, serde_json::from_slice(new).ok()?);
    let mut renewed = before.clone();
    take_tokens(&mut renewed, &after)?;
    serde_json::to_vec(&renewed).ok().filter(|_| renewed != before)
}

fn take_tokens(login: &mut Value, new: &Value) -> Option<()> {
    (login["account_id"] == new["account_id"]).then_some(())?;
    for (key, value) in login.as_object_mut()? {
        let (name, new) = (key.to_lowercase(), &new[key.as_str()]);
        let is_renewed =
            name.ends_with("token") || name.contains("expir") || name == "last_refresh";
        if value.is_object() {
            take_tokens(value, new)?;
        } else if is_renewed
            && (value.is_string() && new.is_string() || value.is_number() && new.is_number())
        {
            value.clone_from(new);
        }
    }
    Some(())
}

/// Replaces the account's file, unless someone else has changed it since it was lent.
fn write_back(path: &Path, lent: &[u8], renewed: &[u8]) -> io::Result<()> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let path = path.canonicalize()?;
    if fs::read(&path)? != lent {
        return Ok(());
    }
    let draft = path.with_extension(format!("gateraft-{}", std::process::id()));
    let mut file =
        File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    file.write_all(renewed).and_then(|()| file.sync_all())?;
    fs::rename(draft, path)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Account, Mirrors};

    const LOGIN: &str = r#"{"tokens":{"account_id":"ada","refresh_token":"old"}}"#;

    /// What the account's file holds after a run that does this to the copy and to the original.
    fn after(lent: Lent, run: impl FnOnce(&Path, &Path) -> io::Result<()>) -> String {
        let folder = tempfile::tempdir().unwrap();
        let (top, path) = (folder.path(), folder.path().join("auth.json"));
        fs::write(&path, LOGIN).unwrap();
        let home =
            Home::create(top, top.join("tmp"), top, &Account::default(), &Mirrors::default())
                .unwrap();
        let file = AccountFile { path: path.clone(), in_home: ".tool/auth.json".into(), lent };
        let (loan, copy) = (home.borrow(vec![file]).unwrap(), home.path().join(".tool/auth.json"));
        assert_eq!(fs::read_to_string(&copy).unwrap(), LOGIN);
        run(&copy, &path).unwrap();
        drop(loan);
        assert!(!copy.exists());
        fs::read_to_string(path).unwrap()
    }

    #[test]
    fn only_a_renewal_of_the_same_login_is_written_back() {
        let renewed = LOGIN.replace("old", "new");
        assert_eq!(after(Lent::Renewable, |copy, _| fs::write(copy, &renewed)), renewed);
        assert_eq!(after(Lent::Whole, |copy, _| fs::write(copy, &renewed)), LOGIN);
        let with_setting = renewed.replace("}}", r#","token_url":"elsewhere"},"mode":"key"}"#);
        assert_eq!(after(Lent::Renewable, |copy, _| fs::write(copy, with_setting)), renewed);
        for other in
            ["", "{}", &renewed.replace("ada", "eve"), &LOGIN.replace("}}", r#"}, "hooks": {}}"#)]
        {
            assert_eq!(after(Lent::Renewable, |copy, _| fs::write(copy, other)), LOGIN);
        }
        let meanwhile =
            |copy: &Path, own: &Path| fs::write(copy, &renewed).and(fs::write(own, "newer"));
        assert_eq!(after(Lent::Renewable, meanwhile), "newer");
    }

    #[test]
    fn a_link_in_the_home_does_not_lead_the_worker_to_the_accounts_file() {
        let linked = after(Lent::Renewable, |copy, own| {
            fs::remove_dir_all(copy.parent().unwrap())?;
            std::os::unix::fs::symlink(own.parent().unwrap(), copy.parent().unwrap())
        });
        assert_eq!(linked, LOGIN);
    }
}
