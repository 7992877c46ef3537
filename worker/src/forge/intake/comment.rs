//! The text of the comment that gateraft keeps on an issue.

use gateraft_proto::v1::IssueTask;

use super::trust::Distrust;
use crate::forge::quote::quote;

const START: &str = "<!-- gateraft ";
const QUOTED_BYTES: usize = 8 * 1024;

/// The comment's first line, which no page shows, and by which gateraft knows it again.
#[derive(Debug, PartialEq)]
pub(super) struct Mark {
    pub project: String,
    pub task: Option<String>,
    /// The number of the question that it shows.
    pub question: Option<u64>,
}

impl Mark {
    pub fn read(body: &str) -> Option<Self> {
        let mut words = body.strip_prefix(START)?.split_once(" -->")?.0.split(' ');
        let (project, task) = (words.next()?.into(), words.next().map(Into::into));
        Some(Self { project, task, question: words.next().and_then(|word| word.parse().ok()) })
    }
}

pub(super) fn of_task(project: &str, task: &IssueTask) -> String {
    let IssueTask { id, status, question_number, .. } = task;
    let asked = task.question.as_ref().map(|_| format!(" {question_number}"));
    let mut parts = vec![format!(
        "{START}{project} {id}{} -->\ngateraft has this issue as the task `{project}/{id}`, which is `{status}`.",
        asked.unwrap_or_default()
    )];
    parts.extend(task.pull_request_url.iter().map(|url| format!("Its pull request is {url}")));
    match (&task.question, &**status) {
        (Some(question), _) => parts.push(format!(
            "**The agent asks**\n\n{}\n\nA reply here from someone with write access is the answer.",
            quote(question, QUOTED_BYTES)
        )),
        (None, "blocked" | "changes_requested") => {
            parts.push(format!("It needs a person: see `gateraft task show {project} {id}`."))
        }
        (None, "cancelled") => parts.push("An issue gets one task. To go on with this one, run `gateraft task reopen`.".into()),
        _ => {}
    }
    parts.join("\n\n")
}

pub(super) fn distrust(project: &str, label: &str, cause: Distrust) -> String {
    let cause = match cause {
        Distrust::NotByWriter => {
            "its label was not given by someone who is known to have write access"
        }
        Distrust::Edited => "it was edited after it got its label, or in the same second",
        Distrust::MayBeEdited => "it has changed since it got its label, and its text may have too",
    };
    format!(
        "{START}{project} -->\ngateraft has not taken this issue, because {cause}. To start it, someone \
         with write access must read it, take the label `{}` off, and give it again.",
        label.replace('`', "'")
    )
}

pub(super) fn refusal(project: &str, reason: &str) -> String {
    let reason = quote(reason, QUOTED_BYTES);
    format!("{START}{project} -->\ngateraft cannot make a task of this issue:\n\n{reason}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comment_is_known_by_its_first_line_and_a_quote_of_it_is_not() {
        let question = Some("Which key, @ada? <!-- gateraft mall -->".into());
        let task =
            IssueTask { id: "issue-7".into(), question, question_number: 9, ..Default::default() };
        let body = of_task("shop", &task);

        let mark = Mark { project: "shop".into(), task: Some("issue-7".into()), question: Some(9) };
        assert_eq!(Mark::read(&body), Some(mark));
        assert!(!body.contains("@ada") && body.matches(START).count() == 1, "{body}");
        assert_eq!(Mark::read(&format!("> {body}")), None);
        assert_eq!(Mark::read(&refusal("shop", "It is too long.")).unwrap().task, None);
    }
}
