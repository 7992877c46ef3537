//! Words a [`WaitReason`] so that it tells a person what to do. Each text follows "waits for".

use std::fmt;

use super::WaitReason;
use crate::evidence::concerns;
use crate::task::event::candidate;
use crate::{BlockOrigin, Capability, CheckName, GateName, Labels, Status, TaskKey, limits};

impl fmt::Display for WaitReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let command = |verb: &str, key: &TaskKey, flags: &str| {
            format!("`gateraft task {verb} {} {}{flags}`", key.project, key.task)
        };
        let flags = |labels: &Labels| {
            labels.iter().map(|label| format!("--label {label}")).collect::<Vec<_>>().join(" ")
        };
        match self {
            Self::Dependency { on, status: Status::Cancelled, .. } => write!(
                f,
                "task {}, which was cancelled; start that again with {}, or drop it from `after` \
                 with `gateraft task edit`",
                on.task,
                command("reopen", on, "")
            ),
            Self::Dependency {
                on,
                status: status @ (Status::Blocked | Status::ChangesRequested),
                ..
            } => {
                write!(
                    f,
                    "task {}, which is {status} and needs a person; see {}",
                    on.task,
                    command("show", on, "")
                )
            }
            Self::Dependency { on, status, stacks } => {
                let enough = if *stacks { "approved" } else { "done" };
                write!(f, "task {} to be {enough}; it is {status}", on.task)
            }
            Self::FreeAgent(module) => write!(f, "a free agent of the module {module}"),
            Self::Rearm { project, module, crash } => {
                write!(f, "a person to mend the cause and run `gateraft agent rearm {project}`: ")?;
                match crash {
                    Some(reason) => write!(
                        f,
                        "agents of the module {module} crashed {} times in a row ({reason})",
                        limits::CRASHES_IN_A_ROW
                    ),
                    None => write!(
                        f,
                        "each agent of the module {module} has halted after {} blocked tasks in \
                         a row",
                        limits::BLOCKS_IN_A_ROW
                    ),
                }
            }
            Self::MissingModule(key, module) => write!(
                f,
                "a person to name the module {module} in the project's [agent] again, or to run {}",
                command("retry", key, "")
            ),
            Self::Resume(project) => {
                write!(
                    f,
                    "a person to run `gateraft project resume {project}`: the project is paused"
                )
            }
            Self::ClusterResume => {
                f.write_str("a person to run `gateraft cluster resume`: the cluster is paused")
            }
            Self::NextDay { spent } => write!(
                f,
                "midnight UTC, or a higher daily_budget_usd: the project has spent {spent} today"
            ),
            Self::MergeTurn { after, status } => {
                write!(f, "its turn to merge; {after} is first in line, and is {status}")
            }
            Self::Candidate { candidate: it, holds_it, waits } => {
                let place = if *holds_it { "which has this change" } else { "which is ahead" };
                write!(f, "{}, {place} and waits for {waits}", candidate(&it.commit, it.changes))
            }
            Self::CandidateBuild(waits) => write!(f, "the next candidate, which waits for {waits}"),
            Self::FreeWorker(step, labels) if labels.is_empty() => {
                write!(f, "a worker with a free slot, for {}", step.in_words())
            }
            Self::FreeWorker(step, labels) => {
                write!(
                    f,
                    "a worker with a free slot and `{}`, for {}",
                    flags(labels),
                    step.in_words()
                )
            }
            Self::AbleWorker(key, step, labels) => write!(
                f,
                "a worker started with `{}`, for {}: there is none; if the project's labels \
                 are wrong, apply it again and run {}",
                flags(labels),
                step.in_words(),
                command("retry", key, "")
            ),
            Self::CapableWorker(step, lacking) => {
                let names: Vec<_> = lacking.iter().map(Capability::as_str).collect();
                write!(
                    f,
                    "a worker with the capability {}, for {}: there is none; start a worker \
                     of this version of gateraft",
                    names.join(" and "),
                    step.in_words()
                )
            }
            Self::Approval(id, check) => {
                let who = check.as_ref().map_or("the agent".into(), |c| format!("the check {c}"));
                write!(
                    f,
                    "a person to run `gateraft approval allow {id}` or `deny`: {who} is \
                     suspended; see `gateraft approval list`"
                )
            }
            Self::RateLimit { step, wait_ms } => {
                write!(
                    f,
                    "the model's rate limit; {} goes on after {} s",
                    step.in_words(),
                    wait_ms / 1000
                )
            }
            Self::Outage { service, reason, until } => {
                write!(f, "{service}, which is out and is tried again at {until}: {reason}")
            }
            Self::Holder(key, worker) => write!(
                f,
                "a free slot on the worker {worker}, which has the only copy of the agent's work; \
                 if that worker is gone for good, or cannot take the step, run {}",
                command("retry", key, "")
            ),
            Self::AcceptedPush(key) => write!(
                f,
                "a person to mend the remote, and then run {}, which only pushes; if the work \
                 itself must change, tell the agent with {}",
                command("unblock", key, ""),
                command("unblock", key, " --note TEXT")
            ),
            Self::UnblockOrUpdate(key, origin, branch) => write!(
                f,
                "{}; if the pull request has the requested changes already, run {}",
                Self::Unblock(key.clone(), *origin),
                command("update", key, &format!(" --branch {branch}"))
            ),
            Self::Answer(key) => write!(
                f,
                "a person to answer the agent's question with {}",
                command("answer", key, " --text TEXT")
            ),
            Self::Retry { step, delay_ms, .. } => {
                write!(f, "a new try of {}, {} s after the last", step.in_words(), delay_ms / 1000)
            }
            Self::Forge(step, reason) => write!(f, "the forge, to {step}: {reason}"),
            Self::ForgeQueue(url) => write!(f, "the forge's merge queue, which holds {url}"),
            Self::ForkPush(key, url) => write!(
                f,
                "a person to read that commit in {url}, and to allow it with {}",
                command("unblock", key, "")
            ),
            Self::Review(key, url, false) => write!(
                f,
                "a person to review {url}, and to merge it there or with {}",
                command("merge", key, "")
            ),
            Self::Review(key, url, true) => write!(
                f,
                "a person to merge {url} there, or to mend the cause and run {}",
                command("merge", key, "")
            ),
            Self::Push(url) => write!(f, "a person to push the changes to {url}"),
            Self::UnblockOrPush(key, url) => write!(
                f,
                "a person to allow more corrections with {}, to push a fix to {url} or, if the \
                 base or the check was at fault, to run {}",
                command("unblock", key, ""),
                command("retry", key, "")
            ),
            Self::Result { step, worker, check, outage } => {
                write!(f, "{}, running on {worker}", step.in_words())?;
                match (check, outage) {
                    (Some(check), _) => write!(f, ", in the check {check}"),
                    (None, Some(reason)) => {
                        write!(f, "; the git remote was out at the last try: {reason}")
                    }
                    (None, None) => Ok(()),
                }
            }
            Self::Merge(key) => write!(
                f,
                "a person to review the branch {}, and run {} or {}",
                key.task.branch(),
                command("merge", key, ""),
                command("request-changes", key, " --comment TEXT")
            ),
            Self::MergeBelow(below, true) => {
                write!(
                    f,
                    "a person to merge task {}, which it stands on; it then follows",
                    below.task
                )
            }
            Self::MergeBelow(below, false) => write!(
                f,
                "a person to review it, and to merge it with or after task {}, which it stands on, \
                 as `gateraft task merge {} --all` does",
                below.task, below.project
            ),
            Self::Concerns(key, count) => write!(
                f,
                "a person to judge its {}, and run {} or {}",
                concerns(*count),
                command("merge", key, " --accept-concerns"),
                command("request-changes", key, " --comment TEXT")
            ),
            Self::GreenBase { task, base, checks, mender, is_watched } => {
                let checks = Vec::from_iter(checks.iter().map(CheckName::as_str)).join(" and ");
                write!(f, "the base to be green: {base} itself fails {checks}; ")?;
                if !is_watched {
                    f.write_str(
                        "no worker can see it change, so start one of this version of gateraft, \
                         with the project's labels; ",
                    )?;
                }
                match mender {
                    None => f.write_str("the oldest task gets the first try at mending it"),
                    Some((key, Status::AwaitingUser)) => {
                        write!(
                            f,
                            "task {} mends it, and waits for you; see {}",
                            key.task,
                            command("show", key, "")
                        )
                    }
                    Some((key, Status::Blocked)) => write!(
                        f,
                        "task {} was to mend it, and is blocked; push a fix, or let this task try \
                         with {}",
                        key.task,
                        command("unblock", task, "")
                    ),
                    Some((key, status)) => {
                        write!(f, "task {} is mending it, and is {status}", key.task)
                    }
                }
            }
            Self::AnotherWayIn(key) => write!(
                f,
                "a person to mend the cause and run {} (`retry`, if the project's base or gates have \
                 changed), or to merge the branch {} by hand and run {}",
                command("merge", key, ""),
                key.task.branch(),
                command("done", key, "")
            ),
            Self::MergeOutcome(key) => write!(
                f,
                "a person to mend the cause and run {}, which finds out whether the merge went \
                 through, or to look and run {}",
                command("merge", key, ""),
                command("done", key, "")
            ),
            Self::NothingToMerge(key) => write!(
                f,
                "a person to look: the base branch already holds this commit, so the gates saw \
                 NO CHANGE; check the branch and `base`, or run {}",
                command("done", key, "")
            ),
            Self::UsableBranch(key) => write!(
                f,
                "a person to name the right branch with {}, or to mend the cause and run {}",
                command("update", key, " --branch NAME"),
                command("unblock", key, "")
            ),
            Self::Correction(key, gate) => {
                match gate {
                    _ if *gate == GateName::merge() => {
                        f.write_str("a person to resolve the conflict with the base")
                    }
                    _ if *gate == GateName::user() => {
                        f.write_str("a person to make the requested changes")
                    }
                    _ => write!(f, "a person to make the changes that {gate} asked for"),
                }?;
                write!(f, ", and then run {}", command("update", key, " --branch NAME"))
            }
            Self::UnblockWithMoney(key) => {
                write!(
                    f,
                    "a person to run {}, now that its budget is raised",
                    command("unblock", key, "")
                )
            }
            Self::Unblock(key, BlockOrigin::Budget) => write!(
                f,
                "a person to raise the budget with {}",
                command("unblock", key, " --budget-usd N")
            ),
            Self::Unblock(key, BlockOrigin::Gate) => write!(
                f,
                "a person to allow more corrections with {}, to supply a fix with {} or, if the \
                 base or the check was at fault, to run {}",
                command("unblock", key, ""),
                command("update", key, " --branch NAME"),
                command("retry", key, "")
            ),
            Self::Unblock(key, _) => {
                write!(
                    f,
                    "a person to mend the cause, and then run {}",
                    command("unblock", key, "")
                )
            }
            Self::Nothing => f.write_str("nothing"),
        }
    }
}
