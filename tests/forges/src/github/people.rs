//! What people do on the stand-in.

use std::path::PathBuf;

use super::checks::StoredStatus;
use super::repository::FORK;
use super::{FakeGitHub, TOKEN, shapes};
use crate::git::Git;
use crate::*;

impl FakeGitHub {
    fn push_as(&self, user: &str, start: &str, target: &str, files: Files) -> String {
        let url = self.git_url();
        self.checkout.reset(&Git(self.git_folder()), &url, start);
        let commit = self.checkout.push(user, &url, target, files);
        self.with(|_| commit)
    }
}

impl Forge for FakeGitHub {
    fn name(&self) -> &'static str {
        "GitHub"
    }

    fn api(&self) -> &Api {
        &self.api
    }

    fn api_url(&self) -> String {
        format!("{}/api/v3", self.api.origin())
    }

    fn token(&self) -> String {
        TOKEN.into()
    }

    fn git_url(&self) -> String {
        self.git_folder().to_str().unwrap().into()
    }

    fn git_variables(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    fn git_folder(&self) -> PathBuf {
        self.state().repository.git.0.clone()
    }

    /// Only the API stops, since the git remote is a folder.
    fn stop(&self) {
        self.api.stop();
    }

    fn start_again(&self) {
        self.api.listen();
    }

    fn protect(&self, protection: Option<Protection>) {
        self.with(|repository| repository.protection = protection);
    }

    fn set_access(&self, user: &str, access: Access) {
        self.with(|repository| repository.access.insert(user.into(), access));
    }

    fn rename_repository(&self, name: &str) {
        self.with(|repository| repository.names.push(name.into()));
    }

    fn push(&self, start: &str, branch: &str, files: Files) -> String {
        self.push_as("ada", start, &format!("refs/heads/{branch}"), files)
    }

    fn push_to_main(&self, files: Files) -> String {
        self.push_as("bo", "main", "refs/heads/main", files)
    }

    fn push_to_fork(&self, start: &str, files: Files) -> String {
        self.push_as("eve", start, FORK, files)
    }

    fn open_pull(&self, branch: &str, title: &str, body: &str) -> u64 {
        let source = format!("refs/heads/{branch}");
        self.with(|repository| repository.open_pull("ada", (&source, "main"), title, body)).unwrap()
    }

    fn open_pull_from_fork(&self, title: &str, body: &str) -> u64 {
        self.with(|repository| repository.open_pull("eve", (FORK, "main"), title, body)).unwrap()
    }

    fn pull(&self, number: u64) -> PullRequest {
        self.with(|repository| {
            let (issue, pull) = (repository.issue(number), repository.pull(number));
            PullRequest {
                title: issue.title.clone(),
                body: issue.body.clone(),
                head: pull.head.clone(),
                branch: pull.branch().into(),
                base: pull.base.clone(),
                state: match &pull.merged_as {
                    Some(commit) => PullState::Merged(commit.clone()),
                    None if issue.is_open() => PullState::Open,
                    None => PullState::Closed,
                },
            }
        })
    }

    fn pull_count(&self) -> usize {
        self.with(|repository| repository.pull_numbers().len())
    }

    fn edit_pull(&self, number: u64, body: &str) {
        self.with(|repository| repository.set_body(number, body));
    }

    fn retarget(&self, number: u64, base: &str) {
        self.with(|repository| repository.retarget("ada", number, base)).unwrap();
    }

    fn close_pull(&self, number: u64) {
        self.with(|repository| repository.set_open("ada", number, false));
    }

    fn merge(&self, number: u64, method: MergeMethod) -> String {
        let merged = self.with(|repository| {
            let onto = repository.tip(&repository.pull(number).base)?;
            let commit = repository.merge_commit(number, &onto, method)?;
            let is_open = repository.issue(number).is_open();
            (is_open && repository.land("bo", number, &onto, &commit)).then_some(commit)
        });
        merged.expect("the pull request cannot be merged")
    }

    fn update_branch(&self, number: u64) -> String {
        self.with(|repository| {
            let (pull, git) = (repository.pull(number), &repository.git);
            let tree = repository.merged_tree(&pull.head, &pull.base_tip).expect("they conflict");
            let message = format!("Merge branch '{}' into {}", pull.base, pull.branch());
            let parents = ["-p", &pull.head, "-p", &pull.base_tip];
            let commit = git.run(&[["commit-tree", &tree, "-m", &message], parents].concat());
            git.run(&["update-ref", &pull.source, &commit, &pull.head]);
            commit
        })
    }

    fn review(&self, user: &str, number: u64, review: Review) -> u64 {
        let id = self.with(|repository| repository.next_id());
        self.review_with_id(id, user, number, review);
        id
    }

    fn dismiss_review(&self, number: u64, id: u64) {
        self.with(|repository| {
            let reviews = &mut repository.pull_mut(number).reviews;
            reviews.iter_mut().find(|review| review.id == id).unwrap().state = "DISMISSED".into();
        });
    }

    fn statuses(&self, commit: &str) -> Vec<Status> {
        let all = self.with(|repository| repository.statuses.clone());
        let read = |StoredStatus { context, state, description, .. }| Status {
            name: context,
            state,
            description,
        };
        all.into_iter().filter(|status| status.sha == commit).map(read).collect()
    }

    fn set_status(&self, commit: &str, name: &str, state: &str, description: &str) {
        let status = StoredStatus {
            context: name.into(),
            state: state.into(),
            description: description.into(),
            sha: commit.into(),
            target_url: None,
            creator: "ada".into(),
            created_at: shapes::now(),
        };
        self.with(|repository| repository.statuses.push(status));
    }

    fn open_issue(&self, user: &str, title: &str, body: &str) -> u64 {
        self.state().repository.add_issue(user, title, body, None)
    }

    fn issue(&self, number: u64) -> Issue {
        self.with(|repository| {
            let issue = repository.issue(number);
            let comments = issue.comments().map(|(event, body)| Comment {
                id: event.id,
                author: event.actor.clone(),
                body: body.clone(),
            });
            Issue {
                title: issue.title.clone(),
                body: issue.body.clone(),
                is_open: issue.is_open(),
                labels: issue.labels.clone(),
                comments: comments.collect(),
            }
        })
    }

    fn edit_issue(&self, _: &str, number: u64, body: &str) {
        self.state().repository.set_body(number, body);
    }

    fn rename_issue(&self, user: &str, number: u64, title: &str) {
        self.state().repository.set_title(user, number, title);
    }

    fn close_issue(&self, user: &str, number: u64) {
        self.state().repository.set_open(user, number, false);
    }

    fn create_label(&self, name: &str) {
        self.state().repository.create_label(name);
    }

    /// Anyone can label here, as on GitHub with the role `triage` or through an issue template.
    fn label(&self, user: &str, number: u64, name: &str) {
        self.state().repository.set_label(user, number, name, true);
    }

    fn unlabel(&self, user: &str, number: u64, name: &str) {
        self.state().repository.set_label(user, number, name, false);
    }

    fn comment(&self, user: &str, number: u64, body: &str) -> u64 {
        self.state().repository.add_comment(user, number, body)
    }
}
