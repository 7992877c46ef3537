//! The bytes of entries, snapshots and packed tasks.

use gateraft_statemachine::format::{DecodeError, NEWEST};
use gateraft_statemachine::*;

use crate::story::*;

#[test]
fn a_newer_format_is_refused_by_name() {
    let entry = Entry { format: NEWEST + 1, at: Timestamp(0), commands: Vec::new() };
    assert!(matches!(Entry::decode(&entry.encode()), Err(DecodeError::UnknownFormat(3))));

    let mut snapshot = Story::new().state.encode();
    snapshot[1] += 1;
    assert!(State::decode(&snapshot).unwrap_err().to_string().contains("run a newer gateraft"));
}

fn entry_of_many(format: u16) -> Entry {
    let end_delay = |sequence| Command::EndDelay {
        task: TaskKey { project: id("shop"), task: id("t1") },
        failed: AttemptId { cluster: Incarnation(1), sequence },
    };
    Entry { format, at: Timestamp(7), commands: (1..=8).map(end_delay).collect() }
}

#[test]
fn an_entry_of_many_commands_takes_under_half_the_room_and_reads_the_same() {
    let entry = entry_of_many(2);
    let (bytes, plain) = (entry.encode(), rmp_serde::to_vec_named(&(7, &entry.commands)).unwrap());

    assert!(bytes.len() < plain.len() / 2, "{} of {}", bytes.len(), plain.len());
    assert_eq!((Entry::decode(&bytes).unwrap(), Entry::plain_len(&bytes)), (entry, plain.len()));
    assert!((0..bytes.len()).all(|length| Entry::decode(&bytes[..length]).is_err()));
}

#[test]
fn an_entry_of_format_1_is_never_compressed() {
    let entry = entry_of_many(1);
    let bytes = entry.encode();

    assert_eq!(bytes[2..], rmp_serde::to_vec_named(&(7, &entry.commands)).unwrap());
    assert_eq!(Entry::plain_len(&bytes), bytes.len());
}

#[test]
fn a_cut_off_snapshot_is_an_error() {
    let snapshot = Story::at_qa().0.state.encode();
    assert!((0..snapshot.len()).all(|length| State::decode(&snapshot[..length]).is_err()));
}

#[test]
fn money_is_shown_without_loss() {
    let shown = [0, 120_000, 5_000_001].map(|micros| Money { micros }.to_string());
    assert_eq!(shown, ["$0.00", "$0.12", "$5.000001"]);
}

/// A packed task has no field names, so this fails unless each new field goes last and has a default.
#[test]
fn the_same_tasks_still_unpack_from_format_1() {
    let stored = State::decode(include_bytes!("../fixtures/format-1.snapshot")).unwrap();
    let packed: Vec<std::sync::Arc<Task>> =
        rmp_serde::from_slice(include_bytes!("../fixtures/format-1.packed")).unwrap();
    assert_eq!(packed, Vec::from_iter(stored.all_tasks()));
}

#[test]
fn a_task_that_is_through_its_gates_takes_under_half_the_room_and_reads_the_same() {
    let mut story = Story::new();
    story.finish("t1");
    let (task, snapshot) = (story.task("t1"), story.state.encode());

    let packed = rmp_serde::to_vec(&task).unwrap();

    assert!(snapshot.windows(packed.len()).any(|bytes| bytes == packed));
    assert!(packed.len() * 2 < rmp_serde::to_vec_named(&task).unwrap().len(), "{}", packed.len());
    assert_eq!(State::decode(&snapshot).unwrap(), story.state);
}
