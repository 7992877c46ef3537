//! Converts the rows of `gate_states` to the API's messages.

use gateraft_proto::v1 as pb;
use gateraft_statemachine::{GateState, GateStep, RegistryEntry, State, TaskKey, Timestamp};

pub(crate) fn gate_state(
    state: &State,
    key: &TaskKey,
    row: &GateState,
    now: Timestamp,
) -> pb::GateState {
    let common = pb::GateState {
        task: key.task.to_string(),
        gate: row.gate.to_string(),
        age_ms: now.0.saturating_sub(row.since.0),
        ..Default::default()
    };
    match &row.step {
        GateStep::InProgress { attempt_id, subagent } => pb::GateState {
            step: "in_progress".into(),
            subagent: subagent.as_ref().map(ToString::to_string),
            worker: state.running(*attempt_id).map(|running| running.worker.name.to_string()),
            suspended: state.running(*attempt_id).and_then(RegistryEntry::suspension).is_some(),
            ..common
        },
        GateStep::DispatchPending { next_action } => pb::GateState {
            step: "dispatch_pending".into(),
            next_action: Some(next_action.kind().to_string()),
            ..common
        },
    }
}

pub(crate) fn gate_state_count(
    state: &State,
    now: Timestamp,
    in_progress: bool,
) -> pb::GateStateCount {
    let rows = state.all_gate_states().map(|(_, row)| row);
    let of_kind = rows.filter(|row| matches!(row.step, GateStep::InProgress { .. }) == in_progress);
    let is_suspended = |step: &GateStep| match step {
        GateStep::InProgress { attempt_id, .. } => {
            state.running(*attempt_id).is_some_and(|running| running.suspension().is_some())
        }
        GateStep::DispatchPending { .. } => false,
    };
    of_kind.fold(pb::GateStateCount::default(), |total, row| {
        let age_ms = (!is_suspended(&row.step)).then(|| now.0.saturating_sub(row.since.0));
        pb::GateStateCount {
            count: total.count + 1,
            oldest_age_ms: total.oldest_age_ms.max(age_ms),
        }
    })
}
