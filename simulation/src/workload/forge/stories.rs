//! What the person does in the scenarios with a forge. Each story fails unless it reaches its end.

use std::sync::Arc;
use std::time::Duration;

use gateraft_proto::v1::*;
use tokio::time::sleep;

use crate::fakes::PushFate;
use crate::fakes::forge::{Actor, Fate, STRANGER, WRITER};
use crate::workload::{PROJECTS, Person, call_until_answered, task_ref};
use crate::world::{World, world};

/// The longest that a story waits for its next event.
const PATIENCE_MS: u64 = 60_000;
/// The time in which each pull request and each issue is polled more than once.
const SOME_POLLS: Duration = Duration::from_secs(3);
const TASKS_IN_LINE: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Story {
    /// An issue becomes a task, which is merged while its outside check still runs.
    Issue,
    /// Three tasks are merged at once.
    Line,
    /// Of a stack of three, the lowest is merged first, and then the rest.
    Stack,
    /// Two tasks that fail together are merged at once.
    Clash,
    /// The base moves between the last look and the merge.
    Race,
    /// A stranger labels an issue and reviews its pull request. Then a writer does each, pushes and merges.
    People,
    /// The agent asks twice. The reply to its first question is read only when it has asked the second.
    Questions,
    /// The outside check fails every commit.
    FailingCheck,
    /// The first comment gets through after the second. Then the label is taken off.
    LateComment,
    /// A task is cancelled while the forge is away, and expires. Another project then looks at its issue.
    Expiry,
    /// A push to the base gets through once its task is cancelled, and the forge shows that. The task
    /// merges alone if a person has pushed to its pull request.
    LatePush { is_alone: bool },
    /// A person writes on the issue just before the agent's question is shown there.
    EarlyRemark,
    /// A person gives a task another branch while its agent answers a review, and another pushes to it.
    ReviewAndUpdate,
    /// A person closes a pull request that the cluster has not heard of.
    ClosedUnheard,
    /// A person merges such a pull request, whose task is blocked.
    MergedUnheard,
}

type Row = Arc<gateraft_statemachine::Task>;

/// Waits until the world has something, and returns that.
async fn until<T>(what: &str, find: impl Fn(&World) -> Option<T>) -> T {
    let end = world().now + PATIENCE_MS;
    loop {
        {
            let mut world = world();
            match find(&world) {
                Some(found) => return found,
                None if world.now > end => {
                    world.fail(format!("P2: it never comes true that {what}"))
                }
                None => {}
            }
        }
        sleep(Duration::from_millis(50)).await;
    }
}

async fn until_task(task: &TaskRef, what: &str, holds: impl Fn(&Row) -> bool) -> Row {
    let find = |world: &World| {
        world.history.state().all_tasks().find(|it| task_ref(&it.key) == *task && holds(it))
    };
    until(&format!("{task} {what}"), find).await
}

async fn until_status(task: &TaskRef, status: &str) -> Row {
    until_task(task, &format!("is {status}"), |it| it.status().to_string() == status).await
}

async fn until_taken(issue: u64) -> TaskRef {
    task_ref(&until("the issue has a task", |world| world.task_of_issue(issue)).await)
}

async fn until_opened() -> u64 {
    until("a pull request is open", |world| world.forge.pulls.keys().next().copied()).await
}

async fn until_shown(issue: u64, text: &str) {
    let is_shown = |world: &World| {
        world.forge.issues[&issue].our_comments().iter().any(|it| it.contains(text))
    };
    until(&format!("the issue shows {text:?}"), |world| is_shown(world).then_some(())).await
}

fn labelled_issue(by: &str) -> u64 {
    let mut world = world();
    let number = world.open_issue(STRANGER);
    world.label_issue(number, by);
    number
}

impl Person<'_> {
    pub(in crate::workload) async fn tell(&mut self, story: Story) {
        until("the format is raised", |world| world.history.barrier).await;
        self.apply(PROJECTS[0]).await;
        match story {
            Story::Issue | Story::Race => {
                world().forge.races_next_merge = story == Story::Race;
                self.merge_to_the_end(until_taken(labelled_issue(WRITER)).await).await
            }
            Story::Line => self.merge_a_line().await,
            Story::Stack => self.merge_a_stack().await,
            Story::Clash => self.merge_a_clash().await,
            Story::People => meet_people().await,
            Story::Questions => self.answer_two_questions().await,
            Story::FailingCheck => {
                world().forge.ci.failures_to_come = u32::MAX;
                until_status(&until_taken(labelled_issue(WRITER)).await, "blocked").await;
            }
            Story::LateComment => withdraw_after_a_late_comment().await,
            Story::LatePush { is_alone } => self.cancel_before_a_late_push(is_alone).await,
            Story::EarlyRemark => remark_before_a_question().await,
            Story::ReviewAndUpdate => self.update_after_a_review().await,
            Story::Expiry => self.let_a_task_expire().await,
            Story::ClosedUnheard | Story::MergedUnheard => {
                end_unheard(story == Story::MergedUnheard).await
            }
        }
    }

    async fn merge_to_the_end(&mut self, task: TaskRef) {
        until_status(&task, "awaiting_user").await;
        write_once!(
            self.merge_task(MergeTaskRequest { task: Some(task.clone()), ..Default::default() })
        );
        until_status(&task, "done").await;
    }

    /// Submits tasks, and returns their commits once all are approved.
    async fn have_approved(&mut self, count: usize, is_stack: bool) -> Vec<String> {
        for _ in 0..count {
            let below = self.tasks.last().filter(|_| is_stack).map(|task| task.id.clone());
            self.submit(PROJECTS[0], false, Vec::from_iter(below)).await;
        }
        let mut commits = Vec::new();
        for task in &self.tasks {
            commits.extend(
                until_status(task, "awaiting_user").await.commit().map(ToString::to_string),
            );
        }
        commits
    }

    async fn merge_all_to_the_end(&mut self) {
        self.merge_all().await;
        for task in &self.tasks {
            until_status(task, "done").await;
        }
    }

    async fn merge_a_line(&mut self) {
        self.have_approved(TASKS_IN_LINE, false).await;
        world().remote.push_by_hand();
        self.merge_all_to_the_end().await;
    }

    async fn merge_a_stack(&mut self) {
        let commits = self.have_approved(TASKS_IN_LINE, true).await;
        self.merge_to_the_end(self.tasks[0].clone()).await;
        let is_new =
            |it: &Row| it.is_mergeable() && it.commit().is_some_and(|it| it.as_str() != commits[1]);
        until_task(&self.tasks[1], "is refreshed", is_new).await;
        self.merge_all_to_the_end().await;
    }

    async fn merge_a_clash(&mut self) {
        let commits = self.have_approved(2, false).await;
        world().remote.clash = commits.try_into().ok();
        self.merge_all().await;
        until_status(&self.tasks[0], "done").await;
        self.merge_to_the_end(self.tasks[1].clone()).await;
    }

    async fn answer_two_questions(&mut self) {
        let issue = labelled_issue(WRITER);
        let task = until_taken(issue).await;
        let question = |row: &Row| row.question().map(|(_, text)| text.to_owned());
        let first = question(&until_status(&task, "blocked").await);
        until_shown(issue, first.as_deref().unwrap_or_default()).await;
        world().reply_to_issue(issue, STRANGER);
        sleep(SOME_POLLS).await;
        world().forge.calls.held = Some("may_write");
        world().reply_to_issue(issue, WRITER);
        sleep(SOME_POLLS).await;
        write_once!(
            self.answer_task(AnswerTaskRequest { task: Some(task.clone()), text: "20%".into() })
        );
        let second = question(
            &until_task(&task, "asks again", |it| it.question().is_some() && question(it) != first)
                .await,
        );
        world().forge.calls.held = None;
        until_shown(issue, second.as_deref().unwrap_or_default()).await;
        sleep(SOME_POLLS).await;
        world().reply_to_issue(issue, WRITER);
        until_status(&task, "awaiting_user").await;
    }

    async fn cancel_before_a_late_push(&mut self, is_alone: bool) {
        let issue = labelled_issue(WRITER);
        let (task, pull) = (until_taken(issue).await, until_opened().await);
        if is_alone {
            world().push_to_pull(pull);
        }
        until_task(&task, "is approved", |it| it.is_mergeable() && it.kept().is_some() == is_alone)
            .await;
        world().remote.next_push = Some(PushFate::Stalled);
        self.merge_all().await;
        until_status(&task, "blocked").await;
        write_once!(self.cancel_task(CancelTaskRequest { task: Some(task.clone()) }));
        until_shown(issue, "`cancelled`").await;
        sleep(SOME_POLLS).await;
        world().remote.stalled.iter_mut().for_each(|push| push.until = 0);
        world().end_stalled_push();
        until_status(&task, "done").await;
    }

    async fn update_after_a_review(&mut self) {
        self.have_approved(1, false).await;
        let (task, pull) = (self.tasks[0].clone(), until_opened().await);
        world().review_pull(pull, WRITER);
        until_status(&task, "working").await;
        write_once!(
            self.update_task(UpdateTaskRequest { task: Some(task.clone()), branch: "fix".into() })
        );
        world().push_to_pull(pull);
        until_task(&task, "has the push", |it| it.is_mergeable() && it.kept().is_some()).await;
    }

    async fn let_a_task_expire(&mut self) {
        write_once!(self.configure_cluster(ConfigureClusterRequest {
            retention_ms: Some(1_000),
            quota_bytes: None
        }));
        let task = until_taken(labelled_issue(WRITER)).await;
        until_status(&task, "awaiting_user").await;
        let now = world().now;
        world().forge.calls.away_until = now + 8_000;
        write_once!(self.cancel_task(CancelTaskRequest { task: Some(task) }));
        until("the task expires", |world| {
            world.history.state().all_tasks().next().is_none().then_some(())
        })
        .await;
        self.apply(PROJECTS[1]).await;
        sleep(2 * SOME_POLLS).await;
    }
}

async fn meet_people() {
    let issue = labelled_issue(STRANGER);
    until_shown(issue, "has not taken").await;
    world().label_issue(issue, WRITER);
    let (task, pull) = (until_taken(issue).await, until_opened().await);
    let approved = async |before: Option<&Row>| {
        let is_new =
            |it: &Row| it.is_mergeable() && it.commit() != before.and_then(|it| it.commit());
        let row = until_task(&task, "is approved anew", is_new).await;
        sleep(SOME_POLLS).await;
        row
    };
    world().review_pull(pull, STRANGER);
    let first = approved(None).await;
    world().review_pull(pull, WRITER);
    let second = approved(Some(&first)).await;
    world().push_to_pull(pull);
    approved(Some(&second)).await;
    world().merge_on_the_forge(pull);
    until_status(&task, "done").await;
}

async fn remark_before_a_question() {
    let issue = labelled_issue(WRITER);
    let task = until_taken(issue).await;
    until_shown(issue, "`working`").await;
    world().forge.calls.held = Some("comment");
    until_status(&task, "blocked").await;
    sleep(SOME_POLLS).await;
    world().reply_to_issue(issue, WRITER);
    world().forge.calls.held = None;
    until_shown(issue, "The agent asks").await;
    sleep(SOME_POLLS).await;
}

async fn withdraw_after_a_late_comment() {
    world().forge.calls.next = Some(("add_comment", Fate::Late(2_500)));
    let issue = labelled_issue(WRITER);
    let task = until_taken(issue).await;
    until_status(&task, "awaiting_user").await;
    sleep(SOME_POLLS).await;
    world().unlabel_issue(issue, WRITER);
    until_status(&task, "cancelled").await;
}

async fn end_unheard(is_merged: bool) {
    world().forge.calls.next = Some(("open", Fate::Unanswered));
    let (task, pull) = (until_taken(labelled_issue(WRITER)).await, until_opened().await);
    if is_merged {
        world().forge.calls.refuses_until = u64::MAX;
        until_status(&task, "blocked").await;
        world().forge.calls.refuses_until = 0;
        world().merge_on_the_forge(pull);
    } else {
        world().close_pull(pull, Actor::Person);
    }
    until_status(&task, if is_merged { "done" } else { "cancelled" }).await;
}
