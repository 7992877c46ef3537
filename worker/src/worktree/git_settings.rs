//! The global git config of a confined command, which may not read the account's.

use std::path::PathBuf;

use anyhow::Result;

use crate::git::clone::ProjectClone;
use crate::git::command::records;
use crate::process::environment::password_forms;

/// Its name in the command's home.
pub(crate) const FILE: &str = ".gitconfig";
/// The account's settings that a command gets: its name, its filters, its proxy and mirrors, and the
/// certificate authorities that it trusts.
const KEPT: &str = concat!(
    r"^(user\.(name|email)|init\.defaultbranch|filter\..*|http\.(proxy|sslverify)",
    r"|http\.([^@]*\.)?sslcainfo|url\.https?://[^@]*\.insteadof)$"
);

pub(crate) struct GitSettings {
    pub text: String,
    /// The files of authorities that the text names.
    pub authorities: Vec<PathBuf>,
}

pub(crate) async fn for_confined_commands(clone: &ProjectClone) -> Result<GitSettings> {
    let config = clone.account_config().args(["-z", "--get-regexp", KEPT]);
    let quoted = |text: &str| {
        format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
    };
    let (mut text, mut authorities) = (String::new(), Vec::new());
    for record in records(&config.yes_or_no().await?.1) {
        let record = String::from_utf8_lossy(&record);
        let (key, value) = record.split_once('\n').unwrap_or((&record, "true"));
        let Some((section, name)) = key.rsplit_once('.') else { continue };
        let mut value = value.to_owned();
        if section.starts_with("http") && name == "sslcainfo" {
            // A command has another home.
            let path = clone.account_config().args(["--type=path", "--get", key]);
            value = path.text().await?;
            authorities.extend(Some(PathBuf::from(&value)).filter(|path| path.is_absolute()));
        }
        let section = match section.split_once('.') {
            Some((section, part)) => format!("{section} {}", quoted(part)),
            None => section.into(),
        };
        text += &format!("[{section}]\n\t{name} = {}\n", quoted(&value));
    }
    Ok(GitSettings { text, authorities })
}

/// The password in the address of the account's proxy for git, which commands get with that address.
pub(crate) async fn proxy_password(clone: &ProjectClone) -> Vec<String> {
    let proxy = clone.account_config().args(["--get", "http.proxy"]).text();
    proxy.await.map(|address| password_forms(&address)).unwrap_or_default()
}
