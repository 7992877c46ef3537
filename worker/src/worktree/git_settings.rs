//! The global git config of a confined command, which may not read the account's.

use anyhow::Result;

use crate::git::clone::ProjectClone;
use crate::git::command::{Git, records};
use crate::process::environment::password_forms;

/// Its name in the command's home.
pub(crate) const FILE: &str = ".gitconfig";
/// The account's settings that a command gets: its name, its filters, and its proxy and mirrors.
const KEPT: &str = r"^(user\.(name|email)|init\.defaultbranch|filter\..*|http\.(proxy|sslverify)|url\.https?://[^@]*\.insteadof)$";

pub(crate) async fn for_confined_commands(clone: &ProjectClone) -> Result<String> {
    let config = Git::as_account(&clone.path, &[], "config").args(["-z", "--get-regexp", KEPT]);
    let quoted = |text: &str| {
        format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
    };
    let mut text = String::new();
    for record in records(&config.yes_or_no().await?.1) {
        let record = String::from_utf8_lossy(&record);
        let (key, value) = record.split_once('\n').unwrap_or((&record, "true"));
        let Some((section, name)) = key.rsplit_once('.') else { continue };
        let section = match section.split_once('.') {
            Some((section, part)) => format!("{section} {}", quoted(part)),
            None => section.into(),
        };
        text += &format!("[{section}]\n\t{name} = {}\n", quoted(value));
    }
    Ok(text)
}

/// The password in the address of the account's proxy for git, which commands get with that address.
pub(crate) async fn proxy_password(clone: &ProjectClone) -> Vec<String> {
    let proxy = Git::as_account(&clone.path, &[], "config").args(["--get", "http.proxy"]).text();
    proxy.await.map(|address| password_forms(&address)).unwrap_or_default()
}
