//! Which process holds each worker name.

use crate::{
    Happening, Incarnation, Labels, Outcome, Rejection, Reply, State, Token, Worker, WorkerId,
    WorkerName, limits,
};

impl State {
    pub(super) fn register_worker(
        &mut self,
        id: WorkerId,
        slots: u32,
        labels: Labels,
        replaces: Option<Incarnation>,
    ) -> Outcome {
        match self.worker_named(&id.name).map(|worker| worker.id.incarnation) {
            None => Rejection::unless_room("workers", self.workers.len(), limits::WORKERS)?,
            Some(holder) if Some(holder) != replaces || holder == id.incarnation => {
                return Ok(Reply::Holder(holder));
            }
            Some(_) => {}
        }
        let holder = id.incarnation;
        self.announce(Happening::WorkerRegistered(id.name.clone()));
        if let Some(old) = self.worker_named(&id.name).map(|worker| worker.id.clone()) {
            self.change_worker(&old, |state| drop(state.workers.remove(&old.name)));
        }
        let worker = Worker { id: id.clone(), slots, labels, draining: false };
        self.change_worker(&id, |state| drop(state.workers.insert(id.name.clone(), worker)));
        Ok(Reply::Holder(holder))
    }

    /// This holds for the process that has the name now, and not for the next.
    pub(super) fn drain(&mut self, name: &WorkerName) -> Outcome {
        let id = self.worker_named(name).ok_or(Rejection::NoSuchWorker(name.clone()))?.id.clone();
        self.change_worker(&id, |state| state.workers[name].draining = true);
        self.announce(Happening::WorkerDraining(name.clone()));
        Ok(Reply::Count(self.owned_by(&id).count() as u32))
    }

    pub(super) fn sign_off(&mut self, id: &WorkerId) -> Outcome {
        for token in self.owned_by(id).collect::<Vec<Token>>() {
            self.hand_back(token)?;
        }
        self.forget_worker(id)
    }

    pub(super) fn forget_worker(&mut self, id: &WorkerId) -> Outcome {
        if self.owned_by(id).next().is_some() {
            return Err(Rejection::outdated("the worker owns a step"));
        }
        if self.worker(id).is_some() {
            self.change_worker(id, |state| drop(state.workers.remove(&id.name)));
            self.announce(Happening::WorkerLeft(id.name.clone()));
        }
        Ok(Reply::Done)
    }
}
