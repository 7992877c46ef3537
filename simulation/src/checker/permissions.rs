//! Checks that an agent is told just what a person has answered to that very request.

use gateraft_statemachine::{AttemptId, PermissionId, SuspensionCause};

use crate::world::World;

pub(super) struct PermissionRequest {
    request: String,
    answer: Option<bool>,
}

impl World {
    pub(super) fn model_suspension(
        &mut self,
        attempt_id: AttemptId,
        number: u32,
        cause: &SuspensionCause,
    ) {
        match cause {
            SuspensionCause::Permission(request) => {
                let asked = PermissionRequest { request: request.to_string(), answer: None };
                self.history
                    .permission_requests
                    .entry((attempt_id.sequence, number))
                    .or_insert(asked);
            }
            SuspensionCause::RateLimit { .. } => self.coverage.count("wait: a rate limit"),
        }
    }

    pub(super) fn model_answer(&mut self, id: PermissionId, allowed: bool) -> Result<(), String> {
        let attempt =
            self.history.attempts.keys().find(|attempt_id| attempt_id.sequence == id.attempt);
        require!(
            attempt.is_some_and(|attempt_id| self.history.owns_its_step(*attempt_id)),
            "the request {id} is answered after its attempt has ended"
        );
        let asked = self.history.permission_requests.get_mut(&(id.attempt, id.number));
        let answer = &mut asked.ok_or(format!("nobody has made the request {id}"))?.answer;
        require!(answer.replace(allowed).is_none(), "the request {id} is answered twice");
        Ok(())
    }

    pub fn saw_permission(&mut self, attempt_id: AttemptId, request: &str, allowed: bool) {
        self.coverage.count(if allowed { "wait: allowed" } else { "wait: denied" });
        self.observed.answered.insert(attempt_id);
        let number = attempt_id.sequence;
        let mut own = self.history.permission_requests.range((number, 0)..=(number, u32::MAX));
        let answer = own.find(|(_, q)| q.request == request).and_then(|(_, q)| q.answer);
        if answer != Some(allowed) {
            self.fail(format!("#{number} is told {allowed}, and a person said {answer:?}"));
        }
    }
}
