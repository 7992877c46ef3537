//! Passing a renewed login between the account and a running command.
//!
//! A tool's processes normally share one file, and read it again before they renew. So each copy
//! must learn of a renewal at once, or its tool would spend a token that is used up.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};
use std::{io, thread};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::Value;

use super::placing::Place;

const LOGIN_BYTES: u64 = 1024 * 1024;
/// How long before its end the tools renew a login.
const RENEWED_AHEAD: Duration = Duration::from_secs(5 * 60);
/// How long other runs wait for one to renew a login. It may never do so, as when it has a key.
const TURN: Duration = Duration::from_secs(30);
/// How many runs are given such a turn for one expiry.
const MOST_TURNS: u32 = 3;

/// The run that was last started to renew a login.
struct Turn {
    /// The end of that login's access token.
    end: Duration,
    since: Instant,
    number: u32,
}

/// A login of the account, and a command's copy of it.
pub(super) struct SharedLogin {
    own: PathBuf,
    copy: Place,
    /// What both last held.
    agreed: Value,
}

impl SharedLogin {
    /// Pairs a login with its copy. The command must not have started.
    pub fn new(own: &Path, copy: &Path, agreed: Value) -> io::Result<Self> {
        Ok(Self { own: own.canonicalize()?, copy: Place::of(copy)?, agreed })
    }

    /// Gives new tokens on either side to the other. If both have some, the account's count.
    pub fn pass_on_renewal(&mut self) -> io::Result<()> {
        let _lock = lock_folder_of(&self.own);
        // The copy is read first, so that a change that the account made before it is seen.
        let (copy, bytes) = (self.copy.read(LOGIN_BYTES), fs::read(&self.own)?);
        let own: Value = serde_json::from_slice(&bytes)?;
        if with_tokens_of(&own, &self.agreed).as_ref() != Some(&self.agreed) {
            self.copy.replace(&bytes)?;
            self.agreed = own;
            return Ok(());
        }
        let copy = serde_json::from_slice(&copy?)?;
        if let Some(renewed) = with_tokens_of(&copy, &own).filter(|renewed| *renewed != own) {
            let bytes = serde_json::to_vec(&renewed)?;
            // A file that is mounted into a container can only be written in place.
            match Place::of(&self.own)?.replace(&bytes) {
                Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {
                    fs::write(&self.own, bytes)?
                }
                replaced => replaced?,
            }
            self.agreed = renewed;
        }
        Ok(())
    }
}

/// Keeps out the account's other runs, on any worker. `None` if the file system has no locks, or if
/// their holder is stuck.
fn lock_folder_of(file: &Path) -> Option<File> {
    let folder = File::open(file.with_file_name("")).ok()?;
    for _ in 0..100 {
        match folder.try_lock() {
            Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(10)),
            locked => return locked.ok().map(|()| folder),
        }
    }
    None
}

/// The old login with the new one's tokens and times. `None` if the new one names another account,
/// or has had a token erased, as a tool may do when its renewal is refused.
fn with_tokens_of(new: &Value, old: &Value) -> Option<Value> {
    (old["account_id"] == new["account_id"]).then_some(())?;
    let mut login = old.clone();
    for (key, value) in login.as_object_mut()? {
        let (name, new) = (key.to_lowercase(), &new[key.as_str()]);
        let is_renewed =
            name.ends_with("token") || name.contains("expir") || name == "last_refresh";
        if value.is_object() {
            *value = with_tokens_of(new, value)?;
        } else if is_renewed && *new == "" && *value != "" {
            return None;
        } else if is_renewed
            && (value.is_string() && new.is_string() || value.is_number() && new.is_number())
        {
            value.clone_from(new);
        }
    }
    Some(login)
}

/// Whether the login in this file is due, and it is another caller's turn to renew it.
pub(super) fn is_under_way(path: &Path) -> bool {
    static TURNS: Mutex<BTreeMap<PathBuf, Turn>> = Mutex::new(BTreeMap::new());
    let login = fs::read(path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
    let is_due = |end: &Duration| {
        (SystemTime::now() + RENEWED_AHEAD).duration_since(UNIX_EPOCH).is_ok_and(|soon| *end < soon)
    };
    let Some(end) = login.as_ref().and_then(end_of).filter(is_due) else { return false };
    let mut turns = TURNS.lock().expect("no holder of the turns panics");
    let number = match turns.get(path).filter(|turn| turn.end == end) {
        Some(turn) if turn.since.elapsed() < TURN => return true,
        Some(turn) if turn.number == MOST_TURNS => return false,
        last => last.map_or(1, |turn| turn.number + 1),
    };
    turns.insert(path.into(), Turn { end, since: Instant::now(), number });
    false
}

/// When the access token ends, since 1970. Claude Code writes that beside it, and Codex's holds it.
fn end_of(login: &Value) -> Option<Duration> {
    let stated = login["claudeAiOauth"]["expiresAt"].as_u64().map(Duration::from_millis);
    stated.or_else(|| {
        let claims = login["tokens"]["access_token"].as_str()?.split('.').nth(1)?;
        let claims: Value =
            serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(claims).ok()?).ok()?;
        claims["exp"].as_u64().map(Duration::from_secs)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_run_starts_on_a_login_that_is_due() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let claude = |end: u64| format!(r#"{{"claudeAiOauth": {{"expiresAt": {end}000}}}}"#);
        let codex = |end: u64| {
            let claims = BASE64_URL_SAFE_NO_PAD.encode(format!(r#"{{"exp": {end}}}"#));
            format!(r#"{{"tokens": {{"access_token": "head.{claims}.signature"}}}}"#)
        };
        let now = UNIX_EPOCH.elapsed().unwrap().as_secs();
        for (login, second_waits) in [
            (claude(now - 60), true),
            (claude(now + 3600), false),
            (codex(now + 60), true),
            (codex(now + 3600), false),
            (r#"{"OPENAI_API_KEY": "dummy"}"#.into(), false),
        ] {
            fs::write(&file, &login).unwrap();
            let waits = [(); 2].map(|()| is_under_way(file.path()));
            assert_eq!(waits, [false, second_waits], "{login}");
        }
    }
}
