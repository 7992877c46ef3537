//! The merge queue of `main`.

use super::checks::Outcome;
use super::issues::EventKind;
use super::repository::Repository;

/// The account in whose name the queue acts.
const QUEUE: &str = "github-merge-queue[bot]";

/// A pull request in the merge queue.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct QueueEntry {
    pub number: u64,
    /// The pull request's head when it was added.
    pub head: String,
    /// The commit of the entry before it, or the tip of `main`.
    pub parent: String,
    /// The commit on which the required checks must pass, and which then becomes `main`.
    pub commit: String,
}

impl QueueEntry {
    /// The branch that has [`Self::commit`].
    pub fn branch(&self) -> String {
        format!("gh-readonly-queue/main/pr-{}-{}", self.number, self.parent)
    }

    fn git_ref(&self) -> String {
        format!("refs/heads/{}", self.branch())
    }
}

impl Repository {
    pub fn is_queued(&self, number: u64) -> bool {
        self.queue.iter().any(|entry| entry.number == number)
    }

    /// Adds a pull request, which must meet the rules by itself. The error is GitHub's message.
    pub fn enqueue(&mut self, actor: &str, number: u64) -> Result<(), String> {
        let pull = self.pull(number);
        if self.queue_method(&pull.base).is_none() {
            return Err("No merge queue is configured for the base branch.".into());
        }
        if pull.has_conflict || !self.issue(number).is_open() {
            return Err("Pull Request is not mergeable".into());
        }
        self.refuse_for(&self.unmet_rules(number))?;
        if !self.is_queued(number) {
            self.queue.push(QueueEntry {
                number,
                head: pull.head.clone(),
                ..QueueEntry::default()
            });
            self.add_event(actor, number, EventKind::Named("added_to_merge_queue"));
        }
        Ok(())
    }

    /// Takes an entry out. The timeline has the same event for this whether or not it has merged.
    pub fn dequeue(&mut self, actor: &str, number: u64) {
        let place = self.queue.iter().position(|entry| entry.number == number);
        let entry = self.queue.remove(place.expect("that pull request is not in the queue"));
        self.git.run(&["update-ref", "-d", &entry.git_ref()]);
        self.add_event(actor, number, EventKind::Named("removed_from_merge_queue"));
    }

    /// Builds each entry on the one before it, drops those that fail, and merges those that are due.
    pub fn advance_queue(&mut self) {
        let mut place = 0;
        while place < self.queue.len() {
            if !self.build_entry(place) {
                self.dequeue(QUEUE, self.queue[place].number);
                continue;
            }
            let QueueEntry { number, parent, commit, .. } = self.queue[place].clone();
            let outcomes = Vec::from_iter(self.required_checks(&commit).iter().map(|(_, it)| *it));
            let is_due = place == 0 && outcomes.iter().all(|outcome| *outcome == Outcome::Passed);
            if outcomes.contains(&Outcome::Failing)
                || is_due && self.land(QUEUE, number, &parent, &commit)
            {
                self.dequeue(QUEUE, number);
                self.follow_pushes();
            } else {
                place += 1;
            }
        }
    }

    /// Gives an entry a commit on its present parent, and says whether it can stay in the queue.
    fn build_entry(&mut self, place: usize) -> bool {
        let old = self.queue[place].clone();
        let pull = self.pull(old.number);
        let Some(method) = self.queue_method(&pull.base) else { return false };
        if !self.issue(old.number).is_open() || pull.head != old.head {
            return false;
        }
        let parent = match place {
            0 => self.tip("main").unwrap(),
            _ => self.queue[place - 1].commit.clone(),
        };
        if parent != old.parent {
            let Some(commit) = self.merge_commit(old.number, &parent, method) else { return false };
            self.git.run(&["update-ref", "-d", &old.git_ref()]);
            let new = QueueEntry { parent, commit, ..old };
            self.git.run(&["update-ref", &new.git_ref(), &new.commit]);
            self.queue[place] = new;
        }
        true
    }
}
