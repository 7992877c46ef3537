//! The dev agent's prompt: its task, what to do now, what has gone before, and how it is judged.

use std::path::Path;

use gateraft_proto::v1::check::Kind;
use gateraft_proto::v1::{Briefing, Check, Correction, DevStep, Finding, Verdict};

use crate::agents::own_checks;
use crate::agents::reply::QUESTION_MARK;
use crate::host::SECRET_CORRECTION;
use crate::output::text::shortened;

/// The most bytes that are shown of a check's command, of an earlier round's findings, of why the
/// last run ended, and of an earlier task's summary.
const COMMAND_BYTES: usize = 1_500;
const ROUND_BYTES: usize = 2_000;
const LAST_END_BYTES: usize = 2_000;
const EARLIER_TASK_BYTES: usize = 1_000;

const HOW_TO_RESOLVE: &str = "Resolve every conflict so that both sides keep their purpose, and \
    remove the markers. A binary file has the first side's version, and a file that one side \
    deleted is still there; `git checkout COMMIT -- FILE` takes a side's version.";

/// What the worker knows of the folder that the agent starts in.
#[derive(Default)]
pub(crate) struct Situation<'a> {
    pub base_commit: &'a str,
    /// The files that differ from the base, one on each line.
    pub changed_files: &'a str,
    /// Whether the files are those of an earlier attempt's draft.
    pub is_from_draft: bool,
    /// Whether a run of this attempt was cut short in this folder.
    pub was_interrupted: bool,
    /// How the draft conflicts with what has changed under it, if it does.
    pub draft_conflict: Option<&'a str>,
    /// How the project's `setup` has failed on the files, if it has.
    pub setup_failure: Option<&'a str>,
    /// The script that runs the gates' commands.
    pub checks: Option<&'a Path>,
}

pub(crate) fn to_develop(step: &DevStep, situation: &Situation) -> String {
    let briefing = step.briefing.clone().unwrap_or_default();
    // A person's comment comes as a note and as the correction.
    let diagnosis = step.correction.as_ref().map(|correction| &correction.diagnosis);
    let notes = step.notes.iter().filter(|note| Some(*note) != diagnosis).cloned().collect();
    let sections = [
        ("Notes from people on this task", notes),
        ("Changes requested", step.correction.iter().flat_map(request).collect()),
        ("The last run", last_run(&briefing, situation)),
        (
            "Setup",
            Vec::from_iter(situation.setup_failure.map(|it| format!("With these files, {it}"))),
        ),
        ("The work so far", work_so_far(&briefing, situation)),
        ("Earlier rounds", earlier_rounds(&briefing)),
        ("The tasks before this one", earlier_tasks(&briefing)),
        ("How the work is checked", checks(&briefing, situation.checks)),
        ("Your last message", last_message()),
    ];
    let mut parts = vec![format!("# {}", step.title), step.prompt.clone()];
    for (heading, paragraphs) in sections.into_iter().filter(|(_, it): &(_, Vec<_>)| !it.is_empty())
    {
        parts.push(format!("## {heading}"));
        parts.extend(paragraphs);
    }
    let parts = parts.iter().map(|part| part.trim_end()).filter(|part| !part.is_empty());
    Vec::from_iter(parts).join("\n\n") + "\n"
}

fn request(Correction { gate, reason, diagnosis, rebase }: &Correction) -> [String; 2] {
    let so_far = "The work on this task so far is in the current folder";
    let what_to_do = match &**gate {
        _ if *rebase => format!(
            "The work on this task was finished, but {reason}. The current folder holds the two \
             merged. In each conflict, the base's lines follow `<<<<<<<` and the task's come \
             before `>>>>>>>`. {HOW_TO_RESOLVE}"
        ),
        SECRET_CORRECTION => format!(
            "{so_far}. It holds a secret, so it cannot be pushed. Remove the secret, and keep the \
             rest."
        ),
        "user" => format!("{so_far}, and {reason}. Make them, and keep the rest."),
        _ => format!("{so_far}, and the gate {reason}. Correct what it found, and keep the rest."),
    };
    [what_to_do, diagnosis.clone()]
}

fn last_run(briefing: &Briefing, situation: &Situation) -> Vec<String> {
    let mut parts = Vec::new();
    if situation.was_interrupted {
        parts
            .push("An earlier run was interrupted. Any edits that it made are still there.".into());
    } else if !briefing.last_end.is_empty() {
        let why = shortened(&briefing.last_end, LAST_END_BYTES);
        parts.push(format!("An earlier run of this step ended without handing its work in: {why}"));
    }
    if situation.is_from_draft {
        parts.push(
            "The current folder has the files that an earlier run left. Go on from them, and do \
             not start again. They may be half done, and the ignored files that it made are gone."
                .into(),
        );
    }
    parts.extend(situation.draft_conflict.map(|conflict| {
        format!(
            "Others have changed the same lines since. In each conflict, their lines follow \
             `<<<<<<<` and the earlier run's come before `>>>>>>>`. {HOW_TO_RESOLVE}\n\n{conflict}"
        )
    }));
    parts
}

fn work_so_far(briefing: &Briefing, situation: &Situation) -> Vec<String> {
    let Situation { base_commit, changed_files, .. } = situation;
    let files = (!changed_files.is_empty()).then(|| {
        format!("`git diff {base_commit}` shows it. It changes these files:\n\n{changed_files}")
    });
    let summary = Some(&briefing.summary).filter(|summary| !summary.is_empty());
    files.into_iter().chain(summary.map(|it| format!("Its summary was:\n\n{it}"))).collect()
}

fn earlier_rounds(briefing: &Briefing) -> Vec<String> {
    let finding = |Finding { check, message, file, .. }: &Finding| match file {
        Some(file) => format!("[{check}] {file}: {message}"),
        None => format!("[{check}] {}", without_command(briefing, check, message)),
    };
    let round = |verdict: &Verdict| {
        let findings = Vec::from_iter(verdict.findings.iter().map(finding)).join("\n");
        format!("{} found:\n{}", verdict.gate, shortened(&findings, ROUND_BYTES))
    };
    let start = "The gates found these in earlier versions of the work. Do not bring them back.";
    introduced(start, briefing.earlier_verdicts.iter().map(round))
}

/// A finding's message without the command that it starts with, which the prompt has elsewhere.
fn without_command<'a>(briefing: &Briefing, check: &str, message: &'a str) -> &'a str {
    let checks = briefing.gates.iter().flat_map(|gate| &gate.checks).filter(|it| it.name == check);
    let mut commands = checks.filter_map(Check::command);
    commands.find_map(|command| message.strip_prefix(&format!("`{command}` "))).unwrap_or(message)
}

fn earlier_tasks(briefing: &Briefing) -> Vec<String> {
    let tasks = briefing.earlier_tasks.iter().map(|task| {
        format!("{}: {}\n{}", task.id, task.title, shortened(&task.summary, EARLIER_TASK_BYTES))
    });
    introduced("Their work is in the current folder already.", tasks)
}

fn checks(briefing: &Briefing, script: Option<&Path>) -> Vec<String> {
    let all = briefing.gates.iter().flat_map(|gate| {
        gate.checks
            .iter()
            .map(|check| format!("{}/{} {}", gate.name, check.name, what_it_does(check)))
    });
    let mut parts = introduced("These checks will run on your work, in this order.", all);
    parts.extend(script.map(own_checks::command_line).map(|script| {
        format!(
            "Before you finish, run `{script}`. It runs the commands above, and with a check's \
             name as its argument only that one. Remove any files that they leave and that git \
             does not ignore."
        )
    }));
    if !briefing.protected_paths.is_empty() {
        let paths = shortened(&briefing.protected_paths.join(", "), COMMAND_BYTES);
        parts.push(format!("A change to any of these paths is refused: {paths}"));
    }
    parts.push(
        "Do not weaken the tests to make them pass: do not delete or skip one, loosen what it \
         asserts, or change what runs. If the task needs a test's expectation to change, change \
         it and say so. A person must accept each such change."
            .into(),
    );
    parts
}

fn what_it_does(check: &Check) -> String {
    let action = match (check.command(), &check.kind) {
        (Some(command), _) => {
            let command = shortened(command.trim(), COMMAND_BYTES);
            format!("runs:\n\n    {}", command.replace('\n', "\n    "))
        }
        (_, Some(Kind::Builtin(name))) => format!("is gateraft's own check for {name}."),
        (_, Some(Kind::Review(_))) => "is a reviewer, who reads the task and your diff.".into(),
        _ => "is a scanner.".into(),
    };
    match &check.paths[..] {
        [] => action,
        paths => {
            format!("(if you change {}) {action}", shortened(&paths.join(", "), COMMAND_BYTES))
        }
    }
}

fn last_message() -> Vec<String> {
    vec![format!(
        "Leave your work in the files; you need not commit it. End with a summary, in a few plain \
         sentences, of the task's whole change and its reason, earlier rounds included. It becomes \
         the commit's message. If you cannot go on without a person's decision, end instead with a \
         line that starts with `{QUESTION_MARK}`. Your files are kept until the answer comes."
    )]
}

/// The paragraphs after a sentence that introduces them, or nothing if there are none.
fn introduced(start: &str, paragraphs: impl Iterator<Item = String>) -> Vec<String> {
    let mut paragraphs = paragraphs.peekable();
    let start = paragraphs.peek().map(|_| start.to_owned());
    start.into_iter().chain(paragraphs).collect()
}
