//! The mistakes that a worker with a bug makes with a result.

use anyhow::Result;
use gateraft_proto::v1::{
    Assignment, AttemptRef, Decision, RecordGateVerdictRequest, RecordRevisionRequest, Verdict,
    assignment,
};
use gateraft_proto::{Client, ClientError};
use gateraft_statemachine::AttemptId;
use tonic::Status;

use super::workspace::wait;
use crate::faults::disturbances::Disturbance;
use crate::world::world;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mistake {
    /// A verdict for a gate that the attempt does not run.
    WrongStep,
    /// A verdict on another commit.
    WrongCommit,
    /// A result whose commit is no commit id.
    Malformed,
    /// A malformed result, again and again, while the worker goes on listing the attempt.
    Repeated,
    /// No result at all. The worker stops listing the attempt in its heartbeats.
    Dropped,
}

impl Mistake {
    pub const ALL: [Self; 5] =
        [Self::WrongStep, Self::WrongCommit, Self::Malformed, Self::Repeated, Self::Dropped];

    /// The row of the coverage table that counts the attempts that were failed for it.
    pub fn row(self) -> String {
        format!("mistake: {self:?}, and the attempt was failed")
    }
}

/// By chance, makes a mistake with the attempt. The error that it then returns has the production
/// worker give the attempt up without a report, as it does when a result is refused.
pub(super) async fn make_by_chance(
    client: &Client,
    attempt_id: AttemptId,
    assignment: &Assignment,
) -> Result<()> {
    let own_gate = match &assignment.step {
        Some(assignment::Step::Gate(step)) => step.gate.as_ref().map(|gate| gate.name.as_str()),
        _ => None,
    };
    let mistake = {
        let mut world = world();
        let (rate, mistake) = (world.params.mistake_rate, world.pick(&Mistake::ALL));
        let is_scripted =
            world.disturbance() == Some(Disturbance::DroppedAttempt) && attempt_id.sequence == 2;
        let mistake = if is_scripted { Mistake::Dropped } else { mistake };
        if !(is_scripted || world.fails_by_chance(rate))
            || mistake == Mistake::WrongCommit && own_gate.is_none()
        {
            return Ok(());
        }
        world.saw_mistake(attempt_id, mistake);
        mistake
    };
    let send = |gate, commit| send_wrong_result(client, assignment, gate, commit);
    let other_commit = "f".repeat(40);
    match mistake {
        Mistake::WrongStep => send(Some("other"), &other_commit).await,
        Mistake::WrongCommit => send(own_gate, &other_commit).await,
        Mistake::Malformed => send(own_gate, "HEAD").await,
        // This ends when the attempt is revoked.
        Mistake::Repeated => loop {
            send(own_gate, "HEAD").await;
            wait(200..=800).await;
        },
        Mistake::Dropped => {}
    }
    Err(ClientError::Refused(Status::failed_precondition("the worker has made a mistake")).into())
}

/// Sends the gate's approval of the commit or, with no gate, the commit as a dev agent's work.
async fn send_wrong_result(
    client: &Client,
    assignment: &Assignment,
    gate: Option<&str>,
    commit: &str,
) {
    let attempt = Some(AttemptRef { task: assignment.task.clone(), token: assignment.token });
    let commit = String::from(commit);
    let is_accepted = match gate {
        Some(gate) => {
            let (gate, decision) = (gate.into(), Decision::Approved.into());
            let verdict = Some(Verdict { gate, decision, commit, ..Default::default() });
            client.record_gate_verdict(RecordGateVerdictRequest { attempt, verdict }).await.is_ok()
        }
        None => {
            let request = RecordRevisionRequest {
                attempt,
                base_commit: commit.clone(),
                commit,
                summary: None,
            };
            client.record_revision(request).await.is_ok()
        }
    };
    if is_accepted {
        world().fail("P6: a wrong result is accepted");
    }
}
