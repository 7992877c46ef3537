//! Gates: their verdicts, the table `gate_states`, and the rule that leads from a verdict to the
//! next step, which is in [`record_verdict`].

mod record_verdict;
pub(crate) mod states;
pub(crate) mod verdict;
