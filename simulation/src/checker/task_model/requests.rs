//! What people's requests do to the accounts.

use std::collections::BTreeMap;

use gateraft_statemachine::{
    Budget, Ceilings, Money, Outcome, Phase, Reply, Request, RequestId, State, StepKind, TaskKey,
};

use super::{Account, Turn};
use crate::world::World;

impl World {
    pub(super) fn book_request(
        &mut self,
        id: &RequestId,
        request: &Request,
        outcome: &Outcome,
        before: &State,
    ) -> Result<(), String> {
        if let Some(first) = self.history.requests.get(id) {
            require!(first == outcome, "request {id} got {first:?}, and its repeat {outcome:?}");
            self.coverage.count("repeat: a request got its first answer");
            return Ok(());
        }
        self.history.requests.insert(id.clone(), outcome.clone());
        match (request, outcome) {
            (_, Err(rejection)) => self.count_refusal(rejection),
            (_, Ok(Reply::Task { changed: false, .. })) => {}
            (Request::Submit { task, .. }, _) => self.open_account(task.clone()),
            (Request::Import { project, tasks }, _) => {
                for (id, _) in tasks.iter() {
                    self.open_account(TaskKey { project: project.clone(), task: id.clone() });
                }
            }
            (Request::Update { task, .. }, _) => self.history.change(task)?.restart(),
            (Request::Unblock { task, budget, max_gate_corrections, .. }, _) => {
                let account = self.history.account(task)?;
                account.restart();
                account.rejections.clear();
                let ceilings = &mut account.ceilings;
                ceilings.budget = budget.unwrap_or(ceilings.budget);
                ceilings.max_gate_corrections =
                    max_gate_corrections.unwrap_or(ceilings.max_gate_corrections);
            }
            (Request::Retry { task }, _) => {
                let owed = before.active_task(task).and_then(|task| task.step());
                let drops_correction = owed.is_some_and(|step| step.kind == StepKind::Correct);
                let account = self.history.account(task)?;
                if let Some(gate) = account.last_rejecter.take().filter(|_| drops_correction) {
                    account.rejections.entry(gate).and_modify(|count| *count -= 1);
                }
                account.restart();
            }
            (Request::RetryBlocked { project }, _) => {
                let tasks = before.tasks(project, None).map_err(|error| error.to_string())?;
                for task in tasks.filter(|task| matches!(task.phase, Phase::Blocked(_))) {
                    self.history.account(&task.key)?.restart();
                }
            }
            (Request::Merge { task, .. }, _) => {
                let account = self.history.account(task)?;
                (account.turn, account.may_merge) = (Turn::Open, true);
            }
            (Request::RequestChanges { task, .. }, _) => {
                self.coverage.count("merge: a person sent the work back");
                let account = self.history.change(task)?;
                (account.turn, account.last_rejecter) = (Turn::Open, None);
            }
            (Request::Cancel { task }, _) => self.history.change(task)?.turn = Turn::Resting,
            (Request::MarkDone { task }, _) => self.history.account(task)?.turn = Turn::Resting,
            (Request::AnswerApproval { id, allowed }, _) => self.book_answer(*id, *allowed)?,
            (Request::Drain { worker }, _) => {
                self.sightings
                    .drained
                    .extend(before.worker_named(worker).map(|w| w.id.incarnation.0));
            }
            _ => {}
        }
        Ok(())
    }

    fn open_account(&mut self, task: TaskKey) {
        let budget = Budget::Limited(Money { micros: self.setup.budget_micros });
        let account = Account {
            turn: Turn::Open,
            ceilings: Ceilings { budget, max_gate_corrections: self.setup.max_gate_corrections },
            costs: BTreeMap::new(),
            rejections: BTreeMap::new(),
            last_rejecter: None,
            may_merge: false,
            may_land: false,
            restarts: 0,
            events_seen: 0,
        };
        self.history.accounts.insert(task, account);
    }
}
