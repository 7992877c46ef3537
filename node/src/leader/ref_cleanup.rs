//! Has workers delete the git refs that tasks no longer need. One such job, for one project, is a sweep.
//!
//! A sweep is safe to repeat or to lose, so it is not a step and leaves nothing in the log. A new
//! leader sweeps every project once. A project that is removed gets a last sweep.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use gateraft_guards::guard;
use gateraft_proto::v1 as pb;
use gateraft_statemachine::{Abilities, Incarnation, Project, ProjectId, State, WorkerId};
use tokio::time::{Instant, sleep_until};

use super::Leader;
use crate::replica::Replica;

const INTERVAL: Duration = Duration::from_secs(2);
/// The pause after a sweep, as a multiple of the time that it took. A sweep lists all of a
/// project's refs, so it can be slow.
const PAUSE_PER_WORK: u32 = 10;
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// How many failures in a row are retried soon. After more, the remote is tried only rarely.
const QUICK_RETRIES: u32 = 8;
const TIME_LIMIT: Duration = Duration::from_secs(10 * 60);
const SWEEPS_IN_FLIGHT: usize = 8;
/// What stands for the count of releases of a project that has been removed, and so needs no ref.
const REMOVED: u64 = u64::MAX;

#[derive(Clone, Copy, Default)]
struct Progress {
    /// The value of [`Project::releases`] at the start of the project's last successful sweep.
    swept: u64,
    /// How many sweeps have failed in a row.
    failures: u32,
    not_before: Option<Instant>,
}

pub(super) async fn run(replica: &Replica, leader: &Leader) -> Infallible {
    let mut projects: BTreeMap<ProjectId, Progress> = BTreeMap::new();
    let mut sweeps = FuturesUnordered::new();
    // The projects as they were last seen. One that has been removed stays until it has been swept.
    let mut seen: BTreeMap<ProjectId, Project> = BTreeMap::new();
    let mut next_round = Instant::now() + INTERVAL;
    loop {
        tokio::select! {
            biased;
            Some((id, progress)) = sweeps.next() => drop(projects.insert(id, progress)),
            () = sleep_until(next_round) => {
                let (state, now) = (replica.view(), Instant::now());
                next_round = now + INTERVAL;
                let Some(cluster) = state.incarnation() else { continue };
                let room = SWEEPS_IN_FLIGHT - sweeps.len();
                seen.append(&mut leader.removed_projects());
                seen.extend(state.projects().map(|(id, project)| (id.clone(), project.clone())));
                let is_cleared = |it: &Progress| it.swept == REMOVED || it.failures > QUICK_RETRIES;
                seen.retain(|id, _| state.project(id).is_ok() || !projects.get(id).is_some_and(is_cleared));
                projects.retain(|id, _| seen.contains_key(id));
                for (id, project) in due(&state, &seen, &projects, now).into_iter().take(room) {
                    let progress = projects.entry(id.clone()).or_default();
                    progress.not_before = Some(now + TIME_LIMIT + INTERVAL);
                    let (order, releases) = (order(cluster, id, project), releases(&state, id));
                    let labels = project.current().labels.iter().filter(|_| guard!("sweep-with-labels")).cloned().collect();
                    let able = leader.workers_with(&state, &Abilities { labels, ..Default::default() });
                    sweeps.push(sweep(leader, able, id.clone(), order, releases, progress.failures));
                }
            }
        }
    }
}

/// The projects that are due for a sweep. The one that has waited longest comes first, so that busy
/// projects cannot keep out the rest.
fn due<'a>(
    state: &State,
    seen: &'a BTreeMap<ProjectId, Project>,
    known: &BTreeMap<ProjectId, Progress>,
    now: Instant,
) -> Vec<(&'a ProjectId, &'a Project)> {
    let progress = |id| known.get(id).copied().unwrap_or_default();
    let is_due = |(id, _): &(&'a ProjectId, &Project)| {
        progress(*id).swept != releases(state, id) && progress(*id).not_before <= Some(now)
    };
    let mut due: Vec<_> = seen.iter().filter(is_due).collect();
    due.sort_by_key(|(id, _)| progress(*id).not_before);
    due
}

fn releases(state: &State, id: &ProjectId) -> u64 {
    state.project(id).map_or(REMOVED, Project::releases)
}

fn order(cluster: Incarnation, id: &ProjectId, project: &Project) -> pb::Sweep {
    let remote = project.current().handoff_repo();
    let all: BTreeSet<&str> = project.configs().map(|config| config.handoff_repo()).collect();
    pb::Sweep {
        project: id.to_string(),
        remote: remote.into(),
        pattern: cluster.git_refs(id) + "*",
        earlier_remotes: all.into_iter().filter(|other| *other != remote).map(Into::into).collect(),
    }
}

/// Has one of `workers` sweep a project. Each failure moves the sweep to the next worker, in case
/// one has no access to the remote.
async fn sweep(
    leader: &Leader,
    workers: Vec<WorkerId>,
    id: ProjectId,
    order: pb::Sweep,
    releases: u64,
    failures: u32,
) -> (ProjectId, Progress) {
    let began = Instant::now();
    let turn = (releases as usize).wrapping_add(failures as usize);
    let Some(link) = leader.link_in_turn(&workers, turn) else {
        return (id, Progress { failures, ..Progress::default() });
    };
    let (swept, failures, pause) =
        match link.ask(pb::read::Subject::Sweep(order), 0, TIME_LIMIT).await {
            Ok(_) => (releases, 0, (began.elapsed() * PAUSE_PER_WORK).min(LONGEST_PAUSE)),
            Err(status) => {
                tracing::warn!(project = %id, "unused git refs stay for now: {}", status.message());
                let pause = if failures < QUICK_RETRIES { LONGEST_PAUSE } else { TIME_LIMIT };
                (0, failures.saturating_add(1), pause)
            }
        };
    (id, Progress { swept, failures, not_before: Some(Instant::now() + pause) })
}
