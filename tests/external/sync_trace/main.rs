//! Reads the system calls of three real replicas, to see that a write is on a majority of disks
//! before the client hears of it. `interruptions/` breaks off a start at each of its file operations.
//! They need Linux, strace and `cc`, so `.ci/run` runs them and `cargo test` does not:
//! `cargo test --workspace --test sync_trace`.

#[allow(dead_code, unused_imports)]
#[path = "../../harness/mod.rs"]
mod harness;
mod interruptions;

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use harness::*;
use rustix::process::Signal;

const WRITES: usize = 20;

/// A system call as `strace -ttt -T` gives it. Times are in microseconds.
struct Call {
    start: u64,
    end: u64,
    text: String,
}

impl Call {
    fn parse(line: &str) -> Option<Self> {
        let micros = |seconds: &str| seconds.replace('.', "").parse::<u64>().ok();
        let (start, rest) = line.split_once(' ')?;
        let (text, took) = rest.strip_suffix('>')?.rsplit_once(" <")?;
        Some(Self { start: micros(start)?, end: micros(start)? + micros(took)?, text: text.into() })
    }

    fn is(&self, names: &[&str], on: &str) -> bool {
        self.text.split_once('(').is_some_and(|(name, rest)| {
            names.contains(&name) && rest.split(", ").next().unwrap().contains(on)
        })
    }
}

/// When the write was first both in the log's file and synced.
fn durable_at(calls: &[Call], mark: &str) -> Option<u64> {
    let written =
        calls.iter().find(|call| call.is(&["pwrite64"], "/log/db>") && call.text.contains(mark))?;
    let syncs =
        |call: &&Call| call.is(&["fdatasync", "fsync"], "/log/db>") && call.text.ends_with("= 0");
    calls.iter().filter(syncs).find(|sync| sync.start >= written.end).map(|sync| sync.end)
}

#[test]
fn each_acknowledgement_follows_a_real_sync_on_a_majority() {
    let mut cluster = Cluster::start(3);
    cluster.apply_shop("true", "true", "true");
    let mut tracers: Vec<Process> = Vec::new();
    for name in cluster.replicas() {
        let mut strace = Command::new("strace");
        strace.args([
            "-ff",
            "-ttt",
            "-T",
            "-y",
            "-s",
            "70000",
            "-e",
            "trace=pwrite64,fdatasync,fsync,write,writev,sendto,sendmsg",
        ]);
        strace
            .arg("-o")
            .arg(cluster.path(format!("{name}.trace")))
            .args(["-p", &cluster.processes[&name].id().to_string()]);
        tracers.push(Process::spawn(&mut strace, cluster.path(format!("{name}.strace.log"))));
        until("strace to attach", || tracers.last().unwrap().log().contains("attached"));
    }
    // The answer to a submission holds its status, which holds the name of the first gate. So a gate
    // of its own marks each write, and its acknowledgement on the wire.
    for number in 0..WRITES {
        cluster.apply(
            "shop",
            &format!(
                "gate = [{{ name = 'ack{number}x', check = [{{ name = 'c', run = 'true' }}] }}]"
            ),
        );
        cluster.submit(&format!("write{number}x"), &["--branch", "main"]);
    }
    for tracer in &mut tracers {
        tracer.signal(Signal::INT);
        tracer.exit_code();
    }
    cluster.replicas().iter().for_each(|name| cluster.kill(name));

    let mut calls: BTreeMap<String, Vec<Call>> = BTreeMap::new();
    for file in fs::read_dir(cluster.path("")).unwrap().map(Result::unwrap) {
        if let Some((replica, _thread)) = file.file_name().to_str().unwrap().split_once(".trace.") {
            let trace = fs::read_to_string(file.path()).unwrap();
            calls.entry(replica.into()).or_default().extend(trace.lines().filter_map(Call::parse));
        }
    }
    calls.values_mut().for_each(|calls| calls.sort_by_key(|call| call.start));
    for number in 0..WRITES {
        let is_answer = |call: &&Call| {
            call.is(&["write", "writev", "sendto", "sendmsg"], "socket:")
                && call.text.contains(&format!("awaiting_ack{number}x"))
        };
        let answered = calls
            .values()
            .flatten()
            .filter(is_answer)
            .map(|call| call.start)
            .min()
            .expect("an answer was sent");
        let durable: Vec<_> =
            calls.values().map(|calls| durable_at(calls, &format!("write{number}x"))).collect();
        let in_time = durable.iter().flatten().filter(|synced| **synced <= answered).count();
        assert!(
            in_time >= 2,
            "write {number} was answered at {answered}, and synced at {durable:?}"
        );
    }
}

#[test]
fn replicas_whose_syncs_outlast_the_election_timeout_elect_leaders_and_name_their_disks() {
    let mut cluster = Cluster::prepare(3, ENDLESS_LEASE);
    let slow = cluster.path("bin/slow");
    let strace = "strace -D -f --seccomp-bpf -o /dev/null -e trace=fdatasync -e inject=fdatasync:delay_exit=225ms";
    install(&slow, &format!("exec {strace} '{}' \"$@\"", cluster.binary.display()));
    let quick = std::mem::replace(&mut cluster.binary, slow);
    cluster.replicas().iter().for_each(|name| cluster.start_replica(name));
    cluster.binary = quick;
    cluster.await_voters(&["n1", "n2", "n3"]);
    cluster.apply_shop("true", "true", "true");
    (0..5).for_each(|number| cluster.submit(&format!("t{number}"), &[]));

    let doctor = cluster.run(&["doctor"]).stdout;

    assert!(
        doctor.contains("disk of n2:\n  it is slow") && doctor.contains("faster disk"),
        "{doctor}"
    );
    // A frozen leader closes no connection, so this election is one by time-out.
    let old = cluster.leader();
    cluster.processes[&old].signal(Signal::STOP);
    until("another leader", || cluster.leader() != old);
    cluster.submit("later", &[]);
}
