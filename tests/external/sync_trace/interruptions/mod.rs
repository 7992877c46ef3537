//! Kills a start, fills its disk or fails it at each of its file operations, and requires that the
//! next start works. The same goes for the commands that make a folder for a start.

mod runner;

use std::fs;
use std::process::Command;
use std::sync::Arc;

use gateraft_proto::credentials::Tls;
use gateraft_proto::v1::{SubmitTaskRequest, TaskRef, WhoAmIRequest};
use gateraft_proto::{Client, ClientError, RetryFor};
use runner::Fault::{Error, FullDisk, Kill};
use runner::{Checked, End, POLL_EVERY, Runner, Until, for_each};

use crate::harness::*;

impl Runner {
    fn serve(&self) -> Command {
        let address = self.cluster.address("n1");
        let mut serve = self.cluster.command(&["serve", "--name", "n1", "--data-dir", "disk/n1"]);
        serve.args(["--listen", &address, "--election-timeout", "50ms"]);
        serve
    }

    /// The command that makes a new cluster. `verb` is `restore` or `recover`.
    fn create_cluster(&self, verb: &str, source: &str, target: &str) -> Command {
        let mut create_cluster =
            self.cluster.command(&["cluster", verb, source, "--data-dir", target]);
        create_cluster.args(["--name", "n1", "--advertise", &self.cluster.address("n1"), "--json"]);
        create_cluster
    }

    /// Leaves `backup`, and in `disk/n1` a killed replica that has had two starts, with a snapshot
    /// and a log after it. Returns the tasks, which both hold.
    fn fill(&self) -> Vec<String> {
        let cluster = &self.cluster;
        let start = || Process::spawn(&mut self.serve(), cluster.path("n1.log"));
        // Together these fill more than one of sled's segments.
        fs::write(cluster.path("prompt"), "x".repeat(100_000)).unwrap();
        let submit = |id: &str| cluster.submit(id, &["--prompt-file", "prompt"]);
        let replica = start();
        cluster.leader();
        cluster.apply_shop("true", "true", "true");
        submit("in-snapshot");
        cluster
            .run(&["token", "create", "ada", "--role", "operator", "--out", "keys/operator"])
            .ok();
        until("a snapshot", || cluster.path("disk/n1/snapshot").exists());
        submit("before-restart");
        drop(replica);
        let _replica = start();
        cluster.leader();
        ["after-restart", "last"].into_iter().for_each(submit);
        cluster.run(&["cluster", "backup", "backup"]).ok();
        cluster.task_ids()
    }

    /// Submits tasks until a limit on the size of files cuts a write off. Returns those that were
    /// acknowledged.
    fn tear_the_log(&self) -> Vec<String> {
        const SEGMENT: u64 = 512 * 1024;
        // The limit is a little way into a new segment, so that the write began in the one before.
        let size = self.cluster.path("disk/n1/log/db").metadata().unwrap().len();
        let blocks = (size.next_multiple_of(SEGMENT) + SEGMENT + 5_000) / 512;
        let (serve, mut limited) = (self.serve(), Command::new("sh"));
        limited.args(["-c", &format!(r#"trap '' XFSZ; ulimit -f {blocks}; exec "$@""#), "sh"]);
        limited.arg(serve.get_program()).args(serve.get_args());
        limited.current_dir(self.cluster.path("")).env_clear().env("HOME", self.cluster.path(""));
        let mut acknowledged = Vec::new();
        let run = self.run_while(&mut limited, async |client| {
            loop {
                let id = format!("large-{}", acknowledged.len());
                let request = SubmitTaskRequest {
                    task: Some(TaskRef { project: "shop".into(), id: id.clone() }),
                    title: "Add a thing".into(),
                    prompt: "x".repeat(250_000),
                    ..Default::default()
                };
                client.submit_task(request).await.unwrap();
                acknowledged.push(id);
            }
        });
        assert!(run.output.contains("File too large"), "{run:?}");
        acknowledged
    }

    fn starts_with(&self, tasks: &[String]) -> Checked {
        self.run(&mut self.serve(), Until::Serving).serves(tasks)
    }

    fn recovers_and_starts_with(&self, tasks: &[String]) -> Checked {
        // A copy, since `recover` would clear away what the start is to meet.
        self.copy("disk/n1", "survivor");
        self.remove("recovered");
        let run =
            self.run(&mut self.create_cluster("recover", "survivor", "recovered"), Until::Exit);
        let report: serde_json::Value = serde_json::from_str(&run.output).unwrap_or_default();
        run.expect("all tasks recovered", report["tasks"].as_u64() >= Some(tasks.len() as u64))?;
        self.starts_with(tasks)
    }

    /// Checks that after an interrupted `restore` or `recover`, the new folder is whole, or its
    /// error says how to make it again.
    fn is_whole_or_can_be_made_again(
        &self,
        mut create_cluster: Command,
        tasks: &[String],
    ) -> Checked {
        if fs::read_dir(self.cluster.path("disk/n1")).is_ok_and(|mut files| files.next().is_some())
        {
            let run = self.run(&mut self.serve(), Until::Serving);
            if !run.output.contains("run that command again") {
                return run.serves(tasks);
            }
        }
        let run = self.run(&mut create_cluster, Until::Exit);
        run.expect("the command to work again", run.succeeded())?;
        self.starts_with(tasks)
    }

    /// Starts a replica with `disk/keys`, and calls it as the operator and as the worker.
    fn admits_with_its_credentials(&self) -> Checked {
        let mut clients = Vec::new();
        let _entered = self.runtime.enter();
        for holder in ["operator", "workers/w1"] {
            let folder = self.cluster.path("disk/keys").join(holder);
            let open = || {
                let (tls, endpoints) = (Tls::new(&folder, None)?, [self.cluster.address("n1")]);
                let client = Client::new(Arc::new(tls), &endpoints, 1, RetryFor::Ever)?;
                client.with_token(fs::read_to_string(folder.join("token"))?.trim())
            };
            clients.push(open().map_err(|error| error.to_string())?);
        }
        // A worker may not make this call, but only a known token is told so.
        let is_unknown = |error: ClientError| error.code() != tonic::Code::PermissionDenied;
        let mut serve = self.serve();
        let run = self.run_while(serve.args(["--credentials", "disk/keys/replica"]), async |_| {
            for client in clients {
                // A new cluster knows no token until its first leader has stored them.
                while client.who_am_i(WhoAmIRequest {}).await.is_err_and(is_unknown) {
                    tokio::time::sleep(POLL_EVERY).await;
                }
            }
            Vec::new()
        });
        run.serves(&[])
    }

    fn has_draft_of_sleds_index(&self) -> bool {
        let mut files = fs::read_dir(self.cluster.path("disk/n1/log")).unwrap();
        files.any(|file| file.unwrap().path().extension().is_some_and(|end| end == "generating"))
    }
}

#[test]
fn a_first_start() {
    for_each(&[Kill, FullDisk, Error], |runner, fault| {
        let files = ["n1/format", "n1/commits", "log/conf", "log/db"];
        runner.interrupt_each_operation(
            (&|| runner.serve(), Until::Serving),
            fault,
            &files,
            || runner.starts_with(&[]),
        );
    });
}

#[test]
fn a_start_after_a_kill() {
    for_each(&[Kill, FullDisk, Error], |runner, fault| {
        let (tasks, files) = (runner.fill(), [".generating", "log/db", "n1/commits"]);
        runner.interrupt_each_operation(
            (&|| runner.serve(), Until::Serving),
            fault,
            &files,
            || runner.recovers_and_starts_with(&tasks),
        );
    });
}

#[test]
fn a_start_after_a_write_that_was_cut_off() {
    for_each(&[Kill, FullDisk], |runner, fault| {
        let tasks = [runner.fill(), runner.tear_the_log()].concat();
        runner.interrupt_each_operation(
            (&|| runner.serve(), Until::Serving),
            fault,
            &[".generating"],
            || runner.recovers_and_starts_with(&tasks),
        );
    });
}

#[test]
fn a_start_after_an_interrupted_start() {
    for_each(&[Kill, FullDisk], |runner, fault| {
        let tasks = runner.fill();
        runner.copy("disk", "filled");
        // The first start leaves sled's index unwritten, or whole and not yet renamed.
        for call in ["write", "rename"] {
            for number in 1.. {
                runner.copy("filled", "disk");
                let run = runner.interrupt(runner.serve(), Until::Serving, Kill, number);
                if run.interrupted_at().expect("sled writes an index").starts_with(call) {
                    break;
                }
            }
            assert!(runner.has_draft_of_sleds_index());
            runner.interrupt_each_operation(
                (&|| runner.serve(), Until::Serving),
                fault,
                &[".generating"],
                || runner.starts_with(&tasks),
            );
        }
    });
}

#[test]
fn one_start_after_another_as_under_a_service_manager() {
    for_each(&[Kill, FullDisk, Error], |runner, fault| {
        let tasks = runner.fill();
        let interrupted = |number: &u32| {
            let run = runner.interrupt(runner.serve(), Until::Serving, fault, *number);
            assert!(!run.output.contains("damaged") && !matches!(run.end, End::Hung), "{run:?}");
            run.interrupted_at().is_some()
        };
        let count = (1..).take_while(interrupted).count();
        println!("{count} starts in a row interrupted by {fault:?}");
        assert!(count > 0, "no operation was interrupted");
        runner.recovers_and_starts_with(&tasks).unwrap();
    });
}

#[test]
fn a_restore() {
    for_each(&[Kill, FullDisk, Error], |runner, fault| {
        let tasks = runner.fill();
        runner.remove("disk/n1");
        let restore = || runner.create_cluster("restore", "backup", "disk/n1");
        runner.interrupt_each_operation(
            (&restore, Until::Exit),
            fault,
            &["n1/snapshot", "log/db"],
            || runner.is_whole_or_can_be_made_again(restore(), &tasks),
        );
    });
}

#[test]
fn a_recovery() {
    for_each(&[Kill, FullDisk], |runner, fault| {
        let tasks = runner.fill();
        fs::rename(runner.cluster.path("disk/n1"), runner.cluster.path("disk/old")).unwrap();
        let recover = || runner.create_cluster("recover", "disk/old", "disk/n1");
        runner.interrupt_each_operation(
            (&recover, Until::Exit),
            fault,
            &["old/log/snap.", "n1/snapshot"],
            || runner.is_whole_or_can_be_made_again(recover(), &tasks),
        );
    });
}

#[test]
fn a_first_start_of_dev() {
    for_each(&[Kill, FullDisk, Error], |mut runner, fault| {
        // Its replica starts as any other does.
        runner.watched = "disk/dev/worker";
        let cluster = &runner.cluster;
        let config = "project = 'shop'\nrepo = '.'\n\
                      gate = [{ name = 'qa', check = [{ name = 'test', run = 'true' }] }]";
        fs::write(cluster.repo.checkout.join("gateraft.toml"), config).unwrap();
        let dev = || {
            let mut dev = cluster.command(&["dev", "--listen", &cluster.address("n1")]);
            dev.args(["--http", "127.0.0.1:0", "--data-dir"]);
            dev.arg(cluster.path("disk").canonicalize().unwrap().join("dev"));
            dev.current_dir(&cluster.repo.checkout);
            dev
        };
        runner.interrupt_each_operation(
            (&dev, Until::WorkerConnects),
            fault,
            &["worker/logs"],
            || runner.run(&mut dev(), Until::WorkerConnects).serves(&[]),
        );
    });
}

/// The Compose file runs this command at each start.
#[test]
fn making_credentials() {
    for_each(&[Kill, FullDisk], |runner, fault| {
        let cluster = &runner.cluster;
        let make = || cluster.command(&["cluster", "credentials", "disk/keys", "--worker", "w1"]);
        let folders = ["keys/authority", "keys/replica", "keys/operator", "keys/workers/w1"];
        runner.interrupt_each_operation((&make, Until::Exit), fault, &folders, || {
            let run = runner.run(&mut make(), Until::Exit);
            run.expect("the command to work again", run.succeeded())?;
            runner.admits_with_its_credentials()
        });
    });
}
