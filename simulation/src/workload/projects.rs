//! The config that people apply to a project, as the run's parameters shape it.

use gateraft_proto::v1::*;

use super::{PROJECTS, Person, call_until_answered, has_newest_format};
use crate::fakes::forge::{self as fake_forge, ForgeKind};
use crate::params::LABEL;
use crate::world::world;

impl Person<'_> {
    pub(super) async fn apply(&mut self, name: &str) {
        let parallel = world().params.parallel;
        self.apply_with(name, parallel).await;
    }

    pub(super) async fn apply_with(&mut self, name: &str, parallel: u32) {
        let params = world().params.clone();
        let tool = AgentTool {
            program: Some(agent_tool::Program::Run("agent".into())),
            ..Default::default()
        };
        let gate = |&name: &&str| {
            let review = Review { agent: Some(tool.clone()), instructions: "Review it.".into() };
            let (kind, retries) = match params.reviewed == Some(name) {
                true => (check::Kind::Review(review), 0),
                false => (check::Kind::Run("check".into()), params.check_retries),
            };
            let check =
                Check { name: "check".into(), kind: Some(kind), retries, ..Default::default() };
            let labels = (params.labelled == Some(name)).then(|| LABEL.into());
            Gate { name: name.into(), checks: vec![check], labels: labels.into_iter().collect() }
        };
        let has_fallback = params.has_fallback && has_newest_format();
        // At times a person turns stacks off for a while.
        let is_scripted = params.forge.is_some() && world().scenario.is_some();
        let stack = params.stacks && has_newest_format() && (is_scripted || world().chance(0.9));
        let settings = GitHub {
            repository: "acme/shop".into(),
            api_url: Some("https://forge.example".into()),
            poll_interval_ms: Some(1_000),
            ..Default::default()
        };
        let is_gitea = params.forge.map(|forge| forge.kind == ForgeKind::FastForward);
        let has_intake =
            params.forge.is_some_and(|it| it.has_intake) && (is_scripted || name == PROJECTS[0]);
        let fallback =
            has_fallback.then(|| Agent { tool: Some(tool.clone()), ..Default::default() }.into());
        let project = Some(Project {
            name: name.into(),
            repo: "remote".into(),
            labels: params.is_labelled(name).then(|| LABEL.into()).into_iter().collect(),
            max_gate_corrections: Some(params.max_gate_corrections),
            task_budget: Some(Budget { limit: Some(budget::Limit::Micros(params.budget_micros)) }),
            daily_budget: params
                .daily_budget_micros
                .map(|micros| Budget { limit: Some(budget::Limit::Micros(micros)) }),
            agent: Some(Agent {
                tool: Some(tool.clone()),
                parallel: Some(parallel),
                fallback,
                ..Default::default()
            }),
            gates: params.gates.iter().map(gate).collect(),
            stack,
            github: (is_gitea == Some(false)).then(|| settings.clone()),
            gitea: (is_gitea == Some(true)).then_some(settings),
            intake: has_intake.then(|| Intake { label: fake_forge::LABEL.into() }),
            merge: Some(MergeSettings { batch: params.batch.filter(|_| has_newest_format()) }),
            ..Default::default()
        });
        write_once!(self.apply_project(ApplyProjectRequest { project }));
    }
}
