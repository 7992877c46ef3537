//! The protection of `main`: what it refuses, and how a ruleset and a classic rule each show it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Rules;
use super::checks::Outcome;
use super::repository::Repository;
use super::routes::{Asked, ok, refusal};
use super::shapes::{self, join};
use crate::http::Response;
use crate::{Access, MergeMethod, Protection};

impl Repository {
    fn protection_of(&self, branch: &str) -> Option<&Protection> {
        self.protection.as_ref().filter(|_| branch == "main")
    }

    fn protection_by(&self, rules: Rules, branch: &str) -> Option<&Protection> {
        self.protection_of(branch).filter(|_| self.settings.rules == rules)
    }

    /// The method of the branch's merge queue, if it has one.
    pub fn queue_method(&self, branch: &str) -> Option<MergeMethod> {
        self.protection_of(branch).and(self.settings.merge_queue)
    }

    /// How each check that `main` requires stands on a commit.
    pub fn required_checks(&self, commit: &str) -> Vec<(&str, Outcome)> {
        let names = self.protection.iter().flat_map(|it| &it.required_statuses);
        names.map(|name| (name.as_str(), self.outcome(commit, name))).collect()
    }

    /// Whether a pull request is behind a base that does not allow that. A merge queue does.
    pub fn is_outdated(&self, number: u64) -> bool {
        let pull = self.pull(number);
        let is_strict = |it: &Protection| it.must_be_up_to_date && !it.required_statuses.is_empty();
        pull.is_behind
            && self.protection_of(&pull.base).is_some_and(is_strict)
            && self.queue_method(&pull.base).is_none()
    }

    /// A sentence for each rule on reviews and checks that a pull request does not meet.
    pub fn unmet_rules(&self, number: u64) -> Vec<String> {
        let pull = self.pull(number);
        let Some(protection) = self.protection_of(&pull.base) else { return Vec::new() };
        let mut checks = self.required_checks(&pull.head);
        // GitHub does not say that a branch is behind. It says that every check is still to come.
        if self.is_outdated(number) {
            checks.iter_mut().for_each(|(_, outcome)| *outcome = Outcome::Expected);
        }
        let reviews = self.missing_reviews(number, protection.required_approvals);
        reviews.into_iter().chain(missing_checks(&checks)).collect()
    }

    fn missing_reviews(&self, number: u64, required: usize) -> Option<String> {
        let counted = self.pull(number).reviews.iter().filter(|review| {
            review.state != "COMMENTED" && self.has_access(&review.user.login, Access::Write)
        });
        let newest: BTreeMap<_, _> = counted.map(|it| (&it.user.login, &*it.state)).collect();
        let count = |state| newest.values().filter(|it| **it == state).count();
        let start = match (required, count("CHANGES_REQUESTED")) {
            (0, _) => return None,
            (_, 1) => "1 review requesting changes".into(),
            (_, against @ 2..) => format!("{against} reviews requesting changes"),
            _ if count("APPROVED") >= required => return None,
            (1, _) => "At least 1 approving review is required".into(),
            _ => format!("At least {required} approving reviews are required"),
        };
        Some(format!("{start} by reviewers with write access."))
    }

    /// Checks a merge that does not go through the merge queue. The error is GitHub's message.
    pub fn check_direct_merge(&self, number: u64) -> Result<(), String> {
        let mut unmet = self.unmet_rules(number);
        if self.queue_method(&self.pull(number).base).is_some() {
            unmet.insert(0, "Changes must be made through the merge queue".into());
        }
        self.refuse_for(&unmet)
    }

    pub fn refuse_for(&self, unmet: &[String]) -> Result<(), String> {
        match self.settings.rules {
            _ if unmet.is_empty() => Ok(()),
            Rules::Ruleset => {
                Err(format!("Repository rule violations found\n\n{}\n\n", unmet.join("\n\n")))
            }
            Rules::Classic => Err(unmet.join(" ")),
        }
    }

    /// A branch. Anyone can read it, but it has no `strict`, and nothing of a ruleset's rules.
    pub fn show_branch(&self, name: &str) -> Response {
        let Some(commit) = self.tip(name) else { return refusal(404, "Branch not found") };
        let classic = self.protection_by(Rules::Classic, name);
        let required = classic.map_or(&[][..], |it| &it.required_statuses);
        let level =
            json!({"enforcement_level": if required.is_empty() { "off" } else { "everyone" }});
        let url = self.url(&format!("branches/{name}"));
        ok(json!({
            "name": name,
            "commit": self.show_commit(&commit),
            "protected": self.protection_of(name).is_some(),
            "protection": {
                "enabled": classic.is_some(),
                "required_status_checks": join(status_checks(required), level),
            },
            "protection_url": format!("{url}/protection"),
            "_links": {"self": url, "html": self.html_url(&format!("tree/{name}"))},
        }))
    }

    fn show_commit(&self, commit: &str) -> Value {
        let fields = self.git.run(&["log", "-1", "--format=%T%n%P%n%B", commit]);
        let mut fields = fields.splitn(3, '\n');
        let [tree, parents, message] = [(); 3].map(|()| fields.next().unwrap_or_default());
        let object = |sha: &str| json!({"sha": sha, "url": self.url(&format!("commits/{sha}"))});
        let url = self.url(&format!("commits/{commit}"));
        let details = json!({
            "node_id": "C_1", "author": null, "committer": null,
            "parents": Value::from_iter(parents.split_whitespace().map(object)),
            "commit": {
                "url": url, "message": message, "tree": object(tree),
                "author": null, "committer": null, "comment_count": 0,
            },
        });
        join(join(object(commit), details), shapes::urls(&url, "html comments"))
    }

    pub fn show_classic_protection(&self, asked: &Asked, name: &str) -> Response {
        let is_exempt = self.settings.exempts_bot_as_administrator;
        if !self.has_access(asked.user, Access::Admin) && !is_exempt {
            return asked.forbidden();
        }
        let Some(protection) = self.protection_by(Rules::Classic, name) else {
            let is_there = self.tip(name).is_some();
            return refusal(
                404,
                if is_there { "Branch not protected" } else { "Branch not found" },
            );
        };
        let url = self.url(&format!("branches/{name}/protection"));
        let strict = json!({"strict": protection.must_be_up_to_date});
        ok(json!({
            "url": url,
            "required_status_checks": join(status_checks(&protection.required_statuses), strict),
            "required_pull_request_reviews": {
                "required_approving_review_count": protection.required_approvals,
                "dismiss_stale_reviews": false,
                "require_code_owner_reviews": false,
            },
            "enforce_admins": {"url": format!("{url}/enforce_admins"), "enabled": !is_exempt},
        }))
    }

    /// The rules of rulesets. A classic rule is not among them.
    pub fn list_rules(&self, asked: &Asked, name: &str) -> Response {
        let mut rules = Vec::new();
        if let Some(protection) = self.protection_by(Rules::Ruleset, name) {
            let methods = self.settings.allowed_methods.iter().map(|method| method.name());
            let reviews = json!({
                "required_approving_review_count": protection.required_approvals,
                "allowed_merge_methods": Value::from_iter(methods),
                "dismiss_stale_reviews_on_push": false, "require_code_owner_review": false,
                "require_last_push_approval": false, "required_review_thread_resolution": false,
            });
            let required = protection.required_statuses.iter().map(|name| json!({"context": name}));
            let checks = json!({
                "required_status_checks": Value::from_iter(required),
                "strict_required_status_checks_policy": protection.must_be_up_to_date,
            });
            let has_checks = !protection.required_statuses.is_empty();
            rules.extend((!self.settings.allows_pushes).then_some(("pull_request", reviews)));
            rules.extend(has_checks.then_some(("required_status_checks", checks)));
            rules.extend(self.settings.merge_queue.map(|it| ("merge_queue", queue_parameters(it))));
        }
        asked.page(rules, |(kind, parameters)| {
            json!({
                "type": kind, "parameters": parameters, "ruleset_id": 1,
                "ruleset_source_type": "Repository", "ruleset_source": self.full_name(),
            })
        })
    }
}

fn status_checks(names: &[String]) -> Value {
    let checks = names.iter().map(|name| json!({"context": name, "app_id": null}));
    json!({"contexts": names, "checks": Value::from_iter(checks)})
}

fn queue_parameters(method: MergeMethod) -> Value {
    json!({
        "merge_method": method.name().to_uppercase(), "grouping_strategy": "ALLGREEN",
        "check_response_timeout_minutes": 60, "max_entries_to_build": 100,
        "min_entries_to_merge": 1, "max_entries_to_merge": 100,
        "min_entries_to_merge_wait_minutes": 0,
    })
}

/// GitHub's sentence on the required checks that have not passed, if there are any.
fn missing_checks(checks: &[(&str, Outcome)]) -> Option<String> {
    let missing: Vec<_> =
        checks.iter().filter(|(_, outcome)| *outcome != Outcome::Passed).collect();
    let mut counts = BTreeMap::new();
    missing.iter().for_each(|(_, outcome)| *counts.entry(outcome.word()).or_insert(0) += 1);
    let start = format!("{} of {} required status checks", missing.len(), checks.len());
    Some(match missing[..] {
        [] => return None,
        [(name, outcome)] => format!("Required status check \"{name}\" is {}.", outcome.word()),
        [(_, outcome), ..] if counts.len() == 1 => format!("{start} are {}.", outcome.word()),
        _ => {
            let counts = counts.iter().map(|(word, count)| format!("{count} {word}"));
            format!("{start} have not succeeded: {}.", Vec::from_iter(counts).join(" and "))
        }
    })
}
