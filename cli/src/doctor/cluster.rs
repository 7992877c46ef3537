//! What the cluster's status says of its leader, its replicas and its workers.

use std::collections::BTreeSet;

use gateraft_proto::v1::Health::{Problem, Warning};
use gateraft_proto::v1::{ClusterStatusResponse, Member, Observation};

use crate::api::workers::takes_steps;

pub fn observe(status: &ClusterStatusResponse) -> Vec<Observation> {
    let voters = status.members.iter().filter(|member| member.role != "learner");
    let has_majority = voters.clone().filter(|it| it.reachable).count() > voters.count() / 2;
    let mut seen = vec![match &status.leader {
        Some(leader) => Observation::ok("leader", format!("{leader}, in term {}", status.term)),
        None if has_majority => Observation::new(
            Problem,
            "leader",
            "none is elected, though a majority of the replicas answers",
            "wait, since elections go on until one succeeds; if none does, mend any slow disk \
             that is named here, or raise --election-timeout to three round trips between replicas",
        ),
        None => Observation::new(
            Problem,
            "leader",
            status.problem.as_deref().unwrap_or("none has a quorum"),
            "start a majority of the replicas, and let them reach each other",
        ),
    }];
    for Member { name, problem, lag, slow_sync_ms, .. } in &status.members {
        let subject = format!("replica {name}");
        let cure = format!("start it or, if it is lost, run `gateraft cluster remove {name}`");
        seen.push(match problem {
            Some(problem) => Observation::new(Problem, subject, problem, cure),
            None => Observation::ok(subject, format!("{} entries behind", lag.unwrap_or_default())),
        });
        seen.extend(slow_sync_ms.map(|ms| {
            let detail =
                format!("it is slow: each sync takes {ms} ms or more, and a write waits for one");
            let cure =
                "move that data folder to a faster disk, or stop what else keeps its disk busy";
            Observation::new(Warning, format!("disk of {name}"), detail, cure)
        }));
    }
    let upgrade = status.upgrade();
    seen.extend(upgrade.as_ref().map(|upgrade| {
        let cure = "start the newer gateraft on each of those, one at a time; if one is lost, \
                    run `gateraft cluster remove` for it";
        Observation::new(Warning, "upgrade", upgrade, cure)
    }));
    let versions: BTreeSet<_> =
        status.members.iter().filter_map(|it| it.version.as_deref()).collect();
    let disconnected =
        status.workers.iter().filter(|worker| !worker.connected).map(|worker| &*worker.name);
    let (versions, disconnected) = (Vec::from_iter(versions), Vec::from_iter(disconnected));
    let is_full = status.quota_bytes > 0 && status.task_bytes >= status.quota_bytes / 10 * 9;
    let has_no_worker = !status.workers.iter().any(takes_steps);
    let conditions = [
        (
            versions.len() > 1 && upgrade.is_none(),
            Warning,
            "versions",
            versions.join(", "),
            "finish the upgrade",
        ),
        (status.paused, Warning, "pause", "no step starts".into(), "run `gateraft cluster resume`"),
        (
            is_full,
            Warning,
            "quota",
            "nine tenths are used".into(),
            "see `gateraft cluster set --help`",
        ),
        (has_no_worker, Problem, "workers", "none takes steps".into(), "start `gateraft worker`"),
        (
            !disconnected.is_empty(),
            Warning,
            "workers",
            format!("not connected: {}", disconnected.join(", ")),
            "read their logs",
        ),
    ];
    let found = conditions.into_iter().filter(|(is_true, ..)| *is_true);
    seen.extend(
        found.map(|(_, health, subject, detail, cure)| {
            Observation::new(health, subject, detail, cure)
        }),
    );
    seen
}
