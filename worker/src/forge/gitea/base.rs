//! Gitea's branch protection, and the checks of its Actions.

use anyhow::Result;
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::Value;

use super::Gitea;
use crate::forge::api::{branch_path, segment, unless};
use crate::forge::rest::newest_checks;
use crate::forge::{BaseRules, Bases, MergeRules, OutsideCheck, OutsideChecks};

/// How Actions describes the failure of a job that was stopped, which says nothing of the change.
const CANCELLED: &str = "Has been cancelled";

#[derive(Default, Deserialize)]
struct Branch {
    commit: Value,
    protected: bool,
    required_approvals: u64,
    enable_status_check: bool,
    status_check_contexts: Option<Vec<String>>,
    user_can_push: bool,
    /// Only an administrator is told this.
    effective_branch_protection_name: String,
}

impl Branch {
    fn rules(&self) -> BaseRules {
        let required = match self.status_check_contexts.clone().filter(|all| !all.is_empty()) {
            _ if !self.enable_status_check => Vec::new(),
            Some(patterns) => patterns,
            None => vec!["*".into()],
        };
        let tip = self.commit["id"].as_str().map(Into::into);
        BaseRules { tip, is_protected: self.protected, required }
    }
}

impl Gitea {
    async fn branch(&self, name: &str) -> Result<Branch> {
        let branch = self.0.read(&format!("branches/{}", branch_path(name))).await;
        Ok(unless(&[404], branch)?.unwrap_or_default())
    }
}

#[async_trait]
impl Bases for Gitea {
    async fn rules(&self, base: &str) -> Result<BaseRules> {
        Ok(self.branch(base).await?.rules())
    }

    async fn merge_rules(&self, base: &str) -> Result<MergeRules> {
        let (branch, repository) = (self.branch(base).await?, self.0.read::<Value>("").await?);
        let needs_up_to_date = match &*branch.effective_branch_protection_name {
            _ if !branch.protected => Some(false),
            "" => None,
            name => {
                let rule =
                    self.0.read::<Value>(&format!("branch_protections/{}", segment(name))).await;
                unless(&[403, 404], rule)?.map(|rule| rule["block_on_outdated_branch"] == true)
            }
        };
        Ok(MergeRules {
            base: branch.rules(),
            has_queue: false,
            needs_up_to_date,
            takes_push: branch.user_can_push
                && !branch.enable_status_check
                && branch.required_approvals == 0,
            notices_push: repository["allow_manual_merge"] == true,
            fast_forwards: repository["allow_fast_forward_only_merge"] == true,
        })
    }

    async fn checks(&self, commit: &str) -> Result<OutsideChecks> {
        let mut checks = newest_checks(self.sorted_statuses(commit).await?);
        checks.iter_mut().filter(|it| it.description == CANCELLED).for_each(|it| it.passed = None);
        Ok(OutsideChecks { seen: checks, is_whole: true })
    }

    /// The status of a job of Actions leads to the job's page, which is `<the run's page>/jobs/<index>`.
    /// The site gives its log only in a public repository, and the API lists runs only for an owner.
    async fn output(&self, commit: &str, check: &OutsideCheck) -> Result<String> {
        let Some((run, page)) = check.url.as_deref().and_then(job_page) else {
            return Ok(String::new());
        };
        let public =
            self.0.log(&format!("/../../{}/actions/runs/{page}/logs", self.0.repository)).await?;
        if !public.is_empty() {
            return Ok(public);
        }
        let list = async |path: &str, query: &[(&str, &str)], field: &str| {
            let items =
                |mut page: Value| serde_json::from_value(page[field].take()).unwrap_or_default();
            let all = self.0.list_from_pages::<_, Value>(path, query, 1, items).await;
            anyhow::Ok(unless(&[403, 404], all)?.unwrap_or_default())
        };
        let has_page =
            |it: &&Value, end: &str| it["html_url"].as_str().is_some_and(|it| it.ends_with(end));
        let runs = list("actions/runs", &[("head_sha", commit)], "workflow_runs").await?;
        let Some(run) = runs.iter().find(|it| has_page(it, &format!("/runs/{run}"))) else {
            return Ok(String::new());
        };
        let jobs = list(&format!("actions/runs/{}/jobs", run["id"]), &[], "jobs").await?;
        match jobs.iter().find(|it| has_page(it, page)) {
            Some(job) => self.0.log(&format!("actions/jobs/{}/logs", job["id"])).await,
            None => Ok(String::new()),
        }
    }
}

/// The run's number and `<run>/jobs/<index>`. Any writer can set the address, so nothing else of it is followed.
fn job_page(url: &str) -> Option<(&str, &str)> {
    let page = url.split_once("/actions/runs/")?.1;
    let (run, job) = page.split_once("/jobs/")?;
    [run, job].iter().all(|it| it.parse::<u64>().is_ok()).then_some((run, page))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_leads_only_to_the_log_of_a_job() {
        assert_eq!(job_page("/acme/shop/actions/runs/7/jobs/0"), Some(("7", "7/jobs/0")));
        assert_eq!(job_page("/acme/shop/actions/runs/7/jobs/../../../../../other/raw/x?"), None);
    }
}
