//! Making the commits that are pushed: their messages, their parents and their signatures.

use std::sync::LazyLock;

use anyhow::Result;
use gateraft_proto::v1::{DevStep, Revision};
use regex::Regex;

use crate::git::commits::{self, CommitMeta};
use crate::git::credit::{Credit, Person};
use crate::git::signing;
use crate::workspace::{LocalWorkspace, remote};

/// Makes a commit, and signs it if the worker's account signs its own. If that fails, the commit is
/// unsigned: the work is then safe, and a base that wants a signature says so.
pub(super) async fn make(
    workspace: &mut LocalWorkspace,
    tree: &str,
    parents: &[&str],
    meta: CommitMeta,
) -> Result<String> {
    if !workspace.cannot_sign && signing::is_wanted(&workspace.clone).await {
        match signing::commit_tree(&workspace.clone, tree, parents, &meta).await {
            Ok(commit) => return Ok(commit),
            Err(error) => workspace.note(&format!("the commit is not signed: {error:#}")),
        }
        workspace.cannot_sign = true;
    }
    commits::commit_tree(&workspace.clone, tree, parents, meta).await
}

/// The name under which the step's agent commits. All the agents of a module share it.
pub(super) fn agent_of(step: &DevStep) -> Person {
    Person::bot(&format!("dev-{}{}", step.module, if step.is_fallback { "-fallback" } else { "" }))
}

/// Makes the task's next revision, which `agents` have written. It is one commit on the base, so
/// what a correction has removed is in no branch's history. If a person has pushed to the pull
/// request, it goes on top of that instead, and merges the base in if that has moved.
pub(super) async fn revision(
    workspace: &mut LocalWorkspace,
    step: &DevStep,
    (tree, base): (&str, &str),
    agents: Vec<Person>,
    summary: Option<&str>,
) -> Result<Revision> {
    let parents = match workspace.kept.clone() {
        Some(kept) => parents_on(workspace, &kept, base, &step.title).await?,
        None => vec![base.to_owned()],
    };
    let parents = Vec::from_iter(parents.iter().map(String::as_str));
    let credit = replaced_credit(workspace).await?;
    let (subject, by_people) = (commits::subject(&step.title), text_by_people(step, &credit));
    let summary = inert(summary.unwrap_or(last_summary(step)));
    let meta = credit.with(agents).into_meta(&workspace.task, &[&subject, &by_people, &summary]);
    let commit = make(workspace, tree, &parents, meta).await?;
    Ok(workspace.revision(commit, base.into()))
}

/// The parents of a correction on top of a person's commit. A base that has moved is merged in by a commit
/// of its own, since a forge's rebase drops merge commits. Only a conflict must be resolved in the merge.
async fn parents_on(
    workspace: &mut LocalWorkspace,
    kept: &Revision,
    base: &str,
    title: &str,
) -> Result<Vec<String>> {
    if !commits::has_commit(&workspace.clone, &kept.commit).await? {
        remote::fetch_revision(workspace, kept).await?;
    }
    let parents = commits::parents_after(&workspace.clone, &kept.commit, base).await?;
    if parents.len() == 2 {
        let merged = remote::merge_own_change(workspace, kept, base).await?;
        if merged.conflict.is_none() {
            let meta = update_meta(workspace, title);
            return Ok(vec![make(workspace, &merged.tree, &parents, meta).await?]);
        }
    }
    Ok(parents.into_iter().map(Into::into).collect())
}

/// The author and message of a commit that merges the base into a pull request.
pub(super) fn update_meta(workspace: &LocalWorkspace, title: &str) -> CommitMeta {
    Credit::default().into_meta(&workspace.task, &[&commits::subject(title), "Brought up to date."])
}

/// The summary in the message of a commit that [`revision`] made for this step.
pub(super) async fn summary_in(
    workspace: &LocalWorkspace,
    step: &DevStep,
    commit: &str,
) -> Result<String> {
    let by_people = text_by_people(step, &replaced_credit(workspace).await?);
    let credit = Credit::of(&workspace.clone, &format!("{commit}^"), commit).await?;
    let text = credit.texts.last().and_then(|text| text.split_once("\n\n")).unwrap_or_default().1;
    Ok(text.strip_prefix(&by_people).unwrap_or(text).trim().replace(ZERO_WIDTH_SPACE, ""))
}

/// The credit of the commits that the next revision replaces.
async fn replaced_credit(workspace: &LocalWorkspace) -> Result<Credit> {
    let Some(Revision { commit, base_commit, .. }) = &workspace.start else {
        return Ok(Credit::default());
    };
    let credit = Credit::of(&workspace.clone, base_commit, commit).await?;
    // A person's commits stay in a pull request, and speak for themselves.
    Ok(if workspace.kept.is_some() { Credit::default().with(credit.agents()) } else { credit })
}

/// What people wrote in those commits' messages, which is all but the title and the last summary.
fn text_by_people(step: &DevStep, credit: &Credit) -> String {
    let text = credit.texts.join("\n\n");
    let (subject, summary) = (commits::subject(&step.title), inert(last_summary(step)));
    let rest = text.strip_prefix(&subject).filter(|rest| rest.is_empty() || rest.starts_with('\n'));
    let rest = rest.unwrap_or(&text);
    rest.strip_suffix(&summary).unwrap_or(rest).trim().into()
}

fn last_summary(step: &DevStep) -> &str {
    step.briefing.as_ref().map_or("", |briefing| &briefing.summary)
}

/// What is put inside a word so that a forge does not act on it.
const ZERO_WIDTH_SPACE: &str = "\u{200b}";

/// An agent's words, made unable to close an issue, turn off a forge's CI or pass for a trailer.
fn inert(summary: &str) -> String {
    static LIVE: LazyLock<Regex> = LazyLock::new(|| {
        let closing = r"\b(?:clos|fix|resolv|implement)\w*(?P<reference>:?\s+(?:issues?\s+)?(?:\S*#\d|GH-\d|\S+/issues/))";
        let skipping = r"\[(?P<skip>(?:skip|no)[ _-](?:ci|actions)|(?:ci|actions)[ _-]skip)";
        let trailer = r"^(?:[\w-]+-by|gateraft-task|gateraft-source|skip-checks)(?P<colon> *:)";
        Regex::new(&format!("(?im){closing}|{skipping}|{trailer}")).expect("it is valid")
    });
    let broken = LIVE.replace_all(summary, |found: &regex::Captures| {
        let rest = found.iter().skip(1).flatten().next().map_or("", |rest| rest.as_str());
        format!("{}{ZERO_WIDTH_SPACE}{rest}", &found[0][..found[0].len() - rest.len()])
    });
    broken.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_summary_commands_no_forge_and_is_otherwise_as_it_was() {
        for (summary, expected) in [
            ("Fixes #12, closes acme/shop#3.", "Fixes| #12, closes| acme/shop#3."),
            ("Done [skip ci]", "Done [|skip ci]"),
            (
                "Done.\n\nSigned-off-by: Ada <ada@example.invalid>",
                "Done.\n\nSigned-off-by|: Ada <ada@example.invalid>",
            ),
            ("Fixes the sum in @total, as in #12.", "Fixes the sum in @total, as in #12."),
        ] {
            assert_eq!(inert(summary).replace(ZERO_WIDTH_SPACE, "|"), expected);
        }
    }
}
