//! Registering, draining and forgetting workers. One process at a time holds each worker name.

use gateraft_guards::guard;

use crate::{
    AttemptId, Capabilities, ClusterEventKind, Counted, Feature, Incarnation, Labels, Outcome,
    Rejection, Reply, State, Worker, WorkerId, WorkerName, limits,
};

impl State {
    /// Gives a name to a process, if the name is free or `replaces` holds it. The reply says which
    /// process holds the name afterwards.
    pub(crate) fn register_worker(
        &mut self,
        id: WorkerId,
        slots: u32,
        labels: Labels,
        replaces: Option<Incarnation>,
    ) -> Outcome {
        match self.worker_named(&id.name).map(|worker| worker.id.incarnation) {
            None => Rejection::unless_room(Counted::Workers, self.workers.len(), limits::WORKERS)?,
            Some(holder)
                if Some(holder) != replaces && guard!("name-by-replacement")
                    || holder == id.incarnation =>
            {
                return Ok(Reply::Holder(holder));
            }
            Some(_) => {}
        }
        let holder = id.incarnation;
        self.add_to_journal(ClusterEventKind::WorkerRegistered(id.name.clone()));
        if let Some(old) = self.worker_named(&id.name).map(|worker| worker.id.clone()) {
            self.change_worker(&old, |state| drop(state.workers.remove(&old.name)));
        }
        let worker = Worker { id: id.clone(), slots, labels, draining: false, reported: None };
        self.change_worker(&id, |state| drop(state.workers.insert(id.name.clone(), worker)));
        self.touch_lines();
        Ok(Reply::Holder(holder))
    }

    pub(crate) fn note_capabilities(&mut self, id: &WorkerId, reported: Capabilities) -> Outcome {
        if !self.has(Feature::Capabilities) {
            return Err(Rejection::outdated("this format stores no capabilities"));
        }
        self.worker(id).ok_or_else(|| Rejection::UnknownWorker(id.name.clone()))?;
        let known = self.index.free.keys().map(|it| &it.capabilities).find(|it| **it == reported);
        // Sets that share their memory are quick to compare.
        let reported = known.cloned().unwrap_or(reported);
        self.change_worker(id, |state| state.workers[&id.name].reported = Some(reported));
        self.touch_lines();
        Ok(Reply::Done)
    }

    /// Stops giving steps to the process that has this name now. The next process with the name is
    /// not drained.
    pub(crate) fn drain(&mut self, name: &WorkerName) -> Outcome {
        let id = self.worker_named(name).ok_or(Rejection::NoSuchWorker(name.clone()))?.id.clone();
        self.change_worker(&id, |state| state.workers[name].draining = true);
        self.add_to_journal(ClusterEventKind::WorkerDraining(name.clone()));
        Ok(Reply::Count(self.owned_by(&id).count() as u32))
    }

    /// Queues a worker's steps again, and removes the worker.
    pub(crate) fn sign_off(&mut self, id: &WorkerId) -> Outcome {
        for attempt_id in
            self.owned_by(id).filter(|_| guard!("sign-off-hands-back")).collect::<Vec<AttemptId>>()
        {
            self.hand_back(attempt_id)?;
        }
        self.forget_worker(id)
    }

    pub(crate) fn forget_worker(&mut self, id: &WorkerId) -> Outcome {
        if self.owned_by(id).next().is_some() && guard!("owner-is-not-forgotten") {
            return Err(Rejection::outdated("the worker owns a step"));
        }
        if self.worker(id).is_some() {
            self.change_worker(id, |state| drop(state.workers.remove(&id.name)));
            self.add_to_journal(ClusterEventKind::WorkerLeft(id.name.clone()));
            self.touch_lines();
        }
        Ok(Reply::Done)
    }
}
