//! A stand-in for GitHub's API, on loopback and over a real git repository. It models what GitHub
//! documents, and the wording that its users have reported. `tests/external/openapi` checks its
//! answers against GitHub's OpenAPI description.

mod app;
mod checks;
mod gateway;
mod graphql;
mod hook;
mod issues;
mod key;
mod merging;
mod people;
mod protection;
mod pulls;
mod queue;
mod recording;
mod repository;
mod routes;
mod saved;
mod settings;
mod shapes;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

pub use self::app::{APP_ID, APP_LOGIN, INSTALLATION_ID};
pub use self::checks::{Annotation, CheckRun};
use self::gateway::Gateway;
pub use self::key::{app_key, sign_as_app};
pub use self::queue::QueueEntry;
use self::recording::Recording;
use self::repository::Repository;
pub use self::saved::Saved;
pub use self::settings::{Rules, Settings};
use crate::git::Checkout;
use crate::{Api, Review};

/// The personal access token of `bot`.
pub const TOKEN: &str = "open-sesame-4711";

pub struct FakeGitHub {
    api: Api,
    /// The other host, to which a request for a job's log is redirected.
    _log_store: Api,
    state: Arc<Mutex<State>>,
    checkout: Checkout,
}

struct State {
    gateway: Gateway,
    repository: Repository,
}

impl FakeGitHub {
    /// Serves a bare repository that has a `main`, and gives it a `pre-receive` hook.
    pub fn start(remote: PathBuf) -> Self {
        let repository = Repository::new(remote);
        let state = Arc::new(Mutex::new(State { gateway: Gateway::default(), repository }));
        let shared = state.clone();
        let log_store = Api::start(move |request, _| {
            Some(shared.lock().unwrap().repository.serve_log(request))
        });
        state.lock().unwrap().repository.log_store = log_store.origin();
        let (shared, recording) = (state.clone(), Recording::start());
        let api = Api::start(move |request, fault| {
            let State { gateway, repository } = &mut *shared.lock().unwrap();
            let response = gateway.answer(repository, request, fault);
            recording.add(request, &response);
            Some(response)
        });
        Self { api, _log_store: log_store, state, checkout: Checkout::new() }
    }

    /// Changes how it behaves from now on.
    pub fn set(&self, change: impl FnOnce(&mut Settings)) {
        self.with(|repository| change(&mut repository.settings));
    }

    /// Adds a review with a chosen id. A review that was drafted first can be submitted last.
    pub fn review_with_id(&self, id: u64, user: &str, number: u64, review: Review) {
        self.with(|repository| repository.add_review(id, user, number, review));
    }

    /// Adds a check run, and returns its id. It hides an earlier run that has its name.
    pub fn add_check_run(&self, commit: &str, run: CheckRun) -> u64 {
        self.with(|repository| repository.add_check_run(commit, run))
    }

    /// For each download of a job's log, whether it came with an `authorization` header.
    pub fn log_downloads(&self) -> Vec<bool> {
        self.with(|repository| repository.log_downloads.clone())
    }

    /// The merge queue, starting with the entry that merges next.
    pub fn queue(&self) -> Vec<QueueEntry> {
        self.with(|repository| repository.queue.clone())
    }

    /// Has `ada` add a pull request to the merge queue.
    pub fn enqueue(&self, number: u64) {
        self.with(|repository| repository.enqueue("ada", number)).unwrap();
    }

    /// Has `ada` take a pull request out of the merge queue.
    pub fn dequeue(&self, number: u64) {
        self.with(|repository| repository.dequeue("ada", number));
    }

    /// Has a person delete a comment.
    pub fn delete_comment(&self, id: u64) {
        assert_eq!(self.with(|repository| repository.delete_comment(id)).status, 204);
    }

    /// How many calls have counted against the primary rate limit. A 304 does not.
    pub fn counted_calls(&self) -> usize {
        self.state().gateway.counted_calls
    }

    /// How many calls came while a rate limit lasted.
    pub fn early_calls(&self) -> usize {
        self.state().gateway.early_calls
    }

    /// The tokens that the App has been given, oldest first.
    pub fn app_tokens(&self) -> Vec<String> {
        self.state().gateway.app.tokens.iter().map(|(token, _)| token.clone()).collect()
    }

    /// Ends the life of each token that the App has now, whatever it was told.
    pub fn revoke_app_tokens(&self) {
        self.state().gateway.app.revoke_tokens();
    }

    pub fn save(&self) -> Saved {
        self.with(|repository| repository.save())
    }

    /// Takes over the pull requests and statuses of an earlier stand-in.
    pub fn load(&self, saved: Saved) {
        self.with(|repository| repository.load(saved));
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Acts on the repository. GitHub's background work is done before and after.
    fn with<T>(&self, action: impl FnOnce(&mut Repository) -> T) -> T {
        let repository = &mut self.state().repository;
        repository.catch_up();
        let result = action(repository);
        repository.catch_up();
        result
    }
}
