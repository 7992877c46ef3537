//! Merging a pull request, at once or in the background.

use serde_json::{Value, json};

use super::issues::EventKind;
use super::pulls::Pull;
use super::repository::{FORK, Repository};
use super::routes::{Asked, invalid_field, not_found, ok, refusal};
use crate::MergeMethod;
use crate::git::output;
use crate::http::Response;

const NOT_MERGEABLE: &str = "Pull Request is not mergeable";
const HEAD_MOVED: &str = "Head branch was modified. Review and try the merge again.";
const ENQUEUED: &str = "Pull request is in the merge queue.";
const CLOSING_WORDS: [&str; 9] =
    ["close", "closes", "closed", "fix", "fixes", "fixed", "resolve", "resolves", "resolved"];

/// What a call asks of a merge.
#[derive(Clone)]
pub(super) struct Order {
    user: &'static str,
    number: u64,
    head: String,
    method: Option<MergeMethod>,
    title: Option<String>,
    message: Option<String>,
}

/// A request to `merge-async`.
pub(super) struct AsyncMerge {
    uuid: String,
    order: Order,
    /// `default`, `direct_merge` or `merge_queue`.
    action: String,
    /// `None` while it is pending. After that it never changes.
    result: Option<Value>,
}

impl Repository {
    /// The tree that merging two commits gives, or `None` if they conflict.
    pub fn merged_tree(&self, ours: &str, theirs: &str) -> Option<String> {
        self.git.try_run(&["merge-tree", "--write-tree", ours, theirs]).ok()
    }

    /// The commit that merging a pull request onto `onto` gives, or `None` if they conflict.
    pub fn merge_commit(&self, number: u64, onto: &str, method: MergeMethod) -> Option<String> {
        self.merge_commit_with(number, onto, method, [None, None])
    }

    fn merge_commit_with(
        &self,
        number: u64,
        onto: &str,
        method: MergeMethod,
        [title, message]: [Option<&str>; 2],
    ) -> Option<String> {
        let (issue, pull) = (self.issue(number), self.pull(number));
        let (usual_title, usual_message, parents) = match method {
            MergeMethod::Rebase => return self.replay(&pull.head, onto),
            MergeMethod::Squash => (format!("{} (#{number})", issue.title), "", vec!["-p", onto]),
            MergeMethod::Merge => (
                format!("Merge pull request #{number} from {}/{}", pull.owner(), pull.branch()),
                &*issue.title,
                vec!["-p", onto, "-p", &pull.head],
            ),
        };
        let (title, message) = (title.unwrap_or(&usual_title), message.unwrap_or(usual_message));
        let (tree, message) =
            (self.merged_tree(onto, &pull.head)?, format!("{title}\n\n{message}"));
        Some(self.git.run(&[&["commit-tree", &tree, "-m", message.trim()], &parents[..]].concat()))
    }

    /// Copies each commit that `onto` lacks, except merges and those that then change nothing. The
    /// copies have another committer, so they are new commits even if `onto` has not moved.
    fn replay(&self, head: &str, onto: &str) -> Option<String> {
        let range = format!("{onto}..{head}");
        let commits =
            self.git.run(&["rev-list", "--reverse", "--topo-order", "--no-merges", &range]);
        commits.lines().try_fold(onto.to_owned(), |tip, commit| {
            // This has the tip's files and the commit's parent, which so becomes the merge's base.
            let (files, parent) = (format!("{tip}^{{tree}}"), format!("{commit}^"));
            let ours = self.git.run(&["commit-tree", &files, "-m", "tip", "-p", &parent]);
            let tree = self.merged_tree(&ours, commit)?;
            if tree == self.git.run(&["rev-parse", &files]) {
                return Some(tip);
            }
            let read = |format| self.git.run(&["log", "-1", &format!("--format={format}"), commit]);
            let mut copy = self.git.command();
            copy.env("GIT_AUTHOR_NAME", read("%an")).env("GIT_AUTHOR_EMAIL", read("%ae"));
            Some(output(copy.args(["commit-tree", &tree, "-m", &read("%B"), "-p", &tip])).unwrap())
        })
    }

    /// Moves the base from `onto` to `commit`, unless it has moved already. It says whether it did.
    pub fn land(&mut self, actor: &str, number: u64, onto: &str, commit: &str) -> bool {
        let Pull { base, source, .. } = self.pull(number).clone();
        if self.git.try_run(&["update-ref", &format!("refs/heads/{base}"), commit, onto]).is_err() {
            return false;
        }
        self.mark_merged(actor, number, commit);
        if self.settings.deletes_merged_branches && source != FORK {
            self.git.run(&["update-ref", "-d", &source]);
        }
        true
    }

    /// Records a merge. One into `main` closes the issues that its body says it does.
    pub fn mark_merged(&mut self, actor: &str, number: u64, commit: &str) {
        self.pull_mut(number).merged_as = Some(commit.into());
        self.add_event(actor, number, EventKind::Merged(commit.into()));
        self.set_open(actor, number, false);
        let body = self.issue(number).body.to_lowercase();
        for pair in Vec::from_iter(body.split_whitespace()).windows(2) {
            let named = pair[1].trim_end_matches(['.', ',']).strip_prefix('#');
            if let Some(issue) = named.and_then(|digits| digits.parse().ok())
                && CLOSING_WORDS.contains(&pair[0].trim_end_matches(':'))
                && self.pull(number).base == "main"
                && self.numbers().contains(&issue)
            {
                self.set_open(actor, issue, false);
            }
        }
    }

    fn read_order(&self, asked: &Asked, number: u64) -> Result<Order, Response> {
        let find = |name| MergeMethod::ALL.into_iter().find(|method| method.name() == name);
        let unknown = invalid_field("PullRequest", "merge_method");
        Ok(Order {
            user: asked.user,
            number,
            head: asked.text("sha").unwrap_or(&self.pull(number).head).into(),
            method: asked.text("merge_method").map(|name| find(name).ok_or(unknown)).transpose()?,
            title: asked.text("commit_title").map(Into::into),
            message: asked.text("commit_message").map(Into::into),
        })
    }

    /// Whether `head` is the tip of the pull request's branch, even if the pull request lags.
    fn is_at(&self, number: u64, head: &str) -> bool {
        let pull = self.pull(number);
        pull.head == head && self.git.tips().get(&pull.source).is_some_and(|tip| tip == head)
    }

    /// Merges if the rules allow it, and returns the commit or the refusal's status and message.
    fn merge_directly(&mut self, order: &Order) -> Result<String, (u16, String)> {
        let (number, method) = (order.number, order.method.unwrap_or(MergeMethod::Merge));
        let refused = |message: &str| (405, message.to_owned());
        let Pull { base_tip, has_conflict, .. } = self.pull(number).clone();
        if !self.issue(number).is_open() || self.settings.is_computing_mergeable {
            return Err(refused(NOT_MERGEABLE));
        }
        if !self.is_at(number, &order.head) {
            return Err((409, HEAD_MOVED.into()));
        }
        if has_conflict {
            return Err(refused(NOT_MERGEABLE));
        }
        if !self.settings.allowed_methods.contains(&method) {
            let kind = match method {
                MergeMethod::Squash => "Squash merges",
                MergeMethod::Merge => "Merge commits",
                MergeMethod::Rebase => "Rebase merges",
            };
            return Err(refused(&format!("{kind} are not allowed on this repository.")));
        }
        self.check_direct_merge(number).map_err(|message| refused(&message))?;
        let words = [order.title.as_deref(), order.message.as_deref()];
        let commit = self.merge_commit_with(number, &base_tip, method, words);
        let commit = commit.ok_or(refused("This branch can't be rebased"))?;
        match self.land(order.user, number, &base_tip, &commit) {
            true => Ok(commit),
            false => Err(refused("Base branch was modified. Review and try the merge again.")),
        }
    }

    pub fn merge_at_once(&mut self, asked: &Asked, number: u64) -> Response {
        match self.read_order(asked, number).map(|order| self.merge_directly(&order)) {
            Ok(Ok(commit)) => ok(
                json!({"merged": true, "sha": commit, "message": "Pull Request successfully merged"}),
            ),
            Ok(Err((status, message))) => refusal(status, &message),
            Err(refusal) => refusal,
        }
    }

    /// Takes a request. Only the pull request's state is checked now, and the rules are later.
    pub fn start_async_merge(&mut self, asked: &Asked, number: u64) -> Response {
        let order = match self.read_order(asked, number) {
            Ok(order) => order,
            Err(refusal) => return refusal,
        };
        let is_pending = |it: &&AsyncMerge| it.order.number == number && it.result.is_none();
        if let Some(commit) = &self.pull(number).merged_as {
            return ok(merged(commit));
        }
        if self.is_queued(number) {
            return ok(ended("enqueued", ENQUEUED));
        }
        if !self.issue(number).is_open() {
            return Response::new(400, &ended("failed", "Pull request is closed."));
        }
        if let Some(earlier) = self.async_merges.iter().find(is_pending) {
            return Response::new(409, &earlier.show());
        }
        let uuid = format!("00000000-0000-4000-8000-{:012x}", self.next_id());
        let action = asked.text("merge_action").unwrap_or("default").into();
        self.async_merges.push(AsyncMerge { uuid, order, action, result: None });
        Response::new(202, &self.async_merges.last().unwrap().show())
    }

    pub fn show_async_merge(&self, number: u64, uuid: &str) -> Response {
        let found =
            self.async_merges.iter().find(|it| it.uuid == uuid && it.order.number == number);
        found.map_or_else(not_found, |merge| ok(merge.show()))
    }

    pub fn run_async_merges(&mut self) {
        for index in 0..self.async_merges.len() {
            let AsyncMerge { order, action, result, .. } = &self.async_merges[index];
            if result.is_some() || self.settings.holds_async_merges {
                continue;
            }
            let order = order.clone();
            let has_queue = self.queue_method(&self.pull(order.number).base).is_some();
            let result = if action == "direct_merge" || action == "default" && !has_queue {
                self.merge_directly(&order).map(|commit| merged(&commit)).map_err(|(_, why)| why)
            } else if self.is_at(order.number, &order.head) {
                self.enqueue(order.user, order.number).map(|()| ended("enqueued", ENQUEUED))
            } else {
                Err(HEAD_MOVED.into())
            };
            self.async_merges[index].result =
                Some(result.unwrap_or_else(|why| ended("failed", &why)));
            self.follow_pushes();
        }
    }
}

impl AsyncMerge {
    fn show(&self) -> Value {
        let details = json!({
            "message": "Merge request is in progress.",
            "uuid": self.uuid,
            "merge_method": self.order.method.map_or("default", MergeMethod::name),
            "merge_action": self.action,
            "expected_head_sha": self.order.head,
        });
        self.result.clone().unwrap_or(json!({"status": "pending", "details": details}))
    }
}

fn ended(status: &str, message: &str) -> Value {
    json!({"status": status, "details": {"message": message}})
}

fn merged(commit: &str) -> Value {
    json!({"status": "merged", "details": {"message": "Pull request was merged.", "sha": commit}})
}
