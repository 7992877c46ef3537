//! The state machine as Raft drives it, and as the rest of the replica reads it.

use std::io;

use gateraft_guards::guard;
use gateraft_raft::{Contents, Reply, StateMachine};
use gateraft_statemachine::format::{self, DecodeError};
use gateraft_statemachine::{Entry, State};
use tokio::sync::watch;

const _: () = assert!(gateraft_raft::NEWEST_FORMAT == format::NEWEST as u32);

/// The replicated state. Raft applies entries to it, and the rest of the replica watches it.
pub(crate) struct SharedState {
    pub state: watch::Sender<State>,
    pub knows_format: u16,
    #[cfg(feature = "probes")]
    pub probe: Option<std::sync::Arc<dyn super::probe::Probe>>,
}

impl SharedState {
    pub fn new(knows_format: u16) -> Self {
        Self {
            state: watch::Sender::default(),
            knows_format,
            #[cfg(feature = "probes")]
            probe: None,
        }
    }

    fn ensure_known(&self, format: u16) -> Result<(), DecodeError> {
        if format > self.knows_format && guard!("unknown-format-stops") {
            Err(DecodeError::UnknownFormat(format))
        } else {
            Ok(())
        }
    }
}

impl StateMachine for SharedState {
    fn apply(&self, term: u64, index: u64, payload: &[u8]) -> io::Result<Reply> {
        let unreadable = |error| io::Error::other(format!("log entry {index}: {error}"));
        let entry = Entry::decode(payload).map_err(unreadable)?;
        self.ensure_known(entry.format).map_err(unreadable)?;
        #[cfg(feature = "probes")]
        let copy = self.probe.as_ref().map(|probe| (probe, entry.clone()));
        let mut outcomes = Vec::new();
        self.state.send_modify(|state| outcomes = state.apply(term, entry));
        #[cfg(feature = "probes")]
        if let Some((probe, entry)) = copy {
            probe.applied(term, index, &entry, &outcomes, &self.state.borrow());
        }
        Ok(Box::new(outcomes))
    }

    fn plain_len(&self, payload: &[u8]) -> usize {
        Entry::plain_len(payload)
    }

    fn freeze(&self) -> Contents {
        let state = if guard!("snapshot-is-whole") {
            self.state.borrow().clone()
        } else {
            State::default()
        };
        Box::new(move |out| state.write_to(out))
    }

    fn format(&self) -> u32 {
        self.state.borrow().format().into()
    }

    fn restore(&self, snapshot: &[u8]) -> io::Result<()> {
        let state = State::decode(snapshot).map_err(io::Error::other)?;
        self.ensure_known(state.format()).map_err(io::Error::other)?;
        #[cfg(feature = "probes")]
        if let Some(probe) = &self.probe {
            probe.restored(&state);
        }
        self.state.send_replace(state);
        Ok(())
    }
}
