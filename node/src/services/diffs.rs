//! Has a worker make a task's diff.

use bytes::Bytes;
use gateraft_proto::capability;
use gateraft_proto::v1::ReadDiffRequest;
use gateraft_statemachine::{Abilities, Labels, Rejection, State, Task};
use tonic::{Code, Status};

use super::Api;
use crate::{convert, errors};

const WORKERS_ASKED_FOR_A_DIFF: usize = 3;

impl Api {
    pub(super) async fn piece_of_diff(&self, request: ReadDiffRequest) -> Result<Bytes, Status> {
        let ReadDiffRequest { task, commit, offset, since } = request;
        let (key, commit) = (convert::task_key(task)?, convert::parse(&commit)?);
        let state = self.replica.read().await?;
        let task = state.task(&key).map_err(errors::rejected)?;
        let gone =
            || Status::failed_precondition(format!("task {key} no longer has that earlier commit"));
        let earlier = |commit| task.kept_revision(&commit).ok_or_else(gone);
        let since = since.as_deref().map(convert::parse).transpose()?.map(earlier).transpose()?;
        let Some(subject) = convert::diff_subject(&state, &task, &commit, since) else {
            return Err(errors::rejected(Rejection::WrongCommit { task: key, commit }));
        };
        // The worker of the last attempt is likely to have the commit already.
        let holder = task.held_draft().map(|held| &held.worker);
        let last = holder.or(task.attempts.last().map(|attempt| &attempt.worker));
        let (leader, mut tried) = (self.leading()?, Vec::new());
        // An older worker would answer with the whole diff.
        let capabilities =
            since.iter().map(|_| convert::parse(capability::EVIDENCE)).collect::<Result<_, _>>()?;
        let needed = Abilities { labels: labels_for_diff(&state, &task)?, capabilities };
        let able = || leader.workers_with(&state, &needed);
        let flags: String = needed.labels.iter().map(|label| format!(" --label {label}")).collect();
        let which = if flags.is_empty() { flags } else { format!(" with `{}`", flags.trim()) };
        let mut failure = Status::failed_precondition(format!(
            "a diff is made by a worker{which}, and none is connected"
        ));
        // Try several workers, since one may be unable to fetch from this remote, or may not make diffs.
        while tried.len() < WORKERS_ASKED_FOR_A_DIFF.min(able().len().max(1)) {
            let choose = |_| {
                let names = able().into_iter().map(|worker| worker.name);
                names.filter(|name| !tried.contains(name)).min_by_key(|name| Some(name) != last)
            };
            let Some(link) = leader.find_link(choose).await else { break };
            match link.read(subject.clone(), offset).await {
                Err(refusal) if refusal.code() == Code::FailedPrecondition => failure = refusal,
                answer => return answer,
            }
            tried.push(link.worker.name.clone());
        }
        Err(failure)
    }
}

/// The labels that a worker needs to make this task's diff, for which it fetches the source. The
/// project's present labels say who may have the source. If the project has since moved to another
/// repository, the labels of the task's own config are needed too.
fn labels_for_diff(state: &State, task: &Task) -> Result<Labels, Status> {
    let present = state.project(&task.key.project).map_err(errors::rejected)?.current();
    let earlier = Some(state.config_of(task)).filter(|own| own.repo != present.repo);
    Ok(present.labels.iter().chain(earlier.iter().flat_map(|own| &own.labels)).cloned().collect())
}
