//! Runs a command again and again, and interrupts it one file operation later each time.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use gateraft_proto::Client;
use gateraft_proto::v1::{ListTasksRequest, SetClusterPausedRequest};
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};
use tokio::time::sleep;

use crate::harness::*;

pub const POLL_EVERY: Duration = Duration::from_millis(5);

/// A kind of interruption. `faults.c` reads these names.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Kill,
    FullDisk,
    Error,
}

/// When a run is over, unless the process has ended before.
#[derive(Clone, Copy)]
pub enum Until {
    Exit,
    /// It has acknowledged a write, and listed the tasks of `shop`.
    Serving,
    WorkerConnects,
}

#[derive(Debug)]
pub enum End {
    /// It got as far as [`Until`] says, with these tasks, and was killed.
    Ready(Vec<String>),
    Exited(ExitStatus),
    Hung,
}

#[derive(Debug)]
pub struct Run {
    pub end: End,
    pub output: String,
}

/// The outcome of a check, whose error says what is wrong. A test goes on after an error, to name
/// every operation that leads to it.
pub type Checked = Result<(), String>;

impl Run {
    pub fn succeeded(&self) -> bool {
        matches!(self.end, End::Exited(status) if status.success())
    }

    pub fn expect(&self, what: &str, holds: bool) -> Checked {
        let Self { end, output } = self;
        if holds { Ok(()) } else { Err(format!("expected {what}, but got {end:?}:\n{output}")) }
    }

    pub fn serves(&self, tasks: &[String]) -> Checked {
        let has_all = |served: &Vec<String>| tasks.iter().all(|task| served.contains(task));
        let holds = matches!(&self.end, End::Ready(served) if has_all(served));
        self.expect(&format!("a start with {tasks:?}"), holds)
    }

    /// The call and the path, if the run got as far as its fault.
    pub fn interrupted_at(&self) -> Option<&str> {
        self.output.split_once("interrupted: ")?.1.lines().next()
    }

    /// Checks how the process handled the fault. It may get over a failed operation. If not, it
    /// must stop with an error that claims no damage, and names a full disk if that is the cause.
    fn check_handling_of(&self, fault: Fault) -> Checked {
        let error = self.output.lines().rfind(|line| line.starts_with("error: "));
        let error = error.filter(|line| !line.contains("damaged"));
        let is_true = match fault {
            Fault::Kill => true,
            Fault::FullDisk => error.is_some_and(|line| line.contains("No space left on device")),
            Fault::Error => error.is_some(),
        };
        let got_over_it = matches!(self.end, End::Ready(_)) || self.succeeded();
        self.expect("a true error", got_over_it || is_true)
    }
}

/// A cluster of one, and the library that interrupts what is done in its folder `disk`.
pub struct Runner {
    pub cluster: Cluster,
    /// The start of the paths that are interrupted, from the cluster's folder.
    pub watched: &'static str,
    /// The library's folder. It is not in the cluster's folder, since `LD_PRELOAD` takes no space
    /// in a path.
    library: TempDir,
    pub runtime: Runtime,
}

struct KilledOnDrop(Child);

impl Drop for KilledOnDrop {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

impl Runner {
    pub fn new() -> Self {
        let (cluster, library) = (Cluster::prepare(1, LEASE), TempDir::new().unwrap());
        let source = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("../tests/external/sync_trace/interruptions/faults.c");
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "-o"]).arg(library.path().join("faults.so"));
        Output::of(cc.arg(source).arg("-ldl")).ok();
        fs::create_dir(cluster.path("disk")).unwrap();
        Self {
            cluster,
            watched: "disk",
            library,
            runtime: Builder::new_current_thread().enable_all().build().unwrap(),
        }
    }

    /// Replaces the folder `to`.
    pub fn copy(&self, from: &str, to: &str) {
        self.remove(to);
        Output::of(
            Command::new("cp").arg("-R").args([from, to]).current_dir(self.cluster.path("")),
        )
        .ok();
    }

    pub fn remove(&self, folder: &str) {
        if self.cluster.path(folder).exists() {
            fs::remove_dir_all(self.cluster.path(folder)).unwrap();
        }
    }

    pub fn run(&self, command: &mut Command, until: Until) -> Run {
        self.run_while(command, async |client| match until {
            Until::Exit => std::future::pending().await,
            Until::Serving => write_and_list_tasks(client).await,
            Until::WorkerConnects => {
                while !has_connected_worker(client).await {
                    sleep(POLL_EVERY).await;
                }
                write_and_list_tasks(client).await
            }
        })
    }

    /// Runs the command, and kills it once `calls` has returned.
    pub fn run_while(
        &self,
        command: &mut Command,
        calls: impl AsyncFnOnce(&Client) -> Vec<String>,
    ) -> Run {
        let path = self.cluster.path("output");
        let file = File::create(&path).unwrap();
        command.stdout(file.try_clone().unwrap()).stderr(file);
        let mut child = KilledOnDrop(command.spawn().unwrap());
        let exit = async {
            loop {
                match child.0.try_wait().unwrap() {
                    Some(status) => return status,
                    None => sleep(POLL_EVERY).await,
                }
            }
        };
        let end = self.runtime.block_on(async {
            let mut client = self.cluster.client_of("n1");
            if let Ok(token) = fs::read_to_string(self.cluster.path("keys/operator/token")) {
                client = client.with_token(token.trim()).unwrap();
            }
            tokio::select! {
                status = exit => End::Exited(status),
                tasks = calls(&client) => End::Ready(tasks),
                () = sleep(DEADLINE) => End::Hung,
            }
        });
        drop(child);
        Run { end, output: fs::read_to_string(path).unwrap() }
    }

    /// Runs the command with a fault at the operation of this number.
    pub fn interrupt(&self, mut command: Command, until: Until, fault: Fault, number: u32) -> Run {
        command
            .env("LD_PRELOAD", self.library.path().join("faults.so"))
            .env("FAULT_FOLDER", self.cluster.path("").canonicalize().unwrap().join(self.watched))
            .env("FAULT_KIND", format!("{fault:?}"))
            .env("FAULT_AT", number.to_string());
        self.run(&mut command, until)
    }

    /// Interrupts the command at each of its operations, always on `disk` as it is now, and calls
    /// `check` on what is left. Among the operations must be one on each of `files`.
    pub fn interrupt_each_operation(
        &self,
        (command, until): (&dyn Fn() -> Command, Until),
        fault: Fault,
        files: &[&str],
        mut check: impl FnMut() -> Checked,
    ) {
        self.copy("disk", "before");
        let (mut operations, mut failures) = (Vec::new(), Vec::new());
        for number in 1.. {
            let run = self.interrupt(command(), until, fault, number);
            let Some(operation) = run.interrupted_at() else {
                assert!(matches!(run.end, End::Ready(_)) || run.succeeded(), "{run:?}");
                break;
            };
            if let Err(wrong) = check().and(run.check_handling_of(fault)) {
                failures.push(format!("{fault:?} at {number}, {operation}: {wrong}"));
            }
            operations.push(operation.to_owned());
            self.copy("before", "disk");
        }
        let (name, count) = (std::thread::current().name().unwrap().to_owned(), operations.len());
        println!("{name}: {count} operations interrupted, {} with harm", failures.len());
        assert!(failures.is_empty(), "{}", failures.join("\n"));
        assert!(count > 0, "no operation was interrupted");
        for file in files {
            let was_hit = operations.iter().any(|operation| operation.contains(file));
            assert!(was_hit, "no operation on {file} is among {operations:#?}");
        }
    }
}

/// Runs the test once for each fault. They mostly wait, so they run side by side.
pub fn for_each(faults: &[Fault], test: impl Fn(Runner, Fault) + Sync) {
    let (test, name) = (&test, std::thread::current().name().unwrap().to_owned());
    std::thread::scope(|scope| {
        for fault in faults {
            let thread = std::thread::Builder::new().name(format!("{name}, {fault:?}"));
            thread.spawn_scoped(scope, move || test(Runner::new(), *fault)).unwrap();
        }
    });
}

async fn write_and_list_tasks(client: &Client) -> Vec<String> {
    let pause = SetClusterPausedRequest { paused: true, ..Default::default() };
    client.set_cluster_paused(pause).await.unwrap();
    if client.projects().await.unwrap().is_empty() {
        return Vec::new();
    }
    let list = ListTasksRequest { project: "shop".into(), ..Default::default() };
    client.list_tasks(list).await.unwrap().tasks.into_iter().map(|task| task.id).collect()
}

async fn has_connected_worker(client: &Client) -> bool {
    let status = client.cluster_status().await;
    status.is_ok_and(|status| status.workers.iter().any(|worker| worker.connected))
}
