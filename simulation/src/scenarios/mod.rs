//! Scenarios: scripted runs with one task or one batch, a few exact faults, and an exact expected outcome.

mod outcome;

use crate::fakes::forge::{ForgeKind, ForgeParams};
use crate::faults::barrier_points::BarrierCrash;
use crate::faults::candidate_points::CandidatePoint;
use crate::faults::crash_points::CrashPoint;
use crate::faults::disturbances::Disturbance;
use crate::faults::forge_points::ForgePoint;
use crate::faults::points::{Disruption, Point};
use crate::faults::upgrade::UpgradePlan;
use crate::params::Params;
use crate::workload::Story;

/// A project whose one long task keeps the only slot busy.
pub const BLOCKER_PROJECT: &str = "blocker";

/// How many tasks a scenario of the merge queue has.
pub const QUEUED_TASKS: usize = 4;

/// What a scenario is about: the step that qa's first verdict leads to, the merge of one task after all
/// gates, that of a batch in which two changes clash, that of a stack whose first push is refused, a push
/// that lands after it was given up, a person's answer to the dev agent or to qa's reviewer, or a story
/// on a forge.
#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    RunSecops,
    Correct,
    Merge,
    Queue,
    Stack,
    LatePush { is_cancelled: bool },
    Answer { in_gate: bool },
    Forge(ForgeKind, Story),
}

#[derive(Clone)]
pub struct Scenario {
    pub name: String,
    pub subject: Subject,
    pub script: Script,
}

/// The faults of a scenario.
#[derive(Clone)]
pub enum Script {
    /// Each waits until the one before it has triggered.
    CrashPoints(Vec<CrashPoint>),
    /// A disk fails as the cluster forms.
    DiskFailure,
    /// The cluster is upgraded while qa's check runs.
    Upgrade(UpgradePlan, Option<BarrierCrash>),
    Disturbance(Disturbance),
}

pub fn all() -> Vec<Scenario> {
    let mut lists = Vec::new();
    for (position, point) in [Point::InProgress].into_iter().chain(Point::WINDOW).enumerate() {
        let mut disruptions =
            vec![Disruption::CrashLeader, Disruption::CutOffLeader, Disruption::IsolateLeader];
        // At points 1 to 3 the worker has sent its verdict, so its crash would change nothing.
        if !(1..=3).contains(&position) {
            disruptions.push(Disruption::CrashWorker);
        }
        // The verdict then survives on the disks, and no running process knows of it.
        if point == Point::OnMajority {
            disruptions.push(Disruption::CrashBoth);
        }
        lists.extend(
            disruptions.into_iter().map(|disruption| vec![CrashPoint::new(point, disruption)]),
        );
    }
    for first in [
        CrashPoint::new(Point::Pending, Disruption::CrashLeader),
        CrashPoint::new(Point::InProgress, Disruption::CrashBoth),
        CrashPoint::new(Point::InProgress, Disruption::CrashLeaderLoseWorker),
    ] {
        for point in [Point::RescueDecided, Point::RescueAppended] {
            lists.push(vec![first.clone(), CrashPoint::new(point, Disruption::CrashLeader)]);
        }
    }
    let scenario = |(subject, prefix): (Subject, &str), crash_points: &Vec<CrashPoint>| {
        let parts = crash_points
            .iter()
            .flat_map(|crash_point| [crash_point.point.name(), crash_point.disruption.name()]);
        let name = [prefix].into_iter().chain(parts).collect::<Vec<_>>().join("/");
        Scenario { name, subject, script: Script::CrashPoints(crash_points.clone()) }
    };
    let subjects = [(Subject::RunSecops, "run_secops"), (Subject::Correct, "correct")];
    let verdicts = subjects
        .into_iter()
        .flat_map(|subject| lists.iter().map(move |crash_points| scenario(subject, crash_points)));
    let disruptions = [
        Disruption::CrashLeader,
        Disruption::IsolateLeader,
        Disruption::CrashWorker,
        Disruption::CrashBoth,
        Disruption::CrashLeaderLoseWorker,
    ];
    let merges = Point::MERGE.into_iter().flat_map(|point| {
        disruptions.map(|disruption| {
            scenario((Subject::Merge, "merge"), &vec![CrashPoint::new(point, disruption)])
        })
    });
    let queues = CandidatePoint::ALL.map(Point::Candidate).into_iter().flat_map(|point| {
        let disruptions = [
            Disruption::CrashLeader,
            Disruption::IsolateLeader,
            Disruption::CrashWorker,
            Disruption::CrashLeaderLoseWorker,
            Disruption::PushToBase,
        ];
        disruptions.map(|it| scenario((Subject::Queue, "queue"), &vec![CrashPoint::new(point, it)]))
    });
    let waits = [(false, "agent-asks"), (true, "reviewer-asks")].into_iter().flat_map(
        |(in_gate, prefix)| {
            let crash_points = Point::WAIT
                .into_iter()
                .flat_map(|point| disruptions.map(|disruption| CrashPoint::new(point, disruption)));
            crash_points.map(move |crash_point| {
                scenario((Subject::Answer { in_gate }, prefix), &vec![crash_point])
            })
        },
    );
    let pushes = [
        (Subject::Stack, "stack-is-refused"),
        (Subject::LatePush { is_cancelled: true }, "push-lands-after-a-cancel"),
        (Subject::LatePush { is_cancelled: false }, "push-lands-after-a-new-merge"),
    ];
    let pushes = pushes.map(|subject| scenario(subject, &Vec::new()));
    let forming = Scenario {
        name: "forming/disk-fails".into(),
        subject: Subject::RunSecops,
        script: Script::DiskFailure,
    };
    let disturbances = Disturbance::ALL.map(|(disturbance, name)| Scenario {
        name: format!("during-qa/{name}"),
        subject: Subject::RunSecops,
        script: Script::Disturbance(disturbance),
    });
    verdicts
        .chain(merges)
        .chain(queues)
        .chain(pushes)
        .chain(waits)
        .chain([forming])
        .chain(disturbances)
        .chain(upgrades())
        .chain(forges())
        .collect()
}

fn upgrades() -> impl Iterator<Item = Scenario> {
    let scenario = |name: &str, plan, crash| Scenario {
        name: format!("upgrade/{name}"),
        subject: Subject::RunSecops,
        script: Script::Upgrade(plan, crash),
    };
    let plain = UpgradePlan::default();
    let crashes = BarrierCrash::all().into_iter();
    [
        scenario("rolling", plain, None),
        scenario("rolled-back", UpgradePlan { rollbacks: 2, ..plain }, None),
        scenario("old-binary", UpgradePlan { late_rollbacks: 1, ..plain }, None),
    ]
    .into_iter()
    .chain(crashes.map(move |crash| scenario(&crash.name(), plain, Some(crash))))
}

fn forges() -> Vec<Scenario> {
    use ForgeKind::*;
    let scenario = |name: &str, kind: ForgeKind, story, crash_points| Scenario {
        name: format!("forge/{}/{name}", kind.name()),
        subject: Subject::Forge(kind, story),
        script: Script::CrashPoints(crash_points),
    };
    let mut all = Vec::new();
    for (name, story, kinds) in [
        ("issue", Story::Issue, &ForgeKind::ALL[..]),
        ("line", Story::Line, &ForgeKind::ALL),
        ("stack", Story::Stack, &ForgeKind::ALL),
        ("clash", Story::Clash, &[UpToDate, Queue]),
        ("race", Story::Race, &[FastForward, UpToDate]),
        ("people", Story::People, &[FastForward, Queue]),
        ("questions", Story::Questions, &[UpToDate]),
        ("failing-check", Story::FailingCheck, &[UpToDate]),
        ("late-comment", Story::LateComment, &[FastForward]),
        ("early-remark", Story::EarlyRemark, &[UpToDate]),
        ("review-and-update", Story::ReviewAndUpdate, &[UpToDate]),
        ("late-push", Story::LatePush { is_alone: false }, &[TakesPushes]),
        ("late-push-alone", Story::LatePush { is_alone: true }, &[TakesPushes]),
        ("expiry", Story::Expiry, &[TakesPushes]),
        ("closed-unheard", Story::ClosedUnheard, &[TakesPushes]),
        ("merged-unheard", Story::MergedUnheard, &[TakesPushes]),
    ] {
        all.extend(kinds.iter().map(|kind| scenario(name, *kind, story, Vec::new())));
    }
    for point in ForgePoint::ALL {
        let (kind, story) = match point {
            ForgePoint::Offered | ForgePoint::Commented => (TakesPushes, Story::Issue),
            ForgePoint::Opened => (FastForward, Story::Issue),
            ForgePoint::Merged => (UpToDate, Story::Issue),
            ForgePoint::Enqueued => (Queue, Story::Issue),
            ForgePoint::BranchMoved => (TakesPushes, Story::Line),
        };
        for disruption in [Disruption::CrashLeader, Disruption::CrashWorker, Disruption::CrashBoth]
        {
            let name = format!("{}/{}", point.name(), disruption.name());
            all.push(scenario(
                &name,
                kind,
                story,
                vec![CrashPoint::new(Point::Forge(point), disruption)],
            ));
        }
    }
    all
}

impl Scenario {
    pub fn crash_points(&self) -> &[CrashPoint] {
        if let Script::CrashPoints(crash_points) = &self.script { crash_points } else { &[] }
    }

    pub fn disturbance(&self) -> Option<Disturbance> {
        if let Script::Disturbance(disturbance) = self.script { Some(disturbance) } else { None }
    }

    pub fn has_blocker(&self) -> bool {
        self.crash_points()
            .iter()
            .any(|crash_point| crash_point.point == Point::PendingWithWorkersBusy)
    }

    pub fn params(&self, random: Params) -> Params {
        let (upgrade, barrier_crash) = match self.script {
            Script::Upgrade(plan, crash) => (Some(plan), crash),
            _ => (None, None),
        };
        let usual = Params {
            tick: 2,
            upgrade,
            barrier_crash,
            // A task merges alone where no worker knows of candidates.
            has_candidates: self.subject != Subject::Merge,
            lacked: None,
            stacks: self.subject == Subject::Stack,
            batch: (self.subject == Subject::Stack).then_some(1),
            has_long_lines: false,
            // An idle second worker gives a wrongful rescue somewhere to go.
            workers: if self.has_blocker() { 1 } else { 2 },
            slots: 1,
            lease: 3_000,
            // So each point is reached with the assignment in the verdict's entry, and in its own.
            // Only in its own can a step be pending while a worker is free.
            assigns_ahead: self.subject != Subject::Correct
                && self
                    .crash_points()
                    .iter()
                    .all(|crash_point| crash_point.point != Point::Pending),
            // A sync is quicker than a packet, so the leader's disk has each entry first.
            link_latency: 8..=8,
            sync_latency: 2..=2,
            gates: &["qa", "secops"],
            reviewed: (self.subject == Subject::Answer { in_gate: true }).then_some("qa"),
            has_operator: false,
            labelled: None,
            max_gate_corrections: 3,
            budget_micros: 5_000_000,
            daily_budget_micros: None,
            check_retries: 0,
            faults_for: 0,
            ..random
        };
        if let Subject::Forge(kind, story) = self.subject {
            let has_ci = kind.is_protected();
            let forge = ForgeParams {
                kind,
                has_ci,
                trusts_us: true,
                has_intake: true,
                tells_edits: true,
                trouble_rate: 0.0,
            };
            // No point of these lies between two writes to a disk, so longer ticks will do.
            return Params {
                forge: Some(forge),
                tick: 8,
                has_fallback: false,
                stacks: story == Story::Stack,
                parallel: 3,
                budget_micros: 50_000_000,
                ..usual
            };
        }
        self.disturbance().map_or(usual.clone(), |disturbance| disturbance.params(usual))
    }
}
