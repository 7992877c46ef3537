//! The forge's merge queue. It puts each pull request on those ahead of it, and merges the first once
//! the required checks have passed on that commit.

use gateraft_proto::v1::queue_place::At;
use gateraft_worker::forge::ForgeMerge;

use super::{Actor, BASE};
use crate::faults::forge_points::ForgePoint;
use crate::world::World;

/// How long the queue waits for the checks of its first commit.
const PATIENCE_MS: u64 = 20_000;

pub(super) struct Entry {
    pub number: u64,
    head: String,
    pub at: Option<At>,
    /// When it got its commit.
    since: u64,
}

impl World {
    pub fn enqueue_pull(&mut self, number: u64, commit: &str, by: Actor) -> ForgeMerge {
        if let Some(obstacle) = self.obstacle(number, commit, by) {
            return obstacle;
        }
        if self.forge.queue.iter().all(|it| it.number != number) {
            self.log(format_args!("{by:?} enqueues pull request {number}"));
            self.saw_enqueued(commit, by);
            self.forge.queue.push(Entry { number, head: commit.into(), at: None, since: self.now });
        }
        if by == Actor::Gateraft {
            self.reach_forge_point(ForgePoint::Enqueued);
        }
        ForgeMerge::Enqueued
    }

    pub(super) fn advance_queue(&mut self) {
        let mut parent = self.remote.tip();
        for mut entry in std::mem::take(&mut self.forge.queue) {
            let number = entry.number;
            if !self.pull(number).is_open() || self.tip_of_pull(number) != entry.head {
                self.drop_queue_commit(&mut entry);
                continue;
            }
            let at = match entry.at.clone().filter(|at| at.parent == parent) {
                Some(at) => at,
                None => self.make_queue_commit(&mut entry, &parent),
            };
            let is_first = self.forge.queue.is_empty();
            let verdicts = self.required_verdicts(&at.commit, true);
            if is_first && verdicts.iter().all(|it| *it == Some(true)) {
                self.saw_queue_merge(number, &at.commit);
                self.remote.base.push(at.commit.clone());
                self.drop_queue_commit(&mut entry);
                self.note_merged(number, entry.head, at.commit.clone());
            } else if is_first
                && (verdicts.contains(&Some(false)) || self.now > entry.since + PATIENCE_MS)
            {
                self.log(format_args!("the queue drops pull request {number}: {verdicts:?}"));
                self.coverage.count("forge: its queue dropped a pull request");
                self.drop_queue_commit(&mut entry);
                continue;
            } else {
                self.forge.queue.push(entry);
            }
            parent = at.commit;
        }
    }

    fn make_queue_commit(&mut self, entry: &mut Entry, parent: &str) -> At {
        self.drop_queue_commit(entry);
        let commit = self.squash(&entry.head, parent);
        self.log(format_args!(
            "the queue makes {} for pull request {}",
            &commit[..10],
            entry.number
        ));
        let branch = format!("gh-readonly-queue/{BASE}/pr-{}-{parent}", entry.number);
        self.remote.refs.insert(format!("refs/heads/{branch}"), commit.clone());
        self.start_ci(&commit);
        entry.since = self.now;
        entry.at.insert(At { commit, parent: parent.into(), branch }).clone()
    }

    fn drop_queue_commit(&mut self, entry: &mut Entry) {
        if let Some(at) = entry.at.take() {
            self.remote.refs.remove(&format!("refs/heads/{}", at.branch));
        }
    }
}
