//! The forge's pull requests, and the rules by which it merges them.

use gateraft_proto::v1::{PullRequestState, Revision};
use gateraft_worker::forge::{BaseRules, ForgeMerge, Method, PullRequest, Review};

use super::{BASE, ForgeKind, WRITER, ci};
use crate::faults::forge_points::ForgePoint;
use crate::world::World;

pub struct Pull {
    pub number: u64,
    pub branch: String,
    pub base: String,
    pub(super) body: String,
    pub state: PullRequestState,
    /// The head that the API shows, which may be behind the branch.
    pub head: String,
    merge_commit: Option<String>,
    pub reviews: Vec<Review>,
    /// When the API will show a push that it does not show yet.
    catches_up_at: Option<u64>,
}

/// Who asks the forge for something.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Actor {
    Gateraft,
    Person,
}

impl Pull {
    pub fn is_open(&self) -> bool {
        self.state == PullRequestState::Open
    }

    pub(super) fn shown(&self) -> PullRequest {
        PullRequest {
            number: self.number,
            url: format!("https://forge.example/pull/{}", self.number),
            state: self.state,
            merge_commit: self.merge_commit.clone(),
            head: self.head.clone(),
            branch: Some(self.branch.clone()),
            base: self.base.clone(),
            body: self.body.clone(),
        }
    }
}

impl World {
    pub(super) fn pull(&mut self, number: u64) -> &mut Pull {
        self.forge.pulls.get_mut(&number).expect("the pull request exists")
    }

    /// The commit that the pull request's branch is really at.
    pub fn tip_of_pull(&self, number: u64) -> String {
        self.remote.refs[&self.forge.pulls[&number].branch].clone()
    }

    /// Opens a pull request. `visit` is that of the caller. `None` if the branch has an open pull
    /// request.
    pub(super) fn open_pull(
        &mut self,
        visit: u64,
        [branch, base, body]: [String; 3],
    ) -> Option<PullRequest> {
        if self.forge.pulls.values().any(|it| it.branch == branch && it.is_open()) {
            return None;
        }
        let (number, head) = (self.forge.new_id(), self.remote.refs[&branch].clone());
        self.log(format_args!("opens pull request {number} from {branch} to {base}"));
        self.saw_pull_opened(visit, number, &branch, &base);
        let pull = Pull {
            number,
            branch,
            base,
            body,
            state: PullRequestState::Open,
            head: head.clone(),
            merge_commit: None,
            reviews: Vec::new(),
            catches_up_at: None,
        };
        self.forge.pulls.insert(number, pull);
        self.show_head(number, head);
        self.reach_forge_point(ForgePoint::Opened);
        Some(self.pull(number).shown())
    }

    pub fn close_pull(&mut self, number: u64, by: Actor) {
        if self.pull(number).is_open() {
            self.log(format_args!("{by:?} closes pull request {number}"));
            self.saw_pull_closed(number, by);
            self.pull(number).state = PullRequestState::Closed;
        }
    }

    /// Adds a review that asks for changes.
    pub fn review_pull(&mut self, number: u64, author: &str) {
        let id = self.forge.new_id();
        self.log(format_args!("{author} writes review {id} of pull request {number}"));
        let (body, is_official) =
            (format!("it fails, says review {id}."), author == WRITER && id.is_multiple_of(2));
        self.pull(number).reviews.push(Review { id, author: author.into(), body, is_official });
    }

    /// Replaces the branch's commit by a person's, which makes another change.
    pub fn push_to_pull(&mut self, number: u64) {
        let commit = format!("a{:09}{:030}", self.forge.new_id(), 0);
        self.log(format_args!("a person pushes {} to pull request {number}", &commit[..10]));
        let parent = self.remote.parents[&self.tip_of_pull(number)].clone();
        self.remote.parents.insert(commit.clone(), parent);
        self.saw_persons_push(&self.tip_of_pull(number), &commit);
        let branch = self.pull(number).branch.clone();
        self.remote.refs.insert(branch, commit);
    }

    /// Whether the API has yet to show a push to the branch, or a push of its head to the base.
    pub(super) fn is_lagging(&self, pull: &Pull) -> bool {
        pull.is_open()
            && (self.remote.refs[&pull.branch] != pull.head
                || pull.base == BASE && self.remote.base.contains(&pull.head))
    }

    pub(super) fn follow_branches(&mut self) {
        let lagging = self.forge.pulls.values().filter(|it| self.is_lagging(it));
        for number in Vec::from_iter(lagging.map(|it| it.number)) {
            let lag = if self.has_trouble(6.0) { self.between(200..=3_000) } else { 0 };
            let (now, tip) = (self.now, self.tip_of_pull(number));
            let pull = self.pull(number);
            if now < *pull.catches_up_at.get_or_insert(now + lag) {
                self.coverage.count("forge: it lagged behind a push");
                continue;
            }
            pull.catches_up_at = None;
            if pull.head == tip {
                self.note_merged(number, tip.clone(), tip);
            } else {
                self.show_head(number, tip);
            }
        }
    }

    /// CI runs only for a pull request that is against the base when it gets its head.
    fn show_head(&mut self, number: u64, head: String) {
        if self.pull(number).base == BASE {
            self.start_ci(&head);
        }
        self.pull(number).head = head;
    }

    pub(super) fn note_merged(&mut self, number: u64, head: String, commit: String) {
        self.log(format_args!("pull request {number} is merged as {}", &commit[..10]));
        let pull = self.pull(number);
        (pull.state, pull.head, pull.merge_commit) = (PullRequestState::Merged, head, Some(commit));
    }

    pub(super) fn base_rules(&self) -> BaseRules {
        let params = self.forge_params();
        let gates = self.params.gates.iter().map(|gate| format!("gateraft/{gate}"));
        let required = gates.chain(params.has_ci.then(|| ci::NAME.into()));
        let is_protected = params.kind.is_protected();
        let required = required.filter(|_| is_protected).collect();
        BaseRules { tip: Some(self.remote.tip()), is_protected, required }
    }

    /// How each required check stands on the commit.
    pub(super) fn required_verdicts(&self, commit: &str, with_ci: bool) -> Vec<Option<bool>> {
        let statuses = self.forge.statuses.get(commit).map_or(&[][..], Vec::as_slice);
        let verdict = |name: &String| match name == ci::NAME {
            true if with_ci => self.ci_verdict(commit),
            true => Some(true),
            false => statuses.iter().find(|it| it.name == *name)?.passed,
        };
        self.base_rules().required.iter().map(verdict).collect()
    }

    /// Why the pull request can be neither merged nor enqueued at this commit, if that is so.
    pub(super) fn obstacle(&self, number: u64, commit: &str, by: Actor) -> Option<ForgeMerge> {
        let pull = &self.forge.pulls[&number];
        let with_ci = by == Actor::Person || !self.forge_params().trusts_us;
        if !pull.is_open() || pull.base != BASE {
            Some(ForgeMerge::Refused("it is not open against the base".into()))
        } else if self.tip_of_pull(number) != commit || self.is_lagging(pull) {
            Some(ForgeMerge::NotYet("its head has changed".into()))
        } else if self.required_verdicts(commit, with_ci).iter().any(|it| *it != Some(true)) {
            Some(ForgeMerge::NotYet("a required check has yet to pass".into()))
        } else {
            None
        }
    }

    pub fn merge_pull(
        &mut self,
        number: u64,
        commit: &str,
        method: Method,
        by: Actor,
    ) -> ForgeMerge {
        let (kind, tip) = (self.forge_params().kind, self.remote.tip());
        if let Some(obstacle) = self.obstacle(number, commit, by) {
            return obstacle;
        }
        let added = self.remote.commits_on(&tip, commit);
        let is_behind = self.remote.parents.get(&added[0]) != Some(&tip);
        let (landed, added) = match (kind, method) {
            (ForgeKind::Queue, _) => return ForgeMerge::NeedsQueue,
            (ForgeKind::UpToDate, _) | (_, Method::FastForward) if is_behind => {
                self.coverage.count("forge: it refused a merge onto a base that had moved");
                return ForgeMerge::NotYet("it is behind the base".into());
            }
            (_, Method::FastForward) => (commit.to_owned(), added),
            _ => {
                let squashed = self.squash(commit, &tip);
                (squashed.clone(), vec![squashed])
            }
        };
        self.saw_forge_merge(number, &landed, by);
        self.remote.base.extend(added);
        self.note_merged(number, commit.into(), landed.clone());
        if by == Actor::Gateraft {
            self.reach_forge_point(ForgePoint::Merged);
        }
        ForgeMerge::Done(Some(landed))
    }

    /// Makes a commit with the change of `head` on `parent`.
    pub(super) fn squash(&mut self, head: &str, parent: &str) -> String {
        let commit = format!("c{:09}{:030}", self.forge.new_id(), 0);
        let made = Revision { commit, base_commit: parent.into(), ..Revision::default() };
        self.remote.note_move(head, &made, false);
        made.commit
    }
}
