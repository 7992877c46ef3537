//! Whether an issue's text may become a prompt: someone with write access must have given the label, and
//! the text must be the one that they gave it to.

use anyhow::Result;

use super::comment::Mark;
use crate::forge::issues::is_same_label;
use crate::forge::{EventKind, Forge, Issue, IssueEvent, LastEdit};

/// Why an issue with the label becomes no task.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Distrust {
    NotByWriter,
    Edited,
    /// Something has happened to it since, and the forge does not say whether that was an edit.
    MayBeEdited,
}

pub(super) async fn distrust(
    forge: &dyn Forge,
    issue: &Issue,
    label: &str,
    events: &[IssueEvent],
) -> Result<Option<Distrust>> {
    let gives_it = |it: &IssueEvent| matches!(&it.kind, EventKind::Labelled(name) if is_same_label(name, label));
    let since = events.iter().rposition(gives_it).map_or(&[][..], |position| &events[position..]);
    let Some(given) = since.first() else { return Ok(Some(Distrust::NotByWriter)) };
    if !forge.may_write(&given.by).await? {
        return Ok(Some(Distrust::NotByWriter));
    }
    // The title was read after `events`, and so may have been changed in between.
    let newer = forge.events(issue.number).await?;
    let renames =
        |all: &[IssueEvent]| all.iter().filter(|it| matches!(it.kind, EventKind::Renamed)).count();
    if renames(since) > 0 || renames(&newer) > renames(events) {
        return Ok(Some(Distrust::Edited));
    }
    Ok(match forge.last_edit(issue).await? {
        LastEdit::Never => None,
        // An edit in the label's own second may have come after it.
        LastEdit::At(time) => (time >= given.at).then_some(Distrust::Edited),
        LastEdit::Unknown | LastEdit::ByAnyone if issue.updated <= given.at => None,
        LastEdit::ByAnyone => Some(Distrust::MayBeEdited),
        LastEdit::Unknown => {
            // An event may mark it as updated a second late, and a refusal of ours must not come to
            // explain the edit that it was for.
            let is_explained = since.iter().any(|event| issue.updated <= event.at + 1)
                && super::comments(since).all(|(_, body, _)| Mark::read(body).is_none());
            let is_safe = is_explained && forge.may_write(&issue.author).await?;
            (!is_safe).then_some(Distrust::MayBeEdited)
        }
    })
}
