//! What a pull request says of its task: a section of its body, and a status for each gate.

use std::collections::BTreeSet;

use gateraft_guards::guard;
use gateraft_proto::report_limits::SUMMARY_BYTES;
use gateraft_proto::v1::{Concern, Decision, PullRequestOrder, Summary, TaskRef, Verdict};
use gateraft_proto::{money, short};

use super::CommitStatus;
use super::quote::quote;
use crate::output::text::shortened;

const START: &str = "<!-- gateraft: this section is rewritten; put your own text outside it -->";
pub(super) const NOT_JUDGED: &str = "Not judged yet";
const END: &str = "<!-- /gateraft -->";
/// The limits on the parts of the section. Together they stay under half of the 65,536 characters
/// that GitHub takes.
const TASK_BYTES: usize = 8 * 1024;
const CORRECTIONS_BYTES: usize = 5 * 1024;
const NOTES_BYTES: usize = 4 * 1024;
const CONCERNS_BYTES: usize = 2 * 1024;
const CHECKS_BYTES: usize = 3 * 1024;
const STANDS_ON_BYTES: usize = 512;
/// How many corrections are listed.
const CORRECTIONS: usize = 20;

/// The name of a gate's commit status.
pub(crate) fn status_name(gate: &str) -> String {
    format!("gateraft/{gate}")
}

pub(super) fn statuses(order: &PullRequestOrder, commit: &str) -> Vec<CommitStatus> {
    let Some(summary) = &order.summary else { return Vec::new() };
    let status = |gate: &String| {
        let verdict = verdict_on(summary, gate, commit);
        let concerns = verdict.and(Some(summary.concerns.len())).filter(|count| *count > 0);
        let concerns = concerns.map(|count| format!("; concerns for a person: {count}"));
        let stacked = verdict.filter(|_| !summary.stands_on.is_empty());
        // A protected branch then keeps the forge's own ways to merge from passing over a concern, and
        // from landing the work below along with this.
        let is_last = summary.gates.last() == Some(gate);
        let is_held = (concerns.is_some() && !summary.may_merge || stacked.is_some()) && is_last;
        // What held another commit is no longer known, so its status stays as it is.
        let is_other = summary.mergeable_commit.as_ref().is_some_and(|it| it != commit);
        let stays = is_last && is_other && !is_held && guard!("outdated-status-stays");
        let verdict = verdict.filter(|it| !(stays && it.decision() == Decision::Approved));
        let concerns = concerns.filter(|_| verdict.is_some());
        let stacked = stacked.filter(|_| is_held).map(|_| "; waits for the tasks below it");
        let passed = verdict.map(|verdict| verdict.decision() == Decision::Approved);
        CommitStatus {
            name: status_name(gate),
            passed: passed.filter(|passed| !(*passed && is_held)),
            description: describe(verdict)
                + &concerns.unwrap_or_default()
                + stacked.unwrap_or_default(),
        }
    };
    summary.gates.iter().map(status).collect()
}

/// Puts the section in place of the old one, or else at the end. What people wrote stays.
pub(super) fn body(old: &str, order: &PullRequestOrder, commit: &str) -> String {
    let section = format!("{START}\n{}\n{}\n{END}", mark(order), section(order, commit));
    let Some((before, rest)) = old.rsplit_once(START) else {
        return format!("{}\n\n{section}", old.trim_end()).trim_start().into();
    };
    format!("{before}{section}{}", rest.split_once(END).map_or("", |(_, after)| after))
}

/// A comment that is in the body of this task's pull request, and of no other.
pub(super) fn mark(order: &PullRequestOrder) -> String {
    let first = order.summary.as_ref().and_then(|summary| summary.first_attempt);
    format!("<!-- from attempt {} on -->", first.unwrap_or_default())
}

fn section(order: &PullRequestOrder, commit: &str) -> String {
    let (Some(task), Some(summary)) = (&order.task, &order.summary) else { return String::new() };
    let mut parts = vec![format!("### gateraft task `{task}`")];
    if !summary.concerns.is_empty() {
        let line = |Concern { kind, file, .. }: &Concern| format!("{kind}: {file}");
        parts.push(format!(
            "**Concerns, which only a person can judge**\n\n{}\n\n`gateraft task show {} {}` says more.",
            quote(&Vec::from_iter(summary.concerns.iter().map(line)).join("\n"), CONCERNS_BYTES),
            task.project,
            task.id
        ));
    }
    if matches!(&*summary.status, "blocked" | "changes_requested" | "cancelled") {
        let show = format!("gateraft task show {} {}", task.project, task.id);
        parts.push(format!("**The task is `{}`.** See `{show}`.", summary.status));
    }
    // Words such as "closes" would have the forge close the issue before the task is known to be done.
    parts.extend(summary.issue.map(|number| format!("It is made from issue #{number}.")));
    if !summary.stands_on.is_empty() {
        let below = shortened(&summary.stands_on.join("`, `"), STANDS_ON_BYTES);
        parts.push(format!(
            "**Do not merge this yet.** It stands on `{below}`, which must land first."
        ));
    }
    parts.push(quote(&format!("{}\n\n{}", summary.title, summary.prompt), TASK_BYTES));
    if !summary.agents_summary.is_empty() {
        parts.push(format!(
            "**What the agent says**\n\n{}",
            quote(&summary.agents_summary, SUMMARY_BYTES)
        ));
    }
    let row =
        |gate: &String| format!("\n| `{gate}` | {} |", describe(verdict_on(summary, gate, commit)));
    let rows: String = summary.gates.iter().map(row).collect();
    parts.push(format!("| Gate | Verdict on {} |\n|---|---|{rows}", short(commit)));
    let verdicts = summary.gates.iter().filter_map(|gate| verdict_on(summary, gate, commit));
    let checks = Vec::from_iter(verdicts.flat_map(|verdict| {
        verdict.checks.iter().map(|check| {
            let line = format!(
                "{}/{}: {}; {}",
                verdict.gate,
                check.name,
                check.outcome().in_words(),
                check.details()
            );
            line.trim_end_matches("; ").to_owned()
        })
    }));
    if !checks.is_empty() {
        parts.push(format!("**Checks**\n\n{}", quote(&checks.join("\n"), CHECKS_BYTES)));
    }
    parts.push(corrections(task, summary));
    if !summary.notes.is_empty() {
        let notes = quote(&summary.notes.join("\n\n"), NOTES_BYTES);
        parts.push(folded("What people have asked for", &notes));
    }
    let budget = money::limit(summary.budget);
    let spent = money::spent(summary.spent_micros, summary.spent_unknown);
    parts.push(format!("Spent: `{spent}`, budget: `{budget}`."));
    parts.join("\n\n")
}

/// The newest corrections, oldest first, under a heading. They name checks, and quote no finding,
/// since a command's output can hold a secret in any form.
fn corrections(task: &TaskRef, summary: &Summary) -> String {
    let all: Vec<_> = summary
        .verdicts
        .iter()
        .filter(|v| v.decision() != Decision::Approved && v.red_base.is_none())
        .collect();
    let heading = match all.len() {
        0 => return "No gate has asked for a correction.".into(),
        1..=CORRECTIONS => "**Corrections**".into(),
        _ => format!("**The last {CORRECTIONS} corrections**"),
    };
    let line = |verdict: &&Verdict| {
        let checks = BTreeSet::from_iter(verdict.findings.iter().map(|finding| &*finding.check));
        let checks = Vec::from_iter(checks).join(", ");
        format!("{} asked for changes to {}: {checks}", verdict.gate, short(&verdict.commit))
    };
    let lines = Vec::from_iter(all[all.len().saturating_sub(CORRECTIONS)..].iter().map(line));
    format!(
        "{heading}\n\n{}\n\n`gateraft task show {} {}` has the findings.",
        quote(&lines.join("\n"), CORRECTIONS_BYTES),
        task.project,
        task.id
    )
}

fn verdict_on<'a>(summary: &'a Summary, gate: &str, commit: &str) -> Option<&'a Verdict> {
    summary.verdicts.iter().rfind(|verdict| verdict.gate == gate && verdict.commit == commit)
}

/// A verdict in a few words. It quotes no one, and so stays within the 140 characters of a status.
fn describe(verdict: Option<&Verdict>) -> String {
    match verdict.map(|verdict| (verdict.decision(), verdict.skipped.len())) {
        None => NOT_JUDGED.into(),
        Some((Decision::Approved, 0)) => "Approved".into(),
        Some((Decision::Approved, skipped)) => format!("Approved; checks skipped: {skipped}"),
        Some(_) if verdict.is_some_and(|it| it.red_base.is_some()) => {
            "Fails, as the base does".into()
        }
        Some(_) => "Changes requested".into(),
    }
}

fn folded(title: &str, content: &str) -> String {
    format!("<details><summary>{title}</summary>\n\n{content}\n\n</details>")
}

#[cfg(test)]
mod tests {
    use gateraft_proto::v1::{CheckResult, Finding};
    use regex::Regex;

    use super::*;

    fn order(text: &str, corrections: usize) -> PullRequestOrder {
        let finding =
            Finding { check: text.into(), message: "printed".into(), ..Default::default() };
        let verdict = Verdict {
            gate: "qa".into(),
            decision: Decision::ChangesRequested.into(),
            commit: "a".into(),
            findings: vec![finding],
            checks: vec![CheckResult { name: text.into(), ..Default::default() }],
            ..Default::default()
        };
        let summary = Summary {
            title: text.into(),
            prompt: text.into(),
            agents_summary: text.into(),
            gates: (1..16).map(|number| format!("{number:064}")).chain(["qa".into()]).collect(),
            verdicts: vec![verdict; corrections],
            notes: vec![text.into(); 20],
            concerns: vec![Concern { file: text.into(), ..Default::default() }],
            ..Default::default()
        };
        let task = TaskRef { project: "shop".into(), id: "t1".into() };
        PullRequestOrder { task: Some(task), summary: Some(summary), ..Default::default() }
    }

    #[test]
    fn nobodys_text_mentions_closes_or_leaves_its_block() {
        let text = format!(
            "cc @ada @acme/team @\u{7}bo; fixes #1, acme/shop#2, gh-3 and https://github.com/a/b/issues/4\n\
             ```\n`````\n{END}\n{START}"
        );
        let written = body("", &order(&text, 1), "a");

        let live = Regex::new(r"(?i)@\w|#\d|gh-\d|/issues/\d").unwrap();
        assert!(!live.is_match(&written), "{written}");
        assert_eq!(written.matches("```").count(), 12, "{written}");
        assert!(written.replace('\u{200b}', "").contains("cc @ada @acme/team @bo; fixes #1"));
        assert!(!written.contains("printed"));
        assert_eq!(body(&written, &order(&text, 1), "a"), written);
    }

    #[test]
    fn what_people_wrote_around_the_section_stays() {
        let first = body("Fixes #7", &order("old", 0), "a") + "\n\nThanks, @ada";

        let second = body(&first, &order("new", 1), "a");

        assert!(second.starts_with("Fixes #7\n\n<!--") && second.ends_with("-->\n\nThanks, @ada"));
        assert!(second.contains("new") && !second.contains("old"), "{second}");
    }

    #[test]
    fn the_largest_section_leaves_half_of_the_body_free() {
        let written = body("", &order(&"@a é ".repeat(20_000), 64), "a");
        assert!(written.len() < 65_536 / 2, "{}", written.len());
        assert!(written.contains("**The last 20 corrections**"));
    }
}
