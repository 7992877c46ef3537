//! An open sled database that neither hangs nor panics after a failed write.

use std::convert::Infallible;
use std::io;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

const LOOK_FOR_FAILURE_EVERY: Duration = Duration::from_millis(500);

/// sled's handle, and the thread that ends a `flush` which would wait for ever. That is no task,
/// since a runtime that shuts down drops its tasks and then waits for the `flush`.
pub(super) struct Database {
    db: Option<sled::Db>,
    /// The thread ends when the sender is dropped.
    watcher: Option<(mpsc::Sender<Infallible>, JoinHandle<()>)>,
}

impl Database {
    pub fn new(db: sled::Db) -> io::Result<Self> {
        let (context, (sender, dropped)) = (db.context.clone(), mpsc::channel());
        let mut database = Self { db: Some(db), watcher: None };
        let watch = move || {
            while dropped.recv_timeout(LOOK_FOR_FAILURE_EVERY) == Err(RecvTimeoutError::Timeout) {
                if context.global_error().is_err() {
                    // This sees the failure, and wakes all who wait for the log.
                    context.pagecache.log.make_stable(i64::MAX).ok();
                }
            }
        };
        let thread = thread::Builder::new().name("sled-watcher".into()).spawn(watch)?;
        database.watcher = Some((sender, thread));
        Ok(database)
    }
}

impl Deref for Database {
    type Target = sled::Db;

    fn deref(&self) -> &sled::Db {
        self.db.as_ref().expect("it is there until the drop")
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        // The last handle to go syncs the file, and sled panics if that fails. The panic is ignored.
        // Each commit has been synced already, and it would hide the error that led here.
        catch_unwind(AssertUnwindSafe(|| drop(self.db.take()))).ok();
        if let Some((sender, thread)) = self.watcher.take() {
            drop(sender);
            thread.join().ok();
        }
    }
}
