//! Polls a project's issues. Each round lists those that have the label, and visits only the ones that
//! have changed, or whose tasks have. So a quiet round costs the same however many issues have tasks.

use std::collections::BTreeMap;
use std::sync::Arc;

use gateraft_proto::v1 as pb;
use gateraft_proto::v1::issue_order::Shows;
use gateraft_proto::v1::issue_result::News;
use gateraft_statemachine::{
    Command, Feature, ForgeConfig, ForgeKind, Issue, IssueChange, ProjectId, Rejection, State,
    Task, TaskKey,
};

use super::visits::{Look, VISITS_ON_GITEA, VISITS_ON_GITHUB, Visited, Visits};
use super::{Polled, Poller, Unanswered};
use crate::convert;

/// The project's forge and the label of its `[intake]`, if it has one.
pub(super) fn intake_of<'a>(state: &'a State, id: &ProjectId) -> Option<(&'a ForgeConfig, String)> {
    let config = state.project(id).ok().filter(|_| state.has(Feature::Forges))?.current();
    Some((config.forge.as_ref()?, convert::intake(config).ok()??.label))
}

impl Poller<'_> {
    /// Makes one round. Returns false if it could not begin, since no worker has connected yet.
    pub(super) async fn poll_issues(
        &self,
        project: &ProjectId,
        visits: &mut Visits,
        turn: &mut usize,
    ) -> bool {
        let state = self.replica.view();
        let Some(row) = state.project(project).ok().filter(|_| !self.is_held(&state, project))
        else {
            return false;
        };
        let (intake, needs) = (intake_of(&state, project), state.needs_of_intake(row));
        let mut versions = BTreeMap::new();
        if let Some((forge, label)) = &intake {
            let has_worker = self.link(&needs, *turn).is_some();
            let listed = self.list(project, forge, label, *turn).await;
            let Some(listed) = self.note(Polled::Intake(project.clone()), listed, turn) else {
                return has_worker;
            };
            versions = listed;
        }

        let looks = looks(&self.replica.view(), project, intake.as_ref(), &versions);
        visits.begin_round(&looks);
        let mut due = visits.due(looks);
        let is_gitea = intake.as_ref().is_some_and(|(forge, _)| forge.kind == ForgeKind::Gitea);
        due.truncate(if is_gitea { VISITS_ON_GITEA } else { VISITS_ON_GITHUB });
        for (issue, look) in due {
            if self.is_held(&self.replica.state.borrow(), project) || !visits.may_write() {
                break;
            }
            let mut has_written = false;
            let (polled, end) = match (&issue, &intake) {
                (Visited::Task(key), _) => {
                    (Polled::Issue(key.clone()), self.visit_task(key, turn, &mut has_written).await)
                }
                (Visited::Untaken(number), Some((forge, label))) => {
                    let order = order(project, forge, label, *number);
                    let offered = self.offer(project, forge, order, turn, &mut has_written);
                    (Polled::Intake(project.clone()), offered.await)
                }
                (Visited::Untaken(_), None) => continue,
            };
            if has_written && !is_gitea {
                visits.note_write();
            }
            let is_through = self.note(polled, end, turn) == Some(true);
            visits.note(issue, is_through.then_some(look));
        }
        true
    }

    async fn list(
        &self,
        project: &ProjectId,
        forge: &ForgeConfig,
        label: &str,
        turn: usize,
    ) -> Result<BTreeMap<u64, u64>, Unanswered> {
        let search = pb::IssueSearch { forge: Some(convert::forge(forge)?), label: label.into() };
        let subject = pb::read::Subject::IssueSearch(search.into());
        match self.ask_of_issues(project, subject, turn, &mut false).await? {
            Some(News::List(list)) => Ok(list.versions),
            _ => Err(tonic::Status::internal("the worker has sent no list of issues").into()),
        }
    }

    /// Makes a task of an issue, if a worker finds that it may be one. Returns whether nothing is left to
    /// do until the issue changes.
    async fn offer(
        &self,
        project: &ProjectId,
        forge: &ForgeConfig,
        order: Result<pb::IssueOrder, tonic::Status>,
        turn: &mut usize,
        has_written: &mut bool,
    ) -> Result<bool, Unanswered> {
        let order = order?;
        let subject = pb::read::Subject::Issue(order.clone().into());
        let Some(News::Offer(offer)) =
            self.ask_of_issues(project, subject, *turn, has_written).await?
        else {
            return Ok(true);
        };
        let command = convert::take_issue(project.clone(), forge.id(), &order, offer);
        let room = self.replica.state.borrow().check_room_for_task();
        let (refusal, is_for_good) = match crate::admission::check_command(&command) {
            Err(invalid) => (invalid.to_string(), true),
            // Otherwise each round would put the prompt in the log again.
            Ok(()) if let Err(rejection) = room => (rejection.to_string(), false),
            Ok(()) => match self.leader.propose(command).await? {
                Ok(_) => {
                    let state = self.replica.view();
                    let mut tasks = state.unsettled_issues(project);
                    let is_it =
                        |it: &Issue| it.number == order.number && it.repository == forge.id();
                    let Some((key, _)) = tasks.find(|(_, it)| is_it(it)) else { return Ok(true) };
                    return self.visit_task(key, turn, has_written).await;
                }
                // Another leader or another project has been quicker.
                Err(Rejection::Outdated(_) | Rejection::BranchTaken { .. }) => return Ok(true),
                Err(rejection) => (rejection.to_string(), false),
            },
        };
        let order = pb::IssueOrder { shows: Some(Shows::Refusal(refusal)), ..order };
        let subject = pb::read::Subject::Issue(order.into());
        self.ask_of_issues(project, subject, *turn, has_written).await?;
        Ok(is_for_good)
    }

    /// Has the task's issue show the task, and acts on what people have done there. Returns whether
    /// nothing is left to do until one of the two changes.
    async fn visit_task(
        &self,
        key: &TaskKey,
        turn: &mut usize,
        has_written: &mut bool,
    ) -> Result<bool, Unanswered> {
        let state = self.replica.view();
        let Ok(task) = state.task(key) else { return Ok(true) };
        let Some(issue) = task.issue() else { return Ok(true) };
        let mut news = None;
        if let Some(forge) = forge_with(&state, &task, issue) {
            let order = pb::IssueOrder {
                shows: Some(Shows::Task(convert::issue_task(&task))),
                ..order(&key.project, forge, &issue.label, issue.number)?
            };
            let subject = pb::read::Subject::Issue(order.into());
            news = self.ask_of_issues(&key.project, subject, *turn, has_written).await?;
        }
        let change = match (news, task.question()) {
            _ if task.has_ended_for_good() => {
                IssueChange::Settled { as_of: task.last_event_number() }
            }
            _ if task.is_final() => return Ok(false),
            (Some(News::Withdrawn(_)), _) => {
                // The merge of its pull request may be what has closed it.
                if self.poll_pull_request(key, turn).await == Some(false)
                    || state.landing_of(&task).is_some()
                {
                    return Ok(false);
                }
                IssueChange::Withdrawn
            }
            (Some(News::Answer(text)), Some((question, _))) => {
                IssueChange::Answered { question, text: Arc::from(text) }
            }
            _ => return Ok(true),
        };
        self.leader.propose(Command::NoteIssue { task: key.clone(), change }).await?.ok();
        Ok(false)
    }

    async fn ask_of_issues(
        &self,
        project: &ProjectId,
        subject: pb::read::Subject,
        turn: usize,
        has_written: &mut bool,
    ) -> Result<Option<News>, Unanswered> {
        let needs = {
            let state = self.replica.state.borrow();
            state.needs_of_intake(state.project(project).map_err(crate::errors::rejected)?)
        };
        let result: pb::IssueResult = self.ask(&needs, turn, subject).await?;
        *has_written |= result.has_written;
        match result.news {
            Some(News::RateLimited(reason)) => Err(Unanswered::RateLimited(reason)),
            news => Ok(news),
        }
    }
}

/// Each issue that may need a visit, as it stands now.
fn looks(
    state: &State,
    project: &ProjectId,
    intake: Option<&(&ForgeConfig, String)>,
    versions: &BTreeMap<u64, u64>,
) -> BTreeMap<Visited, Look> {
    let listed = intake.map(|(forge, label)| (forge.id(), label));
    let of_tasks = state.unsettled_issues(project).filter_map(|(key, issue)| {
        let is_listed =
            listed.as_ref().is_some_and(|it| *it == (issue.repository.clone(), &issue.label));
        let version = versions.get(&issue.number).copied().filter(|_| is_listed);
        let task = Some(convert::issue_task(&*state.task(key).ok()?));
        Some((Visited::Task(key.clone()), Look { version, task }))
    });
    let is_taken = |number| listed.iter().any(|(it, _)| state.has_taken(project, it, number));
    let untaken = versions.iter().filter(|(number, _)| !is_taken(**number));
    let look = |version: &u64| Look { version: Some(*version), task: None };
    of_tasks.chain(untaken.map(|(number, it)| (Visited::Untaken(*number), look(it)))).collect()
}

/// The forge that has the task's issue, unless the task has since moved to another repository.
fn forge_with<'a>(state: &'a State, task: &Task, issue: &Issue) -> Option<&'a ForgeConfig> {
    state.forge_of(task).filter(|forge| forge.id() == issue.repository)
}

fn order(
    project: &ProjectId,
    forge: &ForgeConfig,
    label: &str,
    number: u64,
) -> Result<pb::IssueOrder, tonic::Status> {
    let (forge, project) = (Some(convert::forge(forge)?), project.to_string());
    Ok(pb::IssueOrder { forge, project, label: label.into(), number, shows: None })
}
