//! Merging without a queue.

use super::*;

impl Hub {
    /// The message of the answer to a merge of a pull request's head.
    #[track_caller]
    pub fn try_merge(&self, status: u16, number: u64, method: &str) -> String {
        let order = json!({"sha": self.pull(number).head, "merge_method": method});
        let answer = self.call(status, "PUT", &format!("pulls/{number}/merge"), order);
        answer["message"].as_str().unwrap().into()
    }

    /// Asks for a merge in the background, and returns the result.
    #[track_caller]
    pub fn merge_async(&self, number: u64) -> Value {
        let path = format!("pulls/{number}/merge-async");
        let pending = self.call(202, "PUT", &path, json!({"sha": self.pull(number).head}));
        self.get(&format!("{path}/{}", pending["details"]["uuid"].as_str().unwrap()))
    }
}

#[test]
fn each_unmet_rule_refuses_a_merge_in_githubs_words() {
    let hub = Hub::start();
    let (head, refusal) = (hub.propose("fix"), || hub.try_merge(405, 1, "squash"));
    let expected = "2 of 2 required status checks are expected.";
    assert_eq!(refusal(), format!("Repository rule violations found\n\n{expected}\n\n"));
    hub.set(|it| it.rules = Rules::Classic);
    hub.set_status(&head, "gateraft/qa", "failure", "");
    assert!(refusal().ends_with("checks have not succeeded: 1 expected and 1 failing."));
    hub.pass_gates(&head);
    hub.protect(Some(Protection::default().requiring("ci")));
    assert_eq!(refusal(), "Required status check \"ci\" is expected.");
    hub.add_check_run(&head, CheckRun::new("ci", None));
    assert_eq!(refusal(), "Required status check \"ci\" is in progress.");
    hub.add_check_run(&head, CheckRun::new("ci", Some("timed_out")));
    assert_eq!(refusal(), "Required status check \"ci\" is failing.");

    hub.protect(Some(Protection { required_approvals: 1, ..Protection::default() }));
    hub.review("eve", 1, Review::approve());
    assert!(refusal().starts_with("At least 1 approving review is required"));
    hub.review("bo", 1, Review::approve());
    hub.push_to_main(&[("news", "")]);
    assert!(refusal() == expected && hub.get("pulls/1")["mergeable_state"] == "behind");
    hub.pass_gates(&hub.update_branch(1));
    hub.call(409, "PUT", "pulls/1/merge", json!({"sha": head}));
    hub.set(|it| it.allowed_methods = vec![MergeMethod::Merge]);
    assert_eq!(refusal(), "Squash merges are not allowed on this repository.");
    hub.set(|it| it.is_computing_mergeable = true);
    assert!(
        refusal() == "Pull Request is not mergeable" && hub.get("pulls/1")["mergeable"].is_null()
    );
    hub.set(|it| it.is_computing_mergeable = false);

    hub.edit_pull(1, &format!("Fixes #{}.", hub.open_issue("eve", "A bug", "")));
    hub.try_merge(200, 1, "merge");
    assert!(hub.get("pulls/1")["merge_commit_sha"] == hub.tip("main") && !hub.issue(2).is_open);
}

#[test]
fn a_rebase_replays_what_is_no_merge_and_so_meets_a_conflict_that_a_merge_has_resolved() {
    let hub = Hub::start();
    hub.protect(None);
    hub.propose("clean");
    hub.propose("clash");
    hub.push_to_main(&[("clash", "other\n")]);
    hub.update_branch(1);
    hub.push("clean", "clean", &[("more", "")]);
    assert_eq!(hub.try_merge(405, 2, "squash"), "Pull Request is not mergeable");
    hub.as_bot("git checkout clash; git merge -X ours origin/main; git push").unwrap();

    hub.try_merge(200, 1, "rebase");

    assert_eq!(
        hub.git(&["log", "--format=%an %cn", "main"]),
        "ada forge\nada forge\nbo bo\nbot bot"
    );
    assert_eq!(hub.try_merge(405, 2, "rebase"), "This branch can't be rebased");
    hub.try_merge(200, 2, "squash");
    assert_eq!(hub.git(&["log", "-1", "--format=%s", "main"]), "clash (#2)");
}

#[test]
fn a_merge_in_the_background_checks_the_rules_later() {
    let hub = Hub::start();
    let head = hub.propose("fix");
    hub.propose("closed");
    hub.close_pull(2);
    assert_eq!(hub.merge_async(1)["status"], "failed");
    hub.pass_gates(&head);
    hub.set(|it| it.holds_async_merges = true);

    let pending = hub.merge_async(1);

    assert_eq!(hub.call(409, "PUT", "pulls/1/merge-async", json!({})), pending);
    hub.set(|it| it.holds_async_merges = false);
    let result =
        hub.get(&format!("pulls/1/merge-async/{}", pending["details"]["uuid"].as_str().unwrap()));
    assert!(result["status"] == "merged" && result["details"]["sha"] == hub.tip("main"));
    assert_eq!(hub.call(200, "PUT", "pulls/1/merge-async", json!({})), result);
    hub.call(400, "PUT", "pulls/2/merge-async", json!({}));
    hub.refusal(404, "pulls/1/merge-async/unknown");
}
