//! GitHub's branch protection, rulesets, check runs and merge queue.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use gateraft_proto::v1::queue_place;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::GitHub;
use crate::forge::api::{Rejected, branch_path, segment, unless};
use crate::forge::rest::newest_checks;
use crate::forge::{
    BaseRules, Bases, ForgeMerge, MergeRules, OutsideCheck, OutsideChecks, Unavailable,
};

/// The kinds of rule that a fast-forward push of our own commits never breaks.
const HARMLESS_RULES: [&str; 4] =
    ["creation", "deletion", "non_fast_forward", "copilot_code_review"];
/// How often, a second apart, one attempt asks what has become of its request to the merge queue.
const LOOKS_AT_REQUEST: usize = 10;
const CHECK_RUN_PAGES: usize = 10;
const ANNOTATION_PAGES: usize = 1;

/// A branch with its classic protection, and the rules that rulesets add.
#[derive(Default)]
struct Protection {
    branch: Value,
    rules: Vec<Value>,
}

#[derive(Deserialize)]
struct CheckRuns {
    check_runs: Vec<CheckRun>,
}

#[derive(Deserialize)]
struct CheckRun {
    id: u64,
    name: String,
    conclusion: Option<String>,
    html_url: Option<String>,
    output: Output,
}

#[derive(Deserialize)]
struct Output {
    title: Option<String>,
    summary: Option<String>,
    text: Option<String>,
}

#[derive(Deserialize)]
struct Annotation {
    path: String,
    start_line: u32,
    annotation_level: Option<String>,
    message: Option<String>,
}

impl Protection {
    fn parameters<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Value> {
        self.rules.iter().filter(move |rule| rule["type"] == kind).map(|rule| &rule["parameters"])
    }

    fn classic_checks(&self) -> impl Iterator<Item = &Value> {
        let checks = &self.branch["protection"]["required_status_checks"];
        let contexts =
            checks["contexts"].as_array().filter(|_| checks["enforcement_level"] != "off");
        contexts.into_iter().flatten()
    }

    fn base_rules(&self) -> BaseRules {
        let lists =
            self.parameters("required_status_checks").map(|it| &it["required_status_checks"]);
        let of_rulesets = lists.filter_map(Value::as_array).flatten().map(|it| &it["context"]);
        let names = self.classic_checks().chain(of_rulesets).filter_map(Value::as_str);
        BaseRules {
            tip: self.branch["commit"]["sha"].as_str().map(Into::into),
            is_protected: self.branch["protected"] == true || !self.rules.is_empty(),
            required: names.map(globset::escape).collect(),
        }
    }
}

impl GitHub {
    async fn protection(&self, base: &str) -> Result<Protection> {
        let path = format!("branches/{}", branch_path(base));
        // A branch that is missing now may be back in a moment, so that is not remembered.
        let branch = async { unless(&[404], self.0.read(&path).await) };
        let Some(branch) = self.0.if_allowed(&path, branch).await?.flatten() else {
            return Ok(Protection::default());
        };
        // A private repository on the free plan has no rulesets, and refuses this.
        let path = format!("rules/{path}");
        let rules = self.0.if_allowed(&path, self.0.list(&path, &[])).await?.unwrap_or_default();
        Ok(Protection { branch, rules })
    }

    async fn check_runs(&self, commit: &str) -> Result<Option<Vec<CheckRun>>> {
        let path = format!("commits/{commit}/check-runs");
        // A fine-grained token can read them only in a public repository.
        let runs =
            self.0.list_from_pages(&path, &[], CHECK_RUN_PAGES, |it: CheckRuns| it.check_runs);
        self.0.if_allowed("check-runs", runs).await
    }
}

#[async_trait]
impl Bases for GitHub {
    async fn rules(&self, base: &str) -> Result<BaseRules> {
        Ok(self.protection(base).await?.base_rules())
    }

    async fn merge_rules(&self, base: &str) -> Result<MergeRules> {
        let protection = self.protection(base).await?;
        let is_strict = |it: &Value| {
            it["strict_required_status_checks_policy"] == true
                && it["required_status_checks"].as_array().is_some_and(|all| !all.is_empty())
        };
        let needs_up_to_date = if protection.parameters("required_status_checks").any(is_strict) {
            Some(true)
        } else if protection.classic_checks().next().is_some() {
            // Only an administrator or an App may read this, and by default no rule binds the former.
            let path = format!("branches/{}/protection", segment(base));
            let classic = self.0.read_if_allowed::<Value>(&path).await?;
            let binds = |it: &Value| it["enforce_admins"]["enabled"] == true || self.0.is_app();
            classic.map(|it| it["required_status_checks"]["strict"] == true && binds(&it))
        } else {
            (!protection.branch.is_null()).then_some(false)
        };
        let Protection { branch, rules } = &protection;
        let has_classic =
            branch["protection"]["enabled"].as_bool().unwrap_or(branch["protected"] != false);
        let is_harmless = |rule: &Value| HARMLESS_RULES.iter().any(|kind| rule["type"] == *kind);
        Ok(MergeRules {
            base: protection.base_rules(),
            has_queue: protection.parameters("merge_queue").next().is_some(),
            needs_up_to_date,
            takes_push: !has_classic && rules.iter().all(is_harmless),
            notices_push: true,
            fast_forwards: false,
        })
    }

    async fn checks(&self, commit: &str) -> Result<OutsideChecks> {
        let mut checks = newest_checks(self.0.statuses(commit).await?);
        let runs = self.check_runs(commit).await?;
        let (is_whole, mut runs) = (runs.is_some(), runs.unwrap_or_default());
        runs.sort_by_key(|run| (run.name.clone(), std::cmp::Reverse(run.id)));
        runs.dedup_by(|older, newer| older.name == newer.name);
        checks.extend(runs.into_iter().map(
            |CheckRun { id, name, conclusion, html_url, output }| {
                let passed = match conclusion.as_deref() {
                    Some("success" | "neutral" | "skipped") => Some(true),
                    Some("failure" | "timed_out") => Some(false),
                    _ => None,
                };
                let texts = [output.title, output.summary, output.text].into_iter().flatten();
                let description = Vec::from_iter(texts).join("\n");
                OutsideCheck { name, passed, description, url: html_url, run: Some(id) }
            },
        ));
        Ok(OutsideChecks { seen: checks, is_whole })
    }

    async fn output(&self, _: &str, check: &OutsideCheck) -> Result<String> {
        let Some(id) = check.run else { return Ok(String::new()) };
        let path = format!("check-runs/{id}/annotations");
        let annotations =
            self.0.list_from_pages(&path, &[], ANNOTATION_PAGES, |it: Vec<Annotation>| it);
        let annotations = unless(&[403, 404], annotations.await)?.unwrap_or_default().into_iter();
        let failures = annotations.filter(|it| it.annotation_level.as_deref() == Some("failure"));
        let line = |it: Annotation| {
            format!("{}:{}: {}\n", it.path, it.start_line, it.message.unwrap_or_default())
        };
        // A job of GitHub Actions has the id of its check run. Any other check has no log there.
        Ok(String::from_iter(failures.map(line))
            + &self.0.log(&format!("actions/jobs/{id}/logs")).await?)
    }

    async fn enqueue(&self, number: u64, commit: &str) -> Result<ForgeMerge> {
        let path = format!("pulls/{number}/merge-async");
        let request = json!({"sha": commit, "merge_action": "merge_queue"});
        let mut result: Value = match self.0.write(reqwest::Method::PUT, &path, request).await {
            Ok(answer) => self.0.parse(&path, &answer)?,
            Err(error) => match error.downcast_ref() {
                // It has failed at once, or an earlier request is still under way.
                Some(Rejected { status: 400 | 409, body, .. }) => body.clone(),
                Some(Rejected { status: 403 | 422, said, .. }) => {
                    return self.explain_refusal(number, said).await;
                }
                _ => return Err(error),
            },
        };
        for _ in 0..LOOKS_AT_REQUEST {
            let detail = |name: &str| result["details"][name].as_str().unwrap_or_default();
            match result["status"].as_str() {
                Some("enqueued") => return Ok(ForgeMerge::Enqueued),
                Some("merged") => return Ok(ForgeMerge::Done(Some(detail("sha").into()))),
                Some("pending") => sleep(Duration::from_secs(1)).await,
                _ => return self.explain_refusal(number, detail("message")).await,
            }
            result = self.0.read(&format!("{path}/{}", segment(detail("uuid")))).await?;
        }
        Err(Unavailable::because("GitHub has yet to put the pull request in its merge queue")
            .into())
    }

    async fn is_queued(&self, number: u64) -> Result<bool> {
        let events = self.0.list::<Value>(&format!("issues/{number}/timeline"), &[]).await?;
        let mut kinds = events.iter().filter_map(|event| event["event"].as_str());
        Ok(kinds.rfind(|kind| kind.ends_with("_merge_queue")) != Some("removed_from_merge_queue"))
    }

    async fn queue_commits(&self, base: &str, number: u64) -> Result<Vec<queue_place::At>> {
        let folder = format!("gh-readonly-queue/{base}/");
        // One answer serves every pull request, and is the same while the queue stands still.
        let path = format!("git/matching-refs/heads/{}", branch_path(folder.trim_end_matches('/')));
        let refs = self.0.read_if_allowed::<Vec<Value>>(&path).await?.unwrap_or_default();
        let at = |found: &Value| {
            let branch = found["ref"].as_str()?.strip_prefix("refs/heads/")?;
            let parent = branch.strip_prefix(&format!("{folder}pr-{number}-"))?.into();
            let commit = found["object"]["sha"].as_str()?.into();
            Some(queue_place::At { commit, parent, branch: branch.into() })
        };
        Ok(refs.iter().filter_map(at).collect())
    }
}
