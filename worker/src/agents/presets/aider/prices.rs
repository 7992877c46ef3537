//! Keeping aider from downloading a list of prices at its start.
//!
//! No flag does that, but aider is content with a fresh list in its home's cache. So it gets a home
//! with such a list, whose other entries are links to the account's, unless it is confined and has one.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::{fs, io};

use serde_json::Value;

use crate::agents::settings::Environment;

pub(super) const LIST: &str = ".aider/caches/model_prices_and_context_window.json";
/// The list that aider came with, inside its Python environment.
const SHIPPED_LIST: &str = "site-packages/litellm/model_prices_and_context_window_backup.json";
/// A list with no model, so that aider looks each up in the list that it came with. It would take
/// `{}` for a failed download.
pub(super) const EMPTY_LIST: &str = r#"{"none": {}}"#;

/// Whether the list that aider came with has all these models.
pub(super) fn are_shipped(models: &[String], environment: &Environment) -> bool {
    let list = shipped_list(environment).unwrap_or_default();
    models.iter().all(|model| {
        let (provider, name) = model.split_once('/').unwrap_or_default();
        list[model].is_object() || list[name]["litellm_provider"] == provider
    })
}

fn shipped_list(environment: &Environment) -> Option<Value> {
    let mut folders = std::env::split_paths(environment.path("PATH")?);
    let program = folders.find_map(|folder| folder.join("aider").canonicalize().ok())?;
    let mut pythons = fs::read_dir(program.ancestors().nth(2)?.join("lib")).ok()?.flatten();
    let list = pythons.find_map(|python| fs::read(python.path().join(SHIPPED_LIST)).ok())?;
    serde_json::from_slice(&list).ok()
}

/// Makes the home folder for one run. `home` must not exist. Nothing is written in the account's
/// own home.
pub(super) fn make_home(home: &Path, account_home: Option<&Path>) -> io::Result<()> {
    fs::create_dir_all(home.join(".aider/caches"))?;
    fs::write(home.join(LIST), EMPTY_LIST)?;
    let Some(account_home) = account_home else { return Ok(()) };
    for folder in ["", ".aider"] {
        for entry in fs::read_dir(account_home.join(folder)).into_iter().flatten().flatten() {
            let link = home.join(folder).join(entry.file_name());
            if !link.exists() {
                symlink(entry.path(), link)?;
            }
        }
    }
    Ok(())
}
