//! The stand-in's pull requests and statuses, as a release's fixtures hold them.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::pulls::{Pull, StoredReview};
use super::repository::Repository;

/// The lines of a fixture's two files. Old fixtures never change, so a field may only be added.
pub struct Saved {
    /// The first has the number 1, and no number is left out.
    pub pulls: Vec<Value>,
    pub statuses: Vec<Value>,
}

#[derive(Serialize, Deserialize)]
struct SavedPull {
    title: String,
    body: String,
    source: String,
    head: String,
    base: String,
    is_closed: bool,
    merged_as: Option<String>,
    reviews: Vec<StoredReview>,
}

impl Repository {
    pub fn save(&self) -> Saved {
        let save = |number| {
            let issue = self.issue(number);
            let Pull { source, head, base, merged_as, reviews, .. } = self.pull(number).clone();
            let (title, body, is_closed) =
                (issue.title.clone(), issue.body.clone(), !issue.is_open());
            json!(SavedPull { title, body, source, head, base, is_closed, merged_as, reviews })
        };
        let statuses = self.statuses.iter().map(|status| json!(status)).collect();
        Saved { pulls: self.numbers().map(save).collect(), statuses }
    }

    pub fn load(&mut self, saved: Saved) {
        assert!(self.issues.is_empty(), "the saved pull requests would get other numbers");
        self.statuses = serde_json::from_value(saved.statuses.into()).unwrap();
        for saved in serde_json::from_value::<Vec<_>>(saved.pulls.into()).unwrap() {
            let SavedPull { title, body, source, head, base, is_closed, merged_as, reviews } =
                saved;
            let pull = Pull { source, head, base, merged_as, reviews, ..Pull::default() };
            let (head, base_tip) = (pull.head.clone(), self.tip(&pull.base).unwrap());
            let number = self.add_issue("bot", &title, &body, Some(pull));
            self.move_pull(number, &head, &base_tip);
            self.set_open("bot", number, !is_closed);
        }
    }
}
