//! Issues that become tasks.

use gateraft_statemachine::*;

use crate::story::*;

pub fn take(number: u64) -> Command {
    let (url, label) = (format!("https://git.example/issues/{number}"), "gateraft".into());
    let issue = Issue { repository: github().id(), number, url, label };
    Command::TakeIssue { project: id("shop"), issue, spec: spec().into() }
}

fn note(story: &mut Story, change: IssueChange) -> Outcome {
    story.run(Command::NoteIssue { task: key("issue-7"), change })
}

fn taken() -> Story {
    let mut story = Story::with_forge();
    story.run(take(7)).unwrap();
    story
}

#[test]
fn an_issue_has_one_task_which_outlasts_the_retention_until_the_issue_shows_its_end() {
    let mut story = taken();
    story.request(ClientCommand::Configure { retention_ms: Some(1), quota_bytes: None }).unwrap();
    let as_of = story.task("issue-7").last_event_number();
    note(&mut story, IssueChange::Settled { as_of }).unwrap_err();
    note(&mut story, IssueChange::Withdrawn).unwrap();
    note(&mut story, IssueChange::Settled { as_of }).unwrap_err();
    story.run(Command::Expire).ok();
    assert_eq!(story.status("issue-7"), "cancelled");

    let as_of = story.task("issue-7").last_event_number();
    note(&mut story, IssueChange::Settled { as_of }).unwrap();
    story.run(Command::Expire).unwrap();

    story.reopen();
    story.run(take(7)).unwrap_err();
    assert_eq!(story.state.all_tasks().count(), 0);
}

#[test]
fn an_issue_whose_id_a_person_has_used_gets_another_and_one_of_another_repository_gets_none() {
    let mut story = Story::with_forge();
    story.submit("issue-7", spec()).unwrap();

    story.run(take(7)).unwrap();

    assert!(story.task("issue-7").issue().is_none() && story.task("issue-7-2").issue().is_some());
    let forge = Some(ForgeConfig { kind: ForgeKind::Gitea, ..github() });
    story.apply(ProjectConfig { forge, ..config(&["qa"]) });
    story.run(take(8)).unwrap_err();
}

#[test]
fn a_reply_answers_only_the_question_that_it_came_after() {
    let mut story = taken();
    story.fail_run("issue-7", Failure::Question);
    let (question, text) = (story.task("issue-7").question().unwrap().0, "Yes.".into());
    let reply = IssueChange::Answered { question, text };
    note(&mut story, reply.clone()).unwrap();

    story.fail_run("issue-7", Failure::Question);

    note(&mut story, reply).unwrap_err();
    assert_eq!(story.task("issue-7").notes.len(), 1);
}
