//! The state machine as Raft drives it, and as the rest of the replica reads it.

use std::io;

use gateraft_raft::{Contents, Machine, Reply};
use gateraft_statemachine::{Entry, State};
use tokio::sync::watch;

#[derive(Default)]
pub(crate) struct Store {
    pub state: watch::Sender<State>,
    #[cfg(feature = "probes")]
    pub probe: Option<std::sync::Arc<dyn crate::probe::Probe>>,
}

impl Machine for Store {
    fn apply(&self, term: u64, index: u64, payload: &[u8]) -> io::Result<Reply> {
        let unreadable = |error| io::Error::other(format!("log entry {index}: {error}"));
        let entry = Entry::decode(payload).map_err(unreadable)?;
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

    fn freeze(&self) -> Contents {
        let state = self.state.borrow().clone();
        Box::new(move |out| state.write_to(out))
    }

    fn format(&self) -> u32 {
        self.state.borrow().version().into()
    }

    fn restore(&self, snapshot: &[u8]) -> io::Result<()> {
        let state = State::decode(snapshot).map_err(io::Error::other)?;
        #[cfg(feature = "probes")]
        if let Some(probe) = &self.probe {
            probe.restored(&state);
        }
        self.state.send_replace(state);
        Ok(())
    }
}
