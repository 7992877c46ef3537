//! Points out a config that differs from the project's settings, before a task starts on the old ones.

use std::time::Duration;

use gateraft_proto::Client;
use tokio::time::sleep;

use super::config_watch::LOOK_PAUSE;
use crate::api::projects::differs;
use crate::command_line::Globals;
use crate::files::config;
use crate::output::terminal;

/// How often to look again, while this checkout's `gateraft dev` may be about to apply an edit.
const LOOKS_FOR_DEV: u32 = 10;

/// The project of the repository that this process is in. If the config is too broken to name it,
/// the repository's `gateraft dev` does.
pub fn project_here(globals: &Globals) -> Option<String> {
    let of_dev = || globals.devs().into_iter().find(|dev| dev.is_here()).map(|dev| dev.project);
    config::own_project().unwrap_or_else(|_| of_dev())
}

/// Why the tasks do not go by a repository's config.
pub struct Unapplied {
    pub cause: String,
    pub cure: &'static str,
}

/// Warns if this repository's config is the project's, and differs from its settings.
pub async fn warn_unless_applied(client: &Client, project: &str, globals: &Globals) {
    if project_here(globals).as_deref() == Some(project)
        && let Some(Unapplied { cause, cure }) = unapplied(client, project, globals).await
    {
        terminal::warn(&format!("{cause}; {cure}"));
    }
}

/// How this repository's config differs from the settings of its project. `None` also if the
/// cluster cannot tell.
pub async fn unapplied(client: &Client, project: &str, globals: &Globals) -> Option<Unapplied> {
    let file = config::own_file()?;
    let settings = match config::load(&file) {
        Ok(settings) => settings,
        Err(error) => {
            let cause = format!("{error:#}\nThe project keeps its earlier settings");
            return Some(Unapplied { cause, cure: "correct the file" });
        }
    };
    let client = client.retrying(gateraft_proto::RetryFor::Time(Duration::ZERO));
    let has_dev = globals.devs().iter().any(|dev| dev.is_here());
    for look in 0..=if has_dev { LOOKS_FOR_DEV } else { 0 } {
        sleep(LOOK_PAUSE * look.min(1)).await;
        if !differs(&client, &settings).await.unwrap_or(false) {
            return None;
        }
    }
    Some(Unapplied {
        cause: format!(
            "{} differs from the settings of {project}, which tasks go by",
            file.display()
        ),
        cure: "git may have brought it, so read it, and to use it run `gateraft project apply`",
    })
}
