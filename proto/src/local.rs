//! Local tokens, by which a replica on loopback knows the commands of its own account.
//!
//! A replica makes a token for each address that it listens on, and keeps it in a file that only
//! the account can read. A client that finds that file sends the token as the first line of its
//! connection. A token is good for one process, so whoever takes the port of a replica that is
//! down learns nothing.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use ring::rand::SystemRandom;
use tokio::io::AsyncWriteExt;

use crate::credentials::in_file;
use crate::{Connection, Network, Tcp};

/// How the first line starts. HTTP/2 and TLS start with other bytes.
pub const LINE_START: &str = "gateraft-local ";
const RANDOM_BYTES: usize = 32;
pub const LINE_BYTES: usize = LINE_START.len() + 2 * RANDOM_BYTES + 1;

/// The folder of one account's local tokens. As a network, it sends each replica its token.
#[derive(Clone)]
pub struct LocalTokens(pub PathBuf);

/// The token of one listener. Its file is locked while this lives.
pub struct LocalToken {
    text: String,
    path: PathBuf,
    _locked: File,
}

impl LocalTokens {
    /// Makes the token for an address that this process has bound, and does not listen on yet.
    pub fn create(&self, address: SocketAddr) -> io::Result<LocalToken> {
        let path = self.file_of(address);
        let create = || -> io::Result<LocalToken> {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
            fs::set_permissions(&self.0, Permissions::from_mode(0o700))?;
            let mut file = File::options().create(true).append(true).mode(0o600).open(&path)?;
            lock(&file)?;
            let random = ring::rand::generate::<[u8; RANDOM_BYTES]>(&SystemRandom::new());
            let text = hex::encode(random.map_err(|_| io::Error::other("no randomness"))?.expose());
            file.set_len(0).and_then(|()| file.write_all(text.as_bytes()))?;
            Ok(LocalToken { text, path: path.clone(), _locked: file })
        };
        create().map_err(in_file(&path))
    }

    /// The token of the account's process that listens at the address, if one does.
    pub fn find(&self, address: SocketAddr) -> Option<String> {
        let (mut file, mut token) = (File::open(self.file_of(address)).ok()?, String::new());
        let is_live = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        (is_live && file.read_to_string(&mut token).is_ok()).then_some(token)
    }

    /// Removes the file that a killed process has left.
    pub fn remove(&self, address: SocketAddr) {
        fs::remove_file(self.file_of(address)).ok();
    }

    fn file_of(&self, address: SocketAddr) -> PathBuf {
        self.0.join(SocketAddr::new(address.ip().to_canonical(), address.port()).to_string())
    }
}

#[async_trait]
impl Network for LocalTokens {
    async fn connect(&self, address: &str) -> io::Result<Box<dyn Connection>> {
        let mut stream = Tcp::stream(address).await?;
        if let Some(token) = self.find(stream.peer_addr()?) {
            stream.write_all(format!("{LINE_START}{token}\n").as_bytes()).await?;
        }
        Ok(Box::new(stream))
    }
}

impl LocalToken {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn file(&self) -> &Path {
        &self.path
    }
}

impl Drop for LocalToken {
    fn drop(&mut self) {
        fs::remove_file(&self.path).ok();
    }
}

/// Locks the file. A client that looks whether it is locked holds it for a moment.
fn lock(file: &File) -> io::Result<()> {
    for _ in 0..200 {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
            locked => return locked.map_err(io::Error::from),
        }
    }
    Err(io::Error::other("another process has this address"))
}
