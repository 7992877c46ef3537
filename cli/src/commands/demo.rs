//! `gateraft demo`: takes one task through both gates, and prints the cluster's events on the way.

use std::path::PathBuf;
use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use gateraft_proto::v1::{ApplyProjectRequest, SubmitTaskRequest, Task, TaskRef};
use gateraft_proto::{Client, RetryFor, short};
use tempfile::TempDir;
use tokio::time::timeout;

use super::cluster::status::show as show_status;
use crate::api::connect;
use crate::api::tasks::{self, Settled};
use crate::command_line::Globals;
use crate::files::config;
use crate::local_cluster::{LocalCluster, REPLICAS, wait_for_status};
use crate::output::task::describe_findings;
use crate::output::terminal::{self, Format, indent};
use crate::{demo_repo, git, process};

const TIME_LIMIT: Duration = Duration::from_secs(120);
const TITLE: &str = "Add a discount function";
const CLOSING_HINT: &str = "\n`gateraft demo --keep` stays up, so that you can use the page.\n\
                        To try it on your own repository, run `gateraft init` there.";
/// The tasks that `--keep` adds: id, title, and the task that it comes after. The id decides what
/// `agent.sh` does.
const MORE_TASKS: [(&str, &str, Option<&str>); 4] = [
    ("refunds", "Refund an order in part", None),
    ("shipping", "Ship for free above 50 dollars", None),
    ("coupons", "Take coupon codes at the checkout", Some("discount")),
    ("receipts", "Show the discount on receipts", Some("coupons")),
];

/// Watch a sample task pass its gates on three replicas, while the leader is killed
#[derive(clap::Args)]
#[command(after_help = "gateraft demo --keep")]
pub struct Args {
    /// Stay up afterwards, with more tasks to look at on the page
    #[arg(long)]
    keep: bool,
}

pub async fn run(Args { keep }: Args, _: &Globals) -> Result<()> {
    let mut interrupted = pin!(process::stop_signal()?);
    terminal::line(
        "This demo runs three replicas and a worker as real processes, on a sample git repository.\n\
         Its agent is a shell script, not an AI: it makes two mistakes on purpose, and costs nothing.\n",
    )?;
    let mut cluster = LocalCluster::start(TempDir::with_prefix("gateraft-demo-")?)?;
    let repository = cluster.folder().join("shop");
    demo_repo::make(&repository)?;
    cluster.start_worker("w1")?;
    let client = connect::as_account(&cluster.endpoints)?.retrying(RetryFor::Ever);
    let mut demo =
        Demo { cluster, repository, client, started: Instant::now(), page: String::new() };
    let all_parts = async {
        demo.run_first_task().await?;
        if keep { demo.keep_running().await } else { Ok(terminal::line(CLOSING_HINT)?) }
    };
    let outcome = tokio::select! {
        biased;
        () = &mut interrupted => bail!("the demo was interrupted"),
        outcome = timeout(TIME_LIMIT, all_parts) => outcome,
    };
    let logs = || demo.cluster.logs();
    outcome
        .map_err(|_| anyhow!("the demo did not finish; its processes logged:\n{}", logs()))??;
    if keep {
        interrupted.await;
    }
    Ok(())
}

struct Demo {
    cluster: LocalCluster,
    repository: PathBuf,
    client: Client,
    started: Instant,
    /// The URL of the page, on a replica that the demo does not kill.
    page: String,
}

impl Demo {
    async fn run_first_task(&mut self) -> Result<()> {
        let project = Some(config::load(&self.repository.join(config::FILE_NAME))?);
        self.client.apply_project(ApplyProjectRequest { project, ..Default::default() }).await?;
        let status = wait_for_status(&self.client, |_| true).await;
        self.print_line(
            "cluster",
            &format!("{} leads n1, n2 and n3 in term {}", status.leader(), status.term),
        )?;
        let follower = REPLICAS.into_iter().find(|name| *name != status.leader());
        self.page = self.cluster.page_address(follower.expect("there are three"))?;
        self.print_line("cluster", &format!("the page is at {}", self.page))?;

        let name = TaskRef { project: "shop".into(), id: "discount".into() };
        let submit = SubmitTaskRequest {
            task: Some(name.clone()),
            title: TITLE.into(),
            ..Default::default()
        };
        self.client.submit_task(submit).await?;
        let task = self.print_progress(&name).await?;
        ensure!(Settled::of(&task) == Some(Settled::Passed), "the task is {}", task.status);

        let tip = git::run(&self.repository, &["rev-parse", &task.branch])?;
        let accepted = task.attempts.iter().filter(|attempt| attempt.outcome == "accepted").count();
        terminal::line(&format!(
            "\nThe task is {}, and the branch {} is at {}.\n\
             It took {accepted} steps, and the crash made {} of them run again.\n",
            task.status,
            task.branch,
            short(&tip),
            task.attempts.len() - accepted,
        ))?;
        show_status(&self.client, Format::Text).await
    }

    /// Restarts the killed replica, and submits more tasks for the board to show.
    async fn keep_running(&mut self) -> Result<()> {
        let status = wait_for_status(&self.client, |_| true).await;
        for member in status.members.iter().filter(|member| !member.reachable) {
            self.cluster.start_replica(&member.name)?;
        }
        for (id, title, after) in MORE_TASKS {
            let submit = SubmitTaskRequest {
                task: Some(TaskRef { project: "shop".into(), id: id.into() }),
                title: title.into(),
                after: after.into_iter().map(Into::into).collect(),
                ..Default::default()
            };
            self.client.submit_task(submit).await?;
        }
        Ok(terminal::line(&format!(
            "\nThe cluster stays up, with {} more tasks. Ctrl-C stops it and removes its files.\n\
             The page is at {}\n\
             For commands in another terminal:\n  export GATERAFT_ENDPOINTS={}",
            MORE_TASKS.len(),
            self.page,
            self.cluster.endpoints.join(",")
        ))?)
    }

    /// Prints the task's events as they come, and kills the leader at the first verdict.
    async fn print_progress(&mut self, name: &TaskRef) -> Result<Task> {
        let (mut events_shown, mut verdicts_shown) = (0, 0);
        let mut leader_is_killed = false;
        loop {
            let task = tasks::get(&self.client, name, Some(events_shown)).await?;
            for event in task.events.iter().skip(events_shown as usize) {
                self.print_line("task", &event.message)?;
                if matches!(&*event.kind, "approved" | "changes_requested") {
                    let verdict =
                        task.verdicts.get(verdicts_shown).context("a verdict is missing")?;
                    terminal::print(&indent(&describe_findings(verdict), 19))?;
                    verdicts_shown += 1;
                }
                events_shown = event.number;
            }
            if Settled::of(&task).is_some() {
                return Ok(task);
            }
            if verdicts_shown > 0 && !std::mem::replace(&mut leader_is_killed, true) {
                self.kill_leader().await?;
            }
        }
    }

    async fn kill_leader(&mut self) -> Result<()> {
        let old = wait_for_status(&self.client, |_| true).await;
        let process = self.cluster.kill(old.leader())?;
        self.print_line(
            "CRASH",
            &format!("the leader {} is killed with SIGKILL (process {process})", old.leader()),
        )?;
        let new = wait_for_status(&self.client, |_| true).await;
        self.print_line("cluster", &format!("{} takes over in term {}", new.leader(), new.term))
    }

    fn print_line(&self, who: &str, what: &str) -> Result<()> {
        Ok(terminal::line(&format!(
            "{:5.1}s  {who:7}  {what}",
            self.started.elapsed().as_secs_f64()
        ))?)
    }
}
