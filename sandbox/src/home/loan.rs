//! Lending an agent the files of the account that its tool needs, for one run.

use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{fs, io};

use super::renewal::{self, SharedLogin};
use super::{Home, placing};

/// How often a login and its copy are compared.
const COMPARE_EVERY: Duration = Duration::from_millis(50);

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
    /// A login in JSON that the tool renews. The old one may then stop working, so the copy and
    /// the account's file are kept in step. Nothing but tokens and their times is written back.
    Renewable,
}

/// The copies in a home folder. Dropping this removes them. No command may be running then.
pub struct Loan {
    home: PathBuf,
    copies: Vec<PathBuf>,
    /// The thread that keeps logins in step, and a channel whose closing ends it.
    keeper: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl AccountFile {
    /// Whether this login has expired, and another run is about to renew it. A provider may revoke
    /// a login that is renewed twice, so the caller waits. One that is told `false` must start.
    pub fn is_being_renewed(&self) -> bool {
        matches!(self.lent, Lent::Renewable) && renewal::is_under_way(&self.path)
    }
}

impl Home {
    /// Copies those of the files that exist.
    pub fn borrow(&self, files: Vec<AccountFile>) -> io::Result<Loan> {
        let mut loan = Loan { home: self.path.clone(), copies: Vec::new(), keeper: None };
        let mut logins = Vec::new();
        for AccountFile { path, in_home, lent } in files {
            let Ok(mut bytes) = fs::read(&path) else { continue };
            if let Lent::InPart(part_of) = lent {
                bytes = part_of(&String::from_utf8_lossy(&bytes)).into();
            }
            self.write(&in_home, &bytes)?;
            let copy = self.path.join(&in_home);
            loan.copies.push(in_home);
            if let (Lent::Renewable, Ok(login)) = (lent, serde_json::from_slice(&bytes)) {
                logins.push(SharedLogin::new(&path, &copy, login)?);
            }
        }
        if !logins.is_empty() {
            let (open, closed) = mpsc::channel();
            let keeper = thread::Builder::new().spawn(move || keep_in_step(logins, &closed))?;
            loan.keeper = Some((open, keeper));
        }
        Ok(loan)
    }
}

fn keep_in_step(mut logins: Vec<SharedLogin>, closed: &mpsc::Receiver<()>) {
    let mut is_open = true;
    while is_open {
        is_open = closed.recv_timeout(COMPARE_EVERY) == Err(RecvTimeoutError::Timeout);
        for login in &mut logins {
            // A file that is half written is read again in the next round.
            login.pass_on_renewal().ok();
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if let Some((open, keeper)) = self.keeper.take() {
            drop(open);
            keeper.join().ok();
        }
        for copy in &self.copies {
            placing::clear_place(&self.home, copy).ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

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
        for other in [
            "",
            "{}",
            &LOGIN.replace("old", ""),
            &renewed.replace("ada", "eve"),
            &LOGIN.replace("}}", r#"}, "hooks": {}}"#),
        ] {
            assert_eq!(after(Lent::Renewable, |copy, _| fs::write(copy, other)), LOGIN);
        }
    }

    #[test]
    fn a_renewal_leaves_alone_what_the_account_has_changed_meanwhile() {
        let meanwhile = |own: &str| {
            after(Lent::Renewable, |copy, path| {
                fs::write(path, own).and(fs::write(copy, LOGIN.replace("old", "new")))
            })
        };
        let (other, with_key) =
            (LOGIN.replace("ada", "bo"), LOGIN.replacen('{', r#"{"key":1,"#, 1));

        assert_eq!(meanwhile("logged out"), "logged out");
        assert_eq!(meanwhile(&with_key), with_key.replace("old", "new"));
        let switched = after(Lent::Renewable, |copy, own| {
            fs::write(own, &other)?;
            await_text(copy, &other);
            fs::write(copy, LOGIN.replace("old", "new"))
        });
        assert_eq!(switched, other);
    }

    #[test]
    fn a_renewal_reaches_the_other_side_while_the_run_goes_on() {
        let [second, third] = ["second", "third"].map(|token| LOGIN.replace("old", token));

        let last = after(Lent::Renewable, |copy, own| {
            fs::write(copy, &second)?;
            await_text(own, &second);
            fs::write(own, &third)?;
            await_text(copy, &third);
            Ok(())
        });

        assert_eq!(last, third);
    }

    fn await_text(file: &Path, text: &str) {
        let has_it = || fs::read_to_string(file).unwrap() == text;
        let mut rounds = (0..1000).map(|_| thread::sleep(COMPARE_EVERY));
        assert!(rounds.any(|()| has_it()), "{text}");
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
