//! A steady load: people who each submit a task, merge it, and go on to the next.

use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::harness::*;
use crate::log;

const PEOPLE: usize = 3;

pub struct Load {
    shared: Arc<Shared>,
    people: Vec<JoinHandle<()>>,
}

struct Shared {
    /// The binary and the environment of the people's commands, which no upgrade changes.
    client: Command,
    next_number: AtomicUsize,
    merged: Mutex<Vec<String>>,
    /// How long each submission and each request to merge took to be acknowledged.
    write_times: Mutex<Vec<Duration>>,
    should_stop: AtomicBool,
}

impl Load {
    pub fn start(cluster: &Cluster) -> Self {
        let shared = Arc::new(Shared {
            client: cluster.command(&[]),
            next_number: AtomicUsize::new(0),
            merged: Mutex::default(),
            write_times: Mutex::default(),
            should_stop: AtomicBool::new(false),
        });
        let person = |shared: Arc<Shared>| {
            thread::spawn(move || {
                while !shared.should_stop.load(SeqCst) {
                    shared.take_one_task_through();
                }
            })
        };
        Self { people: (0..PEOPLE).map(|_| person(shared.clone())).collect(), shared }
    }

    /// Waits until a task has gone the whole way, from its submission after this call to `done`.
    #[track_caller]
    pub fn await_progress(&self) {
        let id = format!("t{}", self.shared.next_number.load(SeqCst));
        until("a new task to be merged", || {
            assert!(!self.people.iter().any(JoinHandle::is_finished), "the load has failed");
            self.shared.merged.lock().unwrap().contains(&id)
        });
    }

    /// Lets the tasks under way end, and returns the ids of all that were acknowledged.
    pub fn stop(mut self) -> Vec<String> {
        self.shared.should_stop.store(true, SeqCst);
        self.people.drain(..).for_each(|person| person.join().unwrap());
        let mut times = self.shared.write_times.lock().unwrap();
        times.sort();
        let (count, median, longest) =
            (times.len(), times[times.len() / 2], times[times.len() - 1]);
        log(&format!("{count} writes, none failed; median {median:.0?}, longest {longest:.0?}"));
        self.shared.merged.lock().unwrap().clone()
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.shared.should_stop.store(true, SeqCst);
    }
}

impl Shared {
    fn take_one_task_through(&self) {
        let id = format!("t{}", self.next_number.fetch_add(1, SeqCst));
        let wait = ["task", "wait", "shop", &id, "--timeout", "180s"];
        self.write(&["task", "submit", "shop", "--id", &id, "--title", &id]);
        self.run(&wait);
        self.write(&["task", "merge", "shop", &id]);
        self.run(&wait);
        self.merged.lock().unwrap().push(id);
    }

    fn write(&self, args: &[&str]) {
        let started = Instant::now();
        self.run(args);
        self.write_times.lock().unwrap().push(started.elapsed());
    }

    /// Runs a command, which must succeed the first time, since it follows a new leader by itself.
    fn run(&self, args: &[&str]) {
        let mut command = Command::new(self.client.get_program());
        command.args(args).current_dir(self.client.get_current_dir().unwrap()).env_clear();
        command.envs(self.client.get_envs().filter_map(|(name, value)| Some((name, value?))));
        Output::of(&mut command).ok();
    }
}
