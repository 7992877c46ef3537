//! Saving a dev agent's files while it runs and when it has ended, and telling the cluster where
//! they are.

use anyhow::Result;
use gateraft_guards::guard;
use gateraft_proto::v1::{
    ConfirmAttemptRequest, DevStep, DraftPlace, RecordDraftRequest, Revision,
};
use tokio::time::{Instant, sleep_until, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::attempt::Attempt;
use crate::{Drafts, Workspace};

/// After a save has failed, the next comes this many times sooner. Most such failures are of a
/// file that the agent removed just then.
const SOONER_AFTER_FAILURE: u32 = 5;

/// The drafts of one attempt.
pub(super) struct DraftSaver<'a> {
    attempt: &'a Attempt,
    /// It is absent until the agent has its worktree.
    drafts: Option<Box<dyn Drafts>>,
    /// The number of the last report.
    number: u32,
    /// A draft that is pushed, and that the cluster may not have heard of.
    unrecorded: Option<Revision>,
}

impl<'a> DraftSaver<'a> {
    pub fn new(attempt: &'a Attempt) -> Self {
        Self { attempt, drafts: None, number: 0, unrecorded: None }
    }

    pub fn begin(&mut self, workspace: &mut dyn Workspace, step: &DevStep) -> Result<()> {
        self.drafts = Some(workspace.drafts(step)?);
        self.attempt.save_requests.open();
        Ok(())
    }

    /// Awaits the agent's run, and saves its files meanwhile. A save that has begun is finished.
    pub async fn during<T>(&mut self, run: impl Future<Output = T>) -> T {
        let has_ended = CancellationToken::new();
        let run = async {
            let _ends = has_ended.drop_guard_ref();
            run.await
        };
        futures::join!(run, self.save_until(&has_ended)).0
    }

    async fn save_until(&mut self, has_ended: &CancellationToken) {
        let drafts = self
            .drafts
            .as_ref()
            .filter(|_| self.attempt.assignment.keeps_work && guard!("drafts-while-running"));
        let Some(interval) = drafts.map(|drafts| drafts.interval()) else { return };
        let (mut due, mut has_failed) = (Instant::now() + interval, false);
        loop {
            let _request = tokio::select! {
                biased;
                () = has_ended.cancelled() => return,
                Some(request) = self.attempt.save_requests.next() => Some(request),
                () = sleep_until(due) => None,
            };
            let began = Instant::now();
            // One that fails again is left to the usual pace.
            has_failed = self.push().await.is_err() && !has_failed;
            due = began + if has_failed { interval / SOONER_AFTER_FAILURE } else { interval };
            // A cluster that is away holds up no save.
            has_ended
                .run_until_cancelled(timeout_at(
                    due.max(Instant::now() + interval / 2),
                    self.record_pushed(),
                ))
                .await;
        }
    }

    /// Saves what a run has left that gave no revision. If the remote cannot have all of it, this
    /// worker keeps it, and the result is a sentence on how to fetch it.
    pub async fn save_last(&mut self, workspace: &mut dyn Workspace) -> Option<String> {
        self.drafts.as_ref()?;
        if self.attempt.stop.is_cancelled() {
            // A worker that is stopping still owns its step, and a revoked attempt does not.
            let request = ConfirmAttemptRequest { attempt: self.attempt.attempt_ref() };
            self.attempt.client.confirm_attempt(request).await.ok()?;
        }
        if self.attempt.assignment.keeps_work && self.push().await.is_err() {
            self.push().await.ok();
        }
        self.record_pushed().await;
        let unpushed = self.drafts.as_mut()?.unpushed().await.ok()??;
        self.hold(workspace, &unpushed, DraftPlace::Held).await
    }

    /// Keeps work on this worker, and returns a sentence on how to fetch it.
    pub async fn hold(
        &mut self,
        workspace: &mut dyn Workspace,
        revision: &Revision,
        place: DraftPlace,
    ) -> Option<String> {
        let kept = workspace.hold(revision).await;
        let sentence = kept
            .inspect_err(|error| workspace.note(&format!("cannot keep the work: {error:#}")))
            .ok()?;
        self.record(place, revision.clone()).await;
        Some(sentence)
    }

    /// Tells the cluster where the work is. It refuses that only once the attempt has lost its
    /// step, which the attempt then hears anyway.
    pub async fn record(
        &mut self,
        place: DraftPlace,
        Revision { commit, base_commit, .. }: Revision,
    ) {
        if !self.attempt.assignment.keeps_work {
            return;
        }
        self.number += 1;
        let (attempt, number, place) = (self.attempt.attempt_ref(), self.number, place.into());
        let request = RecordDraftRequest { attempt, number, place, commit, base_commit };
        if let Err(error) = self.attempt.client.record_draft(request).await {
            tracing::info!("the cluster refused a draft: {error}");
        }
    }

    async fn push(&mut self) -> Result<()> {
        if let Some(drafts) = &mut self.drafts
            && let Some(pushed) = drafts.push().await?
        {
            self.unrecorded = Some(pushed);
        }
        Ok(())
    }

    async fn record_pushed(&mut self) {
        if let Some(pushed) = self.unrecorded.clone() {
            self.record(DraftPlace::Pushed, pushed).await;
            self.unrecorded = None;
        }
    }
}
