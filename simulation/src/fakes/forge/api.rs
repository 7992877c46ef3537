//! The worker's traits for a forge, over the fake one.

use std::collections::BTreeMap;

use anyhow::Result;
use async_trait::async_trait;
use gateraft_proto::v1::queue_place::At;
use gateraft_worker::forge::{
    BaseRules, Bases, CommitStatus, Forge, ForgeMerge, Issue, IssueEvent, Issues, LastEdit,
    MergeRules, Method, NewPullRequest, OutsideCheck, OutsideChecks, PullRequest, Review,
};

use super::{Actor, ForgeKind, OURS, Pull, SimForge, WRITER};
use crate::faults::forge_points::ForgePoint;
use crate::world::world;

#[async_trait]
impl Forge for SimForge {
    async fn get(&self, number: u64) -> Result<PullRequest> {
        self.read("get", |world| world.pull(number).shown()).await
    }

    async fn list_from(&self, branch: &str, _: &[&str]) -> Result<Vec<PullRequest>> {
        self.read("list_from", |world| {
            world.saw_pulls_listed(self.visit, branch);
            world.forge.pulls.values().filter(|it| it.branch == branch).map(Pull::shown).collect()
        })
        .await
    }

    async fn open(&self, draft: NewPullRequest<'_>) -> Result<Option<PullRequest>> {
        let (visit, parts) = (self.visit, [draft.branch, draft.base, draft.body].map(String::from));
        self.write("open", move |world| world.open_pull(visit, parts)).await
    }

    async fn set_body(&self, number: u64, body: &str) -> Result<()> {
        let body = body.to_owned();
        self.write("set_body", move |world| world.pull(number).body = body).await
    }

    async fn set_base(&self, number: u64, base: &str) -> Result<()> {
        let base = base.to_owned();
        self.write("set_base", move |world| {
            if world.pull(number).is_open() {
                world.log(format_args!("turns pull request {number} to {base}"));
                world.coverage.count("pull request: a stacked one was turned to the base");
                world.pull(number).base = base;
            }
        })
        .await
    }

    async fn close(&self, number: u64) -> Result<PullRequest> {
        self.write("close", move |world| {
            world.close_pull(number, Actor::Gateraft);
            world.pull(number).shown()
        })
        .await
    }

    async fn merge(&self, number: u64, commit: &str, method: Method) -> Result<ForgeMerge> {
        let commit = commit.to_owned();
        self.write("merge", move |world| {
            let is_raced = !world.faults_have_ended && world.fails_by_chance(0.15);
            if std::mem::take(&mut world.forge.races_next_merge) || is_raced {
                world.log("FAULT a person moves the base just before the merge");
                world.remote.push_by_hand();
            }
            world.merge_pull(number, &commit, method, Actor::Gateraft)
        })
        .await
    }

    async fn statuses(&self, commit: &str) -> Result<Vec<CommitStatus>> {
        self.read("statuses", |world| world.forge.statuses.get(commit).cloned().unwrap_or_default())
            .await
    }

    async fn set_status(&self, commit: &str, status: &CommitStatus) -> Result<()> {
        let (commit, status) = (commit.to_owned(), status.clone());
        self.write("set_status", move |world| {
            world.saw_status(&commit, &status);
            world.forge.statuses.entry(commit).or_default().insert(0, status);
        })
        .await
    }

    async fn change_requests(&self, number: u64) -> Result<Vec<Review>> {
        self.read("change_requests", |world| world.pull(number).reviews.clone()).await
    }

    async fn may_write(&self, login: &str) -> Result<bool> {
        self.read("may_write", |_| [WRITER, OURS].contains(&login)).await
    }

    async fn remarks(&self, _: u64, _: u64) -> Result<Vec<String>> {
        self.read("remarks", |_| Vec::new()).await
    }
}

#[async_trait]
impl Bases for SimForge {
    async fn rules(&self, _: &str) -> Result<BaseRules> {
        self.read("rules", |world| world.base_rules()).await
    }

    async fn merge_rules(&self, base: &str) -> Result<MergeRules> {
        let kind = world().forge_params().kind;
        Ok(MergeRules {
            base: self.rules(base).await?,
            has_queue: kind == ForgeKind::Queue,
            needs_up_to_date: Some(kind == ForgeKind::UpToDate),
            takes_push: kind == ForgeKind::TakesPushes,
            notices_push: true,
            fast_forwards: kind == ForgeKind::FastForward,
        })
    }

    async fn checks(&self, commit: &str) -> Result<OutsideChecks> {
        self.read("checks", |world| {
            let mut seen = Vec::from_iter(world.ci_check(commit));
            for CommitStatus { name, passed, .. } in
                world.forge.statuses.get(commit).into_iter().flatten()
            {
                if seen.iter().all(|it| it.name != *name) {
                    seen.push(OutsideCheck {
                        name: name.clone(),
                        passed: *passed,
                        ..Default::default()
                    });
                }
            }
            OutsideChecks { seen, is_whole: true }
        })
        .await
    }

    async fn output(&self, _: &str, _: &OutsideCheck) -> Result<String> {
        self.read("output", |_| "it fails".into()).await
    }

    async fn enqueue(&self, number: u64, commit: &str) -> Result<ForgeMerge> {
        let commit = commit.to_owned();
        self.write("enqueue", move |world| world.enqueue_pull(number, &commit, Actor::Gateraft))
            .await
    }

    async fn is_queued(&self, number: u64) -> Result<bool> {
        self.read("is_queued", |world| world.forge.queue.iter().any(|it| it.number == number)).await
    }

    async fn queue_commits(&self, _: &str, number: u64) -> Result<Vec<At>> {
        self.read("queue_commits", |world| {
            let own = world.forge.queue.iter().filter(|it| it.number == number);
            own.filter_map(|it| it.at.clone()).collect()
        })
        .await
    }
}

#[async_trait]
impl Issues for SimForge {
    async fn labelled(&self, _: &str) -> Result<BTreeMap<u64, u64>> {
        self.read("labelled", |world| {
            let listed = world.forge.issues.iter().filter(|(_, it)| it.is_labelled_and_open());
            listed.map(|(number, it)| (*number, it.shown.updated as u64)).collect()
        })
        .await
    }

    async fn issue(&self, number: u64) -> Result<Option<Issue>> {
        self.read("issue", |world| Some(world.forge.issues[&number].shown.clone())).await
    }

    async fn events(&self, number: u64) -> Result<Vec<IssueEvent>> {
        self.read("events", |world| {
            world.saw_issue_read(self.visit, number);
            world.forge.issues[&number].events.clone()
        })
        .await
    }

    /// It is the last call before an offer.
    async fn last_edit(&self, issue: &Issue) -> Result<LastEdit> {
        let edited_at =
            self.read("last_edit", |world| world.forge.issues[&issue.number].edited_at).await?;
        world().reach_forge_point(ForgePoint::Offered);
        let told = edited_at.map_or(LastEdit::Never, LastEdit::At);
        Ok(if world().forge_params().tells_edits { told } else { LastEdit::Unknown })
    }

    async fn add_comment(&self, number: u64, body: &str) -> Result<()> {
        let (visit, body) = (self.visit, body.to_owned());
        self.write("add_comment", move |world| {
            world.add_our_comment(visit, number, body);
            world.reach_forge_point(ForgePoint::Commented);
        })
        .await
    }

    async fn edit_comment(&self, id: u64, body: &str) -> Result<()> {
        let (visit, body) = (self.visit, body.to_owned());
        self.write("edit_comment", move |world| world.change_comment(visit, id, Some(body))).await
    }

    async fn delete_comment(&self, id: u64) -> Result<()> {
        let visit = self.visit;
        self.write("delete_comment", move |world| world.change_comment(visit, id, None)).await
    }

    async fn close_issue(&self, number: u64) -> Result<()> {
        self.write("close_issue", move |world| world.close_issue(number, OURS)).await
    }
}
