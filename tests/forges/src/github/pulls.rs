//! Pull requests and their reviews.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::issues::EventKind;
use super::repository::{FORK, ID, Repository};
use super::routes::{Asked, invalid, invalid_field, not_found, ok};
use super::shapes::{self, LONG_AGO, join};
use crate::http::Response;
use crate::{LineComment, Review, Verdict};

/// What a pull request has besides what every issue has.
#[derive(Clone, Default)]
pub(super) struct Pull {
    /// The ref that it comes from.
    pub source: String,
    pub head: String,
    pub base: String,
    /// The tip of the base when the two fields below were worked out.
    pub base_tip: String,
    pub has_conflict: bool,
    pub is_behind: bool,
    pub merged_as: Option<String>,
    pub reviews: Vec<StoredReview>,
}

/// A review, in the form in which fixtures hold it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct StoredReview {
    pub id: u64,
    pub user: Login,
    pub state: String,
    body: String,
    /// The head that was reviewed.
    #[serde(default)]
    commit: Option<String>,
    #[serde(default)]
    comments: Vec<LineComment>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Login {
    pub login: String,
}

impl Pull {
    pub fn branch(&self) -> &str {
        self.source.strip_prefix("refs/heads/").unwrap_or("main")
    }

    /// The account that has the branch.
    pub fn owner(&self) -> &str {
        if self.source == FORK { "eve" } else { "acme" }
    }
}

impl Repository {
    pub fn pull_numbers(&self) -> Vec<u64> {
        self.numbers().filter(|number| self.issue(*number).pull.is_some()).collect()
    }

    pub fn pull(&self, number: u64) -> &Pull {
        self.issue(number).pull.as_ref().expect("that is an issue, and no pull request")
    }

    pub fn pull_mut(&mut self, number: u64) -> &mut Pull {
        self.issues[number as usize - 1].pull.as_mut().expect("that is no pull request")
    }

    /// Opens a pull request from the ref `source`, and returns its number or the refusal.
    pub fn open_pull(
        &mut self,
        author: &str,
        (source, base): (&str, &str),
        title: &str,
        body: &str,
    ) -> Result<u64, Response> {
        let refused = |message: String| Err(invalid("PullRequest", &message));
        let Some(head) = self.git.tips().remove(source) else {
            return Err(invalid_field("PullRequest", "head"));
        };
        let base_tip = self.tip(base).ok_or(invalid_field("PullRequest", "base"))?;
        let pull = Pull { source: source.into(), base: base.into(), ..Pull::default() };
        let is_twin = |number: &u64| {
            let other = self.pull(*number);
            self.issue(*number).is_open() && other.source == source && other.base == base
        };
        if title.is_empty() {
            return Err(invalid_field("PullRequest", "title"));
        }
        if self.pull_numbers().iter().any(is_twin) {
            let (owner, branch) = (pull.owner(), pull.branch());
            return refused(format!("A pull request already exists for {owner}:{branch}."));
        }
        if self.git.contains(&base_tip, &head) {
            return refused(format!("No commits between {base} and {}", pull.branch()));
        }
        let number = self.add_issue(author, title, body, Some(pull));
        self.move_pull(number, &head, &base_tip);
        Ok(number)
    }

    pub fn retarget(&mut self, actor: &str, number: u64, base: &str) -> Result<(), Response> {
        let base_tip = self.tip(base).ok_or(invalid_field("PullRequest", "base"))?;
        if self.pull(number).base == base {
            return Ok(());
        }
        if !self.issue(number).is_open() {
            let message = "Cannot change the base branch of a closed pull request.";
            return Err(invalid("PullRequest", message));
        }
        self.pull_mut(number).base = base.into();
        self.move_pull(number, &self.pull(number).head.clone(), &base_tip);
        self.add_event(actor, number, EventKind::Named("base_ref_changed"));
        Ok(())
    }

    /// Brings each open pull request up to date with what has been pushed to its two branches.
    pub fn follow_pushes(&mut self) {
        let mut open = self.pull_numbers();
        open.retain(|number| self.issue(*number).is_open() && !self.settings.lags);
        if open.is_empty() {
            return;
        }
        let tips = self.git.tips();
        for number in open {
            let old = self.pull(number).clone();
            // GitHub would close one whose base is deleted. Here it waits for the base to return.
            let Some(base_tip) = tips.get(&format!("refs/heads/{}", old.base)) else { continue };
            let head = tips.get(&old.source).unwrap_or(&old.head);
            if (head, base_tip) != (&old.head, &old.base_tip) {
                self.move_pull(number, head, base_tip);
                if self.git.contains(base_tip, head) {
                    self.end_contained_pull(number, &old.base_tip);
                }
            }
            if !tips.contains_key(&old.source) {
                self.set_open("ada", number, false);
            }
        }
    }

    /// Ends a pull request whose head is in its base. It is merged if the base has just gained it.
    fn end_contained_pull(&mut self, number: u64, old_base_tip: &str) {
        let Pull { head, base_tip, .. } = self.pull(number).clone();
        let range = format!("{old_base_tip}..{base_tip}");
        let gained = self.git.run(&["rev-list", "--first-parent", "--reverse", &range]);
        match gained.lines().find(|commit| self.git.contains(commit, &head)) {
            Some(commit) if !self.git.contains(old_base_tip, &head) => {
                self.mark_merged("bo", number, commit);
            }
            _ => self.set_open("ada", number, false),
        }
    }

    pub fn move_pull(&mut self, number: u64, head: &str, base_tip: &str) {
        if self.pull(number).head != head {
            self.git.run(&["update-ref", &format!("refs/pull/{number}/head"), head]);
            self.touch(number);
        }
        let is_behind = !self.git.contains(head, base_tip);
        let has_conflict = is_behind && self.merged_tree(base_tip, head).is_none();
        let pull = self.pull_mut(number);
        (pull.head, pull.base_tip) = (head.into(), base_tip.into());
        (pull.is_behind, pull.has_conflict) = (is_behind, has_conflict);
    }

    pub fn create_pull(&mut self, asked: &Asked) -> Response {
        let field = |name| asked.text(name).unwrap_or_default();
        let source = match field("head") {
            "eve:main" => FORK.into(),
            head => format!("refs/heads/{}", head.trim_start_matches("acme:")),
        };
        match self.open_pull(asked.user, (&source, field("base")), field("title"), field("body")) {
            Ok(number) => Response::new(201, &self.pull_in_full(number)),
            Err(refusal) => refusal,
        }
    }

    pub fn update_pull(&mut self, asked: &Asked, number: u64) -> Response {
        if let Some(Err(refusal)) =
            asked.text("base").map(|it| self.retarget(asked.user, number, it))
        {
            return refusal;
        }
        self.apply_edit(asked, number);
        ok(self.pull_in_full(number))
    }

    pub fn list_pulls(&self, asked: &Asked) -> Response {
        // GitHub ignores a `head` that names no owner.
        let head = asked.request.parameter("head").filter(|head| head.contains(':'));
        let base = asked.request.parameter("base");
        let fits = |number: &u64| {
            let pull = self.pull(*number);
            asked.wants_state(self.issue(*number).is_open())
                && head
                    .as_ref()
                    .is_none_or(|it| *it == format!("{}:{}", pull.owner(), pull.branch()))
                && base.as_ref().is_none_or(|base| *base == pull.base)
        };
        asked.page(self.pull_numbers().into_iter().rev().filter(fits), |it| self.pull_in_short(it))
    }

    /// A pull request as a list shows it.
    fn pull_in_short(&self, number: u64) -> Value {
        let (pull, url) = (self.pull(number), self.url(&format!("pulls/{number}")));
        let side = |owner: &str, branch: &str, commit: &str| {
            let repository = match owner {
                "acme" => shapes::repository(ID, &self.full_name()),
                _ => shapes::repository(ID + 1, &format!("{owner}/shop")),
            };
            let (label, user) = (format!("{owner}:{branch}"), shapes::user(owner));
            json!({"label": label, "ref": branch, "sha": commit, "user": user, "repo": repository})
        };
        let links = "self html issue comments commits statuses review_comments review_comment";
        let own = json!({
            "url": url, "_links": shapes::links(&url, links), "draft": false, "auto_merge": null,
            "head": side(pull.owner(), pull.branch(), &pull.head),
            "base": side("acme", &pull.base, &pull.base_tip),
            "merged_at": pull.merged_as.as_ref().and(self.issue(number).closed_at.as_ref()),
            // Until the merge, GitHub gives the commit of a trial merge here.
            "merge_commit_sha": pull.merged_as.clone().unwrap_or("f".repeat(40)),
        });
        let urls = "diff patch issue commits review_comments review_comment comments statuses";
        join(join(self.shared_fields(number), own), shapes::urls(&url, urls))
    }

    pub fn pull_in_full(&self, number: u64) -> Value {
        let (issue, pull) = (self.issue(number), self.pull(number));
        let is_known = pull.merged_as.is_none() && !self.settings.is_computing_mergeable;
        let state = match () {
            _ if !is_known => "unknown",
            _ if pull.has_conflict => "dirty",
            _ if self.is_outdated(number) => "behind",
            _ if !self.unmet_rules(number).is_empty() => "blocked",
            _ => "clean",
        };
        let merge = issue.timeline.iter().find(|event| matches!(event.kind, EventKind::Merged(_)));
        let more = json!({
            "merged": pull.merged_as.is_some(),
            "merged_by": merge.map(|event| shapes::user(&event.actor)),
            "mergeable": is_known.then_some(!pull.has_conflict), "mergeable_state": state,
            "comments": issue.comments().count(), "maintainer_can_modify": false,
            "review_comments": pull.reviews.iter().map(|it| it.comments.len()).sum::<usize>(),
            // These are not worked out.
            "commits": 1, "additions": 1, "deletions": 0, "changed_files": 1,
        });
        join(self.pull_in_short(number), more)
    }

    pub fn add_review(&mut self, id: u64, user: &str, number: u64, review: Review) {
        assert_ne!(self.issue(number).author, user, "nobody reviews their own pull request");
        let state = match review.verdict {
            Verdict::Approve => "APPROVED",
            Verdict::RequestChanges => "CHANGES_REQUESTED",
            Verdict::Comment => "COMMENTED",
        };
        self.touch(number);
        let pull = self.pull_mut(number);
        pull.reviews.push(StoredReview {
            id,
            user: Login { login: user.into() },
            state: state.into(),
            body: review.body,
            commit: Some(pull.head.clone()),
            comments: review.comments,
        });
    }

    /// The fields that a review and its comments share.
    fn review_fields(&self, number: u64, review: &StoredReview, links: &str) -> Value {
        let page = self.html_url(&format!("pull/{number}"));
        json!({
            "node_id": format!("PRR_{}", review.id), "user": shapes::user(&review.user.login),
            "author_association": self.association(&review.user.login), "commit_id": review.commit,
            "pull_request_url": self.url(&format!("pulls/{number}")),
            "_links": shapes::links(&page, links), "html_url": page,
        })
    }

    pub fn list_reviews(&self, asked: &Asked, number: u64) -> Response {
        asked.page(&self.pull(number).reviews, |review| {
            let own = json!({"id": review.id, "state": review.state, "body": review.body});
            join(self.review_fields(number, review, "html pull_request"), own)
        })
    }

    /// The comments of one review. Each one's hunk shows its file as if all of it were new.
    pub fn list_line_comments(&self, asked: &Asked, number: u64, id: &str) -> Response {
        let reviews = &self.pull(number).reviews;
        let Some(review) = reviews.iter().find(|review| review.id.to_string() == id) else {
            return not_found();
        };
        asked.page(review.comments.iter().zip(1..), |(LineComment { path, line, body }, place)| {
            let commit = review.commit.as_ref().unwrap();
            let file = self.git.run(&["show", &format!("{commit}:{path}")]);
            let added = String::from_iter(file.lines().take(*line).flat_map(|it| ["\n+", it]));
            let id = review.id * 100 + place;
            let own = json!({
                "id": id, "url": self.url(&format!("pulls/comments/{id}")), "body": body,
                "pull_request_review_id": review.id, "original_commit_id": commit,
                "path": path, "line": line, "position": line, "original_position": line,
                "diff_hunk": format!("@@ -0,0 +1,{} @@{added}", file.lines().count()),
                "created_at": LONG_AGO, "updated_at": LONG_AGO,
            });
            join(self.review_fields(number, review, "self html pull_request"), own)
        })
    }
}
