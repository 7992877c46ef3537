//! Gathers what the dev agent is told beside its task. The worker words it.

use gateraft_proto::v1 as pb;
use gateraft_proto::v1::check::Kind;
use gateraft_statemachine::{
    BlockOrigin, Correction, Decision, Service, State, Task, TaskEventKind, TaskId,
};

use super::views::verdict;

/// How many earlier requests for changes, and how many earlier tasks, the agent hears of.
const EARLIER_VERDICTS: usize = 4;
const EARLIER_TASKS: usize = 20;

pub(super) fn briefing(
    state: &State,
    task: &Task,
    project: &pb::Project,
    correction: Option<&Correction>,
) -> pb::Briefing {
    let rejections = task.verdicts.iter().filter(|it| it.decision == Decision::ChangesRequested);
    let mut earlier = Vec::from_iter(rejections);
    // The agent gets the present request whole.
    earlier.pop_if(|last| correction.is_some_and(|correction| correction.gate == last.gate));
    earlier.retain(|verdict| verdict.evidence.red_base.is_none());
    let earlier = &earlier[earlier.len().saturating_sub(EARLIER_VERDICTS)..];
    let earlier_task = |id: &TaskId| {
        let other = state.task(&task.key.sibling(id)).ok()?;
        let (title, summary) = (other.spec.title.clone(), other.summary().unwrap_or_default());
        Some(pb::EarlierTask { id: id.to_string(), title, summary: summary.into() })
    };
    pb::Briefing {
        gates: project.gates.iter().map(outline).collect(),
        protected_paths: project.protected_paths.clone(),
        earlier_verdicts: earlier.iter().map(|each| verdict(each)).collect(),
        earlier_tasks: task
            .spec
            .after
            .iter()
            .filter_map(earlier_task)
            .take(EARLIER_TASKS)
            .collect(),
        summary: task.summary().unwrap_or_default().into(),
        last_end: last_end(task).unwrap_or_default(),
    }
}

/// A gate without the settings of its scanners and reviewers, which the agent is not to write for.
fn outline(gate: &pb::Gate) -> pb::Gate {
    let outline = |check: &pb::Check| pb::Check {
        name: check.name.clone(),
        paths: check.paths.clone(),
        optional: check.optional,
        kind: check.kind.clone().map(|kind| match kind {
            Kind::Scan(_) => Kind::Scan(pb::Scan::default()),
            Kind::Review(_) => Kind::Review(pb::Review::default()),
            other => other,
        }),
        ..Default::default()
    };
    let checks = gate.checks.iter().map(outline).collect();
    pb::Gate { name: gate.name.clone(), checks, labels: Vec::new() }
}

/// Why the agent's last run ended, unless it gave a revision or a person has since started afresh.
fn last_end(task: &Task) -> Option<String> {
    use TaskEventKind::*;
    let kinds = task.events.iter().rev().map(|event| &event.kind);
    let mut since =
        kinds.take_while(|it| !matches!(it, Revised { .. } | DraftDropped | Updated { .. }));
    since.find_map(|kind| match kind {
        Rescued { step, .. } if step.is_dev() => Some("its machine was lost".into()),
        HandedBack { step, .. } if step.is_dev() => Some("its machine was stopped".into()),
        Failed { step, reason } if step.is_dev() => Some(reason.clone()),
        AgentCrashed { reason, .. } => Some(reason.clone()),
        Outage { service: service @ (Service::Agent | Service::Fallback), .. } => {
            Some(format!("{service} was out"))
        }
        Pushed { .. } if task.draft().is_some() => {
            Some("a person pushed to the pull request".into())
        }
        Blocked(block) => match block.origin {
            BlockOrigin::Question => Some(format!("it asked a question: {}", block.reason)),
            BlockOrigin::Agent => Some(block.reason.to_string()),
            BlockOrigin::Budget | BlockOrigin::Infra => {
                task.draft().map(|_| block.reason.to_string())
            }
            BlockOrigin::Gate | BlockOrigin::Operator => None,
        },
        _ => None,
    })
}
