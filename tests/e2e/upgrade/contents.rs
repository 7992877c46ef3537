//! Checks, on the stored bytes, that a fixture holds all that `tests/fixtures/README.md` says.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::{fs, io};

use gateraft_raft::{Contents, Reply, SledDisk, StateMachine, offline, unseal};
use gateraft_statemachine::{Entry, State, Status, SuspensionCause, Task};
use serde_json::{Value, json};

use super::fixture::Fixture;

/// The stored names of the commands of format 1, apart from `Found`, which only starts a cluster.
const COMMANDS: &str = "RegisterWorker SignOff PinRevision RecordRevision RecordGateVerdict \
    RecordLanding RecordMerge RecordPullRequest RecordFailure RecordSpend NoteCheck Suspend EndWait \
    Assign EndDelay Rescue ForgetWorker Tick Expire NoteSighting SeedToken NoteDelivery \
    ApplyProject Submit Cancel Import Unblock Update MarkDone Retry RetryBlocked Merge \
    RequestChanges SetPaused Parallelize Retire Rearm Drain AnswerApproval CreateToken RevokeToken \
    SetWebhook RemoveWebhook SetClusterPaused Configure Remove TransferLeader Backup";

const STATUSES: &str = "todo working awaiting_qa awaiting_secops publishing awaiting_user merging \
    changes_requested blocked done cancelled";

#[test]
fn the_folder_of_format_1_has_every_kind_of_record_in_its_snapshot_and_every_command_after_it() {
    let fixture = Fixture::open("format-1");
    fixture.copy("data", "n1");
    let disk = SledDisk::open(&fixture.testbed.cluster.path("n1")).unwrap();
    let stored = Recorder::default();

    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.block_on(offline::replay(Arc::new(disk), &stored)).unwrap();

    assert_has_every_kind_of_record(&stored.snapshot.lock().unwrap());
    let entries = stored.entries.into_inner().unwrap();
    let commands = entries.iter().flat_map(|entry| &entry.commands);
    let names: BTreeSet<String> = commands.map(|command| stored_name(&json!(command))).collect();
    assert_eq!(names, COMMANDS.split(' ').map(String::from).collect());
}

#[test]
fn the_backup_of_format_1_has_every_kind_of_record() {
    let file = fs::read(Fixture::open("format-1").folder.join("backup")).unwrap();

    let body = unseal(file.into()).unwrap();

    assert_has_every_kind_of_record(body.strip_prefix(b"gateraft backup, format 1\n").unwrap());
}

fn assert_has_every_kind_of_record(bytes: &[u8]) {
    let state = State::decode(bytes).unwrap();
    let tasks = Vec::from_iter(state.all_tasks());
    assert_eq!(state.format(), 1);

    let statuses: BTreeSet<String> = tasks.iter().map(|task| task.status().to_string()).collect();
    assert_eq!(statuses, STATUSES.split(' ').map(String::from).collect());

    let is_packed = |task: &&Arc<Task>| {
        let packed = rmp_serde::to_vec(task).unwrap();
        bytes.windows(packed.len()).any(|window| window == packed)
    };
    let packed: BTreeSet<Status> = tasks.iter().filter(is_packed).map(|it| it.status()).collect();
    assert_eq!(packed, [Status::AwaitingUser, Status::Done, Status::Cancelled].into());

    let waits = || tasks.iter().filter_map(|task| Some(&state.suspension(task)?.cause));
    assert!(waits().any(|cause| matches!(cause, SuspensionCause::Permission(_))));
    assert!(waits().any(|cause| matches!(cause, SuspensionCause::RateLimit { .. })));

    let with_pull_request = || tasks.iter().filter(|task| task.pull_request().is_some());
    assert!(with_pull_request().any(|task| task.spec.pull_request.is_some()), "a person's");
    assert!(with_pull_request().any(|task| task.spec.pull_request.is_none()), "gateraft's own");

    assert!(state.access_tokens().count() > 1);
    assert_eq!(state.webhooks().count(), 2);
}

/// The name under which a command is stored. For a client's command, that is its request's name.
fn stored_name(command: &Value) -> String {
    let Value::Object(variant) = command else { return command.as_str().unwrap().into() };
    match variant.iter().next().unwrap() {
        (name, fields) if name == "Client" => stored_name(&fields["request"]),
        (name, order) if name == "Order" => stored_name(order),
        (name, _) => name.clone(),
    }
}

/// A state machine that only keeps what a folder gives it.
#[derive(Default)]
struct Recorder {
    snapshot: Mutex<Vec<u8>>,
    /// The entries after the snapshot.
    entries: Mutex<Vec<Entry>>,
}

impl StateMachine for Recorder {
    fn apply(&self, _term: u64, _index: u64, payload: &[u8]) -> io::Result<Reply> {
        self.entries.lock().unwrap().push(Entry::decode(payload).map_err(io::Error::other)?);
        Ok(Box::new(()))
    }

    fn restore(&self, snapshot: &[u8]) -> io::Result<()> {
        *self.snapshot.lock().unwrap() = snapshot.into();
        Ok(())
    }

    fn freeze(&self) -> Contents {
        unreachable!("a replay writes no snapshot")
    }

    fn format(&self) -> u32 {
        unreachable!("a replay marks no folder")
    }
}
