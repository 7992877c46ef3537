//! `gateraft demo`: one task through both gates, told from the cluster's own events.

mod shop;

use std::path::PathBuf;
use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use gateraft_proto::v1::{ApplyProjectRequest, SubmitTaskRequest, Task, TaskRef};
use gateraft_proto::{Client, Patience, short};
use tempfile::TempDir;
use tokio::time::timeout;

use crate::files::config;
use crate::query::{self, Rest};
use crate::stage::{REPLICAS, Stage, status_when};
use crate::terminal::{self, Format, indent};
use crate::{git, process};

const TIME_LIMIT: Duration = Duration::from_secs(120);
const TITLE: &str = "Add a discount function";
const FAREWELL: &str = "\n`gateraft demo --keep` stays up, so that you can use the page.\n\
                        To try it on your own repository, run `gateraft init` there.";
/// For `--keep`: id, title and the task that it comes after. agent.sh acts on the id.
const MORE_TASKS: [(&str, &str, Option<&str>); 4] = [
    ("refunds", "Refund an order in part", None),
    ("shipping", "Ship for free above 50 dollars", None),
    ("coupons", "Take coupon codes at the checkout", Some("discount")),
    ("receipts", "Show the discount on receipts", Some("coupons")),
];

pub async fn run(keep: bool) -> Result<()> {
    let mut interrupted = pin!(process::stop_signal()?);
    terminal::line(
        "This demo runs three replicas and a worker as real processes, on a sample git repository.\n\
         Its agent is a shell script, not an AI: it makes two mistakes on purpose, and costs nothing.\n",
    )?;
    let mut stage = Stage::set_up(TempDir::with_prefix("gateraft-demo-")?)?;
    let repository = stage.folder().join("shop");
    shop::make(&repository)?;
    stage.start_worker("w1")?;
    let client =
        crate::connect::anonymously(&stage.endpoints, None)?.with_patience(Patience::Endless);
    let mut demo = Demo { stage, repository, client, started: Instant::now(), page: String::new() };
    let whole = async {
        demo.play().await?;
        if keep { demo.stay().await } else { Ok(terminal::line(FAREWELL)?) }
    };
    let played = tokio::select! {
        biased;
        () = &mut interrupted => bail!("the demo was interrupted"),
        played = timeout(TIME_LIMIT, whole) => played,
    };
    let logs = || demo.stage.logs();
    played.map_err(|_| anyhow!("the demo did not finish; its processes logged:\n{}", logs()))??;
    if keep {
        interrupted.await;
    }
    Ok(())
}

struct Demo {
    stage: Stage,
    repository: PathBuf,
    client: Client,
    started: Instant,
    /// Of a replica that the demo does not kill.
    page: String,
}

impl Demo {
    async fn play(&mut self) -> Result<()> {
        let project = Some(config::load(&self.repository.join(config::FILE_NAME))?);
        self.client.apply_project(ApplyProjectRequest { project, ..Default::default() }).await?;
        let status = status_when(&self.client, |_| true).await;
        self.say(
            "cluster",
            &format!("{} leads n1, n2 and n3 in term {}", status.leader(), status.term),
        )?;
        let follower = REPLICAS.into_iter().find(|name| *name != status.leader());
        self.page = format!("http://{}", self.stage.pages[follower.expect("there are three")]);
        self.say("cluster", &format!("the page is at {}", self.page))?;

        let name = TaskRef { project: "shop".into(), id: "discount".into() };
        let submit = SubmitTaskRequest {
            task: Some(name.clone()),
            title: TITLE.into(),
            ..Default::default()
        };
        self.client.submit_task(submit).await?;
        let task = self.narrate(&name).await?;
        ensure!(Rest::of(&task) == Some(Rest::Passed), "the task is {}", task.status);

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
        query::cluster(&self.client, Format::Text).await
    }

    /// Brings the killed replica back, and gives the board something to show.
    async fn stay(&mut self) -> Result<()> {
        let status = status_when(&self.client, |_| true).await;
        for member in status.members.iter().filter(|member| !member.reachable) {
            self.stage.start_replica(&member.name)?;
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
            self.stage.endpoints.join(",")
        ))?)
    }

    /// Tells the task's events as they come, and kills the leader at the first verdict.
    async fn narrate(&mut self, name: &TaskRef) -> Result<Task> {
        let (mut told, mut verdicts_told) = (0, 0);
        let mut leader_is_killed = false;
        loop {
            let task = query::get(&self.client, name, Some(told)).await?;
            for event in task.events.iter().skip(told as usize) {
                self.say("task", &event.message)?;
                if matches!(&*event.kind, "approved" | "changes_requested") {
                    let verdict =
                        task.verdicts.get(verdicts_told).context("a verdict is missing")?;
                    terminal::print(&indent(&query::describe_findings(verdict), 19))?;
                    verdicts_told += 1;
                }
                told = event.number;
            }
            if Rest::of(&task).is_some() {
                return Ok(task);
            }
            if verdicts_told > 0 && !std::mem::replace(&mut leader_is_killed, true) {
                self.kill_leader().await?;
            }
        }
    }

    async fn kill_leader(&mut self) -> Result<()> {
        let old = status_when(&self.client, |_| true).await;
        let process = self.stage.kill(old.leader())?;
        self.say(
            "CRASH",
            &format!("the leader {} is killed with SIGKILL (process {process})", old.leader()),
        )?;
        let new = status_when(&self.client, |_| true).await;
        self.say("cluster", &format!("{} takes over in term {}", new.leader(), new.term))
    }

    fn say(&self, who: &str, what: &str) -> Result<()> {
        Ok(terminal::line(&format!(
            "{:5.1}s  {who:7}  {what}",
            self.started.elapsed().as_secs_f64()
        ))?)
    }
}
